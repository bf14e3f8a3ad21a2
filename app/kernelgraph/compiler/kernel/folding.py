"""Constant folding and algebraic simplification. Arithmetic on floats is left as it is, since it rounds."""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelgraph.compiler.kernel.ir import BITS, BOOL, FLOAT, FLOATS, HALF, Op, apply, cast, select, split_constant

_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lt": operator.lt,
    "eq": operator.eq,
    "not": operator.not_,
    "min": min,
    "max": max,
    "floordiv": lambda a, b: a // (b or 1),
    "div": lambda a, b: abs(a) // abs(b or 1) * (-1 if a * b < 0 else 1),
    "mod": lambda a, b: abs(a) % abs(b or 1) * (-1 if a < 0 else 1),
}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "eq")


def rounded(value: Any, type: str) -> Any:
    """As C++ converts a literal."""
    if type in BITS:
        half = 0 if type[0] == "u" else 2 ** (BITS[type] - 1)
        return (int(value) + half) % 2 ** BITS[type] - half
    if type == HALF:
        with np.errstate(over="ignore"):
            return float(np.float16(ctypes.c_float(value).value))
    return ctypes.c_float(value).value if type == FLOAT else float(value) if type in FLOATS else bool(value)


def fold(builder: Any, kind: str, type: str, args: tuple[Op, ...]) -> Op | None:
    """A simpler value that is equal, if there is one."""
    a, b = args[0], args[-1]
    result: Op | None = None
    if kind == "select":
        result = _select(*args)
    elif kind == "cast":
        result = _cast(builder, a, type)
    elif a.type in FLOATS:
        if kind == "mul" and 1 in (a.data if a.is_constant else 0, b.data if b.is_constant else 0):
            result = b if a.is_constant and a.data == 1 else a
        elif kind == "neg" and a.is_constant:
            result = builder.constant(-a.data, type)
    elif a.is_constant and b.is_constant and kind in _ON_INTEGERS:
        result = builder.constant(_ON_INTEGERS[kind](*(arg.data for arg in args)), type)
    elif a.is_constant and kind in _COMMUTATIVE:
        result = apply(kind, b, a)
    elif a is b and kind in ("sub", "lt", "eq"):
        result = builder.constant(kind == "eq", type)
    else:
        result = _logic(builder, kind, a, b) if a.type == BOOL else _integers(builder, kind, a, b)
    return result


def _select(condition: Op, a: Op, b: Op) -> Op | None:
    if condition.is_constant or a is b:
        return a if a is b or condition.data else b
    if condition.kind == "not":
        return select(condition.args[0], b, a)
    if a.kind == "select" and a.args[0] is condition:
        return select(condition, a.args[1], b)
    if b.kind == "select" and b.args[0] is condition:
        return select(condition, a, b.args[2])
    if a.type != BOOL:
        return None
    if a is condition or a.is_constant:
        return condition | b if a is condition or a.data else ~condition & b
    if b is condition or b.is_constant:
        return ~condition | a if b.is_constant and b.data else condition & a
    return None


def _cast(builder: Any, value: Op, type: str) -> Op | None:
    if value.type == type:
        return value
    if value.type == BOOL:
        return select(value, builder.constant(1, type), 0)
    if HALF in (value.type, type) and FLOAT not in (value.type, type):  # as Warp goes
        return cast(cast(value, FLOAT), type)
    if value.is_constant and (type in FLOATS or (math.isfinite(value.data) and value.type not in FLOATS)):
        result: Op = builder.constant(value.data, type)
        return result
    is_undone = value.kind == "cast" and value.args[0].type == type and BITS.get(value.type, 0) >= BITS.get(type, 99)
    return value.args[0] if is_undone else None


def _logic(builder: Any, kind: str, a: Op, b: Op) -> Op | None:
    if kind == "not":
        return a.args[0] if a.kind == "not" else None
    if kind not in ("and", "or"):
        return None
    if b.is_constant:
        return a if b.data == (kind == "and") else b
    if any(one.kind == "not" and one.args[0] is other for one, other in ((a, b), (b, a))):
        result: Op = builder.constant(kind == "or", BOOL)
        return result
    return a if a is b else None


def _integers(builder: Any, kind: str, a: Op, b: Op) -> Any:
    """Constant terms move outwards, so that the indices of a stencil show what they share."""
    (base, offset), (other, more) = split_constant(a), split_constant(b)
    if b.is_constant:
        if (kind, b.data) in (("add", 0), ("mul", 1), ("div", 1), ("floordiv", 1)):
            return a
        if (kind, b.data) == ("mul", 0):
            return b
        if kind == "mul" and offset and abs(b.data) <= 16:
            return base * b + offset * b.data
        if kind == "sub" or (kind == "add" and offset):
            return base + (offset + (b.data if kind == "add" else -b.data))
        if kind == "lt" and base.kind == "tid" and builder.least.get(base, 0) + offset >= b.data:
            return builder.constant(False, BOOL)
    elif kind in ("add", "sub") and (offset or more):
        return apply(kind, base, other) + (offset + (more if kind == "add" else -more))
    return None
