"""The open graph. Every panel shows it and sends it edits; none holds any state of its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from PySide6.QtCore import QObject, QSignalBlocker, Signal

from kernelgraph.model.editing import inside
from kernelgraph.model.editing.history import History
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.node import Node
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import Library, NodeSpec
from kernelgraph.model.wiring import Wiring


@dataclass(frozen=True)
class Change:
    """What differs since the last `Document.changed`. After a refused edit nothing does, but controls must be reset."""

    graph: bool = False  # the root graph is another one
    structure: bool = False  # it was wired again, so any node, port, link, type or path may differ
    settings: bool = False  # a table outside the nodes, such as [graph] or [fit]
    group: bool = False  # another group is open
    trust: bool = False
    keys: frozenset[str] = frozenset()  # those edited in any node, at any depth. Empty if `structure` is set.

    def is_only(self, *keys: str) -> bool:
        """Whether some of these keys of nodes were edited, and nothing else changed."""
        is_wider = self.structure or self.settings or self.group or self.trust
        return bool(self.keys) and self.keys.issubset(keys) and not is_wider


class Document(QObject):
    """`graph`, `wiring` and names are those of the open group. `root`, `root_wiring` and paths are the file's."""

    opened = Signal()  # another graph has taken this one's place. `changed` follows.
    entered = Signal()  # another group is open. `changed` follows.
    changed = Signal(Change)
    selected = Signal()
    saving = Signal()  # the last moment for an edit
    saved = Signal()
    approved = Signal()
    flushing = Signal()  # whoever holds typed text must make it an edit now
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.library: Library = {}
        self.open(blank(), trusted=True)

    @property
    def root(self) -> Graph:
        return self.history.graph

    @property
    def trusted(self) -> bool:
        return self.history.trusted

    @property
    def graph(self) -> Graph:
        return self.wiring.graph

    @property
    def node(self) -> str | None:
        """The selected node, if there is just one."""
        return self.selection[0] if len(self.selection) == 1 else None

    @property
    def read_only(self) -> str | None:
        """The path of the linked or library group that the open one is, or is in."""
        return inside.read_only_group(self.root, self.group)

    @property
    def is_dry_run(self) -> bool:
        return self.signalsBlocked()

    def path(self, name: str) -> str:
        return inside.join(self.group, name)

    def spec(self, path: str | None) -> NodeSpec | None:
        found = inside.find(self.root_wiring, path or "")
        return found[0].specs[found[1]] if found else None

    def wired(self, graph: Graph) -> Wiring:
        """Returns the wiring of the open group's graph as it is part of the way through an edit."""
        return self.wiring.rewired(graph, self.library)

    def open(self, graph: Graph, trusted: bool, saved: bool = True, changes: str = "") -> None:
        """Replaces the graph. `changes` describes what has changed since the user approved it."""
        self.history = History(graph, saved, trusted)
        self.objection = changes and f"Since you approved this graph, {changes}."  # why it is not trusted, if known
        self._imports: set[str] = set()  # those from the current folder that the user has approved
        self._check_imports()
        self.wiring = self.root_wiring = Wiring(graph, self.library)
        self.group = self.place = ""  # the open group's path, and its identity
        self.selection: list[str] = []
        self._selected: set[str] = set()  # as identities
        self._was_trusted = self.trusted  # at the last `changed`
        self.opened.emit()
        self.changed.emit(Change(graph=True, structure=True, settings=True, group=True, trust=True))

    def set_library(self, library: Library) -> None:
        if library != self.library:
            self.library = library
            self.refresh()

    def subscribe(self, refresh: Callable[[], object], when: Callable[[Change], bool]) -> None:
        """Calls `refresh` for the changes that matter to a panel. The panel must last as long as the document."""
        self.changed.connect(lambda change: refresh() if when(change) else None)

    def flush(self) -> None:
        """Has every panel turn its typed text into an edit."""
        self.flushing.emit()

    def select(self, names: Iterable[str]) -> None:
        if (identities := set(map(self.graph.identity, names))) != self._selected:
            self.flush()
            self._select(identities)
            self.selected.emit()

    def enter(self, group: str, select: Iterable[str] = ()) -> None:
        """Open the group with this path or, with none, the graph itself."""
        self.flush()
        if inside.wiring_in(self.root_wiring, group):
            self.refresh(self.root.identity(group))
            self.select(select)
        elif found := inside.find(self.root_wiring, group):
            self.refused.emit(f"'{group}' cannot be opened: {found[0].problems.get(found[1], 'it is not a group')}")

    def reveal(self, path: str) -> None:
        """Select a node, wherever it is."""
        group, _, name = path.rpartition(".")
        self.enter(group, [name])

    def edit(
        self,
        label: str,
        change: Callable[[Graph], Graph],
        gesture: object = None,
        group: str | None = None,
        is_trusted: bool = True,
    ) -> bool:
        """Make one undoable change, by default in the open group, or say why not.

        After one that brings in code which is not trusted, nothing runs until the user approves.
        """
        self.flush()
        try:
            root = inside.edit(self.root, self.group if group is None else group, change)
            self.history.push(root, label, gesture, self.place)
            self.history.trusted &= is_trusted
            self._check_imports()
        except Error as error:
            self.refused.emit(str(error) if error.file else error.message)
            return False
        finally:
            self.refresh()  # after a refusal too, so that the views go back to what is true
        return True

    def dry_run(self, graph: Graph, act: Callable[[], object]) -> tuple[Graph, bool]:
        """Returns the root graph and the trust that `act`'s edits would give, with no change and no signal."""
        state = dict(vars(self))
        with QSignalBlocker(self):
            try:
                self.history = History(graph, trusted=self.trusted)
                act()
                return self.root, self.trusted
            finally:
                vars(self).update(state)

    def abandon(self, gesture: object) -> None:
        self.history.abandon(gesture)
        self.refresh()

    def undo(self) -> None:
        """Undoes an edit and, like Redo, opens the group where it was made, so that the user sees it."""
        self.flush()
        self.refresh(self.history.undo())

    def redo(self) -> None:
        self.flush()
        self.refresh(self.history.redo())

    def save(self, path: Path) -> None:
        self.flush()
        self.saving.emit()
        graph = self.root.moved_to(path, self.library)
        graph.save(path)
        self.history.mark_saved(lambda state: state.moved_to(path, self.library))
        self.saved.emit()
        self.refresh()

    def approve(self) -> None:
        self.history.trusted, self.objection = True, ""
        self._imports.update(self.root.local_modules().files)
        self.refresh()
        self.approved.emit()

    def refresh(self, place: str | None = None) -> None:
        """Rewires the graph, opens the group `place` or its nearest surviving parent, and emits `changed`."""
        before, self.root_wiring = self.root_wiring, self.root_wiring.rewired(self.root, self.library)
        _keep_ports(before, self.root_wiring)
        place = self.place if place is None else place
        while True:
            group = self.root.name_of(place) if place else ""
            if group is not None and (wiring := inside.wiring_in(self.root_wiring, group)):
                break
            place = place.rpartition(".")[0]
        self.wiring, self.group = wiring, group
        self._select(self._selected if place == self.place else set())
        change = _change(before, self.root_wiring, group=place != self.place, trust=self.trusted != self._was_trusted)
        self.place, self._was_trusted = place, self.trusted
        if change.group:
            self.entered.emit()
        self.changed.emit(change)

    def _check_imports(self) -> None:
        """Withdraws trust from an untitled graph that imports from the current folder, which may hold downloads."""
        if self.trusted and self.root.nodes and not self.root.path:
            modules = self.root.local_modules()
            if places := modules.places(modules.files.keys() - self._imports):
                self.history.trusted = False
                names = ", ".join(sorted(place.name for place in places)[:5])
                self.objection = f"This untitled graph would import {names} from the current folder, {modules.folder}."

    def _select(self, identities: set[str]) -> None:
        self._selected = identities
        self.selection = [name for name in self.graph.nodes if self.graph.identity(name) in identities]


def _keep_ports(before: Wiring, after: Wiring) -> None:
    """A kernel whose signature cannot be read, as when it is half typed, is shown with the ports that it last had."""
    if before.specs is after.specs:
        return
    for name in after.problems.keys() & before.specs.keys():
        old, new = before.specs[name], after.specs[name]
        if new.signature and new.signature.error and before.graph.identity(name) == after.graph.identity(name):
            signature = replace(old.signature or new.signature, error=new.signature.error)
            inputs = old.inputs | {port: spec for port, spec in new.inputs.items() if port not in old.inputs}
            after.specs[name] = replace(new, inputs=inputs, outputs=old.outputs, signature=signature)
    for name in after.inner.keys() & before.inner.keys():
        _keep_ports(before.inner[name], after.inner[name])


def _change(before: Wiring, after: Wiring, group: bool, trust: bool) -> Change:
    old, new, structure = before.graph, after.graph, before.specs is not after.specs
    keys = frozenset(() if structure else _edited_keys(old.nodes, new.nodes))
    return Change(old is not new, structure, bool(_differing(old.data, new.data) - {"nodes"}), group, trust, keys)


def _differing(old: Table, new: Table) -> set[str]:
    """Compares by identity, since an edit shares whatever it leaves alone."""
    return {key for key, value in new.items() if old.get(key) is not value} | (old.keys() - new.keys())


def _edited_keys(old: dict[str, Node], new: dict[str, Node]) -> set[str]:
    keys: set[str] = set()
    for name in _differing(old, new):
        before, after = old.get(name, Node()), new.get(name, Node())
        keys |= _differing(before, after) | _edited_keys(before.nodes, after.nodes)
    return keys - {"nodes", "links"}  # a group's are copied with it, but a real change to them is one of structure
