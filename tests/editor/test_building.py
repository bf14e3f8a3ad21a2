"""The quick ways of building a graph: dropped wires, nodes and files, the user's own library, and layout."""

import itertools

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QEvent, QPoint, QPointF
from PySide6.QtGui import QHelpEvent, QTextDocument
from PySide6.QtWidgets import QApplication, QToolTip

import kernelgraph as kg
from kernelgraph.editor import theme
from kernelgraph.editor.canvas import painting, personal
from kernelgraph.model.editing import edits
from support import DOUBLE, code, graph_of, kernel, output, typed


def result(user, name):
    return kg.Runner(user.document.root).run()[name]


def overlaps(user):
    items = [user.item(name) for name, node in user.nodes.items() if node["type"] != "backdrop"]
    pairs = itertools.combinations(items, 2)
    return [(a.name, b.name) for a, b in pairs if a.sceneBoundingRect().intersects(b.sceneBoundingRect())]


def offered(user):
    assert user.canvas.finder.isVisible()
    return [spec.type for spec in user.canvas.finder.found]


def look_at(user, x, y, zoom=0.6):
    user.canvas.camera = QPointF(x, y), zoom
    user.qtbot.wait(10)


def at(user, x, y):
    return user.canvas.viewport().mapTo(user.window, user.canvas.mapFromScene(QPointF(x, y)))


def middle_of_wire(user, target):
    node, port = target.split(".")
    (wire,) = user.item(node).sockets["in"][port].connected_pipes
    return at(user, *wire.path().pointAtPercent(0.5).toTuple())


def tip(user, point):
    viewport, text = user.canvas.viewport(), QTextDocument()
    point = viewport.mapFrom(user.window, point)
    QApplication.sendEvent(viewport, QHelpEvent(QEvent.Type.ToolTip, point, viewport.mapToGlobal(point)))
    text.setHtml(QToolTip.text())
    QToolTip.hideText()
    return text.toPlainText()


def test_a_photo_filter_is_built_by_dropping_things(open_window, tmp_path):
    pixels = np.zeros((8, 12, 3), np.uint8) + np.uint8([51, 204, 102])
    Image.fromarray(pixels).save(photo := tmp_path / "my photo.PNG")
    user = open_window()
    user.keys("Ctrl+M")
    look_at(user, 500, 200)
    user.drop([tmp_path / "letter.docx"], at(user, 0, 0))
    assert not user.nodes and "cannot read this kind of file" in user.window.notice.text().lower()
    user.drop([photo], at(user, 0, 0))
    assert user.nodes["my_photo"]["type"] == "file.read_image"
    user.until(lambda: user.item("my_photo").picture)
    user.qtbot.wait(20)
    assert (user.pixels(user.canvas) == pixels[0, 0]).all(axis=-1).sum() > 1000
    assert all(words in tip(user, user.port("out", "my_photo.rgb")) for words in ("color3[,]", "12", "0.2", "0.8"))

    user.drag(user.port("out", "my_photo.rgb"), at(user, 560, 40))
    assert {"image.blur", "math.add", "vector.split3"} <= set(offered(user))
    assert {"geometry.normals", "geometry.sphere", "image.gradient_3d", "time"}.isdisjoint(offered(user))
    user.type("output\n")
    assert user.wires() == {"output.value": "my_photo.rgb"}

    user.click(at(user, 250, 300))
    user.keys("Tab")
    user.type("times\n")
    before = user.document.root
    user.drag(user.header("multiply"), middle_of_wire(user, "output.value") - QPoint(30, 20))
    assert user.wires() == {"multiply.a": "my_photo.rgb", "output.value": "multiply.result"} and not overlaps(user)
    user.keys("Ctrl+Z")
    assert user.document.root is before
    user.keys("Ctrl+Shift+Z")

    user.hover(middle_of_wire(user, "output.value"))
    user.keys("Tab")
    user.type("kernel\n")
    assert user.nodes["kernel"]["inputs"] == {"multiply": "color3[,]"} and not overlaps(user)
    assert user.wires()["output.value"] == "kernel.result"

    user.drag(user.port("in", "multiply.b"), at(user, 200, 330))
    assert "geometry.sphere" not in offered(user)
    user.type("input\n")
    user.document.edit("Set", lambda graph: edits.set_value(graph, "input", "value", 0.5))
    assert user.wires()["multiply.b"] == "input.value"
    assert result(user, "output") == pytest.approx(pixels / 510)

    user.wire("input.value", "kernel.+")
    user.wire("my_photo.gray", "kernel.+")
    user.drag(user.port("out", "my_photo.rgba"), user.header("kernel") + QPoint(0, 40))
    inputs = {"multiply": "color3[,]", "input": "float", "gray": "float[,]", "rgba": "color4[,]"}
    assert user.nodes["kernel"]["inputs"] == inputs and user.wires()["kernel.gray"] == "my_photo.gray"
    user.wire("kernel.result", "kernel.+")
    assert user.nodes["kernel"]["inputs"] == inputs and "cycle" in user.window.notice.text()
    user.keys("Ctrl+Z")
    assert "rgba" not in user.nodes["kernel"]["inputs"] and "kernel.rgba" not in user.wires()

    user.select("multiply", "kernel")
    user.keys("Ctrl+D")
    assert user.document.selection == ["multiply2", "kernel2"]
    assert user.wires()["multiply2.a"] == "my_photo.rgb" and user.wires()["kernel2.multiply"] == "multiply2.result"
    user.click(at(user, -60, -60))
    user.keys("L")
    assert not overlaps(user)
    for target, source in user.wires().items():
        assert user.port("out", source).x() < user.port("in", target).x()

    user.select("multiply", "kernel")
    user.keys("Ctrl+Del")
    assert user.wires()["output.value"] == "my_photo.rgb"

    np.save(tmp_path / "2d.npy", [[1.0]])
    np.savez(tmp_path / "parts.npz", a=[1])
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    (tmp_path / "shape.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    files = [tmp_path / name for name in ("2d.npy", "parts.npz", "table.csv", "shape.obj")]
    user.drop(files, user.header("my_photo"))
    assert user.document.selection == ["_2d", "parts", "table", "shape"] and not overlaps(user)
    assert not any(user.session.status(name).error for name in user.document.selection)


def test_the_node_that_makes_a_nan_is_marked(open_window):
    user = open_window(
        graph_of(
            x=typed("float[]", [4, -1]),
            root={"type": "math.sqrt", "links": {"x": "x.value"}},
            after=kernel(DOUBLE, links={"x": "root.result"}),
        )
    )

    def warning_pixels():
        return (user.pixels(user.canvas) == theme.color("warning").getRgb()[:3]).all(axis=-1).sum()

    user.until(lambda: user.item("after").thumbnail and user.item("root").is_marked)
    assert [name for name in user.nodes if user.item(name).is_marked] == ["root"] and warning_pixels() > 500
    assert "1 NaN" in tip(user, user.header("after")) and "start here" in tip(user, user.header("root"))
    user.document.edit("Mend", lambda graph: edits.set_value(graph, "x", "value", [4, 1]))
    user.until(lambda: not user.item("root").is_marked)
    assert warning_pixels() < 100


def test_a_feedback_node_is_bypassed_and_playback_repaints_only_what_moves(open_window, monkeypatch):
    state = {"type": "feedback", "links": {"initial": "x.value", "next": "k.y"}}
    nodes = {"x": typed("float[]", [1]), "state": state, "k": kernel(DOUBLE, links={"x": "state.value"})}
    user = open_window(graph_of(**nodes, y=output("k.y"), still=typed("float", 1) | {"position": [2000, -300]}))
    user.keys("Ctrl+M")
    user.canvas.frame_all()
    user.settle()
    painted = []
    monkeypatch.setattr(painting, "paint", lambda node, painter: painted.append(node.name))
    user.keys("Space")
    user.until(lambda: user.session.frame > 20 and "k" in painted)
    assert "still" not in painted
    user.keys("Space")
    user.select("state")
    user.keys("B")
    assert user.item("state").is_bypassed and kg.Runner(user.document.root).run(frames=3)["y"] == [2]


def test_my_library_keeps_a_node_whole_and_its_trust_straight(open_window, tmp_path):
    marker = tmp_path / "ran"
    shared = f"open({str(marker)!r}, 'w').close()\nGAIN = 3.0"
    (tmp_path / "k.py").write_text(code("outputs.y[0] = GAIN * inputs.x[0]"))
    part = kernel("", code=None, code_file=str(tmp_path / "k.py"), links={"x": "x.value"})
    original = graph_of({"code": shared}, x=typed("float[]", [1]), k=part)
    user = open_window()

    def keep(title, is_trusted):
        user.document.open(original, trusted=is_trusted)
        user.settle()
        user.select("k")
        buttons = []

        def fill(dialog):
            user.type(title)
            user.keys("Tab")
            user.type("Makes it threefold")
            buttons.append(dialog.buttons.button(dialog.buttons.StandardButton.Save).text())
            user.keys("Return")

        user.in_dialog(fill)
        user.keys("Ctrl+Shift+K")
        user.activate()
        return buttons

    def use(search):
        user.document.open(graph_of(x=typed("float[]", [5])), trusted=True)
        user.settle()
        marker.unlink(missing_ok=True)
        user.drag(user.port("out", "x.value"), user.port("out", "x.value") + QPoint(150, 0))
        user.type(f"{search}\n")
        user.settle()
        assert bool(user.session.status(user.document.node)) if user.document.trusted else not marker.exists()
        return user.document.trusted

    assert keep("Theirs", is_trusted=False) == ["Save"] and keep("Mine", is_trusted=True) == ["Save"]
    assert not use("theirs")
    (tmp_path / "k.py").rename(tmp_path / "gone.py")
    assert use("threefold") and user.wires() == {"mine.x": "x.value"} and result(user, "mine.y") == [15]

    file = personal.file_for("Mine")
    file.write_text(file.read_text().replace("3.0", "4.0"))
    assert not use("mine")
    (tmp_path / "gone.py").rename(tmp_path / "k.py")
    assert keep("mine", is_trusted=True) == ["Replace"] and use("mine")

    (personal.folder() / "torn.kgraph").write_text("format = ")
    user.keys("Tab")
    user.type("torn\n")
    assert "not valid TOML" in user.window.notice.text() and list(user.nodes) == ["x", "mine"]

    graph_of(x=typed("float[]", [1]), y=output("x.value")).save(tmp_path / "stranger.kgraph")
    user.drop([tmp_path / "stranger.kgraph"], user.on_canvas(0.1, 0.1))
    assert user.nodes["stranger"]["type"] == "group" and not user.document.trusted
