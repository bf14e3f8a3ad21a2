"""Warp's meshes, hash grids and volumes, built from bundles and kept until their source changes."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.graph.ir import Slot
from kernelgraph.model.errors import InputError, NodeError, describe
from kernelgraph.model.ports import parse_port
from kernelgraph.model.types import BUNDLE, FLOAT, GEOMETRY
from kernelgraph.model.values import Array, Bundle, stray_index
from kernelgraph.runtime.cuda.faults import Faults
from kernelgraph.runtime.cuda.geometry import Volumes
from kernelgraph.runtime.cuda.kernels import expect_finite
from kernelgraph.runtime.devices import Device, available
from kernelgraph.runtime.launching import builders
from kernelgraph.runtime.launching.hash_grids import hash_grid
from kernelgraph.runtime.launching.orientation import Shells
from kernelgraph.runtime.options import Stats
from kernelgraph.runtime.typed import declared_attributes
from kernelgraph.runtime.value import Value

_ATTRIBUTES = {
    "mesh": {"points": "vec3[]", "triangles": "vec3i[]", "velocities": {"type": "vec3[]", "optional": True}},
    "hashgrid": {"points": "vec3[]", "cell_size": "float", "dimensions": {"type": "vec3i", "optional": True}},
    "volume": {"values": "any[,,]", "origin": "vec3", "voxel_size": "float", "background": "float"},
    "nanovdb": {"nanovdb": "uint8[]"},  # a volume too: the bytes of its file
    "bvh": builders.BVH,
    "texture": builders.TEXTURE,
}
_PORTS = {kind: parse_port({"type": "bundle", "attributes": listed}) for kind, listed in _ATTRIBUTES.items()}
_FAR = 1e18


@dataclass
class _Held:
    key: str
    structure: Any
    parts: dict[str, Value]
    is_checked: bool = True  # by the host, rather than by `cuda.geometry`
    asked: tuple[int, bool] | None = None  # the serial of the last bundle, and whether that slot was signed


class Structures:
    def __init__(self, stats: Stats, faults: Faults | None = None) -> None:
        self.stats, self.faults = stats, faults
        self._held: dict[Slot, _Held] = {}

    def keep_only(self, nodes: Collection[str]) -> None:
        self._held = {slot: held for slot, held in self._held.items() if slot.node in nodes}

    def histories(self) -> dict[Slot, Bundle]:
        """For `restore`. Grids and volumes need none, since each depends only on what it is given now."""
        meshes = ((slot, held) for slot, held in self._held.items() if slot.kind == "mesh")
        return {slot: held.structure.history for slot, held in meshes if held.parts["triangles"].shape != (0,)}

    def restore(self, slot: Slot, history: Bundle) -> None:
        """Build a mesh as it was first built, so that its next use is a refit.

        A refit keeps the tree, which decides the order of a query's triangles, and so which of two equally near wins.
        """
        if slot.device not in available():
            return
        device = wp.get_device(slot.device)

        def parts(stage: str) -> dict[str, Value]:
            arrays = {"points": history[stage], "triangles": history["triangles"]}
            arrays |= {"velocities": np.zeros((int(history["velocities"]), 3), np.float32)}
            return declared_attributes(Value(BUNDLE, arrays), _PORTS["mesh"])

        mesh = self._build("mesh", slot, first := parts("built"), None, device)
        for stage in (stage for stage in ("welded", "turned") if stage in history):
            mesh.refit(parts(stage), device)
            mesh.orient(must_turn=stage == "turned")
        self._held[slot._replace(signed=False)] = _Held("", mesh, first)

    def take_over(self, other: "Structures") -> None:
        self._held = other._held

    def id(self, slot: Slot, bundle: Value, device: Device) -> int:
        is_signed, slot = slot.signed, slot._replace(signed=False)  # kernels that ask and that do not share a mesh
        old = self._held.get(slot)
        later = self.faults if old and self.faults and self.faults.is_deferred and device.is_cuda else None
        if old and old.asked == (bundle.serial, is_signed) and (old.is_checked or later):
            return int(old.structure.id)
        is_file = slot.kind == "volume" and "nanovdb" in bundle.attributes
        kind = "nanovdb" if is_file else slot.kind
        parts = declared_attributes(bundle, _PORTS[kind]) if bundle.attributes else _nothing(kind)
        key = "".join(part.key for part in parts.values())  # so that a change of colours builds nothing
        self._held.pop(slot, None)  # in case this fails
        if not old or old.key != key or not (old.is_checked or later):
            try:
                for name in parts.keys() & {"points", "lowers", "uppers"}:
                    _check_finite(kind, parts[name], later, device)
                old = _Held(key, self._build(kind, slot, parts, old, device), parts, is_checked=not later)
            except InputError:
                raise
            except Exception as error:  # a damaged NanoVDB file can raise almost anything
                raise NodeError(f"the {slot.kind} could not be built: {describe(error)}") from None
        self._held[slot] = old
        if kind == "mesh" and is_signed:
            if later and old.structure.expect_orientation(later):
                old.is_checked = False
            else:
                old.structure.orient()
        old.asked = bundle.serial, is_signed
        return int(old.structure.id)

    def _build(self, kind: str, slot: Slot, parts: dict[str, Value], old: _Held | None, device: Device) -> Any:
        if kind == "mesh" and old and _same_topology(parts, old.parts):
            self.stats.refitted += 1
            old.structure.refit(parts, device)
            return old.structure
        self.stats.built += 1
        if kind == "mesh":
            return _Mesh(parts, slot.winding, device)
        if kind == "hashgrid":
            return hash_grid(parts, old and old.structure, device)
        if kind == "bvh":
            return builders.bvh(parts, old and old.structure, device)
        if kind == "texture":
            return builders.texture(parts, old.structure if old else None, device)
        if kind == "nanovdb":
            return wp.Volume.load_from_nvdb(parts["nanovdb"].array.tobytes(), device)
        return _volume(parts, device)


def _check_finite(kind: str, points: Value, later: Faults | None, device: Device) -> None:
    if later:
        expect_finite(points.argument(device), later)
    elif not np.isfinite(points.array).all():
        raise InputError(f"some points of the {kind} are NaN or infinite; mend the node that gives them")


@functools.cache
def _nothing(kind: str) -> dict[str, Value]:
    """For an optional input with no link: a structure in which every query finds nothing."""
    parts = declared_attributes(Value(BUNDLE, {}), replace(_PORTS[kind], optional=True))
    one = Value(FLOAT, np.ones((), np.float32))
    return parts | {name: one for name in ("cell_size", "voxel_size") if name in parts}


def _same_topology(new: dict[str, Value], old: dict[str, Value]) -> bool:
    a, b = new["triangles"], old["triangles"]
    same_sizes = all(new[name].shape == old[name].shape for name in new)
    return same_sizes and a.shape != (0,) and (a.key == b.key or np.array_equal(a.array, b.array))


class _Mesh:
    """Warp's mesh of the user's triangles and, if any face inwards, a copy for `compiler.device.solids` to query."""

    def __init__(self, parts: dict[str, Value], winding: bool, device: Device) -> None:
        points, triangles, velocities = parts.values()
        # With the points from which the tree, the shells and the copy were made. It is replaced, and never changed.
        self.history: Bundle = {"triangles": triangles.array, "velocities": np.asarray(velocities.shape[0])}
        self.history["built"] = points.array.copy()
        if triangles.shape == (0,):  # Warp's queries crash on a mesh with no triangles
            points = Value(GEOMETRY["points"], np.full((1, 3), _FAR, np.float32))
            triangles = Value(GEOMETRY["triangles"], np.zeros((1, 3), np.int32))
        if (wrong := stray_index(triangles.array, points.shape[0])) is not None:
            raise InputError(f"a triangle uses point {wrong}, but the mesh has {points.shape[0]} points")
        self.winding, self.is_oriented, self.inward = winding, False, np.zeros(triangles.shape, bool)
        # It has copies, since a refit writes to them.
        self.points = wp.clone(points.argument(device))
        is_moving = velocities.shape == points.shape
        self.velocities = wp.clone(velocities.argument(device)) if is_moving else wp.zeros_like(self.points)
        self.indices = wp.array(triangles.array.ravel(), dtype=wp.int32, device=device)
        self.indices.grad = wp.zeros_like(self.indices)  # it starts with the copy's id, or 0
        self.meshes = [self._build(self.indices)]
        self.id = self.meshes[0].id

    def refit(self, parts: dict[str, Value], device: Device) -> None:
        if parts["velocities"].shape == parts["points"].shape:
            wp.copy(self.velocities, parts["velocities"].argument(device))
        wp.copy(self.points, parts["points"].argument(device))
        for mesh in self.meshes:
            mesh.refit()
        self.is_oriented = False  # a mirror turns a solid inside out

    def orient(self, must_turn: bool = False) -> None:
        if self.is_oriented:
            return
        inward = self._shells.inward(self.points.numpy(), allow_holes=self.winding)
        if must_turn or not np.array_equal(inward, self.inward):
            self.history = self.history | {"turned": self.points.numpy().copy()}
            outward = self._outward(inward).ravel()
            self.meshes[1:] = [self._build(wp.array(outward, dtype=wp.int32, device=self.points.device))]
            self.indices.grad[:2].assign(np.array([self.meshes[1].id], np.uint64).view(np.int32))
            vars(self).pop("_volumes", None)
        self.is_oriented, self.inward = True, inward

    def expect_orientation(self, faults: Faults) -> bool:
        """Have the GPU check that `orient` would change nothing. False if that is not needed, or only the host can."""
        if self.is_oriented or "_shells" not in vars(self) or not self._volumes:
            return False
        self._volumes.expect_positive(faults)
        self.is_oriented = True
        return True

    @functools.cached_property
    def _volumes(self) -> Volumes | None:
        """None if the orientation also depends on holes, or on which shell is inside which."""
        shells = self._shells
        is_turned = (self.inward ^ shells.is_contrary)[shells.shell > 0]
        if (self.winding and not shells.shell.all()) or np.unique(is_turned).size > 1:
            return None
        volumes = Volumes(self.points, self._outward(self.inward), shells.shell)
        return volumes if volumes.are_positive() else None

    def _outward(self, inward: Array) -> Array:
        triangles = self._shells.triangles
        return np.where(inward[:, None], triangles[:, [1, 0, 2]], triangles)

    @functools.cached_property
    def _shells(self) -> Shells:
        self.history = self.history | {"welded": self.points.numpy().copy()}
        return Shells(self.points.numpy(), self.indices.numpy().reshape(-1, 3))

    def _build(self, indices: Any) -> Any:
        return wp.Mesh(self.points, indices, self.velocities, support_winding_number=self.winding)


def _volume(parts: dict[str, Value], device: Device) -> Any:
    values, voxel_size, background = (parts[name].array for name in ("values", "voxel_size", "background"))
    if values.shape[3:] not in ((), (3,)):
        raise InputError(f"a volume holds float[,,] or vec3[,,], not {parts['values'].type}")
    if not 0 < voxel_size < np.inf:
        raise InputError(f"the voxel size of a volume must be above 0, not {voxel_size}")
    if not values.size:
        values = np.full((1, 1, 1, *values.shape[3:]), background)
    outside = (float(background),) * 3 if values.ndim == 4 else float(background)
    origin = tuple(parts["origin"].array.tolist())
    return wp.Volume.load_from_numpy(values.astype(np.float32), origin, float(voxel_size), outside, device=device)
