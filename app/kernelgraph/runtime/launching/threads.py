"""One launch on several cores. Warp runs a launch on one, but releases the GIL while it does."""

import ctypes
import functools
import os
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from kernelgraph.runtime.compiling.support import addresses

_TURNS = 500_000  # of a spin, which then lasts about a fifth of a millisecond
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int


class Job(NamedTuple):
    """The addresses of a C function and of its two arguments. Its calls must share out the work among themselves."""

    function: int
    first: int
    second: int = 0


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    def __init__(self) -> None:
        run, wait_for, serve, count_in = addresses(
            Path(__file__).with_suffix(".cpp"), "", "run", "wait_for", "serve", "count_in"
        )
        self.run = ctypes.CFUNCTYPE(_INT, *[_POINTER] * 4, _INT, _INT)(run)
        self.wait_for, self._serve, self._count_in = map(
            ctypes.CFUNCTYPE(_INT, _POINTER, _INT), (wait_for, serve, count_in)
        )
        self._memory = np.zeros(320, np.uint8)
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % 64
        self.spinning = _INT.from_address(self.address)
        self.lock, self._calls, self._threads = threading.Lock(), SimpleQueue[None](), 0

    def wake(self, helpers: int) -> None:
        while self._threads < helpers:
            self._threads += 1
            threading.Thread(target=self._help, name="kernelgraph-launch", daemon=True).start()
        self._count_in(self.address, sleeping := max(helpers - self.spinning.value, 0))
        for _ in range(sleeping):
            self._calls.put(None)

    def _help(self) -> None:
        while True:
            self._calls.get()
            self._serve(self.address, _TURNS)

    def finish(self) -> None:
        while not self.wait_for(self.address, 1):
            time.sleep(5e-5)


@functools.cache
def _pool(process: int) -> _Pool:
    """Each process has its own, since threads do not survive a fork."""
    return _Pool()


_call = ctypes.CFUNCTYPE(None, _POINTER, _POINTER)


def together(job: Job, threads: int) -> None:
    """Run a job on up to so many threads at once, and wait for them."""
    if threads < 2 or (pool := _pool(os.getpid())).lock.locked():  # another runner has the helpers
        _call(job.function)(job.first, job.second)
        return
    with pool.lock:
        if pool.spinning.value < threads - 1:
            pool.wake(threads - 1)
        try:
            if not pool.run(pool.address, *job, threads - 1, _TURNS):
                pool.finish()
        except BaseException:  # even after Ctrl+C, no thread may outlive the arrays that it writes to
            pool.finish()
            raise
