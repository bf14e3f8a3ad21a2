"""Geometry from a few numbers: a grid, a sphere and a box."""

from typing import Annotated, Any

import numpy as np
import warp as wp

from kernelgraph import Port, node
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Gradients, check_room
from kernelgraph_nodes.geometry.meshes import Bundle, Made, area_vectors, unit

Center = Annotated[wp.vec3, Port("Where its middle is.", soft_min=-5, soft_max=5, handle="point")]

HasUvs = Annotated[bool, Port("Give it texture coordinates.")]


def _sheet(rows: int, columns: int) -> Array:
    """Two triangles for each cell of points that are numbered row by row. They face along row axis × column axis."""
    first = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[:-1, :-1]
    return (first.reshape(-1, 1) + np.array([0, columns, 1, 1, columns, columns + 1], np.int32)).reshape(-1, 3)


def _sheet_uvs(rows: int, columns: int) -> Array:
    """For each point, with row 0 at the top."""
    u, v = np.meshgrid(np.linspace(0, 1, columns), np.linspace(1, 0, rows))
    return np.stack([u.ravel(), v.ravel()], axis=1, dtype=np.float32)


def _moments(gradient: Bundle, unit_shape: Bundle) -> tuple[Array, Array]:
    """The gradients of a shape's size and centre, from its points when it has size 1 and lies at the origin."""
    pulls = np.broadcast_to(gradient.get("points", 0.0), unit_shape["points"].shape).astype(float)
    return (pulls * unit_shape["points"]).sum(axis=0), pulls.sum(axis=0)


def _grid_back(gradient: Bundle, result: Bundle, /, rows: int, columns: int, **_: Any) -> Gradients:
    size, center = _moments(gradient, grid((1, 1), rows, columns))
    return {"size": size[::2], "center": center}


@node("geometry.grid", host=True, synonyms=["plane", "sheet"], backward=_grid_back)
def grid(
    size: Annotated[wp.vec2, Port("Its extent along X and Z.", min=0, soft_max=10)] = (2.0, 2.0),
    rows: Annotated[int, Port("How many points along Z.", min=2, max=4096, soft_max=256)] = 64,
    columns: Annotated[int, Port("How many points along X.", min=2, max=4096, soft_max=256)] = 64,
    center: Center = (0.0, 0.0, 0.0),
    uvs: HasUvs = False,
) -> Made:
    """A flat sheet of triangles in the XZ plane, facing up.

    Point `row * columns + column` matches `[row, column]` of an image seen from above, with row 0 at the lowest Z.
    """
    check_room((rows, columns), 64, "rows")
    points = np.full((rows, columns, 3), center, np.float32)
    points[..., 0] += np.linspace(-0.5, 0.5, columns) * size[0]
    points[..., 2] += np.linspace(-0.5, 0.5, rows)[:, None] * size[1]
    normals = np.full((rows * columns, 3), (0, 1, 0), np.float32)
    made = {"points": points.reshape(-1, 3), "triangles": _sheet(rows, columns), "normals": normals}
    return made | {"uvs": _sheet_uvs(rows, columns)} if uvs else made


def _icosahedron() -> tuple[Array, Array]:
    """Its points are the corners of three golden rectangles. Saved graphs rely on the order of both."""
    golden = (1 + 5**0.5) / 2
    rectangle = np.array([[-1, golden, 0], [1, golden, 0], [-1, -golden, 0], [1, -golden, 0]])
    points = np.concatenate([np.roll(rectangle, turn, axis=1) for turn in range(3)])
    top, bottom = [11, 5, 1, 7, 10], [9, 4, 2, 6, 8]  # the rings around points 0 and 3
    triangles = [[0, top[k], top[k - 4]] for k in range(5)]
    triangles += [[top[2 - k], top[1 - k], bottom[k]] for k in range(5)]
    triangles += [[3, bottom[k], bottom[k - 4]] for k in range(5)]
    triangles += [[bottom[k - 4], bottom[k], top[1 - k]] for k in range(5)]
    return points / np.hypot(1, golden), np.array(triangles)


def _subdivided(points: Array, triangles: Array) -> tuple[Array, Array]:
    """Each edge gets a point on the unit sphere, and each triangle becomes four."""
    ends = np.stack([triangles, np.roll(triangles, -1, axis=1)])
    edges, numbers = np.unique(ends.max(axis=0) * len(points) + ends.min(axis=0), return_inverse=True)
    middles = points[edges // len(points)] + points[edges % len(points)]
    six = np.hstack([triangles, len(points) + numbers.reshape(-1, 3)])
    points = np.concatenate([points, middles / np.linalg.norm(middles, axis=1, keepdims=True)])
    return points, six[:, [0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5]].reshape(-1, 3)


def _map_uvs(corners: Array) -> Array:
    """Longitude and latitude, for directions by [triangle, corner]. No triangle wraps around, so u may pass 0 or 1."""
    (x, y, z), (middle_x, _, middle_z) = corners.T, corners.sum(axis=1).T
    middle = np.arctan2(middle_x, middle_z) / (2 * np.pi)
    offset = np.where(np.hypot(x, z) > 1e-9, (np.arctan2(x, z) / (2 * np.pi) - middle + 0.5) % 1 - 0.5, 0)
    return np.array([middle + offset + 0.5, np.arcsin(y.clip(-1, 1)) / np.pi + 0.5], np.float32).T.reshape(-1, 2)


def _sphere_back(gradient: Bundle, result: Bundle, /, **_: Any) -> Gradients:
    radii, center = _moments(gradient, {"points": result["normals"]})
    return {"radius": radii.sum(), "center": center}


@node("geometry.sphere", host=True, synonyms=["ball", "icosphere"], backward=_sphere_back)
def sphere(
    radius: Annotated[float, Port("From its middle to each point.", min=0, soft_max=5, handle="radius")] = 1.0,
    subdivisions: Annotated[int, Port("Each splits every triangle in four.", min=0, max=8, soft_max=6)] = 4,
    center: Center = (0.0, 0.0, 0.0),
    uvs: HasUvs = False,
) -> Made:
    """A closed sphere of nearly equal triangles.

    It has `10 * 4 ** subdivisions + 2` points: 2,562 for 4 subdivisions, 10,242 for 5 and 40,962 for 6.
    """
    points, triangles = _icosahedron()
    for _ in range(subdivisions):
        points, triangles = _subdivided(points, triangles)
    normals = points.astype(np.float32)
    made = {"points": normals * radius + center, "triangles": triangles.astype(np.int32, order="C"), "normals": normals}
    return made | {"uvs": _map_uvs(points[triangles])} if uvs else made


def _side_uvs(corners: Array) -> Array:
    """For a unit cube's points by [triangle, corner]. Each side has the whole picture, upright from outside."""
    normals = unit(area_vectors(corners.reshape(-1, 3), np.arange(corners.size // 3).reshape(-1, 3)))
    up = np.where(normals[:, 1:2], normals[:, 1:2] * [0, 0, -1], [0, 1, 0])
    return np.asarray(corners @ np.stack([np.cross(up, normals), up], axis=2) + 0.5, np.float32).reshape(-1, 2)


def _box_back(gradient: Bundle, result: Bundle, /, segments: int, **_: Any) -> Gradients:
    size, center = _moments(gradient, box((1, 1, 1), segments))
    return {"size": size, "center": center}


@node("geometry.box", host=True, synonyms=["cube"], backward=_box_back)
def box(
    size: Annotated[wp.vec3, Port("Its extent along X, Y and Z.", min=0, soft_max=10, handle="scale")] = (
        2.0,
        2.0,
        2.0,
    ),
    segments: Annotated[int, Port("How many parts each edge is cut into.", min=1, max=512, soft_max=64)] = 8,
    center: Center = (0.0, 0.0, 0.0),
    uvs: HasUvs = False,
) -> Made:
    """A closed box, whose sides share the points along their edges."""
    lattice = (segments + 1,) * 3
    row, column = np.indices(lattice[:2]).reshape(2, -1)
    far, near = np.full_like(row, segments), np.zeros_like(row)
    sides = [np.roll(side, turn, axis=0) for side in ([row, column, far], [column, row, near]) for turn in range(3)]
    places, welded = np.unique(np.ravel_multi_index(tuple(np.hstack(sides)), lattice), return_inverse=True)
    triangles = welded.reshape(6, -1)[:, _sheet(segments + 1, segments + 1)].reshape(-1, 3)
    cube = np.stack(np.unravel_index(places, lattice), axis=1) / segments - 0.5
    points = (cube * size + center).astype(np.float32)
    made = {"points": points, "triangles": triangles.astype(np.int32), "normals": unit(np.trunc(2 * cube))}
    return made | {"uvs": _side_uvs(cube[triangles])} if uvs else made
