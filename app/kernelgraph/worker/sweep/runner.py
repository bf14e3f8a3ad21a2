"""Runs one sweep's cases on a Dask worker, in a child process that is replaced if it crashes or hangs."""

import queue
import threading
import time
from dataclasses import replace

from kernelgraph.model.errors import Error
from kernelgraph.worker.client import Worker
from kernelgraph.worker.protocol.messages import Died, Ready, Warned
from kernelgraph.worker.protocol.sweeps import Case, Compiling, Outcome, Prepare, status_of

_CLOSED = "a worker has left the sweep"
_TURN_SECONDS = 0.5
_TURN_BYTES = 2**25
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class CaseRunner:
    def __init__(self, prepare: Prepare, timeout: float | None, environment: dict[str, str]) -> None:
        self.prepare, self.timeout, self.environment = prepare, timeout, environment
        self._worker: Worker | None = None
        self._warnings: list[str] = []
        self._is_closed = False
        self._running, self._replacing = threading.Lock(), threading.Lock()

    def run(self, cases: list[Case], threads: int) -> tuple[list[Outcome], list[str]]:
        """Run the first case, and as many more as fit in a short turn. Returns their outcomes and any warnings."""
        with self._running:
            outcomes, size, until = [], 0, time.monotonic() + _TURN_SECONDS
            for case in cases:
                outcomes.append(outcome := self._outcome(case, threads))
                size += outcome.nbytes
                if time.monotonic() > until or size > _TURN_BYTES:
                    break
            warnings, self._warnings = self._warnings, []
            return outcomes, warnings

    def close(self) -> None:
        """Stop the child process and any case that it is running. Any thread may call this."""
        self._is_closed = True
        self._end()

    def _outcome(self, case: Case, threads: int, may_retry: bool = True) -> Outcome:
        answer = True if self._worker else self._start(threads)
        if answer is True:
            answer = self._ask(case, self.timeout)
        if isinstance(answer, Died):
            self._end()
            if may_retry and (not answer.node or "SIGKILL" in answer.cause):
                return self._outcome(case, threads, False)  # it may well be no fault of this case
            answer = Error(answer.cause if answer.node else f"the worker {answer.cause}", node=answer.node)
        if isinstance(answer, Error):
            return Outcome(case.number, status_of(answer))
        assert isinstance(answer, Outcome)
        return answer

    def _start(self, threads: int) -> object:
        with self._replacing:
            if self._is_closed:
                raise Error(_CLOSED)
            self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
            environment = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | self.environment
            self._worker = Worker(self._inbox.put, environment=environment)
        answer = self._ask(replace(self.prepare, job=replace(self.prepare.job, threads=threads)), None)
        if isinstance(answer, Error):  # no case could run here
            self._end()
            raise answer
        return answer

    def _end(self) -> None:
        with self._replacing:
            if worker := self._worker:
                self._worker = None
                worker.close()
                self._inbox.put(None)

    def _ask(self, request: object, timeout: float | None) -> object:
        """The time limit leaves out compiling, or a short one would stop each case before its kernels were cached."""
        if not (worker := self._worker):
            raise Error(_CLOSED)
        worker.send(request)
        left, is_compiling = timeout or 0.0, False
        while True:
            began, is_timed = time.monotonic(), timeout is not None and not is_compiling
            try:
                message = self._inbox.get(timeout=min(max(left, 0), threading.TIMEOUT_MAX) if is_timed else None)
            except queue.Empty:
                node = worker.node
                self._end()
                return Error(f"timed out after {timeout:g} s; look for an endless loop, or raise --timeout", node=node)
            left -= (time.monotonic() - began) * is_timed
            match message:
                case None:
                    raise Error(_CLOSED)
                case Compiling(has_begun):
                    is_compiling = has_begun
                case Warned(text):
                    self._warnings.append(text)
                case _ if not isinstance(message, Ready):
                    return message
