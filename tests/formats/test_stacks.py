"""Pictures of several pages or frames, and TIFF files with few tags."""

import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

import kernelgraph as kg
from kernelgraph import formats
from kernelgraph.model.types import parse_type
from support import random

STACK = (random(5, 6, 7) * 255).astype(np.uint8)
COLOURS = (random(5, 6, 7, 3) * 255).astype(np.uint8)


def read(path, target):
    return formats.read(path, parse_type(target))


def with_pillow(path, frames, **options):
    first, *rest = map(Image.fromarray, frames) if isinstance(frames, np.ndarray) else frames
    first.save(path, save_all=True, append_images=rest, **options)


def page_by_page(path, pages):
    for page in pages:
        tifffile.imwrite(path, page, append=True)


def with_a_thumbnail(path, pages):
    with tifffile.TiffWriter(path) as writer:
        writer.write(pages, metadata=None)
        writer.write(pages[0, ::2, ::2], subfiletype=1, metadata=None)


def tiff(**options):
    return lambda path, pages: tifffile.imwrite(path, pages, **options)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", tiff()),
        ("a.tif", tiff(imagej=True)),
        ("a.tif", tiff(imagej=True, truncate=True)),
        ("a.ome.tif", tiff(metadata={"axes": "ZYX"}, compression="zlib")),
        ("a.tif", tiff(metadata=None, bigtiff=True, byteorder=">")),
        ("a.tif", tiff(volumetric=True, tile=(16, 16))),
        ("a.tif", tiff(photometric="minisblack", planarconfig="separate", metadata=None)),
        ("a.tif", tiff(photometric="palette", colormap=np.tile(np.arange(256, dtype="u2") * 257, (3, 1)))),
        ("a.tif", page_by_page),
        ("a.tif", with_a_thumbnail),
        ("a.tif", with_pillow),
        ("a.gif", with_pillow),
        ("a.png", with_pillow),
        ("a.png", lambda path, pages: with_pillow(path, pages[[4, 0, 1, 2, 3, 4]], default_image=True)),
        ("a.webp", lambda path, pages: with_pillow(path, pages, lossless=True)),
    ],
)
def test_a_stack_is_read_whole_or_refused(tmp_path, name, write):
    write(path := tmp_path / name, STACK)
    np.testing.assert_allclose(read(path, "float[,,]"), STACK / 255, atol=1e-7)
    with pytest.raises(kg.Error, match=r"holds 5 pages.*Read Image Stack.*float\[,,\]"):
        read(path, "float[,]")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("shape", [(2, 6, 7), (3, 6, 7), (4, 6, 7), (5, 1, 7), (2, 1, 6, 7)])
def test_an_array_that_tifffile_saved_comes_back(tmp_path, shape):
    tifffile.imwrite(path := tmp_path / "a.tif", array := (random(*shape) - 0.5).astype("f4"))
    np.testing.assert_array_equal(read(path, "float[,,]").squeeze(), array.squeeze())


def test_colour_pages_and_volumes(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", COLOURS, imagej=True)
    np.testing.assert_allclose(read(path, "color3[,,]"), COLOURS / 255, atol=1e-7)
    np.testing.assert_allclose(read(path, "float[,,]"), COLOURS / 255 @ [0.2126, 0.7152, 0.0722], atol=1e-6)
    assert read(path, "color4[,,]").shape == read(path, "any").shape == (5, 6, 7, 4)
    np.testing.assert_equal(read(path, "volume"), formats.volumes.dense(read(path, "float[,,]")))


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}])
def test_a_hyperstacks_channels_are_not_mixed_into_its_depth(tmp_path, options):
    array = random(5, 2, 6, 7).astype("f4")
    tifffile.imwrite(path := tmp_path / "a.tif", array, metadata={"axes": "ZCYX"}, **options)
    np.testing.assert_array_equal(read(path, "float[,,,]"), array)
    with pytest.raises(kg.Error, match=r"5 × 2 pages.*float\[,,,\]"):
        read(path, "float[,,]")


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"metadata": None, "compression": "zlib"}])
def test_a_stack_that_was_cut_short_is_refused(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, **options)
    whole = path.read_bytes()
    for length in range(8, len(whole), 23):
        path.write_bytes(whole[:length])
        try:
            np.testing.assert_allclose(read(path, "float[,,]"), STACK / 255, atol=1e-7)
        except kg.Error as error:
            assert error.file == str(path)


def test_pages_of_different_sizes_are_refused(tmp_path):
    page_by_page(path := tmp_path / "a.tif", [STACK[0], STACK[1, 1:]])
    with pytest.raises(kg.Error, match="differ in size"):
        read(path, "float[,]")


def test_a_cameras_preview_is_not_a_frame(tmp_path):
    with_pillow(path := tmp_path / "a.jpg", [Image.new("RGB", (8, 6)), Image.new("RGB", (4, 3))], format="MPO")
    assert read(path, "float[,]").shape == (6, 8)


def test_a_deep_animation_is_not_read_as_its_first_frame(tmp_path):
    with_pillow(path := tmp_path / "a.png", STACK.astype("u2"))
    with pytest.raises(kg.Error, match="animated PNG"):
        read(path, "float[,]")


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("samples", [1, 3, 4])
@pytest.mark.parametrize("missing", [(), (262,), (262, 278), (262, 278, 279)])
def test_a_tiff_with_few_tags(tmp_path, dtype, samples, missing):
    white = np.iinfo(dtype).max
    pixels = (random(6, 7, samples) * white).astype(f"<{dtype}")
    tags = {256: 7, 257: 6, 258: 8 * pixels.itemsize, 262: 1 + (samples > 1), 273: 8, 277: samples, 278: 6}
    entries = [
        struct.pack("<HHII", tag, 4, 1, n) for tag, n in (tags | {279: pixels.nbytes}).items() if tag not in missing
    ]
    start, directory = struct.pack("<2sHI", b"II", 42, 8 + pixels.nbytes), struct.pack("<H", len(entries))
    (path := tmp_path / "a.tif").write_bytes(b"".join([start, pixels.tobytes(), directory, *entries, bytes(4)]))
    np.testing.assert_allclose(read(path, "color4[,]")[..., :samples], pixels / white, atol=1e-7)


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png"])
def test_a_stack_gets_its_own_reader(tmp_path, name):
    path = tmp_path / name
    assert formats.reader_of(path) == "file.read_image"
    for pages, node in ((STACK, "file.read_image_stack"), (STACK[:1], "file.read_image")):
        with_pillow(path, pages)
        assert formats.reader_of(path) == node
