"""The files that a command is going to write, which the worker checks against those that the graph uses."""

from dataclasses import dataclass
from pathlib import Path

from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.worker.protocol.messages import Job


@dataclass(frozen=True)
class Destinations:
    """Sent before a command's request. It has no answer."""

    use: FileUse
    frames: int  # that it runs
    out: Path | None = None  # the folder that gets a file for each output or fitted value


@dataclass(frozen=True)
class CheckDestinations:
    """For a command whose work another worker does. Answered by `True`."""

    job: Job
