"""What the geometry and spatial nodes share: the geometry ports, and sums over a mesh's triangles."""

from typing import Annotated, Any, TypeAlias

import numpy as np

from kernelgraph import Port
from kernelgraph.formats.parts import domain
from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.types import GEOMETRY, Type
from kernelgraph.model.values import Array, stray_index, to_array

PER_POINT = ("normals", "velocities", "colors", "radii")

Bundle: TypeAlias = dict[str, Any]
Made = Annotated[Bundle, Port(name="geometry")]


def geometry_port(doc: str, *needed: str, instances: bool = False) -> Port:
    """Its usual attributes arrive in their usual types, and those that are not `needed` may be missing.

    The points are not listed, since that would round doubles. `points_of` checks them.
    """
    listed = ("triangles", *PER_POINT)
    attributes = {name: {"type": str(GEOMETRY[name]), "optional": name not in needed} for name in listed}
    return Port(doc, attributes=attributes, instances=instances)


Geometry = Annotated[Bundle, geometry_port("A mesh or particles.")]
Instanced = Annotated[Bundle, geometry_port("A mesh, particles or copies.", instances=True)]
Mesh = Annotated[Bundle, geometry_port("A triangle mesh.", "triangles")]


def points_of(geometry: Bundle, port: str = "geometry") -> Array:
    """As `vec3[]`, or as `vec3d[]` if they are doubles."""
    with prefixed(f"input '{port}'"):
        if "points" not in geometry:
            raise InputError(f"the bundle has no attribute 'points'{suggest('points', geometry) or '; it is empty'}")
        with prefixed("attribute 'points'"):
            return to_array(geometry["points"], Type("vec3d" if geometry["points"].dtype == float else "vec3", 1))


def unit(vectors: Array) -> Array:
    """Vectors of length 1. Those with no direction point up."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled = (vectors / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32)
    scaled[lengths == 0] = 0, 1, 0
    return scaled


def check_triangles(points: Array, triangles: Array) -> None:
    if (wrong := stray_index(triangles, len(points))) is not None:
        raise InputError(f"a triangle uses point {wrong}, but there are {len(points)} points, counted from 0")


def check_counts(geometry: Bundle) -> None:
    """Before its attributes are rearranged, which would hide a wrong length."""
    count = len(geometry["points"])
    for name in PER_POINT:
        if name in geometry and len(geometry[name]) != count:
            raise InputError(f"there are {count} points but {len(geometry[name])} {name}; set {name} again")


def listed(name: str, geometry: Bundle) -> Array:
    """With one row for each value, even if those at corners are kept by triangle."""
    values: Array = geometry[name]
    is_by_triangle = domain(name, geometry) == "corners" and len(values) == len(geometry["triangles"])
    return values.reshape(3 * len(values), *values.shape[2:]) if is_by_triangle else values


def area_vectors(points: Array, triangles: Array) -> Array:
    """Each triangle's normal, twice as long as its area."""
    check_triangles(points, triangles)
    a, b, c = (points.take(corner, axis=0) for corner in triangles.T)
    return np.cross(b - a, c - a)


# Each of these takes the gradient of a function's result to that of its first argument.


def unit_back(gradient: Array, vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    inverses = np.divide(1, lengths, np.zeros_like(lengths), where=lengths > 0)
    directions = vectors * inverses
    return np.asarray((gradient - directions * np.vecdot(directions, gradient)[:, None]) * inverses)


def area_vectors_back(gradient: Array, points: Array, triangles: Array) -> Array:
    corners, sums = points[triangles], np.zeros(points.shape)
    opposite_edges = np.roll(corners, -1, axis=1) - np.roll(corners, 1, axis=1)
    np.add.at(sums, triangles, np.cross(opposite_edges, gradient[:, None]))
    return sums
