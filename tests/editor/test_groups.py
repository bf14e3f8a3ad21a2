"""Working with groups, and inside them."""

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QLineEdit

import kernelgraph as kg
from driver import named
from kernelgraph.editor.files import storage
from kernelgraph.model.editing import edits
from support import CRASH, DOUBLE, code, graph_of, kernel, output, typed

SCALE = kernel(
    "i = wp.tid()\noutputs.x[i] = inputs.gain * inputs.x[i]",
    inputs={"x": "float[]", "gain": "float"},
    outputs={"x": "float[]"},
    values={"gain": 2.0},
)


def around(node, **keys):
    """A group of one kernel, `k`, from `x` to `y`."""
    nodes = {"x": typed("float[]", [1]), "k": node | {"links": {"x": "x.value"}}, "y": output("k.y")}
    return {"type": "group", "nodes": nodes} | keys


def test_a_group_is_made_repeated_edited_inside_and_unmade(open_window):
    user = open_window(graph_of(x=typed("float[]", [1]), k=SCALE | {"links": {"x": "x.value"}}, y=output("k.x")))
    user.click(user.viewer.pin)
    user.select("k")
    user.keys("Ctrl+G")
    assert user.wires() == {"group.x": "x.value", "y.value": "group.x"} and user.shown() == [2]
    user.fill(user.inspector.group.repeat, "3")
    assert user.shown() == [8] and user.item("group").state.text == "3 repeats"

    user.double_click(user.title("group"))
    assert [crumb.text() for crumb in user.window.breadcrumb.crumbs] == ["Graph", "group"]
    assert user.wires() == {"k.x": "x.value", "x_out.value": "k.x"} and user.item("k").state.is_current
    user.select("k")
    user.click(named(user.inspector, "Expose on the group"))
    user.click(user.code.editor)
    user.keys("Ctrl+End", "Left")
    user.type(" + 1.0")
    assert user.shown() == [15] and user.viewer.title.text() == "y"
    user.select("gain")
    user.fill(user.inspector.values.controls["on the group"].findChild(QLineEdit), "3")
    user.fill(user.inspector.name, "rate")
    assert user.shown() == [40] and user.document.root.nodes["group"]["values"] == {"rate": 3}

    user.select("k")
    user.keys("Ctrl+C", "Ctrl+V", "Alt+Up")
    assert user.document.selection == ["group"] and not user.window.breadcrumb.isVisible()
    assert "k2" in user.nodes["group"]["nodes"]
    user.keys("Ctrl+Z")
    assert user.document.group == "group" and "k2" not in user.nodes

    user.click(user.window.breadcrumb.crumbs[0])
    user.keys("Ctrl+Shift+G")
    assert "repeated" in user.window.notice.text()
    user.fill(user.inspector.group.repeat, "")
    user.select("group")
    user.keys("Ctrl+Shift+G")
    assert user.wires() == {"k.x": "x.value", "k.gain": "rate.value", "y.value": "k.x"} and user.shown() == [4]


def test_until_and_the_loop_node(open_window):
    nodes = {
        "n": typed("int", 9),
        "loop": {"type": "loop"},
        "late": {"type": "math.greater", "links": {"a": "loop.index"}, "values": {"b": 3}},
        "index": output("loop.index"),
        "done": output("late.result"),
    }
    user = open_window(graph_of(g={"type": "group", "repeat": "n", "nodes": nodes}, y=output("g.index")))
    assert user.shown() == [8]
    user.click(user.viewer.pin)
    user.document.enter("g")
    user.choose(user.inspector.group.until, "done")
    assert user.shown() == [4] and user.document.root.nodes["g"]["until"] == "done"


def test_an_error_or_a_crash_inside_shows_on_the_group_and_leads_to_the_node(open_window):
    inner = around(kernel("outputs.y[0] = inputs.x[5]"))
    user = open_window(graph_of(g={"type": "group", "nodes": {"h": inner, "y": output("h.y")}}, y=output("g.y")))
    user.select("g")
    assert user.item("g").state.failed and "g.h.k" in user.window.health.text()
    user.click(user.inspector.buttons["error"])
    assert (user.document.group, user.document.node, user.code.editor.error_line) == ("g.h", "k", 3)

    user.document.edit("Crash", lambda graph: edits.set_keys(graph, "k", code=CRASH["code"]))
    user.settle()
    user.drag(user.header("k"), user.header("k") + QPoint(0, 30))
    assert "crashed" in user.item("k").state.text and user.item("x").state.is_current
    user.document.edit("Mend", lambda graph: edits.set_keys(graph, "k", code=code(DOUBLE)))
    assert user.shown() == [2] and user.viewer.title.text() == "g.h.k"


def test_a_group_that_is_repeated_for_ever_can_be_stopped(open_window):
    nodes = {"x": typed("int", 1), "y": output("x.value") | {"name": "x"}}
    user = open_window(graph_of(g={"type": "group", "nodes": nodes}))
    user.select("g")
    user.fill(user.inspector.group.repeat, "2000000000")
    user.until(user.window.commands["stop"].isEnabled)
    user.keys("Ctrl+.", "Ctrl+Z")
    assert user.shown() == [1]


def test_a_linked_group_needs_trust_follows_its_file_and_can_be_copied(open_window, tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "my part.kgraph"
    body = graph_of({"code": f"open({str(marker)!r}, 'w').close()"}, **around(kernel(DOUBLE))["nodes"])
    body.save(path)
    user = open_window()
    user.choose_file(path)
    user.keys("Ctrl+L")
    user.activate()
    user.keys("Return")
    user.settle()
    assert user.document.group == "my_part" and user.window.trust_bar.isVisible() and not marker.exists()
    user.click(user.window.trust_button)
    assert user.shown() == [2] and marker.exists()

    before = user.document.root
    user.select("k")
    user.keys("Del", "B", "Tab")
    user.drag(user.header("k"), user.header("k") + QPoint(0, 30))
    user.drag(user.port("in", "k.x"), user.on_canvas(0.5, 0.05))
    assert user.document.root is before and user.code.editor.isReadOnly() and len(user.wires()) == 2
    assert "editable copy" in user.window.notice.text()

    edits.rename_node(edits.set_value(body, "x", "value", [5]), "x", "u").save(path)
    user.until(lambda: "u" in user.nodes)
    assert user.shown() == [10]
    user.click(user.window.breadcrumb.embed_button)
    path.unlink()
    assert user.shown() == [10] and not user.code.editor.isReadOnly() and "open(" in user.code.editor.code()


def test_a_library_group_opens_read_only_and_its_copy_gives_the_same(open_window):
    user = open_window(graph_of(g={"type": "sim.waves", "values": {"rows": 8, "columns": 8}}))
    user.select("g")
    before = user.shown()
    user.keys("Return")
    assert "library" in user.window.breadcrumb.read_only.text() and user.inspector.values.controls["rows"].isEnabled()
    user.keys("Ctrl+Shift+E")
    assert user.shown() == before and not user.document.read_only and not user.window.commands["error"].isEnabled()


@pytest.mark.parametrize("home", ["graph", "embedded", "linked"])
def test_nothing_in_a_strangers_graph_runs_or_writes(open_window, tmp_path, home):
    marker, written = tmp_path / "ran", tmp_path / "written.npy"
    script = f"open({str(marker)!r}, 'w').close()\ndef compute(inputs, outputs):\n    outputs.y = [1]"
    nodes = {
        "p": {"type": "python", "outputs": {"y": "float[]"}, "code": script},
        "w": {"type": "file.write_array", "links": {"array": "p.y"}, "values": {"path": str(written)}},
    }
    graph_of(**nodes).save(tmp_path / "part.kgraph")
    storage.trust(graph_of(**nodes).dumps(), tmp_path / "part.kgraph")
    group = {"type": "group"} | ({"nodes": nodes} if home == "embedded" else {"file": "part.kgraph"})
    graph_of(**nodes if home == "graph" else {"g": group}).save(tmp_path / "g.kgraph")
    user = open_window()
    user.window.files.show(kg.load(tmp_path / "g.kgraph"))
    user.keys("Ctrl+A", "Return", "Ctrl+Return", "Ctrl+E", "Space", "Ctrl+Shift+E", "Ctrl+A", "Ctrl+G")
    user.session.write()
    user.settle()
    assert not marker.exists()
    user.click(user.window.trust_button)
    user.settle()
    assert marker.exists() and not written.exists()
