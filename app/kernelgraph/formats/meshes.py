"""Meshes and point clouds, as geometry bundles."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from kernelgraph.formats import gltf, gltf_writer, obj, parts, ply, precision, stl, usd, usd_animation, usd_geometry
from kernelgraph.formats.files import contents, reading, writing
from kernelgraph.formats.parts import Part
from kernelgraph.model import instances
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ANY, GEOMETRY, Type
from kernelgraph.model.values import Array, Bundle

# Each gives the parts in a file's bytes. The path is for warnings, and for the files beside it.
PARSERS: dict[str, Callable[[bytes, Path], list[Part]]] = {
    ".obj": obj.parse,
    ".ply": ply.parse,
    ".stl": stl.parse,
    ".gltf": gltf.parse,
    ".glb": gltf.parse,
}
# Each gives a file's bytes, and a phrase for each thing that they do not hold.
_ENCODERS: dict[str, Callable[[Part], tuple[bytes, list[str]]]] = {
    ".obj": obj.encode,
    ".ply": ply.encode,
    ".stl": stl.encode,
    ".gltf": gltf_writer.encode_text,
    ".glb": gltf_writer.encode_binary,
}
WRITABLE = (*_ENCODERS, ".usd", ".usda", ".usdc")


def read(path: Path, as_doubles: bool = False) -> Bundle:
    """All that the file holds, in world space. Its points are doubles where it needs them, or if `as_doubles`."""
    if (suffix := path.suffix.lower()) in usd.SUFFIXES:
        return usd_geometry.read(path)
    with reading(path, suffix[1:].upper()):
        if suffix not in PARSERS:
            raise InputError(f"cannot read geometry from this kind of file; use {', '.join([*PARSERS, *usd.SUFFIXES])}")
        bundle = parts.as_bundle(parts.joined(PARSERS[suffix](contents(path), path), path))
        if suffix == ".obj" and not as_doubles:
            bundle["points"] = precision.narrowed_text(bundle["points"])
        return bundle


def write(path: Path, bundle: Bundle) -> None:
    """Warns of whatever the format cannot hold."""
    if path.suffix.lower() not in usd.SUFFIXES and instances.has_copies(bundle):
        bundle = parts.realized(bundle, path)
    own, sets = instances.split(bundle)
    part, lost = parts.from_bundle({"points": np.zeros((0, 3))} | own)
    positions = [part.points, *(table["points"] for copies in sets for table in (copies.shape, copies.each))]
    if not all(np.isfinite(points).all() for points in positions):
        raise InputError("some points are NaN or infinite; mend the node that gives them")
    for name in ("normals", "colors"):
        if (count := len(bundle.get(name, ()))) not in (0, len(part.points)):
            raise InputError(f"there are {len(part.points)} points but {count} {name}; give one for each point")
    with writing(path, WRITABLE) as file, np.errstate(all="ignore"):
        if (suffix := path.suffix.lower()) in usd.SUFFIXES:
            with tempfile.TemporaryDirectory() as folder:  # USD opens the file itself, and goes by its suffix
                lost = usd_animation.write(draft := Path(folder, f"draft{suffix}"), [(0, bundle)], 24, path.stem)
                data = draft.read_bytes()
        else:
            if (colors := part.at_points.get("colors")) is not None:
                part.at_points["colors"] = np.nan_to_num(colors).clip(0, 1)
                lost += ["'colors' outside 0 to 1"] * (not np.allclose(part.at_points["colors"], colors, atol=1e-3))
            data, more = _ENCODERS[suffix](part)
            lost += more
        file.write(data)
    if lost:
        parts.warn(path, f"it cannot hold {', '.join(lost)}; Write Bundle keeps everything")


def read_for(path: Path, target: Type) -> Array | Bundle:
    """The file in the form that suits an input of that type."""
    if target.is_bundle or target == ANY:
        return read(path)
    return read(path, target.is_numeric)["triangles" if target == GEOMETRY["triangles"] else "points"]
