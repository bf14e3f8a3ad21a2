"""A new axis, products, and where the extremes are."""

from typing import Annotated, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, T, node
from kernelgraph.model.declare import view
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ELEMENTS
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer
from kernelgraph_nodes.array.axes import (
    Axis,
    Gradients,
    Values,
    checked_axes,
    checked_axis,
    outline,
    reshaped,
)
from kernelgraph_nodes.math.operands import NUMBERS

SCALARS = [name for name, element in ELEMENTS.items() if not element.shape]
Indices: TypeAlias = Annotated[Array, Port("For array.gather or array.take.", type="int[...]")]


@view("array.new_axis", synonyms=["unsqueeze", "expand dims"])
def new_axis(kernels: Composer, /, x: Values, axis: Axis = 0) -> T:
    """The same elements with one more axis, of length 1, along which they can then broadcast."""
    sizes, axis = x.shape, int(axis)
    if len(sizes) == 4:
        raise InputError(f"input 'x' has shape {sizes}, and 4 axes is the most; reshape it to fewer")
    if not -len(sizes) - 1 <= axis <= len(sizes):
        raise InputError(f"input 'axis': shape {sizes} can get no axis {axis}; choose from 0 to {len(sizes)}")
    return reshaped(x, kernels.element, np.expand_dims(outline(sizes), axis).shape)


def _product_back(gradient: Array, _: Array, /, x: Array, axes: Array) -> Gradients:
    """Each value's slope is the product of the others. The result over it would fail for a 0."""
    chosen = checked_axes(axes, x.shape)
    is_zero = x == 0
    factors = np.where(is_zero, 1, x).astype(float)
    with np.errstate(all="ignore"):
        others = np.where(
            is_zero.sum(chosen, keepdims=True) > is_zero, 0, factors.prod(chosen, keepdims=True) / factors
        )
        return {"x": np.expand_dims(gradient, chosen) * others}


@node("array.product", host=True, dtypes=NUMBERS, synonyms=["prod", "reduce"], backward=_product_back)
def product(
    x: Values,
    axes: Annotated[wp.array[int], Port("Such as [0] or [-1]. If empty, all of them.", optional=True)],
) -> T:
    """The values multiplied together along some axes. An integer that grows too large wraps."""
    with np.errstate(all="ignore"):
        return x.prod(checked_axes(axes, x.shape), x.dtype)


def _occupied(x: Array, axis: int) -> int:
    if not x.shape[axis := checked_axis(axis, x.shape)]:
        raise InputError(f"input 'x' is empty, of shape {x.shape}, and so has no extremes; give it at least one value")
    return axis


@node("array.argmin", host=True, title="Index of Smallest", dtypes=SCALARS)
def argmin(x: Values, axis: Axis = -1) -> Indices:
    """Where along an axis the minimum first is, or the first NaN."""
    return np.asarray(x.argmin(_occupied(x, axis)))


@node("array.argmax", host=True, title="Index of Largest", dtypes=SCALARS)
def argmax(x: Values, axis: Axis = -1) -> Indices:
    """Where along an axis the maximum first is, or the first NaN."""
    return np.asarray(x.argmax(_occupied(x, axis)))
