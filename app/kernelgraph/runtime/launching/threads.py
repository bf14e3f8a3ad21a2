"""The helper threads that share parallel loops over C functions. Warp runs a launch on one core."""

import ctypes
import functools
import os
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from kernelgraph.runtime.compiling.support import Support

TURNS = 500_000  # of a spin, which then lasts about a fifth of a millisecond
MOST_THREADS = 1024
_IDLE_TURNS = 8 * TURNS  # of a helper between loops, which must outlast the Python between two of them
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int


@functools.cache
def support() -> Support:
    return Support(Path(__file__).with_name(f"{name}.cpp") for name in ("threads", "jobs", "stream", "hash_grids"))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    def __init__(self) -> None:
        def function(name: str, *parameters: Any, result: Any = _INT) -> Any:
            return ctypes.CFUNCTYPE(result, *parameters)(support().address(name))

        self.drain, self._serve = function("drain", _POINTER, _POINTER, _INT), function("serve", _POINTER, _INT, _INT)
        self._wait_for, self._count_in = function("wait_for", _POINTER, _INT), function("count_in", _POINTER, _INT)
        self.stream_size: int = function("stream_size", result=ctypes.c_int64)()
        self._memory = np.zeros(64 * (4 + MOST_THREADS), np.uint8)
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % 64
        self._spinning = _INT.from_address(self.address)
        self.lock, self._calls, self._threads = threading.RLock(), SimpleQueue[None](), 0
        self._epoch: tuple[float, int] = time.perf_counter(), function("ticks", result=ctypes.c_int64)()

    def tick(self, now: int) -> float:
        """The seconds in one of the processor's ticks, from their count a moment ago."""
        return (time.perf_counter() - self._epoch[0]) / max(now - self._epoch[1], 1)

    def wake(self, helpers: int) -> None:
        while self._threads < helpers:
            self._threads += 1
            threading.Thread(target=self._help, args=[self._threads], name="kernelgraph-launch", daemon=True).start()
        self._count_in(self.address, sleeping := max(helpers - self._spinning.value, 0))
        for _ in range(sleeping):
            self._calls.put(None)

    def _help(self, number: int) -> None:
        while True:
            self._calls.get()
            self._serve(self.address, number, _IDLE_TURNS)

    def finish(self) -> None:
        while not self._wait_for(self.address, 1):
            time.sleep(5e-5)


@functools.cache
def pool_of(process: int) -> Pool:
    """Each process has its own, since threads do not survive a fork."""
    return Pool()
