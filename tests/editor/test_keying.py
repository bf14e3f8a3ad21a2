"""Keys in the inspector, on the timeline and in the curve editor, with the mouse and the keyboard."""

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit, QSlider

import kernelgraph as kg
from driver import LEFT, NO_KEYS, named
from kernelgraph.editor import theme
from kernelgraph.editor.inspector.typed import read_value
from kernelgraph.editor.timeline.curve_editor import CurveEditor
from support import drift, drifted, graph_of, output, typed

SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def keys_of(user, name="x"):
    return {key["frame"]: key["value"] for key in user.nodes[name].input_keys.get("value", [])}


def on_ruler(user, frame, is_key=True):
    ruler = user.window.timeline.ruler
    return ruler.mapTo(user.window, QPoint(round(ruler.x_of(frame)), ruler.key_height if is_key else 2))


def drag(user, start, end, modifiers=NO_KEYS, button=LEFT):
    """The driver's moves carry no modifiers."""
    window, steps = user.window.windowHandle(), [start + (end - start) * k / 3 for k in (1, 2, 3)]
    user.hover(start)
    QTest.mousePress(window, button, modifiers, start)
    for point in steps:
        QTest.mouseEvent(QTest.MouseAction.MouseMove, window, Qt.MouseButton.NoButton, modifiers, point)
    QTest.mouseRelease(window, button, modifiers, end)
    user.qtbot.wait(2 * user.pause)


def test_values_are_keyed_in_the_inspector_and_keys_are_edited_on_the_ruler(open_window, tmp_path):
    user = open_window(graph_of({"frames": 41}, x=typed("float", 1.0), v=typed("vec3"), y=output("x.value")))
    history, timeline = user.document.history, user.window.timeline
    user.select("x")
    row, diamond = user.inspector.values.controls["value"], named(user.inspector, "Key x")
    field, slider = row.findChild(QLineEdit), row.findChild(QSlider)

    def ground():
        return f"#{bytes(user.pixels(field)[4, -6]).hex()}"

    assert ground() == theme.COLORS["deep"] and 0 < slider.value() < slider.maximum()
    user.click(diamond)
    assert keys_of(user) == {0: 1} and ground() == theme.COLORS["warning_ground"]
    user.fill(timeline.frame, "2*10")
    assert ground() == "#22402b"
    user.fill(field, "(pi - pi) + 10/2")
    user.click(on_ruler(user, 10, is_key=False))
    assert keys_of(user) == {0: 1, 20: 5} and field.text() == "3.0" and user.shown() == [3]
    user.hover(user.point(slider, 0) - QPoint(70, 0))  # its caption
    user.keys("I")
    assert keys_of(user) == {0: 1, 10: 3, 20: 5}
    user.click(diamond)
    assert keys_of(user) == {0: 1, 20: 5}
    user.keys("Ctrl+Z", "Ctrl+Up")
    assert user.shown() == [5] and user.session.frame == 20

    def step(act, expected):
        """Which must be one step to undo."""
        before = history.graph
        act()
        assert keys_of(user) == expected
        user.keys("Ctrl+Z")
        assert history.graph is before
        user.keys("Ctrl+Shift+Z")

    step(lambda: drag(user, on_ruler(user, 0), on_ruler(user, 30)), {10: 3, 20: 5, 30: 1})  # over the other two
    step(lambda: drag(user, on_ruler(user, 20), on_ruler(user, 5), CONTROL), {5: 5, 10: 3, 20: 5, 30: 1})
    drag(user, on_ruler(user, 2), on_ruler(user, 12), SHIFT)
    user.keys("Ctrl+C", "End")
    step(lambda: user.keys("Ctrl+V"), {5: 5, 10: 3, 20: 5, 30: 1, 40: 5, 45: 3})
    user.click(on_ruler(user, 20))
    user.click(on_ruler(user, 30), SHIFT)
    step(lambda: user.keys("Del"), {5: 5, 10: 3, 40: 5, 45: 3})
    assert user.session.frame == 20 and set(user.nodes) == {"x", "v", "y"}
    user.document.save(tmp_path / "g.kgraph")
    assert user.shown() == [kg.Runner(kg.load(tmp_path / "g.kgraph")).run(21)["y"]]

    # A vector has one key for all its numbers, and the ruler shows only the selected node's.
    user.select("v")
    assert not user.window.keyframes.frames()
    user.click(named(user.inspector, "Y"))
    user.keys("Ctrl+A")
    user.type("2i")
    assert keys_of(user, "v") == {20: [0, 2, 0]}


def test_the_curve_editor_changes_values_and_easing(open_window):
    keys = [{"frame": 0, "value": [0.0, 1.0]}, {"frame": 20, "value": [4.0, 2.0]}]
    x = {"type": "input", "data": "vec2", "max": 5.0, "keys": {"value": keys}}
    user = open_window(graph_of({"frames": 41}, x=x, y=output("x.value")))
    user.keys("Ctrl+9")
    editor, history = user.window.findChild(CurveEditor), user.document.history
    assert [editor.rows.item(k).text() for k in range(editor.rows.count())] == ["x X", "x Y"]

    def at(frame, number):
        return editor.plot.viewport().mapTo(user.window, editor.plot.pixel_of(frame, number))

    before = history.graph
    drag(user, at(20, 4), at(30, 3))
    assert keys_of(user) == {0: [0, 1], 30: pytest.approx([3, 2], abs=0.05)}
    user.keys("Ctrl+Z")
    assert history.graph is before
    drag(user, at(20, 4), at(21, 4) - QPoint(0, 150), SHIFT)
    assert keys_of(user)[20] == [5, 2]  # straight up, and no further than its limit
    user.fill(editor.value, "2^2")
    user.fill(editor.frame, "8")
    assert keys_of(user) == {0: [0, 1], 8: [4, 2]}

    user.session.seek(2)
    assert user.shown() == [4 * 0.15625, 1.15625]
    drag(user, at(3, 1.3), at(-0.6, -0.3))  # a box round the first key
    for ease, expected in (("linear", [1, 1.25]), ("hold", [0, 1])):
        user.choose(editor.ease, ease)
        assert user.shown() == expected
    user.double_click(at(30, 2))
    assert keys_of(user) == {0: [0, 1], 8: [4, 2], 30: [4, 2]}
    user.keys("Del")
    assert list(keys_of(user)) == [0, 8]
    user.keys("Ctrl+9")
    user.until(lambda: not user.window.findChild(CurveEditor))
    user.keys("Ctrl+Z", "Ctrl+Right")
    assert list(keys_of(user)) == [0, 8, 30]


def test_a_range_that_begins_at_1001_is_saved_and_the_ruler_zooms(open_window, tmp_path):
    user = open_window(drift({"frames": 41}))
    timeline, ruler = user.window.timeline, user.window.timeline.ruler
    user.fill(timeline.start, "1001")
    user.fill(timeline.end, "1001+4")
    user.document.save(tmp_path / "g.kgraph")
    user.document.open(kg.load(tmp_path / "g.kgraph"), trusted=True)
    assert user.document.root.data["graph"] == {"start": 1001, "frames": 5} and ruler.span == (1001, 1005)
    assert user.shown() == [1002] and user.session.frame == 1001
    user.keys("Ctrl+Left", "Ctrl+Right")
    assert user.shown() == [drifted([0] * 1001 + [1, 1])] and user.session.frame == 1002

    user.fill(timeline.end, "1101")
    place = QPointF(on_ruler(user, 1051))
    wheel = QPoint(), QPoint(0, 360), Qt.MouseButton.NoButton, NO_KEYS, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(user.window.windowHandle(), QWheelEvent(place, user.window.mapToGlobal(place), *wheel))
    assert ruler.span == pytest.approx((1051 - 25.6, 1051 + 25.6), abs=0.2)
    drag(user, on_ruler(user, 1060), on_ruler(user, 1050), button=Qt.MouseButton.MiddleButton)
    assert ruler.span == pytest.approx((1061 - 25.6, 1061 + 25.6), abs=0.3)
    user.click(on_ruler(user, 1080))
    user.keys("F")
    assert ruler.span == (1001, 1101) and user.shown() == [kg.Runner(user.document.root).run(80)["result"]]


def test_a_field_takes_arithmetic():
    typed = {"30*2": 60, "60/2": 30, "0.1*3": 0.3, "2.0*2": 4.0, "-2^2": -4, "1/3": 1 / 3, "degrees(pi)": 180}
    for text, value in (typed | {"1+1, sqrt(9)": [2, 3], "[[1/2], [.5]]": [[0.5], [0.5]]}).items():
        assert repr(read_value(text)) == repr(value)
    for text in (
        "0,5",
        "2*",
        "x",
        "[1]*3",
        "1/0",
        "9**9**9",
        "(-1)^.5",
        "1e308*10",
        "__import__('os')",
        "-" * 900 + "x",
    ):
        with pytest.raises(kg.Error, match="number"):
            read_value(text)
