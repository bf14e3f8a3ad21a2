"""The Console dock: what nodes print."""

from collections import deque

from PySide6.QtGui import QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.document import Document
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import box, timer, tool_button

_KEPT_LINES = 5000
_BATCH_LINES = 400
_BATCH_MILLISECONDS = 100
_HINT = "What print and wp.printf write appears here. A node prints only when it runs, not when its result is reused."


class Console(QWidget):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__()
        self.lines = QPlainTextEdit(readOnly=True, maximumBlockCount=_KEPT_LINES, placeholderText=_HINT)
        self.lines.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.lines.setFont(theme.code_font())
        tools = box(tool_button("remove", "Clear the console", self.clear), None, margin=2)
        box(self.lines, tools, across=True, spacing=0, grow=self.lines, into=self)
        self.setFocusProxy(self.lines)
        self._waiting: deque[tuple[str, str]] = deque(maxlen=_KEPT_LINES)
        self._batch = timer(self, self._show, _BATCH_MILLISECONDS)
        session.printed.connect(self._add)
        document.opened.connect(self.clear)

    def clear(self) -> None:
        self._waiting.clear()
        self.lines.clear()
        self._retitle()

    def _retitle(self) -> None:
        """Marks the tab when there is something to read."""
        self.setWindowTitle("Console" if self.lines.document().isEmpty() else "Console ●")

    def _add(self, node: str, text: str) -> None:
        self._waiting += ((node, line) for line in text.split("\n"))
        if not self._batch.isActive():
            self._batch.start()

    def _show(self) -> None:
        """Appends one batch of lines, so that heavy printing does not block the window."""
        bar, cursor = self.lines.verticalScrollBar(), QTextCursor(self.lines.document())
        follows = bar.value() == bar.maximum()
        tag, plain = QTextCharFormat(), QTextCharFormat()
        tag.setForeground(theme.color("accent"))
        cursor.movePosition(QTextCursor.MoveOperation.End)
        cursor.beginEditBlock()
        for _ in range(min(len(self._waiting), _BATCH_LINES)):
            node, line = self._waiting.popleft()
            if not cursor.atStart():
                cursor.insertBlock()
            cursor.insertText(f"{node}: " if node else "", tag)
            cursor.insertText(line, plain)
        cursor.endEditBlock()
        if follows:
            bar.setValue(bar.maximum())
        if self._waiting:
            self._batch.start()
        self._retitle()
