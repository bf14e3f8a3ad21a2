"""`Builder.add` with a kernel or a node function of this process."""

import enum
import math
from typing import Annotated, NamedTuple

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
from support import random

SCALE = 3.0
TINT = wp.vec3(1.0, 0.5, 0.25)


class Mode(enum.IntEnum):
    OFF = 0
    ON = 1


@wp.struct
class Line:
    slope: float
    offset: wp.vec3


@wp.func
def shade(x: float):
    return x * SCALE  # a comment: é


@wp.func
def shade(x: float, line: Line):  # noqa: F811
    return TINT * x * line.slope + line.offset


def power(SCALE):
    @wp.func
    def apply(x: float):
        return x**SCALE

    return apply


def factory(dtype, settings):
    square, cube, kernels = power(2.0), power(3.0), []
    vector = wp.types.vector(3, dtype)
    for turn in range(2):

        @wp.kernel(module="unique", enable_backward=False)
        def paint(x: wp.array(dtype=dtype), line: Line, y: wp.array[vector]):
            i = wp.tid()
            value = shade(square(x[i])) + cube(x[i]) + settings.bias * math.pi + wp.static(10.0 * turn)  # noqa: B023
            if Mode.ON == 1 and wp.static(SCALE > 0.0):
                y[i] = shade(value, line)

        kernels.append(paint)
    return kernels[0]


def saved(function, **keys):
    """A runner for the graph's text, which is all that another process would have."""
    builder = kg.Builder()
    builder.add("k", function, **keys)
    return kg.Runner(kg.loads(builder.graph.dumps())), builder.nodes["k"]["code"]


def test_a_kernel_from_a_factory():
    kernel, x = factory(wp.float32, type("Settings", (), {"bias": 0.5})), random(5)
    line, y = Line(), wp.zeros(5, dtype=wp.vec3, device="cpu")
    line.slope, line.offset = 2.0, wp.vec3(1.0, 2.0, 3.0)
    wp.launch(kernel, 5, [wp.array(x, device="cpu"), line, y], device="cpu")
    runner, code = saved(kernel, values={"x": x, "line": {"slope": 2.0, "offset": [1, 2, 3]}})
    np.testing.assert_allclose(runner.run()["k.y"], y.numpy(), rtol=1e-6)
    assert "return x * SCALE  # a comment: é" in code
    assert "wp.static(SCALE > 0.0)" in code
    assert "test_kernel_objects" not in code


@wp.func_native("return 2.0f * x;", "adj_x += 2.0f * adj_ret;")
def native(x: float) -> float: ...


@wp.func
def steep(x: float):
    return x


@wp.func_grad(steep)
def steep_back(x: float, adj: float):
    wp.adjoint[x] += 7.0 * adj


@wp.kernel
def custom(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] = native(steep(x[wp.tid()]))


def test_native_snippets_and_custom_gradients_come_too():
    runner, _ = saved(custom, values={"x": [1.0, 2.0]})
    assert runner.run()["k.y"].tolist() == [2, 4]
    assert runner.vjp({"k.y": [1.0, 1.0]}, ["k.x"])["k.x"].tolist() == [14, 14]


def clipped(x: kg.T, high: kg.T):
    return wp.min(x, high)


class Parts(NamedTuple):
    low: kg.T
    high: kg.T


@kg.node("mine.split", dtypes=["float", "double"])
def split(x: kg.T, at: Annotated[kg.T, kg.Port(min=0)] = 2.0) -> Parts:
    low = clipped(x * kg.T(SCALE), at)
    return Parts(high=x - low, low=low)


def test_a_node_function_stays_generic_and_broadcasts():
    runner, _ = saved(split)
    runner.set("k.x", x := random(2, 3).astype(float))
    results = runner.run()
    np.testing.assert_array_equal(results["k.low"], np.minimum(3 * x, 2), strict=True)
    np.testing.assert_array_equal(results["k.high"], x - results["k.low"])
    with pytest.raises(kg.Error, match="below the minimum"):
        runner.set("k.at", -1.0)


def centred(x: np.ndarray) -> np.ndarray:
    return x - np.mean(x) + 0 * np.linalg.norm(x)


@kg.node("mine.scaled", host=True)
def scaled(x: np.ndarray, by: float = 2.0, plus: int = 0) -> np.ndarray:
    return centred(x) * by * SCALE + plus


def test_a_host_function_becomes_a_python_node():
    runner, code = saved(scaled, values={"x": [1.0, 3.0], "plus": 1})
    assert "import numpy.linalg" in code
    assert runner.run()["k.result"].tolist() == [-5, 7]


def test_what_cannot_be_written_out_is_named():
    table = {object()}

    @kg.node("mine.lookup", host=True)
    def lookup(x: float) -> float:
        return len(table)

    for function, words in [(lookup, "lookup uses 'table': a graph cannot hold a set"), (centred, "a wp.Kernel or")]:
        with pytest.raises(kg.Error, match=f"node 'k': .*{words}"):
            kg.Builder().add("k", function)
