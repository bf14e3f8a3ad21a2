"""The 3-D view. OpenGL draws it or, where there is none, the worker does."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPainterPath, QResizeEvent

from kernelgraph.editor.session.session import Session
from kernelgraph.editor.viewer import opengl
from kernelgraph.editor.viewer.display import Navigable, Ray, Space
from kernelgraph.editor.viewer.look_through import LookThrough
from kernelgraph.editor.viewer.thumbnails import to_image
from kernelgraph.worker.protocol.scenes import FOCAL_LENGTH, GHOST_BIAS, GHOST_OPACITY, Bounds, Camera, ground
from kernelgraph.worker.protocol.views import Preview

# How many times larger the geometry may get before it is framed again, and how much another node's may differ.
_GROWTH, _LIKENESS, _LIKENESS_IF_MOVED = 3, 1.3, 4


class SceneView(Navigable):
    _drawn = Signal(int, object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.has_ground = True
        self.through = LookThrough(session)
        self._is_editing = False  # the camera node
        self._undrawn = 0  # how many pictures have been requested and have not come
        self._is_behind = False
        self._drawn.connect(self._take, Qt.ConnectionType.QueuedConnection)
        self.forget()

    @property
    def is_drawing(self) -> bool:
        return self._undrawn > 0

    @property
    def _needs_worker(self) -> bool:
        """Whether the worker draws the picture, as it always does that of a volume."""
        return opengl.renderer().is_missing or any(not side.scene for side in self._sides)

    def forget(self) -> None:
        self.camera, self._was_moved, self._images = Camera(), False, [QImage(), QImage()]
        self._sides: list[Preview] = []
        self.through.node = None
        self._bounds = self._framed = Bounds((0, 0, 0), (0, 0, 0), 0, False)

    def display(self, preview: Preview, is_new: bool) -> None:
        """Shows a scene. The camera is kept for similar bounds, so that two nodes can be compared."""
        assert preview.bounds
        self._sides = [side for side in (preview, self.other) if side]
        self._bounds = preview.bounds.joined(*(one.bounds for one in (*self._sides[1:], *self.ghosts) if one.bounds))
        if self._bounds.is_flat != self._framed.is_flat and not self.through.path:
            self.camera, self._was_moved = Camera.facing(self._bounds), False
        larger, smaller = _reach(self._bounds, self._framed), _reach(self._framed, self._bounds)
        if is_new:
            is_lost = max(larger, smaller) > (_LIKENESS_IF_MOVED if self._was_moved else _LIKENESS)
        else:
            is_lost = larger > _GROWTH and not self._was_moved
        is_lost &= not self.through.path
        if is_lost:
            self._frame(self._bounds)
        elif preview.scene:
            self._draw()
        if not preview.scene:
            for number, side in enumerate(self._sides):
                self._images[number] = (
                    QImage() if side.scene or (is_lost and is_new) else _with_ghosts(side, self.ghosts)
                )
            self.update()

    def look_through(self, node: str | None) -> None:
        """With None, the view stays where the camera was, and leaves it there."""
        self.through.node, self._was_moved = node, True
        self.follow_camera()

    def follow_camera(self) -> None:
        """Takes up the camera node's view, after an edit or on another frame."""
        if self._is_editing:
            return
        aspect, seen = self.through.aspect, self.through.read(QSizeF(self.size()))
        camera = seen.shifted(np.negative(self._bounds.origin)) if seen else replace(self.camera, focal=FOCAL_LENGTH)
        if (camera, aspect) != (self.camera, self.through.aspect):
            self.camera = camera
            self._draw()

    def needs(self) -> dict[str, Any]:
        if not self._needs_worker:
            return {}
        return {"ray_cast": opengl.renderer().is_missing, "camera": self.camera, "ground": self.has_ground}

    def needs_of(self, layer: Preview) -> dict[str, Any]:
        return {"camera": self._camera_for(layer)} if self._needs_worker else {}

    def space(self, in_pixels: bool, has_depth: bool) -> Space | None:
        width, height = self.width(), self.height()
        to_screen = np.array([[height, 0, width / 2], [0, -height, height / 2], [0, 0, 1]])
        projection = to_screen @ self.camera.shifted(self._bounds.origin).projection
        return None if in_pixels else Space(projection, np.zeros(3), self._bounds.is_flat and not has_depth)

    def compass(self) -> Iterable[Sequence[float]]:
        return list(self.camera.axes.T.tolist())

    def save_zoom(self) -> Any:
        return self.camera.shifted(self._bounds.origin), self._bounds.is_flat

    def restore_zoom(self, saved: Any) -> None:
        if saved[1] == self._bounds.is_flat and not self.through.path:
            camera = replace(saved[0], focal=FOCAL_LENGTH)
            self.camera, self._was_moved = camera.shifted(np.negative(self._bounds.origin)), True
            self._draw()

    def frame_all(self) -> None:
        if self.through.path:
            frame = self.through.frame(QSizeF(self.size()))
            cropped = replace(self.camera, focal=self.camera.focal * self.height() / frame.height())
            self.through.gesture = object()
            self._move_camera(cropped.framing(self._bounds, self.through.aspect))
        else:
            self._frame(self._bounds)
            self.zoomed.emit()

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
        self.follow_camera()
        if self._was_moved:
            self._draw()
        else:
            self._frame(self._framed)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self.through.gesture = object()
        self._was_moved |= bool(self.held)  # or the camera would follow what a handle moves

    def paint_side(self, painter: QPainter, side: int) -> None:
        image = self._images[side]
        area = QRectF(0, 0, image.width() * self.height() / max(image.height(), 1), self.height())
        area.moveCenter(QRectF(self.rect()).center())
        painter.drawImage(area, image)
        if self.through.path:
            frame, outside = self.through.frame(QSizeF(self.size())), QPainterPath()
            outside.addRect(QRectF(self.rect()))
            outside.addRect(frame)
            painter.fillPath(outside, QColor(0, 0, 0, 130))
            painter.setPen(QColor(200, 200, 200))
            painter.drawRect(frame)
            painter.drawText(frame.adjusted(6, 4, -6, -4), Qt.AlignmentFlag.AlignRight, self.through.path)

    def _in_picture(self, at: QPointF) -> tuple[float, float]:
        return (at.x() - self.width() / 2) / self.height(), 0.5 - at.y() / self.height()

    def _frame(self, bounds: Bounds) -> None:
        self._framed, self._was_moved = bounds, False
        self.camera = self.camera.framing(bounds, max(self.width(), 1) / max(self.height(), 1))
        self._draw()

    def _move_camera(self, camera: Camera) -> None:
        if self.through.path:
            self._is_editing = True
            try:
                self.through.move(camera.shifted(self._bounds.origin))
            finally:
                self._is_editing = False
            self.follow_camera()
        else:
            self.camera, self._was_moved = camera, True
            self._draw()
        self.zoomed.emit()

    def _camera_for(self, preview: Preview) -> Camera:
        """The camera, from the origin that a preview's points have."""
        return self.camera.shifted(np.subtract(self._bounds.origin, (preview.bounds or self._bounds).origin))

    def _draw(self) -> None:
        """Requests a picture. Only one is drawn at a time, and the next uses the latest scene and camera."""
        self._is_behind = self.is_drawing
        if self._needs_worker:
            self.changed.emit()
        if not (opengl.renderer().is_missing or self.is_drawing):
            size = self.size() * self.devicePixelRatioF()
            ghosts = tuple((ghost.scene, self._camera_for(ghost)) for ghost in self.ghosts if ghost.scene)
            for number, side in enumerate(self._sides):
                if side.scene:
                    self._undrawn += 1
                    camera, deliver = self._camera_for(side), partial(self._deliver, number)
                    grid = ground(camera, self._bounds.is_flat) if self.has_ground else None
                    opengl.renderer().draw(opengl.DrawRequest(side.scene, grid, camera, size, deliver, ghosts))

    def _deliver(self, side: int, image: QImage | None) -> None:
        self._drawn.emit(side, image)

    def _take(self, side: int, image: Any) -> None:
        self._undrawn, self._images[side] = self._undrawn - 1, image or self._images[side]
        self.update()
        if not self.is_drawing and (self._is_behind or not image):
            self._draw()


def _with_ghosts(preview: Preview, ghosts: list[Preview]) -> QImage:
    """Blends the nearest of the ghosts into a ray-cast picture, wherever it is in front."""
    image = to_image(preview.data)
    if (depths := preview.depths) is not None:
        layer = np.zeros_like(preview.data)
        for ghost in ghosts:
            if ghost.depths is not None and ghost.depths.shape == depths.shape:
                layer = np.where((ghost.depths * GHOST_BIAS < depths)[..., np.newaxis], ghost.data, layer)
                depths = np.minimum(depths, ghost.depths * GHOST_BIAS)
        with QPainter(image) as painter:
            painter.setOpacity(GHOST_OPACITY)
            painter.drawImage(0, 0, to_image(layer))
    return image


def _reach(bounds: Bounds, around: Bounds) -> float:
    """How many times larger a box would have to be, about its middle, to hold another."""
    if bounds.is_flat != around.is_flat:
        return math.inf
    middle, radius = np.add(around.low, around.high) / 2, math.dist(around.low, around.high) / 2
    farthest = math.hypot(*np.maximum(abs(bounds.low - middle), abs(bounds.high - middle)))
    return farthest / radius if radius else math.inf if farthest else 1
