"""The line between the two sides of an A/B wipe."""

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from kernelgraph.editor import theme
from kernelgraph.editor.viewer.display import Navigable, Tool

_NEAR = 6  # pixels from the line, within which the mouse takes it


class Wipe(Tool):
    cursor = Qt.CursorShape.SplitHCursor

    def __init__(self, display: Navigable) -> None:
        self.display = display
        self._before: float | None = None  # the split, while the line is held

    def hover(self, at: QPointF | None) -> bool:
        display = self.display
        return bool(at is not None and display.other and abs(at.x() - display.divider) <= _NEAR)

    def press(self, at: QPointF) -> bool:
        self._before = self.display.split
        return self.hover(at)

    def move(self, at: QPointF, snaps: bool) -> None:
        if self._before is not None:
            self.display.split = min(max(at.x() / self.display.width(), 0), 1)
            self.display.update()

    def release(self, cancels: bool) -> None:
        if cancels and self._before is not None:
            self.display.split = self._before
            self.display.update()
        self._before = None

    def paint(self, painter: QPainter) -> None:
        if not self.display.other:
            return
        x, height = self.display.divider, self.display.height()
        for color, width in ((QColor(0, 0, 0, 150), 4), (theme.color("text"), 2)):
            painter.setPen(QPen(color, width))
            painter.drawLine(QLineF(x, 0, x, height))
        painter.setPen(theme.color("deep"))
        painter.setBrush(theme.color("text"))
        painter.drawRoundedRect(tab := QRectF(x - 20, height - 26, 40, 18), 9, 9)
        painter.drawText(tab, Qt.AlignmentFlag.AlignCenter, "A | B")
