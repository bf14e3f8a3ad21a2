"""Nodes declared with `kg.node`, as kernels and on the host."""

import importlib
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pytest
import warp as wp
from hypothesis import given, settings
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import kernelgraph as kg
from kernelgraph import Port, Scalar, T
from kernelgraph.model.library import installed
from kernelgraph.model.types import parse_type
from sampling import LONG_RUN
from support import failure, graph_of, kernel, output, random, run, runner_for, typed

GAIN = 3.0


def amplified(x: T):
    return x * T(GAIN)


@kg.node("test.axpy", dtypes=["float", "double", "int"])
def axpy(x: T, y: T = 1) -> T:
    """Three x and y."""
    return amplified(x) + y


class Polar(NamedTuple):
    size: Scalar
    unit: T


@kg.node("test.polar", dtypes=["vec2", "vec3", "vec3d"])
def polar(v: T) -> Polar:
    return Polar(unit=wp.normalize(v), size=wp.length(v))


@kg.node("test.shift", dtypes=["float", "vec3"], dim="x", passes="times")
def shift(
    i: int, /, x: wp.array[T], times: int = 1, way: Annotated[str, Port(choices=["left", "right"])] = "left"
) -> Annotated[T, Port(name="x")]:
    n = x.shape[0]
    if wp.static(way == "left"):
        return x[(i + 1) % n]
    else:
        return x[(i + n - 1) % n]


@kg.node("test.count", dtypes=["float", "int"], dim=["n"])
def count(i: int, /, n: Annotated[int, Port(min=0)] = 3, type: type[T] = "float") -> T:
    return T(i)


@kg.node("test.flip", host=True)
def flip(dtype: np.dtype, /, x: T) -> T:
    assert x.dtype == dtype.base
    return x[::-1]


@kg.node("test.tag", host=True)
def tag(geo: Annotated[dict, Port(attributes={"points": "vec3[]"})], values: np.ndarray) -> dict:
    return geo | {"tag": values, "height": geo["points"][:, 1] + 1}


@kg.node("test.save", host=True, writes=True)
def save(x: np.ndarray, path: Path) -> None:
    path.write_text(str(x))


@kg.node("test.load", host=True)
def load(path: Path) -> float:
    return float(path.read_text())


@pytest.fixture(autouse=True, scope="module")
def pack():
    specs = {f._node_spec.type: f._node_spec for f in (axpy, polar, shift, count, flip, tag, save, load)}
    with pytest.MonkeyPatch.context() as patch:
        for id, spec in specs.items():
            patch.setitem(installed(), id, spec)
        yield


def typed_run(id, device=None, **inputs):
    """Each input is a type and a value."""
    sources = {name: typed(kind, value) for name, (kind, value) in inputs.items()}
    runner = kg.Runner(graph_of(**sources, k={"type": id, "links": {n: f"{n}.value" for n in inputs}}), device)
    return runner.run(), runner._evaluator.results["k"]


@settings(max_examples=25 if LONG_RUN else 10)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=3))
def test_it_broadcasts_as_numpy_does(shapes):
    x, y = (np.asarray(random(*shape)) for shape in shapes.input_shapes)
    result = run({"type": "test.axpy"}, {"x": x, "y": y})["result"]
    assert result.shape == shapes.result_shape
    np.testing.assert_allclose(result, 3 * x + y, rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (("float[]", [1, 2]), ("int", 2), "float[]"),
        (("int[]", [1, 2]), ("int", 2), "int[]"),
        (("int[]", [1, 2]), ("float", 0.5), "float[]"),
        (("float[]", [1, 2]), ("double", 0.5), "float[]"),
        (("double[]", [1, 2]), ("float[,]", [[1], [2]]), "double[,]"),
        (("color3[]", [[1, 2, 3]]), ("float", 0.5), "color3[]"),
        (("vec3", [1, 2, 3]), ("vec3[]", [[1, 0, 0], [0, 1, 0]]), "vec3[]"),
        (("float", 1), ("float", 2), "float"),
    ],
)
def test_the_result_has_the_type_that_holds_its_inputs(x, y, expected, device):
    outputs, result = typed_run("test.axpy", device, x=x, y=y)
    assert result.values["result"].type == parse_type(expected)
    np.testing.assert_allclose(outputs["k.result"], 3 * np.array(x[1]) + y[1])


@pytest.mark.parametrize(
    ("x", "y", "dtype"),
    [("vec3", [1.0, 2.0, 3.0], "float32"), ("vec3d", [0.1, 2, 3], "float64"), ("vec3i", [1, 2, 3], "int32")],
)
def test_written_numbers_take_the_precision_of_what_they_meet(x, y, dtype):
    node = {"type": "test.axpy", "links": {"x": "x.value"}, "values": {"y": y}}
    result = kg.Runner(graph_of(x=typed(x, [0, 0, 0]), k=node)).run()["k.result"]
    assert (result.dtype, result.tolist()) == (dtype, y)


def test_a_single_number_that_was_computed_keeps_its_precision():
    less = {"type": "math.subtract", "links": {"a": "mean.result"}, "values": {"b": 1e8}}
    runner = kg.Runner(graph_of(mean={"type": "array.mean"}, k=less))
    runner.set("mean.x", np.array([1e8 + 1, 1e8 + 2]))
    assert runner.run()["k.result"] == 1.5


def test_a_declared_rank_says_where_the_elements_begin():
    outputs, _ = typed_run("test.axpy", x=("any[]", np.zeros((3, 3)).tolist()), y=("float[]", [1, 2, 3]))
    assert outputs["k.result"].tolist() == [[1, 1, 1], [2, 2, 2], [3, 3, 3]]


def test_two_helpers_of_one_name_are_refused(tmp_path, monkeypatch):
    (pack := tmp_path / "clashing").mkdir()
    (pack / "other.py").write_text("SCALE = 2.0\ndef scaled(x: float): return x * SCALE")
    (pack / "nodes.py").write_text(
        "from .other import scaled\ntry:\n    from math import pi\nexcept ImportError:\n    pass\nSCALE = 3.0\n"
        "def one(x: float) -> float: return scaled(x) + pi\ndef both(x: float) -> float: return scaled(x) + SCALE"
    )
    monkeypatch.syspath_prepend(tmp_path)
    nodes = importlib.import_module("clashing.nodes")
    for function in (nodes.one, nodes.both):
        monkeypatch.setitem(installed(), id := f"test.{function.__name__}", kg.node(id)(function)._node_spec)
    assert run({"type": "test.one"}, {"x": 1})["result"] == pytest.approx(2 + np.pi)
    assert "'SCALE' from clashing.other and another from clashing.nodes" in failure({"type": "test.both"}).message


def test_an_integer_that_does_not_fit_is_refused():
    with pytest.raises(kg.Error, match="got 1099511627776"):
        typed_run("test.axpy", x=("int64[]", [2**40]))


def test_shapes_that_do_not_broadcast_are_named():
    message = failure({"type": "test.axpy"}, {"x": random(3), "y": random(4)}).message
    assert "'x' has shape (3,) and 'y' has (4,)" in message


def test_a_type_that_it_does_not_take_is_named():
    with pytest.raises(kg.Error, match=r"input 'v' takes vec2, vec3, vec3d, not mat33"):
        typed_run("test.polar", v=("mat33", np.eye(3).tolist()))


def test_several_results_and_the_scalar_of_a_vector():
    outputs, _ = typed_run("test.polar", v=("vec3d[]", [[0, 3, 4]]))
    assert outputs["k.size"].dtype == np.float64
    np.testing.assert_allclose([*outputs["k.size"], *outputs["k.unit"][0]], [5, 0, 0.6, 0.8])
    assert run({"type": "test.polar"}, {"v": [[3, 4], [6, 8]]})["size"].tolist() == [5, 10]


def test_numbers_with_no_type_take_that_of_the_kernel_that_they_reach():
    lengths = kernel("i = wp.tid()\noutputs.y[i] = wp.length(inputs.x[i])", inputs={"x": "vec2[]"})
    graph = graph_of(a={"type": "test.axpy", "values": {"y": 0}}, k=lengths | {"links": {"x": "a.result"}})
    runner = kg.Runner(graph)
    runner.set("a.x", np.array([[3.0, 4.0]]))
    assert runner.run()["k.y"].tolist() == [15]


@pytest.mark.parametrize(("way", "by"), [("left", -2), ("right", 2)])
def test_whole_arrays_passes_and_menus(way, by, device):
    x = random(5, 3)
    shifted = run({"type": "test.shift"}, {"x": x.astype(float), "times": 2, "way": way}, device=device)["x"]
    np.testing.assert_array_equal(shifted, np.roll(x, by, 0))


def test_a_menu_can_choose_the_type():
    result = run({"type": "test.count"}, {"type": "int", "n": 4})["result"]
    assert (result.dtype, result.tolist()) == (np.int32, [0, 1, 2, 3])


def test_each_version_compiles_once():
    runner = runner_for({"type": "test.axpy"})
    for x in (random(3), random(3).astype(float), random(9), random(2).astype(float)):
        runner.set("k.x", x)
        assert runner.run()["k.result"].dtype == x.dtype
    assert runner.stats.compiles == len(runner._evaluator.versions("k")) == 2


@pytest.mark.parametrize(
    ("id", "inputs"),
    [
        ("test.axpy", {"x": ("vec3[]", [[1, 2, 3]]), "y": ("int[,]", [[1], [2]])}),
        ("test.polar", {"v": ("vec2[]", [[3, 4]])}),
        ("test.shift", {"x": ("float[]", [1, 2, 3])}),
    ],
)
def test_as_a_kernel_node_it_gives_the_same(id, inputs):
    outputs, result = typed_run(id, **inputs)
    sources = {name: typed(*given) for name, given in inputs.items()}
    converted = kg.Runner(graph_of(**sources, k=result.as_kernel | {"links": {n: f"{n}.value" for n in inputs}})).run()
    np.testing.assert_equal(converted, outputs)


def test_a_host_node_keeps_the_element_type():
    outputs, result = typed_run("test.flip", x=("color3[]", [[1, 2, 3], [4, 5, 6]]))
    assert (str(result.values["result"].type), outputs["k.result"][0].tolist()) == ("color3[]", [4, 5, 6])


def test_a_host_node_hands_arrays_on_as_they_came():
    node = {"type": "test.tag", "links": {"values": "c.value"}, "values": {"geo": {"points": [[0, 2, 0]], "id": [7]}}}
    runner = kg.Runner(graph_of(c=typed("quat[]", [[0, 0, 0, 1]]), k=node))
    assert runner.run()["k.result"]["height"].tolist() == [3]
    results = runner._evaluator.results
    assert results["k"].values["result"].attributes["tag"] is results["c"].values["value"]
    assert "no attribute 'points'" in failure({"type": "test.tag"}, {"geo": {"point": [1]}, "values": [1]}).message


def test_a_writer_writes_a_sequence_on_every_frame_and_one_file_on_the_last(tmp_path):
    def writer(name):
        return {"type": "test.save", "links": {"x": "t.frame"}, "values": {"path": str(tmp_path / name)}}

    runner = kg.Runner(graph_of(t={"type": "time"}, each=writer("f{frame:03}.txt"), last=writer("last.txt")))
    runner._evaluator.outputs()
    assert not list(tmp_path.iterdir())
    runner.run(frames=3)
    written = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert written == {"f000.txt": "0", "f001.txt": "1", "f002.txt": "2", "last.txt": "2"}
    assert runner.stats.evaluated == 4

    reader = {"type": "test.load", "values": {"path": str(tmp_path / "f{frame:03}.txt")}}
    runner = kg.Runner(graph_of(r=reader, out=output("r.result")))
    assert [runner.step()["out"] for _ in range(3)] == [0, 1, 2]


def test_a_loop_reruns_when_a_file_that_it_read_changes(tmp_path):
    (file := tmp_path / "n.txt").write_text("1")
    inside = {"r": {"type": "test.load", "values": {"path": str(file)}}, "n": output("r.result")}
    inside |= {"turn": {"type": "loop"}, "index": output("turn.index")}
    runner = kg.Runner(graph_of(g={"type": "group", "repeat": 2, "nodes": inside}))
    assert runner.run()["g.n"] == 1
    file.write_text("22")
    assert runner.run()["g.n"] == 22


@pytest.mark.parametrize(
    ("formula", "oracle"),
    [
        ("a * sin(b) + 2", lambda a, b: a * np.sin(b) + 2),
        ("a % b if a < b else -a // b", lambda a, b: np.where(a < b, a % b, -a // b)),
        ("clamp(a, 0, b) ** 2 / pi", lambda a, b: np.clip(a, 0, b) ** 2 / np.pi),
    ],
)
def test_expression(formula, oracle):
    a, b = random(4, 3) * 4 - 2, random(3) + 0.1
    result = run({"type": "math.expression", "formula": formula}, {"a": a, "b": b})["result"]
    np.testing.assert_allclose(result, oracle(a, b), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("formula", ["", "a +", "__import__('os')", "a.b", "a ^ 2", "sine(a)", "sin(a, b)", "[a]"])
def test_a_bad_formula_is_refused(formula):
    assert failure({"type": "math.expression", "formula": formula}).exit_status == 2
