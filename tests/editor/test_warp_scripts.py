"""Plain Warp kernels in the editor: pasted, typed, edited in the inspector, and linked to a file."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from driver import LEFT, named
from kernelgraph.editor.canvas.kernel_dialog import KernelDialog
from kernelgraph.editor.code import missing
from kernelgraph.editor.code.follower import Follower
from kernelgraph.editor.document import Document
from support import graph_of

SCALE = """\
@wp.kernel
def scale(
    x: wp.array[float],  # the samples
    gain: float,
    y: wp.array[float],
):
    i = wp.tid()
    y[i] = gain * x[i]
"""
SCRIPT = """\
import pathlib
import warp as wp

STEP = float(pathlib.Path({mark!r}).write_text("ran"))


@wp.kernel
def ramp(y: wp.array[float], start: float):
    y[wp.tid()] = start + STEP * float(wp.tid())


@wp.kernel
def unwanted(y: wp.array[float]):
    y[wp.tid()] = 0.0
"""


def wired(**keys):
    node = {"type": "kernel", "code": SCALE, "links": {"x": "a.value"}, "values": {"gain": 1.5}} | keys
    a = {"type": "input", "data": "float[]", "values": {"value": [2.0, 4.0]}}
    return graph_of(a=a, k=node, out={"type": "output", "links": {"value": "k.y"}})


def retype(user, old, new):
    """Types over the first `old` in the code, and has that applied as a pause would."""
    editor = user.code.editor
    start = editor.code().index(old)
    editor.setFocus()
    editor.setTextCursor(editor.span(start, start + len(old)))
    user.type(new) if new else user.keys("Del")
    user.document.flush()
    user.qtbot.wait(20)


def sockets(user, name="k"):
    return [" ".join(user.item(name).sockets[side]) for side in ("in", "out")]


def test_ports_follow_typing_and_the_inspector_rewrites_the_signature(open_window):
    user = open_window(wired())
    user.select("k")
    assert user.shown() == [3, 6]
    wires = user.wires()

    retype(user, "gain", "")  # which Python cannot read
    assert sockets(user) == ["x gain y +", "y +"] and user.wires() == wires and user.code.editor.error_line == 4
    user.select("a")
    user.drag(user.header("a"), user.header("a") - user.on_canvas(0, 0.05) + user.on_canvas(0, 0))
    retype(user, "    : float", "    factor: float")
    assert sockets(user) == ["x factor y +", "y +"] and user.nodes["k"].input_values == {"factor": 1.5}
    retype(user, "factor: float", "factor: int")
    retype(user, "    x: wp.array[float],  # the samples\n", "")
    assert user.nodes["k"].input_values == {"factor": 2} and "k.x" not in user.wires()
    retype(user, "factor: int", "x: wp.array[float], gain: float")
    assert user.nodes["k"].input_values == {"gain": 1.5} and user.wires() == wires
    for _ in range(6):
        user.keys("Ctrl+Z")
    assert user.nodes["k"] == wired().nodes["k"]

    user.select("k")
    rows, codes = user.inspector.kernel.inputs.rows, [SCALE]

    def became(code):
        assert user.nodes["k"].code == user.code.editor.code() == code
        codes.append(code)

    user.fill(rows[0].name_field, "samples")
    became(SCALE.replace(" x:", " samples:").replace("x[i]", "samples[i]"))
    user.fill(user.inspector.kernel.outputs.rows[0].name_field, "scaled")
    became(codes[-1].replace(" y:", " scaled:").replace("y[i]", "scaled[i]"))
    user.click(user.inspector.kernel.inputs.add_button)
    became(codes[-1].replace("\n):", "\n    x: float,\n):"))
    user.choose(rows[3].element, "vec3")
    became(codes[-1].replace("x: float", "x: wp.vec3"))
    user.click(rows[0].more)
    user.click(named(rows[0], "Move down"))
    samples, gain = codes[-1].split("\n")[2:4]
    became(codes[-1].replace(f"{samples}\n{gain}", f"{gain}\n{samples}"))
    user.click(named(rows[3], "Remove"))
    became(codes[-1].replace("    x: wp.vec3,\n", ""))
    assert user.shown() == [3, 6] and user.wires() == {"k.samples": "a.value", "out.value": "k.scaled"}
    for code in reversed(codes[:-1]):
        user.keys("Ctrl+Z")
        assert user.nodes["k"].code == code
    assert user.wires() == wires


def test_a_pasted_kernel_runs_and_gets_the_parameters_that_it_lacks(open_window):
    user = open_window()
    user.add("kernel", 0.3)
    QApplication.clipboard().setText("@wp.kernel\ndef count(y: wp.array[float]):\n    y[wp.tid()] = float(wp.tid())\n")
    user.keys("Ctrl+2", "Ctrl+A", "Ctrl+V")
    assert user.shown() == list(range(1024))

    retype(user, "= float", "= gain * float")
    assert user.code.offer.text() == "New: input gain (float)"
    user.keys("Alt+Return")
    assert "def count(y: wp.array[float], gain: float):" in user.code.editor.code()
    assert user.shown() == list(range(1024)) and not user.code.fix_bar.isVisible()

    user.keys("Ctrl+End")
    user.type("    n = y.")
    assert user.code.assistant.choices.currentItem().text() == "shape"
    user.type("shape[0] * 0.5")
    user.settle()
    assert user.code.editor.error_line == 4
    retype(user, "0.5", "2")
    user.code.tabs.setCurrentIndex(2)
    user.until(lambda: "gain" in user.code.editor.code() and "1,024 threads" in user.code.editor.code())


def test_a_dropped_script_is_linked_and_runs_only_once_trusted(open_window, tmp_path):
    mark, file = tmp_path / "mark", tmp_path / "sim.py"
    file.write_text(script := SCRIPT.format(mark=str(mark)))
    user = open_window()
    user.document.save(tmp_path / "g.kgraph")
    user.drop([file], user.on_canvas(0.3, 0.3))
    user.focus(dialog := user.window.findChild(KernelDialog))
    rows = dialog.list
    assert [rows.item(n).text() for n in range(rows.count())] == ["ramp(y, start)", "unwanted(y)"]
    QTest.mouseClick(rows.viewport(), LEFT, pos=rows.visualItemRect(rows.item(0)).center())
    QTest.keyClick(rows, Qt.Key.Key_Return)
    user.activate()
    user.settle()
    assert list(user.nodes) == ["ramp"] and sockets(user, "ramp") == ["y start", "y"]
    assert user.nodes["ramp"].items() >= {"code_file": "sim.py", "kernel": "ramp"}.items()
    assert user.code.editor.textCursor().blockNumber() == 6 and user.code.editor.isReadOnly()

    user.fill(user.inspector.values.controls["start"].findChild(type(user.inspector.name)), "5")
    user.fill(user.inspector.kernel.inputs.rows[1].name_field, "other")
    user.choose(user.inspector.kernel.inputs.rows[1].element, "int")
    assert file.read_text() == script and not user.nodes["ramp"].inputs
    file.write_text(script.replace("start:", ":"))
    user.until(lambda: user.code.editor.error_line == 8)
    assert sockets(user, "ramp") == ["y start", "y"]
    file.write_text(script.replace("start", "offset"))
    user.until(lambda: user.nodes["ramp"].input_values == {"offset": 5})

    QApplication.clipboard().setText(script.partition("@wp.kernel\ndef unwanted")[0])
    user.click(user.on_canvas(0.7, 0.7))
    user.keys("Ctrl+V")
    user.fill(user.inspector.kernel.inputs.rows[1].name_field, "first")
    user.code.tabs.setCurrentIndex(2)
    user.settle()
    assert sockets(user, "ramp2") == ["y first +", "y +"]
    assert not (user.document.trusted or mark.exists())

    user.click(user.window.trust_button)
    user.select("ramp")
    user.fill(user.inspector.kernel.dim, "3")
    assert user.shown() == [5, 8, 11] and mark.exists()
    file.write_text(script.replace("start", "offset").replace("+ STEP", "- STEP"))
    user.until(lambda: user.shown() == [5, 2, -1])

    user.document.open(wired(values={"gain": 1.5, "gone": 2.0}, inputs={"gone": {"min": 0}}), trusted=True)
    for text, message in [("print(1)", "bad.py has no @wp.kernel"), ("\n@wp.kernel\ndef f(:", "bad.py: line 3")]:
        (file := tmp_path / "bad.py").write_text(text)
        user.drop([file], user.on_canvas(0.5, 0.8))
        assert message in user.window.notice.text() and user.document.trusted and len(user.nodes) == 3
    user.select("k")
    user.code.tabs.setCurrentIndex(0)
    assert user.code.offer.text().endswith("not in the code: gone")
    user.click(user.code.fix_button)
    assert user.nodes["k"] == wired().nodes["k"] and user.shown() == [3, 6]


def test_a_node_function_can_be_read_before_it_is_trusted(open_window):
    code = "def twice(x):\n    return 2.0 * x\n"
    user = open_window()
    node = {"type": "function", "inputs": {"x": "float"}, "outputs": {"y": "float"}, "code": code}
    user.document.open(graph_of(f=node), trusted=False)
    assert user.code.editor.code() == code and user.code.editor.isReadOnly()


def test_a_kernel_in_a_group_follows_through_a_save_and_an_undo(qapp, tmp_path):
    document = Document()
    document.open(graph_of(g={"type": "group", "nodes": wired().nodes}), trusted=False)
    follower = Follower(document, document)

    def values_after(name):
        code = SCALE.replace("gain:", f"{name}:")
        document.edit("Typing", lambda root: follower.with_code(root, root.identity("g.k"), code))
        return document.root.nodes["g"].nodes["k"].input_values

    assert values_after("") == {"gain": 1.5} and list(document.spec("g.k").outputs) == ["y"]
    document.save(tmp_path / "g.kgraph")
    assert values_after("first") == {"first": 1.5}
    document.undo()
    assert values_after("second") == {"second": 1.5} and document.root.path == tmp_path / "g.kgraph"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[i] = wp.length(v[i]) * gain", "v: vec3[]; out: float[]"),
        ("for k in range(steps):\n        y[i] += x[i] * LIMIT * wp.pi * math.e", "steps: int"),
        ("wp.atomic_add(total, 0, sin(later))\n    later = wp.vec3(dtype=float32)", "total: vec3[]"),
        ("y[i] = wp.mesh_query_point(m, at, 1.0).u", "m: mesh; at: vec3"),
    ],
)
def test_missing_parameters_get_their_types_from_use(body, expected):
    code = SCALE.replace("y[i] = gain * x[i]", body)
    found = missing.find_parameters(wired(code=code).spec("k", {}), code, "LIMIT = 2.0")
    assert "; ".join(f"{item.name}: {item.type}" for item in found) == expected
