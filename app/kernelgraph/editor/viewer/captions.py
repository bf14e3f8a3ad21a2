"""The viewer's labels. None asks for room, since the picture would then change its size with their text."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.widgets import show_text


class Elided(QLabel):
    """Leaves out the words that there is no room for, since part of a number would read as another."""

    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.setPen(theme.color("dim"))
            words = text if text == self.text() else text.rpartition(" ")[0].rstrip() + " …"
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, words)


class Overlay(QLabel):
    """Lies over its parent's top left corner or along its bottom, in as many lines as it takes."""

    def __init__(self, parent: QWidget, at_top: bool) -> None:
        super().__init__(parent, textFormat=Qt.TextFormat.PlainText, wordWrap=True, margin=4, visible=False)
        self._under, self._at_top = parent, at_top
        self.setAutoFillBackground(True)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        parent.installEventFilter(self)

    def say(self, text: str) -> None:
        if text != self.text():
            show_text(self, text)
            self._place()
        self.raise_()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _place(self) -> None:
        needed = self.fontMetrics().size(0, self.text()).width() + 3 * self.margin()
        width = min(needed, self._under.width()) if self._at_top else self._under.width()
        height = self.heightForWidth(width)
        self.setGeometry(0, 0 if self._at_top else self._under.height() - height, width, height)
