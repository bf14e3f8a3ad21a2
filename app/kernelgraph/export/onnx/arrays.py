"""The ONNX forms of the `array.` nodes. Each takes the shape of one element, and then its node's inputs by name."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kernelgraph.export.onnx.maths import differs, larger
from kernelgraph.export.onnx.tensors import BOOL, DOUBLE, INT64, Tensor
from kernelgraph.model.errors import InputError

Components: TypeAlias = tuple[int, ...]
_INT = np.dtype(np.int32)
_PART = 2**21


def fixed(tensor: Tensor, port: str) -> Any:
    if tensor.constant is None:
        raise InputError(f"ONNX needs input '{port}' to be a constant; unlink it, and give it a value")
    return tensor.constant.tolist()


def _counted(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"an array of rank {rank} has no axis {axis}; choose another")
    return axis % rank


def one_axis(axis: Tensor, rank: int, port: str = "axis") -> int:
    return _counted(fixed(axis, port), rank)


def _axes(axes: Tensor, rank: int) -> list[int]:
    chosen = [_counted(axis, rank) for axis in fixed(axes, "axes")]
    if len(set(chosen)) < len(chosen):
        raise InputError("input 'axes' names an axis twice; list each once")
    return chosen or list(range(rank))


def _list(x: Tensor, *numbers: int) -> Tensor:
    return x.writer.constant(numbers, INT64)


def _row(x: Tensor) -> Tensor:
    return (x if x.rank else x.with_axes(0)).cast(INT64)


def lengths(x: Tensor, axes: Any) -> Tensor:
    return x.apply("Shape", dtype=INT64).apply("Gather", axes, rank=np.ndim(axes))


def _unless(x: Tensor, faults: Tensor, reason: str) -> Tensor:
    """The same tensor, but the model fails if any fault is true. ONNX has no assertion, so a Reshape does that."""
    count = reduced("ReduceSum", faults.cast(INT64), list(range(faults.rank)))
    subject, x.writer.subject = x.writer.subject, f"{x.writer.subject}: {reason}"  # the error shows the name
    one = _list(x, 1).apply("Reshape", _row(count + 1))
    x.writer.subject = subject
    return x.apply("Expand", one) if x.rank else x.apply("Expand", one, rank=1).apply("Squeeze", rank=0, axes=[0])


def with_lengths(x: Tensor, wanted: Sequence[int | None]) -> Tensor:
    for axis, length in enumerate(wanted):
        if length is not None:
            x = _unless(x, differs(lengths(x, axis), length), f"axis {axis} must have length {length}")
    return x


def reduced(kind: str, x: Tensor, axes: list[int]) -> Tensor:
    return x.apply(kind, rank=x.rank - len(axes), axes=axes, keepdims=0) if axes else x


def _wide(x: Tensor) -> Tensor:
    return x.cast(DOUBLE if x.dtype.kind == "f" else INT64)


def _sum(element: Components, x: Tensor, axes: Tensor) -> Tensor:
    chosen = _axes(axes, x.rank - len(element))
    if x.dtype != INT64:
        return reduced("ReduceSum", _wide(x), chosen)
    # ONNX Runtime adds integers as doubles, which hold the sums of their three parts exactly.
    high = (upper := x / _PART) / _PART
    top, middle, low = (reduced("ReduceSum", part, chosen) for part in (high, upper - high * _PART, x - upper * _PART))
    return (top * _PART + middle) * _PART + low


def _product(element: Components, x: Tensor, axes: Tensor) -> Tensor:
    result = reduced("ReduceProd", x, _axes(axes, x.rank))
    if x.dtype != INT64:
        return result
    return _unless(result, abs(result.cast(DOUBLE)) >= 2.0**53, "a product of integers from 2^53 on may be rounded")


def _mean(element: Components, x: Tensor, axes: Tensor) -> Tensor:
    if not (chosen := _axes(axes, x.rank - len(element))):
        return x
    return _sum(element, x, axes) / reduced("ReduceProd", lengths(x, chosen), [0]).cast(DOUBLE)


def _extreme(kind: str, element: Components, x: Tensor, axes: Tensor) -> Tensor:
    result = reduced(kind, x, chosen := _axes(axes, x.rank - len(element)))
    if x.dtype.kind != "f":
        return result
    return (reduced("ReduceMax", differs(x, x).cast(_INT), chosen) > 0).where(np.nan, result)  # ONNX may drop a NaN


def _position(kind: str, element: Components, x: Tensor, axis: Tensor) -> Tensor:
    along = one_axis(axis, x.rank)

    def first(kind: str, values: Tensor) -> Tensor:
        return values.apply(kind, dtype=INT64, rank=x.rank - 1, axis=along, keepdims=0)

    if x.dtype.kind != "f":
        return first(kind, x.cast(INT64))
    is_nan = differs(x, x).cast(_INT)
    return (reduced("ReduceMax", is_nan, [along]) > 0).where(first("ArgMax", is_nan), first(kind, x))


def _scan(element: Components, x: Tensor, axis: Tensor, inclusive: Tensor) -> Tensor:
    along = x.writer.constant(one_axis(axis, x.rank - len(element)), INT64)
    return _wide(x).apply("CumSum", along, exclusive=int(not fixed(inclusive, "inclusive")))


def _sizes(shape: Tensor, element: Components) -> tuple[Tensor, int]:
    sizes = [*np.ravel(fixed(shape, "shape")).astype(int).tolist(), *element]
    return _list(shape, *sizes), len(sizes)


def _reshape(element: Components, x: Tensor, shape: Tensor) -> Tensor:
    sizes, rank = _sizes(shape, element)
    if 0 not in fixed(sizes, "shape"):
        return x.apply("Reshape", sizes, rank=rank)
    return x.like(np.zeros(fixed(sizes, "shape")))  # to Reshape, 0 means the length that it has


def _transpose(element: Components, x: Tensor, axes: Tensor) -> Tensor:
    order = _axes(axes, rank := x.rank - len(element))
    if len(order) < rank:
        raise InputError(f"input 'axes': the array has {rank} axes; list them all")
    order = order if fixed(axes, "axes") else order[::-1]
    return x.apply("Transpose", perm=[*order, *range(rank, x.rank)]) if rank else x


def _slice(element: Components, x: Tensor, axis: Tensor, reverse: Tensor, **bounds: Tensor) -> Tensor:
    along = _list(x, one_axis(axis, x.rank - len(element)))
    x = x.apply("Slice", _row(bounds["start"]), _row(bounds["stop"]), along, _row(bounds["step"]))
    return x.apply("Slice", _list(x, -1), _list(x, -(2**63)), along, _list(x, -1)) if fixed(reverse, "reverse") else x


def _concatenate(element: Components, a: Tensor, b: Tensor, axis: Tensor) -> Tensor:
    a, b = (x if x.rank > len(element) else x.with_axes(0) for x in (a, b))
    return a.apply("Concat", b, axis=one_axis(axis, a.rank - len(element)))


def _take(element: Components, x: Tensor, indices: Tensor, axis: Tensor | None = None) -> Tensor:
    along = one_axis(axis, x.rank - len(element)) if axis else 0
    return x.apply("Gather", indices.cast(INT64), rank=x.rank - 1 + indices.rank, axis=along)


def _filter(element: Components, x: Tensor, mask: Tensor) -> Tensor:
    places = mask.cast(BOOL).apply("NonZero", dtype=INT64, rank=2).apply("Transpose")
    return x.apply("GatherND", places, rank=x.rank - mask.rank + 1)


def _sort(element: Components, x: Tensor, axis: Tensor, descending: Tensor) -> tuple[Tensor, Tensor]:
    along, largest = one_axis(axis, x.rank), int(fixed(descending, "descending"))

    def order_of(keys: Tensor) -> Tensor:
        return keys.apply_for(2, "TopK", lengths(x, [along]), dtype=INT64, axis=along, largest=largest)[1]

    def picked(values: Tensor, order: Tensor) -> Tensor:
        return values.apply("GatherElements", order, axis=along)

    if x.dtype.kind == "f":  # a second stable sort puts NaN after the rest
        order = order_of((is_nan := differs(x, x)).where(0, x))
        order = picked(order, order_of(picked(is_nan.cast(_INT), order)))
    else:
        order = order_of(x.cast(INT64))
    return picked(x, order), order


def _shape(element: Components, x: Tensor, axis: Tensor) -> tuple[Tensor, ...]:
    sizes = lengths(x, list(range(rank := x.rank - len(element))))
    return sizes, lengths(x, one_axis(axis, rank)), reduced("ReduceProd", sizes, [0])


def _fill(element: Components, shape: Tensor, value: Tensor) -> Tensor:
    sizes, rank = _sizes(shape, element)
    return value.apply("Expand", sizes, rank=rank)


def _linspace(element: Components, start: Tensor, stop: Tensor, count: Tensor, endpoint: Tensor) -> Tensor:
    steps = count.like(0).apply("Range", count, 1, rank=1).cast(start.dtype).with_axes(*[1] * len(element))
    t = steps / larger(count - endpoint.cast(_INT), 1).cast(start.dtype)
    return start * (1 - t) + stop * t


FORMS: dict[str, Callable[..., Any]] = {
    **{"sum": _sum, "mean": _mean, "scan": _scan, "sort": _sort, "shape": _shape, "fill": _fill, "linspace": _linspace},
    **{"reshape": _reshape, "transpose": _transpose, "slice": _slice, "concatenate": _concatenate},
    **{"take": _take, "gather": _take, "filter": _filter},
    **{name: functools.partial(_extreme, f"Reduce{name.title()}") for name in ("min", "max")},
    **{f"arg{name}": functools.partial(_position, f"Arg{name.title()}") for name in ("min", "max")},
    "product": _product,
    "new_axis": lambda element, x, axis: x.with_axes(one_axis(axis, x.rank - len(element) + 1)),
    "matmul": lambda element, a, b: a.apply("MatMul", b),
    "matvec": lambda element, a, b: a.apply("MatMul", b, rank=1),
}
