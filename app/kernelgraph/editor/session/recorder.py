"""Buffers mouse input as a take until it becomes one edit, since an edit on each frame would slow playback."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from kernelgraph.editor.session.interfaces import OpenGraph
from kernelgraph.model.editing import edits, inside
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind
from kernelgraph.model.pointer import BUTTONS, PointerRecording, recording_of
from kernelgraph.model.ports import Table
from kernelgraph.model.wiring import Wiring


class Recorder:
    is_unsaved: bool  # whether the take holds deliberate input, rather than just hovering

    def __init__(self, document: OpenGraph) -> None:
        self.document = document
        self._saved: dict[str, str | None] = {}  # what each recording made since the last save was made over
        self._texts: list[str] = []  # the graph's recordings
        self._drop()

    @property
    def has_recording(self) -> bool:
        return bool(self.is_unsaved or self._texts)

    def follow(self) -> None:
        """Drops idle mouse movement when Undo or Paste changes a recording, which the take would otherwise hide."""
        texts = [nodes[0]["recording"] for _, nodes in _holders(self.document.root_wiring) if "recording" in nodes[0]]
        if texts != self._texts and not self.is_unsaved:
            self.take.spans.clear()
        self._texts = texts

    def add(self, take: PointerRecording, recorded: PointerRecording, is_playing: bool) -> None:
        """Adds input to `take`, which was current when the request was sent, unless that has been dropped since."""
        if recorded and take is self.take:
            take.update(recorded)
            self.changes += 1
            self.is_unsaved = self.is_unsaved or recorded.last_press >= 0 or (is_playing and self._reads_only_motion())

    def applied_to(self, graph: Graph) -> Graph:
        """Returns the graph with the take recorded over its recordings."""
        return self._changed(graph, lambda nodes: recording_of(nodes).under(self.take).text) if self.take else graph

    def keep(self, always: bool = False) -> None:
        """Make the take an edit, unless the mouse has only passed over the viewer."""
        if not (self.is_unsaved or (always and self.take)):
            return
        take, self.is_unsaved = PointerRecording(self.take.spans), False
        self.take.spans.clear()  # in place, so that a turn which is under way is still added to it

        def record(nodes: list[Table]) -> str:
            text, before = recording_of(nodes).under(take).text, nodes[0].get("recording")
            if text != before:
                self._saved[text] = self._saved.get(before or "", before)
            return text

        self._edit("Record Pointer", record)

    def clear(self) -> None:
        self._drop()
        self._edit("Clear Recording", lambda nodes: None)

    def revert(self) -> bool:
        """Removes what was recorded since the graph was opened or saved, and returns whether that made an edit."""
        self.keep()
        self._drop()
        before = self.document.root
        if self._saved:
            self._edit("Reset", lambda nodes: self._saved.get(text := nodes[0].get("recording", ""), text or None))
        return self.document.root is not before

    def note_saved(self) -> None:
        self._saved = {}

    def _drop(self) -> None:
        self.take = PointerRecording()
        self.changes = 0  # to the take
        self.is_unsaved = False

    def _reads_only_motion(self) -> bool:
        """Whether the graph reads the mouse but none of its buttons, so that moving it is all that the user can do."""
        ports = set(_used_outputs(self.document.root_wiring))
        return bool(ports) and ports.isdisjoint(BUTTONS)

    def _edit(self, label: str, recording: Callable[[list[Table]], str | None]) -> None:
        self.document.edit(label, partial(self._changed, recording=recording), group="")

    def _changed(self, graph: Graph, recording: Callable[[list[Table]], str | None]) -> Graph:
        for path, nodes in _holders(self.document.root_wiring):
            group, _, name = path.rpartition(".")
            with contextlib.suppress(InputError):  # a damaged recording is left for the user to mend
                graph = inside.edit(graph, group, partial(_with_recording, name=name, text=recording(nodes)))
        return graph


def _with_recording(graph: Graph, name: str, text: str | None) -> Graph:
    return edits.set_keys(graph, name, recording=text)


def _holders(wiring: Wiring) -> Iterator[tuple[str, list[Table]]]:
    """Yields the path of each node that stores a recording, and the nodes from it down to its first Pointer node.

    A linked group stores the recording for the Pointer nodes in it, since its own file is read-only.
    """
    for name, node in wiring.graph.nodes.items() if Kind.POINTER in wiring.kinds else ():
        if node.kind is Kind.POINTER:
            yield name, [node]
        for path, nodes in _holders(wiring.inner[name]) if name in wiring.inner else ():
            if "recording" in node or not node.is_embedded_group:
                yield name, [node, *nodes]
                break
            yield f"{name}.{path}", nodes


def _used_outputs(wiring: Wiring) -> Iterator[str]:
    for links in wiring.links.values():
        yield from (port for source, port in links.values() if wiring.specs[source].kind is Kind.POINTER)
    for inner in wiring.inner.values():
        yield from _used_outputs(inner)
