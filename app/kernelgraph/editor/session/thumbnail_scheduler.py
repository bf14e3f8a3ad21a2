"""Schedules updates of thumbnails and timings: when the worker is idle, or else for a small share of its time."""

import time

from kernelgraph.editor.session.interfaces import Timer

_LULL_MILLISECONDS = 60
_LEAST_GAP_SECONDS = 0.25
_GAP_PER_UPDATE = 24  # how much longer than an update the time between two is


class ThumbnailScheduler:
    def __init__(self, lull: Timer) -> None:
        self.lull = lull
        self.is_wanted = False
        self._overdue_at = self._seconds = 0.0

    def is_due(self, has_other_work: bool) -> bool:
        return self.is_wanted and (time.monotonic() > self._overdue_at or not (has_other_work or self.lull.isActive()))

    def note_answer(self, is_wanted: bool) -> None:
        if is_wanted:
            self.lull.start(_LULL_MILLISECONDS)
            if not self.is_wanted:
                self._overdue_at = max(self._overdue_at, time.monotonic() + _LEAST_GAP_SECONDS)
        self.is_wanted = is_wanted

    def note_update(self, is_finished: bool, seconds: float) -> None:
        usual = min(seconds, self._seconds)  # one that had to compile says nothing about the next
        self._overdue_at = time.monotonic() + max(_LEAST_GAP_SECONDS, _GAP_PER_UPDATE * usual)
        self.is_wanted, self._seconds = not is_finished, seconds
