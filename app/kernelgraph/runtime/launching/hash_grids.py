"""Warp's hash grids. Each keeps its memory and its id while it has the same cells."""

import ctypes
import math
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.model.errors import InputError
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.launching.jobs import words
from kernelgraph.runtime.launching.threads import support
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.hash_grids import prepared

_MOST_CELLS = 128  # along an axis of a hash grid. Beyond them it wraps around, which costs time but misses nothing.
_MOST_CELLS_IN_ALL = 2**28  # which take 2 GiB
_SORT = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_float)


def hash_grid(parts: dict[str, Value], grid: Any, device: Device) -> Any:
    points, cell_size = parts["points"], float(parts["cell_size"].array)
    if not 0 < cell_size < np.inf:
        raise InputError(f"the cell size of a hash grid must be above 0, not {cell_size}")
    given = parts["dimensions"].array.tolist()
    if min(given) < 0 or math.prod(count or _MOST_CELLS for count in given) > _MOST_CELLS_IN_ALL:
        raise InputError(f"a hash grid's dimensions must be 0 or more, for at most 2**28 cells in all, not {given}")
    # Every build clears all the cells, so there are no more of them than the points span. A GPU clears the most
    # sooner than the points could be downloaded.
    own = [_MOST_CELLS] * 3
    if device.is_cpu:
        axes = points.array.T.copy() if points.shape[0] else np.zeros((3, 1))
        ends = zip(axes.min(axis=1).tolist(), axes.max(axis=1).tolist(), strict=True)
        own = [min(1 << int((high - low) / cell_size + 3).bit_length(), _MOST_CELLS) for low, high in ends]
    cells = tuple(count or otherwise for count, otherwise in zip(given, own, strict=True))
    if not grid or grid.cells != cells:
        grid = wp.HashGrid(*cells, device=device)
        grid.cells = cells
    if device.is_cpu and math.prod(cells) < 64 * (count := points.shape[0]):  # where ours is several times quicker
        arrays, inverse_width = prepared(grid, count, cell_size)
        _SORT(support().address("sort_points"))(words(points.address, *arrays, count, *cells), inverse_width)
    else:
        grid.build(points.argument(device), cell_size)
    return grid
