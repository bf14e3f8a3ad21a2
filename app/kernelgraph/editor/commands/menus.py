"""Turns the command table into Qt's actions and menus, and keeps their states up to date."""

from collections.abc import Iterable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QToolBar, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.commands.text_keys import TextKeys
from kernelgraph.editor.document import Document

_TITLES = ("&File", "&Edit", "&Node", "&Code", "&Run", "&View", "&Window", "&Help")


class Commands(dict[str, QAction]):
    """The actions, by command id."""

    def __init__(
        self, window: QMainWindow, document: Document, tables: Iterable[Menus], panels: Mapping[str, QWidget]
    ) -> None:
        """Builds the menu bar. `panels` are the widgets that a command's `within` can name."""
        self.document = document
        self.table: Menus = {title: [] for title in _TITLES}
        for table in tables:
            for title, rows in table.items():
                self.table[title] += [None, *rows] if self.table[title] else rows
        self.rows = {command.id: command for rows in self.table.values() for command in rows if command}
        super().__init__({id: self._action(command, window, panels) for id, command in self.rows.items()})
        TextKeys(window, self.rows.values())
        self.menus = {title: window.menuBar().addMenu(title) for title in _TITLES}
        for title, menu in self.menus.items():
            menu.aboutToShow.connect(self.refresh)
            submenus = {"": menu}
            for command in self.table[title]:
                submenu = command.title.rpartition("/")[0] if command else ""
                if submenu not in submenus:
                    submenus[submenu] = menu.addMenu(submenu)
                self.fill(submenus[submenu], [command.id if command else None])

    def fill(self, container: QMenu | QToolBar, ids: Iterable[str | None]) -> None:
        for id in ids:
            if id:
                container.addAction(self[id])
            else:
                container.addSeparator()

    def refresh(self) -> None:
        is_editable, is_trusted = not self.document.read_only, self.document.trusted
        for id, command in self.rows.items():
            action, is_allowed = self[id], (is_editable or not command.edits) and (is_trusted or not command.runs)
            action.setEnabled(is_allowed and bool(command.enabled()))
            if command.checked:
                action.setChecked(bool(command.checked()))
            if command.appearance and action.text() != (appearance := command.appearance())[0]:
                action.setText(appearance[0])
                if appearance[1]:
                    action.setIcon(theme.command_icon(appearance[1]))

    def _action(self, command: Command, window: QWidget, panels: Mapping[str, QWidget]) -> QAction:
        action = QAction(command.title.rpartition("/")[2], window, checkable=bool(command.checked))
        action.setShortcuts(command.shortcuts)
        action.triggered.connect(lambda: command.run())
        if command.checked:
            action.triggered.connect(self.refresh)
        if command.icon:
            action.setIcon(theme.command_icon(command.icon))
            action.setIconVisibleInMenu(False)
        if command.within:
            Scope = Qt.ShortcutContext
            is_canvas = command.within == "canvas"  # whose children are pop-ups, with keys of their own
            action.setShortcutContext(Scope.WidgetShortcut if is_canvas else Scope.WidgetWithChildrenShortcut)
            panels[command.within].addAction(action)
        action.setToolTip(f"{command.name}  {action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)}")
        return action
