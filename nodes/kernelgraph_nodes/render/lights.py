"""The Light node. Lights are a bundle of lamps, each of which is a disk, and one picture of the sky."""

import math
from typing import Annotated

import numpy as np
import warp as wp

from kernelgraph import Port, node
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle
from kernelgraph.runtime.light import decoded

LIGHTS = {
    "is_sun": "bool[]",
    "lamp_positions": "vec3[]",
    "lamp_ways": "vec3[]",
    "lamp_radiances": "vec3[]",
    "lamp_radii": "float[]",
    "sky": "vec3[,]",
}
_GRADIENT_ROWS = 32
_CELLS = 128, 256  # at most, among which a picture of the sky is sampled


def picture_of(image: Array, port: str) -> Array:
    """Red, green and blue, from a picture that may be grey or have alpha."""
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"input '{port}' has shape {image.shape}; give it a float[,], color3[,] or color4[,]")
    rgb = np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3)).astype(np.float32)
    return np.nan_to_num(rgb / (255 if image.dtype == np.uint8 else 1), posinf=0).clip(0)


@node("render.light", host=True, synonyms=["sun", "sky", "area", "lamp", "environment", "hdri", "dome"])
def light(
    lights: Annotated[
        Bundle, Port("Other lights, which this one joins.", type="bundle", optional=True, attributes=LIGHTS)
    ],
    image: Annotated[
        Array,
        Port(
            "For a sky: an equirectangular picture in linear light, as in an EXR file.", type="any[...]", optional=True
        ),
    ],
    kind: Annotated[str, Port("An area light is a disk.", choices=["sun", "sky", "area"])] = "sun",
    color: Annotated[wp.vec3, Port("Its colour.", type="color3")] = (1.0, 1.0, 1.0),
    intensity: Annotated[
        float, Port("At 1, a white surface that faces it from the target is just white.", min=0, soft_max=4)
    ] = 1.0,
    position: Annotated[wp.vec3, Port("Where it shines from.", soft_min=-10, soft_max=10, handle="point")] = (
        2.5,
        4.0,
        3.0,
    ),
    target: Annotated[wp.vec3, Port("Where it shines to.", soft_min=-10, soft_max=10, handle="point")] = (
        0.0,
        0.0,
        0.0,
    ),
    size: Annotated[
        float,
        Port("How wide it looks from the target, in degrees. Wider gives softer shadows.", min=0, max=170, soft_max=60),
    ] = 10.0,
    gradient: Annotated[float, Port("For a sky with no image: how much darker it is below.", min=0, max=1)] = 0.0,
) -> Annotated[Bundle, Port(name="lights", type="bundle")]:
    """A sun, a sky or an area light, for Render Scene. Chain several through `lights`.

    A sun has only a direction. An area light grows dimmer with distance, and is seen in reflections but not directly.
    """
    if not np.size(lights.get("sky", ())):
        none = dict.fromkeys(["lamp_positions", "lamp_ways", "lamp_radiances"], np.zeros((0, 3), np.float32))
        lights = none | {"is_sun": np.zeros(0, bool), "lamp_radii": np.zeros(0, np.float32), "sky": np.zeros((1, 1, 3))}
    radiance = decoded(np.asarray(color, float)).clip(0) * intensity
    if kind == "sky":
        heights = np.cos(np.linspace(0, math.pi, _GRADIENT_ROWS))[:, None, None]
        sky = picture_of(image, "image") if image.size else 1 - gradient * (0.5 - np.tanh(3 * heights) / 2)
        return lights | {"sky": _added(lights["sky"], sky * radiance)}
    way = np.subtract(target, position, dtype=float)
    if not 0 < (distance := float(np.linalg.norm(way))) < math.inf:
        raise InputError("position and target must be two different points; move one of them")
    angle = math.radians(max(size, 0.1)) / 2
    lamp = {
        "is_sun": kind == "sun",
        "lamp_positions": position,
        "lamp_ways": way / distance,
        "lamp_radiances": radiance / math.sin(angle) ** 2,
        "lamp_radii": math.tan(angle) * (1 if kind == "sun" else distance),
    }
    return lights | {
        name: np.concatenate([lights[name], np.array([one], lights[name].dtype)]) for name, one in lamp.items()
    }


def daylight() -> Bundle:
    """For a scene that is given no lights."""
    none = np.zeros(0)
    sky = light({}, none, "sky", (0.87, 0.92, 1.0), 0.55, gradient=0.7)
    return light(sky, none, "sun", (1.0, 0.96, 0.89), 1.0)


def sky_cells(sky: Array) -> tuple[Array, Array]:
    """The rows and columns of a grid over the sky, and the running total of its cells' chances of being sampled.

    A sky that is the same all round has no cells, since bounced rays find it well enough.
    """
    if sky.shape[1] < 2 or not sky.any():
        return np.zeros(2), np.zeros(1)
    cells = sky.sum(axis=2, dtype=float)
    for axis, most in enumerate(_CELLS):
        count = min(cells.shape[axis], most)
        cells = np.add.reduceat(cells, np.arange(count) * cells.shape[axis] // count, axis)
        cells += (np.roll(cells, 1, axis) + np.roll(cells, -1, axis)) / 4  # as a bright pixel blends into the next
    areas = np.sin((np.arange(len(cells)) + 0.5) * math.pi / len(cells))[:, None]
    totals = np.cumsum(cells * areas + 0.1 * cells.mean())  # so that no chance is rounded away
    return np.array(cells.shape), np.append(0, totals / totals[-1])


def _added(*skies: Array) -> Array:
    rows, columns = np.max([sky.shape[:2] for sky in skies], axis=0)
    places = ((np.arange(rows) * len(sky) // rows, np.arange(columns) * sky.shape[1] // columns) for sky in skies)
    return np.asarray(sum(sky[np.ix_(*at)] for sky, at in zip(skies, places, strict=True)), np.float32)
