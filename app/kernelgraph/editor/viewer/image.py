"""Images, slices and fields of arrows, which zoom and pan."""

import math
from typing import Any

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Signal
from PySide6.QtGui import QBrush, QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QTransform

from kernelgraph.editor import theme
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.viewer.display import Navigable
from kernelgraph.editor.viewer.thumbnails import to_image
from kernelgraph.worker.protocol.views import CRISP_ZOOM, Plane, Preview, Region

_MOST_ZOOM = 400
_CHECK = 8  # the side of a square behind clear pixels


class ImageView(Navigable):
    probed = Signal()  # the mouse is over another pixel

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.plane = Plane((1, 1), (), (), ())
        self.pixel: Region | None = None  # under the mouse
        self._images: list[QImage] = []
        self._looking: tuple[float, QPointF] | None = None  # the zoom and what is in the middle, unless it is fitted

    def display(self, preview: Preview, is_new: bool) -> None:
        """Shows an image. The zoom is kept if the shape is the same, so that two nodes can be compared."""
        assert preview.plane
        if preview.plane.shape != self.plane.shape:
            self._looking = None
        self.plane, self._images = preview.plane, [to_image(tile.pixels) for tile in preview.plane.tiles]
        self.update()

    def needs(self) -> dict[str, Any]:
        if not self._looking:
            return {}
        seen = self.to_screen().inverted()[0].mapRect(QRectF(self.rect())).toAlignedRect()
        return {"region": Region(seen.top(), seen.left(), seen.bottom() + 1, seen.right() + 1)}

    def to_screen(self) -> QTransform:
        zoom, middle = self._looking or self._fitted()
        origin = QRectF(self.rect()).center() - middle * zoom
        return QTransform(zoom, 0, 0, zoom, origin.x(), origin.y())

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
        place, (rows, columns) = self._in_image(event.position()), self.plane.shape
        row, column = math.floor(place.y()), math.floor(place.x())
        self._probe(Region(row, column, row + 1, column + 1) if 0 <= row < rows and 0 <= column < columns else None)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._probe(None)

    def paintEvent(self, event: QPaintEvent) -> None:
        to_screen, (rows, columns) = self.to_screen(), self.plane.shape
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.color("deep"))
            painter.setClipRect(to_screen.mapRect(QRectF(0, 0, columns, rows)) & QRectF(self.rect()))
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, to_screen.m11() < CRISP_ZOOM)
            for tile, image in zip(self.plane.tiles, self._images, strict=True):
                area = to_screen.mapRect(QRectF(QPointF(tile.left, tile.top), image.size().toSizeF() * tile.step))
                if image.hasAlphaChannel():
                    painter.fillRect(area & QRectF(self.rect()), _checks())
                painter.drawImage(area, image)
            if self.plane.strokes is not None:
                painter.fillRect(self.rect(), QColor(0, 0, 0, 70))
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(QColor("white"), 0))
                painter.setTransform(to_screen)
                painter.drawLines([QLineF(*line) for line in self.plane.strokes.reshape(-1, 4).tolist()])

    def _fitted(self) -> tuple[float, QPointF]:
        rows, columns = self.plane.shape
        return min(max(self.width(), 1) / columns, max(self.height(), 1) / rows), QPointF(columns / 2, rows / 2)

    def _in_image(self, at: QPointF) -> QPointF:
        return QPointF(self.to_screen().inverted()[0].map(at))

    def _look(self, looking: tuple[float, QPointF] | None) -> None:
        self._looking = looking
        self.update()
        self.changed.emit()

    def _probe(self, pixel: Region | None) -> None:
        if pixel != self.pixel:
            self.pixel = pixel
            self.probed.emit()


def _checks() -> QBrush:
    image = QImage(2, 2, QImage.Format.Format_RGB32)
    image.fill(theme.color("panel"))
    for corner in (0, 1):
        image.setPixelColor(corner, corner, theme.color("line"))
    return QBrush(image.scaled(2 * _CHECK, 2 * _CHECK))
