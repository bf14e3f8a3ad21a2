"""Layering, placing and grading pictures. Colours are not multiplied by alpha, as in picture files."""

from typing import Annotated

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph_nodes.color.mapping import with_rgb
from kernelgraph_nodes.image.filters import PIXELS, Border, Image, Pixel, pixel

PICTURES = ["color3", "color4", "float"]


def premultiplied(color: T) -> T:
    if wp.static(T is wp.vec4):
        return T(color[0] * color[3], color[1] * color[3], color[2] * color[3], color[3])
    else:
        return color


def straight(color: T) -> T:
    if wp.static(T is wp.vec4):
        alpha = wp.where(color[3] == 0.0, 1.0, color[3])
        return T(color[0] / alpha, color[1] / alpha, color[2] / alpha, color[3])
    else:
        return color


@node("image.over", dtypes=["color3", "color4"], dim="background", synonyms=["composite", "merge", "layer", "alpha"])
def over(
    row: int,
    column: int,
    /,
    foreground: Annotated[wp.array2d[wp.vec4], Port("What goes on top, of any size.", type="color4[,]")],
    background: Annotated[wp.array2d[T], Port("What lies behind. The result has its size.")],
    opacity: Annotated[float, Port("Multiplies the foreground's alpha.", min=0, max=1)] = 1.0,
    left: Annotated[int, Port("The column where the foreground starts.", soft_min=0, soft_max=2048)] = 0,
    top: Annotated[int, Port("The row where the foreground starts.", soft_min=0, soft_max=2048)] = 0,
) -> Pixel:
    """Lay one picture over another, by its alpha. Colours are not multiplied by alpha, as in picture files."""
    behind = background[row, column]
    i = row - top
    j = column - left
    if i < 0 or j < 0 or i >= foreground.shape[0] or j >= foreground.shape[1]:
        return behind
    front = foreground[i, j]
    alpha = front[3] * opacity
    if wp.static(T is wp.vec4):
        return straight(T(front[0], front[1], front[2], 1.0) * alpha + premultiplied(behind) * (1.0 - alpha))
    else:
        return T(front[0], front[1], front[2]) * alpha + behind * (1.0 - alpha)


@node("image.crop", dtypes=PIXELS, dim=["rows", "columns"], synonyms=["trim", "pad", "canvas", "region"])
def crop(
    row: int,
    column: int,
    /,
    image: Image,
    left: Annotated[int, Port("The first column. It may be negative.", soft_min=0, soft_max=2048)] = 0,
    top: Annotated[int, Port("The first row. It may be negative.", soft_min=0, soft_max=2048)] = 0,
    rows: Annotated[int, Port("The new height.", min=0, soft_max=2048)] = 256,
    columns: Annotated[int, Port("The new width.", min=0, soft_max=2048)] = 256,
    border: Border = "zero",
) -> Pixel:
    """A rectangle of an image. Where it reaches past an edge, it pads the image."""
    assert image.shape[0] > 0 and image.shape[1] > 0, "input 'image' is empty; give it at least one pixel"
    return pixel(image, row + top, column + left)


def interpolated(image: wp.array2d[T], place: wp.vec2) -> T:
    """Premultiplied, so that the colours of clear pixels do not show. Whole numbers are the pixels' centres."""
    x = wp.clamp(place[0], -1e9, 1e9)  # to fit an int
    y = wp.clamp(place[1], -1e9, 1e9)
    i = int(wp.floor(y))
    j = int(wp.floor(x))
    upper = wp.lerp(premultiplied(pixel(image, i, j)), premultiplied(pixel(image, i, j + 1)), x - float(j))
    lower = wp.lerp(premultiplied(pixel(image, i + 1, j)), premultiplied(pixel(image, i + 1, j + 1)), x - float(j))
    return wp.lerp(upper, lower, y - float(i))


@node("image.transform", title="Transform Image", dtypes=PICTURES, dim="image", synonyms=["move", "rotate", "zoom"])
def transform(
    row: int,
    column: int,
    /,
    image: Image,
    translation: Annotated[wp.vec2, Port("In pixels, to the right and down.", soft_min=-500, soft_max=500)] = (0, 0),
    rotation: Annotated[float, Port("In degrees, anticlockwise.", soft_min=-180, soft_max=180)] = 0.0,
    scale: Annotated[wp.vec2, Port("For x and y. A negative factor mirrors.", soft_min=0, soft_max=4)] = (1.0, 1.0),
    pivot: Annotated[wp.vec2, Port("(0, 0) is the top left corner, and (1, 1) the bottom right.")] = (0.5, 0.5),
    border: Border = "zero",
) -> Pixel:
    """Scale and rotate a picture about a pivot, and then move it. Its size stays the same.

    It is interpolated bilinearly, and each pixel of a shrunken picture is the mean of up to 16 × 16 samples.
    """
    if scale[0] == 0.0 or scale[1] == 0.0:
        return T(0.0)
    center = wp.cw_mul(pivot, wp.vec2(float(image.shape[1]), float(image.shape[0]))) - wp.vec2(0.5)
    offset = wp.vec2(float(column), float(row)) - center - translation
    cosine = wp.cos(wp.radians(rotation))
    sine = wp.sin(wp.radians(rotation))
    turned = wp.vec2(cosine * offset[0] - sine * offset[1], sine * offset[0] + cosine * offset[1])
    # The samples spread as the picture shrinks, from none at full size, so that an animated scale does not jump.
    spread = wp.max(wp.cw_div(wp.vec2(1.0), wp.abs(scale)) - wp.vec2(1.0), wp.vec2(0.0))
    across = int(wp.ceil(wp.min(spread[0], 15.0))) + 1
    down = int(wp.ceil(wp.min(spread[1], 15.0))) + 1
    step = wp.cw_div(spread, wp.vec2(float(wp.max(across - 1, 1)), float(wp.max(down - 1, 1))))
    first = center + wp.cw_div(turned, scale) - 0.5 * spread
    total = T(0.0)
    for k in range(across * down):
        total += interpolated(image, first + wp.cw_mul(step, wp.vec2(float(k % across), float(k // across))))
    return straight(total / float(across * down))


def levelled(x: float, black: float, white: float, gamma: float, low: float, high: float, clip: bool) -> float:
    t = wp.where(x < black, 0.0, 1.0)
    if white != black:
        t = (x - black) / (white - black)
    if clip:
        t = wp.clamp(t, 0.0, 1.0)
    if t > 0.0:
        t = wp.pow(t, 1.0 / gamma)
    return wp.lerp(low, high, t)


@node("image.levels", dtypes=PICTURES, synonyms=["grade", "contrast", "brightness", "gamma", "colour correct"])
def levels(
    image: Annotated[T, Port("Colours or greys.")],
    black: Annotated[float, Port("The value that becomes the darkest.", soft_min=0, soft_max=1)] = 0.0,
    white: Annotated[float, Port("The value that becomes the lightest.", soft_min=0, soft_max=2)] = 1.0,
    gamma: Annotated[float, Port("Above 1 lightens the middle tones.", min=0.01, soft_max=4)] = 1.0,
    new_black: Annotated[float, Port("What black becomes.", soft_min=0, soft_max=1)] = 0.0,
    new_white: Annotated[float, Port("What white becomes.", soft_min=0, soft_max=2)] = 1.0,
    clip: Annotated[bool, Port("Cut off what is darker than black or lighter than white.")] = False,
) -> Pixel:
    """Set a picture's black point, white point and gamma. Alpha is untouched."""
    if wp.static(T is wp.float32):
        return levelled(image, black, white, gamma, new_black, new_white, clip)
    else:
        red = levelled(image[0], black, white, gamma, new_black, new_white, clip)
        green = levelled(image[1], black, white, gamma, new_black, new_white, clip)
        return with_rgb(image, red, green, levelled(image[2], black, white, gamma, new_black, new_white, clip))
