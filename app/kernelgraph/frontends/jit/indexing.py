"""`x[key]` and `x[key] = value`."""

from typing import Any

import numpy as np

from kernelgraph.frontends.jit.elementwise import converted
from kernelgraph.frontends.jit.recording import Length, fits
from kernelgraph.frontends.jit.shapes import concatenate, expand_dims, moveaxis, sliced, take
from kernelgraph.frontends.jit.tracer import Tracer, is_basic, node, recording, rule, traced


def _is_mask(index: Any) -> bool:
    return isinstance(index, Tracer) and index.dtype == bool


def _span(index: Any) -> int:
    """How many axes an index consumes."""
    return 0 if index is None or index is ... else index.ndim if _is_mask(index) else 1


def _items(x: Tracer, key: Any) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    items = [i if is_basic(i) else traced(i, int if isinstance(i, list) and not i else None) for i in items]
    if (used := sum(map(_span, items))) > x.ndim or sum(index is ... for index in items) > 1:
        raise IndexError(f"the array has {x.ndim} axes, but {used} are indexed" if used > x.ndim else "... comes twice")
    return items


def _spelled_out(x: Tracer, items: list[Any]) -> list[Any]:
    at = next((k for k, index in enumerate(items) if index is ...), len(items))
    return [*items[:at], *[slice(None)] * (x.ndim - sum(map(_span, items))), *items[at + 1 :]]


@rule(np.ndarray.__getitem__)
def get(x: Tracer, key: Any) -> Tracer:
    items = _items(x, key)
    if sum(isinstance(index, Tracer) for index in items) > 1:
        raise IndexError("under tracing only one index can be an array; use np.take with flat indices")
    # Beside an array, integers count as arrays too. If they are not all neighbours, NumPy puts their axes first.
    picks = [k for k, index in enumerate(items) if isinstance(index, Tracer | int | np.integer)]
    axis, picked = 0, range(0)
    for index in _spelled_out(x, items):
        after = x.ndim - axis - _span(index)
        if index is None:
            x = expand_dims(x, axis)
        elif isinstance(index, slice):
            x = sliced(x, axis, index)
        else:
            x = _filtered(x, axis, index) if _is_mask(index) else take(x, index, axis)
        picked = range(axis, x.ndim - after) if isinstance(index, Tracer) else picked
        axis = x.ndim - after
    return moveaxis(x, picked, range(len(picked))) if picked and picks[-1] - picks[0] >= len(picks) else x


def _filtered(x: Tracer, axis: int, mask: Tracer) -> Tracer:
    if not mask.ndim:
        raise IndexError("a single true or false cannot be traced as an index; use np.where")
    x = moveaxis(x, range(axis, axis + mask.ndim), range(mask.ndim))
    constant = recording().constants.get(mask.link.partition(".")[0])
    count = Length(None if constant is None else int(constant.sum()))
    return moveaxis(node("array.filter", x.dtype, (count, *x.lengths[mask.ndim :]), x=x, mask=mask), 0, axis)


@rule(np.ndarray.__setitem__)
def put(x: Tracer, key: Any, value: Any) -> Any:
    """Gives the changed array."""
    items, value = _items(x, key), converted(value, x.dtype)
    if items and _is_mask(mask := items[0]) and len(items) == 1 and np.ndim(value) <= x.ndim - mask.ndim:
        return _chosen(expand_dims(mask, range(mask.ndim, x.ndim)), value, x)
    if any(index is None or isinstance(index, Tracer) for index in items):
        raise IndexError("under tracing it takes integers, slices, or a mask and one value for all; use np.where")
    return _replaced(x, 0, _spelled_out(x, items), value)


def _chosen(condition: Any, value: Any, x: Tracer) -> Any:
    """As `np.where`, but the result must have the shape of `x`."""
    if not all(fits(part.lengths, x.lengths) for part in (condition, value) if isinstance(part, Tracer)):
        raise ValueError(f"the value or the mask does not fit in shape {x.shape}")
    return np.where(condition, value, x)


def _replaced(x: Tracer, axis: int, items: list[Any], value: Any) -> Any:
    if not items:
        return _chosen(True, value, x)
    index, *rest = items
    if not isinstance(index, slice):
        part = expand_dims(_replaced(take(x, index, axis), axis, rest, value), axis)
        stop = (start := index % x.shape[axis]) + 1
    elif index == slice(None):
        return _replaced(x, axis + 1, rest, value)
    else:
        start, stop, step = index.indices(x.shape[axis])
        if step != 1:
            raise IndexError("under tracing a slice that is assigned to can have no step; use np.where")
        part, stop = _replaced(sliced(x, axis, index), axis + 1, rest, value), max(start, stop)
    before = [sliced(x, axis, slice(start))] if start else []
    after = [sliced(x, axis, slice(stop, None))] if stop < x.shape[axis] else []
    return concatenate([*before, part, *after], axis)
