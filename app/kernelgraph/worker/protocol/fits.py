"""The requests behind `kernelgraph fit` and the Fit panel, and their answers."""

from dataclasses import dataclass, field
from typing import Any

from kernelgraph.model.errors import Error
from kernelgraph.model.values import Array
from kernelgraph.worker.protocol.messages import Job, Progress


@dataclass(frozen=True)
class Task:
    """What to fit, and how. A field that is None, or an option that is left out, is taken from the graph."""

    job: Job
    loss: str | None = None
    wrt: list[str] | None = None
    frames: int | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fitted:
    losses: list[float]  # the loss before each step since the last `Fitted`
    values: dict[str, Array]
    loss: float | None  # of those values
    failure: Error | None = None  # that has stopped the fit


@dataclass(frozen=True)
class RunFit:
    """Answered by `Fitted`, after `Stepped` notices."""

    task: Task
    steps: int

    @property
    def job(self) -> Job:
        return self.task.job


@dataclass(frozen=True, kw_only=True)
class Stepped(Progress):
    fitted: Fitted


@dataclass(frozen=True)
class Turn:
    """Some steps of the editor's fit: as many as a short turn allows. Answered by `Fitted`."""

    most: int
    task: Task | None = None  # None if it has not changed
    values: dict[str, Array] = field(default_factory=dict)  # for the task, in place of the graph's
    has_momentum: bool = False  # whether to keep the optimiser's state from the previous task
