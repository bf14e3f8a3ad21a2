"""Controls that are bound to the document: each reads its value when refreshed, and writes it when the user is done."""

from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget

from kernelgraph.editor.widgets import claims_undo, label, tooltip


class Bound:
    def refresh(self) -> None:
        raise NotImplementedError


def refresh_children(parent: QWidget) -> None:
    """Refreshes the nearest bound descendants, each of which refreshes its own."""
    for child in parent.children():
        if isinstance(child, Bound):
            child.refresh()
        elif isinstance(child, QWidget):
            refresh_children(child)


class Field(QLineEdit, Bound):
    def __init__(self, read: Callable[[], str], write: Callable[[str], object], hint: str = "") -> None:
        super().__init__(placeholderText=hint, minimumWidth=40)
        self.read, self.write = read, write
        self.editingFinished.connect(self.commit)

    def commit(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.write(self.text().strip())

    def refresh(self) -> None:
        if not self.isModified() and self.text() != (text := self.read()):
            self.setText(text)
            self.setCursorPosition(0)

    def event(self, event: QEvent) -> bool:
        return False if claims_undo(event) and not self.isModified() else super().event(event)


class Choice(QComboBox, Bound):
    def __init__(
        self,
        options: Callable[[], Iterable[str]],
        read: Callable[[], str],
        write: Callable[[str], object],
        applies: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(maxVisibleItems=20, focusPolicy=Qt.FocusPolicy.StrongFocus, minimumContentsLength=4)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.options, self.read, self.applies = options, read, applies
        self._items: list[str] = []
        self.textActivated.connect(write)

    def refresh(self) -> None:
        self.setEnabled(self.applies())
        current = self.read()
        if (items := list(dict.fromkeys([*self.options(), current]))) != self._items:
            self._items = items
            self.clear()
            self.addItems(items)
            self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        self.setCurrentIndex(items.index(current))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling the inspector must not change what passes under the mouse


class Switch(QCheckBox, Bound):
    def __init__(self, text: str, read: Callable[[], object], write: Callable[[bool], object]) -> None:
        super().__init__(text)
        self.read = read
        self.clicked.connect(lambda: write(self.isChecked()))

    def refresh(self) -> None:
        self.setChecked(bool(self.read()))


def form(rows: Sequence[tuple[str, QWidget, str]]) -> QWidget:
    """Rows of a caption, a control and a tip."""
    widget = QWidget()
    layout = QFormLayout(widget, horizontalSpacing=8, verticalSpacing=5)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for caption, control, tip in rows:
        title = label(widget.fontMetrics().elidedText(caption, Qt.TextElideMode.ElideRight, 120))
        title.setMinimumWidth(76)
        control.setAccessibleName(caption)
        for part in (title, control) if tip else ():
            part.setToolTip(tooltip(tip))
        layout.addRow(title, control)
    return widget
