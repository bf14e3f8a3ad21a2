"""A volume in 3-D, as smoke that is lit from above. The worker draws it, with or without OpenGL."""

import math
from typing import Any

import numpy as np
import warp as wp
from PIL import Image

from kernelgraph.formats.nanovdb import to_grid
from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.values import Array, Bundle
from kernelgraph.runtime.devices import start_warp
from kernelgraph.runtime.rendering.fog import Fog, box_around
from kernelgraph.runtime.rendering.rays import NOWHERE, sampled, span_in_field
from kernelgraph.worker.previews.raycast import Film, cast, film_of, launch_rows, ray_through
from kernelgraph.worker.protocol.scenes import Bounds, Camera, Scene, ground
from kernelgraph.worker.protocol.views import View

wp.set_module_options({"enable_backward": False})
_OPTICAL_DEPTH = 30  # across the whole volume, were it all as dense as its densest voxel
_MOST_VOXELS = 160  # along a side
_PIXELS_A_VOXEL = 5  # more would show nothing more
_EDGE_COLOR = 150, 150, 150, 130
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit], np.int32)


@wp.kernel
def _march(
    top: int,
    film: Film,
    densities: wp.array3d[float],
    light: wp.array3d[float],
    eye: wp.vec3,
    to_index: wp.mat33,
    pixels: wp.array2d[wp.vec4ub],
) -> None:
    row = top + wp.tid()
    for column in range(pixels.shape[1]):
        way = wp.normalize(ray_through(film, row, column) * to_index)
        span = span_in_field(densities, eye, way, NOWHERE)
        total, clear, distance = float(0.0), float(1.0), span[0] + 0.5  # noqa: UP018
        for _ in range(int(wp.clamp(span[1] - span[0] + 0.5, 0.0, float(3 * _MOST_VOXELS)))):
            depth = sampled(densities, eye + way * distance)
            if depth > 1.0e-4:
                opacity = depth / (1.0 + 0.5 * depth)  # near to 1 - exp(-depth)
                total += clear * wp.min(opacity, 1.0) * sampled(light, eye + way * distance)
                clear *= wp.max(1.0 - opacity, 0.0)
                if clear < 0.004:
                    break
            distance += 1.0
        if clear < 1.0:
            color = wp.lerp(wp.vec3(74.0, 82.0, 100.0), wp.vec3(250.0, 246.0, 238.0), total / (1.0 - clear))
            pixels[row, column] = wp.vec4ub(wp.vec4(color[0], color[1], color[2], 255.5 * (1.0 - clear)))


def shown(volume: Bundle, view: View) -> dict[str, Any]:
    """The parts of a preview. A plain array has the name "", and lies at its indices."""
    try:
        values, origin, axes = (volume[""], np.zeros(3), np.eye(3)) if "" in volume else to_grid(volume)[:3]
        if not (values.size and np.isfinite(origin).all()):
            raise InputError("it is empty, or has no place in space")
    except Exception as error:  # a damaged NanoVDB file can raise almost anything
        return _drawn(np.zeros((1, 1, 1)), np.zeros(3), np.eye(3), view) | {"text": describe(error)}
    return _drawn(np.linalg.norm(values, axis=3) if values.ndim > 3 else values, origin, axes, view)


def _drawn(values: Array, origin: Array, axes: Array, view: View) -> dict[str, Any]:
    """Index `p` is at `origin + p @ axes`."""
    low, high = box_around(values.shape, origin, axes)
    bounds = Bounds(tuple(low.tolist()), tuple(high.tolist()), math.dist(low, high) / 2, False)
    camera = view.camera or Camera().framing(bounds, view.size[0] / view.size[1])
    start_warp()
    corners = (origin + (_CORNERS * values.shape - 0.5) @ axes).astype(np.float32)
    box = Scene(corners, np.full((8, 4), _EDGE_COLOR, np.uint8), lines=_EDGES)
    image = Image.fromarray(
        cast(box, ground(camera, False, view.smoothing) if view.ground else None, camera, view.size)[0]
    )

    every = -(-max(values.shape) // _MOST_VOXELS)
    values = values[::every, ::every, ::every].astype(np.float32)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    is_distance = values.min() < -0.01 * values.max() and values[0, 0, 0] > 0
    values = (values < 0) * np.float32(4) if is_distance else abs(values) / (abs(values).max() or 1)
    fog = Fog.of(values * np.float32(_OPTICAL_DEPTH / max(values.shape)), origin, axes * every)
    if fog.densities.size:
        voxel = np.linalg.norm(fog.axes, axis=1).min() * camera.focal * view.size[1] / camera.distance  # in pixels
        scale = min(max(_PIXELS_A_VOXEL / voxel, 0.25), 1)
        width, height = (max(round(side * scale), 1) for side in view.size)
        pixels, to_index = np.zeros((height, width, 4), np.uint8), np.linalg.inv(fog.axes)
        eye, way = wp.vec3(*(camera.eye - fog.origin) @ to_index), wp.mat33(*(to_index / abs(to_index).max()).flat)
        film = film_of(camera, (width, height))
        launch_rows(_march, (width, height), [film, fog.densities, _light(fog.densities), eye, way, pixels])
        image.alpha_composite(Image.fromarray(pixels).resize(view.size, Image.Resampling.BILINEAR))
    return {"data": np.asarray(image), "bounds": bounds, "text": "its inside is shown" if is_distance else ""}


def _light(densities: Array) -> Array:
    """How much reaches each voxel along three axes: most from +y, and some from +z and +x."""

    def along(axis: int) -> Array:
        depths = np.flip(np.cumsum(np.flip(densities, axis), axis), axis) - densities / 2
        return 1 / (1 + depths)

    return 0.25 * along(0) + 0.55 * along(1) + 0.2 * along(2)
