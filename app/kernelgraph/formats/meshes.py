"""Meshes and point clouds, as geometry bundles."""

import io
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from kernelgraph.formats import geometry, obj, ply, usd
from kernelgraph.formats.files import check_numbers, decoded, reading, writing
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle

WRITABLE = (".obj", ".ply", ".stl", ".gltf", ".glb")
READABLE = (*WRITABLE, *usd.SUFFIXES)
_COMPRESSIONS = re.compile(r"draco|meshopt|quantization")


def read(path: Path) -> Bundle:
    """All that the file holds, in world space."""
    if (suffix := path.suffix.lower()) in usd.SUFFIXES:
        return usd.read(path)
    with reading(path, suffix[1:].upper()):
        if suffix not in READABLE:
            raise InputError(f"cannot read geometry from this kind of file; use {', '.join(READABLE)}")
        data = path.read_bytes()
        if suffix in (".gltf", ".glb"):
            return geometry.merged(_parse_gltf(data, path))
        part = (
            obj.parse(decoded(data)) if suffix == ".obj" else ply.parse(data) if suffix == ".ply" else _parse_stl(data)
        )
        return geometry.merged([part])


def _parse_stl(data: bytes) -> Bundle:
    from trimesh.exchange import stl

    try:
        corners = stl.load_stl_binary(io.BytesIO(data)).get("vertices", np.zeros((0, 3)))
    except stl.HeaderError:
        corners = _stl_corners(decoded(data).lower())
    # STL repeats a point for each of its triangles.
    _, firsts, copies = np.unique(corners + 0.0, axis=0, return_index=True, return_inverse=True)
    return {"points": corners[np.sort(firsts)], "triangles": firsts.argsort().argsort()[copies].reshape(-1, 3)}


def _stl_corners(text: str) -> Array:
    corners = []
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.split())[:1] == ["vertex"]:
            check_numbers(words[1:], number)
            if len(words) != 4:
                raise InputError("a vertex needs x y z", line=number)
            corners.append(words[1:])
    if not re.search(r"endsolid.*\s*$", text[-1000:]) or len(corners) != 3 * len(re.findall(r"\bendfacet\b", text)):
        raise InputError("this is not a whole STL file, with three vertices to a facet and 'endsolid' at the end")
    return np.array(corners, float).reshape(-1, 3)


def _parse_gltf(data: bytes, path: Path) -> list[Bundle]:
    from trimesh.exchange import gltf
    from trimesh.scene.transforms import SceneGraph

    text_end = 20 + int.from_bytes(data[12:16], "little")  # in GLB, where the one buffer with no name follows
    text = data[20:text_end] if data.startswith(b"glTF") else decoded(data)
    tree = json.loads(text, parse_float=lambda word: float(word) if float(word) % 1 else int(float(word)))
    if "asset" not in tree:
        raise InputError("this is not a glTF file, since it has no 'asset'")
    # trimesh would read these as zeros.
    if needed := next(filter(_COMPRESSIONS.search, tree.get("extensionsRequired", [])), None):
        raise InputError(f"it needs {needed}; export it again without compression")
    for mesh in tree.get("meshes", []):
        for primitive in mesh["primitives"]:
            if "sparse" in tree["accessors"][primitive["attributes"]["POSITION"]]:
                raise InputError("its points are in a sparse accessor; export it again without those")
    for node in tree.get("nodes", []):
        node.pop("name", None)  # trimesh would take one called "world" for its own root
    buffers = {}
    for buffer in tree.get("buffers", []):
        if not (uri := buffer.setdefault("uri", "")).startswith("data:"):
            buffers[uri] = (path.parent / unquote(uri)).read_bytes() if uri else data[text_end + 8 :]
    scene, graph = gltf.load_gltf(io.BytesIO(json.dumps(tree).encode()), buffers, skip_materials=True), SceneGraph()
    for edge in scene["graph"]:
        graph.update(**edge)
    placed = [graph[node] for node in reversed(graph.nodes_geometry)]  # trimesh walks the file from its end
    if "scenes" not in tree:
        placed = [(np.eye(4), name) for name in scene["geometry"]]
    return [geometry.transformed(_gltf_part(scene["geometry"][name]), matrix) for matrix, name in placed]


def _gltf_part(loaded: dict[str, Any]) -> Bundle:
    part = {"points": loaded["vertices"], "triangles": np.array(loaded.get("faces", []), int).reshape(-1, 3)}
    if "vertex_normals" in loaded:
        part["normals"] = loaded["vertex_normals"]
    if "vertex_colors" in loaded:
        part["colors"] = geometry.unit_colors(loaded["vertex_colors"])
    return part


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
    from trimesh.exchange import gltf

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
        return bytes(gltf.export_glb(scene, include_normals=has_normals))
    return bytes(gltf.export_gltf(scene, include_normals=has_normals, embed_buffers=True)["model.gltf"])
