"""The memory of a hash grid on the CPU."""

import ctypes
from typing import Any

import numpy as np

_ARRAYS = "point_cells", "point_ids", "point_keys", "cell_starts", "cell_ends"
_NUMBERS = "dim_x", "dim_y", "dim_z", "num_points", "max_points", "max_keys", "has_groups"


class _Grid(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in _ARRAYS),
        *((name, ctypes.c_int) for name in _NUMBERS),
        ("context", ctypes.c_uint64),
        ("cell_width", ctypes.c_float),
        ("cell_width_inv", ctypes.c_float),
    )


def prepared(grid: Any, count: int, cell_size: float) -> tuple[list[int], float]:
    """Does all of `build` but fill it. Gives the addresses of the arrays to fill, and the cells to a unit of length."""
    grid.reserve(count)
    own = _Grid.from_address(grid.id)
    own.cell_width, own.cell_width_inv = cell_size, np.float32(1) / np.float32(cell_size)
    return [own.point_cells, own.point_ids, own.cell_starts, own.cell_ends], own.cell_width_inv
