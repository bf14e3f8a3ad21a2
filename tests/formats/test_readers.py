import numpy as np
import pytest
import trimesh
import warp as wp
from PIL import Image

import kernelgraph as kg
from kernelgraph import formats
from kernelgraph.model.types import parse_type
from kernelgraph.runtime.devices import start_warp
from support import failure, graph_of, kernel, random, run

PIXELS = (random(3, 5, 4) * 255).astype(np.uint8)


def read_image(path):
    return run({"type": "file.read_image"}, {"path": path})


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
def test_colour_pictures_keep_their_values(tmp_path, suffix):
    Image.fromarray(PIXELS).save(path := tmp_path / f"ä b{suffix}")
    picture = read_image(path)
    np.testing.assert_allclose(picture["rgba"], PIXELS / 255, atol=1e-7)
    np.testing.assert_array_equal(picture["rgb"], picture["rgba"][..., :3])
    np.testing.assert_allclose(picture["gray"], PIXELS[..., :3] @ [0.2126, 0.7152, 0.0722] / 255, atol=1e-6)


@pytest.mark.parametrize(("dtype", "white", "suffix"), [("u1", 255, ".png"), ("u2", 65535, ".png"), ("f4", 1, ".tif")])
def test_grey_pictures_of_any_depth(tmp_path, dtype, white, suffix):
    Image.fromarray(pixels := (random(3, 5) * white).astype(dtype)).save(path := tmp_path / f"a{suffix}")
    np.testing.assert_allclose(read_image(path)["gray"], pixels / white, atol=1e-7)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(path := tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(read_image(path)["rgba"], np.rot90(PIXELS, -1) / 255, atol=1e-7)


@pytest.mark.parametrize("kind", ["image", "array", "bundle", "geometry", "usd", "volume"])
@pytest.mark.parametrize("content", [None, b"", b"1, 2, 3", b"\x93NUMPY\x01\x00\xff", b"\x89PNG\r\n\x1a\n\0\0"])
def test_missing_and_damaged_files_are_named(tmp_path, kind, content):
    if content is not None:
        (tmp_path / "data").write_bytes(content)
    error = failure({"type": f"file.read_{kind}"}, {"path": tmp_path / "data"})
    assert str(tmp_path / "data") in error.message and error.exit_status == 2


def test_pickles_are_not_executed(tmp_path):
    np.save(tmp_path / "a.npy", np.array([print], object))
    assert "numpy.save" in failure({"type": "file.read_array"}, {"path": tmp_path / "a.npy"}).message


def test_an_array_takes_the_linked_type_and_is_read_again_when_it_changes(tmp_path):
    lengths = kernel(
        "outputs.y[wp.tid()] = wp.length(inputs.x[wp.tid()])", inputs={"x": "vec3[]"}, links={"x": "r.array"}
    )
    graph_of(r={"type": "file.read_array", "values": {"path": "a.npy"}}, k=lengths).save(tmp_path / "g.kgraph")
    runner = kg.Runner(kg.load(tmp_path / "g.kgraph"))
    for points in (np.asfortranarray(random(7, 3), ">f8"), np.arange(12).reshape(4, 3)):
        np.save(tmp_path / "a.npy", points)
        np.testing.assert_allclose(runner.run(frames=2)["k.y"], np.linalg.norm(points, axis=1), rtol=1e-6)
    assert runner.stats.evaluated == 4
    np.save(tmp_path / "a.npy", random(7, 2))
    with pytest.raises(kg.Error, match=r"node 'k': input 'x', from r\.array: .*\(7, 2\)"):
        runner.run()


@pytest.mark.parametrize("codec", ["none", "zip"])
def test_a_damaged_volume_is_an_error(tmp_path, codec):
    start_warp()
    wp.Volume.load_from_numpy(random(9, 9, 9), device="cpu").save_to_nvdb(path := tmp_path / "a.nvdb", codec)
    whole = path.read_bytes()
    for damaged in (whole[:20], whole[:-100], whole[:900] + b"\xff" * 2000 + whole[2900:]):
        path.write_bytes(damaged)
        error = failure({"type": "file.read_volume"}, {"path": path})
        assert "a.nvdb: cannot read the file as NanoVDB" in error.message and error.exit_status == 2


def test_a_file_is_read_in_the_form_of_its_target(tmp_path):
    def read(name, target):
        return formats.read(tmp_path / name, parse_type(target))

    (box := trimesh.creation.box()).export(tmp_path / "box.ply")
    (tmp_path / "column.csv").write_text("x\n1\n2\n")
    (tmp_path / "row.csv").write_text("1,2,3")
    np.savez(tmp_path / "one.npz", a=[1, 2])
    np.savez(tmp_path / "two.npz", a=[1], b=[2])
    np.save(tmp_path / "cube.npy", cube := random(2, 2, 2))
    for name, target, expected in [
        ("box.ply", "mesh", {"points": box.vertices, "triangles": box.faces}),
        ("box.ply", "vec3[]", box.vertices),
        ("box.ply", "vec3i[]", box.faces),
        ("column.csv", "bundle", {"x": [1, 2]}),
        ("column.csv", "float[]", [1, 2]),
        ("column.csv", "float[,]", [[1], [2]]),
        ("row.csv", "vec3", [1, 2, 3]),
        ("row.csv", "vec3[]", [[1, 2, 3]]),
        ("one.npz", "int[]", [1, 2]),
        ("two.npz", "any", {"a": [1], "b": [2]}),
        ("cube.npy", "volume", {"values": cube, "origin": [0, 0, 0], "voxel_size": 1, "background": 0}),
    ]:
        np.testing.assert_equal(read(name, target), expected)
    with pytest.raises(kg.Error, match="holds 2 arrays"):
        read("two.npz", "int[]")
    with pytest.raises(kg.Error, match=r"use \.npy, \.npz, \.csv"):
        read("book.xlsx", "float[]")
