"""Opens the graph that is embedded in a picture, when that is dropped anywhere on the window."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QWidget

from kernelgraph.model.storage.picture_file import carries_graph

_DRAGS = QEvent.Type.DragEnter, QEvent.Type.DragMove, QEvent.Type.Drop


class Drops(QObject):
    """Filters drops. With Shift, or among other files, the picture goes to the canvas, which adds a reader."""

    def __init__(self, window: QWidget, canvas: QWidget, open: Callable[[Path], object]) -> None:
        super().__init__(window)
        self._open = open
        window.setAcceptDrops(True)
        for widget in (window, canvas):
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (event.type() in _DRAGS and isinstance(event, QDropEvent) and len(urls := event.mimeData().urls()) == 1):
            return False
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier or not carries_graph(Path(urls[0].toLocalFile())):
            return False
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        if event.type() == QEvent.Type.Drop:  # later, or a question about unsaved work would hold up the file manager
            QTimer.singleShot(0, self, partial(self._open, Path(urls[0].toLocalFile())))
        return True
