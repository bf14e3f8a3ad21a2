"""The value between keys. Exported scripts get a copy of this code, so it may import only NumPy."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np


class Curve:
    """A value over the frames. `values` has a row for each key, and each ease says how the curve leaves its key.

    A smooth segment is a monotone cubic (Fritsch and Butland). If it `rotates`, a row ends with a quaternion.
    The values may be complex, which is how their gradient is found.
    """

    def __init__(
        self, frames: Sequence[float], values: np.ndarray, eases: Sequence[str], rotates: bool = False
    ) -> None:
        self.frames, self.values, self.eases, self.rotates = frames, values, eases, rotates
        self._rows = values.reshape(len(frames), -1).tolist()
        self._cubics: dict[int, list[Any]] = {}  # of each component, by segment

    def at(self, frame: float) -> np.ndarray:
        """In the shape and dtype of a row."""
        frames, values = self.frames, self.values
        k = bisect.bisect_right(frames, frame) - 1
        if k < 0 or k + 1 == len(frames) or frame == frames[k] or self.eases[k] == "hold":
            return values[max(k, 0), ...]
        t = (frame - frames[k]) / (frames[k + 1] - frames[k])
        if k not in self._cubics:
            columns = zip(*self._around(k), strict=True)
            self._cubics[k] = [(b, *self._cubic(k, b - a, c - b, d - c)) for a, b, c, d in columns]
        row = [a + t * (b + t * (c + t * d)) for a, b, c, d in self._cubics[k]]
        if self.rotates:
            row[-4:] = self._slerp(k, t)
        if values.dtype.kind in "iu":
            row = list(map(round, row))
        return np.array(row, values.dtype).reshape(values.shape[1:])

    def _around(self, k: int) -> list[list[float]]:
        """The rows at both ends of a segment and their neighbours. The first and last are repeated."""
        return [self._rows[min(max(j, 0), len(self._rows) - 1)] for j in range(k - 1, k + 3)]

    def _cubic(self, k: int, before: float, change: float, after: float) -> tuple[float, float, float]:
        """The coefficients of t, t² and t³, from the changes over a segment and its two neighbours."""
        if self.eases[k] == "linear":
            return change, 0.0, 0.0
        width = self.frames[k + 1] - self.frames[k]
        leaving, arriving = width * self._slope(k, before, change), width * self._slope(k + 1, change, after)
        return leaving, 3 * change - 2 * leaving - arriving, leaving + arriving - 2 * change

    def _slope(self, k: int, before: float, after: float) -> float:
        """At a key. It is zero where the curve begins, ends, turns or holds."""
        if not before.real * after.real > 0 or "hold" in self.eases[k - 1 : k + 1]:
            return 0.0
        left, right = self.frames[k] - self.frames[k - 1], self.frames[k + 1] - self.frames[k]
        return 3 * (left + right) / ((left + 2 * right) * left / before + (2 * left + right) * right / after)

    def _slerp(self, k: int, t: float) -> Any:
        """By the shortest way, with the angle eased as a number would be."""
        earlier, first, last, later = np.array(self._around(k))[:, -4:]
        earlier, last = (q if (q @ first).real >= 0 else -q for q in (earlier, last))
        later, chord = later if (later @ last).real >= 0 else -later, last - first
        if not (squared := chord @ chord).real > 1e-24:
            b, c, d = self._cubic(k, 0.0, 1.0, 0.0)
            return first + chord * t * (b + t * (c + t * d))
        b, c, d = self._cubic(k, (first - earlier) @ chord / squared, 1.0, (later - last) @ chord / squared)
        share = t * (b + t * (c + t * d))
        angle = 2 * np.arctan(np.sqrt(squared / ((first + last) @ (first + last))))
        return (np.sin((1 - share) * angle) * first + np.sin(share * angle) * last) / np.sin(angle)
