"""Whether a mesh's normals can be trusted."""

import math

import numpy as np

from kernelgraph.model.values import Array


def are_stale(points: Array, triangles: Array, normals: Array) -> bool:
    """Whether the normals no longer match the faces, as after a deformer. Shading by them would hide the change."""
    some = triangles[:: len(triangles) // 256 | 1]
    a, b, c = points[some.T].astype(float)
    faces, given = np.cross(b - a, c - a), normals[some].sum(axis=1)
    lengths = np.linalg.norm(faces, axis=1) * np.linalg.norm(given, axis=1)
    is_off = abs(np.vecdot(faces, given)) < math.cos(math.radians(15)) * lengths
    return bool(3 * is_off.sum() > len(some))
