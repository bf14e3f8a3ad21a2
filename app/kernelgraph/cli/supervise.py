"""One request to a worker, watched for a crash, the time limit and Ctrl+C."""

import contextlib
import queue
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from rich import progress
from rich.console import Console

from kernelgraph.cli import signals
from kernelgraph.model.errors import Error, NodeError
from kernelgraph.worker.client import Worker
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.packages import BuildPackage, RunPackage
from kernelgraph.worker.protocol.recordings import Record

_QUIET_SECONDS = 1.0  # a shorter run shows no progress bar
_SAVING_SECONDS = 30.0  # to wait for a worker's state, since a node may be holding the interpreter's lock


class Request(Protocol):
    @property
    def job(self) -> messages.Job: ...


class Interrupted(Error):
    exit_status = 130


def supervise(
    request: Request | BuildPackage | RunPackage | Record,
    timeout: float | None,
    on_progress: Callable[[messages.Progress], str | None] = lambda notice: None,
    total: int | None = None,
    to: Destinations | None = None,
    on_state: Callable[[messages.State], None] | None = None,
) -> Any:
    """The worker's answer. `total` is the progress bar's length, and what `on_progress` gives is written beside it.

    `to` has the files that the command is going to write. With `on_state`, a signal or the time limit first gets
    the run's state from the worker.
    """
    file = request.label if isinstance(request, BuildPackage | RunPackage | Record) else request.job.graph.label
    began = time.monotonic()
    inbox: queue.Queue[object] = queue.Queue(maxsize=4)  # a slow disk holds the worker back, rather than filling memory
    frames = request.frames if isinstance(request, messages.Run | RunPackage) and request.frames > 1 else None
    caption = None
    stop: Error | None = None
    deferring = signals.deferred() if on_state else contextlib.nullcontext(list[int]())
    with deferring as received, contextlib.closing(Worker(inbox.put)) as worker, _bar() as bar:
        task = bar.add_task("", total=total or frames, visible=False)
        try:
            if to:
                worker.send(to)
            worker.send(request)
            while True:
                if not stop and (received or (timeout is not None and time.monotonic() - began >= timeout)):
                    stop, waited = _reason_to_stop(received, timeout).at(worker.node, file), 0.0
                    if not on_state:
                        raise stop
                    worker.stop()
                is_slow = time.monotonic() - began > _QUIET_SECONDS
                bar.update(task, description=caption or worker.node or "", visible=is_slow)
                try:
                    message = inbox.get(timeout=0.1)
                except queue.Empty:
                    if stop and (waited := waited + 0.1) > _SAVING_SECONDS:
                        raise stop from None
                    continue
                match message:
                    case messages.Ready():
                        pass
                    case messages.Warned(text):
                        print(f"{file}: warning: {text}", file=sys.stderr)
                    case messages.Progress(frame):
                        bar.update(task, completed=frame + 1)
                        caption = on_progress(message)
                    case messages.Resumed(done):
                        print(f"{file}: going on after {done} frame{'s' * (done != 1)}", file=sys.stderr)
                    case messages.State() if on_state:
                        on_state(message)
                    case messages.Died() if stop:
                        raise stop
                    case messages.Died(node, cause):
                        raise NodeError(cause if node else f"the worker {cause}", node=node, file=file)
                    case Error():
                        raise message
                    case _:
                        return message
        except KeyboardInterrupt:
            raise Interrupted("interrupted", node=worker.node, file=file) from None


def _reason_to_stop(received: list[int], timeout: float | None) -> Error:
    if not received:
        return NodeError(f"timed out after {timeout:g} s; look for an endless loop, or raise --timeout")
    error = Interrupted("interrupted")
    error.exit_status = 128 + received[0]
    return error


@contextlib.contextmanager
def _bar() -> Iterator[progress.Progress]:
    console = Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield bar
