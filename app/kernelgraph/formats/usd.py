"""Geometry, attributes and transforms from USD scenes."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.formats import geometry
from kernelgraph.formats.files import reading
from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.values import Array, Bundle

SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The stage. An error inside the block names the file."""
    with reading(path, "USD"):
        try:
            from pxr import Tf, Usd
        except ImportError:
            raise InputError("reading USD needs the extra 'usd'; run: pip install 'kernelgraph[usd]'") from None
        path.open("rb").close()  # for a plainer message than USD's
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"this is not a USD scene; use {', '.join(SUFFIXES)}")
        try:
            with muffled():
                yield Usd.Stage.Open(str(path))
        except Tf.ErrorException as error:
            raise InputError(f"cannot read the file as USD: {' '.join(error.args[0].commentary.split())}") from None


@contextlib.contextmanager
def muffled() -> Iterator[None]:
    """Keeps USD from printing its C++ warnings."""
    from pxr import UsdUtils

    delegate = UsdUtils.CoalescingDiagnosticDelegate()
    try:
        yield
    finally:
        del delegate


def missing_parts(stage: Any) -> list[str]:
    """References, payloads and layers that did not load."""
    return list(dict.fromkeys(" ".join(str(error).split()) for error in stage.GetCompositionErrors()))


def read(path: Path, prim: str = "", time_code: float = 0) -> Bundle:
    """The meshes and points at or below a prim, in world space."""
    with opened(path) as stage:
        from pxr import Usd, UsdGeom

        for problem in missing_parts(stage):
            logging.getLogger("kernelgraph").warning("%s: %s", path.name, problem)
        root, parts = find_prim(stage, prim or "/"), []
        walk = iter(Usd.PrimRange(root, Usd.TraverseInstanceProxies()))
        wanted = ("default", "render", _purpose(root))
        for item in walk:
            shown = UsdGeom.Imageable(item)
            if item != root and shown and shown.GetVisibilityAttr().Get(time_code) == "invisible":
                walk.PruneChildren()
            elif _purpose(item) not in wanted:  # unlike visibility, a purpose can be overridden further down
                if item.IsA(UsdGeom.PointInstancer):
                    walk.PruneChildren()
            elif item.IsA(UsdGeom.Mesh) or item.IsA(UsdGeom.Points):
                with prefixed(str(item.GetPath())):
                    parts.append(geometry.transformed(_shape(item, time_code), world_transform(item, time_code).T))
            elif item.IsA(UsdGeom.Gprim) or item.IsA(UsdGeom.PointInstancer):
                walk.PruneChildren()
                message = "%s: %s is left out, since it is a %s; convert it to a mesh"
                logging.getLogger("kernelgraph").warning(message, path.name, item.GetPath(), item.GetTypeName())
        if not parts:
            raise InputError(f"there is no visible Mesh or Points prim in {root.GetPath()}")
        return geometry.merged(parts)


def read_attribute(path: Path, prim: str, name: str, time_code: float) -> Array:
    with opened(path) as stage:
        return numbers(find_attribute(find_prim(stage, prim), name), time_code)


def read_transform(path: Path, prim: str, time_code: float) -> Array:
    with opened(path) as stage:
        return world_transform(find_prim(stage, prim), time_code)


def find_prim(stage: Any, path: str) -> Any:
    from pxr import Sdf

    if Sdf.Path.IsValidPathString(path) and (prim := stage.GetPrimAtPath(path)):
        return prim
    raise InputError(f"there is no prim '{path}'{suggest(path, (str(prim.GetPath()) for prim in stage.Traverse()))}")


def find_attribute(prim: Any, name: str) -> Any:
    known = {attribute.GetName(): attribute for attribute in prim.GetAttributes() if attribute.HasValue()}
    if name not in known:
        raise InputError(f"{prim.GetPath()} has no attribute '{name}'{suggest(name, known)}")
    return known[name]


def numbers(attribute: Any, time_code: float) -> Array:
    """An attribute's value. A quaternion has its real part last, as in Warp."""
    value = attribute.Get(time_code)
    if hasattr(value, "imaginary"):
        value = [*value.imaginary, value.real]
    elif attribute.GetTypeName().scalarType == "timecode" and value is not None:
        value = list(map(float, value)) if attribute.GetTypeName().isArray else float(value)
    array = np.array(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{attribute.GetPath()} ({attribute.GetTypeName()}) holds no numbers")
    return array


def world_transform(prim: Any, time_code: float) -> Array:
    """As USD has it, with the translation in the last row."""
    from pxr import UsdGeom

    return np.array(UsdGeom.XformCache(time_code).GetLocalToWorldTransform(prim))


def moves(prim: Any) -> bool:
    from pxr import UsdGeom

    own = UsdGeom.Xformable(prim)
    return bool(prim) and (bool(own and own.TransformMightBeTimeVarying()) or moves(prim.GetParent()))


def _purpose(prim: Any) -> str:
    from pxr import UsdGeom

    return str(UsdGeom.Imageable(prim).ComputePurpose())


def _shape(prim: Any, time_code: float) -> Bundle:
    from pxr import UsdGeom

    def array(name: str, dtype: type) -> Array:
        attribute = prim.GetAttribute(name)
        return np.array((attribute and attribute.Get(time_code)) or [], dtype)

    points = array("points", float).reshape(-1, 3)
    sizes, corners = array("faceVertexCounts", int), array("faceVertexIndices", int)
    triangles = geometry.triangulate(points, sizes, corners)
    triangles = triangles[
        ~np.isin(np.repeat(np.arange(len(sizes)), np.maximum(sizes - 2, 0)), array("holeIndices", int))
    ]
    is_reversed = prim.GetAttribute("orientation").Get() == "leftHanded"
    part = {"points": points, "triangles": triangles[:, ::-1] if is_reversed else triangles}

    for name, source in {
        "normals": "normals",
        "colors": "displayColor",
        "velocities": "velocities",
        "radii": "widths",
    }.items():
        primvar = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance(source)
        if primvar and primvar.HasValue():
            values, spread = np.array(primvar.ComputeFlattened(time_code) or [], float), primvar.GetInterpolation()
        else:
            values = array(source, float)
            spread = values.size and prim.GetAttribute(source).GetMetadata("interpolation")
        if not values.size:
            continue
        values = values.reshape(len(values), -1)
        if spread == "uniform" and len(values) == len(sizes):
            values, spread = np.repeat(values, sizes, axis=0), "faceVarying"
        if spread == "faceVarying" and len(values) == len(corners):
            values = geometry.per_point(values, corners, len(points))
        if len(values) not in (1, len(points)):
            raise InputError(f"it has {len(points)} points, but {len(values)} values of {source}")
        values = np.broadcast_to(values, (len(points), values.shape[1]))
        part[name] = values[:, 0] / 2 if name == "radii" else values
    return part
