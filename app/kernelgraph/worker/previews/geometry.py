"""Meshes, points, lines and vectors, as a scene or as a picture of one."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kernelgraph.formats.parts import by_triangle, domain
from kernelgraph.formats.precision import local_origin
from kernelgraph.model.values import Array, finite_range, stray_index
from kernelgraph.runtime.rendering.normals import are_stale
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.previews.painting import paint, scale_for
from kernelgraph.worker.protocol.scenes import Bounds, Camera, Scene, ground
from kernelgraph.worker.protocol.views import PLAIN, Scale, View

_HEIGHT = "(height)"  # colours that need no attribute
CHECKER = "(checker)"  # shows the `uvs`
_CLAY = (199, 194, 184)
_POINTS, _VECTORS, _TRIANGLES = 200_000, 1500, 4_000_000
FAR = 1e4  # from the origin, as in map coordinates. A scene's 32-bit floats would round them visibly.
_SKETCHED = 16  # a thumbnail draws this many times fewer primitives


class Geometry:
    """Points, with the fields that go with them. A field that does not fit is passed over."""

    def __init__(self, points: Field, fields: dict[str, Field], is_sketch: bool) -> None:
        self.points, self.thrift = points.flattened(), _SKETCHED if is_sketch else 1
        self.count = len(self.points.array)
        self.triangles, self.lines = self._indices(fields.get("triangles"), 3), self._indices(fields.get("lines"), 2)
        self.fields = {
            name: field.flattened()
            for name, field in fields.items()
            if field.shape == points.shape and field.is_drawable and name not in ("triangles", "lines")
        }
        self.vectors = [name for name, field in self.fields.items() if field.is_spatial and field.key != points.key]
        self.uvs: Array | None = None  # for each point, or by [triangle, corner]
        if "uvs" in fields and len(self.triangles) and (uvs := fields["uvs"].array).shape[-1:] == (2,):
            owner = domain("uvs", {"points": self.points.array, "triangles": self.triangles, "uvs": uvs})
            self.uvs = uvs if owner == "points" else by_triangle(uvs, self.triangles) if owner == "corners" else None

    def attributes(self, kind: str) -> list[str]:
        """The attributes that this kind of view can show, the best first. Empty if the kind does not apply."""
        if kind == "mesh" and not len(self.triangles):
            return []
        if kind == "vectors":
            return sorted(self.vectors, key=lambda name: name != "velocities")
        own = sorted(self.fields, key=lambda name: not self._are_colors(name))
        others = [PLAIN, _HEIGHT, *[CHECKER] * (self.uvs is not None)] if kind == "mesh" else [_HEIGHT, PLAIN]
        return own + others if own and self._are_colors(own[0]) else others + own

    def shown(self, view: View) -> dict[str, Any]:
        """For a view whose kind and attribute are settled. With `ray_cast`, its data is the picture."""
        is_indexed = view.kind == "mesh" or (view.kind == "lines" and len(self.lines) + len(self.triangles) > 0)
        most = _VECTORS if view.kind == "vectors" else _POINTS / self.thrift
        every = 1 if is_indexed else math.ceil(self.count / most)
        points = self.points.array[::every]
        is_far = points.dtype == float and abs(points[0]).max() > FAR
        origin = local_origin(points) if is_far else np.zeros(3)
        points = _in_3d(points - origin if origin.any() else points)
        colors, scale = self._colors(points, every, view)
        scene = self._scene(Scene(points, colors), every, view)
        bounds = replace(_bounds(scene, self.points.element == (2,)), origin=tuple(origin.tolist()))
        remark = f"1 in {every} shown" if every > 1 else ""
        if scene.normals is not None and are_stale(scene.points, scene.triangles, scene.normals):
            scene, remark = replace(scene, normals=None), "shaded flat: its normals do not fit"
        elif scene.normals is not None and len(scene.triangles):
            from kernelgraph.worker.previews.creases import without_creases  # Warp takes a while to read kernels

            scene = replace(scene, normals=without_creases(scene.points, scene.triangles, scene.normals))
        if view.attribute == CHECKER and self.uvs is not None:
            scene = _checkered(scene, self.uvs)
        return presented(scene, bounds, view, self.thrift > 1, remark) | {"scale": scale}

    def _scene(self, bare: Scene, every: int, view: View) -> Scene:
        count = len(bare.points)
        order = np.arange(count, dtype=np.int32)
        if view.kind == "vectors":
            vectors = _in_3d(self.fields[str(view.attribute)].array[::every])
            extent = max(high - low for low, high in map(finite_range, bare.points.T)) or 1
            longest = finite_range(np.linalg.norm(vectors, axis=1))[1] or 1
            tips = bare.points + vectors * np.float32(min(extent / longest * 0.1, 1e30))
            colors = np.concatenate([bare.colors, bare.colors])
            colors[:count, 3] = 90  # they brighten towards their tips
            return Scene(np.concatenate([bare.points, tips]), colors, lines=np.stack([order, order + count], axis=1))
        if view.kind == "lines":
            edges = self.lines if len(self.lines) else self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
            return replace(bare, lines=edges if len(edges) else np.stack([order[:-1], order[1:]], axis=1))
        normals, radii = self._numbers("normals", (3,), every), self._numbers("radii", (), every)
        if view.kind == "points":
            return replace(bare, dots=order, radii=radii)
        is_alone = np.ones(count, bool)
        is_alone[self.triangles] = is_alone[self.lines] = False
        return Scene(bare.points, bare.colors, self.triangles, self.lines, order[is_alone], normals, radii)

    def _colors(self, points: Array, every: int, view: View) -> tuple[Array, Scale | None]:
        colors = np.full((len(points), 4), 255, np.uint8)
        if view.attribute in (PLAIN, CHECKER):
            colors[:, :3] = _CLAY
            return colors, None
        if view.attribute == _HEIGHT:
            field = Field(samples := points[:, 1], 1, "height", f"{self.points.key} {every}")
        else:
            field = self.fields[str(view.attribute)]
            samples = np.ascontiguousarray(field.array[::every])
        scale = scale_for(samples, field, view, self._are_colors(str(view.attribute)))
        if view.attribute == _HEIGHT and not view.levels:  # the darkest colours would be lost on the background
            low, high = scale.levels
            scale = replace(scale, levels=(low - (high - low) / 3, high))
        colors[:, :3] = paint(samples, field, scale)[:, :3]
        return colors, scale

    def _are_colors(self, name: str) -> bool:
        field = self.fields.get(name)
        return bool(field and field.element in [(3,), (4,)] and (name == "colors" or field.is_color))

    def _numbers(self, name: str, element: tuple[int, ...], every: int) -> Array | None:
        field = self.fields.get(name)
        return np.ascontiguousarray(field.array[::every], np.float32) if field and field.element == element else None

    def _indices(self, field: Field | None, corners: int) -> Array:
        """The field as indices of points. Empty if it has the wrong form, is too long, or has an index out of range."""
        array = field.array if field else np.zeros(0)
        fits = array.shape[1:] == (corners,) and array.dtype.kind in "iu" and len(array) <= _TRIANGLES / self.thrift
        if fits and stray_index(array, self.count) is None:
            return np.ascontiguousarray(array, np.int32)
        return np.zeros((0, corners), np.int32)


def presented(scene: Scene, bounds: Bounds, view: View, is_sketch: bool, remark: str = "") -> dict[str, Any]:
    """The parts of a preview. With `ray_cast`, its data is the picture."""
    if any(bounds.origin):
        remark = "; ".join(filter(None, [remark, f"drawn relative to {bounds.origin}"]))
    shown: dict[str, Any] = {"bounds": bounds, "text": remark}
    if not view.ray_cast:
        return shown | {"data": scene.points, "scene": scene}
    from kernelgraph.worker.previews.raycast import cast  # Warp takes a while to read its kernels

    camera = view.camera or Camera.facing(bounds).framing(bounds, view.size[0] / view.size[1])
    grid = ground(camera, bounds.is_flat, view.smoothing) if view.ground else None
    pixels, depths, is_whole = cast(scene, grid, camera, view.size)
    shown |= {"data": pixels, "depths": depths if view.with_depths else None}
    return shown | ({} if is_whole else {"text": "too tangled to draw all of it"})


def _checkered(scene: Scene, uvs: Array) -> Scene:
    """Only its triangles, redder with u and greener with v. Where there are seams, each corner becomes a point."""
    corners, triangles = scene.triangles.ravel() if uvs.ndim > 2 else np.arange(len(uvs)), scene.triangles
    if uvs.ndim > 2:
        triangles = np.arange(len(corners), dtype=np.int32).reshape(-1, 3)
    uvs = np.nan_to_num(uvs.reshape(-1, 2).astype(np.float32))
    colors = np.full((len(uvs), 4), (0, 0, 190, 255), np.uint8)
    colors[:, :2] = 70 + 185 * uvs.clip(0, 1)
    normals = None if scene.normals is None else scene.normals[corners]
    return Scene(scene.points[corners], colors, triangles, normals=normals, uvs=uvs)


def _bounds(scene: Scene, is_flat: bool) -> Bounds:
    axes = np.ascontiguousarray(scene.points.T, float)
    low, high = np.array([finite_range(axis) for axis in axes]).T
    axes -= (low + high)[:, np.newaxis] / 2
    radius = math.sqrt(finite_range(np.einsum("ij,ij->j", axes, axes))[1])
    margin = max(finite_range(scene.radii)[1], 0) if scene.radii is not None and len(scene.dots) else 0
    return Bounds(tuple((low - margin).tolist()), tuple((high + margin).tolist()), radius + margin, is_flat)


def _in_3d(points: Array) -> Array:
    return np.ascontiguousarray(points if points.shape[1] == 3 else np.pad(points, [(0, 0), (0, 1)]), np.float32)
