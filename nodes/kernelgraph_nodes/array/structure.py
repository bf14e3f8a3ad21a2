"""Measuring arrays, and rearranging or choosing among their elements."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph import Port, T, node
from kernelgraph.model.declare import composite, view
from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.types import ANY, ELEMENTS, Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import (
    Axis,
    Element,
    Gradients,
    Values,
    check_room,
    checked_axes,
    checked_axis,
    listed_sizes,
    outline,
    reshaped,
    shape_of,
    summed_to,
)
from kernelgraph_nodes.array.composing import at, threads_of


class Sizes(NamedTuple):
    shape: Annotated[Array, Port("The size of each axis.", type="int[]")]
    length: Annotated[int, Port("The size of the chosen axis.")]
    size: Annotated[int, Port("The number of elements.")]


@view("array.shape", synonyms=["size", "dimensions", "resolution"])
def shape(kernels: Composer, /, x: Values, axis: Axis = 0) -> Sizes:
    """The sizes of an array. A vector or a colour counts as one element."""
    numbers = x.shape, x.shape[checked_axis(int(axis), x.shape)], math.prod(x.shape)
    sizes: list[Any] = [Value(ANY, np.asarray(number)).cast(Type("int", np.ndim(number))) for number in numbers]
    return Sizes(*sizes)


@view("array.reshape", synonyms=["flatten", "ravel"])
def reshape(
    kernels: Composer,
    /,
    x: Values,
    shape: Annotated[Any, Port("Up to four sizes. One may be -1, for what is left.", type="int[...]", min=-1)] = -1,
) -> T:
    """The same elements in another shape, with the last axis changing fastest. By default, in one row."""
    sizes = listed_sizes(shape.array)
    try:
        sizes = outline(x.shape).reshape(sizes).shape
    except ValueError:
        count = math.prod(x.shape)
        raise InputError(
            f"input 'shape': {count} elements do not make shape {sizes}; the sizes must multiply to {count}"
        ) from None
    return reshaped(x, kernels.element, sizes)


@composite("array.transpose", synonyms=["permute", "swap axes"])
def transpose(
    kernels: Composer,
    /,
    x: Values,
    axes: Annotated[wp.array[int], Port("The axes in their new order. If empty, reversed.", optional=True)],
) -> T:
    """Reorder the axes, so that rows become columns."""
    order = checked_axes(axes.array, x.shape)[:: 1 if axes.array.size else -1]
    if len(order) < len(x.shape):
        raise InputError(f"input 'axes': shape {x.shape} has {len(x.shape)} axes; list them all")
    threads = threads_of(tuple(x.shape[axis] for axis in order))
    return kernels.map(at("x", (index for _, index in sorted(zip(order, threads, strict=True)))), threads, x=x)


@composite("array.slice", title="Slice", synonyms=["crop", "trim", "flip", "reverse"])
def slice_(
    kernels: Composer,
    /,
    x: Values,
    axis: Axis = 0,
    start: Annotated[int, Port("The first index. Negative ones count from the end.", soft_min=0, soft_max=1000)] = 0,
    stop: Annotated[int, Port("The index to stop before. It may be past the end.", soft_min=0, soft_max=1000)] = (
        2**31 - 1
    ),
    step: Annotated[int, Port("Keep one element in this many.", min=1, soft_max=16)] = 1,
    reverse: Annotated[bool, Port("Give the slice back to front.")] = False,
) -> T:
    """A part of an array, as x[start:stop:step] along one axis."""
    axis = checked_axis(int(axis), x.shape)
    taken = range(x.shape[axis])[int(start) : int(stop) : int(step)][:: -1 if int(reverse) else 1]
    threads = threads_of((*x.shape[:axis], len(taken), *x.shape[axis + 1 :]))
    indices = list(threads)
    indices[axis] += " * inputs.step" * (taken.step != 1) + " + inputs.first"
    return kernels.map(at("x", indices), threads, x=x, first=taken.start, step=taken.step)


def _concatenate_back(gradient: Array, result: Array, element: Element, /, a: Array, b: Array, axis: int) -> Gradients:
    axis = checked_axis(axis, shape_of(result, element))
    first, second = np.split(gradient, [a.shape[axis] if a.ndim > element.ndim else 1], axis)
    return {"a": summed_to(first, a.shape), "b": summed_to(second, b.shape)}


@node("array.concatenate", host=True, synonyms=["append", "join", "stack"], backward=_concatenate_back)
def concatenate(
    element: Element,
    /,
    a: Annotated[T, Port("The first array, or a single value.")],
    b: Annotated[T, Port("What follows it.")],
    axis: Axis = 0,
) -> T:
    """Join two arrays along an axis. A single value counts as an array of one."""
    a, b = (x if x.ndim > element.ndim else np.broadcast_to(x, (1, *element.shape)) for x in (a, b))
    axis = checked_axis(axis, shape_of(a, element))
    check_memory(a.nbytes + b.nbytes, "the result")
    try:
        return np.concatenate([a, b], axis)
    except ValueError:
        raise InputError(
            f"input 'a' has shape {shape_of(a, element)} and 'b' has {shape_of(b, element)}; "
            f"they must have one rank, and differ only along axis {axis}"
        ) from None


@node(
    "array.gather",
    dtypes=["float", "double", "int", "bool", "vec2", "vec3", "vec4", "vec3i", "quat", "mat33", "mat44", "transform"],
    synonyms=["index", "lookup"],
)
def gather(
    x: Annotated[wp.array[T], Port("A 1-D array.")],
    indices: Annotated[int, Port("Of any rank. Negative ones count from the end.")],
) -> T:
    """The element at each index, in the shape of the indices. For rows or columns, use array.take."""
    return x[indices]


def _take_back(gradient: Array, _: Array, element: Element, /, x: Array, indices: Array, axis: int) -> Gradients:
    sums = np.zeros_like(x)
    places: Any = (*[slice(None)] * checked_axis(axis, shape_of(x, element)), indices)
    np.add.at(sums, places, gradient)
    return {"x": sums}


@node("array.take", host=True, synonyms=["index", "pick"], backward=_take_back)
def take(
    element: Element,
    /,
    x: Values,
    indices: Annotated[Any, Port("Of any rank. Negative ones count from the end.", type="int[...]")] = 0,
    axis: Axis = 0,
) -> T:
    """Whole rows, columns or layers by index. A single index drops the axis, as for one column of a table."""
    sizes = shape_of(x, element)
    axis = checked_axis(axis, sizes)
    taken = sizes[:axis] + indices.shape + sizes[axis + 1 :]
    if (outside := indices[(indices < -sizes[axis]) | (indices >= sizes[axis])]).size:
        raise InputError(f"input 'indices': index {outside[0]} is outside axis {axis} of shape {sizes}")
    if len(taken) > 4:
        raise InputError(f"input 'indices': the result would have shape {taken}, but 4 axes is the most; flatten them")
    check_room(taken, element.itemsize, "indices")
    return np.take(x, indices, axis)


def _filter_back(gradient: Array, result: Array, element: Element, /, x: Array, mask: Array) -> Gradients:
    spread = np.zeros_like(x)
    spread[mask] = gradient
    return {"x": spread}


@node(
    "array.filter", host=True, title="Filter", synonyms=["mask", "delete", "blast", "compress"], backward=_filter_back
)
def filter_(
    element: Element,
    /,
    x: Values,
    mask: Annotated[Array, Port("In the shape of x, or of its first axes to choose whole rows.", type="bool[...]")],
) -> T:
    """The elements where a mask is true, in their order, as x[mask]."""
    sizes = shape_of(x, element)
    if not mask.ndim or mask.shape != sizes[: mask.ndim]:
        raise InputError(
            f"input 'x' has shape {sizes} and 'mask' has {mask.shape}; give a mask for each element, or for each row"
        )
    return x[mask]


class Sorted(NamedTuple):
    result: T
    order: Annotated[Array, Port("The index that each value had, for array.gather or array.take.", type="int[...]")]


def _sort_back(
    gradient: tuple[Array, None], result: tuple[Array, Array], /, x: Array, axis: int, **_: Any
) -> Gradients:
    unsorted = np.empty_like(x)
    np.put_along_axis(unsorted, result[1], gradient[0], axis)
    return {"x": unsorted}


@node(
    "array.sort",
    host=True,
    dtypes=[name for name, element in ELEMENTS.items() if not element.shape],
    synonyms=["order", "argsort"],
    backward=_sort_back,
)
def sort(x: Values, axis: Axis = -1, descending: Annotated[bool, Port("Put the largest first.")] = False) -> Sorted:
    """Sort numbers along an axis. Equal ones keep their order, and NaN counts as the largest."""
    axis = checked_axis(axis, x.shape)
    check_room(x.shape, 16 + x.itemsize, "x")
    if descending:  # reversed before as well as after, so that equal values keep their order
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    return Sorted(np.take_along_axis(x, order, axis), order)
