"""Small widgets that every panel uses."""

import html
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QKeyEvent, QKeySequence, QPainter
from PySide6.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from kernelgraph.editor import theme

_LONGEST_TEXT = 4000


def label(text: str = "", role: str = "", wrap: bool = False, **properties: Any) -> QLabel:
    """Makes a plain-text label, since its text may come from an untrusted file. `role` picks its style."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap, **properties)
    widget.setProperty("role", role)
    if wrap:  # a long word must not widen its dock
        widget.setSizePolicy(QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred))
        widget.setWordWrap(True)
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return widget


def show_text(widget: QLabel, text: str) -> None:
    """Sets a label's text, and hides the label if that is empty."""
    widget.setText(_shortened(text))
    widget.setVisible(bool(text))


def tooltip(text: str) -> str:
    """Escapes text for a tooltip, which Qt would otherwise read as rich text if it looked like HTML."""
    return f"<p style='white-space: pre-wrap'>{html.escape(_shortened(text))}</p>" if text else ""


def menu_text(text: str) -> str:
    """Escapes text for a menu or a button, where & marks a mnemonic and a tab starts the shortcut column."""
    return " ".join(text.replace("&", "&&").split())


def _shortened(text: str) -> str:
    """Truncates text, since Qt wraps all of it on each resize and a file's may be megabytes long."""
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} …"


def timer(parent: QObject, fired: Callable[[], object], milliseconds: int = 0, repeats: bool = False) -> QTimer:
    """Makes a timer, which has yet to be started."""
    made = QTimer(parent, singleShot=not repeats, interval=milliseconds)
    made.timeout.connect(fired)
    return made


def push_button(title: str, clicked: Callable[[], object], **properties: Any) -> QPushButton:
    button = QPushButton(title, **properties)
    button.clicked.connect(lambda: clicked())
    return button


def tool_button(icon: str, tip: str, clicked: Callable[[], object] | None = None) -> QToolButton:
    """Makes an icon button, which is a toggle if there is no `clicked`."""
    button = QToolButton(icon=theme.icon(icon), toolTip=tip, accessibleName=tip, checkable=clicked is None)
    if clicked:
        button.clicked.connect(lambda: clicked())
    return button


def box(
    *children: QWidget | None,
    across: bool = False,
    margin: int = 0,
    spacing: int = 4,
    grow: QWidget | None = None,
    into: QWidget | None = None,
) -> QWidget:
    """Lays widgets out in a column or a row. Spare room goes to `grow`, and to any gap, which is written None."""
    parent = into or QWidget()
    layout = QBoxLayout(QBoxLayout.Direction.LeftToRight if across else QBoxLayout.Direction.TopToBottom, parent)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for child in children:
        if child is None:
            layout.addStretch(1)
        else:
            layout.addWidget(child, child is grow)
    return parent


def paint_hint(view: QAbstractItemView, text: str) -> None:
    """Paints a hint in the middle of an empty view."""
    with QPainter(view.viewport()) as painter:
        painter.setPen(theme.color("dim"))
        painter.drawText(view.viewport().rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, text)


def claims_undo(event: QEvent) -> bool:
    """Whether a text widget is being asked to keep Undo or Redo from the window, which has the one history."""
    if event.type() != QEvent.Type.ShortcutOverride or not isinstance(event, QKeyEvent):
        return False
    return event.matches(QKeySequence.StandardKey.Undo) or event.matches(QKeySequence.StandardKey.Redo)


def listed(items: list[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if items[5:] else "")


class Bar(QFrame):
    """A message above the canvas, with the buttons that answer it."""

    def __init__(self, role: str = "warning") -> None:
        super().__init__(visible=False)
        self.text = label(role=role, wrap=True)
        self.setProperty("role", f"{role}_bar")
        self._row = QHBoxLayout(self, spacing=6)
        self._row.setContentsMargins(2, 2, 6, 2)
        self._row.addWidget(self.text, 1)

    def say(self, text: str) -> None:
        self.text.setText(text)
        self.setVisible(bool(text))

    def add_button(self, title: str, clicked: Callable[[], object]) -> QPushButton:
        button = push_button(title, clicked, focusPolicy=Qt.FocusPolicy.TabFocus)
        self._row.addWidget(button)
        return button

    def add_dismiss(self, tip: str, clicked: Callable[[], object]) -> None:
        self._row.addWidget(tool_button("remove", tip, clicked))


class Chooser(QFrame):
    """A pop-up with a field and a list. The field keeps the focus, and the arrow keys move in the list."""

    def __init__(self, parent: QWidget, rows: QAbstractItemView) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self.setProperty("role", "popup")
        self.field, self._rows = QLineEdit(), rows
        rows.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        rows.clicked.connect(self._choose)

    def _choose(self) -> None:
        raise NotImplementedError

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            self._rows.keyPressEvent(event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose()
        else:
            super().keyPressEvent(event)
