"""What a recording needs to know about a script's arrays, launches and hash grids."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

import warp as wp


def base_of(array: Any) -> Any:
    """The array of which this one is a slice or a view, or else itself."""
    while isinstance(parent := getattr(array, "_ref", None), wp.array):
        array = parent
    return array


def arguments_of(launch: Any) -> list[Any]:
    """The arguments that a `wp.Launch` has now, as they were given in Python."""
    return list(launch.fwd_args)


def cells_of(grid: Any) -> list[int]:
    """The dimensions that a hash grid was made with."""
    return [grid._dim_x, grid._dim_y, grid._dim_z]


def public_name(module: str) -> str:
    """The package that users know one of Warp's modules by: `warp.fem` for `warp._src.fem.integrate`."""
    return ".".join(module.replace("._src", "").split(".")[:2])


@contextlib.contextmanager
def new_arrays_cleared() -> Iterator[None]:
    """Makes `wp.empty` give zeros rather than whatever was in the memory."""
    kind: Any = wp.array
    allocate = kind._init_new

    @functools.wraps(allocate)
    def cleared(array: Any, *arguments: Any, **keywords: Any) -> None:
        allocate(array, *arguments, **keywords)
        if array.ptr:  # On the CPU, Warp's own memset would become part of a capture.
            (ctypes.memset if array.device.is_cpu else array.device.memset)(array.ptr, 0, array.capacity)

    kind._init_new = cleared
    try:
        yield
    finally:
        kind._init_new = allocate
