"""The pure ops, each with its C++ for numbers and for vectors, its cost and its derivative."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from kernelgraph.compiler.kernel.ir import Op, apply, select

ELEMENTARY = 30  # the cost of a function in include/maths.h


class Only(NamedTuple):
    """A term of an adjoint that counts only where a condition holds. Elsewhere it may be NaN."""

    condition: Op
    term: Op


class Primitive(NamedTuple):
    cpp: str
    # From the result's adjoint, the result and the arguments, a term for each argument. None if it moves in steps.
    derivative: Callable[..., tuple[Any, ...]] | None = None
    cost: int = 1  # roughly, in instructions


def _unless_zero(adjoint: Op, term: Op) -> Only:
    """Where no gradient arrives none leaves, even if the slope is infinite."""
    return Only(~apply("eq", adjoint, 0), term)


def _either(is_first: Op, adjoint: Op) -> tuple[Only, Only]:
    return Only(is_first, adjoint), Only(~is_first, adjoint)


def _clamp(g: Op, _: Op, x: Op, low: Op, high: Op) -> tuple[Only, ...]:
    is_high = (x > high) | (low > high)  # limits that cross give the upper
    is_low = (x < low) & ~is_high
    return Only(~is_low & ~is_high, g), Only(is_low, g), Only(is_high, g)


def _pow(g: Op, result: Op, x: Op, y: Op) -> tuple[Only, Only]:
    by_base = select(apply("eq", y, 0), 0, y * apply("pow", x, y.data - 1 if y.is_constant else y - 1))
    by_power = select(apply("eq", result, 0), 0, result * apply("log", x))
    return _unless_zero(g, g * by_base), _unless_zero(g, g * by_power)


def _atan2(g: Op, _: Op, y: Op, x: Op) -> tuple[Only, Only]:
    size = apply("max", apply("abs", x), apply("abs", y))  # dividing by it keeps the squares in range
    is_defined, up, across = (size > 0) & (size < math.inf), y / size, x / size
    scale = g / ((up * up + across * across) * size)
    return Only(is_defined, scale * across), Only(is_defined, -(scale * up))


def _arcsine(g: Op, x: Op) -> Only:
    side = apply("sqrt", 1 - x * x)
    return Only(side > 0, g / side)


def _logarithm(name: str, base: float) -> Primitive:
    return _function(name, lambda g, _, x: (_unless_zero(g, g / (x * math.log(base))),))


def _function(name: str, derivative: Callable[..., tuple[Any, ...]] | None = None, cost: int = ELEMENTARY) -> Primitive:
    return Primitive(f"kg::{name}({{all}})", derivative, cost)


_ERF = 2 / math.sqrt(math.pi)

PRIMITIVES = {
    "add": Primitive("{0} + {1}", lambda g, *_: (g, g)),
    "sub": Primitive("{0} - {1}", lambda g, *_: (g, -g)),
    "mul": Primitive("{0} * {1}", lambda g, _, a, b: (g * b, g * a)),
    "neg": Primitive("-{0}", lambda g, *_: (-g,)),
    "div": _function("div", lambda g, result, _, b: (g / b, -(g / b * result)), 6),  # of integers, towards zero
    "floordiv": _function("floordiv", cost=8),
    "mod": _function("mod", lambda g, result, a, b: (g, -(g * apply("round", (a - result) / b))), 12),
    "fma": _function("fma", lambda g, _, a, b, c: (g * b, g * a, g), 1),
    "and": Primitive("{0} & {1}"),
    "or": Primitive("{0} | {1}"),
    "xor": Primitive("{0} ^ {1}"),
    "not": Primitive("!{0}"),
    "shl": Primitive("{0} << {1}"),
    "shr": Primitive("{0} >> {1}"),
    "lt": Primitive("{0} < {1}"),
    "le": Primitive("{0} <= {1}"),
    "eq": Primitive("{0} == {1}"),
    "select": Primitive("{0} ? {1} : {2}", lambda g, _, condition, *__: (None, *_either(condition, g))),
    "cast": Primitive("kg::cast<{type}>({0})"),
    "bits": Primitive("kg::bits<{type}>({0})"),
    "min": _function("min", lambda g, _, a, b: _either(a < b, g), 2),
    "max": _function("max", lambda g, _, a, b: _either(a > b, g), 2),
    "clamp": Primitive("kg::min(kg::max({1}, {0}), {2})", _clamp, 4),
    "abs": _function("abs", lambda g, _, x: (select(x < 0, -g, g),), 1),
    "copysign": _function("copysign", lambda g, result, x, _: (select(apply("eq", result, x), g, -g), None), 2),
    **{name: _function(name, cost=2) for name in ("floor", "ceil", "trunc", "rint", "round")},
    "sqrt": _function("sqrt", lambda g, root, _: (_unless_zero(g, g * (0.5 / root)),), 6),
    "norm": _function("sqrt", lambda g, root, _: (Only(root > 0, g * (0.5 / root)),), 6),  # with no slope at zero
    "cbrt": _function("cbrt", lambda g, root, _: (_unless_zero(g, g / (3 * root * root)),)),
    "sin": _function("sin", lambda g, _, x: (g * apply("cos", x),)),
    "cos": _function("cos", lambda g, _, x: (-(g * apply("sin", x)),)),
    "tan": _function("tan", lambda g, result, _: (g * (1 + result * result),)),
    "asin": _function("asin", lambda g, _, x: (_arcsine(g, x),)),
    "acos": _function("acos", lambda g, _, x: (_arcsine(-g, x),)),
    "atan": _function("atan", lambda g, _, x: (g / (1 + x * x),)),
    "atan2": _function("atan2", _atan2),
    "sinh": _function("sinh", lambda g, _, x: (g * apply("cosh", x),)),
    "cosh": _function("cosh", lambda g, _, x: (g * apply("sinh", x),)),
    "tanh": _function("tanh", lambda g, result, _: (g * (1 - result * result),)),
    "exp": _function("exp", lambda g, result, _: (g * result,)),
    "log": _logarithm("log", math.e),
    "log2": _logarithm("log2", 2),
    "log10": _logarithm("log10", 10),
    "pow": _function("pow", _pow),
    "erf": _function("erf", lambda g, _, x: (g * _ERF * apply("exp", -(x * x)),)),
    "erfc": _function("erfc", lambda g, _, x: (g * -_ERF * apply("exp", -(x * x)),)),
}
