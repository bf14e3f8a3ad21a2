"""Completions, signatures and documentation, shown over the code."""

import re
from collections.abc import Callable
from html import escape

from PySide6.QtCore import QEvent, QObject, QPoint, QRect, Qt
from PySide6.QtGui import QHelpEvent, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QLabel, QListWidget, QToolTip, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.code import reference, text
from kernelgraph.editor.code.editor import CodeEditor
from kernelgraph.editor.code.reference import Signature
from kernelgraph.editor.widgets import tooltip
from kernelgraph.model.ports import PortSpec

_ROWS = 9
_DOC_CHARACTERS = 700
_DISMISSING = (QEvent.Type.FocusOut, QEvent.Type.MouseButtonPress, QEvent.Type.Wheel, QEvent.Type.Hide)
Key = Qt.Key


class Assistant(QObject):
    """Shows help in child widgets rather than windows, so that the code keeps the keyboard focus."""

    def __init__(
        self, editor: CodeEditor, ports: Callable[[int], dict[str, PortSpec]], shared: Callable[[], str]
    ) -> None:
        """`ports` gives the attributes by how the code writes them at a position, and `shared` the graph's code."""
        super().__init__(editor)
        self.editor, self.ports, self.shared = editor, ports, shared
        self.choices = QListWidget(editor, focusPolicy=Qt.FocusPolicy.NoFocus, uniformItemSizes=True)
        self.choices.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.choices.itemClicked.connect(self._accept)
        self.choices.currentTextChanged.connect(self._describe_choice)
        self.about, self.signatures = (QLabel(editor, textFormat=Qt.TextFormat.RichText, margin=5) for _ in "12")
        for box in (self.choices, self.about, self.signatures):
            box.setProperty("role", "completions" if box is self.choices else "popup")
            box.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, box is not self.choices)
        self.dismiss()
        editor.keyed.connect(self._follow)
        editor.installEventFilter(self)
        editor.viewport().installEventFilter(self)

    def dismiss(self) -> None:
        for box in (self.choices, self.about, self.signatures):
            box.hide()
            box.setParent(self.editor)  # the window of a floating dock may not last

    def complete(self) -> None:
        """Offer the names that could stand at the cursor."""
        owner, dot, start = self._typed().rpartition(".")
        names = self._members(owner) if dot else self._words(start)
        wanted = start.lower()
        found = [name for name in names if f"_{wanted}" in f"_{name.lower()}"]
        found.sort(key=lambda name: (name != start, not name.lower().startswith(wanted)))
        if not found or self.editor.isReadOnly():
            self._hide_choices()
            return
        self.choices.clear()
        self.choices.setFont(self.editor.font())
        self.choices.addItems(found)
        width = self.editor.fontMetrics().horizontalAdvance("0" * max(12, *map(len, found))) + 32
        self.choices.resize(width, self.choices.sizeHintForRow(0) * min(len(found), _ROWS) + 4)
        line, height = self._cursor_line(), self.choices.height()
        fits = line.bottom() + height < self.editor.window().height()
        left = line.left() - self.editor.fontMetrics().horizontalAdvance(start) - 8
        self._show(self.choices, left, line.bottom() + 2 if fits else line.top() - height)
        self.choices.setCurrentRow(0)

    def describe(self, name: str, position: int) -> str:
        """Rich text about an attribute or a function."""
        if port := self.ports(position).get(name):
            return f"{_code(escape(f'{name}: {port.type}'))}{tooltip(port.doc[:_DOC_CHARACTERS])}"
        if not (found := self._signatures(name)):
            return ""
        doc = re.split(r"\n\s*(?:Examples?:|\.\. )", found[0].doc)[0].strip()
        doc = re.sub(r"(?<=[^\n:])\n(?=[^\s-])", " ", doc)  # wrapped again, to the width of the box
        doc = doc if len(doc) <= _DOC_CHARACTERS else f"{doc[:_DOC_CHARACTERS].rpartition(' ')[0]} …"
        return _listing(name, found) + tooltip(doc)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            return self._takes(event)
        if isinstance(event, QHelpEvent) and watched is not self.editor:
            self._hover(event)
            return True
        if event.type() in _DISMISSING:
            self.dismiss()
        return False

    def _takes(self, event: QKeyEvent) -> bool:
        key, choices = event.key(), self.choices
        if key == Key.Key_Escape and (choices.isVisible() or self.signatures.isVisible()):
            self.dismiss()
            return True
        if not choices.isVisible() or event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier:
            return False
        steps: dict[int, int] = {Key.Key_Down: 1, Key.Key_Up: -1, Key.Key_PageDown: _ROWS, Key.Key_PageUp: -_ROWS}
        is_typed_out = choices.currentItem().text() == self._typed().rpartition(".")[2]
        if key in steps and not (is_typed_out and choices.count() == 1):
            choices.setCurrentRow(min(max(choices.currentRow() + steps[key], 0), choices.count() - 1))
        elif key == Key.Key_Tab or (key in (Key.Key_Return, Key.Key_Enter) and not is_typed_out):
            self._accept()
        else:
            return False
        return True

    def _follow(self, typed: str) -> None:
        """Updates the pop-ups after a keystroke. `typed` is its character, if it has one."""
        if typed == "." or (self.choices.isVisible() and re.fullmatch("[\\w\b]", typed) and self._typed()):
            self.complete()
        else:
            self._hide_choices()
        if typed in ("(", ",") or self.signatures.isVisible():
            call = text.call_around(text.bare(self.editor.code()), self._position)
            if call and (found := self._signatures(call[0])):
                self._show_signatures(_listing(call[0], found, call[1]))
            else:
                self.signatures.hide()

    def _hover(self, event: QHelpEvent) -> None:
        position, tip = self.editor.position_at(event.pos()), ""
        if position is not None:
            name = text.name_at(text.bare(self.editor.code()), position)
            tip = tooltip(self.editor.remark_at(position)) + self.describe(name, position)
        QToolTip.showText(event.globalPos(), tip, self.editor)

    @property
    def _position(self) -> int:
        return self.editor.textCursor().position()

    def _typed(self) -> str:
        return text.name_before(text.bare(self.editor.code()), self._position)

    def _signatures(self, name: str) -> list[Signature]:
        return reference.signatures(name, f"{self.editor.code()}\n{self.shared()}")

    def _members(self, owner: str) -> list[str]:
        if owner == "wp":
            return list(reference.warp_names())
        ports = self.ports(self._position) if owner else {}
        members = [name.rpartition(".")[2] for name in ports if name.rpartition(".")[0] == owner]
        return members + (["shape"] if owner in ports and ports[owner].type.rank else [])

    def _words(self, start: str) -> list[str]:
        words = re.findall(r"(?<![\w.])[^\W\d]\w*", text.bare(f"{self.editor.code()}\n{self.shared()}"))
        return sorted({*words, "wp"} - {start})

    def _accept(self) -> None:
        cursor, start = self.editor.textCursor(), self._typed().rpartition(".")[2]
        cursor.setPosition(cursor.position() - len(start), QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(self.choices.currentItem().text())
        self._hide_choices()

    def _hide_choices(self) -> None:
        self.choices.hide()
        self.about.hide()

    def _describe_choice(self, choice: str) -> None:
        owner, dot, _ = self._typed().rpartition(".")
        beside = self.choices.geometry()
        room = min(self.about.fontMetrics().horizontalAdvance("0" * 72), self.editor.window().width() - beside.right())
        if choice and room > beside.width() and (about := self.describe(owner + dot + choice, self._position)):
            _fill(self.about, about, room)
            self._show(self.about, beside.right(), beside.top())
        else:
            self.about.hide()

    def _show_signatures(self, listing: str) -> None:
        """Shows signatures at the foot of the code, or above the cursor if that is near the foot."""
        window, viewport, line = self.editor.window(), self.editor.viewport(), self._cursor_line()
        corner = viewport.mapTo(window, QPoint(0, viewport.height()))
        _fill(self.signatures, listing, window.width() - corner.x())
        height = self.signatures.height()
        is_clear = corner.y() - height > line.bottom() + 4 * line.height()
        self._show(self.signatures, corner.x(), (corner.y() if is_clear else line.top()) - height)
        self.choices.raise_()
        self.about.raise_()

    def _cursor_line(self) -> QRect:
        """Returns the cursor's rectangle in the window's coordinates."""
        return self.editor.cursorRect().translated(self.editor.viewport().mapTo(self.editor.window(), QPoint()))

    def _show(self, box: QWidget, left: int, top: int) -> None:
        window = self.editor.window()
        box.setParent(window)
        box.move(max(0, min(left, window.width() - box.width())), max(0, min(top, window.height() - box.height())))
        box.show()
        box.raise_()


def _fill(box: QLabel, rich: str, widest: int) -> None:
    box.setWordWrap(False)
    box.setText(rich)
    width = min(box.sizeHint().width(), widest)
    box.setWordWrap(True)
    box.resize(width, box.heightForWidth(width))


def _code(rich: str) -> str:
    return f"<div style=\"white-space: pre-wrap; font-family: '{theme.code_font().family()}'\">{rich}</div>"


def _listing(name: str, overloads: list[Signature], argument: int | None = None) -> str:
    """Formats the overloads, highlighting the current argument and dimming those with too few parameters."""
    lines = []
    for overload in overloads:
        parameters = [escape(parameter) for parameter in overload.parameters]
        is_open = any(parameter.startswith("*") for parameter in parameters)
        if argument is not None and argument < len(parameters):
            parameters[argument] = f"<b style='color: {theme.COLORS['accent']}'>{parameters[argument]}</b>"
        line = f"{escape(name)}({', '.join(parameters)}){escape(f' → {overload.returns}') if overload.returns else ''}"
        is_short = argument and argument >= len(parameters) and not is_open
        lines.append(f"<span style='color: {theme.COLORS['faint']}'>{line}</span>" if is_short else line)
    return _code("<br>".join(lines))
