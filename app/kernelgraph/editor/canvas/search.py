"""The pop-up that finds a node type by name."""

from collections.abc import Iterable

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QListWidget, QWidget

from kernelgraph.editor.widgets import box, label
from kernelgraph.model.specs import NodeSpec


class Search(QFrame):
    chosen = Signal(NodeSpec)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self.setProperty("role", "popup")
        self.setFixedSize(300, 320)
        self.specs: list[NodeSpec] = []
        self.found: list[NodeSpec] = []
        self.field = QLineEdit(placeholderText="Search for a node")
        self.list = QListWidget(focusPolicy=Qt.FocusPolicy.NoFocus, mouseTracking=True)
        self.doc = label(role="dim", wrap=True)
        self.doc.setFixedHeight(self.fontMetrics().height() * 3)
        box(self.field, self.list, self.doc, margin=6, into=self)
        self.field.textChanged.connect(self._filter)
        self.list.currentRowChanged.connect(self._describe)
        self.list.itemEntered.connect(self.list.setCurrentItem)
        self.list.itemClicked.connect(self._choose)

    def offer(self, specs: Iterable[NodeSpec], at: QPoint) -> None:
        self.specs = list(specs)
        self.field.clear()
        self._filter()
        screen = self.screen().availableGeometry()
        self.move(min(at.x(), screen.right() - self.width()), min(at.y(), screen.bottom() - self.height()))
        self.show()
        self.field.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.list.keyPressEvent(event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose()
        else:
            super().keyPressEvent(event)

    def _filter(self) -> None:
        words = self.field.text().lower().split()

        def misses(text: str) -> bool:
            return not all(word in text.lower() for word in words)

        matches = (spec for spec in self.specs if not misses(f"{spec.title} {spec.type} {spec.doc}"))
        self.list.clear()
        self.found = sorted(matches, key=lambda spec: misses(spec.title))
        self.list.addItems([spec.title for spec in self.found])
        self.list.setCurrentRow(0)
        self._describe(self.list.currentRow())

    def _describe(self, row: int) -> None:
        self.doc.setText(self.found[row].doc.partition("\n\n")[0] if row >= 0 else "No node matches.")

    def _choose(self) -> None:
        if self.found:
            self.hide()
            self.chosen.emit(self.found[self.list.currentRow()])
