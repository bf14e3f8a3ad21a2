"""What the Camera node's numbers mean, for the renderer and for a viewer that looks through it."""

import math

import numpy as np

from kernelgraph.model.values import Array

FILM_WIDTH = 36.0  # millimetres


def angles_towards(way: Array) -> tuple[float, float]:
    """The turn about y and the tilt downwards of a camera that looks that way. With neither, it looks along -z."""
    x, y, z = map(float, way)
    return math.atan2(x, -z) if x or z else 0.0, math.atan2(-y, math.hypot(x, z))


def axes_at(turn: float, tilt: float) -> Array:
    """A camera's right, up and back vectors, as rows."""
    x, z, level, rise = math.cos(turn), math.sin(turn), math.cos(tilt), math.sin(tilt)
    return np.array([[x, 0, z], [z * rise, level, -x * rise], [-z * level, rise, x * level]])


def axes_towards(way: Array) -> Array:
    return axes_at(*angles_towards(way))
