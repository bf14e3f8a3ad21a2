"""Writing glTF 2 and GLB."""

import base64
import json
import struct
from typing import Any

import numpy as np

from kernelgraph.formats import geometry, gltf, parts, precision
from kernelgraph.formats.parts import Part
from kernelgraph.model.values import Array, Bundle

_COMPONENTS = {np.dtype(code): number for number, code in gltf.COMPONENTS.items()}
_TYPES = {shape: name for name, shape in gltf.SHAPES.items() if len(shape) < 2}
_VERTICES, _INDICES = 34962, 34963  # the targets of buffer views
# With no material, viewers draw a mesh as metal, and only from the front.
_MATERIAL = {"pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 0.8}, "doubleSided": True}


def encode_text(part: Part) -> tuple[bytes, list[str]]:
    tree, data, lost = _document(part)
    if data:
        tree["buffers"][0]["uri"] = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
    return json.dumps(tree).encode(), lost


def encode_binary(part: Part) -> tuple[bytes, list[str]]:
    tree, data, lost = _document(part)
    text = json.dumps(tree).encode()
    chunks = [(b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", data)]
    body = b"".join(struct.pack("<I4s", len(chunk), kind) + chunk for kind, chunk in chunks if chunk)
    return struct.pack("<4s2I", b"glTF", 2, 12 + len(body)) + body, lost


def _document(part: Part) -> tuple[dict[str, Any], bytes, list[str]]:
    tree: dict[str, Any] = {"asset": {"version": "2.0", "generator": "Kernelgraph"}, "scene": 0, "scenes": [{}]}
    if not len(part.points):
        return tree, b"", []
    data, accessors, views = bytearray(), list[dict[str, Any]](), list[dict[str, Any]]()

    def stored(values: Array, target: int) -> int:
        rows = np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1)
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)])  # each element starts at a multiple of 4 bytes
        view = {"buffer": 0, "byteOffset": len(data), "byteLength": rows.size, "target": target}
        views.append(view | ({"byteStride": rows.shape[1]} if target == _VERTICES else {}))
        data.extend(rows.tobytes())
        layout = {"componentType": _COMPONENTS[values.dtype], "type": _TYPES[values.shape[1:]]}
        accessors.append({"bufferView": len(accessors), "count": len(values)} | layout)
        return len(accessors) - 1

    # A node's translation is a double, so far points are stored relative to one.
    origin = precision.local_origin(part.points) if part.points.dtype == float else np.zeros(3, np.float32)
    attributes, triangles, lost = _vertices(part, part.points - origin)
    listed = {name: stored(values, _VERTICES) for name, values in attributes.items()}
    accessors[0] |= {"min": attributes["POSITION"].min(0).tolist(), "max": attributes["POSITION"].max(0).tolist()}
    orders = {gltf.TRIANGLES: triangles, gltf.LINES: part.lines, gltf.POINTS: part.loose_points()}
    primitives = [
        {"attributes": listed, "mode": mode, "material": 0, "indices": stored(order.astype("<u4").ravel(), _INDICES)}
        for mode, order in orders.items()
        if len(order)
    ]
    node = {"mesh": 0} | ({"translation": origin.tolist()} if origin.any() else {})
    tree |= {"scenes": [{"nodes": [0]}], "nodes": [node], "meshes": [{"primitives": primitives}]}
    is_clear = attributes.get("COLOR_0", np.ones((1, 4)))[:, 3:].min(initial=1) < 1
    tree["materials"] = [_MATERIAL | ({"alphaMode": "BLEND"} if is_clear else {})]
    tree |= {"accessors": accessors, "bufferViews": views, "buffers": [{"byteLength": len(data)}]}
    return tree, bytes(data), lost


def _vertices(part: Part, points: Array) -> tuple[Bundle, Array, list[str]]:
    """The attributes by glTF's names, the triangles that index them, and what is lost."""
    found, lost, others = {"POSITION": points}, precision.rounding("points", points), part.at_points
    if "normals" in others:
        found["NORMAL"] = normals = parts.unit_normals(part, others.pop("normals"))
        normals[~normals.any(axis=1)] = 0, 1, 0  # glTF allows only unit normals
    if "colors" in others:
        colors = others.pop("colors")
        found["COLOR_0"] = np.where(colors < 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4).clip(0, 1)
        if "alpha" in others and others["alpha"].ndim == 1:
            alpha = geometry.unit_colors(others["alpha"][:, None])
            if ((alpha >= 0) & (alpha <= 1)).all():
                found["COLOR_0"] = np.hstack([found["COLOR_0"], alpha])
                del others["alpha"]
    uvs, at_corners = parts.take_uvs(part)
    found = {name: values.astype("<f4") for name, values in found.items()}
    for name, values in others.items():
        if values.shape[1:] not in _TYPES or not np.isfinite(values.astype("<f4")).all():
            lost.append(f"'{name}'")
        elif values.dtype.kind in "biu" and values.itemsize < 4:
            found[f"_{name}"] = values.astype(np.uint8 if values.dtype == bool else values.dtype)
        else:
            found[f"_{name}"] = values.astype("<f4")
            lost += precision.rounding(name, values)
    triangles = part.triangles
    if uvs is not None:
        if at_corners:
            sources, triangles, uvs = _split_at_seams(len(points), triangles, np.nan_to_num(uvs))
            found = {name: values[sources] for name, values in found.items()}
        found["TEXCOORD_0"] = (np.nan_to_num(uvs) * [1.0, -1.0] + [0, 1]).astype("<f4")
    return found, triangles, lost + parts.names(part.at_triangles, part.at_corners)


def _split_at_seams(count: int, triangles: Array, corner_uvs: Array) -> tuple[Array, Array, Array]:
    """Each vertex's point, the triangles, and each vertex's uv. A point's further uvs get vertices after the rest."""
    uvs = np.zeros((count, 2))
    uvs[triangles] = corner_uvs
    differs = (uvs[triangles] != corner_uvs).any(axis=2)
    extra, numbers = np.unique(np.column_stack([triangles[differs], corner_uvs[differs]]), axis=0, return_inverse=True)
    triangles = triangles.copy()
    triangles[differs] = count + numbers.ravel()
    return np.concatenate([np.arange(count), extra[:, 0].astype(int)]), triangles, np.vstack([uvs, extra[:, 1:]])
