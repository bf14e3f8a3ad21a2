"""The loss over the steps."""

import math
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from kernelgraph.editor import theme

_MOST_POINTS = 1000
_TICK_PIXELS = 24


class _Axis(pg.AxisItem):
    """An axis with fewer logarithmic ticks than pyqtgraph's, which overlap."""

    def logTickValues(self, low: float, high: float, size: float, usual: object) -> list[tuple[None, list[float]]]:
        room = size / (high - low)  # for a power of ten
        powers = range(math.floor(low), math.ceil(high) + 1, math.ceil(_TICK_PIXELS / room))
        digits = (1, 2, 5) if room > 3 * _TICK_PIXELS else (1,)
        return [(None, [power + math.log10(digit) for power in powers for digit in digits])]

    def logTickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        return [f"{10**value:.2g}" for value in values]


class LossCurve(pg.PlotWidget):
    def __init__(self) -> None:
        ink = theme.COLORS["dim"]
        axes = {side: _Axis(side, pen=ink, textPen=ink) for side in ("left", "bottom")}
        super().__init__(background=theme.COLORS["deep"], enableMenu=False, axisItems=axes)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.line = self.plot(pen=theme.color("accent"))
        self.display([])

    def display(self, losses: Sequence[float]) -> None:
        """Plots the losses, on a logarithmic scale if all are positive and they span a factor of ten."""
        every = len(losses) // _MOST_POINTS + 1
        steps = [*range(0, len(losses) - 1, every), len(losses) - 1] if losses else []
        shown = np.array([losses[step] for step in steps])
        is_logarithmic = bool(shown.size and 0 < shown.min() < shown.max() / 10)
        if is_logarithmic != self.getAxis("left").logMode:
            self.line.clear()
            self.setLogMode(y=is_logarithmic)
        self.line.setData(steps, shown)
        self.getPlotItem().setVisible(bool(losses))
