"""Quads and larger polygons. Geometry holds them as triangles, and marks those that continue the triangle before."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kernelgraph.model.values import Array, Bundle

SAME_FACE = "same_face"


class Faces(NamedTuple):
    sizes: Array
    places: Array  # of one face's corners after another's, among the corners of all the triangles
    firsts: Array  # each face's first triangle

    def corners(self, values: Array) -> Array:
        """Of values by [triangle, corner], those at the faces' corners."""
        return np.take(values.reshape(-1, *values.shape[2:]), self.places, axis=0)


def marks(sizes: Array, places: Array) -> Bundle:
    """For a reader: the attribute of the triangles that `triangle_corners` gave, unless each was a face of its own."""
    if not (sizes > 3).any():
        return {}
    return {SAME_FACE: np.diff(np.searchsorted(np.cumsum(sizes), places[:, 0], side="right"), prepend=-1) == 0}


def rejoined(triangles: Array, same_face: Array, at_triangles: Iterable[Array], at_corners: list[Array]) -> Faces:
    """The polygons. Triangles stay apart if they no longer form one, or if joining them would lose a value."""
    continues = same_face.astype(bool) & (np.arange(len(triangles)) > 0)
    if not continues.any():
        return Faces(np.full(len(triangles), 3), np.arange(triangles.size), np.arange(len(triangles)))
    firsts, face = np.flatnonzero(~continues), np.cumsum(~continues) - 1
    sizes, corner_face = np.bincount(face) + 2, face.repeat(3)
    # A vertex is a point of one face, and each corner starts an edge. The outline is the edges with no opposite.
    _, starts = np.unique(corner_face * (int(triangles.max()) + 1) + triangles.ravel(), return_inverse=True)
    ends, count = np.roll(starts.reshape(-1, 3), -1, axis=1).ravel(), int(starts.max()) + 1
    edges, opposites = np.sort(starts * count + ends), ends * count + starts
    outline = np.flatnonzero(edges.take(edges.searchsorted(opposites), mode="clip") != opposites)
    leaving = np.empty(count, int)
    leaving[starts] = np.arange(len(starts))
    leaving[starts[outline]] = outline

    places, offsets = np.empty(sizes.sum(), int), np.cumsum(sizes) - sizes
    walking, place = np.arange(len(sizes)), leaving[starts[3 * firsts]]
    for step in range(sizes.max()):
        goes_on = sizes[walking] > step
        walking, place = walking[goes_on], place[goes_on]
        places[offsets[walking] + step] = place
        place = leaving[ends[place]]

    # Each walk must have taken every edge of the outline once, and no other.
    is_wrong = np.bincount(places, minlength=len(starts)) != np.bincount(outline, minlength=len(starts))
    for values in at_corners:
        is_wrong |= _differs(values.reshape(len(starts), -1), leaving[starts])
    for values in at_triangles:
        is_wrong |= _differs(values.reshape(len(triangles), -1), firsts[face]).repeat(3)
    is_split = np.isin(face, corner_face[is_wrong])
    if (is_split & continues).any():
        return rejoined(triangles, continues & ~is_split, (), [])
    # A triangle with a repeated point has no outline.
    places[offsets[sizes == 3, None] + [0, 1, 2]] = 3 * firsts[sizes == 3, None] + [0, 1, 2]
    return Faces(sizes, places, firsts)


def _differs(rows: Array, others: Array) -> Array:
    return np.asarray((rows != rows[others]).any(axis=1) & (others != np.arange(len(rows))))
