"""What the geometry nodes that run on the device share. To them, geometry is a dict of Values."""

import math
from typing import Any, TypeAlias

import numpy as np
import warp as wp

from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import ANY, GEOMETRY, Type, element_named
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import outline
from kernelgraph_nodes.geometry.meshes import PER_POINT, Bundle, check_counts, check_triangles

Attributes: TypeAlias = dict[str, Value]

NO_TRIANGLES = Value(GEOMETRY["triangles"], np.zeros((0, 3), np.int32))


def outlines(geometry: Attributes) -> Bundle:
    return {name: outline(value.layout) for name, value in geometry.items()}


def as_attribute(name: str, values: Value, layout: tuple[int, ...]) -> Value:
    """With the type that a bundle gives to an array of this name, dtype and shape."""
    if name == "points" and values.dtype == float:
        return values.viewed(Type("any", 1), layout)
    usual = GEOMETRY.get(name)
    fits = usual and (values.dtype, layout[1:]) == (usual.element.dtype, usual.element.shape)
    return values.viewed(usual if usual and fits else ANY, layout)


def as_numbers(values: Value, *layout: int) -> Value:
    """With each component as an element of its own."""
    return values.viewed(Type(str(element_named(values.dtype)), len(layout)), layout)


def points_of(geometry: Attributes, port: str = "geometry") -> Value:
    """As `vec3[]`, or as `vec3d[]` if they are doubles."""
    with prefixed(f"input '{port}'"):
        if "points" not in geometry:
            raise InputError(f"the bundle has no attribute 'points'{suggest('points', geometry) or '; it is empty'}")
        with prefixed("attribute 'points'"):
            return geometry["points"].cast(Type("vec3d" if geometry["points"].dtype == float else "vec3", 1))


def check_corners(points: Value, triangles: Value) -> None:
    """On the host, so that it holds in unchecked runs too. Playback repeats it only when the triangles change."""
    try:
        triangles.check(PortSpec(ANY, min=0, max=points.shape[0] - 1))
    except InputError:
        check_triangles(outline(points.shape), triangles.array)  # which has the better words
        raise


def checked(geometry: Attributes, port: str) -> Attributes:
    """With its usual attributes in their types and of the right lengths, and no index out of range."""
    typed = {"points": (points := points_of(geometry, port))}
    with prefixed(f"input '{port}'"):
        for name in (name for name in ("triangles", "lines", *PER_POINT) if name in geometry):
            with prefixed(f"attribute '{name}'"):
                typed[name] = geometry[name].cast(GEOMETRY.get(name, Type("vec2i", 1)))
        check_corners(points, typed.get("triangles", NO_TRIANGLES))
        if "lines" in typed:
            with prefixed(f"there are {points.shape[0]} points, but in 'lines'"):
                typed["lines"].check(PortSpec(ANY, min=0, max=points.shape[0] - 1))
        check_counts(outlines(typed))
    return geometry | typed


def repeated(kernels: Composer, one: Value, element: str, count: int) -> Value:
    return kernels.map("inputs.one", {"i": count}, (), element, one=one.cast(Type(element)))


def at_corners(kernels: Composer, values: Value, rows: tuple[int, ...], count: int, row: str, **inputs: Value) -> Value:
    """For each corner `i` of `count` triangles, the row that some code names. `rows` is the values' shape as a list."""
    table = as_numbers(values, rows[0], width := math.prod(rows[1:]))
    return kernels.map(f"inputs.x[{row}, j]", {"i": 3 * count, "j": width}, (), table.type.name, x=table, **inputs)


def direction(v: Any) -> wp.vec3:
    """Of length 1. A vector with no direction points up."""
    if wp.length_sq(v) == type(v[0])(0.0):
        return wp.vec3(0.0, 1.0, 0.0)
    return wp.vec3(v / wp.length(v))


def unit_rotation(q: wp.quat) -> wp.quat:
    """One of length zero is no rotation."""
    if wp.length_sq(q) == 0.0:
        return wp.quat_identity()
    return q / wp.length(q)


def turning(a: wp.vec3, b: wp.vec3) -> wp.quat:
    """The least rotation from one unit vector to another."""
    middle = a + b
    if wp.length_sq(middle) < 1e-10:
        axis = wp.normalize(wp.cross(a, wp.where(wp.abs(a[2]) < 0.7, wp.vec3(0.0, 0.0, 1.0), wp.vec3(1.0, 0.0, 0.0))))
        return wp.quat(axis[0], axis[1], axis[2], 0.0)
    half = wp.normalize(middle)
    sines = wp.cross(a, half)
    return wp.quat(sines[0], sines[1], sines[2], wp.dot(a, half))


def point_normals(kernels: Composer, points: Value, triangles: Value) -> Value:
    """The triangles must have been checked."""
    body = """
        corners = inputs.triangles[i]
        first = inputs.points[corners[0]]
        area = wp.vec3d(wp.cross(inputs.points[corners[1]] - first, inputs.points[corners[2]] - first))
        for corner in range(3):
            wp.atomic_add(outputs.sums, corners[corner], area)
    """
    outputs = {"sums": Output("vec3d", points.shape)}
    sums = kernels.launch(body, {"i": triangles.shape[0]}, outputs, points=points, triangles=triangles)
    return kernels.map("direction(inputs.sums[i])", {"i": points.shape[0]}, [direction], "vec3", **sums)
