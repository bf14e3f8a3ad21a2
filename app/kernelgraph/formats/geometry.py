"""What the readers of meshes share: polygons to triangles, and values at corners to values at points."""

import numpy as np

from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, stray_index


def check_indices(indices: Array, count: int) -> None:
    if (wrong := stray_index(indices, count)) is not None:
        raise InputError(f"a face uses point {wrong}, counting from 0, but there are {count} points")


def triangulate(points: Array, sizes: Array, corners: Array) -> Array:
    """`corners` lists the points of one polygon after another, and `sizes` says how many each has."""
    if sizes.sum() != len(corners) or (sizes < 0).any():
        raise InputError(f"the faces have {sizes.sum()} corners, but {len(corners)} are listed")
    check_indices(corners, len(points))
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    fans = np.maximum(sizes - 2, 0)
    polygon = np.repeat(np.arange(len(sizes)), fans)
    starts, firsts = np.cumsum(sizes) - sizes, np.cumsum(fans) - fans
    step = np.arange(len(polygon)) - firsts[polygon]
    triangles: Array = corners[starts[polygon, None] + np.column_stack([0 * step, step + 1, step + 2])]

    # The fan of a concave polygon can fold back on itself.
    facing = _areas(points, triangles)
    normals = _sums(facing, polygon, len(sizes))
    for k in np.unique(polygon[np.vecdot(facing, normals[polygon]) < 0]):
        ring = corners[starts[k] : starts[k] + sizes[k]]
        triangles[firsts[k] : firsts[k] + fans[k]] = _clip_ears(points, ring, normals[k])
    return triangles


def triangle_corners(points: Array, sizes: Array, corners: Array) -> Array:
    """The same triangles as positions in `corners`, which also index any values that the corners have."""
    check_indices(corners, len(points))
    return triangulate(points[corners], sizes, np.arange(len(corners)))


def _clip_ears(points: Array, ring: Array, normal: Array) -> Array:
    def is_ear(at: int) -> bool:
        a, b, c = tips = points[ring[[at - 2, at - 1, at]]]
        rest = points[ring]
        rest = rest[(rest[:, None] != tips).any(axis=2).all(axis=1)]
        inside = [np.cross(end - start, rest - start) @ normal >= 0 for start, end in ((a, b), (b, c), (c, a))]
        return bool(np.cross(b - a, c - a) @ normal > 0 and not np.all(inside, axis=0).any())

    ears, at = [], 0
    while len(ring) > 2 and (at := next(filter(is_ear, [*range(at, len(ring)), *range(at)]), -1)) >= 0:
        ears.append(ring[[at - 2, at - 1, at]])
        ring = np.delete(ring, at - 1)
    # What is left of a tangled ring has no ear, and becomes a fan.
    return np.array([*ears, *(ring[[0, k - 1, k]] for k in range(2, len(ring)))])


def per_point(values: Array, corners: Array, count: int) -> Array:
    """For each point, the mean of the values at its corners."""
    return _sums(values, corners, count) / np.maximum(np.bincount(corners, minlength=count), 1)[:, None]


def unit_colors(colors: Array) -> Array:
    """RGB from 0 to 1. Some programs write 0 to 255 as floats."""
    if colors.dtype.kind == "f":
        is_bytes = np.isfinite(colors).all() and (colors[:, :3] > 1).any() and not (colors % 1).any()
        return colors[:, :3] / (255 if is_bytes else 1)
    return colors[:, :3] / (65535 if colors.dtype == np.uint16 else 255)


def point_areas(points: Array, triangles: Array) -> Array:
    """For each point, the sum of its triangles' normals, weighted by area."""
    return _sums(np.repeat(_areas(points, triangles), 3, axis=0), triangles.ravel(), len(points))


def segments(sizes: Array, corners: Array) -> Array:
    """The pairs of neighbours in polylines, which are listed as `triangulate` takes polygons."""
    polyline = np.repeat(np.arange(len(sizes)), sizes)
    return np.compress(polyline[1:] == polyline[:-1], np.column_stack([corners[:-1], corners[1:]]), axis=0)


def _areas(points: Array, triangles: Array) -> Array:
    a, b, c = points[triangles.T].astype(float)
    return np.cross(b - a, c - a)


def _sums(values: Array, groups: Array, count: int) -> Array:
    return np.column_stack([np.bincount(groups, column, count) for column in values.T]).astype(float)
