"""Undo and redo. Graphs never change, so a history is just the graphs that there have been."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelgraph.model.graph import Graph


@dataclass
class _State:
    graph: Graph
    label: str = ""  # of the edit that led here
    gesture: object = None
    place: str = ""  # the identity of the group that was open then
    trusted: bool = True


class History:
    def __init__(self, graph: Graph, saved: bool = True, trusted: bool = True) -> None:
        self._states = [_State(graph, trusted=trusted)]
        self._now = 0
        self._saved: _State | None = self._states[0] if saved else None

    @property
    def graph(self) -> Graph:
        return self._states[self._now].graph

    @property
    def trusted(self) -> bool:
        """Whether the present graph may run. An edit inherits this, but Undo and Redo bring back their own."""
        return self._states[self._now].trusted

    @trusted.setter
    def trusted(self, trusted: bool) -> None:
        self._states[self._now].trusted = trusted

    @property
    def modified(self) -> bool:
        return self._states[self._now] is not self._saved

    @property
    def undo_label(self) -> str | None:
        return self._states[self._now].label if self._now else None

    @property
    def redo_label(self) -> str | None:
        return self._states[self._now + 1].label if self._now + 1 < len(self._states) else None

    def push(self, graph: Graph, label: str, gesture: object = None, place: str = "") -> None:
        """Record an edit. Those of one `gesture`, such as the drag of a slider, are undone together."""
        if graph.has_data_of(self.graph):
            return
        state = _State(graph, label, gesture, place, self.trusted)
        if gesture is None or gesture is not self._states[self._now].gesture:
            self._now += 1
        self._states[self._now :] = [state]

    def abandon(self, gesture: object) -> None:
        """Take back what a gesture has done, leaving nothing to redo."""
        if self._states[self._now].gesture is gesture:
            del self._states[self._now :]
            self._now -= 1

    def undo(self) -> str | None:
        """Undo one edit.

        Returns the identity of the group that it was made in, or None if there was nothing to undo.
        """
        if not self._now:
            return None
        self._now -= 1
        return self._states[self._now + 1].place

    def redo(self) -> str | None:
        if self._now + 1 == len(self._states):
            return None
        self._now += 1
        return self._states[self._now].place

    def mark_unsaved(self) -> None:
        self._saved = None

    def mark_saved(self, relocate: Callable[[Graph], Graph]) -> None:
        """Note that the present graph is on disk. Undo stays with that file, so every state is moved there."""
        self._states = [replace(state, graph=relocate(state.graph), gesture=None) for state in self._states]
        self._saved = self._states[self._now]
