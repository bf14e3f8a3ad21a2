"""Sums, extremes and counts of an array's values. Vectors are reduced component by component."""

import math
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, T, node
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, finite_range
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import Axis, Element, Gradients, Values, checked_axes, checked_axis, shape_of
from kernelgraph_nodes.array.composing import at, extreme, threads_of, total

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


def _running_total(x: Array, axis: int, inclusive: bool) -> Array:
    """In 64 bits: a sum of millions of floats in 32 can be wrong in its second digit."""
    totals = x.cumsum(axis, np.float64 if x.dtype.kind == "f" else np.int64)
    if not inclusive:
        totals = np.roll(totals, 1, axis)
        totals.swapaxes(0, axis)[:1] = 0
    return totals


def _scan_back(gradient: Array, _: Array, element: Element, /, x: Array, axis: int, inclusive: bool) -> Gradients:
    axis = checked_axis(axis, shape_of(x, element))
    return {"x": np.flip(_running_total(np.flip(gradient, axis), axis, inclusive), axis)}


@node("array.scan", host=True, dtypes=NUMBERS, synonyms=["cumsum", "prefix sum", "accumulate"], backward=_scan_back)
def scan(
    element: Element,
    /,
    x: Values,
    axis: Axis = 0,
    inclusive: Annotated[bool, Port("Count each element in its own total. If off, the first total is 0.")] = True,
) -> T:
    """The running total (cumulative sum) along an axis, added up in 64 bits."""
    totals = _running_total(x, checked_axis(axis, shape_of(x, element)), inclusive)
    if x.dtype.kind == "i" and (totals.astype(x.dtype) != totals).any():
        raise InputError("input 'x': its sum is too large for an int; cast it to double first")
    return totals


class Histogram(NamedTuple):
    counts: Annotated[Array, Port("How many values each bin holds.", type="int[]")]
    edges: Annotated[wp.array[T], Port("Where the bins meet, from low to high: one more than there are bins.")]


@node("array.histogram", host=True, dtypes=["float", "double"], synonyms=["distribution", "bins"])
def histogram(
    x: Values,
    bins: Annotated[int, Port("How many bins.", min=1, max=2**24, soft_max=256)] = 32,
    low: Annotated[float, Port("Where the first bin starts.", type="double")] = 0.0,
    high: Annotated[
        float, Port("Where the last ends. If equal to low, the bins span the values.", type="double")
    ] = 0.0,
) -> Histogram:
    """Count values in bins of equal width. The last includes its upper edge; NaN and values outside are left out."""
    # Limits in 64 bits make NumPy's edges so too, and then a nearly flat field of floats still has room for its bins.
    first, last = (low, high) if low != high else np.array(finite_range(x))
    try:
        return Histogram(*np.histogram(x, bins, (first, last)))
    except ValueError:
        raise InputError(f"there is no room for {bins} bins from {first} to {last}; put 'high' above 'low'") from None
