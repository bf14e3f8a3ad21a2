"""What the mouse did on each frame, so that a run can be played again."""

import bisect
from typing import Any

from kernelgraph.model.pointer import Pointing


class Recording:
    def __init__(self) -> None:
        self._readings: dict[int, Pointing] = {}
        self._frames: list[int] = []  # in order

    def put(self, frame: int, reading: Pointing) -> bool:
        """Whether that changes anything."""
        if (before := self._readings.get(frame)) is None:
            bisect.insort(self._frames, frame)
        self._readings[frame] = reading
        return reading != before

    def outputs(self, frame: int) -> dict[str, Any]:
        """A Pointer node's. While the mouse is away, it stays where it was last, with its buttons up."""
        if not (count := bisect.bisect(self._frames, frame)):
            return {}
        now = self._readings[self._frames[count - 1]]
        outputs: dict[str, Any] = {"position": now.position, "origin": now.origin, "direction": now.direction}
        if frame not in self._readings:
            return outputs
        (x, y), (from_x, from_y) = now.position, self._readings.get(frame - 1, now).position
        return outputs | dict.fromkeys(now.buttons, True) | {"motion": (x - from_x, y - from_y)}
