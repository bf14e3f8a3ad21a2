"""Reroutes, the Switch node, presets and the simulation loop, by mouse and keys."""

from PySide6.QtCore import QPoint, QPointF, QRectF

import kernelgraph as kg
from kernelgraph.editor.status import failures
from kernelgraph.model.layout.faces import DOT
from support import graph_of, kernel, output, typed


def placed(**nodes):
    """Each node is given with its column and its row."""
    return graph_of(**{name: node | {"position": [330 * x, 190 * y]} for name, (x, y, node) in nodes.items()})


def times(link, b):
    return {"type": "math.multiply", "links": {"a": link}, "values": {"b": b}}


def wire_to(user, target):
    node, port = target.split(".")
    (wire,) = user.item(node).sockets["in"][port].connected_pipes
    return wire


def on_screen(user, point):
    return user.canvas.viewport().mapTo(user.window, user.canvas.mapFromScene(point))


def saved_result(user, **options):
    return kg.Runner(kg.loads(user.document.root.dumps())).run(**options)["y"].tolist()


def test_reroutes_are_added_moved_branched_and_deleted(open_window):
    nodes = {"x": (0, 0, typed("float[]", [1, 2])), "k": (1, 0, times("x.value", 2.0)), "y": (2, 0, output("k.result"))}
    user = open_window(placed(**nodes, other=(1, 1, {"type": "math.negate"})))
    user.double_click(on_screen(user, wire_to(user, "k.a").path().pointAtPercent(0.5)))
    assert user.wires() == {"k.a": "reroute.value", "reroute.value": "x.value", "y.value": "k.result"}
    assert user.item("reroute").size == DOT and user.document.history.undo_label == "Add Reroute"

    before = user.nodes["reroute"].position
    user.drag(start := user.header("reroute"), start + QPoint(0, 60))
    assert user.nodes["reroute"].position[1] > before[1] + 50 and user.shown() == [1, 2]
    user.wire("reroute.value", "other.x")
    user.hover(on_screen(user, wire_to(user, "y.value").path().pointAtPercent(0.5)))
    user.keys("R")
    assert user.wires()["other.x"] == "reroute.value" and user.wires()["y.value"] == "reroute2.value"
    assert saved_result(user) == [2, 4]

    user.select("reroute", "reroute2")
    user.keys("Del")
    assert user.wires() == {"k.a": "x.value", "other.x": "x.value", "y.value": "k.result"}
    user.keys("Ctrl+Z")
    assert len(user.wires()) == 5


def test_a_switch_grows_and_shows_its_choice_and_an_unlinked_node_is_not_a_failure(open_window):
    branches = {"two": (1, 0, times("x.value", 2.0)), "three": (1, 1, times("x.value", 3.0))}
    user = open_window(placed(x=(0, 0, typed("float[]", [1, 2])), **branches, y=(3, 0, {"type": "output"})))
    user.keys("Ctrl+M")
    user.add("switch", 0.62, 0.5)
    user.until(lambda: user.item("switch").state.text == "needs a link to in0")
    assert user.item("switch").state.is_unfinished and not failures(user.session)

    user.wire("two.result", "switch.in0")
    user.wire("three.result", "switch.in1")
    user.wire("switch.value", "y.value")
    assert list(user.item("switch").sockets["in"]) == ["index", "in0", "in1", "in2"]
    user.keys("Ctrl+M")
    user.canvas.frame_all()
    user.select("switch")
    assert user.shown() == [2, 4]
    user.until(lambda: user.item("three").state.text == "not chosen")
    user.select("three")
    assert user.shown() == [3, 6]

    user.select("switch")
    user.fill(user.inspector.values.controls["index"].findChild(type(user.inspector.name)), "1")
    assert user.shown() == saved_result(user) == [3, 6]
    user.until(lambda: user.item("switch").state.passes == (("value", "in1"),))


def test_presets_are_saved_chosen_and_deleted(open_window):
    user = open_window(
        placed(x=(0, 0, typed("float", 1.0)), k=(1, 0, times("x.value", 2.0)), y=(2, 0, output("k.result")))
    )
    row, field = user.inspector.presets, type(user.inspector.name)

    def set_value(name, text):
        user.fill(user.inspector.values.controls[name].findChild(field), text)

    user.fill(row.name, "calm")
    set_value("x", "5")
    assert row.menu.currentText() == "—"
    user.select("k")
    set_value("b", "7")
    user.fill(row.name, "very strong")
    user.choose(row.menu, "calm")
    assert user.shown() == [10]
    user.choose(row.menu, "very strong")
    assert user.shown() == [35]

    user.click(user.on_canvas(0.5, 0.95))
    user.choose(row.menu, "calm")
    assert saved_result(user) == 2 and user.document.history.undo_label == "Apply Preset"
    user.click(row.delete)
    assert "calm" not in user.document.root.dumps() and user.nodes["k"]["presets"] == {"very strong": {"b": 7.0}}
    user.canvas.setFocus()
    user.keys("Ctrl+Z", "Ctrl+Z")
    assert saved_result(user) == 35


def test_one_command_makes_a_simulation_and_no_wire_is_hidden_after_layout(open_window):
    ports = dict.fromkeys("xv", "float[]")
    body = "i = wp.tid()\noutputs.v[i] = inputs.v[i] + 1.0\noutputs.x[i] = inputs.x[i] + inputs.v[i]"
    fall = kernel(body, inputs=ports, outputs=ports, links=dict.fromkeys(ports, "start.value"))
    user = open_window(placed(start=(0, 0, typed("float[]", [0])), fall=(1, 0, fall), y=(2, 0, output("fall.x"))))
    user.select("fall")
    user.keys("Ctrl+Alt+G")
    assert user.document.selection == ["simulation"] and user.wires()["x_state.next"] == "simulation.x"
    user.fill(user.inspector.values.controls["substeps"].findChild(type(user.inspector.name)), "2")
    user.session.seek(2)
    assert user.shown() == saved_result(user, frames=3) == [sum(range(6))]

    user.canvas.setFocus()
    user.keys("L")
    user.until(lambda: not user.canvas.routes.is_busy)
    bodies = [QRectF(item.x() + 2, item.y(), item.width - 4, item.height) for item in user.canvas.all_nodes()]
    points = [wire.path().pointAtPercent(k / 200) for wire in user.canvas.all_pipes() for k in range(201)]
    assert not any(body.contains(QPointF(point)) for body in bodies for point in points)
