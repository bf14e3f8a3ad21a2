"""A sweep's messages: to the worker that coordinates it, and to those that run its cases."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelgraph.model.errors import Error
from kernelgraph.model.values import Array, Bundle
from kernelgraph.model.variations import Grid
from kernelgraph.worker.protocol.messages import Job, Notice, Progress

PICTURE_SIZE = 160
LEVELS = "Levels"  # the key of a picture's text that says which numbers its colours span


@dataclass(frozen=True)
class Sweep:
    """Answered by `True`, after one `Begun` and any number of `Swept` notices. The job's threads are each worker's."""

    job: Job
    grid: Grid
    frames: int
    timeout: float | None = None  # of each case
    workers: int | None = None
    scheduler: str | None = None
    included: tuple[Path, ...] = ()  # files that the graph's code opens by itself
    for_show: bool = False  # a picture of all that can be drawn, and no arrays
    # The cases that are done and those that failed, which hold only if the sweep's key is still this one.
    earlier_key: str = ""
    done: frozenset[int] = frozenset()
    failed: frozenset[int] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Begun(Progress):
    """The sweep has started. Here and in `Swept`, progress counts cases instead of frames."""

    key: str  # a hash of all that decides the results
    grid: Grid  # with the values as their inputs take them


@dataclass(frozen=True)
class Outcome:
    case: int
    status: str = "ok"
    numbers: dict[str, float] = field(default_factory=dict)  # the outputs that hold one
    outputs: dict[str, Array | Bundle] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)  # as PNG

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def nbytes(self) -> int:
        bundles = (data if isinstance(data, dict) else {"": data} for data in self.outputs.values())
        return sum(array.nbytes for bundle in bundles for array in bundle.values())


@dataclass(frozen=True, kw_only=True)
class Swept(Progress):
    outcomes: list[Outcome]


@dataclass(frozen=True)
class Archive:
    """Files for a machine that lacks them. Their names keep the whole tree of folders, so relative paths still hold."""

    graph: str
    files: dict[str, bytes]


@dataclass(frozen=True)
class Prepare:
    """Answered by `True`. If there is an archive, the graph and the files that values name are taken from it."""

    job: Job
    frames: int
    for_show: bool
    archive: Archive | None


@dataclass(frozen=True)
class Case:
    """Answered by an `Outcome`, after `Compiling` notices."""

    number: int
    values: dict[str, Any]


@dataclass(frozen=True)
class Compiling(Notice):
    has_begun: bool  # or has ended


def status_of(error: Error) -> str:
    """An error as one line for the table of results, without the name of the graph's own file."""
    text = str(error).removeprefix(f"{error.file}: " if error.node else "")
    return " ".join(text.replace("\n", " | ").split())
