"""A mesh from a volume. Each voxel owns the cell and the three edges that lie beyond it."""

import math
from typing import Annotated, Any

import numpy as np

from kernelgraph import Port
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import BUNDLE, DOUBLE, INT, Type
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import check_room, reshaped
from kernelgraph_nodes.array.composing import running_totals
from kernelgraph_nodes.geometry.composing import as_numbers, point_normals
from kernelgraph_nodes.geometry.meshes import Made
from kernelgraph_nodes.spatial.cases import tables

_UPRIGHT = {
    "origin": Value(Type("vec3d"), np.zeros(3)),
    "voxel_size": Value(DOUBLE, np.ones(())),
    "axes": Value(Type("mat33d"), np.eye(3)),
}


def _placed(volume: Value) -> tuple[Value, dict[str, Value]]:
    """A field, and where it lies: index `p` is at `origin + voxel_size * p @ axes`."""
    if not volume.type.is_bundle:
        return volume, _UPRIGHT
    parts, names = volume.attributes, ["origin", "voxel_size"]
    if "nanovdb" in parts:
        from kernelgraph_nodes.spatial import nanovdb

        values, origin, axes = nanovdb.dense(parts["nanovdb"].array.tobytes())
        parts, names = Value(BUNDLE, {"values": values, "origin": origin, "axes": axes}).attributes, ["origin", "axes"]
    if not parts.keys() >= {"values", *names}:
        raise InputError("input 'volume' takes a volume or a float[,,]; make one from a mesh with Signed Distance")
    return parts["values"], _UPRIGHT | {name: parts[name].cast(_UPRIGHT[name].type) for name in names}


def points_before(case: int, axis: int) -> int:
    """How many of a voxel's edges before this one the surface crosses."""
    count = int(0)
    for earlier in range(3):
        count += int(earlier < axis) & (case ^ (case >> (1 << earlier)))
    return count


def point_on(cases: Any, firsts: Any, x: int, y: int, z: int, edge: int) -> Any:
    """The number of the point on one of a cell's edges."""
    corner = edge // 3
    i, j, k = x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2)
    return firsts[i, j, k][0] + points_before(int(cases[i, j, k]), edge % 3)


_DEPTHS = """
    field, margin = inputs.field, inputs.margin
    i = wp.clamp(x - margin, 0, field.shape[0] - 1)
    j = wp.clamp(y - margin, 0, field.shape[1] - 1)
    k = wp.clamp(z - margin, 0, field.shape[2] - 1)
    depth = (float(field[i, j, k]) - inputs.level) * float(inputs.sign)
    assert wp.isfinite(depth), "some values of input 'volume' are NaN or infinite; mend the node that gives them"
    # The margin is outside, which closes the surface.
    wp.where(i + margin == x and j + margin == y and k + margin == z, depth, wp.abs(depth))
"""
_CASES = """
    depths = inputs.depths
    last = wp.vec3i(depths.shape[0] - 1, depths.shape[1] - 1, depths.shape[2] - 1)
    case = int(0)
    for corner in range(8):
        i, j, k = x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2)
        case |= int(depths[wp.min(i, last[0]), wp.min(j, last[1]), wp.min(k, last[2])] < 0.0) << corner
    has_cell = x < last[0] and y < last[1] and z < last[2]
    outputs.cases[x, y, z] = wp.uint8(case)
    outputs.counts[x, y, z] = wp.vec2i(points_before(case, 3), int(has_cell) * inputs.triangle_counts[case])
"""
_TOTALS = """
    for k in range(wp.max(inputs.firsts.shape[0] - 1, 0), inputs.firsts.shape[0]):  # the last voxel makes nothing
        outputs.points[0] = inputs.firsts[k][0]
        outputs.triangles[0] = inputs.firsts[k][1]
"""
_TRIANGLES = """
    case = int(inputs.cases[x, y, z])
    if case == 0 or case == 255:
        return
    first = inputs.firsts[x, y, z]
    for axis in range(3):
        if points_before(case, axis + 1) > points_before(case, axis):
            outputs.edges[first[0] + points_before(case, axis)] = wp.vec4i(x, y, z, axis)
    is_mirrored = inputs.voxel_size * wp.determinant(inputs.axes) < wp.float64(0.0)
    for n in range(inputs.counts[x, y, z][1]):
        edges = inputs.triangle_edges[case, n]
        a = point_on(inputs.cases, inputs.firsts, x, y, z, edges[0])
        b = point_on(inputs.cases, inputs.firsts, x, y, z, edges[1])
        c = point_on(inputs.cases, inputs.firsts, x, y, z, edges[2])
        outputs.triangles[first[1] + n] = wp.where(is_mirrored, wp.vec3i(c, b, a), wp.vec3i(a, b, c))
"""
_POINTS = """
    edge = inputs.edges[i]
    start, step = wp.vec3i(edge[0], edge[1], edge[2]), wp.vec3i(int(edge[3] == 0), int(edge[3] == 1), int(edge[3] == 2))
    stop = start + step
    near = wp.float64(inputs.depths[start[0], start[1], start[2]])
    far = wp.float64(inputs.depths[stop[0], stop[1], stop[2]])
    index = wp.vec3d(start - wp.vec3i(inputs.margin)) + wp.vec3d(step) * (near / (near - far))
    wp.vec3(inputs.origin + inputs.voxel_size * (index @ inputs.axes))
"""


@composite("spatial.marching_cubes", synonyms=["isosurface", "volume to mesh", "polygonize"])
def marching_cubes(
    kernels: Composer,
    /,
    volume: Annotated[Any, Port("A volume, or a float[,,] whose value [x, y, z] lies at that position.")],
    level: Annotated[float, Port("The value on the surface.", soft_min=-1, soft_max=1)] = 0.0,
    inside: Annotated[
        str, Port("Which values are inside: below for a distance, above for a density.", choices=["below", "above"])
    ] = "below",
    closed: Annotated[bool, Port("Cap the surface where the inside meets the edge of the volume.")] = True,
) -> Made:
    """A mesh from a volume: the surface where it has some level.

    The mesh faces outwards and has normals. Its caps lie half a voxel beyond the volume. For a gradient, the points
    slide along the edges of their cells, and the triangles stay as they are.
    """
    field, place = _placed(volume)
    if len(field.layout) != 3:
        raise InputError(f"input 'volume' must hold one number at each [x, y, z], but it has shape {field.layout}")
    check_room(field.layout, 32, "volume")
    margin = int(closed) if all(field.layout) else 0
    shape = tuple(size + 2 * margin for size in field.layout)
    voxels, (triangle_counts, triangle_edges) = dict(zip("xyz", shape, strict=True)), tables()

    sign, field = 1 if inside == "below" else -1, as_numbers(field, *field.layout)
    depths = kernels.map(_DEPTHS, voxels, (), "float", field=field, level=level, sign=sign, margin=margin)
    outputs = {"cases": Output("uint8", shape), "counts": Output("vec2i", shape)}
    cells = kernels.launch(_CASES, voxels, outputs, [points_before], depths=depths, triangle_counts=triangle_counts)
    firsts = running_totals(kernels, reshaped(cells["counts"], "vec2i", (math.prod(shape),)), 0, "vec2i", 0)
    totals = kernels.launch(_TOTALS, {}, dict.fromkeys(["points", "triangles"], Output("int", ())), firsts=firsts)
    point_count, triangle_count = (total.cast(INT).as_length() for total in totals.values())

    outputs = {"edges": Output("vec4i", (point_count,)), "triangles": Output("vec3i", (triangle_count,))}
    cells |= {"firsts": reshaped(firsts, "vec2i", shape), "triangle_edges": triangle_edges}
    edges, triangles = kernels.launch(_TRIANGLES, voxels, outputs, [point_on], **cells, **place).values()
    points = kernels.map(_POINTS, {"i": point_count}, (), "vec3", edges=edges, depths=depths, margin=margin, **place)
    return {"points": points, "triangles": triangles, "normals": point_normals(kernels, points, triangles)}
