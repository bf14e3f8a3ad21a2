"""Posing the prims of a USD scene by their skeletons and blend shapes."""

from typing import Any

import numpy as np

from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array


class Skinning:
    def __init__(self, time_code: float, transforms: Any) -> None:
        from pxr import UsdSkel

        self.time, self.transforms, self.cache = time_code, transforms, UsdSkel.Cache()
        self.roots: set[Any] = set()  # those that the cache knows

    def posed(self, prim: Any, points: Array) -> Array | None:
        """Its points, in its own space. None if no skeleton moves it."""
        from pxr import Usd, UsdSkel, Vt

        if not (root := UsdSkel.Root.Find(prim)):
            return None
        if root.GetPath() not in self.roots:
            self.roots.add(root.GetPath())
            self.cache.Populate(root, Usd.TraverseInstanceProxies())
        skin, skeleton = self.cache.GetSkinningQuery(prim), UsdSkel.BindingAPI(prim).GetInheritedSkeleton()
        if not (skin and skeleton and len(points)):
            return None
        pose, moved = self.cache.GetSkelQuery(skeleton), Vt.Vec3fArray.FromNumpy(points.astype(np.float32))
        animation = pose.GetAnimQuery()
        if skin.HasBlendShapes() and animation and (weights := animation.ComputeBlendShapeWeights(self.time)):
            shapes, mapper = UsdSkel.BlendShapeQuery(UsdSkel.BindingAPI(prim)), skin.GetBlendShapeMapper()
            mix = shapes.ComputeSubShapeWeights(mapper.Remap(weights) if mapper else weights)
            offsets = shapes.ComputeBlendShapePointIndices(), shapes.ComputeSubShapePointOffsets()
            if not shapes.ComputeDeformedPoints(*mix, *offsets, moved):
                raise InputError("its blend shapes do not fit its points")
        if not skin.HasJointInfluences():
            return np.array(moved)
        if not skin.ComputeSkinnedPoints(pose.ComputeSkinningTransforms(self.time), moved, self.time):
            raise InputError("its joint weights do not fit its points or its skeleton")
        world = self.transforms.GetLocalToWorldTransform
        to_own = np.array(world(skeleton.GetPrim()) * world(prim).GetInverse())  # from the skeleton's space
        return np.asarray(np.array(moved) @ to_own[:3, :3] + to_own[3, :3], np.float32)
