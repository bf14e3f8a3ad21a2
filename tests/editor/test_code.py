"""Writing kernels, with the mouse and the keyboard."""

import re
import shutil
import sys

import numpy as np
from PIL import Image
from PySide6.QtCore import QEvent, QPoint, QTimer
from PySide6.QtGui import QHelpEvent, QTextDocumentFragment
from PySide6.QtWidgets import QApplication, QInputDialog, QToolButton, QToolTip

import kernelgraph as kg
from support import DOUBLE, code, graph_of, kernel


def plain(rich):
    return QTextDocumentFragment.fromHtml(rich).toPlainText()


def marked(editor, layer):
    return [mark.cursor.selectedText() for mark in editor.marks[layer]]


def tip_over(user, word):
    editor = user.code.editor
    at = editor.code().index(word) + len(word) - 1
    point = editor.cursorRect(editor.span(at, at)).center() + QPoint(3, 0)
    QApplication.sendEvent(editor.viewport(), QHelpEvent(QEvent.Type.ToolTip, point, editor.mapToGlobal(point)))
    return plain(QToolTip.text())


def test_a_photo_filter_from_nothing(open_window, tmp_path):
    photo = np.random.default_rng(1).integers(0, 256, (40, 60, 3), np.uint8)
    Image.fromarray(photo).save(tmp_path / "photo.png")
    user = open_window()
    panel, editor, assistant = user.code, user.code.editor, user.code.assistant
    user.add("read image", 0.1)
    user.choose_file(tmp_path / "photo.png")
    user.click(user.inspector.values.controls["path"].findChild(QToolButton))
    user.activate()
    user.add("kernel", 0.5)

    # Warp's names are completed, with their documentation, and a call shows all its overloads.
    user.keys("Ctrl+2", "Ctrl+End", "Shift+Up", "Del")
    user.type("    color = inputs.photo[i, j] * inputs.gain\noutputs.toned[i, j] = wp.ler")
    assert assistant.choices.currentItem().text() == "lerp" and "interpolate" in plain(assistant.about.text())
    user.keys("Tab")
    user.type("(color, wp.vec3(wp.leng")
    user.keys("Down", "Up", "Return")
    user.type("(color)), ")
    assert assistant.signatures.isVisible() and plain(assistant.signatures.text()).count("wp.lerp(") == 5
    assert set(re.findall(r"<b .*?>(\w+)", assistant.signatures.text())) == {"t"}
    user.type("inputs.amount)")
    assert not assistant.signatures.isVisible() and not assistant.choices.isVisible()
    assert marked(editor, "brackets") == [")", "("]

    # One key makes the interface, and is one step to undo.
    user.settle()
    assert marked(editor, "missing") == ["inputs.photo", "inputs.gain", "inputs.amount", "outputs.toned"]
    assert "input photo (color3[,])" in panel.offer.text() and not panel.message.isVisible()
    user.keys("Alt+Return", "Ctrl+Z")
    assert list(user.nodes["kernel"]["outputs"]) == ["result"] and "inputs.amount" in editor.code()
    user.click(panel.fix_button)
    node = user.nodes["kernel"]
    assert node["inputs"] == {"photo": "color3[,]", "gain": "float", "amount": "float"}
    assert (node["outputs"], node["dim"], panel.fix_bar.isVisible()) == ({"toned": "color3[,]"}, "photo", False)
    user.wire("read_image.rgb", "kernel.photo")
    user.settle()
    assert np.allclose(kg.Runner(user.document.root).run()["kernel.toned"], photo / 255)
    assert "inputs.photo: color3[,]" in tip_over(user, "inputs.photo") and "interpolate" in tip_over(user, "wp.lerp")

    # A mistake is underlined, and the list of problems leads to it.
    user.keys("Ctrl+2", "Ctrl+End")
    user.type(" * (inputs.")
    assert [assistant.choices.item(row).text() for row in range(3)] == ["photo", "gain", "amount"]
    user.type("g\n + 2)")
    user.settle()
    assert marked(editor, "error") == ["inputs.gain + 2"] and "write 2.0 for 2" in tip_over(user, "+ 2")
    user.click(user.header("read_image"))
    user.keys("Ctrl+2", "Ctrl+Home", "Ctrl+5")
    problems = user.window.problems
    user.until(lambda: problems.windowTitle() == "Problems (1)" and "2.0" in problems.item(0).text())
    user.click(problems.viewport().mapTo(user.window, problems.visualItemRect(problems.item(0)).center()))
    assert user.document.node == "kernel" and editor.hasFocus()
    assert editor.code()[editor.textCursor().position() :] == "inputs.gain + 2)"

    # What it prints reaches the console.
    user.keys("End", "Left")
    user.type(".0")
    user.keys("End", "Return")
    user.type('if i + j == 0:\nwp.printf("gain %.1f\\n", inputs.gain)')
    console = user.window.console
    user.until(lambda: "kernel: gain 1.0" in console.lines.toPlainText() and not problems.count())

    # A template keeps the link.
    panel.templates.menu().aboutToShow.connect(
        lambda: QTimer.singleShot(0, lambda: user.keys("Down", "Down", "Return"))
    )
    user.click(panel.templates)
    user.settle()
    assert user.wires() == {"kernel.image": "read_image.rgb"} and user.item("kernel").state.is_current
    user.keys("Ctrl+Z")
    assert user.wires() == {"kernel.photo": "read_image.rgb"} and "printf" in editor.code()


def test_editing_text_here_and_in_another_program(open_window, tmp_path):
    first = code(f"{DOUBLE}\n\nx = 1  # 😀 Inputs.x", "")
    user = open_window(graph_of(k=kernel("", code=first, values={"x": [1]})))
    editor, finder = user.code.editor, user.code.finder

    user.keys("Ctrl+2", "Ctrl+Home", "Down", "Down", "Shift+Ctrl+End", "Ctrl+/")
    assert editor.code().split("\n")[2:6:2] == ["    # i = wp.tid()", ""] and "    # x = 1" in editor.code()
    user.keys("Ctrl+/")
    assert editor.code() == first

    user.keys("Ctrl+Home", "Ctrl+F")
    user.type("inputs.")
    assert finder.count.text() == "1 of 2" and marked(editor, "found") == ["inputs.", "Inputs."]
    user.keys("Return")
    assert editor.textCursor().selectedText() == "Inputs."
    user.click(finder.case)
    assert finder.count.text() == "1 of 1"
    user.keys("Ctrl+H")
    user.type("i")
    user.click(finder.words)
    user.keys("Tab")
    user.type("row\n")
    assert editor.code().count("row") == 1
    user.click(finder.all)
    assert editor.code() == re.sub(r"\bi\b", "row", first) == user.nodes["k"]["code"]
    user.keys("Esc", "Ctrl+Z")
    assert editor.hasFocus() and not marked(editor, "found") and editor.code().count("row") == 1
    user.keys("Ctrl+Shift+Z")

    # The generated code can be read but not edited, and the cursor is kept meanwhile.
    place = editor.place
    user.code.tabs.setCurrentIndex(2)
    user.until(lambda: "static void launch(" in editor.code())
    user.type("x")
    assert editor.code().startswith("# k\n#   Runs on ") and editor.place == (0, 0)
    user.add("negate", 0.8)
    user.until(lambda: editor.code().startswith("# negate\n"))
    user.keys("Ctrl+Z", "Ctrl+2")
    user.code.tabs.setCurrentIndex(0)
    assert editor.place == place and "row" in editor.code()

    size = editor.font().pointSizeF()
    user.keys("Ctrl+=", "Ctrl+=", "Ctrl+-")
    assert editor.font().pointSizeF() == type(editor)().font().pointSizeF() == size + 1
    user.keys("Ctrl+0")
    assert editor.font().pointSizeF() == size

    program = tmp_path / "my editor.py"
    program.write_text(
        "import sys, pathlib\nf = pathlib.Path(sys.argv[1])\nf.write_bytes(f.read_bytes().replace(b'2.0', b'7.0'))"
    )
    user.in_dialog(lambda dialog: (user.keys("Ctrl+A"), user.type(f'"{sys.executable}" "{program}"\n')), QInputDialog)
    user.keys("Ctrl+Shift+O")
    user.activate()
    user.until(lambda: "7.0" in editor.code())
    assert user.shown() == [7]
    (draft,) = user.code.external.drafts.values()
    user.keys("Ctrl+Z")
    user.until(lambda: "2.0" in draft.file.read_text(encoding="utf-8"))

    # A save that comes when its graph has gone is reported and kept.
    user.document.open(graph_of(k=kernel("", code=first, values={"x": [1]})), trusted=True)
    draft.file.write_text("late", encoding="utf-8")
    user.until(lambda: str(draft.file) in user.window.notice.text())
    user.keys("Ctrl+Shift+O")
    user.until(lambda: "7.0" in editor.code())
    (taken,) = user.code.external.drafts.values()
    user.window.files.may_drop = lambda: True
    user.window.close()
    user.until(lambda: not taken.file.parent.exists())
    assert draft.file.read_text(encoding="utf-8") == "late"
    shutil.rmtree(draft.file.parent)


def test_a_line_that_would_surprise_a_python_user_is_pointed_out_until_it_is_changed(open_window):
    body = "i = wp.tid()\noutputs.y[i] = float(i / 2)"
    user = open_window(graph_of(k=kernel(body, values={"x": [0.0] * 4})))
    user.select("k")
    user.until(lambda: marked(user.code.editor, "hints") == ["i / 2"])
    assert user.code.hints.isVisible() and user.code.hints.text().startswith("line 4: / on integers")
    assert "drops the remainder" in tip_over(user, "i / 2")
    user.keys("Ctrl+2", "Ctrl+End", "Up", "End", "Left", "Left", "Left")
    user.type("/")
    user.until(lambda: "i // 2" in user.nodes["k"]["code"] and user.code.hints.isHidden())
    assert not marked(user.code.editor, "hints")
