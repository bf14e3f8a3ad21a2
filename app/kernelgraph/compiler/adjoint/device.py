"""The Warp functions that kernels call once they are rewritten for their adjoints.

Warp's adjoint of a function replays its statements, loops apart, and then goes through them backwards.
"""

from typing import Any

import warp as wp

WINDOW_WORDS = 1024  # of 8 bytes: the memory in which a thread keeps the last iterations of one loop
_WINDOW_BYTES = wp.constant(8 * WINDOW_WORDS)


@wp.func_native("return true;", replay_snippet="return false;")
def is_forward() -> bool: ...  # type: ignore[empty-body]


@wp.func_native("return 0;", replay_snippet="return count;")
def only_backward(count: int) -> int: ...  # type: ignore[empty-body]


# Warp gives a generic native function no result, so these write through an address.
@wp.func_native("*(int*)address = (sizeof(value) + 7) / 8 * 8;")
def _measure(address: wp.uint64, value: Any) -> None: ...


@wp.func_native("*(decltype(value)*)address = value;")
def save(address: wp.uint64, value: Any) -> None: ...


@wp.func_native("*(decltype(like)*)target = *(decltype(like)*)source;")
def _move(target: wp.uint64, source: wp.uint64, like: Any) -> None: ...


@wp.func_native(
    """
    decltype(like)* array = (decltype(like)*)address;
    array->strides[axis] = sizeof(*array->data);
    if (!has_gradient) array->grad = nullptr;
    """
)
def _describe(address: wp.uint64, like: Any, axis: int, has_gradient: bool) -> None: ...


@wp.func
def described(array: Any, last_axis: int, has_gradient: bool) -> Any:
    """Tells the compiler that it is dense, and lets it drop all the work for a gradient that nobody wants."""
    result = array
    _describe(wp.address_of(result), array, last_axis, has_gradient)
    return result


@wp.func
def fresh(value: Any) -> Any:
    """A copy, which can be changed in place without spoiling what the adjoint knows of the original."""
    return value


@wp.func
def recall(address: wp.uint64, variable: Any) -> Any:
    """What is saved at `address`. Its gradient goes to `variable`."""
    result = variable
    _move(wp.address_of(result), address, variable)
    return result


@wp.func
def restore(value: Any, variable: Any) -> Any:
    """`value`. Its gradient goes to `variable`."""
    result = variable
    save(wp.address_of(result), value)
    return result


@wp.func
def cancelling(part: Any) -> Any:
    """Stored where `part` came from, it changes nothing, but leaves that part of the whole with no gradient."""
    return restore(part, -part)


@wp.func
def size(value: Any) -> int:
    result = int(0)  # noqa: UP018, RUF046
    _measure(wp.address_of(result), value)
    return result


@wp.func
def place(window: wp.uint64, iteration: int, width: int, offset: int) -> wp.uint64:
    """A window is a ring, with `width` bytes for each iteration."""
    return window + wp.uint64(iteration % (_WINDOW_BYTES // width) * width + offset)


@wp.func
def is_beyond_window(iteration: int, count: int, width: int) -> bool:
    """On the way back from the last of `count` iterations."""
    return iteration < count - 1 and (count - 1 - iteration) % (_WINDOW_BYTES // width) == 0


@wp.func
def length(start: int, stop: int, step: int) -> int:
    if step > 0 and stop > start:
        return (stop - start - 1) // step + 1
    if step < 0 and stop < start:
        return (start - stop - 1) // -step + 1
    return 0


@wp.func
def own_frac(x: wp.Float) -> wp.Float:
    return x - wp.trunc(x)


@wp.func
def own_mod(a: wp.Int, b: wp.Int) -> wp.Int:
    return a % b


@wp.func  # type: ignore[no-redef]
def own_mod(a: Any, b: Any) -> Any:  # noqa: F811
    remainder = a % b
    return restore(remainder, a - _whole_times(a - remainder, b))


@wp.func
def _whole_times(multiple: wp.Float, b: wp.Float) -> wp.Float:
    return wp.round(multiple / b) * b


@wp.func_native("", "if (adj_result != decltype(slope)(0)) adj_x += adj_result * slope;")
def _slope(result: Any, x: Any, slope: Any) -> None: ...


@wp.func
def _with_slope(value: wp.Float, x: wp.Float, slope: wp.Float) -> wp.Float:
    """Where no gradient arrives, none leaves, even if the slope is infinite or NaN."""
    result = type(x)(0)
    save(wp.address_of(result), value)
    _slope(result, x, slope)
    return result


@wp.func
def _constant(x: wp.Float) -> wp.Float:
    return restore(x, type(x)(0))


@wp.func
def own_sqrt(x: wp.Float) -> wp.Float:
    root = wp.sqrt(_constant(x))
    return _with_slope(root, x, type(x)(0.5) / root)


@wp.func
def own_log(x: wp.Float) -> wp.Float:
    return _with_slope(wp.log(_constant(x)), x, type(x)(1) / _constant(x))


@wp.func
def own_pow(x: wp.Float, y: wp.Float) -> wp.Float:
    base, power, zero = _constant(x), _constant(y), type(x)(0)
    value = wp.pow(base, power)
    result = _with_slope(value, x, wp.where(power == zero, zero, power * wp.pow(base, power - type(x)(1))))
    _slope(result, y, wp.where(value == zero, zero, value * wp.log(base)))
    return result


@wp.func
def own_log2(x: wp.Float) -> wp.Float:
    return restore(wp.log2(_constant(x)), own_log(x) / wp.log(type(x)(2)))


@wp.func
def own_log10(x: wp.Float) -> wp.Float:
    return restore(wp.log10(_constant(x)), own_log(x) / wp.log(type(x)(10)))


@wp.func
def own_cbrt(x: wp.Float) -> wp.Float:
    root = wp.cbrt(_constant(x))
    return _with_slope(root, x, type(x)(1) / (type(x)(3) * root * root))


@wp.func
def own_atan2(y: wp.Float, x: wp.Float) -> wp.Float:
    size = _constant(wp.max(wp.abs(x), wp.abs(y)))
    if size == type(x)(0) or not wp.isfinite(size):
        return wp.atan2(_constant(y), _constant(x))
    return restore(wp.atan2(_constant(y), _constant(x)), wp.atan2(y / size, x / size))


@wp.func
def own_smoothstep(a: wp.Float, b: wp.Float, x: wp.Float) -> wp.Float:
    along = (_constant(x) - _constant(a)) / (_constant(b) - _constant(a))
    if along > type(x)(0) and along < type(x)(1):
        return wp.smoothstep(type(x)(0), type(x)(1), (x - a) / (b - a))
    return wp.smoothstep(_constant(a), _constant(b), _constant(x))
