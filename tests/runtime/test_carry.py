"""What iterations and repeats carry, against the same steps in NumPy."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.editing import attributes
from packages import build
from support import failure, graph_of, kernel, output, run, typed

HALVE = "i = wp.tid()\noutputs.y[i] = 0.5 * inputs.x[i] + 1.0"
WAVE = """
i = wp.tid()
n = inputs.u.shape[0]
around = inputs.u[(i + 1) % n] + inputs.u[(i + n - 1) % n] - wp.float64(2.0) * inputs.u[i]
outputs.new[i] = wp.float64(2.0) * inputs.u[i] - inputs.old[i] + inputs.c * wp.sin(around)
"""
U = np.array([0.0, 1.0, 0.25, -0.5, 0.0])
OLD = 0.9 * U


def wave(count, u=U, old=OLD, c=0.3):
    for _ in range(count):
        old, u = u, 2 * u - old + c * np.sin(np.roll(u, 1) + np.roll(u, -1) - 2 * u)
    return u


def wave_graph(body, outputs, carry, result):
    ports = {"u": "double[]", "old": "double[]", "c": "double", "n": "int"}
    links = {name: f"{name}.value" for name in ports}
    return graph_of(
        u=typed("double[]", U.tolist()),
        old=typed("double[]", OLD.tolist()),
        c=typed("double", 0.3),
        n=typed("int", 7),
        k=kernel(
            body, inputs=ports, outputs=dict.fromkeys(outputs, "double[]"), iterations="n", carry=carry, links=links
        ),
        y=output(f"k.{result}"),
        square={"type": "math.multiply", "links": {"a": f"k.{result}", "b": f"k.{result}"}},
        total={"type": "array.sum", "links": {"x": "square.result"}},
        loss=output("total.result"),
    )


WAVES = {
    "passed on": (WAVE, ["new", "u"], {"old": "u", "u": "new"}, "new"),
    "written": (WAVE + "outputs.last[i] = inputs.u[i]", ["new", "last"], {"old": "last", "u": "new"}, "new"),
}


@pytest.mark.parametrize("form", WAVES)
def test_a_waves_time_levels_rotate_forwards_and_backwards(form):
    runner, plain = (kg.Runner(wave_graph(*WAVES[form]), optimize=optimize) for optimize in (True, form != "written"))
    for count in (1, 2, 3, 6, 7):
        for each in (runner, plain):
            each.set("n", count)
            np.testing.assert_allclose(each.run()["y"], wave(count), rtol=1e-12)
    for count in (1, 2, 7):
        runner.set("n", count)
        got = runner.gradients("loss", ["u", "old", "c"])
        for name, at in (("u", U), ("old", OLD), ("c", np.array(0.3))):
            steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
            losses = np.array([[(wave(count, **{name: at + s * d}) ** 2).sum() for s in (1, -1)] for d in steps])
            np.testing.assert_allclose(got[name].ravel(), losses @ [1, -1] / 2e-6, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("form", WAVES)
def test_a_package_carries(form, tmp_path):
    package = kg.load_package(build(tmp_path / "p.kgpack", wave_graph(*WAVES[form])))
    for u in (U, 2 * U):
        package.set("u", u)
        np.testing.assert_allclose(package.run()["y"], wave(7, u), rtol=1e-12)


def test_a_fit_replays_carried_iterations():
    fit = kg.Runner(wave_graph(*WAVES["passed on"])).fit("loss", ["c"], optimizer="sgd", lr=1e-3)
    fit.run(6)
    c = 0.3
    for _ in range(6):
        c -= 1e-3 * ((wave(7, c=c + 1e-6) ** 2).sum() - (wave(7, c=c - 1e-6) ** 2).sum()) / 2e-6
    assert fit.values["c"] == pytest.approx(c, rel=1e-5)


def test_zero_iterations_pass_on_what_is_carried(tmp_path):
    ports = {"inputs": {"x": "float[]", "n": "int"}, "outputs": {"y": "float[]"}, "links": {"x": "x.value"}}
    node = kernel(HALVE, **ports, iterations="n", carry={"x": "y"}, values={"n": 0})
    graph = graph_of(x=typed("float[]", [6.0]), k=node, y=output("k.y"))
    runner, package = kg.Runner(graph), kg.load_package(build(tmp_path / "a.kgpack", graph))
    assert runner.run()["y"] == package.run()["y"] == 6
    assert runner.gradients("y", ["x"])["x"] == 1
    runner.set("k.n", 1)
    assert runner.run()["y"] == 4


def test_one_output_feeds_two_inputs():
    body = "i = wp.tid()\noutputs.x[i] = inputs.x[i] * inputs.w[i]"
    ports = {"inputs": {"x": "float[]", "w": "float[]"}, "outputs": {"x": "float[]"}}
    node = kernel(body, **ports, iterations=4, carry={"w": "x"}, values={"x": [0.5], "w": [3.0]})
    runner = kg.Runner(graph_of(k=node))
    assert runner.run()["k.x"] == pytest.approx(1.5**8)
    assert runner.gradients("k.x", ["k.w"])["k.w"] == pytest.approx(8 * 0.5 * 1.5**7)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_arrays_that_only_change_places_take_their_lengths_along(count):
    ports = dict.fromkeys("abc", "float[]")
    values = {"a": [1.0], "b": [2.0, 2.0], "c": [3.0, 3.0, 3.0]}
    node = kernel("pass", inputs=ports, outputs=ports, dim=[1], iterations=count, carry={"a": "b", "b": "c", "c": "a"})
    got = run(node, values)
    assert [got[name].tolist() for name in "abc"] == [values[name] for name in ("abc" * 2)[count - 1 :][:3]]


def test_sizes_are_worked_out_again():
    body = "i = wp.tid()\noutputs.y[i] = inputs.x[2 * i] + inputs.x[2 * i + 1]"
    node = kernel(body, dim=["x.shape[0] // 2"], iterations=3, carry={"x": "y"})
    assert run(node, {"x": np.arange(16.0)})["y"].tolist() == [28, 92]


@pytest.mark.parametrize("carry", [{"a": "b"}, {"a.points": "b.points"}, {"a": {"points": "b.points"}}])
def test_a_bundle_or_one_of_its_attributes(carry):
    node = kernel(
        "i = wp.tid()\noutputs.b.points[i] = inputs.a.points[i] * inputs.a.radii[i]",
        inputs={"a": "bundle"},
        outputs={"b": {"type": "bundle", "attributes": {"points": "vec3[]"}}},
        dim="a.points",
        iterations=3,
        carry=carry,
    )
    assert run(node, {"a": {"points": [[1.0, 2, 3]], "radii": [2.0]}})["b"]["points"].tolist() == [[8, 16, 24]]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, 'carry = { x = "y" }'),
        ({"iterations": "x.shape[0]"}, 'carry = { x = "y" }'),
        ({"outputs": {"x": "float[]", "y": "float[]"}}, 'carry = { x = "y" }'),  # x is only passed on
        ({"carry": {"y": "x"}}, 'the input comes first; write carry = { x = "y" }'),
        ({"carry": {"xx": "y"}}, "no input 'xx'; did you mean 'x'"),
        ({"carry": {"x": "yy"}}, "no output 'yy'; did you mean 'y'"),
        ({"carry": {"x": "x"}}, "'x' is only an input"),
        ({"carry": {"x.a": "y"}}, "no input 'x.a'"),
        ({"carry": ["x", "y"]}, "must be a table"),
        ({"carry": {"x": 1}}, "must be a table"),
        ({"carry": {"x": "y"}, "outputs": {"y": "double[]"}}, "output 'y' (double[]) becomes input 'x' (float[])"),
        ({"outputs": {"x": "bundle", "y": "float[]"}}, "output 'x' (bundle) becomes input 'x' (float[])"),
    ],
)
def test_what_cannot_carry_is_refused(keys, words):
    error = failure(kernel(HALVE, iterations=3) | keys, {"x": [8.0, 4.0]})
    assert words in error.message and error.exit_status == 2


def test_a_fill_keeps_a_sum_from_being_carried():
    node = kernel("outputs.x[wp.tid()] += 1.0", outputs={"x": {"type": "float[]", "fill": 0}}, iterations=3)
    assert "carry" in failure(node, {"x": [1.0]}).message


def test_one_iteration_needs_no_carry():
    assert run(kernel(HALVE, iterations="x.shape[0]"), {"x": [8.0]})["y"] == 5


def test_carry_and_ticks_follow_the_attributes():
    graph = graph_of(k=kernel(HALVE, iterations=3, carry={"x": "y"}, fit=["x"], values={"x": [8.0]}))
    graph = attributes.rename_attribute(
        attributes.rename_attribute(graph, "k", "inputs", "x", "p"), "k", "outputs", "y", "q"
    )
    assert (graph.nodes["k"]["carry"], graph.nodes["k"]["fit"]) == ({"p": "q"}, ["p"])
    alike = attributes.rename_attribute(graph, "k", "outputs", "q", "p")
    assert "carry" not in alike.nodes["k"]
    apart = attributes.rename_attribute(alike, "k", "inputs", "p", "r")
    assert apart.nodes["k"]["carry"] == {"r": "p"}
    assert kg.Runner(apart).run()["k.p"] == 2.75
    assert "carry" not in attributes.remove_attribute(graph, "k", "outputs", "q").nodes["k"]
    assert not {"carry", "fit"} & attributes.remove_attribute(graph, "k", "inputs", "p").nodes["k"].keys()


def repeated(**nodes):
    inner = {"x": typed("float", 1.0), "twice": {"type": "math.add", "links": {"a": "x.value", "b": "x.value"}}}
    return {"type": "group", "repeat": 3, "nodes": inner | nodes}


@pytest.mark.parametrize(
    "group",
    [
        repeated(y=output("twice.result")),
        repeated(y=output("twice.result"), unused={"type": "loop"}),
        repeated(y=output("twice.result"), same=output("x.value") | {"name": "x"}),
        repeated(z=typed("float"), out=output("twice.result") | {"name": "z"}),
        repeated(g=repeated(n={"type": "loop"}, y=output("n.index")), y=output("g.y")),
    ],
)
def test_repeats_that_carry_nothing_are_refused(group):
    assert "every repeat would give the same result" in failure(group).message


def test_a_loop_node_is_enough_even_in_a_group_further_in():
    inner = {"type": "group", "nodes": {"n": {"type": "loop"}, "y": output("n.index")}}
    assert run(repeated(g=inner, y=output("g.y")))["y"] == 2
