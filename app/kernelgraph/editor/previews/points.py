"""Points in three dimensions, with y up."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QOffscreenSurface, QOpenGLContext, QVector3D

from kernelgraph.editor import theme
from kernelgraph.editor.previews.views import VIRIDIS
from kernelgraph.model.values import Array, finite_range
from kernelgraph.worker.messages import Preview

_FLAT_POINTS = 20_000
_TURN, _TILT = math.radians(-30), math.radians(25)


def points_view() -> Any:
    """An orbiting OpenGL view where there is OpenGL, else a flat one."""
    context, surface = QOpenGLContext(), QOffscreenSurface()
    surface.create()
    if not (context.create() and context.makeCurrent(surface)):
        return FlatPointsView()
    context.doneCurrent()
    from pyqtgraph import opengl

    class OrbitView(opengl.GLViewWidget):
        def __init__(self) -> None:
            super().__init__()
            # In a native window of its own, or Qt would draw the whole editor through OpenGL: without a GPU, at a third
            # of the frame rate.
            self.setAttribute(Qt.WidgetAttribute.WA_DontCreateNativeAncestors)
            self.setAttribute(Qt.WidgetAttribute.WA_NativeWindow)
            self.setBackgroundColor(theme.color("deep"))
            self.scatter = opengl.GLScatterPlotItem(glOptions="opaque")
            self.addItem(self.scatter)
            self.points: Array = np.zeros((0, 3))
            self.is_flat = False

        def display(self, preview: Preview) -> None:
            x, y, z = _in_3d(preview.data).T
            self.points, self.is_flat = np.stack([x, -z, y], axis=1), preview.data.shape[1] == 2  # pyqtgraph's z is up
            colors = np.column_stack([_colors(preview), np.ones(len(x), np.float32)])
            self.scatter.setData(pos=self.points, color=colors, size=_dot_size(len(x)))

        def frame_all(self) -> None:
            if len(self.points):
                low, high = self.points.min(axis=0).astype(float), self.points.max(axis=0).astype(float)
                self.setCameraPosition(
                    pos=QVector3D(*(low + high) / 2),
                    distance=float(np.linalg.norm(high - low)) * 0.9 or 1,
                    elevation=0 if self.is_flat else math.degrees(_TILT),
                    azimuth=-90 if self.is_flat else math.degrees(_TURN) - 90,
                )

    return OrbitView()


class FlatPointsView(pg.GraphicsView):
    """The points from one fixed direction."""

    def __init__(self) -> None:
        super().__init__()
        self.box = pg.ViewBox(lockAspect=True, enableMenu=False)
        self.scatter = pg.ScatterPlotItem(pen=None, brush=theme.color("accent"))
        self.box.addItem(self.scatter)
        self.setCentralItem(self.box)

    def display(self, preview: Preview) -> None:
        x, y, z = _in_3d(preview.data[:: len(preview.data) // _FLAT_POINTS + 1]).T
        if preview.data.shape[1] == 3:
            depth = x * math.sin(_TURN) + z * math.cos(_TURN)
            x, y = x * math.cos(_TURN) - z * math.sin(_TURN), y * math.cos(_TILT) - depth * math.sin(_TILT)
        self.scatter.setData(x, y, size=_dot_size(len(x)))

    def frame_all(self) -> None:
        self.box.autoRange()


def _in_3d(points: Array) -> Array:
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])


def _dot_size(count: int) -> float:
    return float(np.clip(350 / math.sqrt(count + 1), 2, 8))


def _colors(preview: Preview) -> Array:
    """The node's own `colors` output, else by height."""
    if preview.colors is not None:
        return preview.colors
    heights = preview.data[:, 1].astype(float)
    low, high = finite_range(heights)
    shades: Array = VIRIDIS[(64 + 191 * (heights - low) / (high - low or 1)).astype(int), :3] / np.float32(255)
    return shades
