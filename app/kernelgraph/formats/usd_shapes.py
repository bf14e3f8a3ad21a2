"""USD's built-in shapes, as triangles. All but the plane are closed, and reach their exact extents."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelgraph.formats.parts import Part
from kernelgraph.model.values import Array

KINDS = ("Cube", "Plane", "Sphere", "Cylinder", "Cylinder_1", "Cone", "Capsule", "Capsule_1")

_SIDES = 32  # around the axis
_CUBE_FACES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
_HALVES = [0, 1, 2, 0, 2, 3]  # of a quadrilateral


def shape(kind: str, get: Callable[[str], Any]) -> Part:
    """`get` gives the value of one of the prim's attributes."""
    if kind == "Cube":
        corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * abs(get("size"))
        return Part(corners.astype(np.float32), _CUBE_FACES[:, _HALVES].reshape(-1, 3))
    axis = "Z" if kind == "Sphere" else get("axis")
    if kind == "Plane":  # the width lies along X, or along Z if X is the axis
        sizes = [get("width"), get("length"), 0] if axis == "Z" else [get("length"), get("width"), 0]
        points = np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]]) * np.abs(sizes) / 2
        triangles = np.reshape(_HALVES, (2, 3))
    else:
        points, triangles = _revolved(_profile(kind, get))
    return Part(np.roll(points, "ZXY".index(axis), axis=1).astype(np.float32), triangles)


def _profile(kind: str, get: Callable[[str], Any]) -> Array:
    """The radius and the height of each ring, from the bottom up. The first and the last lie on the axis."""
    bottom, top = (abs(get(f"radius{end}" if kind.endswith("_1") else "radius")) for end in ("Bottom", "Top"))
    half = 0 if kind == "Sphere" else abs(get("height")) / 2
    if kind == "Cone":
        return np.array([[0, -half], [bottom, -half], [0, half]])
    if kind.startswith("Cylinder"):
        return np.array([[0, -half], [bottom, -half], [top, half], [0, half]])
    # Two spheres, and the cone that touches both.
    touch = np.arcsin(np.clip((bottom - top) / (2 * half or 1e-30), -1, 1))
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, _SIDES // 2 + 1)
    caps = [
        (bottom, -half, [*latitudes[latitudes < touch], touch]),
        (top, half, [touch, *latitudes[latitudes > touch]]),
    ]
    return np.vstack([r * np.column_stack([np.cos(at), np.sin(at)]).round(15) + [0, z] for r, z, at in caps])


def _revolved(profile: Array) -> tuple[Array, Array]:
    """About Z."""
    rings = profile[(profile[:, 0] > 0) & np.diff(profile, axis=0, prepend=np.nan).any(axis=1)]
    angles = np.arange(_SIDES) * (2 * np.pi / _SIDES)
    circle = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]).round(15)
    sides = (rings[:, :1, None] * circle + rings[:, 1:, None] * [0, 0, 1]).reshape(-1, 3)
    points = np.vstack([[0, 0, profile[0, 1]], sides, [0, 0, profile[-1, 1]]])
    # Each pole is a ring whose points are all one, which leaves one triangle of each quadrilateral.
    grid = np.arange(1 - _SIDES, len(sides) + _SIDES + 1).clip(0, len(points) - 1).reshape(-1, _SIDES)
    following = np.roll(grid, -1, axis=1)
    triangles = np.stack([grid[:-1], following[:-1], following[1:], grid[1:]], axis=2)[..., _HALVES].reshape(-1, 3)
    return points, triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
