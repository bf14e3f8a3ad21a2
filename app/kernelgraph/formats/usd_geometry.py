"""The geometry of a USD scene: meshes, points, curves, shapes, and instances of them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.formats import geometry, parts, polygons, usd, usd_shapes
from kernelgraph.formats.parts import Part
from kernelgraph.formats.usd_skinning import Skinning
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.values import Array, Bundle

_OUR_NAMES = {"normals": "normals", "displayColor": "colors", "velocities": "velocities", "widths": "radii"}
_UV_NAMES = ("st", "st0", "st_0", "UVMap", "uv", "map1")
_ATTRIBUTES = ("normals", "velocities", "widths", "accelerations", "ids")  # of points, though they are not primvars


class _Faces(NamedTuple):
    """What a prim's values for each face, or for each corner of a face, belong to."""

    sizes: Array
    corners: Array
    places: Array  # for each triangle, the positions of its corners in `corners`


_NO_FACES = _Faces(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3), int))


def read(path: Path, prim: str = "", time_code: float = 0) -> Bundle:
    """All that is visible at or below a prim, in world space."""
    with usd.opened(path) as stage:
        root = usd.whole_prim(stage, prim or "/", with_children=True)
        scene = _Scene(stage, path, time_code, _purpose(root))
        for problem in usd.missing_parts(stage):
            scene.warn(problem)
        found = [parts.placed(part, matrix[None]) for _, part, matrix in scene.below(root)]
        if not found:
            raise InputError(f"there is no visible Mesh or other geometry in {root.GetPath()}")
        return parts.as_bundle(parts.joined(found, path))


class _Scene:
    def __init__(self, stage: Any, path: Path, time_code: float, purpose: str) -> None:
        from pxr import UsdGeom

        self.stage, self.path, self.time, self.purposes = stage, path, time_code, ("default", "render", purpose)
        self.instancers: list[Any] = []  # those whose prototypes are being read
        self.motion_time = time_code  # velocities do not carry points on past the ends of the animation
        if stage.HasAuthoredTimeCodeRange():
            self.motion_time = min(max(time_code, stage.GetStartTimeCode()), stage.GetEndTimeCode())
        self.transforms = UsdGeom.XformCache(time_code)
        self.skinning = Skinning(time_code, self.transforms)

    def warn(self, text: str) -> None:
        parts.warn(self.path, text)

    def below(self, root: Any) -> Iterator[tuple[Any, Part, Array]]:
        """Each visible prim that has geometry, that geometry in its own space, and its matrix."""
        from pxr import Usd, UsdGeom

        # A prototype is often an `over` or a class, so that it is not drawn where it stands.
        is_drawn = root.IsDefined() and not root.IsAbstract()
        wanted = Usd.PrimDefaultPredicate if is_drawn else Usd.PrimIsActive & Usd.PrimIsLoaded
        walk = iter(Usd.PrimRange(root, Usd.TraverseInstanceProxies(wanted)))
        for prim in walk:
            shown, is_instancer = UsdGeom.Imageable(prim), prim.IsA(UsdGeom.PointInstancer)
            is_hidden = (prim != root or self.instancers) and shown and self.get(prim, "visibility") == "invisible"
            if is_hidden or is_instancer:
                walk.PruneChildren()
            # Unlike visibility, a purpose can be overridden further down.
            if not is_hidden and (is_instancer or prim.IsA(UsdGeom.Gprim)) and _purpose(prim) in self.purposes:
                with prefixed(str(prim.GetPath())):
                    part = self.instances(prim) if is_instancer else self.shape(prim)
                if part:
                    yield prim, part, self.matrix(prim)

    def matrix(self, prim: Any) -> Array:
        return np.array(self.transforms.GetLocalToWorldTransform(prim)).T

    def get(self, prim: Any, name: str) -> Any:
        attribute = prim.GetAttribute(name)
        return attribute.Get(self.time) if attribute else None

    def integers(self, prim: Any, name: str) -> Array:
        return np.array(self.get(prim, name) or [], int)

    def moving_time(self, prim: Any) -> float:
        return self.motion_time if self.get(prim, "velocities") else self.time

    def shape(self, prim: Any) -> Part | None:
        from pxr import UsdGeom

        kind, faces = str(prim.GetTypeName()), _NO_FACES
        if kind in usd_shapes.KINDS:
            part = usd_shapes.shape(kind, lambda name: self.get(prim, name))
        elif prim.IsA(UsdGeom.PointBased):
            stored, time = self.get(prim, "points"), self.moving_time(prim)
            moved = self.get(prim, "velocities") and UsdGeom.PointBased(prim).ComputePointsAtTime(time, time)
            points = np.array(moved or stored or np.zeros(0, np.float32)).reshape(-1, 3)
            part = Part(points.astype(np.result_type(points.dtype, np.float32), copy=False))
            if prim.IsA(UsdGeom.Curves):
                part.lines, faces = self.curves(prim, len(points))
            elif len(points) and not prim.IsA(UsdGeom.Points):
                faces = self.faces(prim, part.points)
                part.triangles = faces.corners[faces.places]
                part.at_triangles = polygons.marks(faces.sizes, faces.places)
            elif self.get(prim, "faceVertexCounts"):
                self.warn(f"{prim.GetPath()} is left out, since it has faces but no points; a clip may be missing")
        else:
            self.warn(f"{prim.GetPath()} is left out, since a {kind} has no points or surface to read")
            return None
        self.add_attributes(prim, part, faces)
        if (posed := self.skinning.posed(prim, part.points)) is not None:
            part.points = posed
            if "normals" in part.at_points:
                part.at_points["normals"] = geometry.point_areas(posed, part.triangles)
        return part

    def faces(self, prim: Any, points: Array) -> _Faces:
        from pxr import UsdGeom

        sizes, corners = self.integers(prim, "faceVertexCounts"), self.integers(prim, "faceVertexIndices")
        if prim.GetTypeName() == "TetMesh":
            corners = self.integers(prim, "surfaceFaceVertexIndices").ravel()
            if not len(corners):
                corners = np.array(UsdGeom.TetMesh.ComputeSurfaceFaces(UsdGeom.TetMesh(prim), self.time), int).ravel()
            sizes = np.full(len(corners) // 3, 3)
        elif prim.IsA(UsdGeom.NurbsPatch):
            self.warn(f"{prim.GetPath()} is read as the net of its control points; convert it to a mesh")
            grid = np.arange(len(points)).reshape(self.get(prim, "vVertexCount"), self.get(prim, "uVertexCount"))
            corners = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).ravel()
            sizes = np.full(len(corners) // 4, 4)
        places = geometry.triangle_corners(points, sizes, corners)
        places = places[~np.isin(_faces_of(places, sizes), self.integers(prim, "holeIndices"))]
        return _Faces(sizes, corners, places[:, ::-1] if self.get(prim, "orientation") == "leftHanded" else places)

    def curves(self, prim: Any, count: int) -> tuple[Array, _Faces]:
        """Its lines. For the sake of its primvars, each curve counts as a face."""
        sizes = self.integers(prim, "curveVertexCounts")
        if sizes.sum() != count or (sizes < 0).any():
            raise InputError(f"its curves have {sizes.sum()} points, but {count} are listed")
        if self.get(prim, "type") != "linear":
            self.warn(f"{prim.GetPath()} is read as straight lines between its control points")
        lines = geometry.segments(sizes, np.arange(count))
        if self.get(prim, "wrap") == "periodic":
            ends = np.cumsum(sizes)
            lines = np.vstack([lines, np.column_stack([ends - 1, ends - sizes])[sizes > 2]])
        return lines, _NO_FACES._replace(sizes=sizes, corners=np.arange(count))

    def sources(self, prim: Any) -> Iterator[tuple[str, Array, str]]:
        """The name in a bundle, the values and the interpolation of each primvar, and of the attributes like them."""
        from pxr import UsdGeom

        primvars = {p.GetPrimvarName(): p for p in UsdGeom.PrimvarsAPI(prim).FindPrimvarsWithInheritance()}
        textures = [name for name, p in primvars.items() if str(p.GetTypeName()).startswith("texCoord2")]
        uv_name = next((name for name in (*_UV_NAMES, *textures) if name in primvars), None)
        for name in dict.fromkeys([*_ATTRIBUTES, *primvars]):
            if primvar := primvars.get(name):
                spread, size = primvar.GetInterpolation(), primvar.GetElementSize()
                # Any other constant is a setting of the prim, as for a renderer.
                is_setting = spread == "constant" and name not in (*_OUR_NAMES, "displayOpacity", uv_name)
                if is_setting or name.startswith("skel:"):
                    continue
                value = primvar.ComputeFlattened(self.time)
            elif value := self.get(prim, name):
                spread, size = prim.GetAttribute(name).GetMetadata("interpolation") or "vertex", 1
            values = np.array([] if value is None else value)
            if values.dtype.kind not in "biuf" or (value is None and primvar and primvar.Get(self.time)):
                self.warn(f"{prim.GetPath()}: '{name}' is left out, since it holds no numbers, or has bad indices")
            elif values.size:
                values = np.array(values, ndmin=2 if name in ("normals", "displayColor", "velocities") else 1)
                if size > 1 and name not in _OUR_NAMES and not len(values) % size:
                    values = values.reshape(-1, size, *values.shape[1:])
                ours = "uvs" if name == uv_name and values.shape[1:] == (2,) else name.replace(":", "_")
                values = values / 2 if name == "widths" else values
                yield parts.own_name(_OUR_NAMES.get(name, ours), values), values, spread

    def add_attributes(self, prim: Any, part: Part, faces: _Faces) -> None:
        count, (sizes, corners, places) = len(part.points), faces
        for name, values, spread in self.sources(prim) if count else ():
            # A bundle has the usual attributes only at points, and lines have no values of their own.
            is_averaged = name in _OUR_NAMES.values() or not len(places)
            if spread == "uniform" and len(values) == len(sizes):
                if not (is_averaged or name == "uvs"):
                    part.at_triangles[name] = values[_faces_of(places, sizes)]
                    continue
                values, spread = np.repeat(values, sizes, axis=0), "faceVarying"
            if len(values) == len(corners) and (spread == "faceVarying" or len(values) not in (1, count)):
                if is_averaged:
                    means = geometry.per_point(values.reshape(len(values), -1), corners, count)
                    part.at_points[name] = means.reshape(count, *values.shape[1:]).astype(values.dtype)
                else:
                    part.at_corners[name] = values[places]
            elif len(values) in (1, count):
                part.at_points[name] = np.broadcast_to(values, (count, *values.shape[1:]))
            else:
                self.warn(f"{prim.GetPath()}: '{name}' is left out, since its {len(values)} values fit no part of it")

    def instances(self, prim: Any) -> Part:
        """In the instancer's order and in its space."""
        from pxr import Usd, UsdGeom

        if prim in self.instancers:
            raise InputError("it is among its own prototypes")
        instancer, time = UsdGeom.PointInstancer(prim), self.moving_time(prim)
        targets, chosen = instancer.GetPrototypesRel().GetForwardedTargets(), self.integers(prim, "protoIndices")
        if len(chosen) != (count := len(self.get(prim, "positions") or [])):
            if len(targets) != 1 or prim.IsInstanceProxy():
                raise InputError(f"it has {count} positions, but {len(chosen)} protoIndices")
            chosen = np.zeros(count, int)  # Warp's renderer sets them once, however the number of particles changes
            with Usd.EditContext(self.stage, self.stage.GetSessionLayer()):  # which has no file
                instancer.CreateProtoIndicesAttr().Set(chosen)
        if count and not 0 <= chosen.min() <= chosen.max() < len(targets):
            raise InputError(
                f"its protoIndices go from {chosen.min()} to {chosen.max()}, but it has {len(targets)} prototypes"
            )
        computed = instancer.ComputeInstanceTransformsAtTime(
            time, time, instancer.ExcludeProtoXform, instancer.IgnoreMask
        )
        if len(computed) != count:
            raise InputError(f"its scales and orientations do not number {count}, as its positions do")
        matrices = np.array(computed).reshape(-1, 4, 4).mT
        is_shown = np.array(instancer.ComputeMaskAtTime(self.time) or np.ones(count), bool)
        own = Part(matrices[:, :3, 3])
        self.add_attributes(prim, own, _NO_FACES)
        own.at_points.pop("normals", None)

        found, keys = [], []
        self.instancers.append(prim)
        for number in np.unique(chosen[is_shown]):
            which = np.flatnonzero(is_shown & (chosen == number))
            if not (prototype := self.stage.GetPrimAtPath(targets[number])):
                self.warn(f"{prim.GetPath()}: the instances of {targets[number]} are left out, since it is missing")
                continue
            for copies in self.copies(prototype, matrices[which]):
                each = len(copies.points) // len(which)
                given = {name: values[which].repeat(each, axis=0) for name, values in own.at_points.items()}
                found.append(replace(copies, at_points=copies.at_points | given))
                keys.append(which.repeat(each))
        self.instancers.pop()
        whole = parts.joined(found, self.path)
        return _sorted(whole, np.concatenate(keys)) if len(found) > 1 else whole

    def copies(self, prototype: Any, matrices: Array) -> Iterator[Part]:
        """Of each of its prims. A prototype that is one sphere stands for particles, unless it is stretched."""
        found = list(self.below(prototype))
        for prim, part, _ in found:
            within, _ = self.transforms.ComputeRelativeTransform(prim, prototype.GetParent())
            whole = matrices @ np.array(within).T
            if len(found) == 1 and prim.GetTypeName() == "Sphere" and _are_uniform(whole[:, :3, :3]):
                radius = {"radii": np.array([abs(self.get(prim, "radius"))])}
                own = {name: values[:1] for name, values in part.at_points.items()}
                part = Part(np.zeros((1, 3), np.float32), at_points=own | radius)
            yield parts.placed(part, whole)


def _purpose(prim: Any) -> str:
    from pxr import UsdGeom

    return str(UsdGeom.Imageable(prim).ComputePurpose())


def _faces_of(places: Array, sizes: Array) -> Array:
    return np.searchsorted(np.cumsum(sizes), places[:, 0], side="right")


def _are_uniform(linear: Array) -> bool:
    """Whether each scales alike in every direction, as far as the half floats of an orientation can tell."""
    squares = linear.mT @ linear
    return bool((abs(squares - squares[:, :1, :1] * np.eye(3)) <= 1e-2 * squares[:, :1, :1]).all())


def _sorted(part: Part, keys: Array) -> Part:
    """By a key for each point, which the points of a triangle or a line share."""
    order, by_triangle, by_line = (
        np.argsort(k, stable=True) for k in (keys, keys[part.triangles[:, 0]], keys[part.lines[:, 0]])
    )
    numbers = np.argsort(order)
    tables = [(part.at_points, order), (part.at_triangles, by_triangle), (part.at_corners, by_triangle)]
    return Part(
        part.points[order],
        numbers[part.triangles[by_triangle]],
        numbers[part.lines[by_line]],
        *({name: values[rows] for name, values in table.items()} for table, rows in tables),
    )
