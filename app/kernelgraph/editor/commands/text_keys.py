"""Keeps the window's commands working while a text field has the focus."""

from collections.abc import Iterable

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QWidget

from kernelgraph.editor.commands.command import Command, Key


class TextKeys(QObject):
    """Qt's text fields take Ctrl with some letters, such as E and U, for editing as in Emacs. A command comes first.

    Only the focused field is watched, since a filter on the application would run for every event.
    """

    def __init__(self, window: QWidget, commands: Iterable[Command]) -> None:
        super().__init__(window)
        self.keys = [keys for command in commands if not command.within for keys in command.shortcuts]
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._follow_focus)

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if new and new.testAttribute(Qt.WidgetAttribute.WA_InputMethodEnabled):
            new.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusOut and not QApplication.activePopupWidget():
            watched.removeEventFilter(self)
        if event.type() != QEvent.Type.ShortcutOverride or not isinstance(event, QKeyEvent):
            return False
        is_letter = Qt.Key.Key_A <= event.key() <= Qt.Key.Key_Z
        is_control = event.modifiers() & Qt.KeyboardModifier.ControlModifier
        is_history = event.matches(Key.Undo) or event.matches(Key.Redo)  # a field undoes its own typing first
        return bool(is_letter and is_control and not is_history and QKeySequence(event.keyCombination()) in self.keys)
