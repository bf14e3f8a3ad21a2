"""The parts of a scene: placing them, joining them, and turning them into a geometry bundle and back."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.formats import geometry, polygons, precision
from kernelgraph.formats.polygons import SAME_FACE
from kernelgraph.model import instances
from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.values import Array, Bundle

_USUAL = {"normals": (3,), "velocities": (3,), "colors": (3,), "radii": (), "uvs": (2,)}  # and their elements' shapes


@dataclass
class Part:
    """Unlike a bundle, it says what each attribute belongs to."""

    points: Array
    triangles: Array = field(default_factory=lambda: np.zeros((0, 3), int))
    lines: Array = field(default_factory=lambda: np.zeros((0, 2), int))
    at_points: Bundle = field(default_factory=dict)
    at_triangles: Bundle = field(default_factory=dict)
    at_corners: Bundle = field(default_factory=dict)  # by [triangle, corner]

    def loose_points(self) -> Array:
        """Those that are in no triangle and no line."""
        is_loose = np.ones(len(self.points), bool)
        is_loose[self.triangles] = is_loose[self.lines] = False
        return np.flatnonzero(is_loose)

    def corner_values(self, name: str) -> Array | None:
        if name in self.at_points:
            return np.take(self.at_points[name], self.triangles, axis=0)
        if name in self.at_triangles:
            return self.at_triangles[name][:, None].repeat(3, axis=1)
        return self.at_corners.get(name)


def warn(path: Path, text: str) -> None:
    logging.getLogger("kernelgraph").warning("%s: %s", path.name, text)


def own_name(name: str, values: Array) -> str:
    """The name in a bundle for a file's property. It gets a final _ if the name means something else there."""
    is_taken = name in ("points", "triangles", "lines") or _USUAL.get(name, values.shape[1:]) != values.shape[1:]
    return name + "_" * is_taken


def plain_value(name: str, dtype: np.dtype[Any]) -> int:
    """For a part that lacks an attribute: white, opaque, of full size, or zero."""
    return 0 if name not in ("colors", "alpha", "displayOpacity", "scales") else 255 if dtype == np.uint8 else 1


def domain(name: str, bundle: Bundle) -> str | None:
    """Whether an attribute has a value for each of the "points", "lines", "triangles" or their "corners"."""
    if name in ("triangles", "lines"):
        return name
    counts: dict[str, int] = {key: len(bundle[key]) for key in ("points", "triangles") if key in bundle}
    if name == SAME_FACE:
        return "triangles" if bundle[name].shape == (counts.get("triangles"),) else None
    if "triangles" in counts:
        if name == "uvs" and bundle[name].shape == (counts["triangles"], 3, 2):
            return "corners"
        counts["corners"] = 3 * counts["triangles"]
    return next((key for key, count in counts.items() if bundle[name].shape[:1] == (count,)), None)


def by_triangle(values: Array, triangles: Array) -> Array:
    """A bundle's values at corners, by [triangle, corner]."""
    return values if len(values) == len(triangles) else values.reshape(len(triangles), 3, *values.shape[1:])


def corner_list(values: Array, points: Array) -> Array:
    """The reverse. They stay by triangle if there are as many corners as points, which a list would be taken for."""
    return values if 3 * len(values) == len(points) else values.reshape(3 * len(values), *values.shape[2:])


def placed(part: Part, matrices: Array) -> Part:
    """A copy for each matrix, which has its translation in the last column."""
    if np.array_equal(matrices, [np.eye(4)]):
        return part
    copies, count = len(matrices), len(part.points)
    tables = (part.at_points, part.at_triangles, part.at_corners)
    arrays = (part.points, part.triangles, part.lines, *(array for table in tables for array in table.values()))
    check_memory(32 * copies * sum(array.size for array in arrays), f"{copies:,} instances of {count:,} points")
    linear, volumes = matrices[:, :3, :3].mT, np.linalg.det(matrices[:, :3, :3])
    points = part.points @ linear + matrices[:, None, :3, 3]
    if part.points.dtype != float and not (copies and precision.local_origin(points[_farthest(matrices)]).any()):
        points = points.astype(np.float32)

    def repeated(values: Array) -> Array:
        return np.tile(values, (copies, *(1,) * (values.ndim - 1)))

    def facing_out(corners: Array) -> Array:  # a mirror would turn it inside out
        is_mirrored = np.repeat(volumes < 0, len(part.triangles))
        corners[is_mirrored] = corners[is_mirrored, ::-1]
        return corners

    at_points = {name: repeated(values) for name, values in part.at_points.items()}
    if "normals" in at_points:
        cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]]) * np.where(volumes < 0, -1, 1)[:, None, None]
        at_points["normals"] = (part.at_points["normals"] @ cofactors).reshape(-1, 3)
    if "velocities" in at_points:
        at_points["velocities"] = (part.at_points["velocities"] @ linear).reshape(-1, 3)
    if "radii" in at_points:
        at_points["radii"] = np.outer(np.cbrt(abs(volumes)), part.at_points["radii"]).ravel()
    offsets = count * np.arange(copies)[:, None, None]
    return Part(
        points.reshape(-1, 3),
        facing_out((part.triangles + offsets).reshape(-1, 3)),
        (part.lines + offsets).reshape(-1, 2),
        at_points,
        {name: repeated(values) for name, values in part.at_triangles.items()},
        {name: facing_out(repeated(values)) for name, values in part.at_corners.items()},
    )


def _farthest(matrices: Array) -> int:
    return int(abs(matrices[:, :3, 3]).max(axis=1).argmax())


def joined(parts: Sequence[Part], path: Path) -> Part:
    """A part gets a plain value for an attribute that only others have. `path` is for warnings."""
    parts = parts or [Part(np.zeros((0, 3), np.float32))]
    for part in parts:
        geometry.check_indices(part.triangles, len(part.points))
        geometry.check_indices(part.lines, len(part.points))
    parts = list(map(_welded, parts))
    offsets = np.cumsum([0, *(len(part.points) for part in parts[:-1])])
    whole = Part(
        np.concatenate([part.points for part in parts]),
        np.concatenate([part.triangles + offset for part, offset in zip(parts, offsets, strict=True)]),
        np.concatenate([part.lines + offset for part, offset in zip(parts, offsets, strict=True)]),
    )
    for name in dict.fromkeys(name for part in parts for name in part.at_points | part.at_triangles | part.at_corners):
        has_points = any(name in part.at_points for part in parts)
        has_triangles = any(name in part.at_triangles for part in parts)
        if (has_points and has_triangles) or any(name in part.at_corners for part in parts):
            table, pieces = whole.at_corners, [(part.corner_values(name), part.triangles.shape) for part in parts]
        elif has_triangles:
            table, pieces = whole.at_triangles, [(p.at_triangles.get(name), (len(p.triangles),)) for p in parts]
        else:
            table, pieces = whole.at_points, [(_point_values(part, name), (len(part.points),)) for part in parts]
        like, rank = next((values, len(shape)) for values, shape in pieces if values is not None)
        if any(values is not None and values.shape[rank:] != like.shape[rank:] for values, _ in pieces):
            warn(path, f"'{name}' is left out, since its type differs from one part to the next")
            continue
        plain = plain_value(name, like.dtype)
        filled = [np.full((*n, *like.shape[rank:]), plain, like.dtype) if v is None else v for v, n in pieces]
        table[name] = np.concatenate(filled)
    return whole


def _welded(part: Part) -> Part:
    """With values at corners moved to the points, if each point has just one."""
    moved = {}
    for name, values in part.at_corners.items():
        at_points = np.zeros((len(part.points), *values.shape[2:]), values.dtype)
        at_points[part.triangles] = values
        if np.array_equal(at_points[part.triangles], values, equal_nan=True):
            moved[name] = at_points
    rest = {name: values for name, values in part.at_corners.items() if name not in moved}
    return replace(part, at_points=part.at_points | moved, at_corners=rest)


def _point_values(part: Part, name: str) -> Array | None:
    if name == "normals" and name not in part.at_points:
        return geometry.point_areas(part.points, part.triangles)
    return part.at_points.get(name)


def as_bundle(part: Part) -> Bundle:
    """The usual attributes get their usual types."""
    bundle = {"points": part.points, "triangles": part.triangles.astype(np.int32)}
    bundle |= {"lines": part.lines.astype(np.int32)} if len(part.lines) else {}
    bundle |= part.at_points | part.at_triangles
    bundle |= {name: corner_list(values, part.points) for name, values in part.at_corners.items()}
    if "normals" in bundle:
        bundle["normals"] = unit_normals(part, bundle["normals"])
    return {name: np.ascontiguousarray(array, np.float32 if name in _USUAL else None) for name, array in bundle.items()}


def unit_normals(part: Part, given: Array) -> Array:
    """One that has no direction is worked out from the triangles, and is zero if there are none."""
    normals = given.astype(float)
    if (is_broken := ~(np.isfinite(normals).all(axis=1) & normals.any(axis=1))).any():
        normals[is_broken] = geometry.point_areas(part.points, part.triangles)[is_broken]
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    return np.asarray(normals / np.where(lengths > 0, lengths, 1))


def from_bundle(bundle: Bundle) -> tuple[Part, list[str]]:
    """For a writer. Also the names, in quotes, of the attributes that belong to no point, triangle or corner."""
    part, others = Part(bundle["points"], _indices(bundle, "triangles", 3), _indices(bundle, "lines", 2)), []
    tables = {"points": part.at_points, "triangles": part.at_triangles, "corners": part.at_corners}
    for name, values in bundle.items():
        if name in ("points", "triangles", "lines") or not values.size:
            continue
        where = domain(name, bundle)
        if where == "points" or (where and (name == "uvs" or name not in _USUAL)):
            tables[where][name] = by_triangle(values, part.triangles) if where == "corners" else values
        elif name != SAME_FACE:
            others.append(f"'{name}'")
    return part, others


def realized(bundle: Bundle, path: Path) -> Bundle:
    """For a format that has no instances. `path` is for warnings."""
    own, sets = instances.split(bundle)
    found, others = zip(*map(from_bundle, [copies.shape for copies in sets] + [own] * ("points" in own)), strict=True)
    pieces = list(found[len(sets) :])
    for shape, copies in zip(found, sets, strict=False):
        part = placed(shape, instances.matrices(copies))
        each = {n: x.repeat(len(shape.points), axis=0) for n, x in copies.each.items() if n not in instances.PLACING}
        if "velocities" in each:
            turned = each["velocities"] if copies.matrix is None else each["velocities"] @ copies.matrix[:3, :3].T
            each["velocities"] = turned + part.at_points.get("velocities", 0)
        pieces.append(replace(part, at_points=part.at_points | each))
    if lost := [name for names in others for name in names]:
        warn(path, f"it cannot hold {', '.join(lost)}; Write Bundle keeps everything")
    return as_bundle(joined(pieces, path))


def _indices(bundle: Bundle, name: str, corners: int) -> Array:
    indices = bundle.get(name, np.zeros(0))
    if indices.size and (indices.shape[1:] != (corners,) or indices.dtype.kind not in "iu"):
        raise InputError(f"{name} must be vec{corners}i[], not {indices.dtype} of shape {indices.shape}")
    geometry.check_indices(indices, len(bundle["points"]))
    return indices.astype(np.int32).reshape(-1, corners)


def take_uvs(part: Part) -> tuple[Array | None, bool]:
    """Removes its texture coordinates, for a writer. Also says whether they are at corners."""
    for table, rank in ((part.at_points, 1), (part.at_corners, 2)):
        if "uvs" in table and table["uvs"].shape[rank:] == (2,):
            return table.pop("uvs"), rank == 2
    return None, False


def take_faces(part: Part) -> polygons.Faces:
    """Its polygons, for a writer. The values at triangles become those at faces."""
    same_face = part.at_triangles.pop(SAME_FACE, np.zeros(len(part.triangles), bool))
    faces = polygons.rejoined(part.triangles, same_face, part.at_triangles.values(), list(part.at_corners.values()))
    part.at_triangles = {name: values[faces.firsts] for name, values in part.at_triangles.items()}
    return faces


def names(*tables: Bundle) -> list[str]:
    return [f"'{name}'" for table in tables for name in table if name != SAME_FACE]
