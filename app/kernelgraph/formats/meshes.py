"""Meshes and point clouds, as geometry bundles."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.formats import geometry, gltf, obj, ply, stl, usd
from kernelgraph.formats.files import contents, decoded, reading, writing
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ANY, GEOMETRY, Type
from kernelgraph.model.values import Array, Bundle

# Each gives the parts in a file's bytes, and is told its folder.
PARSERS: dict[str, Callable[[bytes, Path], list[Bundle]]] = {
    ".obj": lambda data, folder: [obj.parse(decoded(data))],
    ".ply": lambda data, folder: [ply.parse(data)],
    ".stl": lambda data, folder: [stl.parse(data)],
    ".gltf": gltf.parse,
    ".glb": gltf.parse,
}
WRITABLE = (".obj", ".ply", ".stl", ".gltf", ".glb")


def read(path: Path) -> Bundle:
    """All that the file holds, in world space."""
    if (suffix := path.suffix.lower()) in usd.SUFFIXES:
        return usd.read(path)
    with reading(path, suffix[1:].upper()):
        if suffix not in PARSERS:
            raise InputError(f"cannot read geometry from this kind of file; use {', '.join([*PARSERS, *usd.SUFFIXES])}")
        return geometry.merged(PARSERS[suffix](contents(path), path.parent))


def write(path: Path, bundle: Bundle) -> None:
    """Points and triangles, with normals and 8-bit colours where the format has them."""
    import trimesh

    points, triangles = bundle["points"], bundle.get("triangles", np.zeros((0, 3), int))
    geometry.check_indices(triangles, len(points))
    if not np.isfinite(points).all():
        raise InputError("some points are NaN or infinite; mend the node that gives them")
    normals, colors = (bundle[name] if len(bundle.get(name, ())) else None for name in ("normals", "colors"))
    for name, values in (("normals", normals), ("colors", colors)):
        if values is not None and len(values) != len(points):
            raise InputError(f"there are {len(points)} points but {len(values)} {name}; give one for each point")
    if colors is not None:
        colors = np.rint(np.nan_to_num(colors).clip(0, 1) * 255).astype(np.uint8)
    mesh = trimesh.Trimesh(points, triangles, vertex_normals=normals, vertex_colors=colors, process=False)

    with writing(path, WRITABLE) as file:
        file.write(_export(mesh, path.suffix.lower(), normals is not None, colors))


def _export(mesh: Any, suffix: str, has_normals: bool, colors: Array | None) -> bytes:
    import trimesh
    from trimesh.exchange.gltf import export_glb, export_gltf

    is_cloud = len(mesh.vertices) and not len(mesh.faces)
    if suffix == ".obj":
        text = (
            mesh.export(file_type="obj", include_normals=has_normals, header=None, digits=9)
            if len(mesh.vertices)
            else ""
        )
        return ("# Kernelgraph\n" + re.sub(r"(?m)^f\s*$", "", text)).encode()
    if suffix == ".ply":
        return bytes(mesh.export(file_type="ply", vertex_normal=has_normals))
    if suffix == ".stl":
        if is_cloud:
            raise InputError("STL holds only triangles, and these are bare points; write a .ply file")
        return bytes(mesh.export(file_type="stl"))
    scene = trimesh.Scene([trimesh.PointCloud(mesh.vertices, colors) if is_cloud else mesh])
    if suffix == ".glb":
        return bytes(export_glb(scene, include_normals=has_normals))
    return bytes(export_gltf(scene, include_normals=has_normals, embed_buffers=True)["model.gltf"])


def read_for(path: Path, target: Type) -> Array | Bundle:
    """The file in the form that suits an input of that type."""
    geometry = read(path)
    if target.is_bundle or target == ANY:
        return geometry
    return geometry["triangles" if target == GEOMETRY["triangles"] else "points"]
