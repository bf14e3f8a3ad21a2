"""Nodes that put arrays into geometry, take them out, and work out normals."""

import math
from pathlib import Path
from typing import Annotated, Any

from kernelgraph import Port, group
from kernelgraph.model.declare import composite, view
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.types import BOOL, DOUBLE, GEOMETRY, Type
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.geometry.composing import as_attribute, check_corners, point_normals, points_of, repeated
from kernelgraph_nodes.geometry.meshes import PER_POINT, Bundle, Made, Mesh

AnyBundle = Annotated[Bundle, Port("Geometry, or any other bundle.")]
Name = Annotated[str, Port("points, triangles, normals, colors, velocities, radii, uvs, or a name of your own.")]

_WIDEST = {"f": DOUBLE, "i": Type("int64"), "u": Type("uint64"), "b": BOOL}


def _fitted(kernels: Composer, name: str, values: Value, count: int | None, is_double: bool = False) -> Value:
    """One of the usual attributes, as a list of its usual type. With a `count`, it has one value for each point."""
    kind, layout = Type("vec3d", 1) if is_double else GEOMETRY[name], values.layout
    try:
        array = values.cast(Type(kind.name, max(len(layout) - len(kind.element.shape), 0)))
    except InputError:
        each = "one number" if name == "radii" else "3 integers" if name == "triangles" else "3 numbers"
        got = f"{values.dtype} of shape {layout}"
        raise InputError(f"'{name}' is {kind}, so each of its values is {each}, but it was given {got}") from None
    size = math.prod(array.shape)
    if count is None or count == size:
        return values if values.type.stored_like(kind) else as_attribute(name, array, (size, *kind.element.shape))
    if size != 1:
        raise InputError(f"there are {count} points but {size} {name}; give one for each point, or one for all")
    return repeated(kernels, array, kind.name, count)


@view("geometry.points", synonyms=["mesh", "point cloud"])
def points(
    kernels: Composer,
    /,
    points: Annotated[Value, Port("The positions.", type="vec3[]")],
    triangles: Annotated[Value, Port("Three point numbers each, anticlockwise.", type="vec3i[]", optional=True)],
    normals: Annotated[Value, Port("The way that each point faces.", type="vec3[]", optional=True)],
    colors: Annotated[Value, Port("The colour of each point.", type="color3[]", optional=True)],
    velocities: Annotated[Value, Port("The velocity of each point.", type="vec3[]", optional=True)],
    radii: Annotated[Value, Port("The radius of each point.", type="float[]", optional=True)],
) -> Made:
    """Geometry from arrays: particles or, with triangles, a mesh.

    Empty arrays are left out, and an array of one value gives it to every point.
    """
    geometry = {"points": points}
    if triangles.shape[0]:
        check_corners(points, triangles)
        geometry["triangles"] = triangles
    given = {"normals": normals, "colors": colors, "velocities": velocities, "radii": radii}
    return geometry | {name: _fitted(kernels, name, x, points.shape[0]) for name, x in given.items() if x.shape[0]}


@view("geometry.get_attribute", synonyms=["named attribute", "extract", "unpack"])
def get_attribute(
    kernels: Composer, /, geometry: AnyBundle, name: Name = "points"
) -> Annotated[Any, Port(name="values")]:
    """One array of a bundle."""
    if name not in geometry:
        raise InputError(f"input 'geometry' has no attribute '{name}'{suggest(name, geometry) or '; it is empty'}")
    return geometry[name]


@view("geometry.set_attribute", synonyms=["store attribute", "attribute create", "set position", "paint"])
def set_attribute(
    kernels: Composer,
    /,
    geometry: AnyBundle,
    values: Annotated[Value, Port("What the attribute holds.", type="any")],
    name: Name = "points",
) -> Made:
    """Add an array to a bundle, or replace one.

    Normals, colors, velocities and radii take one value for each point, or one for all. For these, and for points and
    triangles, an array with more axes is read row by row, so that an image can colour a grid of its size. Under any
    other name the values are kept as they are. Points stay doubles if the old and the new ones both are.
    """
    if not name.isidentifier():
        raise InputError(f"input 'name': a kernel could not read {name!r}; use letters, digits and _")
    if values.type.is_bundle or isinstance(values.form, str):
        raise InputError("input 'values' takes numbers; take an array out of a bundle with Get Attribute")
    if name in ("points", "triangles", *PER_POINT):
        count = next(iter(geometry["points"].layout), 1) if "points" in geometry and name in PER_POINT else None
        is_double = name == "points" and name in geometry and geometry[name].dtype == values.dtype == float
        values = _fitted(kernels, name, values, count, is_double)
    elif not values.layout:  # a single number is stored in 64 bits, with no element type
        values = values.cast(_WIDEST[values.dtype.kind]).loosened()
    return geometry | {name: values}


@composite("geometry.normals", synonyms=["shade smooth"])
def normals(kernels: Composer, /, geometry: Mesh) -> Made:
    """Work out a mesh's normals, as is needed once its points have moved.

    A point's normal is the mean of its triangles' normals, weighted by area. It is up for a point with no triangle.
    """
    check_corners(points := points_of(geometry), geometry["triangles"])
    return geometry | {"normals": point_normals(kernels, points, geometry["triangles"])}


noise_deform = group(
    "geometry.noise_deform", Path(__file__).with_name("noise_deform.kgraph"), synonyms=["mountain", "displace"]
)
particles_from_mesh = group(
    "geometry.particles_from_mesh",
    Path(__file__).with_name("particles_from_mesh.kgraph"),
    synonyms=["points from volume", "emitter"],
)
