"""A two-level bounding volume hierarchy: a tree of copies, each of which leads to the tree of its shape.

Each is a radix tree over Morton codes, which is quick enough to build for every frame. It is built on the CPU.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import warp as wp

from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.devices import start_warp

wp.set_module_options({"enable_backward": False})
_KEY_BITS = 61  # under the bit for large boxes. A tree is no deeper than its keys are long, and a trail has 64 bits.
_FAR = 1e18  # beyond this, squares overflow


@dataclass(frozen=True)
class Shape:
    """Triangles, lines and spheres, and the copies of them."""

    points: Array
    radii: Array  # of each point, where it is a sphere or the end of a line
    corners: Array  # three points for each primitive. A line's last is -1, and so are a sphere's last two.
    moves: Array | None = None  # how far each point goes while the shutter is open
    matrices: Array = field(default_factory=lambda: np.eye(4)[np.newaxis, :3])  # 3 × 4, for each copy
    copy_moves: Array | None = None


class Tree(NamedTuple):
    """The shapes' points, primitives and copies, end to end. A node's children are neighbours, and the root is 0."""

    boxes: Array  # the low and the high corner of each node in turn
    links: Array  # for each node: its first child, or -1 - its primitive or copy; and its parent
    corners: Array
    points: Array  # with their radii
    moves: Array  # empty if no point moves
    placements: Array  # for each copy, 4 × 4: its inverse matrix, its position on the right, and its move below
    roots: Array  # of each copy's shape


def corners_of(triangles: Array, lines: Array, spheres: Array) -> Array:
    corners = np.full((len(triangles) + len(lines) + len(spheres), 3), -1, np.int32)
    first, second, third = np.split(corners, np.cumsum([len(triangles), len(lines)]))
    first[:], second[:, :2], third[:, 0] = triangles, lines, spheres
    return corners


def build(shapes: Sequence[Shape]) -> Tree:
    """Primitives and copies that are not finite are left out, as are copies with no volume."""
    start_warp()
    modules.load(wp.get_module(__name__), wp.get_device("cpu"), 1)
    # A triangle with no area, which no ray hits, so that no array is empty.
    shapes = [*shapes, Shape(np.zeros((1, 3)), np.zeros(1), np.zeros((1, 3), np.int32))]
    starts = np.cumsum([0, *(len(shape.points) for shape in shapes)]).tolist()
    points = np.empty((starts[-1], 4), np.float32)
    moves = np.zeros((starts[-1] * any(shape.moves is not None for shape in shapes), 3), np.float32)
    corners = np.concatenate([shape.corners for shape in shapes])
    copy_count = sum(len(shape.matrices) for shape in shapes)
    boxes = np.zeros((2 * (len(corners) + copy_count), 2, 3), np.float32)
    links = np.zeros((len(boxes), 2), np.int32)

    first, placements, roots, copy_boxes = 0, [], [], []
    with np.errstate(all="ignore"):
        for shape, start, stop in zip(shapes, starts, starts[1:], strict=False):
            points[start:stop, :3], points[start:stop, 3] = shape.points, shape.radii
            if shape.moves is not None:
                moves[start:stop] = shape.moves
            own, root = corners[first : first + len(shape.corners)], 2 * (copy_count + first)
            np.add(own, start, own, where=own >= 0)
            _run(_bound, len(own), own, points, moves, leaves := np.empty((len(own), 2, 3), np.float32))
            box = boxes[root] if _grow(leaves, first, root, boxes, links) else np.full((2, 3), np.nan)
            placed, around = _placed(shape, box)
            placements.append(placed)
            copy_boxes.append(around)
            roots.append(np.full(len(placed), root, np.int32))
            first += len(own)
        around = np.concatenate(copy_boxes, dtype=np.float32)
        _grow(around[:-1], 0, 0, boxes, links) or _grow(around, 0, 0, boxes, links)
    return Tree(boxes.reshape(-1, 3), links, corners, points, moves, np.concatenate(placements), np.concatenate(roots))


def _placed(shape: Shape, box: Array) -> tuple[Array, Array]:
    """Each copy's placement, and its box."""
    linear, position = shape.matrices[:, :, :3].astype(float), shape.matrices[:, :, 3]
    move = np.zeros_like(position) if shape.copy_moves is None else shape.copy_moves
    x, y, z = np.moveaxis(linear, 2, 0)
    adjugate = np.stack([np.cross(y, z), np.cross(z, x), np.cross(x, y)], axis=1)
    placements = np.zeros((len(linear), 4, 4), np.float32)
    placements[:, :3, :3] = adjugate / np.vecdot(x, adjugate[:, 0])[:, None, None]
    placements[:, :3, 3], placements[:, 3, :3] = position, move
    middle, reach = linear @ box.mean(axis=0) + position, abs(linear) @ (box[1] - box[0]) / 2 + abs(move) / 2
    reach += 1e-6 * (reach + abs(middle))
    reach[~np.isfinite(placements).all(axis=(1, 2))] = np.nan
    return placements, np.stack([middle - reach, middle + reach], axis=1)


def _grow(leaves: Array, first: int, root: int, boxes: Array, links: Array) -> bool:
    """Writes the tree of some boxes, which are numbered from `first`. False if none of them is finite."""
    sample = leaves[:: len(leaves) // 1024 | 1]
    sample = sample if (abs(sample) < _FAR).all() else leaves[(abs(leaves) < _FAR).all(axis=(1, 2))]
    if not len(sample):
        return False
    # A few distant boxes, or one floor, must not leave all the others in one cell.
    low, high = np.percentile(sample.mean(axis=1), [0.5, 99.5], axis=0)
    side, index_bits = max(1.1 * float(np.max(high - low)), 1e-30), len(leaves).bit_length()
    keys, corner = np.empty(len(leaves), np.int64), wp.vec3(*((low + high - side) / 2))
    _run(_encode, len(leaves), leaves, corner, side, (_KEY_BITS - index_bits) // 3, index_bits, keys)
    keys.sort()
    keys = keys[np.searchsorted(keys, 0) :]
    starts = np.empty(len(keys), np.int32)
    _run(_join, 1, keys, (1 << index_bits) - 1, leaves, first, root, starts, boxes, links)
    return True


def _run(kernel: wp.Kernel, threads: int, *arguments: object) -> None:
    wp.launch(kernel, threads, arguments, device="cpu", record_tape=False)


@wp.kernel
def _bound(
    corners: wp.array[wp.vec3i], points: wp.array[wp.vec4], moves: wp.array[wp.vec3], leaves: wp.array2d[wp.vec3]
) -> None:
    i = wp.tid()
    low, high, total = wp.vec3(wp.inf), wp.vec3(-wp.inf), wp.vec3()
    for k in range(3):
        corner = corners[i][k]
        if corner >= 0:
            point = points[corner]
            middle, reach = wp.vec3(point[0], point[1], point[2]), wp.vec3(wp.where(corners[i][2] < 0, point[3], 0.0))
            if moves.shape[0] > 0:
                reach += 0.5 * wp.abs(moves[corner])
            low, high, total = wp.min(low, middle - reach), wp.max(high, middle + reach), total + middle + reach
    leaves[i, 0] = wp.where(wp.isfinite(total), low, wp.vec3(wp.inf))
    leaves[i, 1] = high


@wp.func
def _spread(place: float, bits: int) -> wp.int64:
    """The bits of a place from 0 to 1, with two zeros between each and the next."""
    x = wp.int64(wp.clamp(place, 0.0, 0.99999) * float(1 << bits))
    x = (x | (x << wp.int64(32))) & wp.int64(0x1F00000000FFFF)
    x = (x | (x << wp.int64(16))) & wp.int64(0x1F0000FF0000FF)
    x = (x | (x << wp.int64(8))) & wp.int64(0x100F00F00F00F00F)
    x = (x | (x << wp.int64(4))) & wp.int64(0x10C30C30C30C30C3)
    return (x | (x << wp.int64(2))) & wp.int64(0x1249249249249249)


@wp.kernel
def _encode(
    leaves: wp.array2d[wp.vec3], corner: wp.vec3, side: float, bits: int, index_bits: int, keys: wp.array[wp.int64]
) -> None:
    """Whether the box is large, its Morton code and its number. Large boxes get a subtree of their own."""
    i = wp.tid()
    low, high = leaves[i, 0], leaves[i, 1]
    keys[i] = wp.int64(-1)
    if wp.isfinite(low + high) and wp.max(wp.max(wp.abs(low), wp.abs(high))) < _FAR:
        at, one = (0.5 * (low + high) - corner) / side, wp.int64(1)
        code = (((_spread(at[0], bits) << one) | _spread(at[2], bits)) << one) | _spread(at[1], bits)
        is_large = wp.where(wp.max(high - low) > 0.25 * side, one, wp.int64(0))
        keys[i] = (is_large << wp.int64(_KEY_BITS)) | (code << wp.int64(index_bits)) | wp.int64(i)


@wp.kernel
def _join(
    keys: wp.array[wp.int64],
    index_mask: int,
    leaves: wp.array2d[wp.vec3],
    first: int,
    root: int,
    starts: wp.array[int],
    boxes: wp.array2d[wp.vec3],
    links: wp.array[wp.vec2i],
) -> None:
    """From left to right, each subtree joins the neighbour whose key is more like its own."""
    last = keys.shape[0] - 1
    for right in range(last + 1):
        leaf = int(keys[right] & wp.int64(index_mask))
        left, child, low, high = right + 0, -1 - first - leaf, wp.vec3(leaves[leaf, 0]), wp.vec3(leaves[leaf, 1])
        while True:
            is_second = left > 0
            if is_second and right < last:
                is_second = (keys[left - 1] ^ keys[left]) < (keys[right] ^ keys[right + 1])
            node = root + wp.where(is_second, 2 * left + 1, wp.where(right < last, 2 * right + 2, 0))
            boxes[node, 0] = low
            boxes[node, 1] = high
            links[node] = wp.vec2i(child, 0)
            if child >= 0:
                links[child] = wp.vec2i(links[child][0], node)
                links[child + 1] = wp.vec2i(links[child + 1][0], node)
            if not is_second:
                starts[right] = left
                break
            child = node - 1
            left = starts[left - 1]
            low = wp.min(low, boxes[child, 0])
            high = wp.max(high, boxes[child, 1])
