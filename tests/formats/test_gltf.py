"""glTF against its specification. SciPy checks the transforms, and trimesh reads what is written."""

import base64
import json
import struct

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import kernelgraph as kg
from kernelgraph.formats import meshes

TRIANGLE = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
SQUARE = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
TURN = Rotation.from_rotvec([0.3, -0.8, 0.5])


class File:
    def __init__(self, path):
        self.path, self.data, self.views, self.accessors = path, b"", [], []

    def view(self, array, **more):
        self.views.append({"buffer": 0, "byteOffset": len(self.data), "byteLength": array.nbytes} | more)
        self.data += array.tobytes() + bytes(-array.nbytes % 4)
        return len(self.views) - 1

    def add(self, array, **more):
        kind = "SCALAR" if array.ndim == 1 else f"{'VEC' if array.ndim == 2 else 'MAT'}{array.shape[1]}"
        accessor = {"componentType": COMPONENTS[array.dtype.name], "count": len(array), "type": kind}
        accessor |= {"bufferView": self.view(array)} | more
        self.accessors.append({key: value for key, value in accessor.items() if value is not None})
        return len(self.accessors) - 1

    def primitive(self, points=TRIANGLE, attributes=(), **more):
        return {"attributes": {"POSITION": self.add(points), **dict(attributes)}} | more

    def read(self, *primitives, **more):
        uri = f"data:application/gltf-buffer;base64,{base64.b64encode(self.data).decode()}"
        tree = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}]}
        tree |= {"meshes": [{"primitives": primitives}], "accessors": self.accessors, "bufferViews": self.views}
        self.path.write_text(json.dumps(tree | {"buffers": [{"uri": uri}]} | more))
        return meshes.read(self.path)


@pytest.fixture
def file(tmp_path):
    return File(tmp_path / "a.gltf")


def test_nodes_and_primitives_keep_their_order_whatever_else_they_hold(file):
    top = {"camera": 0, "mesh": 0, "children": [2, 1], "rotation": TURN.as_quat().tolist(), "scale": [1, 2, 3]}
    matrix = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 7, 0, 1]
    hidden = {"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": False}}}
    nodes = [top, {"mesh": 0, "matrix": matrix}, {"mesh": 0, "translation": [5, 0, 0]}, {"mesh": 0}, hidden]
    primitives = [file.primitive(TRIANGLE + k) for k in range(3)]
    found = file.read(*primitives, nodes=nodes, scene=1, scenes=[{"nodes": [3]}, {"nodes": [0, 4]}])
    mesh = np.vstack([TRIANGLE + k for k in range(3)])
    local = np.vstack([mesh + shift for shift in ([0, 0, 0], [5, 0, 0], [0, 7, 0])])
    assert_allclose(found["points"], TURN.apply(local * [1, 2, 3]), atol=1e-5)
    assert found["points"].dtype == np.float32 and found["triangles"].ravel().tolist() == list(range(27))


def test_gpu_instances(file):
    shifts, scales = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[2, 2, 2], [-1, 1, 1]])
    turns = file.add(np.int16(np.rint([TURN.as_quat() * 32767] * 2)), normalized=True)
    listed = {"TRANSLATION": file.add(shifts), "SCALE": file.add(scales), "ROTATION": turns}
    node = {"mesh": 0, "scale": [10, 10, 10], "extensions": {"EXT_mesh_gpu_instancing": {"attributes": listed}}}
    found = file.read(file.primitive(), nodes=[node], extensionsRequired=["EXT_mesh_gpu_instancing"])
    expected = [10 * (TURN.apply(TRIANGLE * scale) + shift) for shift, scale in zip(shifts, scales, strict=True)]
    assert_allclose(found["points"], np.vstack(expected), atol=2e-3)
    assert found["triangles"].tolist() == [[0, 1, 2], [5, 4, 3]]


@pytest.mark.parametrize(
    ("mode", "triangles", "lines"),
    [
        (0, [], []),
        (1, [], [[0, 1], [2, 3]]),
        (2, [], [[0, 1], [1, 2], [2, 3], [3, 0]]),
        (3, [], [[0, 1], [1, 2], [2, 3]]),
        (5, [[0, 1, 2], [1, 3, 2]], []),
        (6, [[1, 2, 0], [2, 3, 0]], []),
    ],
)
def test_every_mode(file, mode, triangles, lines):
    found = file.read(file.primitive(SQUARE, mode=mode))
    assert_array_equal(found["points"], SQUARE)
    assert (found["triangles"].tolist(), found.get("lines", np.zeros(0)).tolist()) == (triangles, lines)


def test_primitives_share_their_vertices_and_leave_out_those_they_do_not_use(file):
    shared = file.primitive(np.vstack([np.float32([[9, 9, 9]]), SQUARE]))
    found = file.read(*(shared | {"indices": file.add(np.uint8(order))} for order in ([2, 4, 3], [1, 2, 3])))
    assert_array_equal(found["points"], SQUARE)
    assert found["triangles"].tolist() == [[1, 3, 2], [0, 1, 2]]


@pytest.mark.parametrize("has_base", [True, False])
def test_a_sparse_accessor(file, has_base):
    indices = {"bufferView": file.view(np.uint16([0, 2])), "byteOffset": 2, "componentType": 5123}
    sparse = {"count": 1, "indices": indices, "values": {"bufferView": file.view(np.float32([7, 8, 9]))}}
    position = file.add(TRIANGLE, sparse=sparse, **{} if has_base else {"bufferView": None})
    assert file.read({"attributes": {"POSITION": position}})["points"].tolist() == [
        [0] * 3,
        [has_base, 0, 0],
        [7, 8, 9],
    ]


def test_quantised_and_interleaved_accessors(file):
    rows = np.zeros(3, [("p", "<i2", 4), ("n", "i1", 4), ("c", "u1", 4), ("t", "<u2", 2)])
    rows["p"][:, :3], rows["n"], rows["c"], rows["t"] = TRIANGLE * -500, [0, 0, -128, 0], [255, 55, 0, 51], [65535, 0]
    view = file.view(rows, byteStride=20)
    columns = {"POSITION": rows["p"][:, :3], "NORMAL": rows["n"][:, :3], "COLOR_0": rows["c"], "TEXCOORD_0": rows["t"]}
    attributes = {
        name: file.add(array, bufferView=view, byteOffset=offset, normalized=name != "POSITION")
        for (name, array), offset in zip(columns.items(), (0, 8, 12, 16), strict=True)
    }
    attributes["_HEAT"] = file.add(np.float32([3, 4, 5]))
    found = file.read({"attributes": attributes}, extensionsRequired=["KHR_mesh_quantization"])
    assert_array_equal(found["points"], TRIANGLE * -500)
    expected = {"normals": [0, 0, -1], "colors": [1, 128 / 255, 0], "alpha": 0.2, "uvs": [1, 1], "HEAT": 3}
    for name, first in expected.items():
        assert_allclose(found[name][0], first, atol=1e-3)


def test_morph_targets_have_their_default_weights(file):
    targets = [{"POSITION": file.add(np.float32([[0, 0, k]] * 3))} for k in (1, 10)]
    mesh = {"primitives": [file.primitive(targets=targets)], "weights": [0.5, 1]}
    nodes = [{"mesh": 0, "children": [1]}, {"mesh": 0, "weights": [2, 0]}]
    assert file.read(meshes=[mesh], nodes=nodes)["points"][:, 2].tolist() == [10.5] * 3 + [2] * 3


def test_a_skin_is_placed_by_its_joints_and_not_by_its_node(file):
    weights = np.float32([[1, 0, 0, 0], [0, 1, 0, 0], [0.5, 0.5, 0, 0]])
    attributes = {"JOINTS_0": file.add(np.uint8([[0, 1, 0, 0]] * 3)), "WEIGHTS_0": file.add(weights)}
    attributes["NORMAL"] = file.add(np.float32([[0, 0, 1]] * 3))
    binds = np.float32([np.eye(4)] * 2)
    binds[1, 3, :3] = -2, 0, 0  # column by column
    nodes = [{"mesh": 0, "skin": 0, "scale": [99] * 3}, {"translation": [0, 0, 5], "children": [2]}]
    nodes.append({"translation": [2, 0, 0], "rotation": TURN.as_quat().tolist()})
    skins = [{"joints": [1, 2], "inverseBindMatrices": file.add(binds)}]
    found = file.read(file.primitive(TRIANGLE, attributes), nodes=nodes, skins=skins)
    bent = TURN.apply(TRIANGLE - np.array([2, 0, 0])) + np.array([2, 0, 0])
    assert_allclose(found["points"], TRIANGLE * weights[:, :1] + bent * weights[:, 1:2] + [0, 0, 5], atol=1e-6)
    assert_allclose(found["normals"][:2], [[0, 0, 1], TURN.apply([0, 0, 1])], atol=1e-6)
    assert found.keys() == {"points", "triangles", "normals"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"asset": {"version": "1.0"}}, "glTF version 1"),
        ({"asset": {}, "meshes": {"box": {}}}, "glTF version 1"),
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "EXT_meshopt_compression.*without compression"),
        ({"extensionsRequired": ["CESIUM_RTC"]}, "CESIUM_RTC"),
        ({"nodes": [{"children": [0]}]}, "its own ancestor"),
        ({"nodes": [{"children": [1, 1]}, {}]}, "two parents"),
        ({"nodes": [{"mesh": -1}]}, r"meshes\[-1\]"),
        ({"bufferViews": [{"buffer": 0, "byteLength": 30}]}, "cut short"),
    ],
)
def test_what_cannot_be_read_is_named(file, change, words):
    with pytest.raises(kg.Error, match=words):
        file.read(file.primitive(), **change)


def test_a_version_1_glb_is_named(tmp_path):
    (path := tmp_path / "a.glb").write_bytes(struct.pack("<4s4I", b"glTF", 1, 24, 4, 0) + b"{}  ")
    with pytest.raises(kg.Error, match="version 1"):
        meshes.read(path)


def test_what_is_written_follows_the_specification(tmp_path):
    normals = np.float32([[0, 0, 5], [0, 0, 0], [np.nan, 0, 0], [0, 0, 0]])
    bundle = {"points": SQUARE, "triangles": np.int32([[0, 1, 2]]), "normals": normals, "uvs": SQUARE[:, :2] / 4}
    bundle |= {"colors": np.float32([[0.5, 1, 0.02]] * 4), "label": np.uint8([1, 2, 3, 4])}
    meshes.write(path := tmp_path / "a.gltf", bundle)
    tree = json.loads(path.read_text())
    data = base64.b64decode(tree["buffers"][0]["uri"].partition(",")[2])
    mesh, dots = tree["meshes"][0]["primitives"]

    def stored(name):
        view = tree["bufferViews"][tree["accessors"][mesh["attributes"][name]]["bufferView"]]
        return np.frombuffer(data, "<f4", view["byteLength"] // 4, view["byteOffset"]).reshape(4, -1)

    assert_allclose(stored("COLOR_0"), [[0.214041, 1, 0.001548]] * 4, atol=1e-6)
    assert stored("NORMAL").tolist() == [[0, 0, 1]] * 3 + [[0, 1, 0]]
    assert stored("TEXCOORD_0")[2].tolist() == [0, 0.75]
    assert tree["materials"][mesh["material"]]["pbrMetallicRoughness"]["metallicFactor"] == 0
    assert (dots["mode"], tree["accessors"][mesh["attributes"]["POSITION"]]["max"]) == (0, [1, 1, 0])
    assert not any(view["byteOffset"] % 4 or view.get("byteStride", 0) % 4 for view in tree["bufferViews"])

    meshes.write(path := tmp_path / "a.glb", bundle | {"triangles": np.int32([[0, 1, 2], [1, 3, 2]])})
    other = trimesh.load_mesh(path, process=False)
    assert_array_equal(other.vertices, SQUARE)
    assert_array_equal(other.visual.uv, bundle["uvs"])
