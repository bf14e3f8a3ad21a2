import psutil
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest

from driver import LEFT, NO_KEYS
from kernelgraph.editor.sweep.dialog import SweepDialog
from support import graph_of, output, typed

CODE = """
import time

def compute(inputs, outputs):
    while inputs.red == 0.75:
        time.sleep(1)
    outputs.image = np.full((2, 4, 3), [inputs.red, inputs.steps / 10, 1 / inputs.steps])
"""
GRAPH = graph_of(
    red=typed("float", 0.5) | {"min": 0, "max": 1},
    paint={
        "type": "python",
        "code": CODE,
        "inputs": {"red": "float", "steps": "int"},
        "outputs": {"image": "color3[,]"},
        "values": {"steps": 2},
        "links": {"red": "red.value"},
    },
    picture=output("paint.image"),
)


class Hands:
    """Mouse and keys for a window other than the main one."""

    def __init__(self, user, dialog):
        self.dialog, self.handle = dialog, dialog.windowHandle()
        user.focus(dialog)

    def click(self, widget, point=None):
        QTest.qWait(20)
        QTest.mouseClick(self.handle, LEFT, NO_KEYS, widget.mapTo(self.dialog, point or widget.rect().center()))

    def keys(self, *chords):
        for combination in (QKeySequence(chord)[0] for chord in chords):
            QTest.keyClick(self.handle, combination.key(), combination.keyboardModifiers())

    def fill(self, field, text):
        self.click(field)
        self.keys("Ctrl+A")
        for character in text:
            QTest.keyClick(self.handle, character)


def test_a_sweep_is_set_up_stopped_run_and_applied(open_window):
    app = open_window()
    app.document.open(GRAPH, trusted=False)
    app.keys("F9")
    assert not app.window.findChild(SweepDialog)
    app.click(app.window.trust_button)
    app.settle()
    app.keys("F9")
    dialog = app.window.findChild(SweepDialog)
    hands, sheet = Hands(app, dialog), dialog.sheet
    hands.click(dialog.more)
    red, steps = dialog.rows.rows
    assert [(row.input.currentText(), row.values.text()) for row in (red, steps)] == [
        ("red", "0:1:5"),
        ("paint.steps", "1, 2, 3, 4"),
    ]
    hands.fill(red.values, "0:1:4000000")
    assert "too many" in dialog.state.text() and not dialog.start.isEnabled()

    # Stop ends cases that never would, with all their processes.
    hands.fill(red.values, "0.75")
    hands.click(dialog.start)
    coordinator = psutil.Process(dialog.coordinator.worker._process.pid)
    app.until(lambda: coordinator.children()[1:])  # besides its guard
    processes = [coordinator, *coordinator.children()]
    hands.click(dialog.start)
    app.until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes))

    hands.fill(red.values, "0.2, 1")
    hands.fill(steps.values, "0,1,5")
    hands.keys("Return")
    app.until(lambda: dialog.start.text() == "Start")
    assert dialog.state.text().startswith("6 of 6 done, 2 failed")
    middle = sheet.visualRect(sheet.model().index(1, 2)).center()
    top = sheet.visualRect(sheet.model().index(1, 2)).top()
    assert app.pixels(sheet.viewport())[top + 40, middle.x()].tolist() == [255, 128, 51]
    assert "ZeroDivisionError" in sheet.model().index(1, 0).data(Qt.ItemDataRole.ToolTipRole)

    def values():
        return app.nodes["red"]["values"]["value"], app.nodes["paint"]["values"]["steps"], sheet.applied

    hands.click(sheet.viewport(), middle)
    assert values() == (1, 5, 5)
    hands.keys("Up", "Left", "Return")
    assert values() == (0.2, 1, 1)
    hands.keys("Ctrl+Z")
    assert values() == (1, 5, 5)
    app.until(app.window.commands["undo"].isEnabled)
    hands.keys("Ctrl+Z")
    assert values() == (0.5, 2, None) and not app.document.history.undo_label

    # Code that is not trusted arrives while the dialog is open.
    app.document.edit("Paste", lambda graph: graph, is_trusted=False)
    hands.click(dialog.start)
    assert not dialog.coordinator.worker and "trust" in dialog.state.text()
    app.document.approve()
    hands.click(dialog.start)
    coordinator = psutil.Process(dialog.coordinator.worker._process.pid)
    hands.keys("Esc")
    assert not dialog.isVisible() and not coordinator.is_running()
