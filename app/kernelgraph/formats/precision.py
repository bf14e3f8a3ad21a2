"""When the coordinates of a file need doubles."""

import math

import numpy as np

from kernelgraph.model.values import Array, finite_range

_FAR = 256  # times its size from the origin. There, 32 bits leave a shape fewer than five digits.


def local_origin(points: Array) -> Array:
    """Zero or, for points too far away for 32 bits to hold their shape, a round place near them."""
    low, high = np.array([finite_range(axis) for axis in points.T]).T
    size, middle = (high - low).max(), (low + high) / 2
    if not 0 < size * _FAR < abs(middle).max():
        return np.zeros(len(middle))
    return np.asarray(np.round(middle, -math.floor(math.log10(size))) + 0.0)


def narrowed(points: Array) -> Array:
    """As 32-bit floats, unless they are too far away for that."""
    return points if local_origin(points).any() else points.astype(np.float32)


def narrowed_text(numbers: Array) -> Array:
    """Numbers parsed from text, as 32-bit floats if those would print with the same digits."""
    single = numbers.astype(np.float32)
    is_changed = (single != numbers) & ~np.isnan(numbers)
    changed, errors = numbers[is_changed], abs(single[is_changed] - numbers[is_changed])
    # Each must have no digit below the decimal place that its error is less than half of.
    places = changed / 10 ** np.ceil(np.log10(2 * errors))
    return single if np.isfinite(errors).all() and np.allclose(places, np.rint(places), 2e-15, 0) else numbers


def rounding(name: str, values: Array) -> list[str]:
    """What a writer says if it must store these as 32-bit floats, and that changes them."""
    if np.can_cast(values.dtype, np.float32):
        return []
    error = finite_range(abs(values.astype(np.float32).astype(float) - values))[1]
    return [f"the last digits of '{name}' (up to {error:.1g})"] if error else []
