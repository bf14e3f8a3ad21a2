"""A model goes back out with the polygons and the texture coordinates that it came with."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from pxr import Usd, UsdGeom

import kernelgraph as kg
from kernelgraph.formats import meshes, polygons
from support import graph_of, kernel, run

POINTS = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (3, 0), (3, 1), (4, 0)]
FACES = [[1, 6, 7, 2], [6, 8, 7], [2, 3, 4, 5, 0, 1]]  # the last is concave
UVS = np.arange(26).reshape(13, 2) / 32


@pytest.fixture
def model(tmp_path):
    corners = iter(range(1, 14))
    lines = [f"v {x} {y} 0" for x, y in POINTS] + [f"vt {u} {v}" for u, v in UVS]
    lines += ["f " + " ".join(f"{point + 1}/{next(corners)}" for point in face) for face in FACES]
    (path := tmp_path / "in.obj").write_text("\n".join(lines))
    return path


def from_least(points, uvs):
    """A face's corners, from that of its lowest point."""
    return np.roll(np.c_[points, uvs], -np.argmin(points), axis=0).tolist()


def faces_in(path):
    """Read without our own readers."""
    if path.suffix == ".obj":
        rows = [line.split() for line in path.read_text().splitlines()]
        uvs = np.array([row[1:] for row in rows if row[0] == "vt"], float)
        faces = [np.array([word.split("/") for word in row[1:]], int) - 1 for row in rows if row[0] == "f"]
        return [from_least(face[:, 0], uvs[face[:, 1]]) for face in faces]
    stage = Usd.Stage.Open(str(path))
    mesh = UsdGeom.Mesh(stage.GetDefaultPrim().GetChild("mesh"))
    cuts = np.cumsum(mesh.GetFaceVertexCountsAttr().Get())[:-1]
    lists = mesh.GetFaceVertexIndicesAttr().Get(), UsdGeom.PrimvarsAPI(mesh).GetPrimvar("st").Get()
    return list(map(from_least, *(np.split(np.array(values), cuts) for values in lists)))


def test_a_deformed_model_keeps_its_polygons_and_uvs(model, tmp_path):
    def writer(name):
        return {"type": "file.write_geometry", "links": {"geometry": "k.g"}, "values": {"path": str(tmp_path / name)}}

    body = "i = wp.tid()\noutputs.g.points[i] = inputs.g.points[i] + wp.vec3(0.0, 0.0, inputs.g.uvs[0][1])"
    ports = {"inputs": {"g": "bundle"}, "outputs": {"g": "bundle"}, "links": {"g": "read.geometry"}}
    read = {"type": "file.read_geometry", "values": {"path": str(model)}}
    writers = {suffix: writer(f"out.{suffix}") for suffix in ("obj", "usda", "ply")}
    kg.Runner(graph_of(read=read, k=kernel(body, dim="g.points", **ports), **writers)).run()
    for suffix in writers:  # and once more, through each reader
        found = meshes.read(tmp_path / f"out.{suffix}")
        assert_allclose(found["points"][:, 2], UVS[0, 1])
        meshes.write(tmp_path / f"from_{suffix}.obj", found)
    for name in ("out.obj", "out.usda", "from_obj.obj", "from_usda.obj", "from_ply.obj"):
        assert faces_in(tmp_path / name) == faces_in(model), name


def test_trimesh_reads_the_quads_of_a_ply(tmp_path):
    meshes.write(path := tmp_path / "a.ply", torus := run({"type": "geometry.torus"})["geometry"])
    quads = trimesh.load(path, process=False, fix_texture=False).metadata["_ply_raw"]["face"]["data"]["vertex_indices"]
    assert quads["f1"].shape == (64 * 24, 4)
    assert_array_equal(quads["f1"][:, :3], torus["triangles"][::2])


@pytest.mark.parametrize(
    ("triangles", "at_triangles", "at_corners", "sizes"),
    [
        ([[0, 1, 2], [0, 2, 3]], [[7, 7]], [[[0, 1, 2], [0, 2, 3]]], [4]),
        ([[2, 1, 0], [3, 2, 0]], [], [], [4]),  # mirrored
        ([[0, 1, 2], [3, 4, 5]], [], [], [3, 3]),  # apart
        ([[0, 1, 2], [0, 3, 2]], [], [], [3, 3]),  # one has been turned over
        ([[0, 1, 2], [2, 1, 0]], [], [], [3, 3]),
        ([[0, 0, 1], [0, 1, 1]], [], [], [3, 3]),
        ([[0, 1, 2], [0, 2, 3]], [[7, 8]], [], [3, 3]),
        ([[0, 1, 2], [0, 2, 3]], [], [[[0, 1, 2], [9, 2, 3]]], [3, 3]),
    ],
)
def test_triangles_stay_apart_unless_they_still_make_one_polygon(triangles, at_triangles, at_corners, sizes):
    triangles = np.array([*triangles, [6, 7, 8], [6, 8, 9]])
    values = [np.r_[x, 0, 0] for x in at_triangles], [np.r_[x, np.zeros((2, 3))] for x in at_corners]
    faces = polygons.rejoined(triangles, np.array([0, 1, 0, 1]), *values)
    assert faces.sizes.tolist() == [*sizes, 4] and faces.corners(triangles)[-4:].tolist() == [6, 7, 8, 9]
    assert len(sizes) == 1 or faces.corners(triangles)[:6].tolist() == triangles[:2].ravel().tolist()


def test_deleting_a_point_takes_its_whole_polygon(model, tmp_path):
    left = run({"type": "geometry.delete"}, {"geometry": meshes.read(model), "mask": np.arange(9) == 4})["geometry"]
    meshes.write(path := tmp_path / "out.obj", left)
    assert [len(face) for face in faces_in(path)] == [4, 3]


@pytest.mark.parametrize("shape", ["grid", "box", "sphere"])
def test_a_picture_on_a_shape_is_not_mirrored_and_covers_it_once(shape):
    made = run({"type": f"geometry.{shape}"}, {"uvs": True})["geometry"]
    uvs = made["uvs"][made["triangles"]] if shape == "grid" else made["uvs"].reshape(-1, 3, 2)
    areas = np.linalg.det(np.diff(uvs, axis=1)) / 2
    assert (areas > 0).all() and areas.sum() == pytest.approx(6 if shape == "box" else 1, rel=0.03)
