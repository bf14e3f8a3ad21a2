"""Warp's BVHs and textures. Each keeps its memory and its id while only its numbers change."""

from typing import Any

import numpy as np
import warp as wp

from kernelgraph.model.errors import InputError
from kernelgraph.model.types import Type
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.textures import descriptor

BVH = {"lowers": "vec3[]", "uppers": "vec3[]", "groups": {"type": "int[]", "optional": True}}
# The texels are [w, v, u, channel], and a texture of a lower `rank` has one of each along the axes that it lacks.
TEXTURE = {"texels": "float[,,,]", "rank": "int", "filter": "int", "address": "int", "normalized": "bool"}
_FAR = 1e18


def bvh(parts: dict[str, Value], old: Any, device: Device) -> Any:
    """It is rebuilt and never refitted, so that the order of a query's boxes depends only on the present ones."""
    shapes = lowers, uppers, groups = [parts[name].shape for name in BVH]
    if uppers != lowers or groups not in (lowers, (0,)):
        counts = f"{lowers[0]} lowers, {uppers[0]} uppers and {groups[0]} groups"
        raise InputError(f"a BVH has {counts}; give one of each for every box, or no groups")
    if lowers == (0,):  # Warp's queries crash on a tree with no boxes
        return wp.Bvh(*(wp.full(1, wp.vec3(_FAR), device=device) for _ in range(2)))
    arrays = {name: parts[name].argument(device) for name in BVH if parts[name].shape == lowers}
    if getattr(old, "shapes", None) == shapes:
        for name, array in arrays.items():
            wp.copy(getattr(old, name), array)
        old.rebuild()
        return old
    tree: Any = wp.Bvh(**{name: wp.clone(array) for name, array in arrays.items()})
    tree.shapes = shapes
    return tree


def texture_type(bundle: Value) -> Type:
    """As the compiler takes it: `texture2d`, for example, which is also that of an optional input with no link."""
    rank = int(bundle.attributes["rank"]) if "rank" in bundle.attributes else 2
    if rank not in (1, 2, 3):
        raise InputError(f"a texture has a rank of 1 to 3, not {rank}; make it with spatial.texture")
    return Type(f"texture{rank}d")


class Texture:
    """Warp passes a texture by value. Here `id` is the address of that value, which `device.textures` reads."""

    def __init__(self, texels: Any, options: dict[str, int]) -> None:
        self.form = texels.shape, options
        self.texture = getattr(wp, f"Texture{texels.ndim - 1}D")(texels, device=texels.device, **options)
        self._descriptor = wp.array(np.frombuffer(descriptor(self.texture), np.uint64), device=texels.device)
        self.id = self._descriptor.ptr


def texture(parts: dict[str, Value], old: Texture | None, device: Device) -> Texture:
    texels, rank, *settings = (parts[name] for name in TEXTURE)
    if not all(texels.shape):  # every sample is zero
        texels = Value(texels.type, np.zeros((1, 1, 1, 4), np.float32))
    sizes = texels.shape[3 - (int(rank) or 2) :]
    texels = texels.viewed(Type("float", len(sizes)), sizes)
    options = dict(zip(["filter_mode", "address_mode", "normalized_coords"], map(int, settings), strict=True))
    if not old or old.form != (texels.shape, options):
        return Texture(texels.argument(device), options)
    old.texture.copy_from(texels.argument(device))
    return old
