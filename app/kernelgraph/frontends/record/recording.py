"""`kg.record`."""

import contextlib
import functools
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelgraph.formats.recordings import Recorded
from kernelgraph.frontends.record.assembly import assemble
from kernelgraph.frontends.record.checking import check
from kernelgraph.frontends.record.frames import divide
from kernelgraph.frontends.record.trace import Trace
from kernelgraph.frontends.record.watcher import Watcher, caller
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph


class Recording:
    """What `kg.record` has seen. The graph is made, and checked against the script, when it is first asked for."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._is_open = watcher, True

    def frame(self, /, **results: Any) -> None:
        """End a frame, and name the Warp arrays that are its results. With none, they are those that carry state."""
        site, frames = caller(sys._getframe(1))[0], self._watcher.trace.frames
        if not self._is_open:
            raise site.error("the recording has ended; call frame inside the with block")
        if frames and results.keys() != frames[0].named.keys():
            raise site.error(f"every frame must name the same results: {', '.join(frames[0].named) or 'none'}")
        self._watcher.end_frame(site, results)

    @functools.cached_property
    def graph(self) -> Graph:
        """The graph, which holds the arrays that the script started from."""
        return self._recorded(None).graph

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph, with its large arrays in files beside it."""
        self._recorded(Path(path)).save(Path(path))

    def _recorded(self, destination: Path | None) -> Recorded:
        if self._is_open:
            raise InputError("the recording is still under way; ask for the graph after the with block")
        if self._watcher.refusal:
            raise self._watcher.refusal
        recorded = graph_of(self._watcher.trace, destination, "")
        for warning in recorded.warnings:
            logging.getLogger("kernelgraph").warning("%s", warning)
        return recorded


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Watch the Warp code in a `with` block, to make a graph of it."""
    site = caller(sys._getframe(2))[0]
    recording = Recording(watcher := Watcher())
    try:
        with watcher.watching():
            yield recording
            if not watcher.trace.frames:
                watcher.end_frame(site, {})
    finally:
        recording._is_open = False


def graph_of(trace: Trace, destination: Path | None, title: str) -> Recorded:
    """Raises unless the graph computes what the script did. Nothing is written at `destination`."""
    destination = destination and Path(os.path.realpath(destination))
    made = assemble(frames := divide(trace), destination, title)
    recorded = Recorded(made.graph, made.files, made.warnings)
    with tempfile.TemporaryDirectory() as folder:
        recorded.write_files(Path(folder))
        graph = replace(made.graph, path=destination and Path(folder, destination.name))
        return replace(recorded, warnings=made.warnings + check(graph, frames, made.sites, trace.device))
