"""Copies of a shape, which stay instances until a node needs their points."""

import functools
import math
from typing import Annotated

import warp as wp

from kernelgraph import Port
from kernelgraph.formats.parts import domain
from kernelgraph.model import instances
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.instances import PLACING, Copies
from kernelgraph.model.limits import check_memory
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.types import ELEMENTS, Type
from kernelgraph.runtime.composites import Composer, Helpers, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.geometry.composing import (
    Attributes,
    as_attribute,
    as_numbers,
    checked,
    direction,
    outlines,
    points_of,
    repeated,
    turning,
    unit_rotation,
)
from kernelgraph_nodes.geometry.merge import merged
from kernelgraph_nodes.geometry.meshes import Bundle, Instanced, Made, geometry_port, listed

_ELEMENTS = {"orientations": ("quat",), "scales": ("float", "vec3"), "colors": ("color3",), "velocities": ("vec3",)}
_NOT_COPIED = ("normals", "radii", "uvs")  # the shape keeps its own


def turned_normal(linear: wp.mat33, normal: wp.vec3) -> wp.vec3:
    """By the cofactors which, unlike the inverse, exist for a scale of 0 too."""
    a = wp.transpose(linear)
    turned = wp.cross(a[1], a[2]) * normal[0] + wp.cross(a[2], a[0]) * normal[1] + wp.cross(a[0], a[1]) * normal[2]
    return direction(wp.where(wp.determinant(linear) < 0.0, -turned, turned))


def _one_each(kernels: Composer, name: str, values: Value, count: int) -> Value:
    """In one of the attribute's types. A single value goes to every copy."""
    is_single = values.type.is_numeric and not values.type.rank
    for element in _ELEMENTS[name]:
        if values.layout == (count, *ELEMENTS[element].shape) and not is_single:
            return values.cast(Type(element, 1))
    for element in _ELEMENTS[name]:
        if values.layout in ((shape := ELEMENTS[element].shape), (1, *shape)):
            return repeated(kernels, values, element, count)
    raise InputError(
        f"there are {count} points, but '{name}' has shape {values.layout}; "
        f"give one {' or '.join(_ELEMENTS[name])} for each point, or one for all"
    )


def _for_each_copy(kernels: Composer, points: Attributes, port: str) -> Attributes:
    positions = points_of(points, port)
    shapes = outlines(points | {"points": positions})
    each = {name: x for name, x in points.items() if name not in _NOT_COPIED and domain(name, shapes) == "points"}
    with prefixed(f"input '{port}'"):
        each |= {
            name: _one_each(kernels, name, x, positions.shape[0]) for name, x in points.items() if name in _ELEMENTS
        }
    return each | {"points": positions}


@composite("geometry.copy_to_points", title="Copy to Points", synonyms=["instance", "clone", "replicate", "stamp"])
def copy_to_points(
    kernels: Composer,
    /,
    shape: Annotated[Bundle, geometry_port("What to copy. Its origin goes to each point.")],
    points: Annotated[Bundle, Port("Geometry, with a point for each copy.")],
    align: Annotated[bool, Port("Also turn each copy so that its Y axis follows the point's normal.")] = False,
) -> Made:
    """A copy of a shape on each point, which takes no more memory than the points and one shape.

    The points' `scales` (`float` or `vec3`) and `orientations` (`quat`) size and turn the copies, and their
    `velocities` add to the shape's. Their `colors` and other attributes replace the shape's, except for `normals`,
    `radii` and `uvs`. Transform, Merge, the viewer, a render and USD keep the copies as instances. Any other node,
    such as a kernel, gets real points and triangles.
    """
    shape, each = checked(shape, "shape"), _for_each_copy(kernels, points, "points")
    if int(align):
        if "normals" not in points or points["normals"].layout != each["points"].layout:
            raise InputError("input 'align' needs a normal for each point; add Normals or Set Attribute before it")
        own = {"own": each["orientations"]} if "orientations" in each else {}
        body = "turning(wp.vec3(0.0, 1.0, 0.0), direction(inputs.x[i]))" + " * unit_rotation(inputs.own[i])" * len(own)
        normals = points["normals"].cast(Type("vec3", 1))
        uses: Helpers = [direction, turning, unit_rotation]
        each["orientations"] = kernels.map(body, {"i": normals.shape[0]}, uses, "quat", x=normals, **own)
    kept = {name: x for name, x in shape.items() if name not in each or name in ("points", "velocities")}
    return instances.joined({}, [Copies(kept, each)])


def _frames(kernels: Composer, each: Attributes, matrix: Value | None, element: str) -> dict[str, Value]:
    """Each copy's linear map, its position and its velocity."""
    given = {name: each[name] for name in (*PLACING, "velocities") if name in each}
    lines = ["linear = wp.identity(3, float)", f"shift = wp.{element}(inputs.points[i])"]
    if "orientations" in each:
        lines[0] = "linear = wp.quat_to_matrix(unit_rotation(inputs.orientations[i]))"
    lines[0] += " @ wp.diag(wp.vec3(inputs.scales[i]))" * ("scales" in each)
    lines.append("velocity = " + ("inputs.velocities[i]" if "velocities" in each else "wp.vec3()"))
    if matrix:
        given["matrix"] = matrix.cast(Type("mat44d"))
        lines += [
            "m = inputs.matrix",
            "last = wp.mat33d(m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2], m[2, 0], m[2, 1], m[2, 2])",
            f"shift = wp.{element}(last @ wp.vec3d(shift) + wp.vec3d(m[0, 3], m[1, 3], m[2, 3]))",
            "linear = wp.mat33(last) @ linear",
            "velocity = wp.mat33(last) @ velocity",
        ]
    elements, count = {"linear": "mat33", "shift": element, "velocity": "vec3"}, each["points"].shape[0]
    lines += [f"outputs.{name}[i] = {name}" for name in elements]
    outputs = {name: Output(kind, (count,)) for name, kind in elements.items()}
    return kernels.launch("\n".join(lines), {"i": count}, outputs, [unit_rotation], **given)


def _expanded(kernels: Composer, copies: Copies[Value]) -> Attributes:
    shape, each = checked(copies.shape, "geometry"), _for_each_copy(kernels, copies.each, "geometry")
    shapes, count, size = outlines(shape), each["points"].shape[0], shape["points"].shape[0]
    what = f"making real points of {count:,} copies of {size:,} points"
    numbers = sum(x.size for x in shapes.values()) + size * sum(math.prod(x.layout[1:]) for x in each.values())
    check_memory(4 * count * numbers, what)
    if count * max(x.size for x in shapes.values()) > LARGEST:
        raise InputError(f"{what} would pass the largest size of an array; use fewer, or work on them before copying")
    element = "vec3d" if float in (shape["points"].dtype, each["points"].dtype) else "vec3"
    frames = _frames(kernels, each, copies.matrix, element)
    linear, threads = frames["linear"], {"i": count, "j": size}
    matrix = "wp.mat33d(inputs.linear[i])" if element == "vec3d" else "inputs.linear[i]"
    transformed = {
        "points": (element, f"{matrix} @ wp.{element}(inputs.x[j]) + inputs.shift[i]"),
        "normals": ("vec3", "turned_normal(inputs.linear[i], inputs.x[j])"),
        "velocities": ("vec3", "inputs.linear[i] @ inputs.x[j] + inputs.velocity[i]"),
        "radii": ("float", "wp.cbrt(wp.abs(wp.determinant(inputs.linear[i]))) * inputs.x[j]"),
    }
    # A mirror image has each triangle's corners in reverse, so that it faces out.
    corner = "wp.where(wp.determinant(inputs.linear[i]) < 0.0, j + 2 - 2 * (j % 3), j)"
    made = {}
    for name, x in shape.items():
        if not (owner := domain(name, shapes)):
            made[name] = x
            continue
        if name in transformed:
            kind, body = transformed[name]
            result = kernels.map(body, threads, [turned_normal, direction], kind, x=x, **frames)
        else:
            rows = (shapes[name].size,) if name in ("triangles", "lines") else listed(name, shapes).shape
            table = as_numbers(x, rows[0], width := math.prod(rows[1:]))
            body = f"inputs.x[{corner if name == 'triangles' or owner == 'corners' else 'j'}, k]"
            body += " + i * inputs.size" * (name in ("triangles", "lines"))
            places = {"i": count, "j": rows[0], "k": width}
            result = kernels.map(body, places, (), table.type.name, x=table, linear=linear, size=size)
        made[name] = as_attribute(name, result, (count * x.layout[0], *x.layout[1:]))
    for name, x in (each | ({"velocities": frames["velocity"]} if "velocities" in each else {})).items():
        if name not in (*PLACING, *made):
            table = as_numbers(x, count, width := math.prod(x.layout[1:]))
            result = kernels.map("inputs.x[i, k]", threads | {"k": width}, (), table.type.name, x=table)
            made[name] = as_attribute(name, result, (count * size, *x.layout[1:]))
    return made


@composite(instances.REALIZE, title="Realize Copies", synonyms=["unpack", "instances", "flatten", "make real"])
def realize(kernels: Composer, /, geometry: Instanced) -> Made:
    """Turn the instances of Copy to Points into real points and triangles, one copy after another.

    Nodes that need real points do this by themselves. Use it before an Output node, or to write USD without instances.
    """
    own, sets = instances.split(geometry)
    pieces = [own] * ("points" in own or not sets) + [_expanded(kernels, copies) for copies in sets]
    return functools.reduce(functools.partial(merged, kernels), pieces)
