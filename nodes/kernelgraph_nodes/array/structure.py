"""Measuring arrays, and rearranging or choosing among their elements."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph import Port, T, node
from kernelgraph.model.declare import composite, view
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ANY, Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import (
    Axis,
    Values,
    check_room,
    checked_axes,
    checked_axis,
    listed_sizes,
    outline,
    reshaped,
)
from kernelgraph_nodes.array.composing import at, filled, running_totals, threads_of, without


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


@composite("array.concatenate", synonyms=["append", "join", "stack"])
def concatenate(
    kernels: Composer,
    /,
    a: Annotated[T, Port("The first array, or a single value.")],
    b: Annotated[T, Port("What follows it.")],
    axis: Axis = 0,
) -> T:
    """Join two arrays along an axis. A single value counts as an array of one."""
    a, b = (x if x.shape else filled(kernels, x, (1,)) for x in (a, b))
    axis, threads = checked_axis(int(axis), a.shape), threads_of(a.shape)
    if len(a.shape) != len(b.shape) or without(threads, [axis]) != without(threads_of(b.shape), [axis]):
        raise InputError(
            f"input 'a' has shape {a.shape} and 'b' has {b.shape}; "
            f"they must have one rank, and differ only along axis {axis}"
        )
    index, length = list(threads)[axis], f"inputs.a.shape[{axis}]"
    threads[index] += b.shape[axis]
    later = (f"{name} - {length}" if name == index else name for name in threads)
    body = f"""
        if {index} < {length}:
            outputs.result[{", ".join(threads)}] = {at("a", threads)}
        else:
            outputs.result[{", ".join(threads)}] = {at("b", later)}
    """
    outputs = {"result": Output(kernels.element, tuple(threads.values()))}
    return kernels.launch(body, threads, outputs, a=a, b=b)["result"]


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


@composite("array.take", synonyms=["index", "pick"])
def take(
    kernels: Composer,
    /,
    x: Values,
    indices: Annotated[Any, Port("Of any rank. Negative ones count from the end.", type="int[...]")] = 0,
    axis: Axis = 0,
) -> T:
    """Whole rows, columns or layers by index. A single index drops the axis, as for one column of a table."""
    axis = checked_axis(int(axis), x.shape)
    taken = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    if len(taken) > 4:
        raise InputError(f"input 'indices': the result would have shape {taken}, but 4 axes is the most; flatten them")
    check_room(taken + x.type.element.shape, x.dtype.itemsize, "indices")
    names, after = list(threads := threads_of(taken)), axis + len(indices.shape)
    source = [*names[:axis], at("indices", names[axis:after]), *names[after:]]
    return kernels.map(at("x", source), threads, x=x, indices=indices)


@composite("array.filter", title="Filter", synonyms=["mask", "delete", "blast", "compress"])
def filter_(
    kernels: Composer,
    /,
    x: Values,
    mask: Annotated[Any, Port("In the shape of x, or of its first axes to choose whole rows.", type="bool[...]")],
) -> T:
    """The elements where a mask is true, in their order, as x[mask]."""
    if not mask.shape or mask.shape != x.shape[: len(mask.shape)]:
        raise InputError(
            f"input 'x' has shape {x.shape} and 'mask' has {mask.shape}; give a mask for each element, or for each row"
        )
    rows, rest = math.prod(mask.shape), x.shape[len(mask.shape) :]
    x, flat = reshaped(x, kernels.element, (rows, *rest)), reshaped(mask, "bool", (rows,))
    kept = running_totals(kernels, flat, 0, "int", 1)
    body = """
        count = int(0)
        if inputs.kept.shape[0] > 0:
            count = inputs.kept[-1]
        count
    """
    length = kernels.map(body, {}, (), "int", kept=kept).as_length(counted=mask)
    outputs, threads = {"result": Output(kernels.element, (length, *rest))}, threads_of(x.shape)
    body = f"""
        if inputs.mask[i]:
            outputs.result[{", ".join(["inputs.kept[i] - 1", *list(threads)[1:]])}] = {at("x", threads)}
    """
    return kernels.launch(body, threads, outputs, x=x, mask=flat, kept=kept)["result"]
