"""Which triangles of a mesh must be turned over for its solids to face outwards."""

import numpy as np
from numpy.typing import NDArray

from kernelgraph.model.values import Array

_WELD = 1e-6  # of the mesh's size: points on a seam that are as near as this are one
_SMALL_HOLES = 0.1  # the most net area that holes may have, as a share of the whole
_PROBES = 8  # points of a shell that must all be inside another, for it to count as a cavity


class Shells:
    """The closed surfaces of a mesh, numbered from 1. Shell 0 is all the rest, taken as one surface."""

    def __init__(self, points: Array, triangles: Array) -> None:
        self.triangles = triangles
        self.shell, self.is_contrary = _closed_surfaces(points, triangles)
        self.members = np.split(np.argsort(self.shell, kind="stable"), np.cumsum(np.bincount(self.shell))[:-1])

    def inward(self, points: Array, allow_holes: bool) -> NDArray[np.bool_]:
        """Which triangles to turn over.

        A cavity rightly faces inwards, so it is turned only with the shell around it.
        """
        if len(self.members) == 1 and not allow_holes:
            return self.is_contrary
        columns = points.T.astype(float, order="C")
        columns -= columns.mean(axis=1, keepdims=True)
        a, b, c = (columns.take(corner, axis=1) for corner in self.triangles.T)
        a[:, self.is_contrary], b[:, self.is_contrary] = b[:, self.is_contrary], a[:, self.is_contrary]
        volumes = np.bincount(self.shell, _triple(a, b, c))
        if (volumes >= 0).all():
            return self.is_contrary
        corners = np.stack([a.T, b.T, c.T], axis=1)
        is_turned = volumes < 0
        is_turned[0] = allow_holes and _is_nearly_closed_and_inward(corners[self.members[0]])
        shells = [corners[members] for members in self.members]
        lower = np.array([shell.min(axis=(0, 1), initial=np.inf) for shell in shells])
        upper = np.array([shell.max(axis=(0, 1), initial=-np.inf) for shell in shells])
        is_outermost = np.arange(len(shells)) == 0
        for k in np.argsort(-abs(volumes[1:])) + 1:
            around = np.flatnonzero(is_outermost & (lower <= lower[k]).all(axis=1) & (upper >= upper[k]).all(axis=1))
            outer = next((other for other in around if _contains(shells[other], shells[k])), k)
            is_outermost[k], is_turned[k] = outer == k, is_turned[outer]
        result: NDArray[np.bool_] = self.is_contrary ^ is_turned[self.shell]
        return result


def _closed_surfaces(points: Array, triangles: Array) -> tuple[Array, NDArray[np.bool_]]:
    """Each triangle's shell, and whether it is wound against most of that shell."""
    count = len(triangles)
    edges, faces, is_forward = _edges(triangles)
    if (seam := edges[_occurs_oddly(edges)]).size:  # an STL file is all seams
        ends = np.unique(np.concatenate([seam >> 32, seam & 0xFFFFFFFF]))
        places = points[ends].astype(float)
        cells = np.round((places - places.min(axis=0)) / (np.ptp(places, axis=0).max() * _WELD or 1) + 0.1)
        _, first, same = np.unique(cells.astype(int) @ [1, 1 << 20, 1 << 40], return_index=True, return_inverse=True)
        welded = np.arange(len(points))
        welded[ends] = ends[first][same]
        edges, faces, is_forward = _edges(welded[triangles])

    # Each triangle has a node for each of its sides. Two that are alone on an edge join their sides in pairs.
    starts = np.flatnonzero(np.diff(edges, prepend=-1))
    pairs = starts[np.diff(starts, append=len(edges)) == 2]
    one, other = faces[pairs], faces[pairs + 1] + count * (is_forward[pairs] == is_forward[pairs + 1])
    links = np.concatenate([one, one + count]), np.concatenate([other, (other + count) % (2 * count)])
    sides = _components(links, 2 * count)
    front, back = sides[:count], sides[count:]
    surface, votes = np.minimum(front, back), np.bincount(front, minlength=2 * count)

    is_closed = np.zeros(2 * count, bool)
    is_closed[surface[faces]] = True
    is_closed[surface[front == back]] = False
    rims = np.sort(surface[faces].astype(np.int64) << 32 | np.cumsum(np.diff(edges, prepend=-1) > 0))
    is_closed[rims[_occurs_oddly(rims)] >> 32] = False
    is_contrary = (votes[front] < votes[back]) | ((votes[front] == votes[back]) & (front > back))
    return (np.cumsum(is_closed) * is_closed)[surface], is_contrary & is_closed[surface]


def _components(links: tuple[Array, Array], count: int) -> Array:
    """A label for each node's part of the graph. An exported script has a version that needs no SciPy."""
    from scipy.sparse import coo_array, csgraph  # here, since it is slow to import

    return np.asarray(
        csgraph.connected_components(coo_array((np.ones(len(links[0])), links), (count, count)), False)[1]
    )


def _edges(triangles: Array) -> tuple[Array, Array, Array]:
    """Every side of every triangle that has three corners, in order: its key, its triangle and its direction."""
    starts, ends = triangles.astype(np.int64), np.roll(triangles, -1, axis=1)
    faces = np.flatnonzero((starts != ends).all(axis=1))
    starts, ends = starts[faces].ravel(), ends[faces].ravel()
    keys = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
    order = np.argsort(keys)
    return keys[order], faces[order // 3], (starts < ends)[order]


def _occurs_oddly(ordered: Array) -> Array:
    """Where each run of an odd number of equal keys starts."""
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    return starts.compress(np.diff(starts, append=len(ordered)) % 2 == 1)


def _triple(a: Array, b: Array, c: Array) -> Array:
    """The scalar triple product. The first axis holds x, y and z."""
    return np.asarray(sum(a[k] * (b[k - 2] * c[k - 1] - b[k - 1] * c[k - 2]) for k in range(3)))


def _is_nearly_closed_and_inward(corners: Array) -> bool:
    if not corners.size:
        return False
    a, b, c = (corners - corners.mean(axis=(0, 1))).transpose(1, 2, 0)
    areas = np.cross(b - a, c - a, axis=0)
    has_small_holes = np.linalg.norm(areas.sum(axis=1)) < _SMALL_HOLES * np.linalg.norm(areas, axis=0).sum()
    return bool(has_small_holes and _triple(a, b, c).sum() < 0)


def _contains(outer: Array, inner: Array) -> bool:
    """Whether `inner` is inside `outer`, by the winding numbers at the centres of a few of its triangles."""
    for probe in inner[:: -(-len(inner) // _PROBES)].mean(axis=1):
        a, b, c = rays = (outer - probe).transpose(1, 2, 0)
        p, q, r = np.linalg.norm(rays, axis=1)
        spread = p * q * r + (a * b).sum(axis=0) * r + (b * c).sum(axis=0) * p + (c * a).sum(axis=0) * q
        if abs(np.arctan2(_triple(a, b, c), spread).sum()) < np.pi:
            return False
    return True
