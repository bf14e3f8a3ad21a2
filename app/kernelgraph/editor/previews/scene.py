"""Meshes and points in three dimensions, with y up."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QOffscreenSurface, QOpenGLContext

from kernelgraph.editor import theme
from kernelgraph.model.values import Array
from kernelgraph.worker.messages import Preview

TURN, TILT = math.radians(-30), math.radians(25)
_FLAT_POINTS = 20_000


def scene_view() -> Any:
    """An orbiting OpenGL view where there is OpenGL, else a flat one."""
    context, surface = QOpenGLContext(), QOffscreenSurface()
    surface.create()
    if not (context.create() and context.makeCurrent(surface)) or context.isOpenGLES():
        return FlatView()
    context.doneCurrent()
    from kernelgraph.editor.previews.orbit import OrbitView

    return OrbitView()


class FlatView(pg.GraphicsView):
    """The points from one fixed direction."""

    def __init__(self) -> None:
        super().__init__()
        self.box = pg.ViewBox(lockAspect=True, enableMenu=False)
        self.scatter = pg.ScatterPlotItem(pen=None, brush=theme.color("accent"))
        self.box.addItem(self.scatter)
        self.setCentralItem(self.box)

    def display(self, preview: Preview) -> None:
        x, y, z = in_3d(preview.data[:: len(preview.data) // _FLAT_POINTS + 1]).T
        if preview.data.shape[1] == 3:
            depth = x * math.sin(TURN) + z * math.cos(TURN)
            x, y = x * math.cos(TURN) - z * math.sin(TURN), y * math.cos(TILT) - depth * math.sin(TILT)
        self.scatter.setData(x, y, size=dot_size(len(x)))

    def frame_all(self) -> None:
        self.box.autoRange()


def in_3d(points: Array) -> Array:
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])


def dot_size(count: int) -> float:
    """In pixels."""
    return float(np.clip(350 / math.sqrt(count + 1), 2, 8))
