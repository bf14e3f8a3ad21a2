"""Arrays made from a few numbers: constant, evenly spaced or random."""

from typing import Annotated, Any, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, Scalar, T, node
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Element, Gradients, check_room, listed_sizes, summed_to

REALS = ["float", "double", "vec2", "vec3", "vec4", "color3", "color4"]

Shape: TypeAlias = Annotated[Any, Port("A length, or a list of up to four sizes.", type="int[...]", min=0)]
Kind: TypeAlias = Annotated[type[T], Port("The type of the elements.")]
Seed: TypeAlias = Annotated[int, Port("The same seed gives the same numbers on every device.", min=0, soft_max=100)]
Centers: TypeAlias = Annotated[
    bool, Port("Put each point at the centre of its cell. If off, the first and last lie on the corners.")
]


def _layout(shape: Array, element: Element, bytes_each: int, **settings: Array) -> tuple[int, ...]:
    """The result's shape with its components, to which each of the settings must broadcast."""
    sizes = listed_sizes(shape)
    check_room(sizes, bytes_each * element.itemsize // element.base.itemsize, "shape")
    for port, setting in settings.items():
        try:
            np.broadcast_to(setting, sizes + element.shape)
        except ValueError:
            raise InputError(
                f"input '{port}': numbers of shape {setting.shape} do not broadcast to {sizes + element.shape}; "
                "give one value, or choose the type that they have"
            ) from None
    return sizes + element.shape


def _fill_back(gradient: Array, result: Array, element: Element, /, value: Array, **_: Any) -> Gradients:
    return {"value": summed_to(gradient, value.shape)}


@node(
    "array.fill",
    host=True,
    dtypes=[*REALS, "int", "vec2i", "vec3i", "quat", "mat33", "mat44", "transform"],
    synonyms=["zeros", "ones", "full", "constant", "solid"],
    backward=_fill_back,
)
def fill(
    element: Element,
    /,
    shape: Shape = (256, 256),
    value: Annotated[T, Port("One element, or an array to repeat. One number fills a whole vector.")] = 0,
    *,
    type: Kind,
) -> T:
    """An array with the same value everywhere."""
    return np.full(_layout(shape, element, element.base.itemsize, value=value), value)


# These use RandomState because NumPy keeps its stream the same in every release, which it does not for Generator.


def _random_back(
    gradient: Array, result: Array, element: Element, /, low: Array, high: Array, seed: int, **_: Any
) -> Gradients:
    share = np.random.RandomState(seed).uniform(size=result.shape)
    return {"low": summed_to(gradient * (1 - share), low.shape), "high": summed_to(gradient * share, high.shape)}


@node("array.random", host=True, dtypes=[*REALS, "int"], synonyms=["uniform", "white noise"], backward=_random_back)
def random(
    element: Element,
    /,
    shape: Shape = (256, 256),
    low: Annotated[T, Port("The lowest value, or the low corner of a box.")] = 0,
    high: Annotated[T, Port("Values stay below this, unless it equals low.")] = 1,
    seed: Seed = 0,
    *,
    type: Kind,
) -> T:
    """Random values, spread evenly from low up to high."""
    layout, stream = _layout(shape, element, 16, low=low, high=high), np.random.RandomState(seed)
    if not np.all(np.isfinite(low) & np.isfinite(high) & (low <= high)):
        raise InputError("inputs 'low' and 'high' must be finite, and low must not be above high")
    if element.kind == "i":
        return stream.randint(low, np.maximum(high, low.astype(np.int64) + 1), layout, np.int32)
    # Rounding to 32 bits could reach `high` itself.
    return np.minimum(stream.uniform(low, high, layout), np.nextafter(high, low), dtype=element.base)


def _normal_back(
    gradient: Array, result: Array, element: Element, /, mean: Array, deviation: Array, seed: int, **_: Any
) -> Gradients:
    drawn = np.random.RandomState(seed).normal(size=result.shape)
    return {"mean": summed_to(gradient, mean.shape), "deviation": summed_to(gradient * drawn, deviation.shape)}


@node("array.random_normal", host=True, dtypes=REALS, synonyms=["gaussian", "randn"], backward=_normal_back)
def random_normal(
    element: Element,
    /,
    shape: Shape = (256, 256),
    mean: Annotated[T, Port("The centre of the distribution.")] = 0,
    deviation: Annotated[T, Port("Its standard deviation.", min=0, soft_max=10)] = 1,
    seed: Seed = 0,
    *,
    type: Kind,
) -> T:
    """Random values with a normal (Gaussian) distribution."""
    layout = _layout(shape, element, 16, mean=mean, deviation=deviation)
    return np.random.RandomState(seed).normal(mean, deviation, layout)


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
