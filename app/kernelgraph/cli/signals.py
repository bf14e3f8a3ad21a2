"""Putting off Ctrl+C and SIGTERM until a command is ready to stop."""

import contextlib
import signal
import time
from collections.abc import Iterator
from types import FrameType

_SAME_SECONDS = 1.0  # `timeout` and some launchers send one signal twice


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Gives a list that gets the first signal. A later one acts at once, as usual."""
    received: list[int] = []
    first = 0.0

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if not received:
            received.append(number)
            first = time.monotonic()
        elif time.monotonic() > first + _SAME_SECONDS:
            usual[number](number, frame)

    usual = {int(n): handler for n in (signal.SIGINT, signal.SIGTERM) if callable(handler := signal.getsignal(n))}
    try:
        for number in usual:
            signal.signal(number, note)
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
