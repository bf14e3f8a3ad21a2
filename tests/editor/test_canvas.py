import gc

import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtWidgets import QApplication

from kernelgraph.editor import theme
from kernelgraph.model.types import FLOAT
from support import DOUBLE, graph_of, kernel, output, typed


@pytest.fixture
def user(open_window):
    return open_window(
        graph_of(
            x={"type": "input", "data": "float[]", "values": {"value": [1, 2]}},
            clock={"type": "time"},
            a=kernel(DOUBLE, links={"x": "x.value"}),
            b=kernel(DOUBLE, links={"x": "a.y"}),
            result=output("b.y"),
        )
    )


def test_wires_are_made_moved_refused_and_removed(user):
    before = user.wires()
    assert {pipe.color for pipe in user.canvas.all_pipes()} == {theme.type_color(FLOAT).getRgb()}
    for source, target, words in (
        ("clock.frame", "a.x", "takes float[], but clock.frame gives int"),
        ("b.y", "a.x", "cycle"),
    ):
        user.wire(source, target)
        assert user.wires() == before and words in user.window.notice.text()
    user.drag(user.port("in", "b.x"), user.on_canvas(0.5, 0.05), lambda: user.keys("Esc"))
    assert user.wires() == before and user.document.history.undo_label is None

    user.drag(user.port("in", "b.x"), user.port("in", "result.value"))
    assert user.wires() == {"a.x": "x.value", "result.value": "a.y"}
    user.drag(user.port("in", "a.x"), user.on_canvas(0.5, 0.05))
    assert user.wires() == {"result.value": "a.y"}
    user.keys("Ctrl+Z", "Ctrl+Z")
    assert user.wires() == before


def test_moving_and_renaming_run_nothing_and_can_be_undone(user):
    launches, place = user.session.launches, user.item("a").xy_pos
    user.drag(user.header("a"), user.header("a") + QPoint(10, 60))
    assert user.nodes["a"]["position"][1] > place[1]
    for name, expected in (("b", "a"), ("first", "first")):
        user.double_click(user.title("a"))
        user.keys("Ctrl+A")
        user.type(f"{name}\n")
        assert user.item(expected).name == expected and not user.item(expected).text_item.isVisible()
    user.settle()
    assert user.wires()["b.x"] == "first.y" and user.session.launches == launches
    user.keys("Ctrl+Z", "Ctrl+Z")
    assert user.item("a").xy_pos == place and not user.window.isWindowModified()
    user.keys("Ctrl+Shift+Z")
    assert user.item("a").xy_pos == user.nodes["a"]["position"]


def test_copy_paste_and_delete_within_and_between_windows(user, open_window):
    user.click(user.header("a"))
    user.click(user.header("b"), Qt.KeyboardModifier.ShiftModifier)
    user.keys("Ctrl+C", "Del")
    assert list(user.nodes) == ["x", "clock", "result"] and user.wires() == {}
    user.keys("Ctrl+Z", "Ctrl+V")
    assert user.document.selection == ["a2", "b2"] and user.wires()["b2.x"] == "a2.y"

    other = open_window()
    other.keys("Ctrl+V")
    assert other.wires() == {"b.x": "a.y"} and other.document.trusted
    assert all(other.nodes["a"][key] == user.nodes["a"][key] for key in ("inputs", "outputs", "code"))

    QApplication.clipboard().setText("not a graph")
    other.keys("Ctrl+V")
    assert len(other.nodes) == 2 and "no nodes" in other.window.notice.text()


def test_a_rubber_band_selects_and_a_double_click_adds(user):
    user.drag(user.on_canvas(0.01, 0.02), user.on_canvas(0.99, 0.98))
    assert user.document.selection == list(user.nodes)
    user.double_click(user.on_canvas(0.9, 0.1))
    user.type("k(\n")
    user.keys("Ctrl+A")
    user.type("state\n")
    assert user.document.selection == ["feedback"]


def test_an_unknown_node_keeps_its_wires(open_window):
    unknown = {"type": "other.thing", "links": {"in": "clock.time"}}
    user = open_window(graph_of(clock={"type": "time"}, odd=unknown, result=output("odd.out")))
    assert user.wires() == {"odd.in": "clock.time", "result.value": "odd.out"}
    assert "node pack" in user.item("odd").state.text


def test_a_note_is_typed_in_and_resized(open_window):
    user = open_window(graph_of(clock={"type": "time", "position": [0, 0]}))
    user.click(user.on_canvas(0.05, 0.05))
    user.keys("N")
    user.type("<b>Bn f</b>\n")
    QApplication.clipboard().setText("more")
    user.keys("Ctrl+V", "Esc")
    assert user.nodes["note"]["text"] == "<b>Bn f</b>\nmore" and list(user.nodes) == ["clock", "note"]
    place = user.nodes["note"]["position"]
    user.drag(user.corner("note"), user.corner("note") + QPoint(-50, 40))
    assert user.nodes["note"]["size"] == pytest.approx([170, 120], abs=2) and user.nodes["note"]["position"] == place
    user.double_click(user.header("note"))
    user.type("Other")
    user.click(user.header("clock"))
    assert user.nodes["note"]["text"] == "Other"
    user.keys("Ctrl+Z", "Ctrl+Z")
    assert user.item("note").text_item.toPlainText().endswith("more") and user.item("note").size == (220, 80)


def test_a_backdrop_carries_the_nodes_on_it(user):
    before = {name: user.item(name).xy_pos for name in user.nodes}
    user.select("a", "b")
    user.keys("Ctrl+B")
    user.type("Steps\n")
    user.drag(user.header("backdrop"), user.header("backdrop") + QPoint(0, 30))
    moved = {name: user.item(name).xy_pos[1] - y for name, (_, y) in before.items()}
    assert moved["a"] == moved["b"] > 0 and moved["x"] == moved["result"] == 0
    assert user.nodes["backdrop"]["text"] == "Steps" and user.nodes["a"]["position"] == user.item("a").xy_pos
    user.keys("Ctrl+Z")
    assert before == {name: user.item(name).xy_pos for name in before}
    user.drag(user.port("in", "b.x"), user.on_canvas(0.5, 0.02))
    assert "b.x" not in user.wires()


def test_annotations_with_bad_keys_are_drawn(open_window):
    bad = {"text": 3, "size": [1e300, -1], "color": "red", "links": {"a": "clock.time"}, "values": {"a": 1}}
    user = open_window(graph_of(n={"type": "note"} | bad, b={"type": "backdrop"} | bad, clock={"type": "time"}))
    for name in "nb":
        user.document.select([name])
        assert user.pixels(user.canvas).std() > 0 and "belongs on" in user.inspector.error.text()
    assert user.item("b").width == 20_000 and not user.canvas.all_pipes()


def test_items_that_were_typed_in_can_go(open_window):
    user = open_window(graph_of(x=typed("float", 1.0), note={"type": "note", "text": "Hello"}))
    user.window.files.may_drop = lambda: True
    user.select("x")
    user.keys("F2", "Return", "Ctrl+N")
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    user.add("parameter", 0.5)
    assert [spec.title for spec in user.canvas.finder.found[:2]] == ["Parameter", "Input"]
    assert len(user.canvas.all_nodes()) == 1
