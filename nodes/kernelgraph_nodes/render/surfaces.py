"""Geometry as the path tracer takes it: a tree, and what each point and each copy is made of."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kernelgraph.formats.parts import by_triangle, domain
from kernelgraph.model import instances
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.types import GEOMETRY, Type
from kernelgraph.model.values import Array, Bundle, finite_range, stray_index, to_array
from kernelgraph.runtime.light import decoded
from kernelgraph.runtime.rendering import tree
from kernelgraph.runtime.rendering.normals import are_stale
from kernelgraph_nodes.geometry.meshes import area_vectors

_FAR = 1e4
FINISHES = ("roughness", "metal", "emission")
TYPES = {
    **{"boxes": "vec3", "links": "vec2i", "corners": "vec3i", "points": "vec4", "moves": "vec3"},
    **{"placements": "mat44", "roots": "int", "normals": "vec3", "uvs": "vec2"},
    **{"colors": "vec3", "finishes": "vec4", "copy_colors": "vec3", "copy_finishes": "vec3"},
}


class Look(NamedTuple):
    """What a surface is like where its attributes do not say."""

    color: tuple[float, ...]
    finish: tuple[float, ...]
    has_texture: bool
    shutter: float


def surfaces(objects: Mapping[str, Bundle], look: Look) -> tuple[dict[str, Array], Array | None, Array]:
    """The arrays in `TYPES` for the bundles on some ports, the box around them if they hold anything, and their origin.

    That is the world's unless they are far from it, as in map coordinates, which 32-bit floats would round visibly.
    """
    shapes, parts = list[tree.Shape](), list[dict[str, Array]]()
    for port, bundle in objects.items():
        own, sets = instances.split(bundle)
        if own and not sets and "points" not in own:
            raise InputError(f"input '{port}' has no attribute 'points'; link geometry to it")
        alone = [instances.Copies(own, {"points": np.zeros((1, 3))})] if "points" in own else []
        for copies in (*alone, *sets):
            with prefixed(f"input '{port}'"), np.errstate(all="ignore"):
                shape = _shape(copies, look.shutter)
                shapes.append(shape)
                parts.append(_materials(copies, shape, look))
    origin = _origin_for(np.concatenate([np.zeros((0, 3)), *(shape.matrices[:1, :, 3] for shape in shapes)]))
    for shape in shapes:
        shape.matrices[:, :, 3] -= origin
    built = tree.build(shapes)
    arrays = built._asdict()
    for name in TYPES.keys() - arrays.keys():
        none = np.zeros((0, *Type(TYPES[name]).element.shape))
        arrays[name] = np.concatenate([none, *(part[name] for part in parts)], dtype=np.float32)
    is_empty = built.links[0, 0] == -len(built.roots)
    return arrays, None if is_empty else built.boxes[:2].astype(float), origin


def _origin_for(points: Array) -> Array:
    """Near the first point, if that is a double and is far away."""
    is_far = points.dtype == float and points.shape[1:] == (3,) and _FAR < abs(points[:1]).max(initial=0) < np.inf
    return points[0].round() if is_far else np.zeros(3)


def _shape(copies: instances.Copies[Array], shutter: float) -> tree.Shape:
    geometry = copies.shape
    with prefixed("attribute 'points'"):
        origin = _origin_for(geometry["points"])
        points = to_array(geometry["points"] - origin if origin.any() else geometry["points"], GEOMETRY["points"])
    matrices = instances.matrices(copies)[:, :3]
    matrices[:, :, 3] += matrices[:, :, :3] @ origin
    triangles, lines = (_indices(geometry, name, kind) for name, kind in (("triangles", "vec3i"), ("lines", "vec2i")))
    is_alone = np.ones(len(points), bool)
    is_alone[triangles] = is_alone[lines] = False
    radii = _per_point(geometry, "radii", 1)
    if radii is None:
        extent = max(high - low for low, high in map(finite_range, points.T)) if is_alone.any() or len(lines) else 0
        share = 0.002 if len(lines) else min(max(0.4 / (len(points) + 1) ** 0.5, 0.002), 0.015)
        radii = np.full((1, 1), (extent or 1) * share)
    moves, copy_moves = (_per_point(part, "velocities", 3) if shutter else None for part in (geometry, copies.each))
    if copy_moves is not None and copies.matrix is not None:
        copy_moves = copy_moves @ copies.matrix[:3, :3].T
    return tree.Shape(
        points,
        radii[:, 0].clip(0),
        tree.corners_of(triangles, lines, np.flatnonzero(is_alone)),
        None if moves is None else moves * shutter,
        matrices,
        None if copy_moves is None else copy_moves * shutter,
    )


def _materials(copies: instances.Copies[Array], shape: tree.Shape, look: Look) -> dict[str, Array]:
    geometry, triangles = copies.shape, shape.corners[shape.corners[:, 2] >= 0]
    uvs = np.zeros((len(shape.corners) * look.has_texture, 3, 2), np.float32)
    if is_textured := look.has_texture and "uvs" in geometry:
        where, given = domain("uvs", geometry), np.nan_to_num(geometry["uvs"], posinf=0, neginf=0)
        if where not in ("points", "corners") or given.shape[-1] != 2:
            raise InputError("'uvs' must be a vec2 for each point, or for each corner of each triangle; set it again")
        if where == "points":
            uvs[:] = given[shape.corners]
        else:
            uvs[: len(triangles)] = by_triangle(given, triangles)
    colors, finishes = _paint(geometry, np.ones(3) if is_textured else decoded(np.array(look.color)), look.finish)
    copy_colors, copy_finishes = _paint(copies.each, np.full(3, -1), (-1, -1, -1))
    normals = _per_point(geometry, "normals", 3)
    if normals is not None and are_stale(shape.points, triangles, normals):
        areas = np.repeat(area_vectors(shape.points, triangles), 3, axis=0)
        normals = np.stack([np.bincount(triangles.ravel(), part, len(normals)) for part in areas.T], axis=1)
    return {
        "normals": np.zeros_like(shape.points) if normals is None else normals,
        "uvs": uvs.reshape(-1, 2),
        "colors": colors,
        "finishes": np.column_stack([finishes, np.full(len(finishes), is_textured, np.float32)]),
        "copy_colors": copy_colors,
        "copy_finishes": copy_finishes,
    }


def _paint(geometry: Bundle, color: Array, finish: tuple[float, ...]) -> tuple[Array, Array]:
    """Each point's linear colour and its finish, which are the given ones if it has none."""
    count, colors = len(geometry["points"]), _per_point(geometry, "colors", 3)
    finishes = np.tile(np.array(finish, np.float32), (count, 1))
    for column, name in enumerate(FINISHES):
        if (given := _per_point(geometry, name, 1)) is not None:
            finishes[:, column] = np.nan_to_num(given[:, 0]).clip(0, None if name == "emission" else 1)
    return np.broadcast_to(color, (count, 3)) if colors is None else decoded(np.nan_to_num(colors).clip(0)), finishes


def _per_point(geometry: Bundle, name: str, width: int) -> Array | None:
    """As rows. One value may stand for all the points, and a colour's alpha is dropped."""
    if name not in geometry or not geometry[name].size:
        return None
    count, values = len(geometry["points"]), geometry[name]
    values = values[:, :3] if name == "colors" and values.shape[1:] == (4,) else values
    if values.size not in (width, count * width) or (width > 1 and values.shape[-1] != width):
        each = "a number" if width == 1 else f"{width} numbers"
        raise InputError(f"'{name}' has shape {values.shape}; give it {each} for each of the {count} points")
    return np.broadcast_to(values.reshape(-1, width).astype(np.float32, copy=False), (count, width))


def _indices(geometry: Bundle, name: str, element: str) -> Array:
    kind, count = Type(element, 1), len(geometry["points"])
    with prefixed(f"attribute '{name}'"):
        indices = to_array(geometry.get(name, np.zeros((0, *kind.element.shape), np.int32)), kind)
    if (wrong := stray_index(indices, count)) is not None:
        raise InputError(f"a {name[:-1]} uses point {wrong}, but there are {count} points, counted from 0")
    return indices
