"""Nodes that put arrays into geometry, take them out, and work out normals."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from kernelgraph import Port, group, node
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.types import GEOMETRY, Type
from kernelgraph.model.values import Array, to_array
from kernelgraph_nodes.array.axes import Gradients
from kernelgraph_nodes.geometry.meshes import (
    PER_POINT,
    Bundle,
    Made,
    Mesh,
    check_triangles,
    point_normals,
    point_normals_back,
    points_of,
)

AnyBundle = Annotated[Bundle, Port("Geometry, or any other bundle.")]
Name = Annotated[str, Port("points, triangles, normals, colors, velocities, radii, uvs, or a name of your own.")]


def _fitted(name: str, values: Any, count: int | None, is_double: bool = False) -> Array:
    """One of the usual attributes, as a list of its usual type. With a `count`, it has one value for each point."""
    kind, shape = Type("vec3d", 1) if is_double else GEOMETRY[name], np.shape(values)
    try:
        array = to_array(values, Type(kind.name, max(len(shape) - len(kind.element.shape), 0)))
    except InputError:
        each = "one number" if name == "radii" else "3 integers" if name == "triangles" else "3 numbers"
        got = f"{np.asarray(values).dtype} of shape {shape}"
        raise InputError(f"'{name}' is {kind}, so each of its values is {each}, but it was given {got}") from None
    if array.ndim != 1 + len(kind.element.shape):
        array = array.reshape(-1, *kind.element.shape)
    if count in (None, len(array)):
        return array
    if len(array) != 1:
        raise InputError(f"there are {count} points but {len(array)} {name}; give one for each point, or one for all")
    return array.repeat(count, axis=0)


def _fitted_back(gradient: Array | None, values: Any) -> Array:
    if gradient is None:
        return np.zeros_like(values)
    is_repeated = gradient.size != np.size(values)
    return np.reshape(gradient.sum(axis=0, dtype=float) if is_repeated else gradient, np.shape(values))


def _points_back(gradient: Bundle, result: Bundle, /, **inputs: Array) -> Gradients:
    return {name: _fitted_back(gradient.get(name), values) for name, values in inputs.items()}


@node("geometry.points", host=True, synonyms=["mesh", "point cloud"], backward=_points_back)
def points(
    points: Annotated[Array, Port("The positions.", type="vec3[]")],
    triangles: Annotated[Array, Port("Three point numbers each, anticlockwise.", type="vec3i[]", optional=True)],
    normals: Annotated[Array, Port("The way that each point faces.", type="vec3[]", optional=True)],
    colors: Annotated[Array, Port("The colour of each point.", type="color3[]", optional=True)],
    velocities: Annotated[Array, Port("The velocity of each point.", type="vec3[]", optional=True)],
    radii: Annotated[Array, Port("The radius of each point.", type="float[]", optional=True)],
) -> Made:
    """Geometry from arrays: particles or, with triangles, a mesh.

    Empty arrays are left out, and an array of one value gives it to every point.
    """
    check_triangles(points, triangles)
    given = {"normals": normals, "colors": colors, "velocities": velocities, "radii": radii}
    attributes = {name: _fitted(name, values, len(points)) for name, values in given.items() if len(values)}
    return {"points": points} | ({"triangles": triangles} if len(triangles) else {}) | attributes


def _get_back(gradient: Array, result: Array, /, geometry: Bundle, name: str) -> Gradients:
    return {"geometry": {name: gradient}}


@node("geometry.get_attribute", host=True, synonyms=["named attribute", "extract", "unpack"], backward=_get_back)
def get_attribute(geometry: AnyBundle, name: Name = "points") -> Annotated[np.ndarray, Port(name="values")]:
    """One array of a bundle."""
    if name not in geometry:
        raise InputError(f"input 'geometry' has no attribute '{name}'{suggest(name, geometry) or '; it is empty'}")
    return geometry[name]


def _set_back(gradient: Bundle, result: Bundle, /, geometry: Bundle, values: Any, name: str) -> Gradients:
    return {"geometry": {}, "values": _fitted_back(gradient.get(name), values)}


@node(
    "geometry.set_attribute",
    host=True,
    synonyms=["store attribute", "attribute create", "set position", "paint"],
    backward=_set_back,
)
def set_attribute(
    geometry: AnyBundle, values: Annotated[np.ndarray, Port("What the attribute holds.")], name: Name = "points"
) -> Made:
    """Add an array to a bundle, or replace one.

    Normals, colors, velocities and radii take one value for each point, or one for all. For these, and for points and
    triangles, an array with more axes is read row by row, so that an image can colour a grid of its size. Under any
    other name the values are kept as they are. Points stay doubles if the old and the new ones both are.
    """
    if not name.isidentifier():
        raise InputError(f"input 'name': a kernel could not read {name!r}; use letters, digits and _")
    if isinstance(values, dict | str):
        raise InputError("input 'values' takes numbers; take an array out of a bundle with Get Attribute")
    if name in ("points", "triangles", *PER_POINT):
        is_per_point = "points" in geometry and name in PER_POINT
        is_double = name == "points" and name in geometry and geometry[name].dtype == np.asarray(values).dtype == float
        values = _fitted(name, values, len(geometry["points"]) if is_per_point else None, is_double)
    return geometry | {name: values}


def _normals_back(gradient: Bundle, result: Bundle, /, geometry: Bundle) -> Gradients:
    return {"geometry": {"points": point_normals_back(gradient["normals"], points_of(geometry), geometry["triangles"])}}


@node("geometry.normals", host=True, synonyms=["shade smooth"], backward=_normals_back)
def normals(geometry: Mesh) -> Made:
    """Work out a mesh's normals, as is needed once its points have moved.

    A point's normal is the mean of its triangles' normals, weighted by area. It is up for a point with no triangle.
    """
    return geometry | {"normals": point_normals(points_of(geometry), geometry["triangles"])}


noise_deform = group(
    "geometry.noise_deform", Path(__file__).with_name("noise_deform.kgraph"), synonyms=["mountain", "displace"]
)
particles_from_mesh = group(
    "geometry.particles_from_mesh",
    Path(__file__).with_name("particles_from_mesh.kgraph"),
    synonyms=["points from volume", "emitter"],
)
