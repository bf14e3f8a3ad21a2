"""The gallery and the recent files. It is a tab in front of the code, so that the editor can be used around it."""

import functools
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QKeyEvent, QPixmap, QResizeEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from kernelgraph.editor.files import storage
from kernelgraph.editor.files.files import Files
from kernelgraph.editor.widgets import box, label, push_button, tool_button, tooltip
from kernelgraph.model import examples
from kernelgraph.model.graph import Graph, load

THUMBNAILS = examples.FOLDER.with_name("thumbnails")
THUMBNAIL_SIZE = QSize(320, 240)
_NARROWEST, _GAP = 84, 8  # of a thumbnail on screen
_OPENS = Qt.ItemDataRole.UserRole


@functools.cache
def gallery() -> dict[str, Graph]:
    return {name: load(path) for name, path in examples.paths().items()}


class Welcome(QWidget):
    def __init__(self, files: Files, dismiss: Callable[[], object]) -> None:
        super().__init__()
        self.examples = _Thumbnails(files.open_example)
        for name, graph in gallery().items():
            icon = QIcon(picture := QPixmap(THUMBNAILS / f"{name}.jpg"))
            icon.addPixmap(picture, QIcon.Mode.Selected)  # or it is tinted
            tip = f"{graph.setting('title')}\n\n{graph.setting('description')}"
            self.examples.offer(name, tip, name).setIcon(icon)
        self.recent = _Choices(lambda path: files.open(Path(path)))
        self.recent.setFixedWidth(self.fontMetrics().height() * 9)
        for path in storage.recent():
            self.recent.offer(path.name, str(path), str(path))
        self.new_button, self.open_button = push_button("New Graph", files.new), push_button("Open…", files.open)
        start = box(self.new_button, self.open_button, label("Recent", "heading"), self.recent, grow=self.recent)
        hint = label("Ctrl+P finds any command, and F1 lists the keys.", "dim", wrap=True)
        header = box(hint, tool_button("remove", "Close", dismiss), across=True, grow=hint)
        right = box(header, self.examples, grow=self.examples)
        box(start, right, across=True, margin=8, spacing=10, grow=right, into=self)
        self.setFocusProxy(self.examples)


class _Choices(QListWidget):
    """A list in which one click, or Enter, opens a row."""

    def __init__(self, open: Callable[[str], object]) -> None:
        super().__init__(horizontalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setProperty("role", "choices")
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.itemClicked.connect(lambda item: open(item.data(_OPENS)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentItem():
            self.itemClicked.emit(self.currentItem())
        else:
            super().keyPressEvent(event)

    def offer(self, text: str, tip: str, opens: str) -> QListWidgetItem:
        item = QListWidgetItem(text, self)
        item.setToolTip(tooltip(tip))
        item.setData(_OPENS, opens)
        return item


class _Thumbnails(_Choices):
    def __init__(self, open: Callable[[str], object]) -> None:
        super().__init__(open)
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Picks the largest size at which all the thumbnails are visible."""
        room = self.width() - self.verticalScrollBar().sizeHint().width() - _GAP
        for columns in range(1, max(room // _NARROWEST, 1) + 1):
            width = min(room // columns - _GAP, THUMBNAIL_SIZE.width() / self.devicePixelRatioF())
            picture = THUMBNAIL_SIZE * (width / THUMBNAIL_SIZE.width())
            cell = picture + QSize(_GAP, self.fontMetrics().height() + _GAP + 2)
            if -(-self.count() // columns) * cell.height() <= self.height():
                break
        self.setIconSize(picture)
        self.setGridSize(cell)
        super().resizeEvent(event)
