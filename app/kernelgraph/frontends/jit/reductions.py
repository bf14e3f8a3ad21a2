"""Reductions, running sums, sorting and matrix products."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from kernelgraph.frontends.jit.elementwise import common_type, working
from kernelgraph.frontends.jit.recording import Length
from kernelgraph.frontends.jit.tracer import RULES, DType, Tracer, node, rule, traced


def _axes(x: Tracer, axis: Any) -> tuple[int, ...]:
    if not x.ndim and axis in (0, -1):  # NumPy allows those for a single value
        return ()
    return tuple(sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)))


def _without(x: Tracer, axes: tuple[int, ...]) -> list[Length]:
    return [length for axis, length in enumerate(x.lengths) if axis not in axes]


def _result_type(function: Callable[..., Any], x: Tracer, dtype: Any) -> DType:
    return np.asarray(function(np.ones(1, x.dtype), dtype=dtype)).dtype


def _reduced(name: str, x: Tracer, axis: Any, keepdims: bool, dtype: DType, wraps: bool = False) -> Any:
    axes, inner = _axes(x, axis), working(dtype, wraps)
    x = traced(x if np.can_cast(x.dtype, dtype) else traced(x, dtype), inner)
    if axes:
        listed = {"axes": list(axes)} if len(axes) < x.ndim else {}
        x = node(f"array.{name}", inner, _without(x, axes), x=x, **listed)
    return np.expand_dims(traced(x, dtype), axes) if keepdims else traced(x, dtype)


@rule(np.sum)
def sum_(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced("sum", a, axis, keepdims, _result_type(np.sum, a, dtype), wraps=True)


@rule(np.prod)
def prod(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced("product", a, axis, keepdims, _result_type(np.prod, a, dtype), wraps=True)


@rule(np.mean)
def mean(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if (result := _result_type(np.mean, a, dtype)).kind != "f":
        raise TypeError(f"under tracing it gives floats, not {result}; convert the result")
    return _reduced("mean", a, axis, keepdims, result)


@rule(np.min, np.amin)
def min_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced("min", a, axis, keepdims, a.dtype)


@rule(np.max, np.amax)
def max_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced("max", a, axis, keepdims, a.dtype)


@rule(np.ptp)
def ptp(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)


@rule(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum_(traced(a, bool), axis, keepdims=keepdims)


@rule(np.any)
def any_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


@rule(np.all)
def all_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(np.logical_not(a), axis, keepdims=keepdims) == 0


@rule(np.var)
def var(a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    squares = np.square(a - mean(a, axis, dtype, keepdims=True) if axis is not None else a - mean(a, None, dtype))
    if not ddof:
        return mean(squares, axis, dtype, keepdims=keepdims)
    total = sum_(squares, axis, dtype, keepdims=keepdims)
    return traced(total / np.maximum(np.sum(np.ones_like(a, bool), axis, keepdims=keepdims) - ddof, 0), total.dtype)


RULES[np.std] = lambda *args, **options: np.sqrt(var(*args, **options))


@rule(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, axes = x if x.dtype.kind == "f" else traced(x, float), _axes(x, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return np.sqrt(sum_(x * x, axes, keepdims=keepdims))
    if len(axes) != 1 or ord not in (1, np.inf):
        raise TypeError("under tracing it gives the Euclidean norm, or for vectors that with ord=1 or np.inf")
    return sum_(abs(x), axes, keepdims=keepdims) if ord == 1 else max_(abs(x), axes, keepdims=keepdims)


def _along(a: Any, axis: int | None) -> tuple[Tracer, int]:
    x = a if axis is not None and a.ndim else a.ravel()
    return x, normalize_axis_index(axis or 0, x.ndim)


def _position(name: str, a: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Any:
    x, along = _along(a, axis)
    found = traced(node(name, np.int32, _without(x, (along,)), x=x, axis=along), np.intp)
    return np.expand_dims(found, _axes(a, axis)) if keepdims else found


RULES[np.argmin], RULES[np.argmax] = (functools.partial(_position, name) for name in ("array.argmin", "array.argmax"))


@rule(np.cumsum)
def cumsum(a: Tracer, axis: int | None = None, dtype: Any = None) -> Tracer:
    (x, along), result = _along(a, axis), _result_type(np.cumsum, a, dtype)
    inner = working(result, wraps=True)
    return traced(node("array.scan", inner, x.lengths, x=traced(traced(x, result), inner), axis=along), result)


@rule(np.sort)
def sort(a: Tracer, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Tracer:
    x, along = _along(a, axis)
    return node("array.sort", x.dtype, x.lengths, x=x, axis=along)


@rule(np.argsort)
def argsort(a: Tracer, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Tracer:
    x, along = _along(a, axis)
    return traced(node("array.sort", np.int32, x.lengths, "order", x=x, axis=along), np.intp)


def _reduce(function: Callable[..., Any], x: Tracer, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    return function(x, axis, **options, **({} if dtype is None else {"dtype": dtype}))


for _ufunc, _function in zip(
    (np.add, np.multiply, np.minimum, np.maximum, np.logical_or, np.logical_and),
    (sum_, prod, min_, max_, any_, all_),
    strict=True,
):
    RULES[_ufunc, "reduce"] = functools.partial(_reduce, _function)
RULES[np.add, "accumulate"] = functools.partial(_reduce, cumsum)


@rule(np.matmul)
def matmul(first: Any, second: Any) -> Tracer:
    dtype = common_type(first, second)
    a, b = (traced(traced(x, dtype), working(dtype, wraps=True)) for x in (first, second))
    if not (a.ndim and b.ndim):
        raise ValueError("a single value has no matrix product; use *")
    columns, rows = a.lengths[-1].value, b.lengths[-2 if b.ndim > 1 else 0].value
    if columns != rows and None not in (columns, rows):
        raise ValueError(f"the first operand has {columns} columns, but the second has {rows} rows")
    return traced(_product(a, b), dtype)


def _product(a: Any, b: Any) -> Any:
    match a.ndim, b.ndim:
        case 2, 2:
            return node("array.matmul", a.dtype, (a.lengths[0], b.lengths[1]), a=a, b=b)
        case 2, 1:
            return node("array.matvec", a.dtype, a.lengths[:1], a=a, b=b)
        case 1, 1:  # a long sum of floats needs more digits than they have
            wide = np.float64 if a.dtype.kind == "f" else a.dtype
            return _product(traced(a, wide)[None], traced(b, wide))[0]
        case 1, 2:
            return _product(a[None], b)[0]
        case _, 1 | 2:
            return _product(a.reshape(np.prod(a.shape[:-1]), a.shape[-1]), b).reshape(a.shape[:-1] + b.shape[1:])
        case 1, _:
            return _product(b.mT, a)
    # Once read, the inner lengths are sure to be equal, where multiplying would let a 1 broadcast.
    assert a.shape[-1] == b.shape[-2]
    return np.sum(a[..., None] * b[..., None, :, :], -2)


@rule(np.dot)
def dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        raise TypeError("under tracing its second operand can have two axes at most; use @")
    return matmul(a, b) if np.ndim(a) and np.ndim(b) else traced(a) * traced(b)


@rule(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)
