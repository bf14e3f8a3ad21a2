"""Geometry that has instances, as a scene in which each shape is held once."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernelgraph.formats.precision import local_origin
from kernelgraph.model import instances
from kernelgraph.model.values import finite_range
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.previews.geometry import CHECKER, FAR, Geometry, presented
from kernelgraph.worker.protocol.scenes import Bounds, Scene, SceneCopies
from kernelgraph.worker.protocol.views import PLAIN, View


class Instances:
    """It stands in for a `Geometry`. The bundle's own points are drawn as one more copy."""

    def __init__(self, fields: dict[str, Field], is_sketch: bool) -> None:
        own, sets = instances.split(fields)
        self.is_sketch, self.parts = is_sketch, list[tuple[Geometry, instances.Copies[Any]]]()
        if "points" in own:
            sets.append(instances.Copies(own, {"points": Field(np.zeros((1, 3)), 1, "vec3d[]", "")}))
        for copies in (c for c in sets if c.shape["points"].has_numbers and c.each["points"].has_numbers):
            # With no `points` of its own, the bundle could not tell which axes of an untyped array are its elements'.
            shape = {name: replace(field, rank=min(field.array.ndim, 1)) for name, field in copies.shape.items()}
            each = {name: field.array for name, field in copies.each.items()}
            placing = instances.Copies({}, each, copies.matrix.array if copies.matrix else None)
            self.parts.append((Geometry(shape["points"], shape, is_sketch), placing))

    def attributes(self, kind: str) -> list[str]:
        if kind != "mesh" or not self.parts:
            return []
        has_colors = any("colors" in shape.fields or "colors" in copies.each for shape, copies in self.parts)
        return ["colors"] * has_colors + [PLAIN] + [CHECKER] * any(shape.uvs is not None for shape, _ in self.parts)

    def shown(self, view: View) -> dict[str, Any]:
        sets, boxes, origin = list[SceneCopies](), [], None
        for shape, copies in self.parts:
            is_offered = view.attribute in shape.fields or (view.attribute == CHECKER and shape.uvs is not None)
            shown = shape.shown(replace(view, ray_cast=False, attribute=view.attribute if is_offered else PLAIN))
            matrices, bounds = instances.matrices(copies)[:, :3], shown["bounds"]
            matrices[:, :, 3] += matrices[:, :, :3] @ bounds.origin
            if origin is None:
                origin = local_origin(matrices[:, :, 3]) if abs(matrices[0, :, 3]).max() > FAR else np.zeros(3)
            matrices[:, :, 3] -= origin
            middle, half = np.add(bounds.low, bounds.high) / 2, np.subtract(bounds.high, bounds.low) / 2
            middles, reaches = matrices @ np.r_[middle, 1], abs(matrices[:, :, :3]) @ half
            boxes += [[finite_range(axis) for axis in (middles + side * reaches).T] for side in (-1, 1)]
            colors = None
            if view.attribute == "colors" and "colors" in copies.each:
                colors = np.full((len(matrices), 4), 255, np.uint8)
                colors[:, :3] = np.nan_to_num(copies.each["colors"]).clip(0, 1) * 255 + 0.5
            sets.append(SceneCopies(shown["scene"], matrices.astype(np.float32), colors))
        low, high = np.min(boxes, axis=(0, 2)), np.max(boxes, axis=(0, 2))
        assert origin is not None
        radius = float(np.linalg.norm(high - low) / 2)
        bounds = Bounds(tuple(low.tolist()), tuple(high.tolist()), radius, False, tuple(origin.tolist()))
        scene = Scene(np.zeros((0, 3), np.float32), np.zeros((0, 4), np.uint8), copies=tuple(sets))
        return presented(scene, bounds, view, self.is_sketch)
