"""The 3-D view. OpenGL draws it or, where there is none, the worker does."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen, QResizeEvent

from kernelgraph.editor import theme
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.viewer import opengl
from kernelgraph.editor.viewer.display import Navigable, Ray
from kernelgraph.editor.viewer.thumbnails import to_image
from kernelgraph.worker.protocol.scenes import AXIS_COLORS, Bounds, Camera, Scene, ground
from kernelgraph.worker.protocol.views import Preview

_COMPASS = 18  # the length of its arms
# How many times larger the geometry may get before it is framed again, and how much another node's may differ.
_GROWTH, _LIKENESS, _LIKENESS_IF_MOVED = 3, 1.3, 4


class SceneView(Navigable):
    _drawn = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.has_ground = True
        self.is_drawing = False
        self._is_behind = False
        self._drawn.connect(self._take, Qt.ConnectionType.QueuedConnection)
        self.forget()

    def forget(self) -> None:
        self.camera, self._was_moved, self._image = Camera(), False, QImage()
        self._scene: Scene | None = None
        self._bounds = self._framed = Bounds((0, 0, 0), (0, 0, 0), 0, False)

    def display(self, preview: Preview, is_new: bool) -> None:
        """Shows a scene. The camera is kept for similar bounds, so that two nodes can be compared."""
        assert preview.bounds
        self._scene, self._bounds = preview.scene, preview.bounds
        if self._bounds.is_flat != self._framed.is_flat:
            self.camera, self._was_moved = Camera.facing(self._bounds), False
        larger, smaller = _reach(self._bounds, self._framed), _reach(self._framed, self._bounds)
        if is_new:
            is_lost = max(larger, smaller) > (_LIKENESS_IF_MOVED if self._was_moved else _LIKENESS)
        else:
            is_lost = larger > _GROWTH and not self._was_moved
        if is_lost:
            self._frame(self._bounds)
        elif preview.scene:
            self._draw()
        if not preview.scene:
            self._image = QImage() if is_lost and is_new else to_image(preview.data)
            self.update()

    def needs(self) -> dict[str, Any]:
        if not opengl.renderer().is_missing:
            return {}
        return {"ray_cast": True, "camera": self.camera, "ground": self.has_ground}

    def frame_all(self) -> None:
        self._frame(self._bounds)

    def look_from(self, turn: float, tilt: float) -> None:
        """Turns the camera to these angles, in degrees, and frames the scene."""
        self.camera = replace(self.camera, turn=math.radians(turn), tilt=math.radians(tilt))
        self.frame_all()

    def toggle_ground(self) -> None:
        self.has_ground = not self.has_ground
        self._draw()

    def drag(self, by: QPointF, pans: bool) -> None:
        move = self.camera.panned if pans or self._bounds.is_flat else self.camera.orbited
        self._move_camera(move(by.x() / self.height(), -by.y() / self.height()))

    def zoom(self, factor: float, at: QPointF) -> None:
        x, y = self._in_picture(at) if self._bounds.is_flat else (0, 0)
        self._move_camera(self.camera.panned(-x, -y).zoomed(factor).panned(x, y))

    def pointing(self, at: QPointF) -> tuple[tuple[float, float], Ray]:
        way = self.camera.point_at(*self._in_picture(at)) - self.camera.eye
        ray = tuple(self.camera.eye.tolist()), tuple((way / np.linalg.norm(way)).tolist())
        return (at.x() / self.width(), at.y() / self.height()), ray

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._was_moved:
            self._draw()
        else:
            self._frame(self._framed)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.color("deep"))
            area = QRectF(0, 0, self._image.width() * self.height() / max(self._image.height(), 1), self.height())
            area.moveCenter(QRectF(self.rect()).center())
            painter.drawImage(area, self._image)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(_COMPASS + 14, self.height() - _COMPASS - 14)
            for name, color, (x, y, _) in zip("xyz", AXIS_COLORS, self.camera.axes.T.tolist(), strict=True):
                if length := round(math.hypot(x, y), 1):
                    painter.setPen(QPen(QColor(*color), 1.5))
                    painter.drawLine(QPointF(), QPointF(x, -y) * _COMPASS)
                    painter.drawText(QPointF(x, -y) * (_COMPASS + 7 / length) + QPointF(-3, 4), name)

    def _in_picture(self, at: QPointF) -> tuple[float, float]:
        return (at.x() - self.width() / 2) / self.height(), 0.5 - at.y() / self.height()

    def _frame(self, bounds: Bounds) -> None:
        self._framed, self._was_moved = bounds, False
        self.camera = self.camera.framing(bounds, max(self.width(), 1) / max(self.height(), 1))
        self._draw()

    def _move_camera(self, camera: Camera) -> None:
        self.camera, self._was_moved = camera, True
        self._draw()

    def _draw(self) -> None:
        """Requests a picture. Only one is drawn at a time, and the next uses the latest scene and camera."""
        self._is_behind = self.is_drawing
        if opengl.renderer().is_missing:
            self.changed.emit()
        elif self._scene and not self.is_drawing:
            self.is_drawing = True
            size = self.size() * self.devicePixelRatioF()
            grid = ground(self.camera, self._bounds.is_flat) if self.has_ground else None
            opengl.renderer().draw(opengl.DrawRequest(self._scene, grid, self.camera, size, self._deliver))

    def _deliver(self, image: QImage | None) -> None:
        self._drawn.emit(image)

    def _take(self, image: Any) -> None:
        self.is_drawing, self._image = False, image or self._image
        self.update()
        if self._is_behind or not image:
            self._draw()


def _reach(bounds: Bounds, around: Bounds) -> float:
    """How many times larger a box would have to be, about its middle, to hold another."""
    if bounds.is_flat != around.is_flat:
        return math.inf
    middle, radius = np.add(around.low, around.high) / 2, math.dist(around.low, around.high) / 2
    farthest = math.hypot(*np.maximum(abs(bounds.low - middle), abs(bounds.high - middle)))
    return farthest / radius if radius else math.inf if farthest else 1
