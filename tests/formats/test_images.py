import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import kernelgraph as kg
from kernelgraph.formats import images
from support import random

DEEP = (random(3, 5, 4) * 65535).astype(np.uint16)


def png(pixels, orientation=1):
    """16-bit, put together by hand."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows, columns, channels = pixels.shape
    exif = Image.Exif()
    exif[0x0112] = orientation
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            chunk(b"IHDR", struct.pack(">IIBBxxx", columns, rows, 16, [0, 4, 2, 6][channels - 1])),
            chunk(b"eXIf", exif.tobytes()[6:]),
            chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))),
            chunk(b"IEND", b""),
        ]
    )


def as_rgba(pixels):
    order = [[0, 0, 0, 1], [0, 0, 0, 1], [0, 1, 2, 3], [0, 1, 2, 3]][pixels.shape[2] - 1]
    return np.dstack([pixels, np.ones(pixels.shape[:2])])[..., order]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_png_keeps_16_bits(tmp_path, channels):
    (path := tmp_path / "a.png").write_bytes(png(DEEP[..., :channels]))
    np.testing.assert_allclose(images.read(path), as_rgba(DEEP[..., :channels] / 65535), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"planarconfig": "separate"}])
def test_a_colour_tiff_keeps_16_bits(tmp_path, options):
    pixels = np.moveaxis(DEEP[..., :3], 2, 0) if "planarconfig" in options else DEEP[..., :3]
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, photometric="rgb", **options)
    np.testing.assert_allclose(images.read(path), as_rgba(DEEP[..., :3] / 65535), atol=1e-7)


def test_premultiplied_alpha_is_undone(tmp_path):
    pixel = np.float32([[[0.1, 0.2, 0.4, 0.5]]])
    tifffile.imwrite(path := tmp_path / "a.tif", pixel, photometric="rgb", extrasamples=["assocalpha"])
    np.testing.assert_allclose(images.read(path), [[[0.2, 0.4, 0.8, 0.5]]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_pictures_are_turned_as_pillow_turns_others(tmp_path, orientation):
    places = Image.fromarray(np.arange(15, dtype=np.uint8).reshape(3, 5))
    places.getexif()[0x0112] = orientation
    upright = DEEP.reshape(15, 4)[np.asarray(ImageOps.exif_transpose(places))] / 65535
    tag = [(0x0112, "H", 1, orientation)]
    (tmp_path / "a.png").write_bytes(png(DEEP, orientation))
    tifffile.imwrite(tmp_path / "a.tif", DEEP, photometric="rgb", extrasamples=["unassalpha"], extratags=tag)
    tifffile.imwrite(tmp_path / "grey.tif", DEEP[..., 0], extratags=tag)
    np.testing.assert_allclose([images.read(tmp_path / name) for name in ("a.png", "a.tif")], [upright] * 2, atol=1e-7)
    np.testing.assert_allclose(images.read(tmp_path / "grey.tif")[..., 0], upright[..., 0], atol=1e-7)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("name", "bits"), [("a.png", 8), ("a.PNG", 16), ("a.tif", 8), ("a.tif", 16), ("a.tiff", 32)])
def test_what_is_written_is_read_back(tmp_path, name, bits, channels):
    image = 1.5 * random(3, 4, channels) - 0.25
    images.write(path := tmp_path / "new" / name, image, bits, 90)
    expected = as_rgba(image if bits == 32 else image.clip(0, 1))
    np.testing.assert_allclose(images.read(path), expected, atol=0.51 / (2**bits - 1))


def test_a_jpeg(tmp_path):
    images.write(path := tmp_path / "a.jpg", np.full((8, 16, 4), [51, 102, 204, 255], np.uint8), 8, 95)
    np.testing.assert_allclose(Image.open(path), np.full((8, 16, 3), [51, 102, 204]), atol=2)


@pytest.mark.parametrize(
    ("name", "shape", "bits", "words"),
    [
        ("a.jpg", (2, 2, 4), 8, "transparency"),
        ("a.jpg", (2, 2), 16, "at most 8 bits"),
        ("a.png", (2, 2), 32, "at most 16 bits"),
        ("a.png", (2, 2, 5), 8, "not a picture"),
        ("a.hdr", (2, 2), 8, "end its name with .png"),
    ],
)
def test_a_refused_picture_leaves_the_old_file(tmp_path, name, shape, bits, words):
    (tmp_path / name).write_text("old")
    with pytest.raises(kg.Error, match=words):
        images.write(tmp_path / name, random(*shape), bits, 90)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("dtype", "white", "options"),
    [("u2", 4095, {"bitspersample": 12}), ("u4", 2**32 - 1, {}), ("u2", 65535, {"photometric": "miniswhite"})],
)
def test_grey_tiffs_as_scientific_cameras_write_them(tmp_path, dtype, white, options):
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([[0, white // 3, white]], dtype), **options)
    expected = [1, 2 / 3, 0] if "photometric" in options else [0, 1 / 3, 1]
    np.testing.assert_allclose(images.read(path)[0, :, 0], expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["i2", "i4"])
def test_a_signed_tiff_is_white_at_its_types_largest_value(tmp_path, dtype):
    white = np.iinfo(dtype).max
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([[-white, 0, white]], dtype))
    assert images.read(path)[0].tolist() == [[-1, -1, -1, 1], [0, 0, 0, 1], [1, 1, 1, 1]]
