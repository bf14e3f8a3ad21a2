"""The spreadsheet. It holds only the rows near those in sight, and the worker sorts.

Qt's own table keeps something for every row, and visits every selected one when it paints.
"""

from typing import Any

import numpy as np
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QGridLayout, QScrollBar

from kernelgraph.editor import theme
from kernelgraph.editor.viewer.display import Display
from kernelgraph.model.values import Array
from kernelgraph.worker.protocol.views import WINDOW, Preview, Region, Sheet, tabulated

_FLOAT_CHARACTERS = {2: 10, 4: 14, 8: 24}  # the longest, by the size of the number
_PADDING = 8
_MOST_SCROLL = 2**31 - 1
Key, Align = Qt.Key, Qt.AlignmentFlag


class SheetView(Display):
    def __init__(self) -> None:
        super().__init__()
        self.sheet = Sheet(0, 0, [])
        self.cells: Array = np.zeros((0, 0))
        self.headers: tuple[str, ...] = ()
        self.sort: int | None = None
        self.descending = False
        self._corners: tuple[QPoint, QPoint] | None = None  # of the selection: where it began, and where it has got to
        self._characters: Array = np.zeros(1, int)  # of the labels, and then of each column
        self._is_text = False
        self.setFont(theme.code_font())
        self.down, self.across = (
            QScrollBar(Qt.Orientation.Vertical),
            QScrollBar(Qt.Orientation.Horizontal, singleStep=20),
        )
        layout = QGridLayout(self, spacing=0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.down, 0, 1)
        layout.addWidget(self.across, 1, 0)
        layout.setColumnStretch(0, 1)
        layout.setRowStretch(0, 1)
        for bar in (self.down, self.across):
            bar.valueChanged.connect(self._moved)

    def display(self, preview: Preview, is_new: bool) -> None:
        """Shows rows. The scroll position is kept for the same columns, so that two nodes can be compared."""
        assert preview.sheet
        longest = [max(map(len, preview.sheet.labels), default=1)]
        longest += [
            max(len(name) + 2, _longest(cells)) for name, cells in zip(preview.headers, preview.data.T, strict=True)
        ]
        if is_other := preview.headers != self.headers:
            self.across.setValue(0)
            self.down.setValue(0)
        if is_other or is_new:
            self._characters, self._corners, self.sort = np.array(longest), None, None
        self._characters = np.maximum(self._characters, longest)  # never narrower, or they would flicker
        self.sheet, self.cells, self.headers = preview.sheet, preview.data, preview.headers
        self._is_text = preview.kind == "attributes"
        self._lay_out()

    def needs(self) -> dict[str, Any]:
        first = max(self.down.value() // WINDOW - 1, 0) * WINDOW
        last = first + (3 + self._page // WINDOW) * WINDOW
        return {"region": Region(first, 0, last, 0), "sort": self.sort, "descending": self.descending}

    def frame_all(self) -> None:
        self.down.setValue(0)

    @property
    def selection(self) -> Region:
        """The selected region, or the whole table if nothing is selected."""
        if not self._corners:
            return Region(0, 0, self.sheet.rows, len(self.headers))
        (left, right), (top, bottom) = (sorted(map(part, self._corners)) for part in (QPoint.x, QPoint.y))
        return Region(top, left, min(bottom + 1, self.sheet.rows), right + 1)

    def selected_text(self) -> str | None:
        """Returns the selection as text, or None if some of its rows are only in the worker."""
        top, left, bottom, right = self.selection
        top, bottom = top - self.sheet.first, bottom - self.sheet.first
        return tabulated(self.cells[top:bottom, left:right]) if top >= 0 and bottom <= len(self.cells) else None

    def area(self, row: int | None, column: int | None) -> QRect:
        """Returns a cell's rectangle. Row None has the headers, and column None the labels."""
        edges, top = self._edges, 0 if row is None else (row - self.down.value() + 1) * self._line
        if column is None:
            return QRect(0, top, edges[0], self._line)
        return QRect(edges[column] - self.across.value(), top, edges[column + 1] - edges[column], self._line)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()
        self.changed.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        by = event.angleDelta()
        QApplication.sendEvent(self.across if abs(by.x()) > abs(by.y()) else self.down, event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = event.position().toPoint()
        if not (self.sheet.rows and at.x() + self.across.value() < self._edges[-1]):
            return
        cell, is_label = self._cell_at(at), at.x() < self._edges[0]
        if at.y() >= self._line:
            extends = self._corners and event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            start = QPoint(len(self.headers) - 1, cell.y()) if is_label else cell
            self._select(self._corners[0] if self._corners and extends else start, cell)
        elif not is_label:  # up, then down, then as it was
            if self.sort != cell.x():
                self.sort, self.descending = cell.x(), False
            else:
                self.sort, self.descending = None if self.descending else self.sort, not self.descending
            self._corners = None
            self.down.setValue(0)
            self._moved()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._corners:
            self._select(self._corners[0], self._cell_at(event.position().toPoint()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        rows, last = self.sheet.rows, QPoint(len(self.headers) - 1, min(self.sheet.rows, _MOST_SCROLL) - 1)
        moves: dict[int, tuple[int, int]] = {
            **{Key.Key_Left: (-1, 0), Key.Key_Right: (1, 0), Key.Key_Up: (0, -1), Key.Key_Down: (0, 1)},
            **{Key.Key_PageUp: (0, -self._page), Key.Key_PageDown: (0, self._page)},
            **{Key.Key_Home: (0, -rows), Key.Key_End: (0, rows)},
        }
        if rows and event.matches(QKeySequence.StandardKey.SelectAll):
            self._corners = last, QPoint()
            self.update()
        elif rows and event.key() in moves:
            start, end = self._corners or (QPoint(0, self.down.value()),) * 2
            x, y = moves[event.key()]
            end = QPoint(min(max(end.x() + x, 0), last.x()), min(max(end.y() + y, 0), last.y()))
            self._select(start if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else end, end)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        first, line = self.down.value(), self._line
        rows = range(first, min(first + self._page + 1, self.sheet.rows))
        held = range(max(rows.start, self.sheet.first), min(rows.stop, self.sheet.first + len(self.cells)))
        part = slice(held.start - self.sheet.first, max(held.stop - self.sheet.first, 0))
        with QPainter(self) as painter:

            def write(area: QRect, texts: list[str], color: str, is_left: bool = False) -> None:
                inner = area.adjusted(_PADDING, 0, -_PADDING, 0)
                for number, text in enumerate(texts):
                    painter.setPen(theme.color("error" if text in ("nan", "inf", "-inf") else color))
                    side = Align.AlignLeft if is_left else Align.AlignRight
                    painter.drawText(inner.translated(0, number * line), side | Align.AlignVCenter, text)

            painter.fillRect(self.rect(), theme.color("deep"))
            for row in rows[1 - first % 2 :: 2]:
                painter.fillRect(0, (row - first + 1) * line, self.width(), line, theme.color("canvas"))
            top, left, bottom, right = self.selection
            if self._corners and (seen := range(max(top, rows.start), min(bottom, rows.stop))):
                painter.fillRect(self.area(seen[0], left) | self.area(seen[-1], right - 1), theme.color("selection"))
            painter.fillRect(0, 0, self.width(), line, theme.color("panel"))
            for column, header in enumerate(self.headers):
                if (area := self.area(None, column)).intersects(self.rect()):
                    mark = "▴▾"[self.descending] + " " if column == self.sort else ""
                    write(area, [mark + header], "accent" if mark else "dim", self._is_text)
                    if held:
                        texts = self.cells[part, column].astype(str).tolist()
                        write(self.area(held.start, column), texts, "text", self._is_text)
            painter.fillRect(0, 0, self._edges[0], self.height(), theme.color("panel"))
            if held:
                write(self.area(held.start, None), self.sheet.labels[part], "dim")
            if self.across.isVisible():
                painter.fillRect(self.across.geometry(), theme.color("deep"))

    @property
    def _line(self) -> int:
        return self.fontMetrics().height() + 5

    @property
    def _page(self) -> int:
        """How many rows are wholly in sight."""
        return max((self.height() - self.across.sizeHint().height()) // self._line - 1, 1)

    @property
    def _edges(self) -> list[int]:
        """The right edges of the labels and of each column."""
        widths = self._characters * self.fontMetrics().horizontalAdvance("0" * 16) // 16 + 2 * _PADDING + 1
        return list(np.cumsum(widths).tolist())

    def _cell_at(self, at: QPoint) -> QPoint:
        column = int(np.searchsorted(self._edges[1:-1], at.x() + self.across.value(), "right"))
        row = min(max(self.down.value() + at.y() // self._line - 1, 0), self.sheet.rows - 1)
        return QPoint(0 if at.x() < self._edges[0] else column, row)

    def _select(self, start: QPoint, end: QPoint) -> None:
        self._corners = start, end
        self.down.setValue(max(min(self.down.value(), end.y()), end.y() - self._page + 1))
        area = self.area(end.y(), end.x())
        beyond = max(area.right() + self.down.sizeHint().width() - self.width(), 0)
        self.across.setValue(self.across.value() + min(area.left() - self._edges[0], beyond))
        self.update()

    def _lay_out(self) -> None:
        width = self.width() - self.down.sizeHint().width()
        for bar, whole, page in ((self.down, self.sheet.rows, self._page), (self.across, self._edges[-1], width)):
            bar.setRange(0, min(max(whole - page, 0), _MOST_SCROLL))
            bar.setPageStep(page)
            bar.setVisible(whole > page)
        self.update()

    def _moved(self) -> None:
        self.update()
        self.changed.emit()


def _longest(cells: Array) -> int:
    if cells.dtype.kind == "f":
        return _FLOAT_CHARACTERS.get(cells.itemsize, 24)
    return int(np.strings.str_len(cells.astype(str)).max(initial=0))
