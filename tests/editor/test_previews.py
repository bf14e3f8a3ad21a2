import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolTip

from driver import LEFT, NO_KEYS, named
from kernelgraph.editor.viewer import opengl
from kernelgraph.editor.viewer.panel import Viewer
from kernelgraph.worker.protocol.views import View
from support import graph_of, output, random

MAGENTA = [255, 0, 255]


def made(type, expression, column, row=0, **links):
    """A Python node, which needs no compiling. Its `random` is the tests' own."""
    code = "def random(*shape):\n    return np.random.default_rng(5).random(shape, dtype=np.float32)\n"
    code += f"def compute(inputs, outputs):\n    with np.errstate(all='ignore'):\n        outputs.y = {expression}"
    node = {"type": "python", "inputs": dict.fromkeys(links, "any"), "outputs": {"y": type}, "code": code}
    return node | {"links": links, "position": [260 * column, 170 * row]}


def at(user, widget, place):
    return widget.mapTo(user.window, QPointF(place).toPoint() if isinstance(place, QPointF) else place)


def roll(user, place, clicks):
    user.hover(place)
    widget, on_screen = user.window.childAt(place), user.window.mapToGlobal(place)
    places = QPointF(widget.mapFromGlobal(on_screen)), QPointF(on_screen), QPoint(), QPoint(0, 120 * clicks)
    QApplication.sendEvent(widget, QWheelEvent(*places, Qt.MouseButton.NoButton, NO_KEYS, Qt.ScrollPhase(0), False))
    user.settle()


def drag(user, start, by, button=LEFT, keys=NO_KEYS, while_held=lambda: None):
    user.hover(start)
    QTest.mousePress(user.window.windowHandle(), button, keys, start)
    user.hover(start + by)
    user.settle()
    while_held()
    QTest.mouseRelease(user.window.windowHandle(), button, keys, start + by)
    user.settle()


def look(user, name, kind=None):
    user.select(name)
    user.settle()
    if kind:
        user.choose(user.viewer.kinds, kind)
        user.settle()
    assert user.viewer.title.text() == name and user.viewer.shown.kind == (kind or user.viewer.shown.kinds[0])


def test_images_volumes_arrows_and_where_nan_begins(open_window):
    user = open_window(
        graph_of(
            photo=made("color3[,]", "random(1500, 2000, 3)", 0),
            root=made("float[,]", "np.sqrt(inputs.x[:4, :5, 0] - 0.5)", 1, x="photo.y"),
            twice=made("float[,]", "2 * inputs.x", 2, x="root.y"),
            volume=made("float[,,]", "random(6, 7, 8)", 3),
            wind=made("vec2[,]", "np.full((20, 20, 2), [1.0, 0.0])", 4),
        )
    )
    viewer, image, photo = user.viewer, user.viewer.image, random(1500, 2000, 3)

    def spot(row, column):
        return image.to_screen().map(QPointF(column + 0.5, row + 0.5)).toPoint()

    def color(row, column):
        user.settle()
        return user.pixels(image)[spot(row, column).y(), spot(row, column).x()].tolist()

    # The canvas has thumbnails and port tips, and marks only the node that made the NaN.
    is_nan = photo[:4, :5, 0] < 0.5
    assert [name for name in user.nodes if user.item(name).is_marked] == ["root"]
    assert all(user.session.thumbnail(name).pixels is not None for name in user.nodes)
    user.hover(user.port("out", "twice.y") + QPoint(1, 0))
    user.hover(user.port("out", "twice.y"))
    user.until(QToolTip.isVisible)
    assert "float[,]  5 × 4 (w × h)  from " in QToolTip.text() and f"{is_nan.sum()} NaN" in QToolTip.text()
    look(user, "twice")
    assert viewer.non_finite.text() == f"{is_nan.sum()} NaN"
    assert [color(0, column) == MAGENTA for column in range(5)] == is_nan[0].tolist()

    # The wheel zooms about the mouse, down to single pixels, and the readout has the array's own numbers.
    look(user, "photo")
    assert viewer.shown.data.size < photo.size / 4
    place = spot(400, 1200)
    row, column = (int(part) for part in image.to_screen().inverted()[0].map(QPointF(place)).toTuple()[::-1])
    roll(user, at(user, image, place), 20)
    assert (spot(row, column) - place).manhattanLength() < image.to_screen().m11() > 10
    assert color(row + 1, column + 2) == pytest.approx(photo[row + 1, column + 2] * 255, abs=0.51)
    before = spot(row, column)
    drag(user, at(user, image, place), QPoint(-40, 25))
    assert spot(row, column) == before + QPoint(-40, 25)
    user.hover(at(user, image, spot(row - 1, column)))
    user.settle()
    assert viewer.readout.text() == f"[{row - 1}, {column}] = {', '.join(map(str, photo[row - 1, column]))}"

    # One channel, with levels that are typed, refused, dragged and put back.
    user.keys("H")
    user.settle()
    user.choose(viewer.levels.channels, "g")
    green = photo[row, column, 1]
    assert color(row, column) == pytest.approx([green * 255] * 3, abs=0.51)
    for text in ("2", "nan", "many", "0"):
        user.fill(viewer.levels.high, text)
        assert color(row, column) == pytest.approx([green * 127.5] * 3, abs=0.51) and viewer.levels.high.text() == "2"
    user.click(viewer.levels.automatic)
    user.settle()
    user.drag(user.point(viewer.levels.histogram, 0.05), user.point(viewer.levels.histogram, 0.5))
    user.settle()
    assert viewer.shown.scale.levels == pytest.approx((0.5, 1), abs=0.03) and viewer.shown.scale.histogram[1:-1].all()
    user.choose(viewer.levels.colormaps, "bourke")
    user.settle()
    assert [0, 0, 255] in viewer.shown.data[0].tolist()
    user.click(image)
    user.keys("F")
    assert spot(1499, 1999).x() <= image.width() and spot(0, 0).x() >= 0

    # A second viewer keeps the photo, and its own choices, while the first goes on.
    user.keys("Ctrl+Shift+V")
    (second,) = set(user.window.findChildren(Viewer)) - {viewer}
    look(user, "volume")
    assert second.title.text() == "photo" and second.shown.scale.channel == "rgb"
    user.choose(viewer.slices.axes, "cut x")
    user.settle()
    named(viewer, "Slice").setFocus()
    user.keys("End", "Left")
    user.hover(at(user, image, spot(1, 2)))
    user.settle()
    assert viewer.readout.text() == f"[4, 5, 2] = {random(6, 7, 8)[4, 5, 2]!s}"
    second.parent().close()
    assert user.session.view(second) is None

    look(user, "wind", "arrows")
    is_white = user.pixels(image).min(axis=2) > 150
    assert 3 * (is_white[1:] & is_white[:-1]).sum() < (is_white[:, 1:] & is_white[:, :-1]).sum()  # they lie level


def test_ten_million_rows_scroll_sort_and_copy_and_curves_are_drawn(open_window):
    rows = 10_000_000
    user = open_window(
        graph_of(
            many=made("int[]", f"np.arange({rows}, dtype=np.int32)[::-1] * 3", 0),
            clock={"type": "time", "position": [260, 0]},
            wave=made("float[]", "np.arange(9.0) * inputs.frame", 2, frame="clock.frame"),
        )
    )
    viewer, sheet = user.viewer, user.viewer.sheet

    def copied():
        QApplication.clipboard().clear()
        user.keys("Ctrl+C")
        user.settle()
        return list(map(int, QApplication.clipboard().text().split()))

    def click(row, column, keys=NO_KEYS):
        user.click(at(user, sheet, sheet.area(row, column).center()), keys)
        user.settle()

    look(user, "many", "table")
    click(2, 0)
    click(4, 0, Qt.KeyboardModifier.ShiftModifier)
    assert copied() == [3 * (rows - 1 - row) for row in (2, 3, 4)]
    user.keys("End", "Shift+Up")
    user.settle()
    assert copied() == [3, 0] and sheet.sheet.labels[-1] == str(rows - 1) and len(sheet.cells) < 300
    cell = sheet.area(rows - 1, 0)
    assert user.pixels(sheet)[cell.top() : cell.bottom(), cell.left() : cell.right()].min(axis=2).max() > 150

    click(None, 0)
    assert sheet.cells[:3, 0].tolist() == [0, 3, 6] and sheet.sheet.labels[0] == str(rows - 1)
    click(0, 0)
    roll(user, user.point(sheet), -2)
    assert sheet.down.value() == 2 * QApplication.wheelScrollLines()
    while sheet.down.value() < 600:
        QTest.mouseClick(sheet.down, LEFT)  # below its handle
    last = sheet.down.value() + 1
    click(last, 0, Qt.KeyboardModifier.ShiftModifier)
    assert copied() == list(range(0, 3 * last + 1, 3))  # most of which only the worker had
    user.keys("Ctrl+A")
    assert copied() == [] and "at most 1,000,000 cells" in user.window.notice.text()
    click(None, 0)
    assert sheet.cells[0, 0] == 3 * (rows - 1)

    # An array's history has its range and mean on each frame.
    look(user, "wave", "history")
    user.keys(*["Ctrl+Right"] * 3)
    user.settle()
    assert viewer.shown.data.tolist() == [[0, 4 * frame, 8 * frame] for frame in range(4)]
    user.choose(viewer.kinds, "curve")
    assert user.shown() == list(range(0, 27, 3)) and (user.pixels(viewer.stack)[..., 2] > 200).sum() > 200

    # A node of single values is viewed only when asked for, and then stays.
    user.select("clock")
    assert viewer.title.text() == "wave"
    user.keys("V")
    user.select("many")
    user.settle()
    user.choose(viewer.ports, "frame")
    assert user.shown() == [3] and viewer.pin.isChecked()


BOX = """{
    "points": (points := np.indices((2, 2, 2)).reshape(3, 8).T - 0.5),
    "triangles": np.array([[0, 1, 3], [0, 3, 2], [4, 6, 7], [4, 7, 5], [0, 4, 5], [0, 5, 1],
                           [2, 3, 7], [2, 7, 6], [0, 2, 6], [0, 6, 4], [1, 5, 7], [1, 7, 3]]),
    "colors": np.full((8, 3), [1.0, 0.0, 0.0]),
    "east": points[:, 0],
}"""


def test_the_pointers_ray_passes_through_what_is_under_the_mouse(open_window):
    places = np.array([[3.0, 1, -2], [4.5, 2.5, -1], [2, 2, 0.5]])
    dots = f"{{'points': np.array({places.tolist()}), 'colors': np.eye(3)}}"
    seen = made("float[]", "np.r_[inputs.origin, inputs.direction]", 2, origin="m.origin", direction="m.direction")
    user = open_window(graph_of(dots=made("bundle", dots, 0), m={"type": "pointer", "position": [260, 0]}, seen=seen))
    scene = user.viewer.scene
    user.session.look_at("ray", View(user.document.root.identity("seen"), kind="table"))
    look(user, "dots")
    eyes = []
    for by, button in ((QPoint(70, 25), LEFT), (QPoint(-25, 10), Qt.MouseButton.MiddleButton)):
        roll(user, user.point(scene), -1)
        drag(user, user.point(scene), by, button, Qt.KeyboardModifier.AltModifier)
        pixels = user.pixels(scene)
        for place, color in zip(places, 255 * np.eye(3), strict=True):
            row, column = np.argwhere((pixels == color).all(axis=2)).mean(axis=0) + 0.5
            user.hover(at(user, scene, QPointF(column, row)))
            user.settle()
            origin, direction = user.session.preview("ray").data.reshape(2, 3)
            towards = (place - origin) / np.linalg.norm(place - origin)
            assert direction == pytest.approx(towards, abs=1 / scene.height())  # which is about two pixels
            assert np.linalg.norm(direction) == pytest.approx(1)
            eyes.append(tuple(origin))
    assert len(set(eyes[:3])) == len(set(eyes[3:])) == 1 and eyes[0] != eyes[3]


def test_the_3d_view_is_the_same_with_and_without_opengl_and_shares_the_mouse_with_a_pointer(open_window, monkeypatch):
    user = open_window(graph_of(box=made("bundle", BOX, 0), y=output("box.y") | {"position": [260, 0]}))
    viewer, scene = user.viewer, user.viewer.scene
    middle = user.point(scene)

    def pixels():
        user.settle()
        return user.pixels(scene).astype(int)

    def is_box(pixels):
        return (pixels[..., 0] > 50) & (pixels[..., 1] < pixels[..., 0] - 50) & (pixels[..., 1] < 45)

    def tour():
        user.click(scene)
        user.keys("1")
        front = pixels()
        rows, columns = np.nonzero(is_box(front))
        assert np.ptp(rows) == pytest.approx(np.ptp(columns), abs=2) and np.ptp(rows) > 0.6 * scene.height()
        drag(user, middle, QPoint(-scene.height() // 6, scene.height() // 7))
        turned = pixels()
        assert (np.bincount(turned[is_box(turned), 0] // 8) > 1500).sum() >= 3  # a shade for each face in sight
        roll(user, middle, -3)
        drag(user, middle, QPoint(60, 0), Qt.MouseButton.MiddleButton)
        far = pixels()
        assert is_box(far).sum() < 0.4 * is_box(turned).sum()
        assert np.nonzero(is_box(far))[1].mean() == pytest.approx(scene.width() / 2 + 60, abs=8)
        user.keys("G")
        assert (pixels() != far).any(axis=2).mean() > 0.02
        user.keys("G", "1")
        user.choose(viewer.attributes, "east")
        painted = pixels()
        west, east = (painted[rows.min() + 30, column] for column in (columns.min() + 5, columns.max() - 5))
        assert west[2] > west[1] and east[1] > 2 * east[2]  # viridis goes from purple to yellow
        user.choose(viewer.attributes, "colors")
        return np.array([front, turned, far, painted])

    first = tour()
    if not opengl.renderer().is_missing:
        assert viewer.shown.scene
        monkeypatch.setattr(opengl.renderer(), "is_missing", True)
        assert (np.abs(tour() - first).max(axis=3) > 60).mean() < 0.005
    assert viewer.shown.data.shape == (scene.height(), scene.width(), 4)

    # With a Pointer node, a plain drag is the graph's, and Alt and the middle button navigate.
    seen = "np.array([*inputs.position, inputs.left, *inputs.origin, *inputs.direction])"
    links = {name: f"mouse.{name}" for name in ("position", "left", "origin", "direction")}
    nodes = {"box": made("bundle", BOX, 0), "image": made("float[,]", "random(10, 40)", 1)}
    mouse = {"type": "pointer", "position": [520, 0]}
    user.document.open(graph_of(**nodes, mouse=mouse, seen=made("float[]", seen, 3, **links)), trusted=True)
    user.settle()
    look(user, "seen", "table")
    user.keys("Ctrl+Shift+V")
    (second,) = set(user.window.findChildren(Viewer)) - {viewer}
    look(user, "box")
    user.keys("Ctrl+Right")
    readings, camera = [], scene.camera

    def read():
        readings.append(second.shown.data.ravel())

    drag(user, user.point(scene) - QPoint(30, 0), QPoint(30, 0), while_held=read)
    position, left, origin, direction = np.split(readings.pop(), [2, 3, 6])
    assert scene.camera == camera and left and position == pytest.approx([0.5, 0.5], abs=0.01)
    assert direction == pytest.approx(-origin / np.linalg.norm(origin), abs=0.01)  # at the middle of the box
    drag(user, user.point(scene), QPoint(30, 0), keys=Qt.KeyboardModifier.AltModifier)
    assert scene.camera.turn > camera.turn

    look(user, "image")
    to_screen = viewer.image.to_screen()
    start, end = (at(user, viewer.image, to_screen.map(QPointF(x, y))) for x, y in ((20, 5), (30, 2)))
    drag(user, start, end - start, while_held=read)
    assert readings.pop()[:3] == pytest.approx([0.75, 0.2, 1], abs=0.02) and viewer.image.to_screen() == to_screen
    drag(user, start, QPoint(15, 0), Qt.MouseButton.MiddleButton)
    assert viewer.image.to_screen().dx() == pytest.approx(to_screen.dx() + 15)


def test_the_editor_exits_cleanly_while_opengl_is_drawing():
    script = """
from PySide6.QtCore import QSize
from PySide6.QtGui import QGuiApplication
from kernelgraph.editor.viewer import opengl
from kernelgraph.worker.protocol.scenes import Camera, ground

application = QGuiApplication()
job = opengl.DrawRequest(ground(Camera(), False), None, Camera(), QSize(900, 900), lambda image: print("drawn"))
opengl.renderer().draw(job)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "drawn\n"
