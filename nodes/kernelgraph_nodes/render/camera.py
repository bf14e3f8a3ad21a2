"""The Camera node."""

import math
from typing import Annotated

import numpy as np
import warp as wp

from kernelgraph import Port, node
from kernelgraph.model.cameras import FILM_WIDTH, axes_towards
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle

_FOCAL_LENGTH = 50.0


@node("render.camera", host=True, synonyms=["view", "lens", "depth of field", "dof", "motion blur"])
def camera(
    position: Annotated[wp.vec3, Port("Where it is.", soft_min=-10, soft_max=10, handle="point")] = (-3.0, 2.0, 6.0),
    target: Annotated[wp.vec3, Port("What it looks at.", soft_min=-10, soft_max=10, handle="point")] = (0.0, 0.0, 0.0),
    focal_length: Annotated[
        float, Port("In millimetres, for a picture that is 36 mm wide.", min=0.1, soft_min=12, soft_max=200)
    ] = _FOCAL_LENGTH,
    aperture: Annotated[
        float, Port("The width of the lens, in the scene's units. At 0, all is sharp.", min=0, soft_max=0.5)
    ] = 0.0,
    focus: Annotated[float, Port("The distance that is sharp. 0 is that of the target.", min=0, soft_max=20)] = 0.0,
    shutter: Annotated[
        float, Port("The seconds over which `velocities` blur the picture.", min=0, soft_max=0.05)
    ] = 0.008,
) -> Annotated[Bundle, Port(name="camera", type="bundle")]:
    """A camera for Render Scene, with y up. A viewer can look through it, and then moves it as you orbit."""
    way = np.subtract(target, position, dtype=float)
    if not 0 < (distance := float(np.linalg.norm(way))) < math.inf:
        raise InputError("position and target must be two different points; move one of them")
    numbers = {"focal_length": focal_length, "aperture": aperture, "focus": focus or distance, "shutter": shutter}
    parts = {"position": position, "target": target} | numbers
    return {name: np.asarray(value, np.float32) for name, value in parts.items()}


def framing(box: Array, aspect: float) -> Bundle:
    """A camera that sees all of a box, from the side that a viewer starts on."""
    middle, axes = box.mean(axis=0), axes_towards(np.array([0.47, -0.36, -0.81]))
    x, y, z = axes @ (np.stack(np.meshgrid(*box.T)).reshape(3, -1).T - middle).T
    focal = 2 * _FOCAL_LENGTH / FILM_WIDTH
    distance = np.max(z + 1.06 * focal * np.maximum(abs(x), abs(y) * aspect))
    return camera(middle + axes[2] * max(distance, 1e-4 * abs(middle).max()) if distance else middle + axes[2], middle)
