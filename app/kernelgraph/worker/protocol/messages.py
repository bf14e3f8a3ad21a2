"""What the two sides say to each other. A request gets any number of notices, then one answer or an `Error`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.pointer import PointerRecording, Pointing
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.storage.checkpoint_file import Contents
from kernelgraph.model.storage.disk import Stamp
from kernelgraph.model.values import Array, Bundle
from kernelgraph.worker.protocol.views import Preview, Thumbnail, View


class Notice:
    """News of the request under way, before its answer."""


@dataclass(frozen=True)
class Job:
    """A graph and how to run it. A setting that is a `Path` stands for that file's data."""

    graph: Graph
    settings: tuple[tuple[str, Any], ...] = ()
    device: str | None = None
    checked: bool = True
    optimize: bool = True
    threads: int | None = None


@dataclass(frozen=True)
class Checkpointing:
    path: Path  # to go on from, if it is there
    seconds: float | None = None  # between saves


@dataclass(frozen=True)
class Run:
    """Answered by `Finished`, after `Progress` notices."""

    job: Job
    frames: int
    every: int | None = None  # send the outputs of each such frame
    checkpoint: Checkpointing | None = None  # send `State` notices too


@dataclass(frozen=True)
class Check:
    """Answered by a list of errors."""

    job: Job


@dataclass(frozen=True)
class CheckGradients:
    """Answered by a list of `GradCheck`s."""

    job: Job
    frames: int


@dataclass(frozen=True)
class Evaluate:
    """Answered by `Evaluated`. Results and simulation state are kept from one of these to the next."""

    job: Job | None  # None if it has not changed
    views: tuple[tuple[View, str], ...] = ()  # each with the key of the preview on screen, which is not sent again
    frame: int | None = None  # go there, or as far towards it as one short turn allows
    is_playing: bool = False  # through every frame, rather than by the quickest way
    pointer: Pointing | None = None  # recorded for each frame that is played, or else for the one that is asked for
    halted: dict[str, str] = field(default_factory=dict)  # nodes that must not run, and why
    trial: dict[str, Array] | None = None  # a fit's values, in place of the graph's. None if they have not changed.
    afresh: bool = False  # the editor has nothing from earlier answers
    reset: bool = False
    retry: bool = False
    write: bool = False  # have the writer nodes write this frame's files
    refine: bool = False  # spend a moment on the results that are still rough
    take: PointerRecording = field(default_factory=PointerRecording)  # with a job: what its graph does not have yet


@dataclass(frozen=True)
class UpdateThumbnails:
    """Spend a moment on what `Evaluate` leaves out to be quick: thumbnails and timings. Answered by `Evaluated`."""

    watched: frozenset[str]  # the paths of the nodes to start with


@dataclass(frozen=True)
class Import:
    """Answered by `Imported`."""

    scene: Path


@dataclass(frozen=True)
class WarmUp:
    """Get ready to compile quickly. It has no answer."""


@dataclass(frozen=True)
class Ready:
    """The first thing that a worker says."""

    library: dict[str, NodeSpec]
    devices: list[str]


@dataclass(frozen=True)
class Warned:
    message: str


@dataclass(frozen=True)
class Progress(Notice):
    frame: int  # just done, counted from 0 whatever the graph's start
    outputs: dict[str, Array | Bundle] | None = None


@dataclass(frozen=True)
class Resumed(Notice):
    frames: int  # that the checkpoint has done


@dataclass(frozen=True)
class State(Notice):
    """To be written as the checkpoint. It comes after the outputs of every frame that it has done."""

    contents: Contents


@dataclass(frozen=True)
class Finished:
    outputs: dict[str, Array | Bundle]
    report: dict[str, Any]


@dataclass(frozen=True)
class Status:
    error: Error | None = None
    waits_for: str | None = None
    seconds: float | None = None
    note: str = ""
    versions: tuple[str, ...] = ()  # the types that a generic kernel has been compiled for
    version: str = ""  # the one in use
    as_kernel: Table | None = None  # a Kernel node that does what this library node last did

    @property
    def ok(self) -> bool:
        return not (self.error or self.waits_for)


@dataclass(frozen=True)
class Position:
    frame: int = 0
    diverged: int | None = None  # the frame on which an edit made the run differ from one that starts afresh
    checkpoints: range = range(0)  # from the first to the last
    checkpoint_bytes: int = 0


@dataclass(frozen=True)
class Evaluated:
    position: Position
    # What has changed, by the nodes' identities, with None for what has gone.
    statuses: dict[str, Status | None]
    thumbnails: dict[str, Thumbnail | None]
    files: dict[Path, Stamp]  # evaluate again when one changes
    compiles: int  # running totals
    launches: int
    is_first: bool  # so that nothing said before it holds
    is_up_to_date: bool
    is_rough: bool = False  # a result, such as a render, is not finished
    previews: tuple[Preview | None, ...] = ()  # for each view. None if it has not changed, or has no value.
    written: tuple[Path, ...] = ()
    is_stuck: bool = False  # the simulation has failed, and cannot leave this frame
    is_retyped: bool = False  # its state changed type, so it went back to frame 0
    recorded: PointerRecording = field(default_factory=PointerRecording)  # in this turn


@dataclass(frozen=True)
class Imported:
    graph: Graph  # untitled
    warnings: list[str]


@dataclass(frozen=True)
class Died:
    """From the client, when a worker ends unasked."""

    GPU_CRASHED = 107  # the exit status of one that can no longer use CUDA, and has to be replaced

    node: str | None
    cause: str
