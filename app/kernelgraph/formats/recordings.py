"""A recorded graph, and the files of arrays that go beside it."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernelgraph.formats.files import make_folder
from kernelgraph.model.graph import Graph
from kernelgraph.model.storage.disk import replacing
from kernelgraph.model.storage.file_kinds import GRAPH
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.values import Array


@dataclass(frozen=True)
class Recorded:
    graph: Graph
    files: dict[str, Array]  # by name. For a .nvdb file, its bytes.
    warnings: list[str]

    def save(self, path: Path) -> None:
        (use := FileUse()).write(path, "the graph", GRAPH)
        for name in self.files:
            use.write(self.graph.folder / name, "the graph")
        make_folder(path.parent)
        self.write_files(self.graph.folder)
        self.graph.save(path)

    def write_files(self, folder: Path) -> None:
        with contextlib.ExitStack() as files:
            for name, array in self.files.items():
                file = files.enter_context(replacing(folder / name))
                if name.endswith(".npy"):
                    np.save(file, array)
                else:
                    file.write(array.tobytes())
