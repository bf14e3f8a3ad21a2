"""A text box for Python: indentation, comments, brackets, zoom, and marks on what is wrong."""

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence

from PySide6.QtCore import QEvent, QMimeData, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent, QTextBlock, QTextCharFormat, QTextCursor, QTextFormat, QWheelEvent
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit

from kernelgraph.editor import theme
from kernelgraph.editor.code import text
from kernelgraph.editor.code.gutter import Gutter
from kernelgraph.editor.code.highlight import Highlighter
from kernelgraph.editor.files import storage
from kernelgraph.editor.widgets import claims_undo
from kernelgraph.model.errors import Error

_INDENT = 4
_ZOOM_SETTING, _ZOOMS = "code_zoom", range(-4, 25)  # points more than usual
_WHEEL_NOTCH = 120
_MODIFIERS = (Qt.Key.Key_Shift, Qt.Key.Key_Control, Qt.Key.Key_Alt, Qt.Key.Key_AltGr, Qt.Key.Key_Meta)
_LAYERS = ("line", "found", "brackets", "hints", "error", "missing")  # of marks, from the bottom up
Move = QTextCursor.MoveOperation
KEEP = QTextCursor.MoveMode.KeepAnchor


class CodeEditor(QPlainTextEdit):
    keyed = Signal(str)  # after a key has had its effect, with its character if it has one
    escaped = Signal()

    def __init__(self) -> None:
        super().__init__(lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap, undoRedoEnabled=False)
        self._highlighter = Highlighter(self.document())
        self._gutter = Gutter(self)
        self.marks: dict[str, list[QTextEdit.ExtraSelection]] = {layer: [] for layer in _LAYERS}
        self._turned = self._zoom = 0
        with contextlib.suppress(TypeError, ValueError):
            self._zoom = int(str(storage.settings().value(_ZOOM_SETTING)))
        self._set_font()
        self.updateRequest.connect(lambda: self._gutter.update())
        self.cursorPositionChanged.connect(self._match_brackets)
        self.textChanged.connect(self._match_brackets)

    @property
    def error_line(self) -> int | None:
        return self._gutter.error_line

    def code(self) -> str:
        """Returns the text. Unlike `toPlainText`, it keeps no-break spaces."""
        return self.document().toRawText().replace("\u2029", "\n")

    def span(self, start: int, end: int) -> QTextCursor:
        cursor = QTextCursor(self.document())
        cursor.setPosition(start)
        cursor.setPosition(end, KEEP)
        return cursor

    @contextlib.contextmanager
    def one_change(self) -> Iterator[None]:
        """Groups several changes, so that they are laid out and signalled once."""
        cursor = self.textCursor()
        cursor.beginEditBlock()
        yield
        cursor.endEditBlock()

    @property
    def place(self) -> tuple[int, int]:
        """Where the cursor is, and the first line in view."""
        return self.textCursor().position(), self.verticalScrollBar().value()

    def start_with(self, code: str, place: tuple[int, int]) -> None:
        self.setPlainText(code)
        position = min(place[0], text.length(code))
        self.setTextCursor(self.span(position, position))
        self.verticalScrollBar().setValue(place[1])

    def change_to(self, code: str) -> None:
        """Replace only the part that differs and leave the cursor there, as an undo should."""
        old = self.code()
        start = _common_prefix(old, code)
        shared = _common_prefix(old[start:][::-1], code[start:][::-1])
        cursor = self.span(text.length(old[:start]), text.length(old[: len(old) - shared]))
        cursor.insertText(code[start : len(code) - shared])
        self.setTextCursor(cursor)

    def zoom(self, steps: int | None) -> None:
        """Changes the text's size by some points. None restores the default."""
        self._zoom = 0 if steps is None else self._zoom + steps
        self._set_font()
        storage.settings().setValue(_ZOOM_SETTING, self._zoom)

    def _set_font(self) -> None:
        font, self._zoom = theme.code_font(), min(max(self._zoom, _ZOOMS[0]), _ZOOMS[-1])
        font.setPointSizeF(font.pointSizeF() + self._zoom)
        self.setFont(font)
        self.setTabStopDistance(self.fontMetrics().horizontalAdvance(" " * _INDENT))
        self.setViewportMargins(self.fontMetrics().horizontalAdvance("00000") + 4, 0, 0, 0)
        self._gutter.resize(self.viewportMargins().left(), self.height())

    # Marks

    def mark_error(self, error: Error | None) -> None:
        cursor = self._place_of(error) if error else None
        self._gutter.error_line = error.line if error and cursor else None
        self._gutter.update()
        ground = QTextCharFormat()
        ground.setBackground(theme.color("error_ground"))
        ground.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self._mark("line", [(QTextCursor(cursor.block()), ground)] if cursor else [])
        self._mark("error", [(cursor, _underline("error", error.message))] if error and cursor else [])

    def mark_hints(self, hints: Sequence[Error]) -> None:
        places = [(self._place_of(hint), hint.message) for hint in hints]
        self._mark("hints", [(cursor, _underline("warning", message)) for cursor, message in places if cursor])

    def mark_missing(self, remarks: Mapping[ast.expr, str]) -> None:
        marks = []
        for node, remark in remarks.items():
            block = self.document().findBlockByNumber(node.lineno - 1)
            line = block.text().encode(errors="replace")  # Python counts in bytes
            ends = (node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None)
            start, end = (block.position() + text.length(line[:at].decode(errors="ignore")) for at in ends)
            marks.append((self.span(start, end), _underline("warning", remark)))
        self._mark("missing", marks)

    def shade(self, layer: str, spans: Sequence[tuple[int, int]], color: str) -> None:
        ground = QTextCharFormat()
        ground.setBackground(theme.color(color))
        self._mark(layer, [(self.span(*span), ground) for span in spans])

    def go_to(self, error: Error) -> None:
        if cursor := self._place_of(error):
            cursor.setPosition(cursor.selectionStart())
            self.setTextCursor(cursor)
            self.centerCursor()

    def position_at(self, point: QPoint) -> int | None:
        """Returns the position of the character under a point of the viewport, if there is one."""
        cursor = self.cursorForPosition(point)
        box = self.cursorRect(cursor)
        is_near = box.top() <= point.y() <= box.bottom() and abs(box.x() - point.x()) <= box.height()
        return max(0, cursor.position() - (point.x() < box.x())) if is_near else None

    def remark_at(self, position: int) -> str:
        marks = [*self.marks["missing"], *self.marks["error"], *self.marks["hints"]]
        around = (mark for mark in marks if mark.cursor.selectionStart() <= position < mark.cursor.selectionEnd())
        return next((mark.format.toolTip() for mark in around), "")

    def _place_of(self, error: Error) -> QTextCursor | None:
        """Selects an error's columns, or else the first name from its message on its line, or else the line."""
        block = self.document().findBlockByNumber((error.line or 0) - 1)
        if not error.line or not block.isValid():
            return None
        line = block.text()
        names = re.finditer(r"'(\w+)'|((?:in|out)puts(?:\.\w+)+)", error.message)
        named = (re.search(rf"[\w.]*\b{re.escape(name[1] or name[2])}\b", line) for name in names)
        columns = next((found.span() for found in named if found), (len(line) - len(line.lstrip()), len(line)))
        if error.columns and error.source == line:
            columns = error.columns
        return self.span(*(block.position() + text.length(line[:column]) for column in columns))

    def _mark(self, layer: str, marks: Sequence[tuple[QTextCursor, QTextCharFormat]]) -> None:
        if marks or self.marks[layer]:
            self.marks[layer] = [QTextEdit.ExtraSelection() for _ in marks]
            for selection, (cursor, style) in zip(self.marks[layer], marks, strict=True):
                selection.cursor, selection.format = cursor, style
            self.setExtraSelections([mark for layer in self.marks.values() for mark in layer])

    def _match_brackets(self) -> None:
        pair = text.brackets_at(text.bare(self.code()), self.textCursor().position()) or ()
        self.shade("brackets", [(at, at + 1) for at in pair if at is not None], "error" if None in pair else "faint")

    # Events

    def event(self, event: QEvent) -> bool:
        return False if claims_undo(event) else super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        was_in_view = 0 <= self.cursorRect().center().y() < event.oldSize().height()
        super().resizeEvent(event)
        self._gutter.resize(self.viewportMargins().left(), self.height())
        if was_in_view and self.hasFocus():  # a message must not cover the line that is being typed
            self.ensureCursorVisible()

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        """Refuses dropped files, which would insert their URLs."""
        return not any(url.isLocalFile() for url in source.urls()) and super().canInsertFromMimeData(source)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            steps, self._turned = divmod(self._turned + event.angleDelta().y(), _WHEEL_NOTCH)
            self.zoom(steps)
        else:
            super().wheelEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        cursor, key = self.textCursor(), event.key()
        before = cursor.block().text()[: cursor.positionInBlock()]
        margin = before[: len(before) - len(before.lstrip())]
        shifted = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if key == Qt.Key.Key_Escape:
            self.escaped.emit()
        elif self.isReadOnly():
            super().keyPressEvent(event)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if before.partition("#")[0].rstrip().endswith((":", "(", "[")):
                margin += " " * _INDENT
            elif before.split()[:1] in (["return"], ["break"], ["continue"], ["pass"]):
                margin = margin[:-_INDENT]
            self.insertPlainText("\n" + margin)
            self.horizontalScrollBar().setValue(0)
        elif key in (Qt.Key.Key_Tab, Qt.Key.Key_Backtab) and (shifted or cursor.hasSelection()):
            self._shift_lines(outwards=shifted)
        elif key == Qt.Key.Key_Tab:
            self.insertPlainText(" " * (_INDENT - len(before) % _INDENT))
        elif key == Qt.Key.Key_Backspace and before and not before.strip(" ") and not cursor.hasSelection():
            cursor.movePosition(Move.Left, KEEP, (len(before) - 1) % _INDENT + 1)
            cursor.removeSelectedText()
        else:
            super().keyPressEvent(event)
        if key not in _MODIFIERS:
            self.keyed.emit(event.text())

    # Whole lines

    def toggle_comment(self) -> None:
        """Comment out the selected lines or, if all of them are comments, take that back."""
        lines = [(block.position(), block.text()) for block in self._selected_lines() if block.text().strip()]
        if self.isReadOnly() or not lines:
            return
        comments = [re.match(r"\s*(# ?)", line) for _, line in lines]
        margin = min(len(line) - len(line.lstrip()) for _, line in lines)
        with self.one_change():
            for (start, _), comment in reversed(list(zip(lines, comments, strict=True))):
                if comment and all(comments):
                    self.span(start + comment.start(1), start + comment.end(1)).removeSelectedText()
                else:
                    self.span(start + margin, start + margin).insertText("# ")

    def _selected_lines(self) -> list[QTextBlock]:
        selection, document = self.textCursor(), self.document()
        ends = selection.selectionStart(), max(selection.selectionStart(), selection.selectionEnd() - 1)
        first, last = (document.findBlock(end).blockNumber() for end in ends)
        return [document.findBlockByNumber(number) for number in range(first, last + 1)]

    def _shift_lines(self, outwards: bool) -> None:
        with self.one_change():
            for block in self._selected_lines():
                cursor, line = QTextCursor(block), block.text()
                if outwards:
                    cursor.movePosition(Move.Right, KEEP, min(_INDENT, len(line) - len(line.lstrip(" "))))
                    cursor.removeSelectedText()
                elif line:
                    cursor.insertText(" " * _INDENT)


def _underline(color: str, remark: str) -> QTextCharFormat:
    style = QTextCharFormat()
    style.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
    style.setUnderlineColor(theme.color(color))
    style.setToolTip(remark)
    return style


def _common_prefix(a: str, b: str) -> int:
    """Returns the length of the common prefix."""
    return next((count for count, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
