"""Comparisons, logic, and choosing between values and types."""

from typing import Annotated, Any, TypeAlias

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph_nodes.math.operands import FLOATS, NUMBERS, A, B, X

_RARER = ("float16", "int8", "int16", "uint16", "uint32", "uint64")

First: TypeAlias = Annotated[bool, Port("The first condition.")]
Second: TypeAlias = Annotated[bool, Port("The second condition.")]


@node("math.less", dtypes=NUMBERS, synonyms=["<", "compare", "below"])
def less(a: A = 0, b: B = 0) -> bool:
    """Whether a < b."""
    return a < b


@node("math.less_equal", title="Less or Equal", dtypes=NUMBERS, synonyms=["<=", "compare"])
def less_equal(a: A = 0, b: B = 0) -> bool:
    """Whether a ≤ b."""
    return a <= b


@node("math.greater", dtypes=NUMBERS, synonyms=[">", "compare", "threshold", "step"])
def greater(a: A = 0, b: B = 0) -> bool:
    """Whether a > b."""
    return a > b


@node("math.greater_equal", title="Greater or Equal", dtypes=NUMBERS, synonyms=[">=", "compare"])
def greater_equal(a: A = 0, b: B = 0) -> bool:
    """Whether a ≥ b."""
    return a >= b


@node("math.equal", dtypes=NUMBERS, synonyms=["==", "compare"])
def equal(a: A = 0, b: B = 0) -> bool:
    """Whether a is exactly b. NaN equals nothing, not even itself."""
    return a == b


@node("math.not_equal", dtypes=NUMBERS, synonyms=["!=", "compare"])
def not_equal(a: A = 0, b: B = 0) -> bool:
    """Whether a differs from b."""
    return a != b


@node("math.is_finite", dtypes=FLOATS, synonyms=["isnan", "isinf"])
def is_finite(x: X = 0.0) -> bool:
    """Whether a number is neither NaN nor infinite."""
    return wp.isfinite(x)


@node("math.and", synonyms=["&", "boolean"])
def both(a: First = False, b: Second = False) -> bool:
    """Whether both conditions hold."""
    return a and b


@node("math.or", synonyms=["|", "boolean"])
def either(a: First = False, b: Second = False) -> bool:
    """Whether at least one condition holds."""
    return a or b


@node("math.xor", title="Exclusive Or", synonyms=["boolean"])
def just_one(a: First = False, b: Second = False) -> bool:
    """Whether exactly one condition holds."""
    return a != b


@node("math.not", synonyms=["invert", "boolean"])
def opposite(x: Annotated[bool, Port("The condition.")] = False) -> bool:
    """Whether a condition fails."""
    return not x


@node("math.select", dtypes=(*NUMBERS, "bool"), synonyms=["where", "if", "switch"])
def choose(
    condition: Annotated[bool, Port("Which to take.")] = True,
    if_true: Annotated[T, Port("Taken where the condition holds.")] = 1,
    if_false: Annotated[T, Port("Taken elsewhere.")] = 0,
) -> T:
    """One of two values, by a condition, as NumPy's `where`."""
    return wp.where(condition, if_true, if_false)


@node("math.cast", dtypes=(*NUMBERS, "uint8", "bool", *_RARER), synonyms=["convert", "astype"])
def convert(
    x: Annotated[Any, Port("The values, of any type.")] = 0.0,
    *,
    type: Annotated[type[T], Port("The type to give them.")],
) -> T:
    """Convert numbers to another type, as NumPy's `astype`.

    A float loses its fraction on the way to an integer, and must fit in it: clamp first. All but 0 become true.
    """
    return T(x)
