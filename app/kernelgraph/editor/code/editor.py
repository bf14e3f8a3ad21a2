"""A text box for Python: line numbers, indentation and an error mark."""

from PySide6.QtCore import QEvent, QRect, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QResizeEvent, QTextCursor, QTextFormat
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.code.highlight import Highlighter
from kernelgraph.editor.widgets import claims_undo

_INDENT = 4
Move = QTextCursor.MoveOperation
KEEP = QTextCursor.MoveMode.KeepAnchor


class CodeEditor(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap, undoRedoEnabled=False)
        self.setFont(theme.code_font())
        self.setTabStopDistance(self.fontMetrics().horizontalAdvance(" " * _INDENT))
        self.error_line: int | None = None
        self._highlighter = Highlighter(self.document())
        self._gutter = _Gutter(self)
        self.setViewportMargins(self.fontMetrics().horizontalAdvance("00000") + 4, 0, 0, 0)
        self.updateRequest.connect(lambda: self._gutter.update())

    def code(self) -> str:
        """Unlike `toPlainText`, this leaves no-break spaces as they are."""
        return self.document().toRawText().replace("\u2029", "\n")

    def change_to(self, code: str) -> None:
        """Replace only the part that differs and leave the cursor there, as an undo should."""
        old = self.code()
        start = _agreement(old, code)
        shared = _agreement(old[start:][::-1], code[start:][::-1])
        cursor = self.textCursor()
        for end, mode in ((start, QTextCursor.MoveMode.MoveAnchor), (len(old) - shared, KEEP)):
            cursor.setPosition(len(old[:end].encode("utf-16-le", "replace")) // 2, mode)
        cursor.insertText(code[start : len(code) - shared])
        self.setTextCursor(cursor)

    def mark_error(self, line: int | None) -> None:
        self.error_line = line
        marks = []
        if line and (block := self.document().findBlockByNumber(line - 1)).isValid():
            marks.append(mark := QTextEdit.ExtraSelection())
            mark.cursor = QTextCursor(block)
            mark.format.setBackground(theme.color("error_ground"))
            mark.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.setExtraSelections(marks)
        self._gutter.update()

    def event(self, event: QEvent) -> bool:
        return False if claims_undo(event) else super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._gutter.setGeometry(0, 0, self.viewportMargins().left(), self.height())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        cursor, key = self.textCursor(), event.key()
        before = cursor.block().text()[: cursor.positionInBlock()]
        margin = before[: len(before) - len(before.lstrip())]
        shifted = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if self.isReadOnly():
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

    def _shift_lines(self, outwards: bool) -> None:
        selection, document = self.textCursor(), self.document()
        last = max(selection.selectionStart(), selection.selectionEnd() - 1)
        for number in range(
            document.findBlock(selection.selectionStart()).blockNumber(), document.findBlock(last).blockNumber() + 1
        ):
            block = document.findBlockByNumber(number)
            cursor, text = QTextCursor(block), block.text()
            if outwards:
                cursor.movePosition(Move.Right, KEEP, min(_INDENT, len(text) - len(text.lstrip(" "))))
                cursor.removeSelectedText()
            elif text:
                cursor.insertText(" " * _INDENT)


def _agreement(a: str, b: str) -> int:
    """For how many characters two texts start alike."""
    return next((count for count, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


class _Gutter(QWidget):
    def __init__(self, editor: CodeEditor) -> None:
        super().__init__(editor)
        self.editor = editor

    def paintEvent(self, event: QPaintEvent) -> None:
        editor = self.editor
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.color("deep"))
            painter.setFont(editor.font())
            block = editor.firstVisibleBlock()
            while block.isValid():
                line = editor.blockBoundingGeometry(block).translated(editor.contentOffset()).toRect()
                if line.top() > self.height():
                    break
                number, row = block.blockNumber() + 1, QRect(0, line.top(), self.width(), editor.fontMetrics().height())
                if number == editor.error_line:
                    painter.fillRect(row, theme.color("error_ground"))
                    painter.fillRect(row.adjusted(0, 0, 3 - row.width(), 0), theme.color("error"))
                is_current = block == editor.textCursor().block()
                painter.setPen(
                    theme.color("error" if number == editor.error_line else "dim" if is_current else "faint")
                )
                painter.drawText(row.adjusted(0, 0, -10, 0), Qt.AlignmentFlag.AlignRight, str(number))
                block = block.next()
