"""What the two sides say to each other. A request gets any number of notices, then one answer or an `Error`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kernelgraph.model.disk import Stamp
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.values import Array, Bundle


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
class Run:
    """Answered by `Finished`, after `Progress` notices."""

    job: Job
    frames: int
    every: int | None = None  # send the outputs of each such frame


@dataclass(frozen=True)
class Check:
    """Answered by a list of errors."""

    job: Job


@dataclass(frozen=True)
class View:
    node: str
    port: str | None = None  # by default its first
    kind: str | None = None  # by default the best for the type


@dataclass(frozen=True)
class Evaluate:
    """Answered by `Evaluated`. Results and simulation state are kept from one of these to the next."""

    job: Job
    move: Literal["stay", "advance", "reset"] = "stay"
    view: View | None = None
    shown: str = ""  # the key of the preview on screen, which need not be sent again
    halted: dict[str, str] = field(default_factory=dict)  # nodes that must not run, and why
    retry: bool = False
    write: bool = False  # have the writer nodes write this frame's files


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
class Progress:
    frame: int  # just done
    outputs: dict[str, Array | Bundle] | None = None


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


@dataclass(frozen=True)
class Preview:
    """A value, reduced to what a view can show."""

    key: str
    port: str
    kind: str  # "image", "curve", "mesh", "points" or "table"
    kinds: tuple[str, ...]  # all that suit this value
    summary: str
    data: Array
    x: Array | None = None  # for a curve
    colors: Array | None = None  # for points and meshes
    triangles: Array | None = None  # for a mesh
    normals: Array | None = None
    radii: Array | None = None
    headers: tuple[str, ...] = ()  # for a table
    step: int = 1  # for an image: how many rows of the array each row stands for


@dataclass(frozen=True)
class Evaluated:
    frame: int
    statuses: dict[str, Status]  # by path, which is `group.node` for a node in a group
    preview: Preview | None  # None if it has not changed, or if the viewed node has no value
    files: dict[Path, Stamp]  # evaluate again when one changes
    compiles: int  # running totals
    launches: int
    written: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Imported:
    graph: Graph  # untitled
    warnings: list[str]


@dataclass(frozen=True)
class Died:
    """From the client, when a worker ends unasked."""

    node: str | None
    cause: str
