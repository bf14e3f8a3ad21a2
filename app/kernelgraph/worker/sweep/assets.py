"""The files that a graph needs: found, hashed, and packed for another machine."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.formats.files import reading
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.dependencies import files_behind
from kernelgraph.model.storage.disk import changed, stamp
from kernelgraph.model.storage.sequences import is_numbered, numbered
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker.protocol.sweeps import Archive

_MOST_PACKED_BYTES = 2**30


class Assets:
    def __init__(self, plan: Plan, frames: int, given: Iterable[Path]) -> None:
        self.plan = plan
        # An input node's text that happens to name a folder is not taken for a path.
        paths = {*given, *(path for path in _texts(plan) if not os.path.isdir(path))}
        data = {file for path in paths for file in _sequence(path, plan.graph.frame_numbers(frames))}
        self._stamps = {part: stamp(part) for file in data for part in files_behind(file)} | plan.files
        self.paths = sorted(self._stamps)  # with folders, and with files that are missing
        self.files = list(filter(os.path.isfile, self.paths))

    def key(self, *options: object) -> str:
        """A hash of everything that decides a sweep's results. Moving nodes on the canvas does not change it."""
        graph, hashes = self.plan.graph, []
        for file in self.files:
            with reading(file, "bytes"), file.open("rb") as stream:
                hashes.append((graph.relative(file), hashlib.file_digest(stream, "sha256").hexdigest()))
        versions = version("kernelgraph"), version("warp-lang")
        return digest(versions, _unplaced(graph.data), sorted(hashes), options)

    def check_unchanged(self) -> None:
        if files := changed(self._stamps):
            raise InputError(
                "this file changed during the sweep, which has stopped; start it again", file=str(files[0])
            )

    def packed(self) -> Archive:
        if (size := sum(file.stat().st_size for file in self.files)) > _MOST_PACKED_BYTES:
            raise InputError(f"the graph's files come to {size / 2**30:.1f} GiB, and only 1 GiB can go to a scheduler")
        files: dict[str, bytes] = {}
        for file in self.files:
            with reading(file, "bytes"):
                files |= dict.fromkeys(map(str, map(packed_name, (file, file.resolve()))), file.read_bytes())
        self.check_unchanged()
        root, library = self.plan.graph, self.plan.wiring.library
        for graph in (*_linked(self.plan.wiring), root):
            path = graph.path or graph.folder / "untitled.kgraph"
            relative = graph.moved_to(None, library).moved_to(path, library)  # with no absolute path left
            files[name := str(packed_name(path))] = relative.dumps().encode()
        return Archive(name, files)


def packed_name(file: Path) -> PurePosixPath:
    return PurePosixPath(*filter(None, [file.anchor.strip("\\/:").replace("\\", "/"), *file.parts[1:]]))


def _texts(plan: Plan) -> Iterator[Path]:
    """The text values of the input nodes that a run needs, as paths, since a node may compute a path from one."""
    for name in plan.needed:
        step = plan.steps[name]
        for value in step.values.values() if step.spec.type == "input" else ():
            if isinstance(value, str) and value:
                yield step.graph.locate(value)


def _sequence(path: Path, frames: range) -> Iterator[Path]:
    """The file on each frame, up to the first that is missing."""
    for frame in frames if is_numbered(path) else frames[:1]:
        yield (file := Path(numbered(path, frame)))
        if not os.path.exists(file):
            return


def _linked(wiring: Wiring) -> Iterator[Graph]:
    for name, inner in wiring.inner.items():
        if wiring.graph.group_file(name, wiring.library):
            yield inner.graph
        yield from _linked(inner)


def _unplaced(table: Table) -> dict[str, Any]:
    nodes = {name: _unplaced(node) for name, node in table.get("nodes", {}).items()}
    return {key: value for key, value in table.items() if key != "position"} | {"nodes": nodes}
