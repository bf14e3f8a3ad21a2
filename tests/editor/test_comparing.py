"""Ghosts, the wipe, shared zoom, and the room that viewers get. Each is judged by the pixels on the screen."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, QRectF, QTimer

from kernelgraph.editor.viewer import opengl
from kernelgraph.editor.viewer.panel import Viewer
from kernelgraph.model.editing import edits
from support import graph_of


def made(type, expression, column):
    code = f"def compute(inputs, outputs):\n    outputs.y = {expression}"
    return {"type": "python", "outputs": {"y": type}, "code": code, "position": [230 * column, 0]}


def square(left, right, z, color, column):
    points = [[left, -1, z], [right, -1, z], [right, 1, z], [left, 1, z]]
    parts = f"'points': np.array({points}, float), 'colors': np.full((4, 3), {color}, float)"
    return made("bundle", f"{{{parts}, 'triangles': np.array([[0, 1, 2], [0, 2, 3]])}}", column)


def color_at(user, display, across, down=0.4):
    user.settle()
    return user.pixels(display)[int(down * display.height()), int(across * display.width())].astype(int)


def test_images_and_curves(open_window):
    user = open_window(
        graph_of(
            ramp=made("float[,]", "np.tile(np.linspace(0, 1, 80), (40, 1))", 0),
            half=made("float[,]", "np.tile(np.linspace(0, 0.5, 160), (80, 1))", 1),
            photo=made("color4[,]", "np.full((40, 80, 4), 0.12345678) + [0.7, 0, 0, 0.8]", 2),
            rise=made("float[]", "np.arange(5.0)", 3),
            fall=made("float[]", "4 - np.arange(5.0)", 4),
        )
    )
    viewer, image = user.viewer, user.viewer.image
    user.select("ramp")
    ramp = {across: color_at(user, image, across) for across in (0.2, 0.4, 0.8)}

    # Side B has A's levels, so half the number has the colour from half as far across.
    user.select("half")
    user.keys("W")
    user.select("ramp")
    assert color_at(user, image, 0.4) == pytest.approx(ramp[0.4], abs=1)
    assert color_at(user, image, 0.8) == pytest.approx(ramp[0.4], abs=4) and viewer.legend.text() == "B: half"
    zoom = image.to_screen()
    user.drag(user.point(image), user.point(image, 0.25))
    assert color_at(user, image, 0.4) == pytest.approx(ramp[0.2], abs=4) and image.to_screen() == zoom
    for across, text in ((0.1, "[20, "), (0.9, "[40, ")):
        user.hover(user.point(image, across) + QPoint(0, 1))
        user.settle()
        assert viewer.readout.text().startswith(text)
    user.keys("W")
    assert color_at(user, image, 0.8) == pytest.approx(ramp[0.8], abs=1) and not viewer.legend.isVisible()

    # A ghost is chosen from the menu, follows a rename, and says when it has no place in the view.
    viewer.more.menu().aboutToShow.connect(
        lambda: QTimer.singleShot(0, lambda: user.keys("Down", "Right", "Down", "Down", "Return"))
    )
    user.click(viewer.more)
    user.document.edit("Rename", lambda graph: edits.rename_node(graph, "photo", "red"))
    assert color_at(user, image, 0.2) == pytest.approx(0.68 * ramp[0.2] + 0.32 * np.array([210, 31, 31]), abs=3)
    user.select("fall")
    user.keys("E")
    user.select("rise")
    user.settle()
    assert viewer.legend.text() == "Ghost: red cannot be shown in this kind of view\nGhost: fall"
    assert [curve.yData.tolist() for curve in viewer.curve.plot.listDataItems()] == [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0]]

    # Two viewers share their zoom, whatever their images' resolutions.
    width = viewer.width()
    user.select("half")
    user.keys("Ctrl+Shift+V")
    (second,) = set(user.window.findChildren(Viewer)) - {viewer}
    user.select("red")
    user.settle()
    user.click(image)
    user.keys("Z")
    image.zoom(3, QPointF(20, image.height() / 2))
    user.drag(user.point(second.image), user.point(second.image) + QPoint(-30, 10))
    first, other = (
        one.image.to_screen().inverted()[0].map(QRectF(one.image.rect()).center()) for one in (viewer, second)
    )
    assert first.x() < 35 and (2 * first).toTuple() == pytest.approx(other.toTuple())
    assert image.to_screen().m11() == pytest.approx(2 * second.image.to_screen().m11())

    # A long readout is whole, even in a narrow viewer.
    user.hover(image)
    user.settle()
    readout = viewer.readout
    assert readout.fontMetrics().horizontalAdvance(readout.text()) > viewer.width() == readout.width()
    assert readout.height() >= readout.heightForWidth(readout.width()) and viewer.rect().contains(readout.geometry())

    # Either viewer can have the whole window, and then everything goes back.
    docks = [*user.window.docks.values(), second.parent(), user.canvas]
    places = [(dock.isVisible(), dock.geometry()) for dock in docks]
    user.click(second.image)
    user.keys("Ctrl+Shift+M")
    assert second.width() == user.window.width() and second.height() > 0.8 * user.window.height()
    user.keys("Ctrl+1")
    assert [(dock.isVisible(), dock.geometry()) for dock in docks] == places and user.canvas.hasFocus()
    second.parent().close()
    user.settle()
    assert viewer.width() == pytest.approx(width, abs=4)


@pytest.mark.parametrize("has_opengl", [True, False])
def test_geometry(open_window, monkeypatch, has_opengl):
    monkeypatch.setattr(opengl.renderer(), "is_missing", opengl.renderer().is_missing or not has_opengl)
    user = open_window(
        graph_of(
            red=square(-1, 1, 0, [1, 0, 0], 0),
            behind=square(-2, -0.5, -0.1, [0, 0, 1], 1),
            before=square(0.5, 2, 0.1, [0, 0, 1], 2),
            green=square(-1, 1, 0, [0, 1, 0], 3),
        )
    )
    scene = user.viewer.scene
    for name in ("behind", "before"):
        user.select(name)
        user.keys("E")
    user.select("red")
    user.settle()
    user.click(scene)
    user.keys("G", "1")

    def color(x):
        user.settle()
        across, _, depth = scene.camera.projection @ [x, 0, 0, 1]
        return color_at(user, scene, 0.5 + across / depth * scene.height() / scene.width())

    red, background = color(-0.2), color_at(user, scene, 0.99, 0.99)
    assert red[0] > 150 > 10 > red[1] and color(-0.75) == pytest.approx(red, abs=2)
    ghost = color(1.5) - 0.5 * background
    assert ghost.min() > 30 and color(0.75) == pytest.approx(0.5 * red + ghost, abs=4)
    assert color(-1.5) == pytest.approx(color(1.5), abs=4)

    user.select("green")
    user.keys("W")
    user.select("red")
    assert color(-0.2) == pytest.approx(red, abs=2) and color(0.2) == pytest.approx(red[[1, 0, 2]], abs=2)
    user.drag(user.point(scene), user.point(scene, 0.9))
    assert color(0.2) == pytest.approx(red, abs=2)
