"""A volume's densities, ready for rays to march through."""

from typing import NamedTuple

import numpy as np

from kernelgraph.model.values import Array


class Fog(NamedTuple):
    densities: Array  # with a margin of zeros, or empty if there is no fog
    origin: Array  # index `p` is at `origin + p @ axes`
    axes: Array

    @staticmethod
    def of(values: Array, origin: Array, axes: Array) -> "Fog":
        """Cropped to the voxels that can be seen. What is negative or not finite counts as 0."""
        with np.errstate(all="ignore"):
            values = np.asarray(values, np.float32)
            values = np.where((values > 0) & (values < 1e30), values, np.float32(0))
        is_seen = values > 1e-5 * values.max(initial=0)
        if not is_seen.any():
            return Fog(np.zeros((0, 0, 0), np.float32), np.zeros(3), np.eye(3))
        used = [np.flatnonzero(is_seen.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        cropped = values[tuple(slice(along[0], along[-1] + 1) for along in used)]
        return Fog(np.pad(cropped, 1), origin + np.array([along[0] - 1 for along in used]) @ axes, axes)


def box_around(shape: tuple[int, ...], origin: Array, axes: Array) -> Array:
    """The low and the high corner of a box around the voxels of a field."""
    corners = origin + (np.indices((2, 2, 2)).reshape(3, -1).T * shape - 0.5) @ axes
    return np.array([corners.min(axis=0), corners.max(axis=0)])
