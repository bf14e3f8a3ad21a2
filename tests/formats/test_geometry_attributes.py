"""Doubles, texture coordinates and other properties: through files, and through the nodes between them."""

import struct

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from pxr import Usd, UsdGeom

import kernelgraph as kg
from kernelgraph.formats import meshes, usd_animation, usd_geometry
from kernelgraph.model.types import Type
from support import graph_of, kernel, output, random, run, typed

BOX = trimesh.creation.box()
CUBE = {"points": np.float32(BOX.vertices), "triangles": np.int32(BOX.faces)}
SEAMS = CUBE | {"uvs": np.float32(random(36, 2))}
SURVEY = CUBE | {"points": BOX.vertices * np.pi + [412345.678, 5812345.02, 31.5]}
PROPERTIES = {"intensity": random(8).astype(float) / 3, "label": np.arange(8, dtype="u1"), "velocities": CUBE["points"]}


def corner_uvs(bundle):
    uvs = bundle["uvs"]
    return uvs[bundle["triangles"]] if len(uvs) == len(bundle["points"]) else uvs.reshape(-1, 3, 2)


@pytest.fixture
def again(tmp_path):
    def again(suffix, bundle):
        meshes.write(path := tmp_path / f"a.{suffix}", bundle)
        return meshes.read(path)

    return again


@pytest.fixture
def read(tmp_path):
    def read(suffix, content):
        (tmp_path / f"a.{suffix}").write_bytes(content if isinstance(content, bytes) else content.encode())
        return meshes.read(tmp_path / f"a.{suffix}")

    return read


@pytest.mark.parametrize("suffix", ["obj", "ply", "gltf", "glb", "usda", "usdc"])
def test_coordinates_and_uvs_survive(again, caplog, suffix):
    for scale in (1e-30, 2.5e-10, 1e25):
        points = np.float32(random(8, 3) * scale)
        found = again(suffix, CUBE | {"points": points})["points"]
        assert found.dtype == np.float32 and np.array_equal(found, points)
    assert_allclose(again(suffix, CUBE | {"uvs": SEAMS["uvs"][:8]})["uvs"], SEAMS["uvs"][:8], atol=1e-7)
    found = again(suffix, SEAMS)
    assert_allclose(corner_uvs(found), corner_uvs(SEAMS), atol=1e-7)
    assert_array_equal(found["points"][found["triangles"]], BOX.triangles)
    assert not caplog.text
    is_exact = suffix in ("obj", "ply")
    assert_allclose(again(suffix, SURVEY)["points"], SURVEY["points"], rtol=0, atol=0 if is_exact else 2e-7)
    assert ("the last digits of 'points'" in caplog.text) != is_exact


@pytest.mark.parametrize(
    ("suffix", "lost"),
    [
        ("ply", "'scale'"),
        ("usdc", "'scale'"),
        ("glb", "'scale', the last digits of 'intensity' (up to 1e-08), 'piece'"),
        ("obj", "'scale', 'intensity', 'label', 'velocities', 'piece'"),
        ("stl", "'scale', 'intensity', 'label', 'velocities', 'piece'"),
    ],
)
def test_an_attribute_survives_or_is_named(again, caplog, suffix, lost):
    bundle = CUBE | PROPERTIES | {"piece": np.arange(12), "scale": np.ones(())}
    found = again(suffix, bundle)
    assert f"a.{suffix}: it cannot hold {lost};" in caplog.text
    for name in bundle.keys() - CUBE.keys():
        assert f"'{name}'" in lost or np.array_equal(found[name], bundle[name])


@pytest.mark.parametrize("suffix", ["obj", "ply", "glb"])
def test_lines_survive(again, suffix):
    assert again(suffix, CUBE | {"lines": np.int32([[0, 7], [7, 1]])})["lines"].tolist() == [[0, 7], [7, 1]]


@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_trimesh_reads_the_uvs_that_are_written(tmp_path, suffix):
    meshes.write(path := tmp_path / f"a.{suffix}", SEAMS)
    other = trimesh.load_mesh(path, process=False)
    assert_allclose(other.visual.uv[other.faces], corner_uvs(SEAMS), atol=1e-7)


@pytest.mark.parametrize(
    ("word", "dtype"),
    [("0.1", "f"), ("123.456787", "f"), ("0.10000000149011612", "f"), ("123.456789", "d"), ("5812345.1", "d")],
)
def test_an_obj_has_doubles_only_if_its_digits_need_them(read, tmp_path, word, dtype):
    assert read("obj", f"v 1 {word} 0")["points"].dtype == dtype
    assert meshes.read_for(tmp_path / "a.obj", Type("vec3d", 1))[0, 1] == float(word)


def test_an_obj_as_exporters_write_it(read, caplog):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 1 1 0\nvt 0.5\nvt 1 1 0\nvn -1.#IND00 -nan(ind) 0\nl 1/1 2/1 4/1\n"
    found = read("obj", f"{text}f 1/-2/1 2/-1/1 3/2/1\nf 2/0/1 4//1 3/0/1\n")
    assert found["uvs"].tolist() == [[0.5, 0], [1, 1], [1, 1]] + [[0, 0]] * 3
    assert found["normals"].tolist() == [[0, 0, 1]] * 4 and found["lines"].tolist() == [[0, 1], [1, 3]]
    assert "uvs" not in read("obj", f"{text}f 1/1 2/2 3/3\n") and "texture coordinates are left out" in caplog.text


def test_the_properties_of_a_text_ply(read, caplog):
    header = "".join(f"property float {name}\n" for name in ("x", "y", "z", "u", "v", "w", "colors"))
    header += "property uchar level\nproperty list uchar int near\nproperty list uchar float pair\n"
    rows = "5812345.02 0 0 1 2 3 4 300 0 2 1 2\n5812345.04 0 0 1 2 3 4 1 1 0 2 3 4\n"
    found = read("ply", f"ply\nformat ascii 1.0\nelement vertex 2\n{header}end_header\n{rows}")
    assert found["points"][:, 0].tolist() == [5812345.02, 5812345.04]
    assert found.keys() == {"points", "triangles", "u", "v", "w", "colors_", "level", "pair"}
    assert found["level"].tolist() == [300, 1] and found["pair"].tolist() == [[1, 2], [3, 4]]
    assert "'near' is left out" in caplog.text


STL = BOX.export(file_type="stl")


@pytest.mark.parametrize(
    "content",
    [
        STL + bytes(4096),
        b"solid" + STL[5:] + b" " * 50,
        STL + b"\x1a" * 128,
        STL + b"endsolid box\r\n",
        STL[:80] + struct.pack("<I", 0) + STL[84:],
        BOX.export(file_type="stl_ascii").encode().replace(b"solid", b"solid box\0\0\0") + bytes(2001),
        BOX.export(file_type="stl_ascii").upper().replace("ENDSOLID", "END SOLID") + "\n" * 2000,
        BOX.export(file_type="stl_ascii").encode("utf-16"),
        BOX.export(file_type="stl_ascii").encode("utf-16-be"),
    ],
    ids=len,
)
def test_padded_stl(read, caplog, content):
    found = read("stl", content)
    assert np.array_equal(found["points"][found["triangles"]], BOX.triangles) and not caplog.text


def test_an_animation_keeps_uvs_and_doubles(tmp_path):
    frames = [SURVEY | PROPERTIES | {"uvs": SEAMS["uvs"][:8]}, SURVEY | {"uvs": SEAMS["uvs"], "label": random(8, 2)}]
    lost = usd_animation.write(path := tmp_path / "a.usdc", enumerate(frames), 24, "a")
    assert lost[0] == "'label' once its type has changed"
    stage = Usd.Stage.Open(str(path))
    assert UsdGeom.PrimvarsAPI(stage.GetPrimAtPath("/a/mesh")).GetPrimvar("st").GetTypeName() == "texCoord2f[]"
    for time, frame in enumerate(frames):
        found = usd_geometry.read(path, "/", time)
        assert_array_equal(found["uvs"], frame["uvs"])
        assert_allclose(found["points"], frame["points"], rtol=0, atol=2e-7)


def test_merging_keeps_each_corners_uv():
    smooth, dust = CUBE | {"uvs": SEAMS["uvs"][:8], "lines": [[0, 1]]}, {"points": random(28, 3)}
    merged = run({"type": "geometry.merge"}, {"a": smooth, "b": SEAMS | {"lines": [[2, 3]]}})["geometry"]
    assert_array_equal(corner_uvs(merged), np.vstack([corner_uvs(smooth), corner_uvs(SEAMS)]))
    assert merged["lines"].tolist() == [[0, 1], [10, 11]]
    # 36 points and 36 corners
    merged = run({"type": "geometry.merge"}, {"a": dust, "b": SEAMS})["geometry"]
    assert_array_equal(merged["uvs"], corner_uvs(SEAMS))
    merged = run({"type": "geometry.merge"}, {"a": merged, "b": CUBE})["geometry"]
    assert_array_equal(merged["uvs"], np.vstack([SEAMS["uvs"], np.zeros((36, 2))]))


def test_mirroring_and_scattering_follow_the_uvs_at_corners():
    mapped = CUBE | {"uvs": CUBE["points"][CUBE["triangles"].ravel(), :2]}
    mirrored = run({"type": "geometry.transform"}, {"geometry": mapped, "scale": [1, 1, -1]})["geometry"]
    assert_array_equal(corner_uvs(mirrored), mirrored["points"][mirrored["triangles"], :2])
    scattered = run({"type": "geometry.scatter"}, {"geometry": mirrored})["geometry"]
    assert_allclose(scattered["uvs"], scattered["points"][:, :2], atol=1e-6)


def test_the_gradient_of_uvs_at_corners():
    total = kernel(
        "i = wp.tid()\nwp.atomic_add(outputs.y, 0, float(i) * inputs.g.uvs[i][0])",
        dim="g.uvs",
        inputs={"g": "bundle"},
        outputs={"y": {"type": "float[]", "shape": [1]}},
        links={"g": "s.geometry"},
    )
    nodes = {
        "a": {
            "type": "geometry.set_attribute",
            "values": {"name": "uvs"},
            "links": {"geometry": "g.value", "values": "p.value"},
        },
        "b": {
            "type": "geometry.set_attribute",
            "values": {"name": "uvs"},
            "links": {"geometry": "g.value", "values": "c.value"},
        },
        "m": {"type": "geometry.merge", "links": {"a": "a.geometry", "b": "b.geometry"}},
        "t": {"type": "geometry.transform", "values": {"scale": [-1, 1, 1]}, "links": {"geometry": "m.geometry"}},
        "s": {"type": "geometry.scatter", "values": {"count": 50}, "links": {"geometry": "t.geometry"}},
    }
    inputs = {"g": typed("bundle"), "p": typed("vec2[]"), "c": typed("vec2[]")}
    runner, given = (
        kg.Runner(graph_of(**inputs, **nodes, k=total, loss=output("k.y"))),
        {"p": random(8, 2), "c": SEAMS["uvs"]},
    )
    for name, value in (given | {"g": CUBE}).items():
        runner.set(name, value)
    gradients = runner.gradients("loss", list(given))
    # The loss is linear in them.
    assert sum(np.vdot(gradients[n], given[n]) for n in given) == pytest.approx(runner.run()["loss"][0], rel=1e-5)


def test_doubles_go_wherever_a_files_geometry_goes(tmp_path):
    meshes.write(path := tmp_path / "a.ply", SURVEY | {"uvs": SEAMS["uvs"]})

    def node(kind, source="read.geometry", **values):
        return {"type": kind, "values": values, "links": {"geometry": source}}

    height = "i = wp.tid()\noutputs.y[i] = inputs.g.points[i][2] + inputs.x[i][2] + wp.mesh_get(inputs.m).points[i][2]"
    links = {"g": "normals.geometry", "m": "normals.geometry", "x": "get.values"}
    graph = graph_of(
        read={"type": "file.read_geometry", "values": {"path": str(path)}},
        normals=node("geometry.normals"),
        get=node("geometry.get_attribute", "normals.geometry"),
        moved=node("geometry.transform", "normals.geometry", translation=[-412345, -5812345, 0]),
        scattered=node("geometry.scatter", count=20),
        merged={"type": "geometry.merge", "links": {"a": "moved.geometry", "b": "read.geometry"}},
        mean={"type": "array.mean", "links": {"x": "get.values"}},
        k=kernel(height, dim="x", inputs={"g": "bundle", "m": "mesh", "x": "vec3[]"}, links=links),
    )
    results = kg.Runner(graph).run()
    expected = np.vstack([SURVEY["points"] - [412345, 5812345, 0], SURVEY["points"]])
    assert_array_equal(results["merged.geometry"]["points"], expected)
    offsets = results["scattered.geometry"]["points"] - SURVEY["points"].mean(axis=0)
    assert_allclose(abs(offsets).max(axis=1), np.pi / 2, atol=1e-8)
    assert_allclose(results["k.y"], 3 * SURVEY["points"][:, 2], rtol=1e-6)
    assert_allclose(np.ravel(results["mean.result"]), SURVEY["points"].mean(axis=0), rtol=1e-15)
