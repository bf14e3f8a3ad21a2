"""The contact sheet, which fills as the cases finish."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRect, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from kernelgraph.editor import theme
from kernelgraph.editor.widgets import paint_hint, tooltip
from kernelgraph.model.variations import Grid
from kernelgraph.worker.protocol.sweeps import LEVELS, PICTURE_SIZE, Outcome

_MARGIN = 6
_MOST_NUMBERS = 3  # under a picture
_ERROR_HEIGHT = 90
_HINT = "Give each input its values, as 1, 2, 5 or as START:STOP:COUNT.\nStart shows a picture of each case here."
Index = QModelIndex | QPersistentModelIndex
Role, State = Qt.ItemDataRole, QStyle.StateFlag
_TOP = QModelIndex()


class Cases(QAbstractTableModel):
    def __init__(self, grid: Grid, parent: "Sheet") -> None:
        super().__init__(parent)
        self.grid, self.columns = grid, grid.columns
        self.outcomes: dict[int, Outcome] = {}

    def case(self, index: Index) -> int | None:
        case = index.row() * self.columns + index.column()
        return case if index.isValid() and case < len(self.grid) else None

    def rowCount(self, parent: Index = _TOP) -> int:
        return -(-len(self.grid) // self.columns)

    def columnCount(self, parent: Index = _TOP) -> int:
        return self.columns

    def flags(self, index: Index) -> Qt.ItemFlag:
        return Qt.ItemFlag.NoItemFlags if self.case(index) is None else super().flags(index)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if (case := self.case(index)) is None:
            return None
        outcome = self.outcomes.get(case)
        results = [] if not outcome else _numbers(outcome) if outcome.ok else [outcome.status]
        text = "\n".join([*self.grid.labels(case), *results])
        return tooltip(text) if role == Role.ToolTipRole else text if role == Role.AccessibleTextRole else None


class Sheet(QTableView):
    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__(showGrid=False, tabKeyNavigation=False, mouseTracking=True, accessibleName="Cases")
        self.cases: Cases | None = None
        self.output = ""  # the one that is pictured
        self.applied: int | None = None  # the case whose values the graph has
        self.picture_height = self._number_lines = 0
        self.setItemDelegate(_Cell(self))
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.horizontalHeader().hide()
        self.verticalHeader().hide()
        self.horizontalHeader().setDefaultSectionSize(PICTURE_SIZE + 2 * _MARGIN)
        self.clicked.connect(self._choose)

    def lay_out(self, grid: Grid | None) -> None:
        before, self.cases, self.applied = self.cases, Cases(grid, self) if grid else None, None
        self.setModel(self.cases)
        if before:
            before.deleteLater()
        self.picture_height = self._number_lines = 0
        self.add([])

    def add(self, outcomes: list[Outcome]) -> None:
        if not self.cases:
            return
        for outcome in outcomes:
            self.cases.outcomes[outcome.case] = outcome
            heights = (int.from_bytes(png[20:24]) for png in outcome.pictures.values())  # from the PNG's header
            self.picture_height = max(self.picture_height, *heights, 0 if outcome.ok else _ERROR_HEIGHT)
            self._number_lines = max(self._number_lines, min(len(outcome.numbers), _MOST_NUMBERS))
        lines = len(self.cases.grid.variations) + self._number_lines
        self.verticalHeader().setDefaultSectionSize(
            self.picture_height + lines * self.fontMetrics().height() + 3 * _MARGIN
        )
        self.viewport().update()

    def show_output(self, name: str) -> None:
        self.output = name
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.cases:
            paint_hint(self, _HINT)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self._choose(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _choose(self, index: QModelIndex) -> None:
        if self.cases and (case := self.cases.case(index)) is not None:
            self.chosen.emit(case)


class _Cell(QStyledItemDelegate):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet)
        self.sheet = sheet

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        sheet, cases = self.sheet, self.sheet.cases
        if not cases or (case := cases.case(index)) is None:
            return
        outcome, metrics = cases.outcomes.get(case), option.fontMetrics
        is_under_mouse, has_focus = option.state & State.State_MouseOver, option.state & State.State_HasFocus
        painter.save()
        painter.setPen(QPen(theme.color("accent"), 1) if has_focus else QPen(Qt.PenStyle.NoPen))
        painter.setBrush(theme.color("selection" if case == sheet.applied else "line" if is_under_mouse else "panel"))
        painter.drawRoundedRect(option.rect.adjusted(2, 2, -3, -3), 4, 4)
        frame = QRect(option.rect.x() + _MARGIN, option.rect.y() + _MARGIN, PICTURE_SIZE, sheet.picture_height)
        self._paint_result(painter, frame, outcome)
        labels = [(text, "text") for text in cases.grid.labels(case)]
        labels += [(text, "good") for text in _numbers(outcome)[:_MOST_NUMBERS]] if outcome else []
        for row, (text, color) in enumerate(labels):
            painter.setPen(theme.color(color))
            baseline = frame.y() + frame.height() + _MARGIN // 2 + row * metrics.height() + metrics.ascent()
            painter.drawText(
                frame.x() + 2, baseline, metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, frame.width() - 4)
            )
        painter.restore()

    def _paint_result(self, painter: QPainter, frame: QRect, outcome: Outcome | None) -> None:
        painter.fillRect(frame, theme.color("error_ground" if outcome and not outcome.ok else "canvas"))
        if outcome and not outcome.ok:
            painter.setPen(theme.color("error_text"))
            painter.drawText(frame.adjusted(4, 2, -4, -2), Qt.TextFlag.TextWordWrap, outcome.status)
        elif outcome and (png := outcome.pictures.get(self.sheet.output)):
            image = QImage.fromData(png)
            spare = frame.size() - image.size()
            painter.drawImage(frame.x() + spare.width() // 2, frame.y() + spare.height() // 2, image)
            if levels := image.text(LEVELS):
                corner = Qt.AlignmentFlag.AlignBottom | Qt.AlignmentFlag.AlignRight
                painter.fillRect(painter.boundingRect(frame, corner, f" {levels} "), theme.color("deep"))
                painter.setPen(theme.color("dim"))
                painter.drawText(frame, corner, f" {levels} ")


def _numbers(outcome: Outcome) -> list[str]:
    return [f"{name}: {number:.6g}" for name, number in outcome.numbers.items()]
