"""The request behind `kernelgraph record` and File > Record Script."""

from dataclasses import dataclass
from pathlib import Path

from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.disk import refuse_stream
from kernelgraph.model.storage.file_kinds import GRAPH
from kernelgraph.model.storage.file_use import FileUse

FRAMES = 3
MOST_FRAMES = 10_000


@dataclass(frozen=True)
class Record:
    """Answered by `Recorded`. It must be a worker's only request, since a script can change anything in it."""

    script: Path
    arguments: tuple[str, ...]
    frames: int
    destination: Path  # of the graph, which the worker does not write
    folder: Path = Path()  # to run it in

    @property
    def label(self) -> str:
        return self.script.name

    def check_files(self) -> None:
        refuse_stream(self.script)
        if not self.script.is_file():
            raise InputError("there is no such script", file=str(self.script))
        (use := FileUse()).read([self.script], "the recording")
        use.write(self.destination, "the graph", GRAPH)
