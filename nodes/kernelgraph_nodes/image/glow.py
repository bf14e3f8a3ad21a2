"""Bloom, from a pyramid of ever smaller pictures, so that a wide glow costs no more than a narrow one."""

from typing import Annotated

import warp as wp

from kernelgraph import Port, T
from kernelgraph.model.declare import composite
from kernelgraph.runtime.composites import Composer, Helpers
from kernelgraph_nodes.array.composing import threads_of
from kernelgraph_nodes.image.compositing import PICTURES
from kernelgraph_nodes.image.filters import Pixel

_LEVELS = 9
# By element: a pixel `x` as light, and that pixel with some light, `glow`, added.
_LIGHT = {"float": "wp.vec3(x)", "vec3": "x", "vec4": "wp.vec3(x[0], x[1], x[2]) * x[3]"}
_LIT = {"float": "x + glow[0]", "vec3": "x + glow", "vec4": "lit(x, glow)"}


def edge_pixel(image: wp.array2d[wp.vec3], i: int, j: int) -> wp.vec3:
    return image[wp.clamp(i, 0, image.shape[0] - 1), wp.clamp(j, 0, image.shape[1] - 1)]


def halved(image: wp.array2d[wp.vec3], i: int, j: int) -> wp.vec3:
    """With the weights 1, 3, 3, 1 along each axis."""
    total = wp.vec3()
    for k in range(4):
        row = 2 * i - 1 + k
        line = edge_pixel(image, row, 2 * j - 1) + edge_pixel(image, row, 2 * j + 2)
        line += 3.0 * (edge_pixel(image, row, 2 * j) + edge_pixel(image, row, 2 * j + 1))
        total += line * wp.where(k == 0 or k == 3, 1.0, 3.0)
    return total / 64.0


def doubled(image: wp.array2d[wp.vec3], i: int, j: int) -> wp.vec3:
    """Bilinearly."""
    row = i // 2 + 2 * (i % 2) - 1
    column = j // 2 + 2 * (j % 2) - 1
    beside = edge_pixel(image, row, j // 2) + edge_pixel(image, i // 2, column)
    return (9.0 * image[i // 2, j // 2] + 3.0 * beside + edge_pixel(image, row, column)) / 16.0


def share(level: int, size: float) -> float:
    """The part of the glow that a level gives. Those up to `size` have equal parts, and the last may have less."""
    levels = wp.log2(size)
    return wp.clamp(levels - float(level - 1), 0.0, 1.0) / levels


def lit(x: wp.vec4, glow: wp.vec3) -> wp.vec4:
    """Where the picture is clear, the glow brings its own alpha."""
    alpha = x[3] + (1.0 - x[3]) * wp.min(wp.max(glow), 1.0)
    if alpha == 0.0:
        return x
    color = (wp.vec3(x[0], x[1], x[2]) * x[3] + glow) / alpha
    return wp.vec4(color[0], color[1], color[2], alpha)


@composite("image.glow", dtypes=PICTURES, synonyms=["bloom", "glare", "halo"])
def glow(
    kernels: Composer,
    /,
    image: Annotated[wp.array2d[T], Port("A picture, best in linear light.")],
    threshold: Annotated[float, Port("Only light above this glows.", min=0, soft_max=2)] = 0.8,
    strength: Annotated[float, Port("How much of that light is added.", min=0, soft_max=4)] = 1.0,
    size: Annotated[float, Port("About how far it reaches, in pixels.", min=2, max=2**_LEVELS, soft_max=256)] = 48.0,
) -> Pixel:
    """Spread a picture's brightest light around it, as a lens does. It glows in its own hue."""
    element = "float" if kernels.element == "float" else image.type.element.warp
    body = f"""
        x = inputs.x[i, j]
        light = wp.max({_LIGHT[element]}, wp.vec3())
        brightest = wp.max(light)
        excess = wp.vec3()
        if brightest > inputs.threshold and wp.isfinite(light):
            excess = light * (1.0 - inputs.threshold / brightest)
        excess
    """
    pyramid = [kernels.map(body, threads_of(image.shape), (), "vec3", x=image, threshold=threshold)]
    for _ in range(_LEVELS):
        threads = threads_of(tuple((length + 1) // 2 for length in pyramid[-1].shape))
        pyramid.append(kernels.map("halved(inputs.x, i, j)", threads, [halved, edge_pixel], "vec3", x=pyramid[-1]))
    wider = pyramid[-1]
    uses: Helpers = [doubled, edge_pixel, share, lit]
    body = "share(inputs.level, inputs.size) * inputs.x[i, j] + float(inputs.rest) * doubled(inputs.wider, i, j)"
    for level in range(_LEVELS, 0, -1):
        x, rest = pyramid[level], int(level < _LEVELS)
        wider = kernels.map(
            body, threads_of(x.shape), uses, "vec3", x=x, wider=wider, level=level, size=size, rest=rest
        )
    body = f"x = inputs.x[i, j]\nglow = inputs.strength * doubled(inputs.wider, i, j)\n{_LIT[element]}"
    return kernels.map(body, threads_of(image.shape), uses, x=image, wider=wider, strength=strength)
