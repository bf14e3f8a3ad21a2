"""Fields for numbers, which take arithmetic."""

import contextlib
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QValidator
from PySide6.QtWidgets import QSpinBox

from kernelgraph.editor import theme
from kernelgraph.editor.inspector.fields import Field
from kernelgraph.editor.inspector.typed import read_value
from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import is_number

_AXIS_COLORS = {"X": "error", "Y": "good", "Z": "accent", "R": "error", "G": "good", "B": "accent"}


class NumberField(Field):
    """It shows the letter of its `axis`, and leaves I to the Set Key command unless a word such as pi is half typed."""

    def __init__(self, read: Callable[[], str], write: Callable[[str], object], hint: str = "", axis: str = "") -> None:
        super().__init__(read, write, hint)
        self.axis = axis
        if axis:
            self.setTextMargins(self.fontMetrics().horizontalAdvance(axis), 0, -4, 0)
            self.setAccessibleName(axis)

    def event(self, event: QEvent) -> bool:
        is_i = (
            event.type() == QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and event.key() == Qt.Key.Key_I
        )
        return False if is_i and _number_in(self.text()) is not None else super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.axis:
            with QPainter(self) as painter:
                painter.setPen(theme.color(_AXIS_COLORS.get(self.axis, "dim")))
                painter.drawText(self.rect().adjusted(4, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, self.axis)


class WholeNumberBox(QSpinBox):
    """A spin box with no buttons."""

    def __init__(self, **properties: Any) -> None:
        super().__init__(buttonSymbols=QSpinBox.ButtonSymbols.NoButtons, **properties)

    def validate(self, text: str, position: int) -> object:
        is_whole = (number := _number_in(text)) is not None and self.minimum() <= number <= self.maximum()
        return QValidator.State.Acceptable if is_whole else QValidator.State.Intermediate, text, position

    def valueFromText(self, text: str) -> int:
        return _number_in(text) or 0


def _number_in(text: str) -> int | None:
    with contextlib.suppress(InputError):
        if is_number(number := read_value(text.strip())):
            return round(float(number))
    return None
