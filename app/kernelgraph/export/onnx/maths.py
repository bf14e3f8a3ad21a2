"""The ONNX forms of the element-wise nodes, with their rules for NaN, for signs and for division by zero."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernelgraph.export.onnx.tensors import BOOL, DOUBLE, FLOAT, INT64, Tensor
from kernelgraph.model import formula
from kernelgraph.model.errors import InputError
from kernelgraph.model.generics import Binding


def _plain(kind: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(kind, *others)


def _unless_double(kind: str, composed: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Use the operator `kind`, but `composed` for doubles, since ONNX Runtime has it only in 32 bits."""
    return lambda x: composed(x) if x.dtype == DOUBLE else x.apply(kind)


sin, cos, exp, log, sqrt, floor, ceil = map(_plain, ("Sin", "Cos", "Exp", "Log", "Sqrt", "Floor", "Ceil"))
smaller, larger = _plain("Min"), _plain("Max")


def differs(a: Tensor, b: Any) -> Tensor:
    return ~a.equals(b)


def is_negative(x: Tensor) -> Tensor:
    """Whether a number is below zero, or is -0."""
    return (x < 0) | (1 / x < 0)


def _signed(x: Tensor, sign: Tensor) -> Tensor:
    return abs(x) * is_negative(sign).where(x.like(-1), 1)


def _divided(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The quotient rounded towards zero, the remainder, and whether the quotient was rounded up."""
    if a.dtype.kind == "f":
        rest = a.apply("Mod", b, fmod=1)
        quotient = ((a - rest) / b).apply("Round")
    else:
        faults = b.equals(0) | b.equals(-1)  # these divisors can trap on the CPU
        divisor = faults.where(1, b)
        rest, quotient = a - (whole := a / divisor) * divisor, faults.where(a * b, whole)
    return quotient, rest, differs(rest, 0) & ((rest < 0) ^ (b < 0))


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    quotient, _, is_up = _divided(a, b)
    quotient = quotient - is_up.cast(a.dtype)
    return _signed(b.equals(0).where(a / b, quotient), a / b) if a.dtype.kind == "f" else quotient


def remainder(a: Tensor, b: Tensor) -> Tensor:
    _, rest, is_up = _divided(a, b)
    rest = is_up.where(rest + b, rest)
    return _signed(rest, b) if a.dtype.kind == "f" else rest


def power(base: Tensor, exponent: Tensor) -> Tensor:
    """Integers are raised by squaring, since Pow may round them."""
    if base.dtype.kind == "f":
        return base.apply("Pow", exponent)
    known, result = exponent.constant, base.like(1)
    if known is not None and (known < 0).any():
        raise InputError("an integer has no negative power; make the base or the exponent a float")
    for bit in range(8 * base.dtype.itemsize - 1 if known is None else int(known.max(initial=1)).bit_length()):
        result = result * (exponent / 2**bit).apply("Mod", 2).equals(1).where(base, 1)
        base = base * base
    return result


def _shifted(x: Tensor, bits: Tensor, is_left: bool) -> Tensor:
    """ONNX shifts only unsigned integers."""
    width = 8 * x.dtype.itemsize
    factors = [1 << k for k in range(width - 1)] + ([-(1 << width - 1), 0] if is_left else [0, 0])
    factor = x.like(factors).apply("Gather", ((bits < 0) | (bits > width)).where(width, bits), rank=bits.rank)
    return x * factor if is_left else factor.equals(0).where(-(x < 0).cast(x.dtype), floor_divide(x, factor))


def _atan_of_double(x: Tensor) -> Tensor:
    """The angle in 32 bits, and one step that triples its digits."""
    x = larger(smaller(x, 1e300), -1e300)
    rough = x.cast(FLOAT).apply("Atan").cast(DOUBLE)
    return rough + (x * cos(rough) - sin(rough)) / (cos(rough) + x * sin(rough))


atan = _unless_double("Atan", _atan_of_double)


def atan2(y: Tensor, x: Tensor) -> Tensor:
    ratio = abs(y).equals(abs(x)).where(differs(y, 0).cast(y.dtype), abs(y / x))  # also of two zeros or infinities
    angle = atan(ratio)
    return _signed(is_negative(x).where(math.pi - angle, angle), y)


def _cosh_of_double(x: Tensor) -> Tensor:
    root = exp(abs(x) / 2)  # e to the x overflows before its half does
    return root / 2 * root + exp(-abs(x)) / 2


def _fraction(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return x.equals(low).where(0, (x - low) / (high - low))


def _mix(a: Tensor, b: Tensor, t: Tensor) -> Tensor:
    return a * (1 - t) + b * t


def _clamp(x: Tensor, low: Any, high: Any) -> Tensor:
    return smaller(larger(x, low), high)


def _smoothstep(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    t = _clamp(_fraction(x, low, high), 0, 1)
    return t * t * (3 - 2 * t)


def _remap(x: Tensor, from_low: Tensor, from_high: Tensor, to_low: Tensor, to_high: Tensor, clamp: Tensor) -> Tensor:
    t = _fraction(x, from_low, from_high)
    return _mix(to_low, to_high, clamp.where(_clamp(t, 0, 1), t))


def _cbrt(x: Tensor) -> Tensor:
    return _signed(abs(x).cast(DOUBLE).apply("Pow", 1 / 3).cast(x.dtype), x)


# By the names of the `math.` nodes. Each takes its node's inputs in their order.
FORMS: dict[str, Callable[..., Tensor]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv},
    **{"less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert},
    **{f"bit_{name}": _plain(f"Bitwise{name.title()}") for name in ("and", "or", "xor")},
    **{name: _plain(name.title()) for name in ("abs", "floor", "ceil", "round", "sqrt", "exp", "log", "sin", "cos")},
    **{"equal": Tensor.equals, "not_equal": differs, "negate": operator.neg, "select": Tensor.where},
    **{"floor_divide": floor_divide, "remainder": remainder, "power": power, "min": smaller, "max": larger},
    **{"clamp": _clamp, "mix": _mix, "smoothstep": _smoothstep, "remap": _remap, "atan": atan, "atan2": atan2},
    "shift_left": functools.partial(_shifted, is_left=True),
    "shift_right": functools.partial(_shifted, is_left=False),
    "sign": lambda x: (x > 0).where(1, (x < 0).where(-1, x)),
    "is_finite": lambda x: abs(x) < np.inf,
    "tanh": _plain("Tanh"),
    "tan": _unless_double("Tan", lambda x: sin(x) / cos(x)),
    "asin": _unless_double("Asin", lambda x: atan(x / sqrt((1 - x) * (1 + x)))),
    "acos": _unless_double("Acos", lambda x: 2 * atan(sqrt((1 - x) / (1 + x)))),
    "sinh": _unless_double("Sinh", lambda x: x.apply("Tanh") * _cosh_of_double(x)),
    "cosh": _unless_double("Cosh", _cosh_of_double),
}
_FUNCTIONS: dict[str, Callable[..., Tensor]] = FORMS | {
    "pow": power,
    "cbrt": _cbrt,
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "trunc": lambda x: _signed(floor(abs(x)), x),
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "smoothstep": lambda low, high, x: _smoothstep(x, low, high),
}
# Of vectors, which lie along the last axis. Their squares are summed as doubles, where those of floats fit.
_OF_VECTORS: dict[str, Callable[..., Tensor]] = {
    "length": lambda total, x: sqrt(total(x * x)),
    "dot": lambda total, a, b: total(a * b),
    "normalize": lambda total, x: ((size := sqrt(total(x * x))) > 0).where(x / size, 0),
}
_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide"},
    **{ast.Mod: "remainder", ast.Pow: "power", ast.And: "and", ast.Or: "or", ast.Eq: "equal", ast.NotEq: "not_equal"},
    **{ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"},
}


def expression(text: str, inputs: Mapping[str, Tensor], zero: Tensor, binding: Binding) -> Tensor:
    """The ONNX form of a formula that has already been validated. `zero` has the node's type.

    If any input is a vector, every array has a last axis for the components.
    """

    def total(x: Tensor) -> Tensor:
        return x.apply("ReduceSum", axes=[x.rank - 1]) if binding.vectors and x.rank else x

    def number(node: ast.expr) -> Tensor:
        return value(node).cast(zero.dtype)

    def truth(node: ast.expr) -> Tensor:
        return value(node).cast(BOOL)

    def value(node: ast.expr) -> Tensor:
        match node:
            case ast.Constant(constant):
                return zero.like(constant)
            case ast.Name(name):
                return zero.like(formula.CONSTANTS[name]) if name in formula.CONSTANTS else inputs[name]
            case ast.UnaryOp(ast.Not(), operand):
                return ~truth(operand)
            case ast.UnaryOp(sign, operand):
                return -number(operand) if isinstance(sign, ast.USub) else number(operand)
            case ast.BinOp(left, op, right):
                return FORMS[_OPERATORS[type(op)]](number(left), number(right))
            case ast.BoolOp(connective, values):
                return functools.reduce(FORMS[_OPERATORS[type(connective)]], map(truth, values))
            case ast.Compare(left, ops, rest):
                terms = [number(term) for term in (left, *rest)]
                tests = (FORMS[_OPERATORS[type(op)]](a, b) for a, op, b in zip(terms, ops, terms[1:], strict=False))
                return functools.reduce(operator.and_, tests)
            case ast.IfExp(test, body, other):
                return truth(test).where(number(body), number(other))
        assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if node.func.id in _OF_VECTORS:
            return _OF_VECTORS[node.func.id](total, *(number(x).cast(DOUBLE) for x in node.args))
        return _FUNCTIONS[node.func.id](*map(number, node.args))

    result = number(ast.parse(" ".join(text.split()), mode="eval").body)
    for name in inputs.keys() - formula.translate(text)[0]:  # one that is linked but unused still broadcasts
        shape = inputs[name].apply("Shape", dtype=INT64)
        result = result.apply("Expand", shape, rank=max(result.rank, inputs[name].rank))
    if binding.vectors and result.rank and binding.element == binding.scalar:
        return result.apply("Gather", result.writer.constant(0, INT64), axis=result.rank - 1, rank=result.rank - 1)
    return result
