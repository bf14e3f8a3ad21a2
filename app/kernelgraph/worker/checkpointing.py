"""When a run's state is saved. The command writes the file, so that it is never ahead of the frames' own files."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

from kernelgraph.model.errors import Error, InputError
from kernelgraph.runtime import provenance
from kernelgraph.runtime.checkpoint import Checkpointer, Snapshot
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.worker.protocol import messages

_SHORTEST, _LONGEST = 1.0, 60.0  # seconds between saves, which double from the one to the other
_BYTES_A_SECOND = 2**23  # the most that saves average, which spaces out those of a large state


class Saver:
    def __init__(self, evaluator: Evaluator, wanted: messages.Checkpointing, send: Callable[[object], None]) -> None:
        self._evaluator, self._wanted, self._send = evaluator, wanted, send
        self._checkpointer, self._graph = Checkpointer(evaluator), provenance.of_graph(evaluator)
        self._unsaved: Snapshot | None = None
        self._lock = threading.Lock()
        self._began = self._due = time.monotonic()  # so a file that cannot be written shows after one frame
        # A batch system sends it to every process of a job, and the command has yet to ask for the state.
        signal.signal(signal.SIGTERM, lambda number, frame: None)

    def resume(self, frames: int) -> int:
        """Gives how many frames are done. If that is all of them, the evaluator is on the last, with its results."""
        evaluator, path = self._evaluator, self._wanted.path
        if not os.path.exists(path):
            return 0
        results = self._checkpointer.load(path, self._graph)
        if (done := evaluator.frame - evaluator.plan.graph.start) > frames or (done == frames and not results):
            advice = f"give --frames {done + (not results)} or more, or another checkpoint file"
            raise InputError(
                f"the checkpoint is after {done} frames, and a run cannot go back; {advice}", file=str(path)
            )
        if evaluator.command_files:
            evaluator.command_files.read(self._checkpointer.files, "this run")
        self._send(messages.Resumed(done))
        if done == frames:
            evaluator.frame, evaluator.results = evaluator.frame - 1, results
        return done

    def frame_done(self) -> None:
        with self._lock:
            self._checkpointer.note_files()
            self._unsaved = self._checkpointer.snapshot(has_results=True)
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        """The state after the last whole frame. Another thread may ask, while the next frame is under way."""
        with self._lock:
            if not self._unsaved:
                return
            contents = self._checkpointer.contents(self._unsaved, self._graph)
            self._send(messages.State(contents))
            self._unsaved, now = None, time.monotonic()
            size = sum(array.nbytes for array in contents.arrays)
            usual = max(_SHORTEST, min(now - self._began, _LONGEST), size / _BYTES_A_SECOND)
            self._due = now + (usual if self._wanted.seconds is None else self._wanted.seconds)

    @contextlib.contextmanager
    def saving_at_end(self) -> Iterator[None]:
        try:
            yield
        except Error:
            with contextlib.suppress(Error):  # the first failure is the one to report
                self.save()
            raise
        self.save()
