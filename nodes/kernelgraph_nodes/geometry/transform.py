"""Scaling, rotating and moving geometry."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import warp as wp

from kernelgraph import Port
from kernelgraph.formats.parts import domain
from kernelgraph.model import instances
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import INT, Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer, Helpers, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.geometry.composing import (
    Attributes,
    as_attribute,
    at_corners,
    direction,
    outlines,
    points_of,
    unit_rotation,
)
from kernelgraph_nodes.geometry.meshes import Instanced, Made, listed

_Translation = Annotated[wp.vec3d, Port("How far to move it.", soft_min=-5, soft_max=5, handle="point")]
_Rotation = Annotated[
    wp.vec3d, Port("Degrees about X, then Y, then Z.", soft_min=-180, soft_max=180, handle="rotation")
]
_Scale = Annotated[wp.vec3d, Port("A factor for each axis.", soft_min=0, soft_max=5, handle="scale")]
_ADVICE = "transpose a matrix that has its translation there, as USD's do"
_NO_SHIFT = Value(Type("vec3"), np.zeros(3, np.float32))
_IDENTITY = Value(Type("mat44d"), np.eye(4))
_PARTS = {"linear": "mat33d", "shift": "vec3d", "facing": "mat33d", "mirrors": "int"}
# Normals are turned by the cofactors which, unlike the inverse, exist for a scale of 0 too.
_FIND_PARTS = f"""
    m, scale = inputs.matrix, inputs.scale
    is_affine = m[3] == wp.vec4d(0.0, 0.0, 0.0, 1.0)
    assert is_affine, "input 'matrix': its last row must be 0, 0, 0, 1; {_ADVICE}"
    last = wp.mat33d(m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2], m[2, 0], m[2, 1], m[2, 2])
    linear = last @ (about_axes(inputs.rotation) @ wp.diag(scale))
    mirrors = wp.determinant(last) * scale[0] * scale[1] * scale[2] < wp.float64(0.0)
    axes = wp.transpose(linear)
    cofactors = wp.matrix_from_cols(wp.cross(axes[1], axes[2]), wp.cross(axes[2], axes[0]), wp.cross(axes[0], axes[1]))
    outputs.linear[only] = linear
    outputs.shift[only] = last @ inputs.translation + wp.vec3d(m[0, 3], m[1, 3], m[2, 3])
    outputs.facing[only] = wp.where(mirrors, -cofactors, cofactors)
    outputs.mirrors[only] = int(mirrors)
"""


def about_axes(degrees: wp.vec3d) -> wp.mat33d:
    """The rotation about X, then Y, then Z."""
    x, y, z = wp.radians(degrees[0]), wp.radians(degrees[1]), wp.radians(degrees[2])
    zero, one = wp.float64(0.0), wp.float64(1.0)
    about_x = wp.mat33d(one, zero, zero, zero, wp.cos(x), -wp.sin(x), zero, wp.sin(x), wp.cos(x))
    about_y = wp.mat33d(wp.cos(y), zero, wp.sin(y), zero, one, zero, -wp.sin(y), zero, wp.cos(y))
    about_z = wp.mat33d(wp.cos(z), -wp.sin(z), zero, wp.sin(z), wp.cos(z), zero, zero, zero, one)
    return about_z @ (about_y @ about_x)


def rotation_in(linear: wp.mat33) -> wp.quat:
    """That which takes X where the matrix does, and Y as near as it can."""
    axes = wp.transpose(linear)
    x = direction(axes[0])
    z = direction(wp.cross(x, axes[1]))
    return wp.quat_from_matrix(wp.matrix_from_cols(x, wp.cross(z, x), z))


def _is_projective(matrix: Array) -> bool:
    return bool(matrix[3].tolist() != [0, 0, 0, 1])


def _has_no_mirror(x: Array) -> bool:
    """Of a scale or a matrix."""
    with np.errstate(all="ignore"):
        return bool((np.linalg.det(x[:3, :3].astype(float)) if x.ndim == 2 else x.prod(dtype=float)) >= 0)


def _moved(kernels: Composer, x: Value, linear: Value, shift: Value) -> Value:
    element, matrix = ("vec3d", "mat33d") if x.dtype == float else ("vec3", "mat33")
    singles = {"linear": linear.cast(Type(matrix)), "shift": shift.cast(Type(element))}
    return kernels.map("inputs.linear @ inputs.x[i] + inputs.shift", {"i": x.shape[0]}, (), element, x=x, **singles)


def _followed_by(kernels: Composer, matrix: Value, parts: dict[str, Value]) -> Value:
    rows = ", ".join(f"wp.vec4d(a[{k}, 0], a[{k}, 1], a[{k}, 2], b[{k}])" for k in range(3))
    body = f"""
        a, b = inputs.linear[0], inputs.shift[0]
        wp.matrix_from_rows({rows}, wp.vec4d(0.0, 0.0, 0.0, 1.0)) @ inputs.matrix
    """
    first = matrix.cast(Type("mat44d"))
    return kernels.map(body, {}, (), "mat44d", matrix=first, linear=parts["linear"], shift=parts["shift"])


def _turned_over(kernels: Composer, geometry: Attributes, mirrors: Value) -> Attributes:
    """The triangles and the values at their corners, with each triangle's corners in reverse if it `mirrors`."""
    shapes, count, turned = outlines(geometry), geometry["triangles"].shape[0], {}
    for name, values in geometry.items():
        if name == "triangles" or domain(name, shapes) == "corners":
            rows = (3 * count,) if name == "triangles" else listed(name, shapes).shape
            row = "i + inputs.mirrors * (2 - 2 * (i % 3))"
            turned[name] = as_attribute(
                name, at_corners(kernels, values, rows, count, row, mirrors=mirrors), values.layout
            )
    return turned


@composite("geometry.transform", synonyms=["move", "translate", "rotate", "scale"])
def transform(
    kernels: Composer,
    /,
    geometry: Instanced,
    translation: _Translation = (0.0, 0.0, 0.0),
    rotation: _Rotation = (0, 0, 0),
    scale: _Scale = (1.0, 1.0, 1.0),
    matrix: Annotated[wp.mat44d, Port("Applied last. Its last column is a translation.", handle="matrix")] = None,
) -> Made:
    """Scale, rotate and then move geometry, about the origin.

    Points, normals, velocities and `orientations` change. A mirror image also has its triangles turned over, so that
    they face out. Points that are doubles stay so, and copies stay instances.
    """
    if matrix.is_known_to_pass(_is_projective):
        raise InputError(f"input 'matrix': its last row must be 0, 0, 0, 1, not {matrix.array[3].tolist()}; {_ADVICE}")
    outputs = {name: Output(element, ()) for name, element in _PARTS.items()}
    given = {"translation": translation, "rotation": rotation, "scale": scale, "matrix": matrix}
    parts = kernels.launch(_FIND_PARTS, {}, outputs, [about_axes], **given)

    geometry, sets = instances.split(geometry)
    sets = [replace(copies, matrix=_followed_by(kernels, copies.matrix or _IDENTITY, parts)) for copies in sets]
    if sets and not geometry:
        return instances.joined({}, sets)
    points = points_of(geometry)
    changed = {
        "points": as_attribute("points", _moved(kernels, points, parts["linear"], parts["shift"]), points.layout)
    }
    if "velocities" in geometry:
        changed["velocities"] = _moved(kernels, geometry["velocities"], parts["linear"], _NO_SHIFT)
    if normals := geometry.get("normals"):
        body, facing = "direction(inputs.facing @ inputs.x[i])", parts["facing"].cast(Type("mat33"))
        changed["normals"] = kernels.map(body, {"i": normals.shape[0]}, [direction], "vec3", x=normals, facing=facing)
    if (turns := geometry.get("orientations")) and turns.layout == (points.shape[0], 4):
        body = "rotation_in(inputs.linear) * unit_rotation(inputs.x[i])"
        x, linear = turns.cast(Type("quat", 1)), parts["linear"].cast(Type("mat33"))
        uses: Helpers = [rotation_in, direction, unit_rotation]
        changed["orientations"] = kernels.map(body, {"i": points.shape[0]}, uses, "quat", x=x, linear=linear)
    if "triangles" in geometry and not all(x.is_known_to_pass(_has_no_mirror) for x in (scale, matrix)):
        changed |= _turned_over(kernels, geometry, parts["mirrors"].cast(INT))
    return instances.joined(geometry | changed, sets)
