"""The action table as Qt's actions and menus, kept in step with the window."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QToolBar

from kernelgraph.editor import theme
from kernelgraph.editor.commands import actions
from kernelgraph.editor.commands.command import Command
from kernelgraph.editor.files import storage
from kernelgraph.editor.welcome import gallery
from kernelgraph.editor.widgets import menu_text

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window


class Commands(dict[str, QAction]):
    """By id."""

    def __init__(self, window: "Window") -> None:
        self.window = window
        super().__init__({id: self._action(command) for id, command in actions.COMMANDS.items()})

    def fill(self, container: QMenu | QToolBar, ids: Iterable[str | None]) -> None:
        for id in ids:
            if id:
                container.addAction(self[id])
            else:
                container.addSeparator()

    def install(self) -> None:
        """Make the menu bar, and give the panels their keys."""
        for title, commands in actions.MENUS.items():
            menus = {"": self.window.menuBar().addMenu(title)}
            menus[""].aboutToShow.connect(self.refresh)
            for command in commands:
                submenu = command.title.rpartition("/")[0] if command else ""
                if submenu not in menus:
                    menus[submenu] = menus[""].addMenu(submenu)
                self.fill(menus[submenu], [command.id if command else None])
            if self["import"] in menus[""].actions():
                for name, fill in (("Open &Recent", self._list_recent), ("Open &Example", self._list_examples)):
                    menus[""].insertMenu(self["import"], menu := QMenu(name, menus[""]))
                    menu.aboutToShow.connect(partial(fill, menu))
        for id, command in actions.COMMANDS.items():
            if command.within:
                Scope = Qt.ShortcutContext
                is_canvas = command.within == "canvas"  # whose children are pop-ups, with keys of their own
                self[id].setShortcutContext(Scope.WidgetShortcut if is_canvas else Scope.WidgetWithChildrenShortcut)
                getattr(self.window, command.within).addAction(self[id])

    def refresh(self) -> None:
        window, history = self.window, self.window.document.history
        is_editable = not window.document.read_only
        for id, command in actions.COMMANDS.items():
            self[id].setEnabled(bool(command.enabled(window)) and (is_editable or not command.edits))
            if command.checked:
                self[id].setChecked(bool(command.checked(window)))
        pending = "Record Pointer" if window.session.recorder.is_work else "Typing" if window.code.is_pending else ""
        self["undo"].setText(f"&Undo {pending or menu_text(history.undo_label or '')}".strip())
        self["redo"].setText(f"&Redo {menu_text(history.redo_label or '')}".strip())
        if self["play"].text() != (title := "&Pause" if window.session.playing else "&Play"):
            self["play"].setText(title)
            self["play"].setIcon(theme.command_icon("pause" if window.session.playing else "play"))

    def _action(self, command: Command) -> QAction:
        action = QAction(command.title.rpartition("/")[2], self.window, checkable=bool(command.checked))
        action.setShortcuts(command.shortcuts)
        action.triggered.connect(lambda: command.run(self.window))
        if command.checked:
            action.triggered.connect(self.refresh)
        if command.icon:
            action.setIcon(theme.command_icon(command.icon))
            action.setIconVisibleInMenu(False)
        action.setToolTip(f"{command.name}  {action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)}")
        return action

    def _list_recent(self, menu: QMenu) -> None:
        menu.clear()
        for path in storage.recent():
            menu.addAction(menu_text(str(path)), partial(self.window.files.open, path))
        if menu.isEmpty():
            menu.addAction("No graphs yet").setEnabled(False)

    def _list_examples(self, menu: QMenu) -> None:
        menu.clear()
        for name, graph in gallery().items():
            menu.addAction(menu_text(graph.setting("title")), partial(self.window.files.open_example, name))
