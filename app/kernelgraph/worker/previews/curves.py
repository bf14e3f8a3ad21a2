"""Curves: along an array, or over the frames."""

import bisect
import math
from array import array
from typing import Any

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.protocol.views import View

_STRETCHES = 1000


def curve(field: Field, view: View) -> dict[str, Any]:
    series, x = _reduced(field.array.reshape(len(field.array), -1), view)
    return {"data": series, "x": x, "headers": tuple(field.components)}


def _reduced(series: Array, view: View) -> tuple[Array, Array]:
    """Downsample a long curve to the minimum and maximum of each interval, so that no spike is lost."""
    count = len(series)
    x = np.arange(0, count, math.ceil(count / _STRETCHES))
    if view.region and (start := max(view.region.top, 0)) < (stop := min(view.region.bottom, count)):
        x = np.union1d(x, np.arange(start, min(stop + 1, count), math.ceil((stop - start) / _STRETCHES)))
    if len(x) < count:
        extremes = _extremes(series, x)
        if np.isinf(extremes).any():  # which cannot be drawn, and would hide the finite ones
            extremes = _extremes(np.where(np.isinf(series), np.nan, series), x)
        series, x = extremes.reshape(-1, series.shape[1]), x.repeat(2)
    return series.astype(np.result_type(series, np.float32) if series.dtype.kind == "f" else float), x


def _extremes(series: Array, starts: Array) -> Array:
    return np.stack([np.fmin.reduceat(series, starts), np.fmax.reduceat(series, starts)], axis=1)


class History:
    """One output over the frames: its numbers if they are few, and otherwise their range and mean."""

    def __init__(self) -> None:
        self.headers: tuple[str, ...] = ()
        self._frames, self._numbers = array("q"), array("d")  # only the frames that were seen, in order, and a row each
        self.version = 0

    def record(self, frame: int, field: Field) -> None:
        if field.array.size <= 4:
            numbers = field.array.ravel().astype(float)
            is_one = len(numbers) == len(field.components)
            headers = tuple(field.components if is_one else map(str, range(len(numbers))))
        else:
            low, high = field.facts.range or (math.nan, math.nan)
            numbers, headers = np.array([low, field.array.mean(dtype=float), high]), ("min", "mean", "max")
        if headers != self.headers:
            self.headers, self._frames, self._numbers = headers, array("q"), array("d")
        at, row = bisect.bisect_left(self._frames, frame), array("d", numbers.tobytes())
        start = at * len(row)
        if frame in self._frames[at : at + 1]:
            if self._numbers[start : start + len(row)].tobytes() == row.tobytes():
                return
            del self._frames[at:], self._numbers[start:]  # they followed from a value that has changed
        self._frames.insert(at, frame)
        self._numbers[start:start] = row
        self.version += 1

    def curve(self, view: View) -> dict[str, Any]:
        frames = np.array(self._frames)
        if view.region:
            top, bottom = np.searchsorted(frames, [view.region.top, view.region.bottom]).tolist()
            view = View(view.node, region=view.region._replace(top=top, bottom=bottom))
        series, places = _reduced(np.array(self._numbers).reshape(len(frames), len(self.headers)), view)
        return {"data": series, "x": frames[places], "headers": self.headers}
