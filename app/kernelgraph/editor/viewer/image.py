"""Images, slices and fields of arrows, which zoom and pan."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QImage, QMouseEvent, QPainter, QPen, QTransform

from kernelgraph.editor import theme
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.viewer.display import FAINT, Navigable, Space
from kernelgraph.editor.viewer.thumbnails import to_image
from kernelgraph.worker.protocol.views import CRISP_ZOOM, SLICE_AXES, Plane, Preview, Region

_MOST_ZOOM = 400
_CHECK = 8  # the side of a square behind clear pixels


class ImageView(Navigable):
    probed = Signal()  # the mouse is over another pixel

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plane = Plane((1, 1), (), (), ())
        self.pixel: tuple[int, Region] | None = None  # under the mouse, and which side of a wipe it is on
        self._sides: list[list[tuple[Plane, list[QImage]]]] = [[]]  # each with its tiles, and then the ghosts
        self._looking: tuple[float, QPointF] | None = None  # the zoom and what is in the middle, unless it is fitted

    def display(self, preview: Preview, is_new: bool) -> None:
        """Shows an image. The zoom is kept if the shape is the same, so that two nodes can be compared."""
        assert preview.plane
        if preview.plane.shape != self.plane.shape:
            self._looking = None
        self.plane, ghosts = preview.plane, [_converted(ghost) for ghost in self.ghosts]
        self._sides = [[_converted(side), *ghosts] for side in (preview, self.other) if side]
        self.update()

    def needs(self) -> dict[str, Any]:
        return {"region": self._in_sight(self.plane)}

    def needs_of(self, layer: Preview) -> dict[str, Any]:
        return {"region": layer.plane and self._in_sight(layer.plane)}

    def to_screen(self, plane: Plane | None = None) -> QTransform:
        """From the pixels of the image in view or of another, which is fitted into it."""
        zoom, middle = self._looking or self._fitted()
        (rows, columns), (high, wide) = self.plane.shape, (plane or self.plane).shape
        size = min(columns / wide, rows / high)
        origin = QRectF(self.rect()).center() + (QPointF(columns - size * wide, rows - size * high) / 2 - middle) * zoom
        return QTransform(size * zoom, 0, 0, size * zoom, origin.x(), origin.y())

    def space(self, in_pixels: bool, has_depth: bool) -> Space | None:
        """As for a Pointer node, the image runs from 0 to 1 each way. A pixel's place is that of its middle."""
        to_screen, (rows, columns) = self.to_screen(), self.plane.shape
        (across, down), first = ((1, 1), 0.5) if in_pixels else ((columns, rows), 0)
        zoom, (x, y) = to_screen.m11(), to_screen.map(first, first)
        projection = np.array([[zoom * across, 0, 0, x], [0, zoom * down, 0, y], [0, 0, 0, 1]])
        return None if has_depth else Space(projection, np.array([0.5, 0.5, 0]), is_flat=True)

    def compass(self) -> Iterable[Sequence[float]]:
        return SLICE_AXES[self.plane.axis] if self.plane.is_upright else ()

    def save_zoom(self) -> Any:
        """In widths of the image, so that one of another resolution shows the same part."""
        columns = self.plane.shape[1]
        return self._looking and (self._looking[0] * columns, self._looking[1] / columns)

    def restore_zoom(self, saved: Any) -> None:
        columns = self.plane.shape[1]
        self._looking = saved and (saved[0] / columns, saved[1] * columns)
        self.update()
        self.changed.emit()

    def frame_all(self) -> None:
        self._look(None)

    def actual_size(self) -> None:
        self._look((1 / self.devicePixelRatioF(), (self._looking or self._fitted())[1]))

    def drag(self, by: QPointF, pans: bool) -> None:
        zoom, middle = self._looking or self._fitted()
        self._look((zoom, middle - by / zoom))

    def zoom(self, factor: float, at: QPointF) -> None:
        fitted = self._fitted()[0]
        zoom = min(max(self.to_screen().m11() * factor, min(fitted / 4, 1)), max(fitted, _MOST_ZOOM))
        self._look((zoom, self._in_image(at) - (at - QRectF(self.rect()).center()) / zoom))

    def pointing(self, at: QPointF) -> tuple[tuple[float, float], None]:
        place, (rows, columns) = self._in_image(at), self.plane.shape
        return (place.x() / columns, place.y() / rows), None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        side = int(bool(self.other) and event.position().x() >= self.divider)
        plane = self._sides[side][0][0]
        place, (rows, columns) = self.to_screen(plane).inverted()[0].map(event.position()), plane.shape
        row, column = math.floor(place.y()), math.floor(place.x())
        is_over = not self.is_over_tool and 0 <= row < rows and 0 <= column < columns
        self._probe((side, Region(row, column, row + 1, column + 1)) if is_over else None)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._probe(None)

    def paint_side(self, painter: QPainter, side: int) -> None:
        for number, (plane, images) in enumerate(self._sides[side]):
            painter.save()
            painter.setOpacity(FAINT if number else 1)
            self._paint_plane(painter, plane, images, is_ghost=number > 0)
            painter.restore()

    def _paint_plane(self, painter: QPainter, plane: Plane, images: list[QImage], is_ghost: bool) -> None:
        to_screen, (rows, columns) = self.to_screen(plane), plane.shape
        seen = to_screen.mapRect(QRectF(0, 0, columns, rows)) & QRectF(self.rect())
        painter.setClipRect(seen, Qt.ClipOperation.IntersectClip)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, to_screen.m11() < CRISP_ZOOM)
        for tile, image in list(zip(plane.tiles, images, strict=True))[-1 if is_ghost else 0 :]:
            area = to_screen.mapRect(QRectF(QPointF(tile.left, tile.top), image.size().toSizeF() * tile.step))
            if image.hasAlphaChannel() and not is_ghost:
                painter.fillRect(area & QRectF(self.rect()), _checks())
            painter.drawImage(area, image)
        if plane.strokes is not None:
            painter.fillRect(self.rect(), QColor(0, 0, 0, 70))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor("white"), 0))
            painter.setTransform(to_screen)
            painter.drawLines([QLineF(*line) for line in plane.strokes.reshape(-1, 4).tolist()])

    def _in_sight(self, plane: Plane) -> Region | None:
        if not self._looking:
            return None
        seen = self.to_screen(plane).inverted()[0].mapRect(QRectF(self.rect())).toAlignedRect()
        return Region(seen.top(), seen.left(), seen.bottom() + 1, seen.right() + 1)

    def _fitted(self) -> tuple[float, QPointF]:
        rows, columns = self.plane.shape
        return min(max(self.width(), 1) / columns, max(self.height(), 1) / rows), QPointF(columns / 2, rows / 2)

    def _in_image(self, at: QPointF) -> QPointF:
        return QPointF(self.to_screen().inverted()[0].map(at))

    def _look(self, looking: tuple[float, QPointF] | None) -> None:
        self._looking = looking
        self.update()
        self.changed.emit()
        self.zoomed.emit()

    def _probe(self, pixel: tuple[int, Region] | None) -> None:
        if pixel != self.pixel:
            self.pixel = pixel
            self.probed.emit()


def _converted(preview: Preview) -> tuple[Plane, list[QImage]]:
    assert preview.plane
    return preview.plane, [to_image(tile.pixels) for tile in preview.plane.tiles]


def _checks() -> QBrush:
    image = QImage(2, 2, QImage.Format.Format_RGB32)
    image.fill(theme.color("panel"))
    for corner in (0, 1):
        image.setPixelColor(corner, corner, theme.color("line"))
    return QBrush(image.scaled(2 * _CHECK, 2 * _CHECK))
