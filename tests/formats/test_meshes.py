import json
import struct
import sys

import numpy as np
import pytest
import trimesh

import kernelgraph as kg
from kernelgraph.formats import geometry, meshes, usd_geometry
from support import random

BALL = trimesh.creation.icosphere(1)
SHADED = {
    "points": BALL.vertices.astype(np.float32),
    "triangles": BALL.faces.astype(np.int32),
    "normals": -BALL.vertices.astype(np.float32),  # not what would be worked out from the triangles
    "colors": np.rint(random(len(BALL.vertices), 3) * 255) / 255,
}
HOUSE = [[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [1, 2, 0]]
PLY = """ply
format {} 1.0
element vertex 5
property float x
property float y
property float z
element face 2
property list uchar int vertex_indices
end_header
"""
ASCII_PLY = PLY.format("ascii") + "0 0 0\n2 0 0\n2 1 0\n0 1 0\n1 2 0\n4 0 1 2 3\n3 3 2 4\n"
FACET = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return meshes.read(tmp_path / name)

    return read


def as_mesh(bundle):
    return trimesh.Trimesh(bundle["points"], bundle["triangles"], process=False)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in found:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("suffix", [".obj", ".PLY", ".gltf", ".glb"])
@pytest.mark.parametrize("form", ["shaded", "plain", "cloud", "bare cloud", "empty"])
def test_what_is_written_is_read_back(tmp_path, suffix, form):
    bundle = SHADED if form in ("shaded", "cloud") else {name: SHADED[name] for name in ("points", "triangles")}
    emptied = {"cloud": ["triangles"], "bare cloud": ["triangles"], "empty": bundle}.get(form, ())
    bundle = bundle | {name: bundle[name][:0] for name in emptied}
    meshes.write(path := tmp_path / f"a{suffix}", bundle)
    assert_same(meshes.read(path), bundle)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii"])
def test_the_triangles_of_an_stl_file_are_joined(read, kind):
    mesh = as_mesh(read("a.stl", BALL.export(file_type=kind)))
    assert mesh.is_watertight and len(mesh.vertices) == len(BALL.vertices)
    np.testing.assert_allclose(mesh.triangles, BALL.triangles, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.obj",
            "\ufeffmtllib gone.mtl\r\nv 0 0 0\r\n\tv\t2 0 0 # a corner\r\nv 2 1 0 1.0\r\nv 0 1 0\r\n"
            "vt 0 0\r\nvt 1 1\r\n"
            "usemtl wall\r\nf -4/1 -3/1 \\\r\n-2/1 -1/1\r\no roof\r\nv 1 2 0\r\nusemtl tiles\r\nf 4/2 3/2 -1/2",
        ),
        ("a.ply", ASCII_PLY.replace("\n", " \r\n\r\n").encode("utf-16")),
        *(
            (
                "a.ply",
                PLY.format(form).encode() + struct.pack(f"{o}15fB4iB3i", *np.ravel(HOUSE), 4, 0, 1, 2, 3, 3, 3, 2, 4),
            )
            for form, o in (("binary_little_endian", "<"), ("binary_big_endian", ">"))
        ),
    ],
    ids=["obj", "ascii", "little", "big"],
)
def test_mixed_polygons_keep_their_points(read, name, content):
    uvs = {"uvs": [[0, 0]] * 6 + [[1, 1]] * 3} if name == "a.obj" else {}
    faces = {"triangles": [[0, 1, 2], [0, 2, 3], [3, 2, 4]], "same_face": [False, True, False]}
    assert_same(read(name, content), {"points": HOUSE} | faces | uvs)


@pytest.mark.parametrize("start", range(8))
def test_a_concave_polygon_is_covered_once(start):
    horseshoe = np.array([[0, 0], [3, 0], [3, 3], [2, 3], [2, 1], [1, 1], [1, 3], [0, 3]], float) @ np.eye(2, 3)
    triangles = geometry.triangulate(horseshoe, np.array([8]), np.roll(np.arange(8), start))
    mesh = trimesh.Trimesh(horseshoe, triangles)
    assert mesh.area == pytest.approx(7) and (mesh.triangles_cross[:, 2] >= 0).all()


@pytest.mark.parametrize("suffix", ["glb", "gltf"])
def test_a_gltf_scene_is_merged_where_its_transforms_put_it(tmp_path, suffix):
    scene = trimesh.Scene()
    scene.graph.update("arm", matrix=trimesh.transformations.translation_matrix([10, 0, 0]))
    scene.add_geometry(BALL, "first", "ball", "arm", np.diag([-1.0, 2, 1, 1]))
    scene.graph.update("second", matrix=np.eye(4), geometry="ball")
    scene.export(path := tmp_path / f"a.{suffix}", include_normals=True)
    found = meshes.read(path)
    assert as_mesh(found).volume == pytest.approx(3 * BALL.volume)
    np.testing.assert_allclose(as_mesh(found).bounds, [[-1, -2, -1], [11, 2, 1]], atol=1e-6)
    assert np.vecdot(found["normals"], as_mesh(found).vertex_normals).min() > 0.99


def test_a_gltf_file_with_its_data_beside_it(read, tmp_path):
    (tmp_path / "my points.bin").write_bytes(np.float32(HOUSE).tobytes())
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "world", "mesh": 0.0, "scale": [0.5, 0.5, 0.5]}],
        "meshes": [{"primitives": [{"mode": 0, "attributes": {"POSITION": 0}}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "type": "VEC3", "count": 5}],
        "bufferViews": [{"buffer": 0, "byteLength": 60}],
        "buffers": [{"uri": "my%20points.bin", "byteLength": 60}],
    }
    np.testing.assert_array_equal(read("a.gltf", json.dumps(tree))["points"], np.divide(HOUSE, 2))


@pytest.mark.parametrize(
    ("name", "content", "line", "words"),
    [
        ("a.obj", "v 0 0 0\nv 1,5 0 0\n", 2, "'v' needs x y z"),
        ("a.obj", "v 0 0 0\nf 0 1 1\n", 2, "no point 0"),
        ("a.obj", "v 0 0 0\nf 1 1 2\n", 2, "no point 2"),
        ("a.obj", "<html>", 1, "not a line of an OBJ"),
        ("a.obj", "", None, "empty"),
        ("a.ply", ASCII_PLY.replace("2 1 0", "2,5 1 0"), 12, "'2,5' is not a number"),
        ("a.ply", ASCII_PLY.replace("2 1 0", "2 1"), 12, "3 numbers here, not 2"),
        ("a.ply", ASCII_PLY.replace("3 3 2 4\n", ""), None, "cut short"),
        ("a.ply", ASCII_PLY.replace("3 3 2 4", "3 3 2 5"), None, "point 5"),
        ("a.ply", ASCII_PLY.replace("float y", "real y"), 5, "header"),
        ("a.ply", PLY.format("binary_little_endian") + "\0" * 60, None, "cut short"),
        ("a.ply", PLY.format("binary_little_endian").replace("5", "5" * 12) + "\0" * 70, None, "cut short"),
        ("a.stl", f"solid\n{FACET}endsolid\nsolid\n{FACET}", None, "not a whole STL"),
        ("a.stl", f"solid\n{FACET.replace('1 0 0', '1,0 0 0')}endsolid", 5, "'1,0' is not a number"),
        ("a.stl", BALL.export(file_type="stl")[:-9], None, "damaged"),
        ("a.glb", BALL.export(file_type="glb")[:-9], None, "damaged"),
        ("a.gltf", json.dumps({"asset": {}, "extensionsRequired": ["KHR_draco_mesh_compression"]}), None, "draco"),
        ("a.gltf", json.dumps({"asset": {}, "buffers": [{"uri": "gone.bin"}]}), None, "gone.bin"),
        ("a.usda", "#usda 1.0\ndef Mesh {", None, "a.usda:2"),
        ("a.usda", "#usda 1.0\n", None, "no visible Mesh"),
        ("a.fbx", "", None, "use .obj"),
    ],
    ids=lambda value: ascii(value)[-20:],
)
def test_damaged_files_are_refused(read, name, content, line, words):
    with pytest.raises(kg.Error) as caught:
        read(name, content)
    assert (caught.value.line, caught.value.exit_status) == (line, 2)
    assert words in caught.value.message and caught.value.file.endswith(name)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"triangles": SHADED["triangles"][:0]}, "bare points"),
        ({"triangles": SHADED["triangles"] + 1}, "point 42"),
        ({"colors": SHADED["colors"][:2]}, "42 points but 2 colors"),
        ({"points": SHADED["points"] * np.nan}, "NaN"),
    ],
)
def test_unsound_geometry_is_not_written(tmp_path, change, words):
    with pytest.raises(kg.Error, match=words):
        meshes.write(tmp_path / "a.stl", SHADED | change)
    assert not any(tmp_path.iterdir())


STAGE = """#usda 1.0
class "Tile" {
    def Mesh "Square" {
        point3f[] points = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
        int[] faceVertexCounts = [4]
        int[] faceVertexIndices = [0, 3, 2, 1]
        uniform token orientation = "leftHanded"
        normal3f[] normals = [(0, 0, 1), (0, 0, 1), (0, 0, 1), (0, 0, 1)] (interpolation = "faceVarying")
        color3f[] primvars:displayColor = [(1, 0, 0)]
    }
}
def Xform "Floor" (instanceable = true; references = </Tile>) {
    float xformOp:rotateX = -90
    float3 xformOp:scale = (2, 2, 2)
    uniform token[] xformOpOrder = ["xformOp:rotateX", "xformOp:scale"]
}
def Xform "Spare" (references = </Tile>) {
    token visibility = "invisible"
}
def Points "Dust" {
    point3f[] points = [(5, 5, 5)]
    float[] widths = [0.5]
    vector3f[] velocities = [(0, -1, 0)]
}
def Volume "Crate" (payload = @gone.usda@) {}
"""


def test_a_usd_scene(read, tmp_path, caplog, capfd):
    found = read("a.usda", STAGE)
    np.testing.assert_allclose(as_mesh(found).face_normals, [[0, 1, 0]] * 2, atol=1e-6)
    del found["triangles"]
    expected = {
        "points": [[0, 0, 0], [2, 0, 0], [2, 0, -2], [0, 0, -2], [5, 5, 5]],
        "normals": [[0, 1, 0]] * 4 + [[0, 0, 0]],
        "colors": [[1, 0, 0]] * 4 + [[1, 1, 1]],
        "velocities": [[0, 0, 0]] * 4 + [[0, -1, 0]],
        "radii": [0, 0, 0, 0, 0.25],
        "same_face": [False, True],
    }
    assert_same(found, expected)
    assert "gone.usda" in caplog.text and "/Crate is left out" in caplog.text and not capfd.readouterr().err
    assert len(usd_geometry.read(tmp_path / "a.usda", "/Spare")["points"]) == 4
    with pytest.raises(kg.Error, match="did you mean '/Dust'"):
        usd_geometry.read(tmp_path / "a.usda", "Dust")
    assert read("a.usda", STAGE.replace("5, 5, 5", "6, 6, 6"))["points"].max() == 6


def test_usd_names_its_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pxr", None)
    with pytest.raises(kg.Error, match=r"kernelgraph\[usd\]"):
        read("a.usda", STAGE)


def test_binary_faces_that_only_average_four_corners(read):
    faces = [4, 0, 1, 2, 3, 3, 3, 2, 4, 5, 0, 1, 2, 4, 3]
    content = PLY.format("binary_little_endian").replace("face 2", "face 3").replace("uchar", "int").encode()
    found = read("a.ply", content + struct.pack("<15f15i", *np.ravel(HOUSE), *faces))
    assert as_mesh(found).area == pytest.approx(2 + 1 + 3)


def test_a_binary_stl_file_may_start_with_solid_and_end_with_padding(read):
    assert as_mesh(read("a.stl", b"solid" + BALL.export(file_type="stl")[5:] + b"\r\n")).is_watertight


def test_a_tangled_polygon_is_searched_for_ears_only_once(monkeypatch):
    points, crossed, cross = random(200, 2) @ np.eye(2, 3), [], np.cross
    monkeypatch.setattr(np, "cross", lambda *pair: crossed.append(1) or cross(*pair))
    assert len(geometry.triangulate(points, np.array([200]), np.arange(200))) == 198 and len(crossed) < 10_000
