"""Gradients through everything that a graph is made of."""

import functools
import tracemalloc

import numpy as np
import pytest

import kernelgraph as kg
from differences import after_other_values, assert_agrees, weighted, with_loss
from kernelgraph.runtime import executor
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients import objective, passes
from kernelgraph.runtime.gradients.comparison import compare, give_stand_ins
from kernelgraph.runtime.options import Options
from shell import Shell
from support import graph_of, kernel, output, typed

D = "D = wp.float64"
X = np.array([0.7, -0.4, 1.3, 0.2])
GRAVITY = """
i = wp.tid()
p = inputs.points[i]
pull = wp.vec3d()
for j in range(inputs.points.shape[0]):
    d = inputs.points[j] - p
    r2 = wp.dot(d, d) + inputs.softening
    pull += d / (r2 * wp.sqrt(r2))
outputs.points[i] = p + D(0.01) * pull
"""
HEAT = """
i, j = wp.tid()
u = inputs.u
above = u[wp.max(i - 1, 0), j] + u[wp.min(i + 1, u.shape[0] - 1), j]
beside = u[i, wp.max(j - 1, 0)] + u[i, wp.min(j + 1, u.shape[1] - 1)]
outputs.u[i, j] = u[i, j] + inputs.rate * (above + beside - D(4.0) * u[i, j] * (D(1.0) + u[i, j]))
"""


def feedback(initial, following):
    return {"type": "feedback", "links": {"initial": initial, "next": following}}


def library(kind, values=None, **links):
    return {"type": kind, "links": links} | ({"values": values} if values else {})


def bend(source, **keys):
    """Leaves the first element as it was."""
    body = "i = wp.tid()\nif i > 0:\n    outputs.x[i] = wp.sin(inputs.x[i] * inputs.k) + inputs.x[i - 1] * D(0.5)"
    links = {"x": source} | keys.pop("links", {})
    return kernel(body, D, inputs={"x": "double[]", "k": "double"}, outputs={"x": "double[]"}, links=links, **keys)


def heat():
    ports = {"inputs": {"u": "double[,]", "rate": "double"}, "outputs": {"u": "double[,]"}}
    k = kernel(HEAT, D, iterations=10, links={"u": "state.value"}, **ports)
    return with_loss("k.u", "double[,]", start=typed("double[,]"), state=feedback("start.value", "k.u"), k=k)


def test_gravity_over_20_frames(device):
    ports = {"inputs": {"points": "vec3d[]", "softening": "double"}, "outputs": {"points": "vec3d[]"}}
    k = kernel(GRAVITY, D, links={"points": "state.value"}, **ports)
    state = feedback("start.value", "k.points")
    runner = with_loss("k.points", "vec3d[]", {"device": device}, start=typed("vec3d[]"), state=state, k=k)
    assert_agrees(runner, {"start": np.random.default_rng(0).normal(size=(4, 3)), "k.softening": 0.3}, frames=20)


def test_heat_over_20_frames_with_and_without_checkpoints(monkeypatch):
    runner, values = heat(), {"start": np.random.default_rng(0).random((3, 4)), "k.rate": 0.01}
    whole = assert_agrees(runner, values, frames=20)
    for module in (passes, executor):
        monkeypatch.setattr(module, "_SHORTEST_STRETCH", 0)
    runner._objective = None  # whose programs have the old limit
    before = runner.stats
    for name, gradient in runner.gradients("loss", ["start", "k.rate"], 20).items():
        np.testing.assert_allclose(gradient, whole[name], rtol=1e-12)
    assert runner.stats.compiles == before.compiles
    assert 600 < runner.stats.launches - before.launches < 900
    for name, gradient in after_other_values(runner, values, 20).items():
        np.testing.assert_allclose(gradient, whole[name], rtol=1e-12)


def test_memory_grows_as_the_root_of_the_frames(monkeypatch):
    monkeypatch.setattr(passes, "_SHORTEST_STRETCH", 0)
    state = feedback("start.value", "k.x")
    runner = with_loss("k.x", start=typed("double[]"), state=state, k=bend("state.value", values={"k": 0.4}))
    runner.set("start", np.ones(8000))  # too small for the pool, which would hide what is freed
    runner.gradients("loss", ["k.k"], 2)
    peaks = []
    for frames in (16, 256):
        tracemalloc.start()
        runner.gradients("loss", ["k.k"], frames)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 5 * peaks[0]


@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_outputs_that_start_as_copies(iterations):
    runner = with_loss("k.x", x=typed("double[]"), k=bend("x.value", iterations=iterations))
    assert_agrees(runner, {"x": X, "k.k": 0.8})


@pytest.mark.parametrize("stretch", [0, 2**25])
def test_groups_loops_and_what_every_frame_shares(monkeypatch, stretch):
    monkeypatch.setattr(passes, "_SHORTEST_STRETCH", stretch)
    inner = {
        "x": typed("double[]"),
        "repeat": {"type": "loop"},
        "scale": library("math.multiply", a="repeat.time", b="gain.value"),
        "gain": typed("double"),
        "bend": bend("x.value", links={"k": "scale.result"}),
        "again": bend("bend.x"),
        "out": output("again.x") | {"name": "x"},
        "enough": library("math.greater", {"b": 1}, a="repeat.index"),
        "done": output("enough.result"),
    }
    runner = with_loss(
        "last.x",
        x=typed("double[]"),
        first=bend("x.value"),
        state=feedback("first.x", "mixed.result"),
        g={"type": "group", "until": "done", "nodes": inner, "links": {"x": "state.value"}},
        mixed=library("math.add", a="g.x", b="first.x"),
        held={"type": "feedback", "links": {"initial": "x.value"}},
        skipped=bend("held.value", bypass=True),
        both=library("math.multiply", a="mixed.result", b="skipped.x"),
        last=bend("both.result", values={"k": 0.5}),
    )
    assert_agrees(runner, {"x": X, "first.k": 0.8, "g.gain": 9.0, "g.again.k": 0.7}, frames=5)


def test_bundles_and_a_hash_grid():
    body = """
        i = wp.tid()
        p = inputs.geo.points[i]
        for j in wp.hash_grid_query(inputs.grid, p, 2.0):
            outputs.geo.points[i] += (inputs.geo.points[j] - outputs.geo.points[i]) * inputs.geo.mass[j]
    """
    runner = with_loss(
        "weigh.result",
        "vec3[]",
        geo=typed("bundle"),
        state=feedback("geo.value", "k.geo"),
        before=library("geometry.get_attribute", {"name": "points"}, geometry="state.value"),
        grid=library("spatial.hash_grid", {"cell_size": 2.0}, points="before.values"),
        k=kernel(
            body,
            inputs={"geo": {"type": "bundle", "attributes": {"mass": "float[]"}}, "grid": "hashgrid"},
            outputs={"geo": "bundle"},
            dim="geo.points",
            links={"geo": "state.value", "grid": "grid.grid"},
        ),
        points=library("geometry.get_attribute", {"name": "points"}, geometry="k.geo"),
        normals=library("geometry.get_attribute", {"name": "normals"}, geometry="k.geo"),
        weigh=library("math.multiply", a="points.values", b="normals.values"),
    )
    random = functools.partial(np.random.default_rng(0).random, dtype=np.float32)
    geo = {"points": random((3, 3)), "normals": random((3, 3)), "mass": random(3) * 0.3, "ids": np.arange(3)}
    gradients = assert_agrees(runner, {"geo": geo}, frames=2, step=1e-2, tolerance=1e-3)
    assert set(gradients["geo"]) == {"points", "normals", "mass"}


def test_conversions_and_numbers_with_no_type():
    total = library("array.sum", x="scaled.result")
    scaled = library("math.multiply", {"b": 2}, a="x.value")
    k = bend("wide.value", links={"k": "total.result"})
    runner = with_loss(
        "k.x", x=typed("float[]", [0.25, 0.125]), wide=typed("double[]"), scaled=scaled, total=total, k=k
    )
    runner.set("wide", X)
    slope = sum(np.cos(i) * np.cos(0.75 * X[i]) * X[i] for i in (1, 2, 3))
    gradients = runner.gradients("loss", ["scaled.b", "x"])
    assert gradients["x"].dtype == np.float32
    np.testing.assert_allclose(gradients["x"], [2 * slope] * 2, rtol=1e-5)
    np.testing.assert_allclose(gradients["scaled.b"], 0.375 * slope, rtol=1e-5)


def python(source):
    code = "def compute(inputs, outputs):\n    outputs.x = inputs.x * 2"
    return {
        "type": "python",
        "inputs": {"x": "double[]"},
        "outputs": {"x": "double[]"},
        "code": code,
        "links": {"x": source},
    }


def test_only_what_lies_on_the_way_matters():
    runner = with_loss(
        "k.x", x=typed("double[]", X.tolist()), script=python("x.value"), k=bend("script.x"), idle=typed("float", 1.0)
    )
    assert runner.gradients("loss", ["idle"]) == {"idle": 0}
    assert runner.stats.compiles == 2
    runner.gradients("loss", ["k.k"])
    assert runner.stats.compiles == 4
    assert_agrees(runner, {"k.k": 0.8})
    with pytest.raises(kg.Error, match="no gradient: Python") as caught:
        runner.gradients("loss", ["x"])
    assert caught.value.node == "script"


def test_nothing_flows_into_a_volume():
    volume = library("spatial.volume", field="field.value")
    sample = library("spatial.sample_volume", volume="volume.volume")
    runner = kg.Runner(graph_of(field=typed("float[,,]"), volume=volume, sample=sample, loss=output("sample.result")))
    runner.set("field", np.arange(8.0).reshape(2, 2, 2))
    runner.set("sample.position", [0.5, 0.5, 0.5])
    assert runner.gradients("loss", ["sample.position"])["sample.position"].tolist() == [4, 2, 1]
    with pytest.raises(kg.Error, match="input 'volume' is a volume") as caught:
        runner.gradients("loss", ["field"])
    assert caught.value.node == "sample"


def test_bad_requests_and_faults():
    wrong = kernel(
        "outputs.y[0] = inputs.x[9]", inputs={"x": "double[]"}, outputs={"y": "double[]"}, links={"x": "k.x"}
    )
    runner = with_loss("k.x", x=typed("double[]", [1.0, 2.0]), n=typed("int", 1), k=bend("x.value"), wrong=wrong)
    for loss, wrt, words in [
        ("los", ["x"], "did you mean 'loss'"),
        ("loss", ["k.kk"], "did you mean 'k'"),
        ("loss", ["k.x"], "is linked"),
        ("loss", ["n"], "only floating-point"),
        ("loss", [3], "name the values"),
        ("k.x", ["x"], r"one floating-point number, but 'k.x' is double\[\] of shape \(2,\)"),
        ("wrong.y", ["x"], "line 3: index 9 is outside"),
    ]:
        with pytest.raises(kg.Error, match=words):
            runner.gradients(loss, wrt)


def test_a_simulation_under_way_is_left_alone():
    nodes = {"x": typed("double[]", X.tolist()), "state": feedback("x.value", "k.x")}
    runner = with_loss("k.x", **nodes, k=bend("state.value", values={"k": 0.8}))
    expected = runner.run(3)["loss"]
    runner.run(2)
    runner.gradients("loss", ["x"], 7)
    assert runner.step()["loss"] == expected


def test_the_gradient_of_an_output():
    nodes = {"x": typed("double[]", X.tolist()), "state": feedback("x.value", "k.x")}
    nodes |= {"k": bend("state.value", values={"k": 0.8}), "sum": weighted("k.x"), "loss": output("sum.loss")}

    def watching(*sockets, frame=None):
        evaluator = Evaluator(graph_of(**nodes), Options())
        return objective.Objective(evaluator, ["loss"], ["k.k"], 3, sockets).evaluate(frame=frame)

    expected = kg.Runner(graph_of(**nodes)).gradients("loss", ["x", "k.k"], 3)
    found = watching(("x", "value"), ("k", "x"))
    np.testing.assert_allclose(found.watched["k", "x"].array, np.cos(np.arange(4)))
    np.testing.assert_allclose(found.watched["x", "value"].array, expected["x"])
    np.testing.assert_allclose(found.gradients["k.k"], expected["k.k"])
    np.testing.assert_allclose(watching(("state", "value"), frame=0).watched["state", "value"].array, expected["x"])


def test_comparing_node_by_node(tmp_path):
    before = """
        @wp.func
        def square(a: wp.float64):
            return a * a

        @wp.func_grad(square)
        def careless(a: wp.float64, adj_ret: wp.float64):
            wp.adjoint[a] += a * adj_ret
    """
    ports = {"inputs": {"x": "double[]"}, "outputs": {"y": "double[]"}}
    graph = graph_of(
        x=typed("double[]"),
        k=bend("x.value", values={"k": 0.8}),
        script=python("k.x"),
        wrong=kernel("i = wp.tid()\noutputs.y[i] = square(inputs.x[i])", before, links={"x": "script.x"}, **ports),
        result=output("wrong.y"),
    )
    give_stand_ins(evaluator := Evaluator(graph, Options()))
    right, script, wrong = compare(evaluator)
    assert right == ("k", "x, k: agrees", None)
    assert (script.text, script.error) == ("x: no gradient: Python code cannot be differentiated", None)
    assert (wrong.text, wrong.error.node) == ("x: WRONG", "wrong")
    complaint = Shell(tmp_path)("check --gradients g.kgraph", graph, status=1)
    assert "g.kgraph: node 'wrong': the gradient for input 'x' is wrong" in complaint


def test_after_invalidating_every_launch_is_made_again():
    square = "i = wp.tid()\noutputs.y[i] = inputs.x[i] * inputs.x[i]"
    for fixed in ({}, {"c": kernel(square, values={"x": [1.0]})}):  # which tracing folds
        runner = kg.Runner(graph_of(k=kernel(square, values={"x": [3.0]}), **fixed), device="cpu")
        for count in (1, 2, 3):
            runner.invalidate()
            assert runner.vjp({f"{name}.y": [1.0] for name in ("k", *fixed)}, ["k.x"])["k.x"] == 6
            assert runner.stats.launches == count * (2 + len(fixed))
