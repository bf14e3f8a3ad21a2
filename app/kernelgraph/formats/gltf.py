"""Reading glTF 2 and GLB. trimesh drops or misreads too much of them."""

import base64
import itertools
import json
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np

from kernelgraph.formats import geometry, parts, precision
from kernelgraph.formats.files import contents, decoded
from kernelgraph.formats.parts import Part
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.limits import check_memory
from kernelgraph.model.values import Array, Bundle

COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
SHAPES = {"SCALAR": (), "VEC2": (2,), "VEC3": (3,), "VEC4": (4,), "MAT2": (2, 2), "MAT3": (3, 3), "MAT4": (4, 4)}
POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = range(7)

_COMPRESSIONS = re.compile(r"draco|meshopt")
_UNDERSTOOD = re.compile(r"(?i)material|texture|light|technique|animation|quantization|gpu_instancing|node_visibility")
_Json: TypeAlias = dict[str, Any]


def parse(data: bytes, path: Path) -> list[Part]:
    """The parts of its default scene, depth first."""
    text, binary, version = data, b"", 2
    if data.startswith(b"glTF"):
        version, _, length = struct.unpack_from("<3I", data, 4)
        text, binary = data[20 : 20 + length], data[28 + length :]
    tree = json.loads(decoded(text) if text is data else text.rstrip(b"\0"), parse_float=_number)
    asset = tree.get("asset", {})
    if version == 1 or str(asset.get("version")).startswith(("0", "1")) or isinstance(tree.get("meshes"), dict):
        raise InputError("this is glTF version 1, and only version 2 is read; export it again as glTF 2.0")
    if "asset" not in tree:
        raise InputError("this is not a glTF file, since it has no 'asset'")
    for needed in tree.get("extensionsRequired", []):
        if not _UNDERSTOOD.search(needed):
            without = "compression" if _COMPRESSIONS.search(needed) else "that extension"
            raise InputError(f"it needs {needed}; export it again without {without}")
    return list(_Document(tree, binary, path).parts())


def _number(word: str) -> float:
    """JSON allows an index to be written as 1.0."""
    return int(number) if (number := float(word)).is_integer() and abs(number) < 2**53 else number


class _Document:
    def __init__(self, tree: _Json, binary: bytes, path: Path) -> None:
        self.tree, self.path = tree, path
        self.buffers = [_buffer(buffer.get("uri"), binary, path) for buffer in tree.get("buffers", [])]
        self.nodes: list[_Json] = tree.get("nodes", [])
        children = [child for node in self.nodes for child in node.get("children", [])]
        if len(set(children)) < len(children):
            raise InputError("one of its nodes has two parents, which glTF does not allow; export it again")
        self.roots = sorted(set(range(len(self.nodes))) - set(children))
        self.worlds: dict[int, Array] = {}
        waiting = [(root, np.eye(4)) for root in self.roots]
        for index, above in waiting:
            self.worlds[index] = world = above @ _local(node := self.item("nodes", index))
            waiting += [(child, world) for child in node.get("children", [])]
        if len(self.worlds) < len(self.nodes):
            raise InputError("one of its nodes is its own ancestor, which glTF does not allow; export it again")

    def item(self, kind: str, index: int) -> _Json:
        if not (isinstance(index, int) and 0 <= index < len(items := self.tree.get(kind, []))):
            raise InputError(f"it refers to {kind}[{index}], which it does not have; the file is damaged")
        return dict(items[index])

    def parts(self) -> Iterator[Part]:
        if self.tree.get("scenes"):
            waiting = self.item("scenes", self.tree.get("scene", 0)).get("nodes", [])[::-1]
        else:
            waiting = self.roots[::-1]
            for mesh in () if self.nodes else range(len(self.tree.get("meshes", []))):
                yield from self.mesh({"mesh": mesh}, np.eye(4))
        while waiting:
            node = self.item("nodes", index := waiting.pop())
            if _extension(node, "KHR_node_visibility").get("visible", True):
                yield from self.mesh(node, self.worlds[index]) if "mesh" in node else ()
                waiting += node.get("children", [])[::-1]

    def mesh(self, node: _Json, world: Array) -> Iterator[Part]:
        mesh = self.item("meshes", node["mesh"])
        matrices = (np.eye(4) if "skin" in node else world)[None]  # a skin's joints place it
        if instances := _extension(node, "EXT_mesh_gpu_instancing").get("attributes"):
            listed = {name.lower(): self.accessor(index) for name, index in instances.items()}
            matrices = matrices @ _matrices(listed, len(next(iter(listed.values()))))
        found = []
        with prefixed(f"mesh {mesh.get('name', node['mesh'])!r}"):
            # Primitives that index the same vertices share their points.
            for _, group in itertools.groupby(mesh["primitives"], _vertices_of):
                first, *others = group
                if "POSITION" in first["attributes"]:
                    attributes = self.attributes(first, node.get("weights") or mesh.get("weights", []))
                    if "skin" in node and "JOINTS_0" in attributes:
                        attributes |= self.skinned(attributes, self.item("skins", node["skin"]))
                    found.append(self.part([first, *others], attributes))
        if found:
            yield parts.placed(parts.joined(found, self.path), matrices)

    def attributes(self, primitive: _Json, weights: list[float]) -> Bundle:
        """With its morph targets applied."""
        position = self.item("accessors", primitive["attributes"]["POSITION"])
        if "bufferView" not in position and _extension(primitive, "KHR_draco_mesh_compression"):
            raise InputError("it needs KHR_draco_mesh_compression; export it again without compression")
        found = {name: self.accessor(index) for name, index in primitive["attributes"].items()}
        for name, values in found.items():
            if len(values) != position["count"]:
                raise InputError(f"it has {position['count']} points, but {len(values)} values of {name}")
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            for name in target.keys() & found.keys() - {"TANGENT"} if weight else ():
                found[name] = found[name] + np.float32(weight) * self.accessor(target[name])
        if "TEXCOORD_0" in found and "KHR_mesh_quantization" in self.tree.get("extensionsUsed", []):
            # The range of quantised texture coordinates is kept in the material.
            material = self.item("materials", primitive["material"]) if "material" in primitive else {}
            texture = material.get("pbrMetallicRoughness", {}).get("baseColorTexture", {})
            change = _extension(texture, "KHR_texture_transform")
            found["TEXCOORD_0"] = found["TEXCOORD_0"] * np.array(change.get("scale", 1.0)) + change.get("offset", 0)
        return found

    def skinned(self, attributes: Bundle, skin: _Json) -> Bundle:
        """Its points and normals in the pose of the joints' nodes."""
        joints = np.array([self.worlds[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            joints = joints @ self.accessor(skin["inverseBindMatrices"])[: len(joints)].mT
        sets = [name.removeprefix("JOINTS") for name in attributes if name.startswith("JOINTS_")]
        chosen, weights = (np.hstack([attributes[kind + n] for n in sets]) for kind in ("JOINTS", "WEIGHTS"))
        totals = weights.sum(axis=1, dtype=float)
        blend = np.where(totals > 0, 0, np.eye(4)[..., None]).T.astype(float)  # a point with no weight stays
        for joint, weight in zip(chosen.T, weights.T / np.where(totals > 0, totals, 1), strict=True):
            blend += weight[:, None, None] * joints[np.where(weight, joint, 0)]
        linear = blend[:, :3, :3]
        points = (linear @ attributes["POSITION"][..., None])[..., 0] + blend[:, :3, 3]
        moved = {"POSITION": precision.narrowed(points)}
        if "NORMAL" in attributes:
            moved["NORMAL"] = (attributes["NORMAL"][:, None] @ np.linalg.pinv(linear))[:, 0]
        return moved

    def part(self, primitives: list[_Json], attributes: Bundle) -> Part:
        """It has the vertices that the primitives use, in their order."""
        count = len(attributes["POSITION"])
        orders = [self.accessor(p["indices"]).astype(int) if "indices" in p else np.arange(count) for p in primitives]
        is_used = np.zeros(count, bool)
        for order in orders:
            geometry.check_indices(order, count)
            is_used[order] = True
        numbers, kept = np.cumsum(is_used) - 1, {name: values[is_used] for name, values in attributes.items()}
        made = [_assembled(p.get("mode", TRIANGLES), numbers[at]) for p, at in zip(primitives, orders, strict=True)]
        triangles, lines = (np.concatenate(arrays) for arrays in zip(*made, strict=True))
        points = kept.pop("POSITION")
        part = Part(points if points.dtype.kind == "f" else points.astype(np.float32), triangles, lines)
        for name, values in kept.items():
            if name == "NORMAL":
                part.at_points["normals"] = values
            elif name == "TEXCOORD_0":  # glTF counts v from the top of the picture
                part.at_points["uvs"] = values * [1.0, -1.0] + [0, 1]
            elif name == "COLOR_0":
                values = values if values.dtype.kind == "f" else values / np.iinfo(values.dtype).max
                light = values[:, :3].clip(0)
                part.at_points["colors"] = np.where(
                    light < 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055
                )
                part.at_points |= {"alpha": values[:, 3]} if values.shape[1] == 4 else {}
            elif not name.startswith(("JOINTS_", "WEIGHTS_")):
                part.at_points[parts.own_name(name.removeprefix("_"), values)] = values
        return part

    def accessor(self, index: int) -> Array:
        accessor = self.item("accessors", index)
        dtype, shape = np.dtype(COMPONENTS[accessor["componentType"]]), SHAPES[accessor["type"]]
        check_memory(accessor["count"] * np.dtype((dtype, shape)).itemsize, f"accessor {index}")
        if "bufferView" in accessor:
            values = self.elements(accessor, accessor["count"], dtype, shape)
        else:
            values = np.zeros((accessor["count"], *shape), dtype)
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(COMPONENTS[sparse["indices"]["componentType"]])
            places = self.elements(sparse["indices"], sparse["count"], index_type, ())
            values[places] = self.elements(sparse["values"], sparse["count"], dtype, shape)
        if accessor.get("normalized") and dtype.kind != "f":
            return np.maximum(values.astype(np.float32) / np.iinfo(dtype).max, -1)
        return values

    def elements(self, source: _Json, count: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        view, size = self.item("bufferViews", source["bufferView"]), np.dtype((dtype, shape)).itemsize
        data = memoryview(self.buffers[view["buffer"]])[view.get("byteOffset", 0) :][: view["byteLength"]]
        offset, stride = source.get("byteOffset", 0), view.get("byteStride") or size
        if count and offset + stride * (count - 1) + size > len(data):
            raise InputError("its data is shorter than its accessors promise; the file is damaged, or cut short")
        rows = np.ndarray((count, size), np.uint8, data, offset, (stride, 1))
        return rows.copy().view(dtype).reshape(count, *shape)


def _buffer(uri: str | None, binary: bytes, path: Path) -> bytes:
    if uri and uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2] + "==")
    return contents(path.parent / unquote(uri)) if uri else binary


def _extension(owner: _Json, name: str) -> _Json:
    return dict(owner.get("extensions", {}).get(name, {}))


def _vertices_of(primitive: _Json) -> object:
    return (primitive["attributes"], primitive.get("targets")) if "indices" in primitive else object()


def _local(node: _Json) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    return np.asarray(_matrices(node, 1)[0])


def _matrices(given: _Json, count: int) -> Array:
    """From a scale, a rotation and a translation, or from lists of each."""
    rotations = np.broadcast_to(np.array(given.get("rotation", [0, 0, 0, 1]), float), (count, 4))
    rotations = rotations / np.linalg.norm(rotations, axis=1, keepdims=True).clip(1e-30)
    axis, real = rotations[:, None, :3], rotations[:, None, 3:]
    twice = 2 * np.cross(axis, np.eye(3))
    matrices = np.tile(np.eye(4), (count, 1, 1))
    scales = np.reshape(given.get("scale", [1, 1, 1]), (-1, 1, 3))
    matrices[:, :3, :3] = (np.eye(3) + real * twice + np.cross(axis, twice)).mT * scales
    matrices[:, :3, 3] = given.get("translation", 0)
    return matrices


def _assembled(mode: int, order: Array) -> tuple[Array, Array]:
    """The triangles and the lines of a primitive."""
    triangles, lines, at = np.zeros((0, 3), int), np.zeros((0, 2), int), np.arange(len(order) - 2)
    if mode == TRIANGLES:
        triangles = order[: len(order) // 3 * 3].reshape(-1, 3)
    elif mode == TRIANGLE_STRIP:
        triangles = order[np.column_stack([at, at + 1 + at % 2, at + 2 - at % 2])]
        triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]  # the rest join two strips
    elif mode == TRIANGLE_FAN:
        triangles = order[np.column_stack([at + 1, at + 2, 0 * at])]
    elif mode == LINES:
        lines = order[: len(order) // 2 * 2].reshape(-1, 2)
    elif mode in (LINE_LOOP, LINE_STRIP):
        lines = np.column_stack([order, np.roll(order, -1)])[: None if mode == LINE_LOOP else -1]
    elif mode != POINTS:
        raise InputError(f"a primitive has the mode {mode}, which glTF does not define")
    return triangles, lines
