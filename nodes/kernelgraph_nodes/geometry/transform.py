"""Scaling, rotating and moving geometry."""

import math
from typing import Annotated

import numpy as np
import warp as wp

from kernelgraph import Port, node
from kernelgraph.formats.parts import by_triangle, domain
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Gradients
from kernelgraph_nodes.geometry.meshes import (
    Bundle,
    Geometry,
    Made,
    points_of,
    unit,
    unit_back,
)


def _turns(rotation: Array, slope_of: int | None = None) -> list[Array]:
    """The matrices that turn about X, Y and Z. One may be replaced by its derivative, per degree."""
    turns = []
    for axis, angle in enumerate(np.radians(rotation, dtype=float)):
        cos, sin = math.cos(angle), math.sin(angle)
        turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        if axis == slope_of:
            turn = np.array([[0, 0, 0], [0, -sin, -cos], [0, cos, -sin]]) * math.radians(1)
        turns.append(np.roll(turn, (axis, axis), (0, 1)))
    return turns


def _linear(turns: list[Array], scale: Array) -> Array:
    return np.asarray(turns[2] @ (turns[1] @ (turns[0] @ np.diag(scale).astype(float))))


def _cofactors(axes: Array) -> Array:
    """They turn normals. Unlike the inverse, they exist for a scale of 0 too."""
    return np.cross(axes[[1, 2, 0]], axes[[2, 0, 1]])


def _turned_over(geometry: Bundle, arrays: Bundle) -> Bundle:
    """Those of the arrays that have a value for each corner, with each triangle's corners in reverse."""
    at_corners = {name: array for name, array in arrays.items() if domain(name, geometry) == "corners"}
    return {name: by_triangle(a, geometry["triangles"])[:, ::-1].reshape(a.shape) for name, a in at_corners.items()}


def _transform_back(
    gradient: Bundle, _: Bundle, /, geometry: Bundle, translation: Array, rotation: Array, scale: Array, matrix: Array
) -> Gradients:
    linear, last = _linear(_turns(rotation), scale), matrix[:3, :3]
    axes, of_axes, attributes = (last @ linear).T, np.zeros((3, 3)), {}
    for name in gradient.keys() & {"points", "velocities"}:
        attributes[name] = gradient[name] @ axes.T
        of_axes += geometry[name].T.astype(float) @ gradient[name]
    if "normals" in gradient:
        side = -1 if np.linalg.det(axes) < 0 else 1
        of_turned = side * unit_back(gradient["normals"], side * geometry["normals"] @ _cofactors(axes))
        attributes["normals"] = of_turned @ _cofactors(axes).T
        of_cofactors, following, previous = geometry["normals"].T @ of_turned, [1, 2, 0], [2, 0, 1]
        of_axes += np.cross(axes[following], of_cofactors[previous]) + np.cross(of_cofactors[following], axes[previous])
    if np.linalg.det(axes) < 0:
        attributes |= _turned_over(geometry, gradient)
    of_shift = gradient["points"].sum(axis=0, dtype=float) if "points" in gradient else np.zeros(3)
    of_linear, of_matrix = last.T @ of_axes.T, np.zeros((4, 4))
    of_matrix[:3] = np.column_stack([of_axes.T @ linear.T + np.outer(of_shift, translation), of_shift])
    return {
        "geometry": attributes,
        "translation": of_shift @ last,
        "rotation": np.array([np.vdot(of_linear, _linear(_turns(rotation, axis), scale)) for axis in range(3)]),
        "scale": (of_linear * _linear(_turns(rotation), np.ones(3))).sum(axis=0),
        "matrix": of_matrix,
    }


@node("geometry.transform", host=True, synonyms=["move", "translate", "rotate", "scale"], backward=_transform_back)
def transform(
    geometry: Geometry,
    translation: Annotated[wp.vec3, Port("How far to move it.", soft_min=-5, soft_max=5)] = (0.0, 0.0, 0.0),
    rotation: Annotated[wp.vec3, Port("Degrees about X, then Y, then Z.", soft_min=-180, soft_max=180)] = (0, 0, 0),
    scale: Annotated[wp.vec3, Port("A factor for each axis.", soft_min=0, soft_max=5)] = (1.0, 1.0, 1.0),
    matrix: Annotated[wp.mat44, Port("Applied last. Its last column is a translation.")] = None,
) -> Made:
    """Scale, rotate and then move geometry, about the origin.

    Points, normals and velocities change. A mirror image also has its triangles turned over, so that they face out.
    Points that are doubles stay so.
    """
    if matrix[3].tolist() != [0, 0, 0, 1]:
        raise InputError(
            f"input 'matrix': its last row must be 0, 0, 0, 1, not {matrix[3].tolist()}; "
            "transpose a matrix that has its translation there, as USD's do"
        )
    points = points_of(geometry)
    exact = (matrix[:3, :3] @ _linear(_turns(rotation), scale)).T  # where X, Y and Z end up
    axes, shift = exact.astype(np.float32), matrix[:3, :3] @ translation.astype(points.dtype) + matrix[:3, 3]
    mirrors = np.linalg.det(axes) < 0

    changed = {"points": points @ exact.astype(points.dtype) + shift}
    if "velocities" in geometry:
        changed["velocities"] = geometry["velocities"] @ axes
    if "normals" in geometry:
        changed["normals"] = unit(geometry["normals"] @ (-_cofactors(axes) if mirrors else _cofactors(axes)))
    if mirrors and "triangles" in geometry:
        changed |= {"triangles": geometry["triangles"][:, ::-1]} | _turned_over(geometry, geometry)
    return geometry | changed
