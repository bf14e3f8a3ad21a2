"""The pop-up that finds any command, node of the graph, recent file or example by a few letters."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.commands.menus import Commands
from kernelgraph.editor.files import storage
from kernelgraph.editor.files.files import Files
from kernelgraph.editor.welcome import gallery
from kernelgraph.editor.widgets import Chooser, box

_MOST_ROWS = 200


class Entry(NamedTuple):
    name: str
    place: str
    run: Callable[[], object]
    keys: str = ""
    enabled: bool = True


class Palette(Chooser):
    def __init__(self, window: QWidget, commands: Commands, files: Files) -> None:
        rows = QTreeWidget(columnCount=3, headerHidden=True, rootIsDecorated=False, uniformRowHeights=True)
        super().__init__(window, rows)
        self.list = rows
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        commands.refresh()
        self.entries, self.found = list(_entries(commands, files)), list[Entry]()
        self.field.setPlaceholderText("A command, a node of this graph, a recent file or an example")
        unit = self.fontMetrics().height()
        self.setFixedSize(unit * 40, unit * 26)
        self.list.header().setStretchLastSection(False)
        self.list.header().setDefaultSectionSize(unit * 8)
        self.list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        box(self.field, self.list, margin=6, spacing=6, into=self)
        self.field.textEdited.connect(self._filter)
        self._filter()
        self.move(window.mapToGlobal(QPoint((window.width() - self.width()) // 2, unit * 4)))
        self.field.setFocus()

    def _filter(self) -> None:
        text = self.field.text().lower().strip()
        words = text.split()

        def rank(entry: Entry) -> tuple[bool, ...]:
            name = entry.name.lower()
            return name != text, not entry.enabled, not name.startswith(text), not all(word in name for word in words)

        found = [entry for entry in self.entries if all(w in f"{entry.name} {entry.place}".lower() for w in words)]
        self.found = sorted(found, key=rank)[:_MOST_ROWS]
        self.list.clear()
        for entry in self.found:
            row = QTreeWidgetItem(self.list, [entry.name, entry.place, entry.keys])
            row.setTextAlignment(2, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            for column, color in enumerate(("text", "dim", "dim")):
                row.setForeground(column, theme.color(color if entry.enabled else "faint"))
        self.list.setCurrentIndex(self.list.model().index(0, 0))

    def _choose(self) -> None:
        if self.found and (entry := self.found[self.list.currentIndex().row()]).enabled:
            self.close()
            entry.run()


def _entries(commands: Commands, files: Files) -> Iterator[Entry]:
    for menu, rows in commands.table.items():
        for command in filter(None, rows):
            action = commands[command.id]
            keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            state = f" ({'on' if action.isChecked() else 'off'})" if command.checked else ""
            yield Entry(command.name + state, menu.replace("&", ""), action.trigger, keys, action.isEnabled())
    document = files.document
    for name in document.graph.nodes:
        yield Entry(name, "Go to node", partial(document.reveal, document.path(name)))
    for path in storage.recent():
        yield Entry(f"{path.name} in {path.parent}", "Open recent", partial(files.open, path))
    for name, graph in gallery().items():
        yield Entry(f"{graph.setting('title')} ({name})", "Open example", partial(files.open_example, name))
