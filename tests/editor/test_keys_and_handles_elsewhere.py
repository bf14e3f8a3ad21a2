"""Keys and handles where they meet other features: menus, groups, reroutes, sweeps and the dialogs' number boxes."""

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from driver import LEFT, NO_KEYS, named
from kernelgraph.editor.export.dialog import ExportDialog
from kernelgraph.editor.sweep.dialog import SweepDialog
from support import graph_of, output, typed

SPOT = {
    "type": "python",
    "inputs": {"at": {"type": "vec2", "handle": "point"}, "level": "float"},
    "outputs": {"y": "color3[,]"},
    "code": "def compute(inputs, outputs):\n    outputs.y = np.full((100, 200, 3), [*inputs.at, inputs.level])",
}


def keyed(type, values):
    keys = [{"frame": frame, "value": value, "ease": "linear"} for frame, value in values.items()]
    return typed(type) | {"keys": {"value": keys}}


def in_a_row(**nodes):
    return {name: node | {"position": [230 * k, 0]} for k, (name, node) in enumerate(nodes.items())}


def choose_from_menu(user, place, text):
    user.hover(place)
    QTest.mouseClick(user.window.windowHandle(), Qt.MouseButton.RightButton, NO_KEYS, user.point(place))
    user.until(QApplication.activePopupWidget)
    menu = QApplication.activePopupWidget()
    (action,) = (action for action in menu.actions() if action.text().startswith(text))
    QTest.mouseMove(menu.windowHandle(), item := menu.actionGeometry(action).center())
    QTest.mouseClick(menu.windowHandle(), LEFT, NO_KEYS, item)
    user.settle()


def fill(user, dialog, **fields):
    user.focus(dialog)
    for name, text in fields.items():
        field = named(dialog, name)
        QTest.mouseClick(dialog.windowHandle(), LEFT, NO_KEYS, field.mapTo(dialog, field.rect().center()))
        QTest.keyClick(dialog.windowHandle(), Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        for character in text:
            QTest.keyClick(dialog.windowHandle(), character)
            user.qtbot.wait(1)
    QTest.keyClick(dialog.windowHandle(), Qt.Key.Key_Return)


def test_the_menus_of_the_ruler_and_the_diamond(open_window):
    user = open_window(graph_of({"frames": 41}, x=keyed("float", {0: 1.0, 20: 5.0}), y=output("x.value")))
    user.select("x")
    ruler = user.window.timeline.ruler

    def on_ruler(frame):
        return ruler.mapTo(user.window, QPoint(round(ruler.x_of(frame)), ruler.key_height))

    def keys():
        return {key["frame"]: (key["value"], key["ease"]) for key in user.nodes["x"].input_keys["value"]}

    choose_from_menu(user, on_ruler(0), "Hold")
    choose_from_menu(user, on_ruler(0), "Copy")
    user.click(on_ruler(30))
    choose_from_menu(user, on_ruler(35), "Paste")
    assert keys() == {0: (1, "hold"), 20: (5, "linear"), 30: (1, "hold")}
    choose_from_menu(user, on_ruler(0), "Delete")
    user.click(on_ruler(25))
    assert list(keys()) == [20, 30] and user.shown() == [3]
    choose_from_menu(user, named(user.inspector, "Key x"), "Remove All Keys")
    assert not user.nodes["x"].input_keys and user.nodes["x"].input_values == {"value": 3}
    user.keys("Ctrl+Z")
    assert list(keys()) == [20, 30]


def test_a_handle_in_a_group_and_through_reroutes(open_window):
    def group(at, **keys):
        dot = {"type": "reroute", "links": {"value": "at.value"}}
        nodes = in_a_row(at=at, dot=dot, spot=SPOT | {"links": {"at": "dot.value"}}, y=output("spot.y"))
        return {"type": "group", "nodes": nodes, **keys}

    nodes = in_a_row(
        place=typed("vec2", [0.25, 0.5]),
        dot={"type": "reroute", "links": {"value": "place.value"}},
        linked=group(typed("vec2"), links={"at": "dot.value"}),
        animated=group(keyed("vec2", {0: [0.2, 0.2], 2: [0.4, 0.2]})),
    )
    user = open_window(graph_of({"frames": 5}, **nodes))
    user.keys("Ctrl+Right")

    def drag_in(group, start, end):
        """Gives what the graph then computes."""
        user.document.enter("")
        user.settle()
        user.double_click(user.title(group))
        user.select("spot")
        user.settle()
        image = user.viewer.image
        places = (QPointF(*image.to_screen().map(200.0 * x, 100.0 * y)).toPoint() for x, y in (start, end))
        user.drag(*(image.mapTo(user.window, place) for place in places))
        user.settle()
        return user.viewer.shown.data[0, 0, :2] / 255

    assert drag_in("linked", (0.25, 0.5), (0.6, 0.8)) == pytest.approx([0.6, 0.8], abs=0.02)
    assert user.document.root.nodes["place"].input_values["value"] == pytest.approx([0.6, 0.8], abs=0.02)
    user.keys("Ctrl+Z")
    assert user.document.history.undo_label is None

    # The group has no value of its own, so it plays the keys of its Input node.
    assert drag_in("animated", (0.3, 0.2), (0.5, 0.7)) == pytest.approx([0.5, 0.7], abs=0.02)
    keys = user.document.root.nodes["animated"].input_keys["at"]
    np.testing.assert_allclose([key["value"] for key in keys], [[0.2, 0.2], [0.5, 0.7], [0.4, 0.2]], atol=0.02)


def test_a_sweep_and_an_export_take_keys_and_arithmetic(open_window, tmp_path):
    nodes = in_a_row(
        level=keyed("float", {10: 0.4, 14: 0.8}),
        at=keyed("vec2", {10: [0, 0], 14: [1, 0]}),
        spot=SPOT | {"links": {"at": "at.value", "level": "level.value"}},
        y=output("spot.y"),
    )
    user = open_window(graph_of({"start": 10, "frames": 5}, **nodes))
    user.keys("Ctrl+Shift+X")
    export = user.window.findChild(ExportDialog)
    fill(user, export, File=str(tmp_path / "a.png"), Frame="2*6", Width="1920/30")
    user.until(lambda: "Wrote" in export.outcome.text())
    picture = Image.open(tmp_path / "a.png")
    assert picture.size == (64, 32) and picture.getpixel((9, 9))[:3] == pytest.approx([128, 0, 153], abs=1)
    export.close()

    user.activate()
    user.keys("F9")
    sweep = user.window.findChild(SweepDialog)
    assert [row.values.text() for row in sweep.rows.rows] == ["0.2:0.8:5"]
    fill(user, sweep, Frames="8/2", Values="1/5, 2/5:6*0.1:1+1")
    user.until(lambda: "3 of 3 done." in sweep.state.text())
    boxes = [sweep.sheet.visualRect(sweep.sheet.model().index(*divmod(case, 2))) for case in range(3)]
    pixels = user.pixels(sweep.sheet.viewport())
    found = [pixels[box.top() + 40, box.center().x()] for box in boxes]
    np.testing.assert_allclose(found, 255 * np.array([[0.75, 0, level] for level in (0.2, 0.4, 0.6)]), atol=1)
    QTest.mouseClick(sweep.windowHandle(), LEFT, NO_KEYS, sweep.sheet.viewport().mapTo(sweep, boxes[2].center()))
    assert user.nodes["level"].input_values == {"value": 0.6} and user.nodes["at"].input_keys
    assert "keys of level" in user.window.notice.text()
