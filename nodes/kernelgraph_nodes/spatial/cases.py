"""The triangles that marching cubes puts in a cell, worked out for each way that its corners can be inside.

Corner `x + 2 y + 4 z` is inside if that bit of the case is set. Edge `3 * corner + axis` leaves that corner along that
axis.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from kernelgraph.model.types import Type
from kernelgraph.runtime.value import Value

_MOST_TRIANGLES = 5


def _faces() -> Iterator[list[int]]:
    """The corners of each, anticlockwise from outside the cell."""
    for axis in range(3):
        u, v, w = (1 << (axis + turn) % 3 for turn in (1, 2, 0))
        yield [0, v, u + v, u]
        yield [w, w + u, w + u + v, w + v]


def _edge(a: int, b: int) -> int:
    return 3 * min(a, b) + (a ^ b).bit_length() - 1


_SIDES = [[(a, b) for a, b in itertools.pairwise([*corners, corners[0]])] for corners in _faces()]
_ON_ONE_FACE = {pair for sides in _SIDES for pair in itertools.permutations([_edge(*side) for side in sides], 2)}


def _loops(case: int) -> Iterator[list[int]]:
    """The edges around each piece of surface, anticlockwise from outside.

    On a face, the surface cuts off each run of inside corners. That depends only on the face, so the cells on both
    sides of it agree, and the mesh has no cracks.
    """
    following = {}
    for sides in _SIDES:
        crossed = [(a, b) for a, b in sides if (case >> a ^ case >> b) & 1]
        for (a, b), leaving in itertools.pairwise([*crossed, *crossed[:1]]):
            if case >> b & 1:
                following[_edge(a, b)] = _edge(*leaving)
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _fan(loop: list[int]) -> list[tuple[int, int, int]]:
    """With no diagonal in a face, where the next cell could have it too."""
    turns = (loop[k:] + loop[:k] for k in range(len(loop)))
    apex, *rest = next(turn for turn in turns if not any((turn[0], edge) in _ON_ONE_FACE for edge in turn[2:-1]))
    return [(apex, *side) for side in itertools.pairwise(rest)]


@functools.cache
def tables() -> tuple[Value, Value]:
    """By case, how many triangles there are, and the edges of each."""
    counts, edges = np.zeros(256, np.int32), np.zeros((256, _MOST_TRIANGLES, 3), np.int32)
    for case in range(1, 255):
        triangles = [triangle for loop in _loops(case) for triangle in _fan(loop)]
        counts[case], edges[case, : len(triangles)] = len(triangles), triangles
    return Value(Type("int", 1), counts), Value(Type("vec3i", 2), edges)
