"""Built-in functions whose results do not depend on scale, but whose intermediate products overflow or vanish.

Each scales its argument by a power of two, which rounds nothing, so ordinary arguments give Warp's own results.
"""

# mypy: disable-error-code="empty-body, no-redef, valid-type, no-any-return, untyped-decorator"

from typing import Any

import warp as wp


@wp.func_native("return square < 0x1p-100f ? 0x1p90f : square > 0x1p120f ? 0x1p-70f : 1.0f;")
def _factor(square: wp.float32) -> wp.float32: ...


@wp.func_native("return square < 0x1p-900 ? 0x1p600 : square > 0x1p1000 ? 0x1p-600 : 1.0;")
def _factor(square: wp.float64) -> wp.float64: ...


@wp.func(inline=True)
def _factor(square: Any) -> Any:
    return type(square)(1)  # Warp works on 16-bit numbers as floats


@wp.func(inline=True)
def in_range(x: Any) -> Any:
    """A vector or a quaternion with the same direction, whose components can be squared."""
    return x * _factor(wp.length_sq(x))


@wp.func_native(
    """
    union { double number; wp::uint64 bits; } power = {size};
    power.bits &= 0x7ff0000000000000;
    return size > 0 ? 1 / wp::max(power.number, smallest) : 1;
    """
)
def _reciprocal_power(size: wp.float64, smallest: wp.float64) -> wp.float64:
    """The power of two that brings `size` to between 1 and 2."""


@wp.func_native("return 0x1p-14;")
def _smallest(like: wp.float16) -> wp.float64: ...


@wp.func_native("return 0x1p-126;")
def _smallest(like: wp.float32) -> wp.float64: ...


@wp.func_native("return 0x1p-1022;")
def _smallest(like: wp.float64) -> wp.float64: ...


@wp.func_native("return 0x1p-126;")
def _smallest(like: wp.bfloat16) -> wp.float64: ...


@wp.func
def _row_factors(a: Any) -> Any:
    factors = type(a)()
    for k in range(wp.static(len(a))):
        size = wp.max(wp.abs(a[k]))
        factors[k, k] = a.dtype(_reciprocal_power(wp.float64(size), _smallest(size)))
    return factors


@wp.func_native(
    """
    auto volume = wp::determinant(a), square = volume * volume;
    *(bool*)address = square > decltype(square)(0) && wp::isfinite(square);
    """
)
def _test_range(a: Any, address: wp.uint64) -> None:
    """Native, since the adjoint of a determinant that has overflowed is NaN."""


@wp.func
def inverse(a: wp.types.matrix((Any, Any), wp.Float)) -> Any:
    is_in_range = wp.bool(False)
    _test_range(a, wp.address_of(is_in_range))
    if is_in_range:
        return wp.inverse(a)
    columns = _row_factors(wp.transpose(a))
    rows = _row_factors(a * columns)
    return columns * wp.inverse(rows * (a * columns)) * rows


@wp.func
def _extent(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d) -> wp.float64:
    return wp.max(wp.max(wp.abs(b - a), wp.abs(c - a)))


@wp.func
def intersect_tri_tri(v0: Any, v1: Any, v2: Any, u0: Any, u1: Any, u2: Any) -> int:
    """Warp's takes any volume under 1e-6 for zero, and so any two small triangles to be in one plane."""
    a, b, c, p, q, r = wp.vec3d(v0), wp.vec3d(v1), wp.vec3d(v2), wp.vec3d(u0), wp.vec3d(u1), wp.vec3d(u2)
    k = _reciprocal_power(wp.min(_extent(a, b, c), _extent(p, q, r)), _smallest(a[0]))
    return wp.intersect_tri_tri(wp.vec3d(), k * (b - a), k * (c - a), k * (p - a), k * (q - a), k * (r - a))
