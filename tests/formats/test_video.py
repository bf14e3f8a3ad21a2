import av
import numpy as np
import pytest

import clips
import kernelgraph as kg
from kernelgraph.formats import video
from support import graph_of, kernel, output, typed

UNEVEN = np.cumsum([0, *np.random.default_rng(0).integers(1, 12, 29)]).tolist()
HALVE = kernel(
    "i, j = wp.tid()\noutputs.y[i, j] = 0.5 * inputs.x[i, j]",
    inputs={"x": "color3[,]"},
    outputs={"y": "color3[,]"},
    links={"x": "clip.rgb"},
)


def reader(path, settings=None, **values):
    node = {"type": "file.read_video", "values": {"path": str(path)} | values}
    return kg.Runner(graph_of(settings, clip=node, rgba=output("clip.rgba")))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts", "a.avi", "uneven.mp4", "uneven.mkv", "a.webm", "a.mpg"])
def test_a_seek_gives_what_decoding_in_order_gives(name, tmp_path):
    codec = {"a.webm": "libvpx-vp9", "a.mpg": "mpeg2video"}.get(name, "h264")
    path = clips.write(tmp_path / name, clips.pictures(30), codec, times=UNEVEN if "uneven" in name else None)
    with av.open(path) as file:
        frames = list(file.decode(video=0))
    assert codec != "h264" or av.video.frame.PictureType.B in [frame.pict_type for frame in frames]
    clip = video.clip(path)
    assert clip.times == pytest.approx(np.divide(UNEVEN, 100) if "uneven" in name else np.arange(30) / 25)
    for number in [*range(29, -1, -1), *np.random.default_rng(1).permutation(30)]:
        np.testing.assert_array_equal(clip.picture(number).y, frames[number].to_ndarray()[:32])


@pytest.mark.parametrize(
    ("codec", "layout", "matrix", "span", "size"),
    [
        ("h264", "yuv420p", ("ITU709", 1), "MPEG", (32, 48)),
        ("h264", "yuv444p", ("ITU601", 6), "JPEG", (32, 48)),
        ("ffv1", "yuv422p10le", ("BT2020", 9), "MPEG", (32, 48)),
        ("ffv1", "yuva420p", ("ITU709", 1), "JPEG", (31, 45)),
        ("ffv1", "bgra", ("ITU709", 0), "JPEG", (31, 45)),
    ],
)
def test_the_colours_are_those_that_were_encoded(codec, layout, matrix, span, size, tmp_path):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix[1], 1 + (span == "JPEG")

    color = [230, 40, 90, 100 if "a" in layout else 255]
    images, options = [np.full((*size, 4), color, np.uint8)], {"qp": "0"}
    colors = {"dst_colorspace": matrix[0], "dst_color_range": span}
    path = clips.write(tmp_path / "a.mkv", images, codec, layout, options=options, prepare=tag, **colors)
    np.testing.assert_allclose(255 * reader(path).run()["rgba"], images[0], atol=2.5)


@pytest.mark.parametrize(("degrees", "is_mirrored"), [(90, False), (180, False), (-90, False), (0, True)])
def test_it_is_turned_upright(degrees, is_mirrored, tmp_path):
    def turn(stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)

    plain = reader(clips.write(tmp_path / "a.mp4", clips.pictures(1))).run()["rgba"]
    turned = reader(clips.write(tmp_path / "b.mp4", clips.pictures(1), prepare=turn)).run()["rgba"]
    np.testing.assert_array_equal(turned, plain[:, ::-1] if is_mirrored else np.rot90(plain, degrees // 90))


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        ({}, [0, 0, 1, 1, 1, 2, 3, 3, 3]),
        ({"offset": -0.04}, [0, 0, 0, 0, 1, 1, 1, 2, 3]),
        ({"timing": "frames", "offset": 0.04}, [1, 2, 3, 3, 3, 3, 3, 3, 3]),
    ],
)
def test_it_plays_from_the_graphs_start_and_holds_its_ends(values, numbers, tmp_path):
    images = [np.full((16, 16, 3), 60 * n, np.uint8) for n in range(4)]
    runner = reader(clips.write(tmp_path / "a.mp4", images, times=[0, 4, 10, 12]), {"start": 1001, "fps": 50}, **values)
    assert [round(runner.step()["rgba"][0, 0, 0] * 255 / 60) for _ in numbers] == numbers


def test_its_conversion_fuses_with_a_kernel_and_a_failure_is_its_own(tmp_path):
    path = clips.write(tmp_path / "a.mp4", clips.pictures(3))
    clip = {"type": "file.read_video", "links": {"path": "file.value"}}
    runner, plain = (
        kg.Runner(graph_of(file=typed("path", str(path)), clip=clip, k=HALVE, y=output("k.y"))),
        reader(path),
    )
    for _ in range(4):
        np.testing.assert_allclose(runner.step()["y"], plain.step()["rgba"][..., :3] / 2, atol=1e-6)
    assert runner.stats.launches == 4
    runner.set("file", tmp_path / "gone.mp4")
    with pytest.raises(kg.Error, match=r"node 'clip.*gone\.mp4"):
        runner.step()


def test_damaged_and_huge_files_are_refused(tmp_path):
    mp4, mkv = (clips.write(tmp_path / name, clips.pictures(100)).read_bytes() for name in ("a.mp4", "a.mkv"))
    playlist, middle = b"ffconcat version 1.0\nfile a.mp4\n", len(mp4) * 3 // 4
    cases = [
        b"",
        playlist,
        mp4[:100],
        mp4[:-7],
        mkv[: len(mkv) // 2],
        mp4[:middle] + b"\xff" * 300 + mp4[middle + 300 :],
    ]
    for number, data in enumerate(cases):
        (path := tmp_path / f"bad{number}.mp4").write_bytes(data)
        with pytest.raises(kg.Error, match=rf"bad{number}\.mp4.*(damaged|cut short)"):
            [video.clip(path).picture(n) for n in range(100)]
    with pytest.raises(kg.Error, match="too large, at 16400 × 2"):
        video.clip(clips.write(tmp_path / "wide.mkv", clips.pictures(1, 2, 16400), "ffv1"))
