"""The clock and typed numbers reach a double with all their digits, and float graphs stay in float."""

import math

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.export import onnx
from kernelgraph.model.editing import edits
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from packages import build
from support import graph_of, kernel, output, typed
from traced import session

TYPED = 0.1234567890123456
FRAMES, FPS = 4, 60
NOW = (FRAMES - 1) / FPS


def node(kind, values=None, **links):
    return {"type": kind, "links": links or None, "values": values}


def group(nodes, **keys):
    return {"type": "group", "nodes": {n: {k: v for k, v in t.items() if v} for n, t in nodes.items()}} | keys


SOURCES = {
    "clock": {"type": "time"},
    "loose": {"type": "input", "values": {"value": TYPED}},
    "rate": typed("float", TYPED),
    "half": node("math.multiply", {"b": 0.5}, a="clock.dt"),
    "wave": node("math.sin", x="clock.time"),
    "seconds": node("math.divide", {"b": 7}, a="clock.frame"),
    "third": node("math.divide", {"a": 1, "b": 3}),
    "formula": node("math.expression", t="clock.time") | {"formula": "2 * pi * t + 0.1"},
    "cast": node("math.cast", {"type": "double"}, x="clock.time"),
    "elapsed": node("feedback", {"initial": 0.0}, next="later.result"),
    "later": node("math.add", a="elapsed.value", b="clock.dt"),
    "before": node("feedback", initial="clock.dt", next="clock.time"),
    "plain": group(
        {"x": typed("float"), "y": typed("float"), "z": typed("float", TYPED)}
        | {"a": output("x.value"), "b": output("y.value"), "c": output("z.value")},
        links={"x": "clock.time"},
        values={"y": TYPED},
    ),
    "steps": group(
        {"t": typed("float"), "loop": {"type": "loop"}, "sum": node("math.add", a="t.value", b="loop.dt")}
        | {"next": output("sum.result") | {"name": "t"}, "last": output("loop.time")},
        links={"t": "clock.time"},
        repeat=3,
    ),
}
EXPECTED = {
    "clock.time": NOW,
    "clock.dt": 1 / FPS,
    "loose.value": TYPED,
    "rate.value": TYPED,
    "half.result": 0.5 / FPS,
    "wave.result": math.sin(NOW),
    "seconds.result": (FRAMES - 1) / 7,
    "third.result": 1 / 3,
    "formula.result": 2 * math.pi * NOW + 0.1,
    "cast.result": NOW,
    "elapsed.value": NOW,
    "before.value": NOW - 1 / FPS,
    "plain.a": NOW,
    "plain.b": TYPED,
    "plain.c": TYPED,
    "steps.t": NOW + 1 / FPS,
    "steps.last": NOW + 2 / 3 / FPS,
}


def gathered(element):
    """One kernel takes every source on an input of this type."""
    ports = {f"p{k}": link for k, link in enumerate(EXPECTED)}
    body = "\n".join(f"outputs.y[{k}] = inputs.{port}" for k, port in enumerate(ports))
    outputs = {"y": {"type": f"{element}[]", "shape": [len(ports)]}}
    gather = kernel(body, dim=[1], inputs=dict.fromkeys(ports, element), outputs=outputs, links=ports)
    return graph_of({"frames": FRAMES}, **SOURCES, k=gather, y=output("k.y"), time=output("clock.time"))


@pytest.mark.parametrize("way", ["node by node", "replayed", "packaged"])
def test_every_source_reaches_a_double_unrounded(way, tmp_path):
    graph = gathered("double")
    if way == "packaged":
        runner = kg.load_package(build(tmp_path / "a.kgpack", graph))
    else:
        runner = kg.Runner(graph, optimize=way == "replayed")
    results = runner.run()
    assert dict(zip(EXPECTED, results["y"], strict=True)) == pytest.approx(EXPECTED, rel=1e-14, abs=0)
    assert results["time"].dtype == np.float32
    for name in ("loose", "rate"):
        runner.set(name, math.pi)
    assert runner.run()["y"][2:4].tolist() == [math.pi, math.pi]


def test_typed_numbers_reach_a_double_in_an_onnx_model():
    nodes = {name: SOURCES[name] for name in ("loose", "rate", "third")}
    nodes |= {"clock": typed("double", 0), "plain": SOURCES["plain"] | {"links": {"x": "third.result"}}}
    expected = {"loose.value": TYPED, "rate.value": TYPED, "plain.a": 1 / 3, "plain.b": TYPED, "plain.c": TYPED}
    for k, link in enumerate(expected):
        nodes |= {f"sum{k}": node("math.add", a="clock.value", b=link), f"y{k}": output(f"sum{k}.result")}
    *results, rate = session(onnx.model(graph_of(**nodes, z=output("rate.value")), onnx.OPSET, "f")).run(None, {})
    assert results == list(expected.values()) and rate.dtype == np.float32


def test_a_float_graph_works_in_float():
    scaled = node("math.multiply", {"b": 1e6 / 3}, a="clock.time")
    graph = graph_of(clock={"type": "time"}, scaled=scaled, less=node("math.subtract", {"b": 16666}, a="scaled.result"))
    result = kg.Runner(graph).run(FRAMES)["less.result"]
    assert result.dtype == np.float32 and result == np.float32(NOW) * np.float32(1e6 / 3) - np.float32(16666)


@pytest.mark.parametrize("optimize", [False, True])
def test_the_precision_follows_the_arrays_that_are_set(optimize):
    step = node("math.multiply", a="clock.dt", b="rate.value")
    graph = graph_of(clock={"type": "time"}, rate=typed("float"), step=step, k=node("math.multiply", b="step.result"))
    runner = kg.Runner(graph, optimize=optimize)
    runner.set("rate", TYPED)
    for kind in (np.float32, np.float64, np.float32):
        runner.set("k.a", np.ones(2, kind))
        result = runner.run()["k.result"]
        assert result.dtype == kind and result.tolist() == [kind(1 / FPS) * kind(TYPED)] * 2


def test_the_precision_follows_a_menu_of_types():
    graph = graph_of(clock={"type": "time"}, k=node("array.fill", {"shape": 1}, value="clock.dt"))
    runner, evaluator = kg.Runner(graph), Evaluator(graph, Options())
    assert evaluator.outputs()["k.result"].dtype == np.float32
    runner.set("k.type", "double")
    evaluator.update(edits.set_value(graph, "k", "type", "double"))
    assert runner.run()["k.result"].tolist() == evaluator.outputs()["k.result"].tolist() == [1 / FPS]


def test_fills_static_inputs_attributes_and_python_nodes_keep_their_digits():
    listed = {"type": "bundle", "attributes": {"dt": "double"}}
    graph = graph_of(
        clock={"type": "time"},
        tagged=node("geometry.set_attribute", {"name": "dt", "geometry": {}}) | {"links": {"values": "clock.dt"}},
        k=kernel(
            "outputs.y[0] = inputs.fixed\noutputs.y[1] = inputs.geo.dt",
            dim=[1],
            inputs={"fixed": {"type": "double", "static": True}, "geo": listed},
            outputs={"y": {"type": "double[]", "shape": [3], "fill": TYPED}},
            values={"fixed": TYPED},
            links={"geo": "tagged.geometry"},
        ),
        p={"type": "python", "inputs": {"t": "any"}, "outputs": {"y": "double"}, "links": {"t": "clock.dt"}}
        | {"code": "def compute(inputs, outputs):\n    outputs.y = inputs.t\n"},
    )
    assert [array.tolist() for array in kg.Runner(graph).run().values()] == [[TYPED, 1 / FPS, TYPED], 1 / FPS]


def test_a_float_that_was_asked_for_is_rounded():
    rounded = node("math.cast", {"type": "float"}, x="clock.dt")
    total = node("math.add", a="rounded.result", b="zero.value")
    graph = graph_of(clock={"type": "time"}, zero=typed("double", 0), rounded=rounded, k=total)
    assert kg.Runner(graph).run()["k.result"] == float(np.float32(1 / FPS))


def test_typed_numbers_on_a_generic_kernel_follow_its_doubles():
    ports = {"inputs": {"x": "any[]", "gain": "any"}, "outputs": {"y": "any[]"}, "values": {"gain": TYPED}}
    runner = kg.Runner(graph_of(k=kernel("outputs.y[0] = inputs.x[0] * inputs.gain", **ports)))
    for kind in (np.float64, np.float32):
        runner.set("k.x", np.ones(1, kind))
        assert runner.run()["k.y"].tolist() == [kind(TYPED)]


def test_gradients_and_fits_see_the_unrounded_numbers():
    graph = graph_of(
        clock={"type": "time"},
        rate=typed("float", TYPED),
        target=typed("double", 0.01),
        step=node("math.multiply", a="clock.dt", b="rate.value"),
        miss=node("math.subtract", a="step.result", b="target.value"),
        square=node("math.multiply", a="miss.result", b="miss.result"),
        loss=output("square.result"),
    )

    def slope(rate):
        return 2 * (rate / FPS - 0.01) / FPS

    runner, rate = kg.Runner(graph), TYPED
    assert runner.gradients("loss", ["rate"])["rate"] == pytest.approx(slope(TYPED), rel=1e-14, abs=0)
    fit = runner.fit("loss", ["rate"], optimizer="sgd", lr=100.0)
    fit.run(5)
    for _ in range(5):
        rate -= 100 * slope(rate)
    assert fit.values["rate"] == pytest.approx(rate, rel=1e-13, abs=0)


def test_large_integers_do_not_pass_through_a_float():
    graph = graph_of(
        ids=typed("int[]", [2**24, 2**24 + 1]),
        above=node("math.greater", {"b": 2**24 + 0.5}, a="ids.value"),
        whole=node("math.cast", {"x": 1700000001.5, "type": "int"}),
        wide=node("math.cast", {"x": 2**53 + 1, "type": "int64"}),
        huge=node("math.add", {"b": 0}, a="mole.value"),
        mole=typed("double", 602214076000000000000000),
    )
    results = {name: array.tolist() for name, array in kg.Runner(graph).run().items()}
    assert list(results.values()) == [[False, True], 1700000001, 2**53 + 1, 6.02214076e23]


@pytest.mark.parametrize("optimize", [False, True])
def test_integer_arrays_times_a_typed_number_reach_a_double_unrounded(optimize):
    graph = graph_of(
        counts=typed("int[]", [1, 2, 3]),
        x=typed("double[]", [0.0] * 3),
        points=typed("vec3d[]", [[1.0, 1, 1]] * 3),
        scaled=node("math.multiply", {"b": TYPED}, a="counts.value"),
        added=node("math.add", a="x.value", b="scaled.result"),
        stretched=node("math.multiply", a="points.value", b="scaled.result"),
        k=kernel("outputs.y[wp.tid()] = inputs.x[wp.tid()]", links={"x": "scaled.result"}),
    )
    results, expected = kg.Runner(graph, optimize=optimize).run(), np.arange(1, 4) * TYPED
    assert results["added.result"].tolist() == results["stretched.result"][:, 0].tolist() == expected.tolist()
    assert results["k.y"].tolist() == expected.astype(np.float32).tolist()


def test_a_transform_moves_double_points_by_what_was_typed_and_still_takes_floats():
    graph = graph_of(
        size=typed("vec3", [2.0, 1, 1]),
        move=node("geometry.transform", {"translation": [0, -5812345.456, 0]}, scale="size.value"),
    )
    (runner := kg.Runner(graph)).set("move.geometry", {"points": np.array([[1.5, 5812345.5, 0]])})
    np.testing.assert_allclose(runner.run()["move.geometry"]["points"], [[3, 0.044, 0]], atol=1e-8)
