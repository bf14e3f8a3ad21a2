"""Filters for images and fields.

An image is [row, column]: x runs along a row and y down the rows. A 3-D field is [x, y, z]. Each channel is filtered
on its own, alpha included.
"""

from typing import Annotated, NamedTuple, TypeAlias

import warp as wp

from kernelgraph import Port, Scalar, T, node

PIXELS = ["float", "double", "vec2", "vec3", "vec4"]
VOXELS = ["float", "double", "vec3"]

Image: TypeAlias = Annotated[wp.array2d[T], Port("An image or a 2-D field, as [row, column].")]
Field: TypeAlias = Annotated[wp.array3d[T], Port("A 3-D field, as [x, y, z].")]
Pixel: TypeAlias = Annotated[T, Port(name="image")]
Spacing: TypeAlias = Annotated[Scalar, Port("The distance between neighbouring cells.", min=1e-12, soft_max=2)]
Border: TypeAlias = Annotated[
    str,
    Port(
        "What lies beyond an edge: its last value, the other side, a mirror image, or zero.",
        choices=["clamp", "wrap", "mirror", "zero"],
    ),
]

border: str  # in a node's kernel, its menu is a constant that these functions see too


def folded(i: int, size: int) -> int:
    """The index that stands for `i`, which may be beyond an edge, or -1 if zero does."""
    if i >= 0 and i < size:
        return i
    if wp.static(border == "clamp"):  # noqa: F821
        return wp.clamp(i, 0, size - 1)
    elif wp.static(border == "wrap"):  # noqa: F821
        return (i % size + size) % size
    elif wp.static(border == "mirror"):  # noqa: F821
        phase = wp.where(i < 0, -1 - i, i) % (2 * size)
        return wp.min(phase, 2 * size - 1 - phase)
    else:
        return -1


def pixel(image: wp.array2d[T], row: int, column: int) -> T:
    i = folded(row, image.shape[0])
    j = folded(column, image.shape[1])
    if i < 0 or j < 0:
        return T(0.0)
    return image[i, j]


def voxel(field: wp.array3d[T], x: int, y: int, z: int) -> T:
    i = folded(x, field.shape[0])
    j = folded(y, field.shape[1])
    k = folded(z, field.shape[2])
    if i < 0 or j < 0 or k < 0:
        return T(0.0)
    return field[i, j, k]


@node("image.blur", dtypes=PIXELS, dim="image", passes=2, synonyms=["smooth", "soften", "gaussian"])
def blur(
    row: int,
    column: int,
    axis: int,
    /,
    image: Image,
    sigma: Annotated[Scalar, Port("The standard deviation, in pixels.", min=0, max=250, soft_max=20)] = 2.0,
    border: Border = "clamp",
) -> Pixel:
    """Gaussian blur, which reaches four sigmas to each side."""
    # Each weight is the last times a ratio that itself shrinks by a constant, which spares an exp for each tap.
    # The products are in double because their errors grow with the square of the distance.
    ratio = wp.exp(wp.float64(-0.5) / wp.float64(wp.max(sigma * sigma, Scalar(0.01))))
    shrink = ratio * ratio
    weight = wp.float64(1.0)
    weights = wp.float64(1.0)
    total = image[row, column]
    for distance in range(1, int(Scalar(4.0) * sigma + Scalar(0.5)) + 1):
        weight *= ratio
        ratio *= shrink
        down = distance * (1 - axis)
        across = distance * axis
        pair = pixel(image, row - down, column - across) + pixel(image, row + down, column + across)
        total += pair * Scalar(weight)
        weights += weight + weight
    return total / Scalar(weights)


@node("image.convolve", dtypes=PIXELS, dim="image", synonyms=["filter", "sharpen", "emboss"])
def convolve(
    row: int,
    column: int,
    /,
    image: Image,
    weights: Annotated[wp.array2d[Scalar], Port("Rows of weights, used as they are. The default sharpens.")] = (
        (0.0, -1.0, 0.0),
        (-1.0, 5.0, -1.0),
        (0.0, -1.0, 0.0),
    ),
    border: Border = "clamp",
) -> Pixel:
    """Convolve with a table of weights.

    One bright pixel becomes a copy of the table, with the weight at [rows // 2, columns // 2] in its place.
    """
    bottom = row + weights.shape[0] // 2
    right = column + weights.shape[1] // 2
    total = T(0.0)
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            total += pixel(image, bottom - i, right - j) * weights[i, j]
    return total


class Slopes(NamedTuple):
    dx: Annotated[T, Port("The slope towards the right.")]
    dy: Annotated[T, Port("The slope towards the bottom.")]


@node("image.gradient", dtypes=PIXELS, dim="image", synonyms=["derivative", "edges", "slope"])
def gradient(row: int, column: int, /, image: Image, spacing: Spacing = 1.0, border: Border = "clamp") -> Slopes:
    """The slope along x and along y, by central differences."""
    dx = pixel(image, row, column + 1) - pixel(image, row, column - 1)
    dy = pixel(image, row + 1, column) - pixel(image, row - 1, column)
    return Slopes(dx / (spacing + spacing), dy / (spacing + spacing))


class Slopes3D(NamedTuple):
    dx: Annotated[T, Port("The slope along the first axis.")]
    dy: Annotated[T, Port("The slope along the second axis.")]
    dz: Annotated[T, Port("The slope along the third axis.")]


@node("image.gradient_3d", title="Gradient 3-D", dtypes=VOXELS, dim="field", synonyms=["derivative", "slope"])
def gradient_3d(x: int, y: int, z: int, /, field: Field, spacing: Spacing = 1.0, border: Border = "clamp") -> Slopes3D:
    """The slope of a 3-D field along x, y and z, by central differences."""
    dx = voxel(field, x + 1, y, z) - voxel(field, x - 1, y, z)
    dy = voxel(field, x, y + 1, z) - voxel(field, x, y - 1, z)
    dz = voxel(field, x, y, z + 1) - voxel(field, x, y, z - 1)
    return Slopes3D(dx / (spacing + spacing), dy / (spacing + spacing), dz / (spacing + spacing))


@node("image.laplacian", dtypes=PIXELS, dim="image", synonyms=["diffusion", "edges"])
def laplacian(row: int, column: int, /, image: Image, spacing: Spacing = 1.0, border: Border = "clamp") -> T:
    """The sum of the second derivatives, from each pixel and its four neighbours."""
    around = pixel(image, row - 1, column) + pixel(image, row + 1, column)
    around += pixel(image, row, column - 1) + pixel(image, row, column + 1)
    return (around - image[row, column] * Scalar(4.0)) / (spacing * spacing)


@node("image.laplacian_3d", title="Laplacian 3-D", dtypes=VOXELS, dim="field", synonyms=["diffusion"])
def laplacian_3d(x: int, y: int, z: int, /, field: Field, spacing: Spacing = 1.0, border: Border = "clamp") -> T:
    """The sum of the second derivatives of a 3-D field, from each cell and its six neighbours."""
    around = voxel(field, x - 1, y, z) + voxel(field, x + 1, y, z)
    around += voxel(field, x, y - 1, z) + voxel(field, x, y + 1, z)
    around += voxel(field, x, y, z - 1) + voxel(field, x, y, z + 1)
    return (around - field[x, y, z] * Scalar(6.0)) / (spacing * spacing)


def footprint(i: int, new_size: int, old_size: int) -> tuple[Scalar, Scalar, int, int]:
    """A new pixel's centre and reach among the old pixels, and the range of those that it covers."""
    scale = Scalar(old_size) / Scalar(new_size)
    center = (Scalar(i) + Scalar(0.5)) * scale - Scalar(0.5)
    reach = wp.max(scale, Scalar(1.0))
    return center, reach, wp.max(int(wp.floor(center - reach)) + 1, 0), wp.min(int(wp.ceil(center + reach)), old_size)


@node("image.resize", dtypes=PIXELS, dim=["rows", "columns"], synonyms=["scale", "resample", "downsample", "upsample"])
def resize(
    row: int,
    column: int,
    /,
    image: Image,
    rows: Annotated[int, Port("The new height.", min=0, soft_max=2048)] = 256,
    columns: Annotated[int, Port("The new width.", min=0, soft_max=2048)] = 256,
) -> Pixel:
    """Scale to a new size. Enlarging is bilinear, and shrinking widens that filter so that nothing aliases."""
    assert image.shape[0] > 0 and image.shape[1] > 0, "input 'image' is empty; give it at least one pixel"
    y, reach_y, top, bottom = footprint(row, rows, image.shape[0])
    x, reach_x, left, right = footprint(column, columns, image.shape[1])
    total = T(0.0)
    weights = Scalar(0.0)
    for i in range(top, bottom):
        # A row at a time, because one long sum of floats would lose its last terms.
        line = T(0.0)
        line_weights = Scalar(0.0)
        for j in range(left, right):
            weight_x = reach_x - wp.abs(Scalar(j) - x)
            line += image[i, j] * weight_x
            line_weights += weight_x
        weight_y = reach_y - wp.abs(Scalar(i) - y)
        total += line * weight_y
        weights += line_weights * weight_y
    return total / weights


def straddle(position: float, size: int) -> tuple[int, Scalar]:
    """The last pixel whose centre is not past a position, and how far on the position lies towards the next."""
    place = wp.clamp(Scalar(position) * Scalar(size) - Scalar(0.5), Scalar(-1e9), Scalar(1e9))  # to fit an int
    return int(wp.floor(place)), place - wp.floor(place)


@node("image.sample", dtypes=PIXELS, synonyms=["lookup", "distort", "warp", "texture"])
def sample(
    image: Image,
    position: Annotated[wp.vec2, Port("(0, 0) is the top left corner, and (1, 1) the bottom right.")] = (0.5, 0.5),
    border: Border = "clamp",
) -> T:
    """The image at each (x, y) position, interpolated bilinearly between the centres of its pixels."""
    assert image.shape[0] > 0 and image.shape[1] > 0, "input 'image' is empty; give it at least one pixel"
    if wp.isnan(position):
        return T(wp.nan)
    row, down = straddle(position[1], image.shape[0])
    column, across = straddle(position[0], image.shape[1])
    upper = wp.lerp(pixel(image, row, column), pixel(image, row, column + 1), across)
    lower = wp.lerp(pixel(image, row + 1, column), pixel(image, row + 1, column + 1), across)
    return wp.lerp(upper, lower, down)
