"""A new user's first ten minutes, with the mouse and the keyboard alone."""

import subprocess
import sys

import numpy as np
from PIL import Image
from PySide6.QtWidgets import QMessageBox, QToolButton

from kernelgraph.editor.inspector.values import Slider
from kernelgraph.model import examples
from support import random

KERNEL = """@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
i, j = wp.tid()
outputs.result[i, j] = inputs.photo[i, j] * inputs.gain"""


def test_walk_through(open_window, tmp_path):
    photo = (random(60, 80, 3) * 255).astype(np.uint8)
    Image.fromarray(photo).save(tmp_path / "photo.png")
    user = open_window()
    window, session, viewer, form = user.window, user.session, user.viewer, user.inspector.kernel

    def assert_shows(gain):
        user.settle()
        assert np.abs(viewer.shown.data - photo * gain).max() <= 0.51

    # It opens on an example that is running.
    window.files.show_example(examples.FIRST)
    user.until(lambda: session.frame > 3 and viewer.shown)
    assert user.pixels(viewer).std() > 20

    # A new graph, a photo and a kernel.
    user.keys("Ctrl+N")
    assert not user.nodes and not session.playing
    user.add("read image", 0.1)
    user.choose_file(tmp_path / "photo.png")
    user.click(user.inspector.values.controls["path"].findChild(QToolButton))
    user.activate()
    user.add("kernel", 0.4)
    for name in ("photo", "gain"):
        user.click(form.inputs.add_button)
        user.type(f"{name}\n")
    user.choose(form.inputs.rows[0].element, "color3")
    user.choose(form.inputs.rows[0].rank, "2-D")
    user.choose(form.outputs.rows[0].element, "color3")
    user.click(user.code.editor)
    user.keys("Ctrl+A")
    user.type(KERNEL)
    user.wire("read_image.rgb", "kernel.photo")
    assert user.wires() == {"kernel.photo": "read_image.rgb"}
    assert_shows(0)
    user.add("output", 0.7)
    user.keys("F")
    user.wire("kernel.result", "output.value")
    user.click(user.header("kernel"))

    # The preview follows a slider while it is held, and nothing compiles.
    user.settle()
    compiles, gains = session.compiles, []

    def follow():
        gains.append(user.nodes["kernel"]["values"]["gain"])
        assert_shows(gains[-1])

    slider = user.inspector.values.controls["gain"].findChild(Slider)
    user.drag(user.point(slider, 0.1), user.point(slider, 0.8), follow)
    assert len(set(gains)) == 4 and session.compiles == compiles
    good_code, gain = user.nodes["kernel"]["code"], gains[-1]

    # A mistake marks the node and the line, and the picture stays.
    user.click(user.code.editor)
    user.keys("Ctrl+End")
    user.type(" * 2")
    assert_shows(gain)
    assert user.item("kernel").state.failed and user.code.editor.error_line == 4
    assert user.item("output").state.text == "waits for kernel"
    assert viewer.stale.isVisible() and user.code.message.text().startswith("line 4: ")
    user.keys("Ctrl+Z")
    user.settle()
    assert user.code.editor.code() == good_code and not viewer.stale.isVisible() and session.compiles == compiles

    # An endless loop, and Stop.
    user.type("\nwhile inputs.gain > 0.0:\noutputs.result[i, j] += wp.vec3(1.0)")
    user.keys("Ctrl+Return")
    user.until(lambda: session.running)
    user.click(user.button("stop"))
    assert_shows(gain)
    assert user.item("kernel").state.text.startswith("stopped") and user.item("read_image").state.is_current
    assert "while" in user.nodes["kernel"]["code"] and viewer.stale.isVisible()
    user.keys("Ctrl+Z")

    # A crash.
    user.click(user.code.editor)
    user.keys("Ctrl+End", "Return", "Backspace")
    user.type("import os; os.abort()")
    user.settle()
    assert "crashed" in user.item("kernel").state.text or sys.platform == "win32"
    user.keys("Ctrl+Z")
    user.settle()
    assert user.item("kernel").state.is_current and user.nodes["kernel"]["code"] == good_code

    # Save has what was typed a moment ago.
    user.type(" * 0.5")
    user.choose_file(tmp_path / "mine")
    user.keys("Ctrl+S")
    user.activate()
    assert not window.isWindowModified() and 'path = "photo.png"' in (tmp_path / "mine.kgraph").read_text()

    # Unsaved work is asked about. The saved file opens and runs.
    user.fill(form.outputs.rows[0].name_field, "other")
    user.answer(QMessageBox.StandardButton.Cancel)
    user.keys("Ctrl+N")
    user.activate()
    assert user.wires()["output.value"] == "kernel.other"
    user.answer(QMessageBox.StandardButton.Discard)
    user.keys("Ctrl+N")
    user.activate()
    user.choose_file(tmp_path / "mine.kgraph")
    user.keys("Ctrl+O")
    assert not window.trust_bar.isVisible()
    assert_shows(gain * 0.5)

    # The command line gives the same numbers.
    subprocess.run(
        [sys.executable, "-m", "kernelgraph", "run", tmp_path / "mine.kgraph", "--out", tmp_path], check=True
    )
    np.testing.assert_allclose(result := np.load(tmp_path / "output.npy"), photo / 255 * gain * 0.5, rtol=1e-6)
    np.testing.assert_array_equal(viewer.shown.data, (result * 255 + 0.5).astype(np.uint8))
