"""Parallel loops over C functions. Warp runs a launch on one core."""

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

_TURNS = 500_000  # of a spin, which then lasts about a fifth of a millisecond
_IDLE_TURNS = 4 * _TURNS  # of a helper between loops, which must outlast the Python between two launches
_MOST_THREADS = 1024
_POINTER, _INT, _LONG = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64


@functools.cache
def support() -> Support:
    return Support(Path(__file__).with_name(name) for name in ("threads.cpp", "jobs.cpp"))


class Job:
    """The body of a loop: a C function of a record and an item's number. The record's fields are 64-bit."""

    def __init__(self, code: Support, function: str, *fields: int) -> None:
        self.function, self.fields = code.address(function), (_LONG * len(fields))(*fields)

    def run(self, items: int, threads: int, turns_round: bool = False) -> None:
        """One that `turns_round` begins with the rows that the last left in the cache."""
        pool, threads = _pool(os.getpid()), min(threads, items, _MOST_THREADS)
        if threads < 2 or pool.lock.locked():  # another runner has the helpers
            pool.run_alone(self.function, self.fields, items)
            return
        with pool.lock:
            if pool.spinning.value < threads - 1:
                pool.wake(threads - 1)
            try:
                if not pool.run(pool.address, self.function, self.fields, items, threads, turns_round, _TURNS):
                    pool.finish()
            except BaseException:  # even after Ctrl+C, no thread may outlive the arrays that it writes to
                pool.finish()
                raise


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    def __init__(self) -> None:
        def function(name: str, *parameters: Any) -> Any:
            return ctypes.CFUNCTYPE(_INT, _POINTER, *parameters)(support().address(name))

        self.run = function("run", _POINTER, _POINTER, _LONG, _INT, _INT, _INT)
        self.run_alone, self._serve = function("run_alone", _POINTER, _LONG), function("serve", _INT, _INT)
        self._wait_for, self._count_in = function("wait_for", _INT), function("count_in", _INT)
        self._memory = np.zeros(64 * (4 + _MOST_THREADS), np.uint8)
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % 64
        self.spinning = _INT.from_address(self.address)
        self.lock, self._calls, self._threads = threading.Lock(), SimpleQueue[None](), 0

    def wake(self, helpers: int) -> None:
        while self._threads < helpers:
            self._threads += 1
            threading.Thread(target=self._help, args=[self._threads], name="kernelgraph-launch", daemon=True).start()
        self._count_in(self.address, sleeping := max(helpers - self.spinning.value, 0))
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
def _pool(process: int) -> _Pool:
    """Each process has its own, since threads do not survive a fork."""
    return _Pool()
