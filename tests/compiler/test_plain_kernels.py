"""A plain kernel as a node gives what `wp.launch` leaves in its arguments."""

import functools
import importlib.util

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
from support import ROOT, failure, graph_of, output, random, run, runner_for, typed

FILE = ROOT / "tests" / "fixtures" / "plain_kernels.py"


@functools.cache
def script():
    found = importlib.util.spec_from_file_location("plain_kernels", FILE)
    found.loader.exec_module(module := importlib.util.module_from_spec(found))
    wp.set_module_options({"enable_backward": False}, module)
    return module


def node(kernel, **keys):
    return {"type": "kernel", "code_file": FILE.as_posix(), "kernel": kernel, **keys}


def launched(name, dim, values, **options):
    kernel = getattr(script(), name)
    arguments = {
        each.label: wp.array(values[each.label], dtype=each.type.dtype, device="cpu")
        if hasattr(each.type, "ndim")
        else each.type(values[each.label])
        if np.ndim(values[each.label])
        else values[each.label]
        for each in kernel.adj.args
    }
    (wp.launch_tiled if options else wp.launch)(
        kernel, dim=dim, inputs=list(arguments.values()), device="cpu", **options
    )
    return {name: value.numpy() for name, value in arguments.items() if isinstance(value, wp.array)}


CASES = {
    "integrate": (300, {"x": random(300, 3), "v": random(301, 3), "gravity": [0, -1, 0], "dt": 0.1}, "x v"),
    "relax": ((5, 40), {"old": random(5, 40), "fresh": np.ones((6, 41), np.float32)}, "fresh"),
    "own_copies": (
        70,
        {"y": random(70), "n": 50, "state": 7, "shift": [1, 2], "a": random(70), "b": -random(70)},
        "y",
    ),
    "collide": (
        20,
        {"f": random(20, 9), "weights": random(9), "m": random(3, 2).tolist(), "moments": np.ones((20, 3, 2))},
        "f moments",
    ),
    "row_sums": ((4,), {"x": random(4, 8), "sums": random(4)}, "sums"),
}


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_a_launch_gives(name):
    dim, values, written = CASES[name]
    tiles = {"block_dim": 4} if name == "row_sums" else {}
    given = {key: np.copy(value) for key, value in values.items()}
    results = run(node(name, dim=np.ravel(dim).tolist(), **tiles), given)
    expected = launched(name, dim, values, **tiles)
    assert list(results) == written.split()
    for key, result in results.items():
        np.testing.assert_array_equal(result, expected[key])
        np.testing.assert_array_equal(given[key], values[key])


def test_an_array_that_is_only_written_needs_no_input():
    x = random(5, 40)
    np.testing.assert_array_equal(
        run(node("relax"), {"old": x})["fresh"], launched("relax", x.shape, {"old": x, "fresh": x})["fresh"]
    )
    sums = run(node("total", outputs={"sums": {"shape": [2]}}), {"x": x})["sums"]
    np.testing.assert_allclose(sums, [(x**2).sum(), 0], rtol=1e-5)
    assert "nothing says how large 'sums' is" in failure(node("total"), {"x": x}).message
    assert "set dim" in failure(node("relax", dim="fresh"), {"old": x}).message


@pytest.mark.parametrize("carry", [{"old": "fresh"}, {"old": "fresh", "fresh": "old"}])
def test_buffers_swap_between_iterations(carry):
    expected = x = random(5, 40)
    for _ in range(5):
        expected = launched("relax", x.shape, {"old": expected, "fresh": x})["fresh"]
    np.testing.assert_array_equal(run(node("relax", iterations=5, carry=carry), {"old": x})["fresh"], expected)


def test_a_generic_output_takes_the_type_of_the_inputs():
    y = run(node("axpy"), {"a": 0.1, "x": np.arange(3.0)})["y"]
    np.testing.assert_array_equal(y, 0.1 * np.arange(3.0), strict=True)


def test_a_struct_is_a_bundle_and_has_gradients():
    x = random(6)
    graph = graph_of(
        k=node("energies", values={"system": {"x": x.tolist(), "spring_stiffness": 3.0, "rest": 0.25}}),
        system=output("k.system"),
    )
    system = kg.Runner(graph).run()["system"]
    np.testing.assert_allclose(system["energy"], 3 * (x - 0.25) ** 2, rtol=1e-5)
    np.testing.assert_array_equal(system["x"], x)


def test_an_id_is_a_structure():
    mesh = {"points": [[0, 0, 0], [1, 0, 0], [0, 1, 0]], "triangles": [[0, 1, 2]]}
    assert run(node("distances"), {"mesh": mesh, "x": [[0.2, 0.2, 3.0], [-2, 0, 0]]})["d"].tolist() == [3, 2]


def test_gradients_of_arrays_that_are_updated_in_place():
    x, v = random(4, 3), 2 * random(4, 3)
    runner = runner_for(node("integrate"), {"x": x, "v": v, "gravity": [0, -1, 0], "dt": 0.25})
    found = runner.vjp({"k.x": np.ones((4, 3))}, ["k.x", "k.v", "k.dt", "k.gravity"])
    np.testing.assert_allclose(found["k.x"], 1)
    np.testing.assert_allclose(found["k.v"], 0.125)
    np.testing.assert_allclose(found["k.gravity"], 4 * 0.25**2)
    np.testing.assert_allclose(found["k.dt"], 0.5 * v.sum() - 4 * 2 * 0.25, rtol=1e-5)


def test_plain_kernels_are_fused():
    graph = graph_of(
        x=typed("float[]", [1.0, 2.0]),
        a=node("axpy", links={"x": "x.value"}, values={"a": 2.0}),
        b=node("axpy", links={"x": "a.y"}, values={"a": 3.0}),
    )
    runner = kg.Runner(graph)
    assert runner.run()["b.y"].tolist() == [6, 12]
    assert runner.stats.launches == 1


def test_faults_use_the_kernels_own_names_and_lines():
    error = failure(node("relax", dim=[6, 40]), {"old": random(5, 40)})
    assert error.message == "index 5 on axis 0 is outside old, of shape (5, 40)"
    assert error.source == FILE.read_text().split("\n")[error.line - 1]
    code = "@wp.kernel\ndef k(x: wp.array2d[float], y: wp.array[float]):\n    y[0] = x[0]\n"
    error = failure({"type": "kernel", "code": code, "dim": [1]}, {"x": [[1.0]]})
    assert error.line == 3
    assert "x is a 2-D array" in error.message
    assert failure({"type": "kernel", "code": code + "    y[1 = 2\n"}).line == 4


def test_a_script_imports_from_beside_itself(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "__init__.py").write_text("GAIN = 3.0")
    helper = "import warp as wp\n@wp.func\ndef put(y: wp.array[float], v: float):\n    y[wp.int32(0)] = v"
    (tmp_path / "helpers.py").write_text(helper)
    text = "import helpers, tools\n@wp.kernel\ndef k(y: wp.array[float]):\n    helpers.put(y, tools.GAIN)"
    (file := tmp_path / "script.py").write_text(text)
    assert run({"type": "kernel", "code_file": file.as_posix(), "dim": [1]})["y"].tolist() == [3]


def test_a_script_that_parses_its_command_line_gets_its_defaults(monkeypatch):
    monkeypatch.setattr("sys.argv", ["host", "--gain", "9"])
    head = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--gain', default=2.0, type=float)"
    code = f"{head}\nGAIN = parser.parse_args().gain\n@wp.kernel\ndef k(y: wp.array[float]):\n    y[0] = GAIN"
    assert run({"type": "kernel", "code": code, "dim": [1]})["y"].tolist() == [2]


def test_library_nodes_take_vectors_of_any_size():
    builder, x = kg.Builder(), random(4, 9)
    builder.add("x", "input", data="vec9[]", values={"value": x})
    builder.add("twice", "math.multiply", links={"a": "x.value"}, values={"b": 2.0})
    builder.add("flat", "array.reshape", links={"x": "twice.result"}, values={"shape": [2, 2]})
    np.testing.assert_array_equal(*kg.Runner(builder.graph).run().values(), 2 * x.reshape(2, 2, 9))
