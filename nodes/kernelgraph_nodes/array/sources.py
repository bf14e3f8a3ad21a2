"""Arrays made from a few numbers: constant or evenly spaced."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, Scalar, T, node
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ELEMENTS
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import check_room, listed_sizes, outline
from kernelgraph_nodes.array.composing import filled

REALS = ["float", "double", "vec2", "vec3", "vec4", "color3", "color4"]

Shape: TypeAlias = Annotated[Any, Port("A length, or a list of up to four sizes.", type="int[...]", min=0)]
Kind: TypeAlias = Annotated[type[T], Port("The type of the elements.")]
Centers: TypeAlias = Annotated[
    bool, Port("Put each point at the centre of its cell. If off, the first and last lie on the corners.")
]


def result_shape(shape: Value, element: str, bytes_each: int, **settings: Value) -> tuple[int, ...]:
    """Each of the settings must broadcast to it. `bytes_each` is for one component."""
    sizes, components = listed_sizes(shape.array), ELEMENTS[element].shape
    check_room(sizes, bytes_each * math.prod(components), "shape")
    for port, setting in settings.items():
        try:
            np.broadcast_to(outline(setting.shape), sizes)
        except ValueError:
            raise InputError(
                f"input '{port}': numbers of shape {setting.layout} do not broadcast to {sizes + components}; "
                "give one value, or choose the type that they have"
            ) from None
    return sizes


@composite(
    "array.fill",
    dtypes=[*REALS, "int", "vec2i", "vec3i", "quat", "mat33", "mat44", "transform"],
    synonyms=["zeros", "ones", "full", "constant", "solid"],
)
def fill(
    kernels: Composer,
    /,
    shape: Shape = (256, 256),
    value: Annotated[T, Port("One element, or an array to repeat. One number fills a whole vector.")] = 0,
    *,
    type: Kind,
) -> T:
    """An array with the same value everywhere."""
    return filled(kernels, value, result_shape(shape, kernels.element, value.dtype.itemsize, value=value))


@node("array.linspace", dtypes=REALS, dim=["count"], synonyms=["range", "arange", "sequence"])
def linspace(
    i: int,
    /,
    start: Annotated[T, Port("The first value.")] = 0,
    stop: Annotated[T, Port("Where the values end.")] = 1,
    count: Annotated[int, Port("How many values.", min=0, soft_max=1000)] = 100,
    endpoint: Annotated[bool, Port("End on stop. If off, end one step before it, as for a circle.")] = True,
    *,
    type: Kind,
) -> T:
    """Evenly spaced values from start to stop."""
    t = Scalar(i) / Scalar(wp.max(count - int(endpoint), 1))
    return start * (Scalar(1.0) - t) + stop * t


def grid_fraction(i: int, count: int, centers: bool) -> float:
    if centers:
        return (float(i) + 0.5) / float(count)
    return float(i) / float(wp.max(count - 1, 1))


@node("array.coordinates", dim=["rows", "columns"], synonyms=["uv", "meshgrid", "texture coordinate"])
def coordinates(
    row: int,
    column: int,
    /,
    rows: Annotated[int, Port("Points along y.", min=0, soft_max=2048)] = 256,
    columns: Annotated[int, Port("Points along x.", min=0, soft_max=2048)] = 256,
    start: Annotated[wp.vec2, Port("The (x, y) of the top left corner.")] = (0.0, 0.0),
    stop: Annotated[wp.vec2, Port("The (x, y) of the bottom right corner.")] = (1.0, 1.0),
    centers: Centers = True,
) -> wp.vec2:
    """The (x, y) position of each pixel of an image, as [row, column].

    By default these are the positions at which image.sample gives an image's own pixels.
    """
    x = wp.lerp(start[0], stop[0], grid_fraction(column, columns, centers))
    y = wp.lerp(start[1], stop[1], grid_fraction(row, rows, centers))
    return wp.vec2(x, y)


@node(
    "array.coordinates_3d",
    title="Coordinates 3-D",
    dim=["size_x", "size_y", "size_z"],
    synonyms=["meshgrid", "voxel positions"],
)
def coordinates_3d(
    i: int,
    j: int,
    k: int,
    /,
    size_x: Annotated[int, Port("Points along x.", min=0, soft_max=256)] = 64,
    size_y: Annotated[int, Port("Points along y.", min=0, soft_max=256)] = 64,
    size_z: Annotated[int, Port("Points along z.", min=0, soft_max=256)] = 64,
    start: Annotated[wp.vec3, Port("The corner at index [0, 0, 0].")] = (0.0, 0.0, 0.0),
    stop: Annotated[wp.vec3, Port("The opposite corner.")] = (1.0, 1.0, 1.0),
    centers: Centers = True,
) -> wp.vec3:
    """The position of each cell of a box, as [x, y, z], the order of a volume's values."""
    x = wp.lerp(start[0], stop[0], grid_fraction(i, size_x, centers))
    y = wp.lerp(start[1], stop[1], grid_fraction(j, size_y, centers))
    z = wp.lerp(start[2], stop[2], grid_fraction(k, size_z, centers))
    return wp.vec3(x, y, z)
