"""One launch on several cores. Warp runs a launch on one, but releases the GIL while it does."""

import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Share:
    """A helper's part in some work. A `Future` would take several times as long to hand over."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work: Callable[[], object] | None = work
        self.error: BaseException | None = None
        self._lock = threading.Lock()

    def do(self) -> None:
        with self._lock:
            try:
                if self.work:
                    self.work()
            except BaseException as error:
                self.error = error

    def withdraw(self) -> None:
        """Cancel the work if it has not begun, and otherwise wait for it."""
        with self._lock:
            self.work = None


class _Helpers:
    def __init__(self) -> None:
        self.shares: SimpleQueue[_Share] = SimpleQueue()
        self._count = 0

    def hire(self, count: int) -> None:
        while self._count < count:
            self._count += 1
            threading.Thread(target=self._serve, name="kernelgraph-launch", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self.shares.get().do()


@functools.cache
def _helpers(process: int) -> _Helpers:
    """The helper threads of one process. Each process has its own, since threads do not survive a fork."""
    return _Helpers()


def together(work: Callable[[], object], threads: int) -> None:
    """Call `work` on several threads at once, and wait for them. The calls must share out the work among themselves."""
    helpers, shares = _helpers(os.getpid()), [_Share(work) for _ in range(threads - 1)]
    helpers.hire(len(shares))
    try:
        for share in shares:
            helpers.shares.put(share)
        work()
    finally:  # even after Ctrl+C, no thread may outlive the arrays that it writes to
        try:
            _withdraw(shares)
        except BaseException:
            _withdraw(shares)
            raise
    for share in shares:
        if share.error:
            raise share.error


def _withdraw(shares: list[_Share]) -> None:
    for share in shares:
        share.withdraw()
