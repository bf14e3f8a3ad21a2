"""Reshaping, reordering and joining arrays. As few of these as can be read a length."""

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from kernelgraph.frontends.jit.elementwise import common_type
from kernelgraph.frontends.jit.recording import Length, derived, product
from kernelgraph.frontends.jit.tracer import RULES, Same, Tracer, is_integer, node, rule, traced
from kernelgraph.model.sizes import LARGEST

RULES[np.shape], RULES[np.ndim] = operator.attrgetter("shape"), operator.attrgetter("ndim")
RULES[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]


def _sizes(shape: Any) -> list[int]:
    return list(map(operator.index, shape if np.iterable(shape) else [shape]))


def _with_axis(x: Tracer, axis: int, *lengths: Length) -> tuple[Length, ...]:
    return (*x.lengths[:axis], *lengths, *x.lengths[axis + 1 :])


@rule(np.reshape, view=True)
def reshape(a: Tracer, shape: Any, order: str = "C") -> Any:
    if order != "C":
        raise TypeError("under tracing it has only order='C'; transpose first")
    sizes = [max(size, -1) for size in _sizes(shape)]
    if not sizes:
        return squeeze(a, tuple(range(a.ndim)))
    fixed = math.prod(size for size in sizes if size >= 0)

    def rest(counts: list[int]) -> int:
        if (counts[0] != fixed) if -1 not in sizes else (sizes.count(-1) > 1 or not fixed or counts[0] % fixed):
            raise ValueError(f"{counts[0]} elements do not make shape {tuple(sizes)}")
        return counts[0] // (fixed or 1)

    left = derived(rest, [product(a.lengths)])
    if sizes == [-1] and a.ndim < 2:
        return a if a.ndim else expand_dims(a, 0)
    return node("array.reshape", a.dtype, [Length(size) if size >= 0 else left for size in sizes], x=a, shape=sizes)


@rule(np.ravel, view=True)
def ravel(a: Tracer, order: str = "C") -> Any:
    return reshape(a, -1, order)


@rule(np.expand_dims, view=True)
def expand_dims(a: Tracer, axis: Any) -> Tracer:
    axes = _sizes(axis)
    for new in sorted(normalize_axis_tuple(axes, a.ndim + len(axes))):
        a = node("array.new_axis", a.dtype, (*a.lengths[:new], Length(1), *a.lengths[new:]), x=a, axis=new)
    return a


@rule(np.squeeze, view=True)
def squeeze(a: Tracer, axis: Any = None) -> Tracer:
    axes = [k for k, size in enumerate(a.shape) if size == 1] if axis is None else normalize_axis_tuple(axis, a.ndim)
    for old in sorted(axes, reverse=True):
        if a.lengths[old] != Length(1) and a.shape[old] != 1:
            raise ValueError(f"axis {old} has length {a.shape[old]}, and so cannot be dropped")
        a = take(a, 0, old)
    return a


@rule(np.transpose, view=True)
def transpose(a: Tracer, axes: Any = None) -> Tracer:
    order = list(range(a.ndim))[::-1] if axes is None else list(normalize_axis_tuple(axes, a.ndim))
    if len(order) != a.ndim:
        raise ValueError(f"the array has {a.ndim} axes; list them all")
    if order == sorted(order):
        return a
    return node("array.transpose", a.dtype, [a.lengths[axis] for axis in order], x=a, axes=order)


@rule(np.swapaxes, view=True)
def swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


@rule(np.moveaxis, view=True)
def moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    return transpose(a, np.moveaxis(np.empty(range(a.ndim)), source, destination).shape)  # each length is its axis


@rule(np.flip, view=True)
def flip(m: Tracer, axis: Any = None) -> Tracer:
    for reversed_axis in normalize_axis_tuple(range(m.ndim) if axis is None else axis, m.ndim):
        m = node("array.slice", m.dtype, m.lengths, x=m, axis=reversed_axis, reverse=True)
    return m


def sliced(x: Tracer, axis: int, part: slice) -> Tracer:
    given = {"start": part.start, "stop": part.stop, "step": part.step}
    bounds = {port: max(-LARGEST, min(operator.index(n), LARGEST)) for port, n in given.items() if n is not None}
    if bounds.get("step") == 0:
        raise ValueError("a slice's step cannot be zero")
    if bounds.get("step", 1) < 0:  # in the reversed array, index n has become -1 - n
        x = flip(x, axis)
        bounds = {port: -n if port == "step" else -1 - n for port, n in bounds.items()}
    if not (bounds := dict(bounds.items() - {("start", 0), ("step", 1)})):
        return x
    length = derived(lambda sizes: len(range(sizes[0])[part]), [x.lengths[axis]])
    in_order = {port: bounds[port] for port in given if port in bounds}
    return node("array.slice", x.dtype, _with_axis(x, axis, length), x=x, axis=axis, **in_order)


@rule(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Tracer:
    x = ravel(traced(a)) if axis is None else traced(a)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if is_integer(indices):
        if (size := x.lengths[axis].value) is not None and not -size <= indices < size:
            raise IndexError(f"index {indices} is outside axis {axis}, of length {size}")
        return node("array.take", x.dtype, _with_axis(x, axis), x=x, indices=int(indices), axis=axis)
    indices = traced(indices, int if isinstance(indices, list) and not indices else None)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    return node("array.take", x.dtype, _with_axis(x, axis, *indices.lengths), x=x, indices=indices, axis=axis)


@rule(np.concatenate)
def concatenate(arrays: Iterable[Any], axis: int | None = 0, *, dtype: Any = None) -> Tracer:
    arrays = list(arrays)
    dtype = common_type(*arrays) if dtype is None else dtype
    parts = [ravel(traced(x, dtype)) if axis is None else traced(x, dtype) for x in arrays]
    along = normalize_axis_index(axis or 0, parts[0].ndim)

    def joined(a: Tracer, b: Tracer) -> Tracer:
        if a.ndim != b.ndim:
            raise ValueError(f"arrays of {a.ndim} and {b.ndim} axes cannot be joined")
        lengths = _with_axis(a, along, derived(sum, [a.lengths[along], b.lengths[along]]))
        return node("array.concatenate", dtype, lengths, a=a, b=b, axis=along)

    return functools.reduce(joined, parts)


@rule(np.stack)
def stack(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None) -> Tracer:
    return concatenate([np.expand_dims(x, axis) for x in arrays], axis, dtype=dtype)


@rule(np.hstack)
def hstack(tup: Iterable[Any]) -> Tracer:
    parts = [x if np.ndim(x) else np.ravel(x) for x in tup]
    return concatenate(parts, min(np.ndim(parts[0]) - 1, 1))


@rule(np.vstack)
def vstack(tup: Iterable[Any]) -> Tracer:
    return concatenate([np.expand_dims(x, tuple(range(2 - np.ndim(x)))) for x in tup])


@rule(np.broadcast_to, view=True)
def broadcast_to(array: Tracer, shape: Any) -> Any:
    sizes = _sizes(shape)
    np.broadcast_to(np.broadcast_to(0, array.shape[:]), sizes)  # for its error
    if not sizes:
        return array
    return np.where(node("array.fill", np.int32, list(map(Length, sizes)), shape=sizes, type="int"), array, array)


@rule(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a, shift, 0) if a.ndim == 1 else roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, along in np.broadcast(shift, axis):
        along = normalize_axis_index(along, a.ndim)
        cut = -steps if abs(steps) <= 1 else -steps % max(a.shape[along], 1)
        a = concatenate([sliced(a, along, slice(cut, None)), sliced(a, along, slice(cut))], along)
    return a


@rule(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    if n < 0:
        raise ValueError(f"n must be 0 or more, not {n}")
    if not n:
        return Same(a)
    for _ in range(n):
        later, earlier = sliced(a, axis, slice(1, None)), sliced(a, axis, slice(-1))
        a = later != earlier if a.dtype == bool else later - earlier
    return a
