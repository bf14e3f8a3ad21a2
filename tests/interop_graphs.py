"""Graphs for the tests of `kg.torch_function` and `kg.jax_function`, each with the same sums for an array library."""

import sys
import types

from support import graph_of, kernel, output, typed

N = 300  # enough elements for memory to be shared
seen = sys.modules["seen"] = types.ModuleType("seen")  # what the Python node of `wave` has been given
seen.arrays = []

_SPY = """import seen
def compute(inputs, outputs):
    seen.arrays.append(inputs.x.ctypes.data)
    outputs.y = inputs.x
"""
_WAVE = """
i = wp.tid()
outputs.y[i] = wp.sin(inputs.x[i] * inputs.gain) + inputs.shift[i]
outputs.z[i] = wp.vec2d(inputs.x[i] * inputs.x[i], inputs.gain)
outputs.sign[i] = wp.where(inputs.x[i] > wp.float64(0.5), 1, 0)
"""
WAVE_INPUTS, WAVE_OUTPUTS = ["x", "gain", "shift"], ["y", "z", "sign"]


def wave():
    """`shift` passes through a Python node, which has no gradient, and counts the forward passes."""
    ports = {"inputs": {"x": "double[]"}, "outputs": {"y": "double[]"}}
    return graph_of(
        x=typed("double[]"),
        gain=typed("double", 1.0),
        shift=typed("double[]"),
        spy={"type": "python", "code": _SPY, "links": {"x": "shift.value"}} | ports,
        k=kernel(
            _WAVE,
            dim="x",
            inputs={"x": "double[]", "gain": "double", "shift": "double[]"},
            outputs={"y": "double[]", "z": "vec2d[]", "sign": "int[]"},
            links={"x": "x.value", "gain": "gain.value", "shift": "spy.y"},
        ),
        **{name: output(f"k.{name}") for name in WAVE_OUTPUTS},
    )


def wave_in(library, x, gain, shift):
    return library.sin(x * gain) + shift, library.stack([x * x, gain + 0 * x], 1), x > 0.5


def growth():
    """`y` is `x * rate ** frames`, in floats. `same` is `x` itself, and `fixed` a constant."""
    return graph_of(
        {"frames": 3},
        x=typed("float[]"),
        rate=typed("float", 2.0),
        table=typed("float[]", list(range(N))),
        state={"type": "feedback", "links": {"initial": "x.value", "next": "times.result"}},
        times={"type": "math.multiply", "links": {"a": "state.value", "b": "rate.value"}},
        y=output("times.result"),
        again=output("times.result"),
        same=output("x.value"),
        fixed=output("table.value"),
    )


def lift():
    """Scales the points of a bundle, and hands its other attributes on."""
    bundle = {"type": "bundle", "attributes": {"points": "vec3[]"}}
    body = "i = wp.tid()\noutputs.geo.points[i] = inputs.geo.points[i] * inputs.size"
    node = kernel(body, dim="geo.points", inputs={"geo": bundle, "size": "float"}, outputs={"geo": bundle})
    return graph_of(k=node)


def positive():
    """How many elements `y` has depends on the numbers in `x`."""
    return graph_of(
        x=typed("float[]"),
        above={"type": "math.greater", "links": {"a": "x.value"}, "values": {"b": 0.0}},
        kept={"type": "array.filter", "links": {"x": "x.value", "mask": "above.result"}},
        y=output("kept.result"),
    )
