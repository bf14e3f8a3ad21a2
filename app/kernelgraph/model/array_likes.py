"""Reading a caller's array-like value, and refusing a mask or a unit that NumPy would drop."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kernelgraph.model.errors import InputError

_ORDINARY = {bool, int, float, str, list, tuple, np.ndarray}


def as_array(value: Any) -> np.ndarray[Any, np.dtype[Any]]:
    """As `np.asarray`, but refuses masked elements and units, which that would silently drop."""
    if type(value) is np.ndarray:
        return value
    for item in unusual_parts(value):
        check_plain(item)
    check_plain(array := np.asanyarray(value))  # a netCDF variable or a Dask array shows its mask only now
    return np.asarray(array)


def unusual_parts(value: Any) -> Iterator[Any]:
    """The value or, at any depth of its lists, the items that are not plain numbers, text or arrays."""
    level: Sequence[Any] = [value]
    for _ in range(8):  # deeper than any array here, and a list may hold itself
        kinds = set(map(type, level))
        if unusual := {kind for kind in kinds - _ORDINARY if not issubclass(kind, list | tuple | np.generic)}:
            yield from (item for item in level if type(item) in unusual)
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            return
        level = list(itertools.chain.from_iterable(item for item in level if isinstance(item, list | tuple)))


def check_plain(item: Any) -> None:
    """Refuses an array with masked elements or with a unit."""
    if isinstance(item, np.ndarray) and item.dtype.kind != "V" and np.any(mask := getattr(item, "mask", False)):
        raise InputError(
            f"the array has a mask over {np.count_nonzero(mask):,} of its {item.size:,} numbers, and a graph has no "
            "masks; say what those should be, as with .filled(np.nan), or leave them out with .compressed()"
        )
    for name in ("unit", "units"):  # as Astropy, Pint and unyt call it
        is_declared = hasattr(type(item), name) or name in getattr(item, "__dict__", ())
        if is_declared and not isinstance(unit := getattr(item, name), str | None):
            raise InputError(
                f"the numbers have a unit ({str(unit) or 'dimensionless'}), and a graph has no units; "
                "convert them to the unit that it expects, and give the plain numbers"
            )
