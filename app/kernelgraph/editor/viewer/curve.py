"""Curves: along an array, or over the frames."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, Qt

from kernelgraph.editor import theme
from kernelgraph.editor.viewer.display import FAINT, Display
from kernelgraph.editor.widgets import box
from kernelgraph.worker.protocol.views import DOTTED, SERIES_COLORS, Preview, Region

_SMOOTHED = 256  # points. Antialiasing a longer curve would slow playback.


class CurveView(Display):
    def __init__(self) -> None:
        super().__init__()
        pg.setConfigOptions(foreground=theme.COLORS["dim"])
        self.plot = pg.PlotWidget(background=theme.COLORS["deep"], enableMenu=False)
        self.plot.showGrid(True, True, 0.15)
        self.plot.hideButtons()
        self.legend = self.plot.addLegend(offset=(-8, 8), colCount=4)
        self.now = pg.InfiniteLine(pen=theme.color("faint"))  # a history's frame
        self.plot.addItem(self.now, ignoreBounds=True)
        self.curves: list[Any] = []
        self._ghost_curves: list[Any] = []
        self._shown: Preview | None = None
        self.plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        box(self.plot, into=self)
        self.plot.getViewBox().sigRangeChangedManually.connect(self.changed)
        self.plot.getViewBox().sigRangeChangedManually.connect(self.zoomed)
        self.plot.scene().sigMouseMoved.connect(self._read_out)

    def display(self, preview: Preview, is_new: bool) -> None:
        if not self._shown or self._shown.headers != preview.headers:
            for curve in self.curves:
                self.plot.removeItem(curve)
            self.curves = [
                self.plot.plot(name=name or None, pen=color, symbolBrush=color, symbolPen=None, symbolSize=6)
                for name, color in zip(preview.headers, SERIES_COLORS[len(preview.headers)], strict=True)
            ]
            self.legend.setVisible(len(self.curves) > 1)
        self._shown = preview
        self.now.setVisible(preview.kind == "history")
        for curve, series in zip(self.curves, preview.data.T, strict=True):
            is_finite = np.isfinite(series)
            symbol = "o" if len(series) <= DOTTED and is_finite.any() else None
            is_smooth = len(series) <= _SMOOTHED
            finite = np.where(is_finite, series, np.nan)
            curve.setData(preview.x, finite, connect="finite", symbol=symbol, antialias=is_smooth)
        for curve in self._ghost_curves:
            self.plot.removeItem(curve)
        self._ghost_curves = [
            self.plot.plot(ghost.x, series, connect="finite", pen=theme.color("text"))
            for ghost in self.ghosts
            for series in ghost.data.T
        ]
        for curve in self._ghost_curves:
            curve.setOpacity(FAINT)
            curve.setZValue(-1)
        if is_new:
            self.plot.setRange(xRange=(0, 2), yRange=(0, 2))  # a single point would keep the last curve's scale
            self.plot.enableAutoRange()

    def needs(self) -> dict[str, Any]:
        if self.plot.getViewBox().autoRangeEnabled()[0]:
            return {}
        low, high = self.plot.viewRange()[0]
        return {"region": Region(math.floor(low), 0, math.ceil(high) + 1, 0)}

    def save_zoom(self) -> Any:
        return None if self.plot.getViewBox().autoRangeEnabled()[0] else self.plot.viewRange()

    def restore_zoom(self, saved: Any) -> None:
        if saved:
            self.plot.setRange(xRange=saved[0], yRange=saved[1], padding=0)
        else:
            self.plot.enableAutoRange()
        self.changed.emit()

    def frame_all(self) -> None:
        self.restore_zoom(None)
        self.zoomed.emit()

    def leaveEvent(self, event: QEvent) -> None:
        self.hovered.emit("")

    def _read_out(self, at: QPointF) -> None:
        """Reports the value under the mouse, unless the plotted point stands for several values."""
        if self._shown and (x := self._shown.x) is not None:
            nearest = x[np.abs(x - self.plot.getViewBox().mapSceneToView(at).x()).argmin()]
            rows = np.unique(self._shown.data[x == nearest], axis=0)
            place = f"frame {nearest}" if self._shown.kind == "history" else f"[{nearest}]"
            self.hovered.emit(f"{place} = {', '.join(map(str, rows[0]))}" if len(rows) == 1 else "")
