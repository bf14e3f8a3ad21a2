"""Sums, extremes and counts of an array's values. Vectors are reduced component by component."""

import math
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, T
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import (
    Axis,
    Element,
    Gradients,
    Values,
    checked_axes,
    checked_axis,
    reshaped,
    shape_of,
)
from kernelgraph_nodes.array.composing import at, extreme, running_totals, threads_of, total

FLOATS = ["float", "double", "vec2", "vec3", "vec4", "vec2d", "vec3d", "vec4d", "quat", "mat22", "mat33", "mat44"]
NUMBERS = [*FLOATS, "int", "int64", "vec2i", "vec3i", "vec4i"]

Axes: TypeAlias = Annotated[
    wp.array[int], Port("Such as [0] or [-1]. If empty, all of them, which gives a single value.", optional=True)
]


def _summed(kernels: Composer, x: Value, axes: tuple[int, ...], divisor: int | None = None) -> Value:
    threads = threads_of(x.shape)
    return total(kernels, f"term = {at('x', threads)}", threads, axes, kernels.element, (), divisor, x=x)


def _occupied(axes: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    chosen = checked_axes(axes, shape)
    if not all(shape[axis] for axis in chosen):
        raise InputError(f"input 'x' is empty, of shape {shape}, and so has no extremes; give it at least one value")
    return chosen


@composite("array.sum", title="Sum", dtypes=NUMBERS, synonyms=["total", "count", "reduce"])
def sum_(kernels: Composer, /, x: Values, axes: Axes) -> T:
    """The total along some axes, added up in 64 bits. Of a mask, the number that are true."""
    return _summed(kernels, x, checked_axes(axes.array, x.shape))


@composite("array.mean", dtypes=FLOATS, synonyms=["average", "reduce"])
def mean(kernels: Composer, /, x: Values, axes: Axes) -> T:
    """The average along some axes, added up in 64 bits. Of no values, NaN."""
    chosen = checked_axes(axes.array, x.shape)
    return _summed(kernels, x, chosen, math.prod(x.shape[axis] for axis in chosen))


def _extreme_back(gradient: Array, result: Array, element: Element, /, x: Array, axes: Array) -> Gradients:
    """Equal extremes share it."""
    chosen = checked_axes(axes, shape_of(x, element))
    holders = (x == np.expand_dims(result, chosen)) | np.isnan(x)
    return {"x": np.where(holders, np.expand_dims(gradient / holders.sum(chosen, x.dtype), chosen), 0)}


@composite("array.min", title="Smallest", dtypes=NUMBERS, synonyms=["lowest", "reduce"], backward=_extreme_back)
def min_(kernels: Composer, /, x: Values, axes: Axes) -> T:
    """The minimum along some axes, or NaN if there is one. Of points, the low corner of their box."""
    return extreme(kernels, "min", x, _occupied(axes.array, x.shape))


@composite("array.max", title="Largest", dtypes=NUMBERS, synonyms=["highest", "peak", "reduce"], backward=_extreme_back)
def max_(kernels: Composer, /, x: Values, axes: Axes) -> T:
    """The maximum along some axes, or NaN if there is one. Of points, the high corner of their box."""
    return extreme(kernels, "max", x, _occupied(axes.array, x.shape))


@composite("array.scan", dtypes=NUMBERS, synonyms=["cumsum", "prefix sum", "accumulate"])
def scan(
    kernels: Composer,
    /,
    x: Values,
    axis: Axis = 0,
    inclusive: Annotated[bool, Port("Count each element in its own total. If off, the first total is 0.")] = True,
) -> T:
    """The running total (cumulative sum) along an axis, added up in 64 bits."""
    return running_totals(kernels, x, checked_axis(int(axis), x.shape), kernels.element, inclusive)


class Histogram(NamedTuple):
    counts: Annotated[Value, Port("How many values each bin holds.", type="int[]")]
    edges: Annotated[wp.array[T], Port("Where the bins meet, from low to high: one more than there are bins.")]


# Edges are doubles, so that a nearly flat field of floats still has room for its bins.
_RANGE = """
    if inputs.low == inputs.high and wp.isfinite(inputs.x[i]):
        wp.atomic_min(outputs.least, 0, inputs.x[i])
        wp.atomic_max(outputs.most, 0, inputs.x[i])
"""
_EDGES = """
    first, last, bins = inputs.low, inputs.high, outputs.exact.shape[0] - 1
    if first == last:
        has_values = inputs.least[0] <= inputs.most[0]
        first = wp.float64(wp.where(has_values, inputs.least[0], T(0.0)))
        last = wp.float64(wp.where(has_values, inputs.most[0], T(0.0)))
        if first == last:
            first, last = first - wp.float64(0.5), last + wp.float64(0.5)
    step = (last - first) / wp.float64(bins)
    edge = wp.where(i == bins, last, wp.float64(i) * step + first)
    has_room = wp.isfinite(step) and wp.float64(i - 1) * step + first < edge
    assert i == 0 or has_room, "there is no room for this many bins; put 'high' above 'low', or ask for fewer"
    outputs.exact[i] = edge
    outputs.edges[i] = T(edge)
"""
_COUNTS = """
    value, edges, bins = wp.float64(inputs.x[i]), inputs.edges, outputs.counts.shape[0]
    if edges[0] <= value and value <= edges[bins]:
        k = wp.clamp(int((value - edges[0]) / (edges[bins] - edges[0]) * wp.float64(bins)), 0, bins - 1)
        k += int(value >= edges[k + 1] and k + 1 < bins) - int(value < edges[k])  # rounding may miss by one
        wp.atomic_add(outputs.counts, k, 1)
"""


@composite("array.histogram", dtypes=["float", "double"], synonyms=["distribution", "bins"], backward=False)
def histogram(
    kernels: Composer,
    /,
    x: Values,
    bins: Annotated[int, Port("How many bins.", min=1, max=2**24, soft_max=256)] = 32,
    low: Annotated[float, Port("Where the first bin starts.", type="double")] = 0.0,
    high: Annotated[
        float, Port("Where the last ends. If equal to low, the bins span the values.", type="double")
    ] = 0.0,
) -> Histogram:
    """Count values in bins of equal width. The last includes its upper edge; NaN and values outside are left out."""
    element, bins, threads = kernels.element, int(bins), {"i": math.prod(x.shape)}
    x = reshaped(x, element, (threads["i"],))
    outputs = {"least": Output(element, (), math.inf), "most": Output(element, (), -math.inf)}
    extremes = kernels.launch(_RANGE, threads, outputs, x=x, low=low, high=high)
    outputs = {"exact": Output("double", (bins + 1,)), "edges": Output(element, (bins + 1,))}
    exact, edges = kernels.launch(_EDGES, {"i": bins + 1}, outputs, low=low, high=high, **extremes).values()
    counts = kernels.launch(_COUNTS, threads, {"counts": Output("int", (bins,))}, x=x, edges=exact)["counts"]
    return Histogram(counts, edges)
