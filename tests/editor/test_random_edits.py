"""After any run of edits, undos and redos, the canvas, the model, the saved file and a fresh run all agree."""

import contextlib
import random
from collections import Counter
from functools import partial

import numpy as np
from PySide6.QtCore import QPoint

import kernelgraph as kg
from kernelgraph.model.editing import animation, attributes, edits, inside
from kernelgraph.model.wiring import Wiring
from sampling import LONG_RUN
from support import graph_of, kernel, output, typed

STEPS, FRAMES = 500 if LONG_RUN else 200, 9
SCALE = kernel(
    "i = wp.tid()\noutputs.y[i] = inputs.gain * inputs.x[i]",
    inputs={"x": {"type": "float[]", "optional": True}, "gain": "float"},
    values={"gain": 2.0},
)
STEP = kernel("outputs.x[wp.tid()] += 1.0", inputs={"x": "float[]"}, outputs={"x": "float[]"}, links={"x": "x.value"})
SPOT = {
    "type": "python",
    "inputs": {"at": {"type": "vec2", "handle": "point", "min": 0.1, "max": 0.9}},
    "outputs": {"y": "float[,]"},
    "code": "def compute(inputs, outputs):\n    outputs.y = np.outer(inputs.at, [1, 2, 3])",
}


class Monkey:
    """Each method is one thing that a user does, by mouse and keys unless it would be done in the inspector."""

    def __init__(self, user, seed):
        self.user, self.document, self.random = user, user.document, random.Random(seed)

    def pick(self, *types):
        names = [name for name, node in self.user.nodes.items() if not types or node["type"] in types]
        return self.random.choice(names) if names else None

    def choose(self, *types):
        name = self.pick(*types)
        self.document.select([name] if name else [])
        return name

    def socket(self, side):
        ports = [f"{name}.{port}" for name in self.user.nodes for port in self.user.item(name).sockets[side]]
        return self.random.choice(ports) if ports else None

    def show(self, name):
        self.user.canvas.camera = self.user.item(name).sceneBoundingRect().center(), 0.5

    def add(self):
        self.user.hover(self.user.on_canvas(self.random.random(), self.random.random()))
        self.user.keys("Tab")
        self.user.type(self.random.choice(["plus", "times", "negate", "switch"]) + "\n")

    def link(self):
        if (source := self.socket("out")) and (target := self.socket("in")):
            self.user.canvas.frame_all()
            self.user.wire(source, target)
            if self.user.canvas.finder.isVisible():
                self.user.keys("Esc")

    def unlink(self):
        if wires := list(self.user.wires()):
            target = self.random.choice(wires)
            self.show(target.partition(".")[0])
            self.user.drag(start := self.user.port("in", target), start - QPoint(20, 60))
            self.user.keys("Esc")  # dropped on its own source, it would still be held

    def move(self):
        if name := self.pick():
            self.show(name)
            shift = QPoint(self.random.randint(-90, 90), self.random.randint(-50, 50))
            self.user.drag(self.user.header(name), self.user.header(name) + shift)

    def rename(self):
        if self.choose():
            self.user.keys("F2")
            self.user.type(f"n{self.random.randrange(30)}\n")

    def set_value(self):
        if name := self.choose("math.add", "math.multiply", "kernel", "switch"):
            values = dict.fromkeys(["gain", "b"], self.random.randint(-4, 4) / 2) | {"index": self.random.randrange(2)}
            frame = self.user.session.playback.playhead
            for port in values.keys() & self.document.wiring.specs[name].inputs.keys():
                self.document.edit(
                    "Set", partial(animation.set_at, name=name, port=port, value=values[port], frame=frame)
                )

    def key(self):
        self.choose("math.add", "math.multiply", "kernel", "python")
        if buttons := list(self.user.inspector.values.key_buttons.values()):
            self.user.session.seek(self.random.randrange(FRAMES))
            self.user.qtbot.wait(1)
            self.user.click(self.random.choice(buttons))

    def edit_keys(self):
        ruler = self.user.window.timeline.ruler
        self.document.select([])
        if frames := sorted(ruler.keyframes.frames()):
            start, end = (
                ruler.mapTo(self.user.window, QPoint(round(ruler.x_of(frame)), ruler.key_height))
                for frame in (self.random.choice(frames), self.random.randrange(FRAMES))
            )
            if self.random.random() < 0.8:
                self.user.drag(start, end)
            else:
                self.user.click(start)
                self.user.keys("Del")

    def drag_handle(self):
        user = self.user
        if self.choose("python"):
            user.keys("Ctrl+Shift+M")
            user.session.apply_edits()
            user.settle()
            for _, grip in user.viewer.handles.grips():
                start = user.viewer.image.mapTo(user.window, QPoint(*map(round, grip.tip)))
                user.drag(start, user.point(user.viewer.image, self.random.random()))
            user.keys("Ctrl+1")

    def reroute(self):
        if wires := sorted(self.user.canvas.all_pipes(), key=lambda wire: wire.input_port.socket):
            self.user.canvas.camera = self.random.choice(wires).path().pointAtPercent(0.5), 0.5
            self.user.hover(self.user.on_canvas(0.5, 0.5))
            self.user.keys("R")

    def save_preset(self):
        self.choose("math.add", "kernel") if self.random.random() < 0.5 else self.document.select([])
        if (row := self.user.inspector.presets).isVisible():
            self.user.fill(row.name, self.random.choice("ab"))

    def apply_preset(self):
        self.document.select([])
        if (row := self.user.inspector.presets).isVisible() and row.menu.isEnabled():
            self.user.choose(row.menu, row.menu.itemText(0))

    def reorder(self):
        if (name := self.choose("kernel")) and "gain" in self.user.nodes[name].inputs:
            self.document.edit("Reorder", lambda graph: attributes.move_attribute(graph, name, "inputs", "gain", -1))

    def press(self, *keys, on=()):
        self.choose(*on)
        self.user.keys(*keys)

    def acts(self):
        crowded = len(self.user.nodes) > 16
        return {
            self.add: 3 * (not crowded),
            self.link: 8,
            self.unlink: 1,
            self.move: 2,
            self.rename: 2,
            self.set_value: 5,
            self.key: 5,
            self.edit_keys: 3,
            self.drag_handle: 3,
            self.reorder: 1,
            self.reroute: 2 * (not crowded),
            self.save_preset: 2,
            self.apply_preset: 4,
            lambda: self.press("Ctrl+Alt+G", on=["kernel"]): 4 * (not self.document.group),
            lambda: self.press("Ctrl+D"): 2 * (not crowded),
            lambda: self.press("Ctrl+C", "Ctrl+V"): 1 * (not crowded),
            lambda: self.press("Del", on=("math.add", "math.multiply", "math.negate", "group", "reroute")): 1
            + 3 * crowded,
            lambda: self.press("B"): 1,
            lambda: self.press("L"): 2,
            lambda: self.press("Ctrl+G"): 2,
            lambda: self.press("Ctrl+Shift+G", on=["group"]): 2,
            lambda: self.press("Return", on=["group"]): 1,
            lambda: self.user.keys("Alt+Up"): 3,
            lambda: self.user.keys("Ctrl+Z"): 8,
            lambda: self.user.keys("Ctrl+Shift+Z"): 8,
        }


def check_canvas(user):
    """Against a wiring that is made afresh, since the editor's is made from the one before."""
    document = user.document
    wiring = inside.wiring_in(Wiring(document.root, document.library), document.group)
    assert all(getattr(wiring, key) == getattr(document.wiring, key) for key in ("specs", "links", "problems"))
    assert sorted(item.name for item in user.canvas.all_nodes()) == sorted(user.nodes)
    assert sorted(item.name for item in user.canvas.selected_nodes()) == sorted(document.selection)
    for name, node in user.nodes.items():
        item, spec = user.item(name), wiring.specs[name]
        assert (item.xy_pos, item.is_bypassed) == (node["position"], node.get("bypass", False))
        assert [port for port in item.sockets["out"] if port != "+"] == list(spec.outputs)
        assert [port for port in item.sockets["in"] if port != "+"] == list(spec.inputs) or node["type"] == "input"
    user.wires()
    for wire in user.canvas.all_pipes():
        for end, port in enumerate((wire.output_port, wire.input_port)):
            assert (wire.path().pointAtPercent(end) - port.sceneBoundingRect().center()).manhattanLength() < 0.1


def check_file_and_run(user, path):
    """Gives how many results were compared."""
    document, compared = user.document, 0
    for frame in (0, FRAMES // 2):  # from the start, since edits make a simulation diverge
        user.session.seek(frame)
        user.settle()
    user.keys("Ctrl+S")
    saved = kg.load(path)
    assert saved.data == document.root.data
    user.settle()
    bare = edits.remove_nodes(saved, Wiring(saved, document.library).results.keys() & saved.nodes.keys())
    for name, spec in document.root_wiring.specs.items():
        thumbnail, status = user.session.thumbnail(name), user.session.status(name)
        for port in spec.outputs if status else ():  # it may be in a branch that is not chosen
            values = None
            with contextlib.suppress(kg.Error):
                values = kg.Runner(edits.add_node(bare, "probe", output(f"{name}.{port}"))).run(FRAMES // 2 + 1)[
                    "probe"
                ]
            if status.error or status.waits_for:
                assert values is None or spec.is_group, name
            elif values is not None and values.size:
                assert thumbnail.ports[port].range == (values.min(), values.max()), name
                compared += 1
    return compared


def test_canvas_model_file_and_a_fresh_run_agree(open_window, tmp_path):
    path = tmp_path / "random.kgraph"
    nodes = {
        "x": typed("float[]", [1, 2, 3]),
        "k": SCALE | {"links": {"x": "x.value"}},
        "sum": {"type": "math.add", "links": {"a": "k.y"}, "keys": {"b": [{"frame": k, "value": k} for k in (1, 6)]}},
        "y": output("sum.result"),
        "spot": SPOT,
        "step": STEP,
        "either": {"type": "switch", "links": {"in0": "step.x", "in1": "sum.result"}},
    }
    placed = {name: node | {"position": [250 * k, 0]} for k, (name, node) in enumerate(nodes.items())}
    graph_of({"frames": FRAMES}, **placed).save(path)
    user = open_window(kg.load(path))
    user.keys("Ctrl+M")
    user.pause = 1
    user.window.setUpdatesEnabled(False)  # painting would take most of the time, so it is done only now and then
    monkey, history = Monkey(user, seed=4), user.document.history
    states, now, done, compared = [history.graph.data], 0, Counter(), 0  # a history of its own, to check the editor's
    while done.total() < STEPS:
        acts = monkey.acts()
        user.canvas.setFocus()
        monkey.random.choices(list(acts), list(acts.values()))[0]()
        user.qtbot.wait(1)
        check_canvas(user)
        if history.graph.data is states[now]:
            continue
        if now and history.graph.data is states[now - 1]:
            now, label = now - 1, "Undo"
        elif states[now + 1 :] and history.graph.data is states[now + 1]:
            now, label = now + 1, "Redo"
        else:
            states[now + 1 :], now, label = [history.graph.data], now + 1, history.undo_label
        done[label] += 1
        if user.session.live != (is_live := (done.total() - 1) % 100 >= 70):  # and the rest is caught up with at once
            user.session.set_live(is_live)
        if done.total() % 20 == 0:
            user.window.setUpdatesEnabled(True)
            assert np.ptp(user.pixels(user.canvas)[::8]) > 0
            user.window.setUpdatesEnabled(False)
        if done.total() % 100 == 0:
            compared += check_file_and_run(user, path)
    assert compared >= 10 and done.keys() >= {"Undo", "Redo", "Link", "Group", "Ungroup", "Rename", "Duplicate"}, done
    assert done.keys() >= {"Set Key", "Move Keys", "Change at", "Add Reroute", "Apply Preset", "Wrap in Loop"}, done

    for data in reversed(states[:now]):
        user.document.undo()
        assert history.graph.data == data
    user.qtbot.wait(1)
    check_canvas(user)
    assert history.undo_label is None
