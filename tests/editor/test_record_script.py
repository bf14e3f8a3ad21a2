from PySide6.QtCore import QTimer

from kernelgraph.editor.files.recording import RecordDialog

SCRIPT = """\
import sys
import warp as wp

open("ran", "w").close()

@wp.kernel
def grow(x: wp.array2d[float], rate: float):
    i, j = wp.tid()
    x[i, j] += rate * float(i + j)

x = wp.zeros((8, 8), device="cpu")
for frame in range(100):
    wp.launch(grow, x.shape, [x, float(sys.argv[1])], device="cpu")
"""


def test_a_script_is_recorded_only_after_the_prompt(open_window, tmp_path):
    (script := tmp_path / "grow.py").write_text(SCRIPT)
    (tmp_path / "grow.kgraph").write_text("format = 1")
    user, seen = open_window(), []

    def record(dialog):
        try:
            seen.append((dialog.prompt.text(), (tmp_path / "ran").exists()))
            user.keys("Return")
            user.until(dialog.error.text)
            seen.append(dialog.error.text())
            dialog.arguments.setFocus()
            user.type("0.5\n")
        except BaseException:
            QTimer.singleShot(0, dialog.reject)
            raise

    user.choose_file(script)
    user.in_dialog(record, RecordDialog)
    user.window.commands["record_script"].trigger()
    (prompt, had_run), error = seen
    assert "runs grow.py" in prompt and not had_run and "line 13" in error and "IndexError" in error
    user.settle()
    assert user.document.root.path == tmp_path / "grow2.kgraph" and user.document.trusted
    assert user.nodes["grow"]["values"] == {"rate": 0.5} and user.viewer.node == "x"
