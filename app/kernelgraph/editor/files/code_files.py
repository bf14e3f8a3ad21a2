"""The files that a graph takes code from: its linked groups, code files and modules, and theirs in turn."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, load_group
from kernelgraph.model.imports import LocalModules, content_hash
from kernelgraph.model.node import Kind, walk
from kernelgraph.model.storage.disk import Stamp, changed, stamp

_MOST_NAMED = 8


class CodeFiles:
    """A snapshot of the files' hashes. They are only read, so none of their code runs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._stamps: dict[Path, Stamp] = {}
        files: set[Path] = set()
        graphs, seen = [graph], {graph.path}
        for each in graphs:  # which grows
            scripts = [
                each.locate(node.code_file)
                for _, node in walk(each.nodes)
                if node.kind is Kind.KERNEL and node.code_file
            ]
            for modules in (
                each.local_modules(),
                *(LocalModules([each.setting("code")], s.parent, [s]) for s in scripts),
            ):
                self._stamps |= modules.stamps
                files.update(*modules.files.values())
            for _, node in walk(each.nodes):
                if (key := node.kind.file_key) and key in node:
                    files.add(file := each.locate(node[key]))
                    self._stamps.setdefault(file, stamp(file))
                    with contextlib.suppress(Error):
                        if key == "file" and (body := load_group(file)).path not in seen:
                            seen.add(body.path)
                            graphs.append(body)
        self.hashes = {str(file): content_hash(file) for file in sorted(filter(os.path.isfile, files))}

    def current(self, graph: Graph) -> "CodeFiles":
        """Returns an up-to-date snapshot for a graph, which is this one if nothing has changed."""
        return self if graph is self.graph and not changed(self._stamps) else CodeFiles(graph)

    def changes_since(self, hashes: Mapping[str, str]) -> str:
        """Describes how the files differ from these hashes, or returns an empty string."""
        files = sorted(file for file in {*hashes, *self.hashes} if hashes.get(file) != self.hashes.get(file))
        parts = []
        for file in files[:_MOST_NAMED]:
            what = "is new" if file not in hashes else "has changed" if file in self.hashes else "is gone or unused"
            parts.append(f"{self.graph.relative(Path(file))} {what}")
        return ", ".join(parts) + (f", and {len(files) - _MOST_NAMED} more files differ" if files[_MOST_NAMED:] else "")
