"""Ufuncs, `where` and their like. NumPy chooses the types, and casts hold the nodes to its choice."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelgraph.frontends.jit.recording import broadcast
from kernelgraph.frontends.jit.tracer import RULES, DType, Same, Tracer, node, rule, traced
from kernelgraph.model.values import plain

_BOOL = np.dtype(bool)
_INTEGERS = np.arange(2)
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_LOGIC = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not"}
_ON_BOOLS = dict(zip((np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert), _LOGIC, strict=True))
_UNARY = "abs sign floor ceil sqrt exp log sin cos tan asin acos atan sinh cosh tanh"
_BINARY = "add subtract multiply divide floor_divide remainder"
# Each with the ports that its operands go to.
_NODES = {
    **{getattr(np, name): f"{name} x" for name in _UNARY.split()},
    **{getattr(np, name): f"{name} a b" for name in (*_BINARY.split(), *_COMPARISONS)},
    **{getattr(np, f"bitwise_{name}"): f"bit_{name} a b" for name in ("and", "or", "xor")},
    **{np.left_shift: "shift_left x bits", np.right_shift: "shift_right x bits"},
    **{np.minimum: "min a b", np.maximum: "max a b", np.arctan2: "atan2 y x", np.power: "power base exponent"},
    **{np.negative: "negate x", np.rint: "round x", np.isfinite: "is_finite x", np.fabs: "abs x"},
    np.float_power: "power base exponent",
}
_LONGER = "max(abs(a), abs(b))"
_FORMULAS = {
    **{getattr(np, name): f"{name}(a)" for name in ("log2", "log10", "cbrt", "trunc", "degrees", "radians")},
    **{np.rad2deg: "degrees(a)", np.deg2rad: "radians(a)", np.exp2: "2 ** a"},
    # These three lose no digits near 0, and do not overflow on the way.
    np.expm1: "tanh(a / 2) * (exp(a) + 1)",
    np.log1p: "a if 1 + a == 1 or a == 1 / 0 else log(1 + a) * (a / (1 + a - 1))",
    np.hypot: "1 / 0 if abs(a) == 1 / 0 or abs(b) == 1 / 0 else 0 if a == 0 and b == 0 else "
    f"{_LONGER} * sqrt(1 + (min(abs(a), abs(b)) / {_LONGER}) ** 2)",
}


def _fmod(a: Any, b: Any) -> Any:
    if a.dtype.kind == "f":
        return np.copysign(abs(a) % abs(b), a)
    return np.where((a % b != 0) & ((a < 0) != (b < 0)), a % b - b, a % b)


def _arcsinh(x: Any) -> Any:
    return np.where(np.isinf(x), x, np.copysign(np.log1p(abs(x) + x * (x / (1 + np.hypot(1, x)))), x))


_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.invert: lambda x: -1 - x,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == np.inf,
    np.signbit: lambda x: (x < 0) | (1 / x < 0),
    np.copysign: lambda x, sign: np.where(np.signbit(sign), -abs(x), abs(x)),
    np.fmod: _fmod,
    np.fmin: lambda a, b: np.where((a < b) | (b != b), a, b),
    np.fmax: lambda a, b: np.where((a > b) | (b != b), a, b),
    np.heaviside: lambda x, middle: np.where(x == 0, middle, np.maximum(np.sign(x), 0)),
    np.logaddexp: lambda a, b: np.where(a == b, a + math.log(2), np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))),
    np.arcsinh: _arcsinh,
    np.arccosh: lambda x: np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1)),
    np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
}
_ON_INTEGERS: dict[np.ufunc, Callable[..., Any]] = {
    **dict.fromkeys([np.floor, np.ceil, np.trunc], lambda x: x),
    np.isfinite: lambda x: x == x,
    np.reciprocal: lambda x: np.where(abs(x) == 1, x, 0),
}
_SAME_IN_INT64 = (np.add, np.subtract, np.multiply, np.square, np.negative, np.invert, np.left_shift)
_SAME_IN_INT64 += (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.equal, np.not_equal)  # type: ignore[assignment]


def working(dtype: DType, wraps: bool = False) -> DType:
    """The type that nodes compute in, which holds every value of `dtype`. With `wraps`, the same bits are enough."""
    if dtype == np.uint64 and not wraps:
        raise TypeError("no node computes this in uint64; convert with .astype(np.int64) first")
    return np.dtype(np.int64) if dtype == np.uint64 else np.result_type(dtype, "f4" if dtype.kind == "f" else "i4")


def operand(x: Any) -> Any:
    """Python's own numbers stay weak: they take the type of what they meet."""
    return x if isinstance(x, Tracer) or type(x) in (int, float) else np.asarray(x)


def common_type(*operands: Any) -> DType:
    return np.result_type(*(x.dtype if isinstance(x, Tracer) else x for x in map(operand, operands)))


def converted(x: Any, *dtypes: DType) -> Any:
    """Cast to each type in turn. A scalar constant stays a constant, so that it can be a node's value."""
    for dtype in dtypes:
        x = traced(x, dtype) if isinstance(x, Tracer) or np.ndim(x) else np.asarray(x, dtype)
    return x


def _math(name: str, dtype: DType, operands: dict[str, Any], **others: Any) -> Tracer:
    """The operands have one type. At least one must be linked, since a bare value does not tell the node which."""
    if not any(isinstance(x, Tracer) for x in operands.values()):
        operands = operands | {(first := next(iter(operands))): traced(operands[first])}
    inputs = others | {port: x if isinstance(x, Tracer) else plain(x) for port, x in operands.items()}
    lengths = broadcast([x.lengths for x in inputs.values() if isinstance(x, Tracer)])
    return node(f"math.{name}", dtype, lengths, **inputs)


def _loop(ufunc: np.ufunc, operands: Sequence[Any], dtype: Any) -> tuple[DType, ...]:
    """The types in which NumPy takes the operands, and then that of its result."""
    given = [getattr(x, "dtype", type(x)) for x in operands]
    taken = ufunc.resolve_dtypes((*given, None), signature=(*[None] * len(given), dtype and np.dtype(dtype)))
    if ufunc.__name__ in _COMPARISONS and int in given and taken[0].kind in "iu" and taken[0] != np.uint64:
        limits = np.iinfo(taken[0])
        if not all(limits.min <= x <= limits.max for x in operands if type(x) is int):
            return np.dtype(np.int64), np.dtype(np.int64), _BOOL
    return taken


def _ufunc(ufunc: np.ufunc, *inputs: Any, dtype: Any = None) -> Tracer:
    given = list(map(operand, inputs))
    *taken, result = _loop(ufunc, given, dtype)
    if ufunc in _LOGIC or (ufunc in _ON_BOOLS and result == _BOOL):
        ports = "ab" if ufunc.nin == 2 else "x"
        conditions = {port: converted(x, _BOOL) for port, x in zip(ports, given, strict=True)}
        return _math(_LOGIC[_ON_BOOLS.get(ufunc, ufunc)], _BOOL, conditions)
    wraps = ufunc in _SAME_IN_INT64 and len(set(taken)) == 1
    inner = np.result_type(*(working(kind, wraps) for kind in taken))
    operands = [converted(x, kind, inner) for x, kind in zip(given, taken, strict=True)]
    if inner.kind == "i" and ufunc in _ON_INTEGERS:
        value = _ON_INTEGERS[ufunc](*operands)
    elif ufunc in _COMPOSED:
        value = _COMPOSED[ufunc](*operands)
    elif ufunc in _FORMULAS:
        value = _math("expression", inner, dict(zip("ab", operands, strict=False)), formula=_FORMULAS[ufunc])
    elif ufunc is np.power and not isinstance(operands[1], Tracer) and operands[1] in (0.5, 2):  # as NumPy does
        value = np.square(operands[0]) if operands[1] == 2 else np.sqrt(operands[0])
    else:
        name, *names = _NODES[ufunc].split()
        is_test = name in (*_COMPARISONS, "is_finite")
        value = _math(name, _BOOL if is_test else inner, dict(zip(names, operands, strict=True)))
    return traced(value, result)


RULES.update({ufunc: functools.partial(_ufunc, ufunc) for ufunc in (*_NODES, *_FORMULAS, *_COMPOSED, *_LOGIC)})


@rule(np.divmod)
def divmod_(a: Any, b: Any) -> tuple[Any, Any]:
    return np.floor_divide(a, b), np.remainder(a, b)


@rule(np.where)
def where(condition: Any, *choices: Any) -> Tracer:
    if len(choices) != 2:
        raise TypeError("under tracing it needs a condition and both choices; to pick elements, index with the mask")
    dtype = common_type(*choices)
    inner = dtype if dtype == _BOOL else working(dtype, wraps=True)
    a, b = (converted(x, dtype, inner) for x in choices)
    test = converted(condition, _BOOL)
    test = test if isinstance(test, Tracer) else bool(test)
    return traced(_math("select", inner, {"if_true": a, "if_false": b}, condition=test), dtype)


@rule(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a, low, high = traced(a), min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":  # a Python integer beyond the type's range limits nothing
        low = None if type(low) is int and low < np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high > np.iinfo(a.dtype).max else high
    if low is None or high is None:
        return np.maximum(a, low) if low is not None else np.minimum(a, high) if high is not None else a
    inner = working(dtype := common_type(a, low, high))
    operands = {port: converted(x, dtype, inner) for port, x in (("x", a), ("low", low), ("high", high))}
    return traced(_math("clamp", inner, operands), dtype)


@rule(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return Same(a) if np.round(_INTEGERS) is _INTEGERS else a  # NumPy copies them only from version 2.4
    if not decimals:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return traced(np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale, a.dtype)


@rule(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return x
    limits = np.finfo(x.dtype)
    result = np.where(x == np.inf, limits.max if posinf is None else posinf, np.where(x != x, nan, x))
    return traced(np.where(x == -np.inf, limits.min if neginf is None else neginf, result), x.dtype)


@rule(np.astype)
def astype(x: Tracer, dtype: Any, *, copy: bool = True) -> Tracer | Same:
    return Same(x) if not copy and x.dtype == np.dtype(dtype) else traced(x, np.dtype(dtype))


@rule(np.copy)
def copy(a: Tracer) -> Tracer:
    return a


RULES[np.real] = lambda val: Same(val)


@rule(np.full_like)
def full_like(a: Tracer, fill_value: Any, dtype: Any = None) -> Tracer:
    """Built as a `where` that never selects `a`, so that none of the lengths of `a` is read."""
    dtype = np.dtype(a.dtype if dtype is None else dtype)
    return where(True, converted(fill_value, dtype), traced(a, dtype))


RULES[np.zeros_like] = RULES[np.empty_like] = lambda a, dtype=None: full_like(a, 0, dtype)
RULES[np.ones_like] = lambda a, dtype=None: full_like(a, 1, dtype)
RULES[np.result_type] = lambda *given: np.result_type(*(x.dtype if isinstance(x, Tracer) else x for x in given))
