"""Arithmetic, element by element. Results are NumPy's, also where Warp's own function gives another."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph_nodes.math.operands import FLOATS, NUMBERS, A, B, X

Dividend: TypeAlias = Annotated[T, Port("The dividend.")]
Divisor: TypeAlias = Annotated[T, Port("The divisor.")]


def smaller(a: T, b: T) -> T:
    return wp.where(a < b or wp.isnan(float(a)), a, b)  # wp.min would drop a NaN


def larger(a: T, b: T) -> T:
    return wp.where(a > b or wp.isnan(float(a)), a, b)  # wp.max would drop a NaN


def rounded_up(rest: T, divisor: T) -> bool:
    """Whether a division that rounds towards zero, as Warp's does, and leaves this rest has rounded up."""
    return rest != T(0) and (rest < T(0)) != (divisor < T(0))


def fraction(x: T, low: T, high: T) -> T:
    """How far x is from low towards high."""
    if x == low and (high == low or not wp.isfinite(high - low)):  # not 0 / 0
        return T(0.0)
    return (x - low) / (high - low)


# Warp would take a function called `add` for a new meaning of +.
@node("math.add", dtypes=NUMBERS, synonyms=["+", "plus", "offset"])
def plus(a: A = 0, b: B = 0) -> T:
    """The sum, a + b."""
    return a + b


@node("math.subtract", dtypes=NUMBERS, synonyms=["-", "minus", "difference"])
def subtract(a: A = 0, b: B = 0) -> T:
    """The difference, a - b."""
    return a - b


@node("math.multiply", dtypes=NUMBERS, synonyms=["*", "times", "scale", "gain"])
def multiply(a: A = 1, b: B = 1) -> T:
    """The product, a × b."""
    return a * b


@node("math.divide", dtypes=FLOATS, synonyms=["/", "ratio"])
def divide(a: Dividend = 1.0, b: Divisor = 1.0) -> T:
    """The quotient, a / b. Integers give a float."""
    return a / b


@node("math.floor_divide", dtypes=NUMBERS, synonyms=["//", "integer division"])
def floor_divide(a: Dividend = 1, b: Divisor = 1) -> T:
    """The quotient rounded down, as NumPy's a // b. An integer divided by 0 gives 0."""
    if wp.static(wp.types.type_is_int(T)):
        if b == T(0) or b == T(-1):  # the processor faults on 0, and on the lowest integer over -1
            return a * b
        return a / b - T(rounded_up(a % b, b))
    else:
        if b == T(0.0):
            return a / b
        # The floor of a / b would be one too high wherever that quotient is rounded up to a whole number.
        rest = a % b
        quotient = (a - rest) / b - T(rounded_up(rest, b))
        whole = wp.floor(quotient)
        return wp.copysign(whole + T(quotient - whole > T(0.5)), a / b)


@node("math.remainder", dtypes=NUMBERS, synonyms=["%", "modulo", "wrap", "fract"])
def remainder(a: Dividend = 0, b: Divisor = 1) -> T:
    """The modulo, with the sign of b, as NumPy's a % b. An integer divided by 0 leaves 0."""
    if wp.static(wp.types.type_is_int(T)):
        if b == T(0) or b == T(-1):  # the processor faults on 0, and on the lowest integer over -1
            return T(0)
        rest = a % b
        return wp.where(rounded_up(rest, b), rest + b, rest)
    else:
        rest = a % b
        return wp.copysign(wp.where(rounded_up(rest, b), rest + b, rest), b)


@node("math.power", dtypes=NUMBERS, synonyms=["**", "^", "exponent", "gamma", "square"])
def power(
    base: Annotated[T, Port("The values to raise.")] = 1,
    exponent: Annotated[T, Port("The power. Of two integers, it cannot be negative.")] = 2,
) -> T:
    """The base raised to the exponent."""
    if wp.static(wp.types.type_is_int(T)):
        assert exponent >= T(0), "an integer has no negative power; make the base or the exponent a float"
        result = T(1)
        square = T(base)
        bits = T(exponent)
        while bits > T(0):
            if bits & T(1):
                result *= square
            square *= square
            bits >>= T(1)
        return result
    else:
        return wp.pow(base, exponent)


@node("math.negate", dtypes=NUMBERS, synonyms=["minus", "invert"])
def negate(x: X = 0) -> T:
    """The opposite, -x."""
    return -x


@node("math.abs", title="Absolute", dtypes=NUMBERS, synonyms=["absolute"])
def absolute(x: X = 0) -> T:
    """The magnitude, without its sign."""
    return wp.abs(x)


@node("math.sign", dtypes=NUMBERS)
def signum(x: X = 0) -> T:
    """-1 for a negative number, 1 for a positive one, and 0 for 0."""
    return wp.where(x > T(0), T(1), wp.where(x < T(0), T(-1), x * T(0)))  # wp.sign gives 1 for 0 and for NaN


@node("math.min", title="Minimum", dtypes=NUMBERS, synonyms=["minimum", "darken"])
def minimum(a: A = 0, b: B = 0) -> T:
    """The smaller of two values, or NaN if either is."""
    return smaller(a, b)


@node("math.max", title="Maximum", dtypes=NUMBERS, synonyms=["maximum", "lighten"])
def maximum(a: A = 0, b: B = 0) -> T:
    """The larger of two values, or NaN if either is."""
    return larger(a, b)


@node("math.floor", dtypes=FLOATS)
def round_down(x: X = 0.0) -> T:
    """Round down to a whole number."""
    return wp.floor(x)


@node("math.ceil", title="Ceiling", dtypes=FLOATS, synonyms=["ceiling"])
def round_up(x: X = 0.0) -> T:
    """Round up to a whole number."""
    return wp.ceil(x)


@node("math.round", dtypes=FLOATS, synonyms=["snap", "quantize"])
def round_to_nearest(x: X = 0.0) -> T:
    """Round to the nearest whole number, and a half to the even one."""
    return wp.rint(x)


@node("math.sqrt", title="Square Root", dtypes=FLOATS, synonyms=["square root"])
def square_root(x: X = 1.0) -> T:
    """The square root. That of a negative number is NaN."""
    return wp.sqrt(x)


@node("math.exp", title="Exponential", dtypes=FLOATS, synonyms=["exponential"])
def exponential(x: X = 0.0) -> T:
    """e to the power of x."""
    return wp.exp(x)


@node("math.log", title="Logarithm", dtypes=FLOATS, synonyms=["logarithm", "ln"])
def logarithm(x: X = 1.0) -> T:
    """The natural logarithm. That of 0 is -inf, and that of a negative number NaN."""
    return wp.log(x)


@node("math.clamp", dtypes=NUMBERS, synonyms=["clip", "limit", "saturate"])
def limit(
    x: X = 0,
    low: Annotated[T, Port("The smallest result.")] = 0,
    high: Annotated[T, Port("The largest result. It wins if it is below `low`.")] = 1,
) -> T:
    """Keep values within limits, as NumPy's `clip`."""
    return smaller(larger(x, low), high)


@node("math.mix", dtypes=FLOATS, synonyms=["lerp", "blend", "interpolate", "crossfade"])
def mix(
    a: Annotated[T, Port("The result at t = 0.")] = 0.0,
    b: Annotated[T, Port("The result at t = 1.")] = 1.0,
    t: Annotated[T, Port("How far from a to b. Outside 0 to 1 it extrapolates.", soft_min=0, soft_max=1)] = 0.5,
) -> T:
    """Blend two values by linear interpolation (lerp)."""
    return wp.lerp(a, b, t)


@node("math.smoothstep", dtypes=FLOATS, synonyms=["ease", "falloff"])
def smooth_step(
    x: X = 0.0,
    low: Annotated[T, Port("The value that gives 0.")] = 0.0,
    high: Annotated[T, Port("The value that gives 1. Below `low`, the step goes down.")] = 1.0,
) -> T:
    """Ease from 0 to 1 along an S-shaped curve, as x goes from low to high."""
    t = smaller(larger(fraction(x, low, high), T(0.0)), T(1.0))
    return t * t * (T(3.0) - T(2.0) * t)


@node("math.remap", dtypes=FLOATS, synonyms=["fit", "map range", "levels", "rescale"])
def remap(
    x: X = 0.0,
    from_low: Annotated[T, Port("The value that gives `to_low`.")] = 0.0,
    from_high: Annotated[T, Port("The value that gives `to_high`.")] = 1.0,
    to_low: Annotated[T, Port("The start of the new range.")] = 0.0,
    to_high: Annotated[T, Port("The end of the new range.")] = 1.0,
    clamp: Annotated[bool, Port("Keep the result within the new range.")] = False,
) -> T:
    """Fit values from one range to another, linearly."""
    t = fraction(x, from_low, from_high)
    if clamp:
        t = smaller(larger(t, T(0.0)), T(1.0))
    return wp.lerp(to_low, to_high, t)
