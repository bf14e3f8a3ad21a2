"""Finds a mesh's sharp edges, so that a box whose sides share their points is not shaded as if it were round."""

import math

import numpy as np
import warp as wp

from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.devices import start_warp

wp.set_module_options({"enable_backward": False})
_SMOOTH = math.cos(math.radians(40))  # the normals along a box's edge are 45 degrees from its faces'


@wp.kernel  # type: ignore[untyped-decorator]
def _clear(points: wp.array[wp.vec3], triangles: wp.array[wp.vec3i], normals: wp.array[wp.vec3]) -> None:
    corners = triangles[wp.tid()]
    face = wp.cross(points[corners[1]] - points[corners[0]], points[corners[2]] - points[corners[0]])
    for corner in range(3):
        normal = normals[corners[corner]]
        along = wp.dot(face, normal)
        if along * along < _SMOOTH * _SMOOTH * wp.length_sq(face) * wp.length_sq(normal):
            normals[corners[corner]] = wp.vec3()


def without_creases(points: Array, triangles: Array, normals: Array) -> Array:
    """The normals, with zero for each point on a sharp edge.

    A triangle is then shaded by the normals of its other corners or, if there are none, by its own.
    """
    start_warp()
    modules.load(wp.get_module(__name__), wp.get_device("cpu"), 1)
    normals = np.array(normals)
    wp.launch(_clear, len(triangles), [points, triangles, normals], device="cpu", record_tape=False)
    return normals
