import numpy as np
import pytest
from PIL import Image

import kernelgraph as kg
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


@pytest.mark.parametrize("kind", ["file.read_image", "file.read_array"])
@pytest.mark.parametrize("content", [None, b"", b"1, 2, 3", b"\x93NUMPY\x01\x00\xff", b"\x89PNG\r\n\x1a\n\0\0"])
def test_missing_and_damaged_files_are_named(tmp_path, kind, content):
    if content is not None:
        (tmp_path / "data").write_bytes(content)
    error = failure({"type": kind}, {"path": tmp_path / "data"})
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
