"""Rendered files, read back with Pillow, av and usd-core."""

import itertools
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from pxr import Usd, UsdGeom

import kernelgraph as kg
from kernelgraph.model.storage.picture_file import load_any
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.renders import Render
from kernelgraph.worker.protocol.views import View
from kernelgraph.worker.render import Renderer
from kernelgraph.worker.scratch import Scratch
from kernelgraph.worker.settings import apply
from support import graph_of, output, per_frame, random, typed

DARK = [0x16, 0x18, 0x1D]


@pytest.fixture
def render(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def render(graph, name, frames=range(1), show="", settings=(), view=None, **options):
        request = Render(Job(graph, settings), Path(name), frames, View(show, **view or {}), **options)
        scratch = Scratch.create()
        try:
            apply(evaluator := Evaluator(graph, Options()), settings)
            return Renderer(evaluator, request, scratch, lambda notice: None).render()
        finally:
            scratch.remove()
            assert not list(tmp_path.rglob(".*"))

    return render


def showing(type, expression, settings=None, **others):
    return graph_of(settings, clock={"type": "time"}, **others, k=per_frame(type, expression), y=output("k.y"))


def pixels(name):
    with Image.open(name) as image:
        return np.asarray(image).astype(int)


def middle(mask):
    return np.argwhere(mask).mean(axis=0)[::-1] + 0.5


def growing():
    """A ramp from 0 to 1 is added to its state on each frame."""
    step = per_frame("float[,]", "inputs.x + inputs.gain * np.linspace(0, 1, 6)", x="state.value", gain="gain.value")
    return graph_of(
        {"fps": 30},
        clock={"type": "time"},
        gain=typed("float", 1.0),
        start=typed("float[,]", np.zeros((3, 6)).tolist()),
        state={"type": "feedback", "links": {"initial": "start.value", "next": "k.y"}},
        k=step,
        time=output("clock.time"),
        y=output("state.value"),
    )


def test_an_image_keeps_its_pixels_and_is_fitted_to_a_size(render):
    graph = showing("color4[,]", "np.random.default_rng(5).random((5, 7, 4), dtype=np.float32)")
    assert render(graph, "a.png").summary == "a.png: frame 0 of 'y', 7 × 5"
    rgba = np.rint(random(5, 7, 4) * 255)
    np.testing.assert_array_equal(pixels("a.png"), rgba)
    render(graph, "new/b.PNG", size=(28, None), view={"channel": "g", "colormap": "gray"})
    np.testing.assert_array_equal(pixels("new/b.PNG"), np.kron(rgba[..., [1, 1, 1]], np.ones((4, 4, 1))))
    render(graph, "c.png", size=(11, 5), background="white")
    share = rgba[..., 3:] / 255
    np.testing.assert_allclose(pixels("c.png")[:, 2:9], rgba[..., :3] * share + 255 * (1 - share), atol=1)
    assert (pixels("c.png")[:, [0, 1, 9, 10]] == 255).all()

    volume = showing("float[,,]", "np.arange(24.0).reshape(2, 3, 4)")
    render(volume, "v.png", view={"colormap": "gray", "axis": 2, "slices": (1,), "levels": (0, 255)})
    np.testing.assert_array_equal(pixels("v.png")[..., 0], np.arange(24).reshape(2, 3, 4)[:, ::-1, 1].T)


def test_a_simulation_has_the_same_levels_on_every_frame_in_every_format(render):
    gray, small = {"colormap": "gray"}, (("gain", 0.01),)  # its flat first frame must not set the levels
    expected = np.rint(np.arange(6)[:, None] * np.linspace(0, 255 / 5, 6))  # by frame and column
    render(growing(), "f/{frame:03}.png", range(1, 6, 2), view=gray)
    assert sorted(path.name for path in Path("f").iterdir()) == ["001.png", "003.png", "005.png"]
    for frame in (1, 3, 5):
        np.testing.assert_allclose(pixels(f"f/00{frame}.png")[1, :, 0], expected[frame], atol=1)
    render(growing(), "last.png", range(3), view=gray | {"levels": (0, 5)})
    np.testing.assert_allclose(pixels("last.png")[1, :, 0], expected[2], atol=1)

    assert render(growing(), "a.gif", range(6), settings=small, view=gray).summary.endswith("6 × 3, 30 a second")
    with Image.open("a.gif") as gif:
        frames = [(np.asarray(frame.convert("L"))[1], frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]
        assert gif.info["loop"] == 0
    np.testing.assert_allclose([row for row, _ in frames], expected, atol=1)
    assert sum(duration for _, duration in frames) == 200

    render(growing(), "a.mp4", range(6), view=gray, size=(96, None), fps=12.5)
    with av.open("a.mp4") as video:
        frames = [(frame.to_ndarray(format="rgb24")[24, 8::16, 1], frame.time) for frame in video.decode(video=0)]
    np.testing.assert_allclose([row for row, _ in frames], expected, atol=4)
    np.testing.assert_allclose([time for _, time in frames], np.arange(6) / 12.5)


def test_movies_keep_colours_and_equal_frames_at_odd_sizes(render):
    graph = showing("color3[,]", "np.full((17, 33, 3), [(0.8, 0.2, 0.1), (0.1, 0.7, 0.3)][frame // 2])")
    colors = np.repeat([(204, 51, 26), (26, 179, 77)], 2, axis=0)
    render(graph, "a.mp4", range(4))
    with av.open("a.mp4") as video:
        stream = video.streams.video[0].codec_context
        assert (stream.name, stream.pix_fmt, stream.width, stream.height) == ("h264", "yuv420p", 34, 18)
        corners = [frame.to_ndarray(format="rgb24", src_colorspace="ITU709")[-1, -1] for frame in video.decode(video=0)]
    np.testing.assert_allclose(corners, colors, atol=4)
    assert render(graph, "a.gif", range(4)).summary.endswith("50 a second")
    with Image.open("a.gif") as gif:
        corners = [frame.convert("RGB").getpixel((32, 16)) for frame in ImageSequence.Iterator(gif)]
    np.testing.assert_allclose(corners, colors, atol=1)


def test_the_camera_holds_still_and_sees_every_frame(render):
    moving = "np.array([[frame, 0, 0.0]])[:frame]"
    ball = f"{{'points': (p := {moving}), 'radii': 0.25 + p[:, 1], 'colors': p * 0 + [1, 0, 0]}}"
    graph, options = showing("bundle", ball), {"size": (240, 120), "angles": (0, 0)}
    assert not render(graph, "{frame}.png", range(4), **options).warnings
    balls = [(image := pixels(f"{frame}.png"))[..., 0] > image[..., 1] + 130 for frame in range(4)]
    assert not balls[0].any() and (pixels("0.png") != DARK).any() and (pixels("0.png")[0, 0] == DARK).all()
    (left, _), center, (right, _) = map(middle, balls[1:])
    assert center == pytest.approx([120, 60], abs=6) and right - center[0] == pytest.approx(center[0] - left, abs=2)
    assert 0 < left < 50 and not (balls[1][:, 0].any() or balls[3][:, -1].any())
    render(graph, "far{frame}.png", range(4), zoom=0.5, background="transparent", view={"ground": False}, **options)
    assert middle(pixels("far3.png")[..., 3] > 127)[0] - 120 == pytest.approx((right - left) / 4, abs=2)

    tangle = "{'points': (r := np.random.default_rng(5)).random((999, 3)), 'triangles': r.integers(0, 999, (60000, 3))}"
    (warning,) = render(showing("bundle", tangle), "t.gif", range(1, 3), size=(64, 64)).warnings
    assert warning == "'y' on frame 1 and 1 more: too tangled to draw all of it"


def test_curves_and_histories(render):
    def line(name):
        """The row of the line in each column that it crosses."""
        is_line = pixels(name) @ [-1, 0, 1] > 60
        columns = np.flatnonzero(is_line[:, 45:].any(axis=0)) + 45
        return columns, np.array([np.flatnonzero(is_line[:, column]).mean() for column in columns])

    render(showing("float[]", "(frame + 1) * np.linspace(-1, 1, 201) ** 2"), "c{frame}.png", range(2), size=(400, 300))
    (columns, low), (_, high) = line("c0.png"), line("c1.png")
    fit = np.polynomial.Polynomial.fit(columns, low, 2)
    np.testing.assert_allclose(fit(columns), low, atol=1.5)
    assert np.ptp(high) == pytest.approx(2 * np.ptp(low), rel=0.08) and high.max() == pytest.approx(low.max(), abs=1)

    render(growing(), "h{frame}.png", range(50, 101, 50), "time", size=(400, 300))
    (half, rows), (whole, more) = line("h50.png"), line("h100.png")
    assert half[-1] - half[0] == pytest.approx((whole[-1] - whole[0]) / 2, rel=0.1)
    np.testing.assert_allclose(rows[:-3], more[: len(rows) - 3], atol=1)
    for odd in ("[np.nan] * 3", "[1e300, -1e308, np.inf]", "[7.0, 7.0]", "[1e-320, 0]"):
        render(showing("double[]", f"np.array({odd})"), "odd.png", size=(90, 4))
        assert pixels("odd.png").shape == (4, 90, 3)


SHEET = """{
    "points": (points := np.array([[0, 0, 0], [1, 0, 0], [0, 1, frame], [1, 1, 0], [5, 5, 5.0]])[: 4 + (frame == 4)]),
    "triangles": np.array([[0, 1, 2], [1, 3, 2]] if frame < 4 else [[0, 1, 2]]),
    "lines": np.array([[0, 3]]),
    "colors": points * 0 + [0.25, 0.5, frame >= 4],
    "radii": np.full(len(points), 0.5),
    "heat": points[:, 2] * 10,
}"""


@pytest.mark.parametrize("name", ["a.usd", "a.usda"])
def test_usd_holds_the_geometry_of_each_frame(render, name, monkeypatch):
    monkeypatch.setattr("kernelgraph.formats.usd_animation._SAVED_BYTES", 100)
    graph = showing("bundle", SHEET, {"fps": 24}, first=per_frame("float[,]", "np.eye(2)"), image=output("first.y"))
    render(graph, name, range(1, 6))
    stage = Usd.Stage.Open(name)
    assert (stage.GetStartTimeCode(), stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (1, 5, 24)
    assert UsdGeom.GetStageUpAxis(stage) == "Y"
    mesh, lines, dots = (stage.GetDefaultPrim().GetChild(name) for name in ("mesh", "lines", "points"))
    mesh, lines, dots = UsdGeom.Mesh(mesh), UsdGeom.BasisCurves(lines), UsdGeom.Points(dots)
    assert mesh.GetPointsAttr().GetTimeSamples() == [1, 2, 3, 4, 5]
    heat = UsdGeom.PrimvarsAPI(mesh).GetPrimvar("heat")
    assert heat.GetInterpolation() == mesh.GetDisplayColorPrimvar().GetInterpolation() == "vertex"
    for frame in range(1, 6):
        points = mesh.GetPointsAttr().Get(frame)
        corners, counts = mesh.GetFaceVertexIndicesAttr().Get(frame), mesh.GetFaceVertexCountsAttr().Get(frame)
        assert UsdGeom.Mesh.ValidateTopology(corners, counts, len(points))[0]
        assert list(corners) == [0, 1, 2, 1, 3, 2][: 6 if frame < 4 else 3] and points[2] == (0, 1, frame)
        assert heat.Get(frame)[2] == 10 * frame and mesh.GetDisplayColorAttr().Get(frame)[0] == (0.25, 0.5, frame >= 4)
        assert mesh.GetExtentAttr().Get(frame) == UsdGeom.PointBased.ComputeExtent(points)
        assert list(lines.GetPointsAttr().Get(frame)) == [(0, 0, 0), (1, 1, 0)]
        assert list(dots.GetPointsAttr().Get(frame)) == [(5, 5, 5)] * (frame == 4)
        assert list(dots.GetWidthsAttr().Get(frame)) == [1] * (frame == 4)
    assert list(lines.GetCurveVertexCountsAttr().Get()) == [2]  # what never changes needs no time

    render(showing("vec2[]", "np.ones((frame, 2))"), f"flat{name}", range(3))
    stage = Usd.Stage.Open(f"flat{name}")
    points = stage.GetPrimAtPath("/graph/points").GetAttribute("points")
    assert [list(points.Get(frame)) for frame in range(3)] == [[(1, 1, 0)] * frame for frame in range(3)]


def test_any_node_can_be_shown_and_nothing_else_runs(render):
    inner = {"clock": {"type": "time"}, "aside": per_frame("float[,]", "[[frame, 9]]")}
    inner |= {"k": per_frame("float[,]", "[[1, 2]]"), "y": output("k.y")}
    writer = {"type": "file.write_array", "values": {"path": "w.npy"}, "links": {"array": "k.y"}}
    broken = per_frame("float[,]", "1 / 0")
    graph = showing("float[,]", "[[frame]]", g={"type": "group", "nodes": inner}, bad=broken, w=writer)
    for show, expected in {"": [7], "k.y": [7], "g": [1, 2], "g.aside": [7, 9], "g.aside.y": [7, 9]}.items():
        render(graph, "a.png", range(8), show, view={"colormap": "gray", "levels": (0, 255)})
        assert pixels("a.png")[0, :, 0].tolist() == expected
    assert [path.name for path in Path().iterdir()] == ["a.png"]


def test_a_failure_leaves_what_was_there(render):
    value = "np.ones((3, 3)) * (1 // (2 - frame))"
    image, points = showing("color3[,]", f"[{value}]"), showing("vec3[]", value)
    for name, start in {"a.png": b"\x89PNG", "a.gif": b"GIF89a", "a.mp4": b"\0\0\0 ftyp", "a.usd": b"#usda"}.items():
        (path := Path(name)).write_bytes(start)
        with pytest.raises(kg.Error, match=r"node 'k', line \d: ZeroDivisionError") as caught:
            render(points if path.suffix == ".usd" else image, path, range(3))
        assert path.read_bytes() == start and caught.value.exit_status == 1
    with pytest.raises(kg.Error):
        render(image, "s/{frame}.png", range(3))
    assert [pixels(path).max() for path in sorted(Path("s").iterdir())] == [0, 255]


@pytest.mark.parametrize(
    ("value", "name", "options", "message"),
    [
        ("np.eye(5)", "a.jpg", {}, "end its name with .png, .gif"),
        ("np.eye(5)", "{frame}.gif", {}, "only be in the name of a .png"),
        ("np.eye(5)", "a.gif", {"background": "transparent"}, "only a .png"),
        ("np.eye(5)", "a.png", {"background": "bleu"}, "'bleu' is not a colour"),
        ("np.eye(5)", "a.png", {"show": "kk"}, "no output or node 'kk'; did you mean 'k'"),
        ("np.eye(5)", "a.png", {"show": "k.z"}, "node 'k': it has no output 'z'"),
        ("np.eye(5)", "a.png", {"view": {"kind": "mesh"}}, "no kind of view 'mesh'; choose from image, history"),
        ("np.eye(5)", "a.png", {"view": {"colormap": "magmar"}}, "did you mean 'magma'"),
        ("np.eye(5)", "a.png", {"view": {"channel": "r"}}, "no channel 'r'"),
        ("np.eye(5)", "a.usd", {}, "USD holds geometry"),
        ("{'points': np.eye(3)}", "a.png", {"view": {"kind": "history"}}, "no kind of view 'history'"),
        ("{'points': np.eye(3)}", "a.png", {"view": {"attribute": "heat"}}, "no attribute 'heat'"),
        ("{'points': np.eye(3), 'triangles': np.array([[0, 1, 3]])}", "a.usd", {}, "frame 0: a face uses point 3"),
        ("{'m': np.ones((2, 5, 5, 5, 5, 5))[:, :0]}", "a.png", {}, "only a table can show"),
        ("np.zeros((0, 3))", "a.mp4", {}, "empty on every frame"),
        ("np.zeros((0, 3))", "a.usd", {}, "no points on any"),
    ],
)
def test_refusals(render, value, name, options, message):
    with pytest.raises(kg.Error, match=message) as caught:
        render(showing("bundle" if value.startswith("{") else "float[,]", value), name, **options)
    assert caught.value.exit_status == 2 and not any(Path().iterdir())


def test_a_missing_extra_is_named_before_anything_runs(render, monkeypatch):
    for module, name, extra in (("av", "a.mp4", "video"), ("pxr", "a.usd", "usd")):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(kg.Error, match=rf"pip install 'kernelgraph\[{extra}\]'"):
            render(showing("vec3[]", "1 / 0"), name)


def test_a_picture_carries_a_graph_that_makes_it_again(render, tmp_path):
    for folder, number in itertools.product(["home", "data"], [1, 2]):
        Path(folder).mkdir(exist_ok=True)
        np.save(f"{folder}/{number}.npy", random(3, 6) * number * len(folder))
    node = per_frame("float[,]", "inputs.a + inputs.b * inputs.gain", a="a.array", b="b.array", gain="gain.value")
    Path("home/k.py").write_text(node.pop("code"))
    readers = {name: {"type": "file.read_array", "values": {"path": "1.npy"}} for name in "ab"}
    nodes = {"clock": {"type": "time"}, "gain": typed("float", 1.0), "k": node | {"code_file": "k.py"}}
    Path("home/g.kgraph").write_text("# Größe ✓\n" + graph_of(**readers, **nodes).dumps(), encoding="utf-8")
    render(
        kg.load("home/g.kgraph"), "out/deep/a.png", settings=(("gain", 3), ("b.path", "data/2.npy")), with_graph=True
    )
    Path("home/k.py").unlink()
    with Image.open("out/deep/a.png") as image:
        assert image.text["kernelgraph"].startswith("# Größe ✓") and tmp_path.name not in image.text["kernelgraph"]
    again = kg.Runner(load_any(Path("out/deep/a.png"))).run()["k.y"]
    np.testing.assert_allclose(again, random(3, 6) * 4 * 7, rtol=1e-6)

    graph = kg.loads(growing().dumps() + "# " + "long " * 300_000)  # too long for Pillow, if it were compressed
    render(graph, "b.png", with_graph=True)
    assert pixels("b.png").shape == (3, 6, 3) and load_any(Path("b.png")).text == graph.dumps()
    render(graph, "c.png")
    with Image.open("c.png") as image:
        assert not image.text
