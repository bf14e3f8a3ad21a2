"""The timeline's ruler. It shows the range, the checkpoints and any divergence, and dragging along it scrubs."""

import math

from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.session.playback import AtEnd
from kernelgraph.editor.session.session import Session

_MARGIN = 6
_LABEL_GAP = 70  # at least, in pixels
_STRIP_HEIGHT = 3


class Ruler(QWidget):
    released = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(accessibleName="Timeline", focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.session, self.playback = session, session.playback
        self._held: int | None = None  # the extent during a drag, which must not change under the mouse
        self._was_playing = False
        self._looks: object = None
        self.setMinimumSize(160, 26)

    @property
    def extent(self) -> int:
        """The last frame on the ruler. Past the end of the range, it doubles whenever the run outgrows it."""
        playback = self.playback
        furthest = max(playback.playhead, playback.position.checkpoints.stop - 1, playback.end)
        return self._held or int(playback.end * 2 ** math.ceil(math.log2(furthest / playback.end)))

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    def refresh(self) -> None:
        playback = self.playback
        looks = playback.position, playback.playhead, playback.start, playback.end, playback.at_end, self._held
        if looks != self._looks:
            self._looks = looks
            self.update()

    def x_of(self, frame: float) -> float:
        return _MARGIN + (self.width() - 2 * _MARGIN) * frame / self.extent

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._held, self._was_playing = self.extent, self.session.playing
            self.session.play(False)
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held:
            share = (event.position().x() - _MARGIN) / (self.width() - 2 * _MARGIN)
            self.session.seek(round(min(share, 1) * self._held))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self._held:
            self._held = None
            self.released.emit()
            if self._was_playing:
                self.session.play(True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        match event.key():
            case Qt.Key.Key_Left | Qt.Key.Key_Right as key:
                self.session.step(1 if key == Qt.Key.Key_Right else -1)
            case Qt.Key.Key_Home | Qt.Key.Key_End as key:
                self.session.seek(self.playback.end if key == Qt.Key.Key_End else self.playback.start)
            case _:
                super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().event(event)
        text, position = "Drag to scrub. The arrow keys, Home and End work too.", self.playback.position
        if position.checkpoints:
            megabytes = position.checkpoint_bytes / 2**20
            text += f"\nCheckpoints up to frame {position.checkpoints[-1]}: {megabytes:,.0f} MiB"
        QToolTip.showText(event.globalPos(), text, self)
        return True

    def paintEvent(self, event: QPaintEvent) -> None:
        playback, position, extent = self.playback, self.playback.position, self.extent
        painter, height, scale = QPainter(self), self.height(), (self.width() - 2 * _MARGIN) / extent

        def fill(first: int, last: int, color: str, top: int = 0) -> None:
            painter.fillRect(QRectF(first * scale, top, (last - first) * scale, height - top), theme.color(color))

        painter.fillRect(self.rect(), theme.color("deep"))
        painter.translate(_MARGIN, 0)
        fill(playback.start, playback.end, "canvas" if playback.at_end is AtEnd.GO_ON else "raised")
        if position.diverged is not None:
            fill(position.diverged, extent, "warning_ground")
        if position.checkpoints:
            first, color = (0, "good") if position.diverged is None else (position.checkpoints[0], "warning")
            fill(first, position.checkpoints[-1], color, height - _STRIP_HEIGHT)
        self._draw_marks(painter, extent, scale)
        for frame, color in ((position.frame, "dim"), (playback.playhead, "accent" if self.isEnabled() else "faint")):
            painter.fillRect(round(frame * scale) - 1, 0, 3, height, theme.color(color))

    def _draw_marks(self, painter: QPainter, extent: int, scale: float) -> None:
        least = max(1, _LABEL_GAP / scale)
        power = 10 ** int(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        font, line, height = painter.font(), theme.color("line"), self.height()
        font.setPointSizeF(font.pointSizeF() * 0.85)
        painter.setFont(font)
        painter.setPen(theme.color("dim"))
        metrics = painter.fontMetrics()
        baseline, room = (height + metrics.capHeight()) // 2, extent * scale - metrics.horizontalAdvance(str(extent))
        for frame in range(0, extent + 1, step):
            painter.fillRect(x := round(frame * scale), 4, 1, height - 8, line)
            if x <= room:
                painter.drawText(x + 4, baseline, str(frame))
