"""A NanoVDB volume as a dense field."""

import math

import numpy as np
import warp as wp

from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling import modules

_MOST_VOXELS = 512**3
_TILE = 8


@wp.kernel(enable_backward=False)
def _copy(volume: wp.uint64, first: wp.vec3i, field: wp.array3d[float]) -> None:
    i, j, k = wp.tid()
    field[i, j, k] = wp.volume_lookup_f(volume, first[0] + i, first[1] + j, first[2] + k)


def dense(file: bytes) -> tuple[Array, Array, Array]:
    """The box around its voxels, the position of the first, and the step in space along each axis."""
    try:
        volume = wp.Volume.load_from_nvdb(file, "cpu")
    except Exception as error:  # a damaged file can raise almost anything
        raise InputError(f"the NanoVDB volume could not be read: {describe(error)}") from None
    grid, tiles = volume.get_grid_info(), volume.get_tiles().numpy()
    if volume.dtype != wp.float32:
        raise InputError(f"this NanoVDB volume holds {grid.type_str} values; save it with one float a voxel")
    steps = np.reshape(grid.transform_matrix, (3, 3)).T
    if not len(tiles):
        return np.zeros((0, 0, 0), np.float32), np.zeros(3), steps
    first = tiles.min(axis=0) - 1
    shape = (tiles.max(axis=0) + _TILE + 1 - first).tolist()
    if math.prod(shape) > _MOST_VOXELS:
        raise InputError(f"this NanoVDB volume spans {shape} voxels, which is over 512³; save it with larger voxels")
    field = wp.empty(shape, dtype=float, device="cpu")
    modules.load(_copy.module, field.device, 1)
    wp.launch(_copy, shape, [volume.id, wp.vec3i(*first.tolist()), field], device="cpu", record_tape=False)
    return field.numpy(), first @ steps + np.asarray(grid.translation), steps
