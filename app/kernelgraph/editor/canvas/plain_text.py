"""Text that is typed on the canvas."""

from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QGraphicsTextItem


class PlainText(QGraphicsTextItem):
    """A text item that pastes plain text. Qt's default would paste a web page's fonts and pictures."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Paste):
            self.textCursor().insertText(QApplication.clipboard().text())
        else:
            super().keyPressEvent(event)
