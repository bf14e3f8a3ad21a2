"""Values from outside (a graph file, a data file, a caller) turned into a port's type."""

import math
import os
import reprlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from kernelgraph.model.array_likes import as_array
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.types import ANY, Type

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Bundle: TypeAlias = dict[str, Array]
Data: TypeAlias = Array | str | Bundle


def coerce(value: Any, target: Type) -> Data:
    """`value` as a contiguous array of the target's layout, as text or as a bundle. Copies only if it must."""
    if target.is_bundle or (target == ANY and isinstance(value, Mapping)):
        return _to_bundle(value, target)
    if isinstance(value, str | os.PathLike):
        if target.is_text or target == ANY:
            return os.fsdecode(value)
        raise InputError(f"expected {target}, got the text {reprlib.repr(os.fsdecode(value))}")
    if target.is_text:
        raise InputError(f"expected a {target} in quotes, got {reprlib.repr(value)}")
    return to_array(value, target)


def _to_bundle(value: Any, target: Type) -> Bundle:
    if not isinstance(value, Mapping):
        got = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else reprlib.repr(value)
        raise InputError(f"expected a {target} (arrays by name, as a mesh file or a .npz file holds), got {got}")
    bundle = {}
    for name, item in value.items():
        with prefixed(f"attribute '{name}'"):
            bundle[str(name)] = to_array(item, ANY)
    return bundle


def to_array(value: Any, target: Type) -> Array:
    try:
        array = as_array(value)
    except (TypeError, ValueError):
        raise InputError(f"expected {target}, got rows of different lengths") from None
    takes_floats = array.dtype == object and target.is_numeric and target.element.dtype.kind == "f"
    if takes_floats and all(type(x) in (int, float) and abs(x) <= 1e308 for x in array.flat):
        array = array.astype(float)  # NumPy has no type for integers beyond 64 bits
    if array.dtype.kind not in "biuf":
        got = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else reprlib.repr(value)
        raise InputError(f"expected {target}, got {got}")
    if not target.is_numeric:
        if not target.rank <= array.ndim <= (target.rank + 2 if target.rank else 6):
            raise InputError(f"expected an array of rank {target.rank or '4 at most'}, got shape {array.shape}")
        return array

    element = target.element
    if target.rank and isinstance(value, list | tuple) and not value:
        return empty(target)
    leading = array.ndim - len(element.shape)
    if not target.rank and leading > 0 and array.shape == (1,) * leading + element.shape:
        array = array.reshape(element.shape)
    elif leading != target.rank or array.shape[leading:] != element.shape:
        wanted = str((*"nmkl"[: target.rank], *element.shape)).replace("'", "")
        form = f"shape {wanted}" if target.rank or element.shape else "one number"
        got = f"shape {array.shape}" if array.ndim else str(array)
        raise InputError(f"expected {target} ({form}), got {got}")

    have, want = array.dtype.kind, element.dtype.kind
    if have in "iu" and want in "iu":
        limits = np.iinfo(element.dtype)
        if array.size and not limits.min <= int(array.min()) <= int(array.max()) <= limits.max:
            got = array.min() if int(array.min()) < limits.min else array.max()
            raise InputError(f"expected {target} ({limits.min} to {limits.max}), got {got}")
    elif have != want and (want != "f" or isinstance(value, bool)):
        got = f"an array of {array.dtype}; convert it first" if target.rank else reprlib.repr(array.tolist())
        raise InputError(f"expected {target}, got {got}")
    with np.errstate(over="ignore"):
        return np.asarray(array, element.dtype, order="C")


def empty(target: Type) -> Array:
    """An array of no elements."""
    if not target.is_numeric:
        return np.zeros((0,) * max(target.rank, 1), np.float32)
    return np.zeros((0,) * target.rank + target.element.shape, target.element.dtype)


def neutral(target: Type) -> Array:
    """The value of a single input that has none: no rotation or transformation, opaque black, or zero."""
    value = np.zeros(target.element.shape, target.element.dtype)
    if value.ndim == 2:
        np.fill_diagonal(value, 1)
    elif target.name.startswith(("quat", "transform", "color4")):
        value[-1] = 1
    return value


def plain(data: Data) -> Any:
    """Data as a file holds it, with each float in the fewest digits that give it back."""
    if isinstance(data, str):
        return data
    if isinstance(data, dict):
        return {name: plain(array) for name, array in data.items()}
    return (data.astype(str).astype(float) if data.dtype.kind == "f" else data).tolist()


def stray_index(indices: Array, count: int) -> int | None:
    """An index that is outside 0 to `count` - 1, or None if there is none."""
    if not indices.size:
        return None
    low, high = int(indices.min()), int(indices.max())
    return low if low < 0 else high if high >= count else None


def finite_range(array: Array) -> tuple[float, float]:
    low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
    return (low, high) if math.isfinite(low) and math.isfinite(high) else finite_range(array[np.isfinite(array)])


def summarise(array: Array, rank: int) -> str:
    """A value in one line: itself if it is short, else the size of its first `rank` axes and its range."""
    size = " × ".join(map(str, array.shape[:rank]))
    if array.dtype.kind == "U" or 0 < array.size <= 4:
        return f"{size}  {array if array.dtype.kind == 'U' else plain(array)}".strip()
    if not array.size:
        return f"{size}  empty"
    broken = array.size - np.count_nonzero(np.isfinite(array))
    low, high = finite_range(array)
    return f"{size}  from {low:.6g} to {high:.6g}".strip() + (f", {broken} NaN or infinite" if broken else "")
