"""File > Export, of the whole graph as a Warp script."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from driver import LEFT, NO_KEYS
from kernelgraph.editor.export.dialog import ExportDialog
from scripts import frames_of
from support import DOUBLE, graph_of, kernel


def test_export_writes_a_script_and_spares_the_users_own(open_window, tmp_path):
    user = open_window(graph_of(k=kernel(DOUBLE, values={"x": [1.0, 2.0]})))
    user.settle()
    user.activate()
    user.keys("Ctrl+Shift+X")
    dialog = user.window.findChild(ExportDialog)
    assert QTest.qWaitForWindowExposed(dialog)
    dialog.file.setText(str(tmp_path / "sim.png"))
    QTest.keyClick(dialog.formats, Qt.Key.Key_End)
    assert dialog.file.text() == str(tmp_path / "sim.py") and not dialog.across.isVisible()

    def press_export():
        place = dialog.export.mapTo(dialog, dialog.export.rect().center())
        QTest.mouseClick(dialog.windowHandle(), LEFT, NO_KEYS, place)
        user.until(lambda: not dialog.task.request)
        return dialog.outcome.text()

    assert press_export() == f"Wrote {tmp_path / 'sim.py'}"
    assert frames_of(tmp_path / "sim.py", 1)[0]["/k.y"].tolist() == [2, 4]
    (tmp_path / "sim.py").write_text("mine = 1\n")
    assert "is not an exported script" in press_export()
    assert (tmp_path / "sim.py").read_text() == "mine = 1\n"
