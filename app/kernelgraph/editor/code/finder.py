"""The bar that finds and replaces in the code."""

import re

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QToolButton, QWidget

from kernelgraph.editor.code import text
from kernelgraph.editor.code.editor import CodeEditor
from kernelgraph.editor.widgets import box, label, push_button, tool_button

_MOST_MARKED = 500


class Finder(QWidget):
    replacing = Signal()  # before and after Replace All, which is one step to undo

    def __init__(self, editor: CodeEditor) -> None:
        super().__init__()
        self.editor = editor
        self.wanted, self.replacement = QLineEdit(placeholderText="Find"), QLineEdit(placeholderText="Replace with")
        self.case, self.words = (
            QToolButton(
                text=caption, toolTip=tip, accessibleName=tip, checkable=True, focusPolicy=Qt.FocusPolicy.NoFocus
            )
            for caption, tip in (("Aa", "Match case"), ("Word", "Whole words only"))
        )
        self.count = label(role="dim")
        self.one, self.all = push_button("Replace", self._replace), push_button("Replace All", self._replace_all)
        buttons = (
            tool_button("up", "Previous", lambda: self.step(backwards=True)),
            tool_button("down", "Next", self.step),
            tool_button("remove", "Close", self.dismiss),
        )
        self._second_row = box(self.replacement, self.one, self.all, across=True, grow=self.replacement)
        first_row = box(self.wanted, self.count, self.case, self.words, *buttons, across=True, grow=self.wanted)
        box(first_row, self._second_row, margin=4, into=self)
        self.setTabOrder(self.wanted, self.replacement)
        self.hide()
        for signal in (self.wanted.textEdited, self.case.toggled, self.words.toggled):
            signal.connect(self._search)
        editor.textChanged.connect(self._mark)
        editor.selectionChanged.connect(self._count)
        editor.escaped.connect(self.dismiss)
        self._matches: list[tuple[int, int]] = []

    def open(self, replacing: bool = False) -> None:
        if (selected := self.editor.textCursor().selectedText()) and "\u2029" not in selected:
            self.wanted.setText(selected)
        self._second_row.setVisible(replacing and not self.editor.isReadOnly())
        self.show()
        self.wanted.setFocus()
        self.wanted.selectAll()
        self._mark()

    def dismiss(self) -> None:
        self.editor.setFocus()
        self.hide()
        self._mark()

    def step(self, backwards: bool = False) -> None:
        """Select the next match, going round at the end."""
        if self.isHidden():
            self.show()
            self._mark()
        start, end = self._selection()
        if backwards:
            self._select([match for match in self._matches if match[0] < start][-1:] or self._matches[-1:])
        else:
            self._select([match for match in self._matches if match[0] >= end] or self._matches)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.dismiss()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif self.replacement.hasFocus():
            self._replace()
        else:
            self.step(backwards=bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))

    def _selection(self) -> tuple[int, int]:
        return self.editor.textCursor().selectionStart(), self.editor.textCursor().selectionEnd()

    def _select(self, matches: list[tuple[int, int]]) -> None:
        if matches:
            self.editor.setTextCursor(self.editor.span(*matches[0]))

    def _search(self) -> None:
        self._mark()
        start, _ = self._selection()
        self._select([match for match in self._matches if match[0] >= start] or self._matches)

    def _mark(self) -> None:
        self._matches = []
        if not self.isHidden() and (wanted := re.escape(text.widened(self.wanted.text()))):
            pattern = rf"(?<!\w){wanted}(?!\w)" if self.words.isChecked() else wanted
            found = re.finditer(
                pattern, text.widened(self.editor.code()), 0 if self.case.isChecked() else re.IGNORECASE
            )
            self._matches = [match.span() for match in found]
        self.editor.shade("found", self._matches[:_MOST_MARKED], "warning_ground")
        self._count()

    def _count(self) -> None:
        matches, selection = self._matches, self._selection()
        current = f"{matches.index(selection) + 1} of " if selection in matches else ""
        self.count.setText(f"{current}{len(matches)}" if matches else "none" if self.wanted.text() else "")

    def _replace(self) -> None:
        if self._selection() in self._matches and not self.editor.isReadOnly():
            self.editor.insertPlainText(self.replacement.text())
        self.step()

    def _replace_all(self) -> None:
        if not self.editor.isReadOnly():
            self.replacing.emit()
            with self.editor.one_change():
                for match in reversed(self._matches):
                    self.editor.span(*match).insertText(self.replacement.text())
            self.replacing.emit()
