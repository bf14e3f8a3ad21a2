"""Turns new code, typed or saved in a linked file, into an edit that keeps a kernel's links and values."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject

from kernelgraph.editor.document import Document
from kernelgraph.editor.widgets import timer
from kernelgraph.model.editing import edits, following, inside, parameters
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind, walk

SHARED = ""  # stands for the graph's code, where others are nodes' identities


class _Run(NamedTuple):
    """Changes to one text, with no other edit between them."""

    start: Graph
    versions: list[str]  # those that could be read
    end: Graph


class Follower(QObject):
    """Each change is applied to the graph from before its run, so a parameter that comes back has all that it had."""

    def __init__(self, document: Document, parent: QObject) -> None:
        super().__init__(parent)
        self.document = document
        self._runs: dict[tuple[str | Path, str], _Run] = {}  # by owner and latest text, so Undo finds the right one
        self._files: dict[Path, str] = {}  # the last text of each
        self._look = timer(self, self._follow_files)  # not at once, since other panels are still handling the change
        document.opened.connect(self._reinitialize)
        document.subscribe(self._look.start, when=lambda change: change.structure)

    def with_code(self, root: Graph, owner: str, code: str) -> Graph:
        """Returns the root graph with new code for `owner`, which is a node's identity or SHARED."""
        if owner == SHARED:
            return edits.set_settings(root, code=code or None)
        if not (path := root.name_of(owner)):
            return root
        group, _, name = path.rpartition(".")
        around = _graph_in(root, group)

        def change(graph: Graph, versions: list[str]) -> Graph:
            def typed(before: Graph) -> Graph:
                after = edits.set_keys(before, name, code=code)
                return following.follow(before, after, name, versions) if versions else after

            return inside.edit(graph, group, typed)

        if around.nodes[name].kind is not Kind.KERNEL:
            return change(root, [])
        return self._continued(root, owner, parameters.code_of(around, name), code, change)

    def _continued(
        self, root: Graph, owner: str | Path, old: str, new: str, change: Callable[[Graph, list[str]], Graph]
    ) -> Graph:
        """`change` gets the versions of the run, or none if the new text cannot be read."""
        start, versions, end = self._runs.get((owner, old), (root, [old], root))
        if end.path != root.path or not end.has_data_of(root):
            start, versions = root, versions[-1:]
        end = change(start, versions := [*versions, new]) if following.headers(new) else change(root, [])
        self._runs[owner, new] = _Run(start, versions, end)
        return end

    def _reinitialize(self) -> None:
        self._runs.clear()
        self._files.clear()

    def _follow_files(self) -> None:
        document, users = self.document, defaultdict[Path, list[str]](list)
        for path, node in walk(document.root.nodes):
            if node.kind is Kind.KERNEL and node.code_file is not None:
                users[document.root.locate(node.code_file)].append(path)
        before, self._files = self._files, {file: _code(document.root, paths[0]) for file, paths in users.items()}
        for file, code in self._files.items():
            if before.get(file, code) != code:
                root = self._continued(document.root, file, before[file], code, partial(_followed, users[file]))
                if not root.has_data_of(document.root):
                    self._push(file, root)

    def _push(self, file: Path, root: Graph) -> None:
        self.document.edit(f"Follow {file.name}", lambda _: root, group="")
        self.document.refused.emit(f"{file.name} has changed, and links and values have followed its signatures")


def _graph_in(root: Graph, group: str) -> Graph:
    for name in filter(None, group.split(".")):
        root = root.inside(name)
    return root


def _code(root: Graph, path: str) -> str:
    group, _, name = path.rpartition(".")
    return parameters.code_of(_graph_in(root, group), name)


def _followed(paths: list[str], root: Graph, versions: list[str]) -> Graph:
    def follow(name: str, graph: Graph) -> Graph:
        return following.follow(graph, graph, name, versions)

    for group, _, name in (path.rpartition(".") for path in paths if versions):
        root = inside.edit(root, group, partial(follow, name))
    return root
