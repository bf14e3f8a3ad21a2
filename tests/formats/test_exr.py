"""EXR files, checked with FFmpeg's own decoder and encoder."""

import av
import numpy as np
import OpenEXR
import pytest

import kernelgraph as kg
from kernelgraph.formats import images
from support import random, run


@pytest.mark.parametrize("bits", [None, 16, 32])
def test_values_are_unchanged(bits, tmp_path):
    image, path = (random(20, 7, 4) - 0.5) * 1000, tmp_path / "a.exr"
    run({"type": "file.write_image"}, {"image": image, "path": path} | ({"bits": bits} if bits else {}))
    expected = image.astype(kind := np.float16 if bits == 16 else np.float32)
    with av.open(path) as file:
        planes = [np.frombuffer(plane, kind).reshape(20, -1)[:, :7] for plane in next(file.decode()).planes]
    np.testing.assert_array_equal(np.stack(planes, -1)[..., [2, 0, 1, 3]], expected)
    np.testing.assert_array_equal(run({"type": "file.read_image"}, {"path": path})["rgba"], expected)


def test_ffmpegs_file_is_read(tmp_path):
    image, encoder = random(5, 16, 3) * 9, av.CodecContext.create("exr", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 16, 5, "gbrpf32le"
    (path := tmp_path / "a.exr").write_bytes(bytes(encoder.encode(av.VideoFrame.from_ndarray(image, "gbrpf32le"))[0]))
    np.testing.assert_array_equal(images.read(path)[..., :3], image)


def test_layers_and_a_data_window(tmp_path):
    data, path = random(4, 2, 3), tmp_path / "a.exr"
    channels = dict(zip(["View.Combined.R", "View.Combined.G", "View.Combined.B", "View.Depth.Z"], data, strict=True))
    windows = {
        "dataWindow": np.array([[-1, 1], [1, 2]], np.int32),
        "displayWindow": np.array([[0, 0], [3, 3]], np.int32),
    }
    OpenEXR.File({name: tuple(window) for name, window in windows.items()}, channels).write(str(path))
    expected = np.zeros((4, 4, 4), np.float32)
    expected[1:3, :2] = np.moveaxis(data, 0, -1)[:, 1:]
    np.testing.assert_array_equal(images.read(path)[..., :3], expected[..., :3])
    np.testing.assert_array_equal(images.read(path, "View.Depth")[..., 0], expected[..., 3])
    with pytest.raises(kg.Error, match=r"no layer 'Z'.*View\.Combined, View\.Depth"):
        images.read(path, "Z")


def test_damaged_and_huge_files_are_refused(tmp_path):
    images.write(path := tmp_path / "a.exr", random(40, 7, 3).round(1), 32, 0)
    data = path.read_bytes()
    window, huge = (np.array([0, 0, *last], "<i4").tobytes() for last in ([6, 39], [99_999, 99_999]))
    for damaged in (data[:20], data[:400], data[:-10], data[:-60] + bytes(60), data.replace(window, huge)):
        path.write_bytes(damaged)
        with pytest.raises(kg.Error, match=r"a\.exr.*(damaged|too large)"):
            images.read(path)
    with pytest.raises(kg.Error, match="too large for a half"):
        images.write(path, np.full((1, 1), 1e6), 16, 0)
