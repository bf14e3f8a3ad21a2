"""A grid of voxels as OpenVDB and NanoVDB files hold it: in blocks, with a name and a place in space."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.values import Array, Bundle

LEAF = 8  # voxels along the side of the smallest block
LEVELS = (32, 128), (16, LEAF)  # of the two kinds of node above it: the children along a side, and the side of each


class Block(NamedTuple):
    corner: Array
    side: int
    values: Array  # at [x, y, z], or one for the whole block


class Grid(NamedTuple):
    """The voxel at index `p` is at `origin + p @ axes`."""

    values: Array  # float32 at [x, y, z], with a last axis for vectors
    origin: Array
    axes: Array
    background: Array

    @property
    def is_upright(self) -> bool:
        """Whether its voxels are cubes along the world's axes."""
        size = self.axes[0, 0]
        return bool(size > 0 and np.allclose(self.axes, size * np.eye(3), rtol=0, atol=1e-7 * size))

    def leaves(self) -> tuple[Array, Array]:
        """The corners and the values of the smallest blocks that hold anything but the background."""
        counts, element = [-(-side // LEAF) for side in self.values.shape[:3]], self.values.shape[3:]
        padded = np.full([*(count * LEAF for count in counts), *element], self.background, np.float32)
        padded[tuple(map(slice, self.values.shape))] = self.values
        split = padded.reshape(counts[0], LEAF, counts[1], LEAF, counts[2], LEAF, *element)
        blocks = np.moveaxis(split, (1, 3), (3, 4))
        used = (blocks != self.background).any(axis=tuple(range(3, blocks.ndim)))
        return np.argwhere(used) * LEAF, blocks[used].reshape(-1, LEAF**3, *element)


def from_blocks(blocks: Sequence[Block], origin: Array, axes: Array, background: Array) -> Grid:
    """The smallest box outside which all is background."""
    if not (np.isfinite(origin).all() and np.isfinite(axes).all() and np.linalg.det(axes)):
        raise InputError("the grid's transform is damaged")
    corners = np.array([block.corner for block in blocks] or [np.zeros(3)], np.int64)
    low, high = corners.min(0), (corners + np.array([[block.side] for block in blocks] or 0)).max(0)
    shape = (high - low).tolist()
    check_memory(2 * math.prod(shape) * 4 * background.size, f"a grid of {' × '.join(map(str, shape))} voxels")
    values = np.full([*shape, *background.shape], background, np.float32)
    for block, (x, y, z) in zip(blocks, (corners - low).tolist(), strict=False):
        values[x : x + block.side, y : y + block.side, z : z + block.side] = block.values
    differs = values != background.astype(np.float32)
    used = [np.flatnonzero(differs.any(tuple({*range(values.ndim)} - {axis}))) for axis in range(3)]
    box = tuple(slice(along[0], along[-1] + 1) if len(along) else slice(0, 0) for along in used)
    first = low + [side.start for side in box]
    return Grid(np.ascontiguousarray(values[box]), origin + first @ axes, axes, background)


def tiles(corner: Array, level: int, values: Array, has_child: Array, background: Array) -> list[Block]:
    """The parts of a node that have one value throughout, other than the background."""
    differs = (values != background).reshape(len(values), -1).any(1)
    slots = np.flatnonzero(differs & ~has_child)
    return [Block(at, LEVELS[level][1], values[n]) for n, at in zip(slots, corners(corner, level, slots), strict=True)]


def corners(corner: Array, level: int, slots: Array) -> Array:
    """Of these children of a node."""
    count, side = LEVELS[level]
    found: Array = corner + side * np.stack(np.unravel_index(slots, (count,) * 3), -1)
    return found


def chosen(names: Sequence[str], name: str) -> int:
    """The grid with this name or, with none given, the first."""
    if not names:
        raise InputError("the file holds no grids")
    if name and name not in names:
        raise InputError(f"there is no grid '{name}'; the file has {', '.join(map(repr, names))}")
    return names.index(name) if name else 0


def of_bundle(volume: Bundle) -> Grid:
    if not volume.keys() >= {"values", "origin", "voxel_size", "background"}:
        raise InputError("this is not a volume; make one from a float[,,] or a vec3[,,] with a Volume node")
    values, size = volume["values"].astype(np.float32, copy=False), float(volume["voxel_size"].item())
    if values.ndim < 3 or values.shape[3:] not in ((), (3,)):
        raise InputError(f"a volume holds float[,,] or vec3[,,], not an array of shape {values.shape}")
    if not 0 < size < np.inf:
        raise InputError(f"the voxel size of a volume must be above 0, not {size}")
    background = np.full(values.shape[3:], volume["background"].item(), np.float32)
    return Grid(values, volume["origin"].astype(float).reshape(3), size * np.eye(3), background)
