"""An editor with two windows of unsaved work, in one of which somebody types until the process is killed."""

import sys
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest

import kernelgraph as kg
from kernelgraph.editor import application
from kernelgraph.editor.files import storage
from kernelgraph.model.editing import edits

folder = Path(sys.argv[1])
storage.folder = lambda: folder / "settings"
app = application.start()
strangers = application.first_window(kg.load(folder / "strangers.kgraph"))
strangers.document.edit("Set", lambda graph: edits.set_value(graph, "k", "x", [5.0]))

own = strangers.new_window()
own.document.open(kg.loads((folder / "own.kgraph").read_text()), trusted=True)
QTest.keyClick(own.code.editor, Qt.Key.Key_End, Qt.KeyboardModifier.ControlModifier)
QTest.keyClicks(own.code.editor, "# never applied")
typist = QTimer(interval=100)
typist.timeout.connect(lambda: QTest.keyClick(own.code.editor, "."))
typist.start()
app.exec()
