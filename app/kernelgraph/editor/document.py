"""The open graph. Every panel shows it and sends it edits; none holds any state of its own."""

from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor import storage
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.history import History
from kernelgraph.model.specs import Library
from kernelgraph.model.wiring import Wiring


class Document(QObject):
    opened = Signal()  # another graph has taken this one's place. `changed` follows.
    changed = Signal()
    selected = Signal()
    flushing = Signal()  # whoever holds typed text must make it an edit now
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.library: Library = {}
        self.open(blank(), trusted=True)

    @property
    def graph(self) -> Graph:
        return self.history.graph

    @property
    def selection(self) -> list[str]:
        return [name for name in self.graph.nodes if self.graph.identity(name) in self._selection]

    @property
    def node(self) -> str | None:
        """The selected node, if there is just one."""
        selection = self.selection
        return selection[0] if len(selection) == 1 else None

    def open(self, graph: Graph, trusted: bool) -> None:
        self.history = History(graph)
        self.trusted = trusted
        self.wiring = Wiring(graph, self.library)
        self._selection: set[str] = set()
        self.opened.emit()
        self.changed.emit()

    def set_library(self, library: Library) -> None:
        if library != self.library:
            self.library = library
            self._announce()

    def select(self, names: Iterable[str]) -> None:
        if (selection := set(map(self.graph.identity, names))) != self._selection:
            self.flushing.emit()
            self._selection = selection
            self.selected.emit()

    def edit(self, label: str, change: Callable[[Graph], Graph], gesture: object = None) -> bool:
        """Make one undoable change, or say why not."""
        self.flushing.emit()
        try:
            self.history.push(change(self.graph), label, gesture)
        except Error as error:
            self.refused.emit(error.message)
            return False
        finally:
            self._announce()  # after a refusal too, so that the views go back to what is true
        return True

    def undo(self) -> None:
        self.flushing.emit()
        self.history.undo()
        self._announce()

    def redo(self) -> None:
        self.flushing.emit()
        self.history.redo()
        self._announce()

    def save(self, path: Path) -> None:
        self.flushing.emit()
        graph = self.graph.moved_to(path, self.library)
        graph.save(path)
        self.history.mark_saved(lambda state: state.moved_to(path, self.library))
        if self.trusted:
            storage.trust(graph.dumps(), graph.path)
        self._announce()

    def approve(self) -> None:
        self.trusted = True
        if self.graph.path and not self.history.modified:
            storage.trust(self.graph.dumps(), self.graph.path)
        self._announce()

    def _announce(self) -> None:
        self.wiring = Wiring(self.graph, self.library)
        self.changed.emit()
