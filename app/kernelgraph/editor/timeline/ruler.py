"""The timeline's ruler. It shows the range, the keys, the checkpoints and any divergence. Dragging along it scrubs."""

import math
from collections.abc import Callable

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.session.playback import LAST_FRAME, AtEnd
from kernelgraph.editor.timeline.keyframes import Keyframes

_MARGIN = 6
_LABEL_GAP = 70  # at least, in pixels
_STRIP_HEIGHT = 3
_KEY_RADIUS = 5
_SHORTEST = 4  # frames in view
_TIP = (
    "Drag to scrub. The arrow keys, Home and End work too.\n"
    "The wheel zooms, the middle button pans, and F shows it all.\n"
    "Drag a key to move it, or with Ctrl to copy it. Shift and a drag selects several."
)
Button, Modifier = Qt.MouseButton, Qt.KeyboardModifier


class Ruler(QWidget):
    released = Signal()

    def __init__(self, keyframes: Keyframes) -> None:
        super().__init__(accessibleName="Timeline", focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.keyframes, self.session, self.playback = keyframes, keyframes.session, keyframes.session.playback
        self._zoomed: tuple[float, float] | None = None
        self._held: tuple[float, float] | None = None  # the span during a drag, which must not change under the mouse
        self._drag: Callable[[QMouseEvent], object] = lambda event: None
        self._drop: Callable[[], object] = lambda: None
        self._band: tuple[float, float] | None = None  # the frames that are being selected
        self._looks: object = None
        self._marks: tuple[object, QPixmap] | None = None  # the numbers and keys, which playback leaves as they are
        self.setMinimumSize(160, 26)
        keyframes.changed.connect(self._redraw)
        keyframes.document.opened.connect(self.frame_all)

    @property
    def span(self) -> tuple[float, float]:
        """The frames at its ends. Unless it is zoomed, its length doubles whenever the run outgrows it."""
        playback = self.playback
        start, length = playback.start, playback.end - playback.start
        furthest = max(playback.playhead, playback.position.checkpoints.stop - 1, playback.end) - start
        return self._held or self._zoomed or (start, start + length * 2 ** math.ceil(math.log2(furthest / length)))

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    def refresh(self) -> None:
        playback = self.playback
        looks = playback.position, playback.playhead, playback.start, playback.end, playback.at_end, self._held
        if looks != self._looks:
            self._looks = looks
            if self._zoomed and not self._held and not self._zoomed[0] <= playback.playhead <= self._zoomed[1]:
                self._show(playback.playhead - 0.1 * (length := self._zoomed[1] - self._zoomed[0]), length)
            self.update()

    def frame_all(self) -> None:
        self._zoomed = None
        self.update()

    def x_of(self, frame: float) -> float:
        first, last = self.span
        return _MARGIN + (self.width() - 2 * _MARGIN) * (frame - first) / (last - first)

    def _frame_at(self, x: float) -> float:
        first, last = self.span
        return first + (last - first) * (x - _MARGIN) / (self.width() - 2 * _MARGIN)

    @property
    def key_height(self) -> int:
        return self.height() - _STRIP_HEIGHT - _KEY_RADIUS

    def _key_at(self, at: QPointF) -> float | None:
        distances = {frame: abs(self.x_of(frame) - at.x()) for frame in self.keyframes.frames()}
        nearest = min(distances, key=distances.__getitem__, default=None)
        is_hit = nearest is not None and max(distances[nearest], self.key_height - at.y()) <= _KEY_RADIUS + 1
        return nearest if is_hit else None

    def _show(self, first: float, length: float) -> None:
        first = max(first, min(self.playback.start, *self.keyframes.frames(), LAST_FRAME))
        self._zoomed = first, first + length
        self.update()

    def _redraw(self) -> None:
        self._marks = None
        self.update()

    # Each kind of drag sets what moving and releasing the mouse do.

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._held or event.button() not in (Button.LeftButton, Button.MiddleButton):
            return
        self._held, x, self._drop = self.span, event.position().x(), lambda: None
        if event.button() == Button.MiddleButton:
            self._pan(x)
        elif (frame := self._key_at(event.position())) is not None:
            self._move_keys(x, frame, event.modifiers())
        elif event.modifiers() & Modifier.ShiftModifier:
            self._select_keys(x)
        else:
            self._scrub()
            self._drag(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held:
            self._drag(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._held and not event.buttons():
            self._held = self._band = None
            self.released.emit()
            self._drop()
            self.update()

    def _scrub(self) -> None:
        (first, last), was_playing = self.span, self.session.playing
        self.session.play(False)
        self._drag = lambda event: self.session.seek(round(min(max(self._frame_at(event.position().x()), first), last)))
        self._drop = lambda: self.session.play(True) if was_playing else None

    def _pan(self, x: float) -> None:
        grabbed, (first, last) = self._frame_at(x), self.span

        def drag(event: QMouseEvent) -> None:
            self._show(self.span[0] + grabbed - self._frame_at(event.position().x()), last - first)
            self._held = self._zoomed

        self._drag = drag

    def _move_keys(self, x: float, frame: float, modifiers: Qt.KeyboardModifier) -> None:
        """A plain click goes to the key."""
        keyframes, is_click = self.keyframes, not modifiers
        keyframes.grab(keyframes.points(lambda at: at == frame), modifiers)

        def drag(event: QMouseEvent) -> None:
            nonlocal is_click
            if not (is_click := is_click and abs(event.position().x() - x) < 3):
                frames = round(self._frame_at(event.position().x()) - self._frame_at(x))
                earliest = min((point.frame for point in grabbed), default=frame)
                frames = max(frames, min(0, math.ceil(self.playback.start - earliest)))  # or it would leave the ruler
                keyframes.drag(frames, copies=bool(event.modifiers() & Modifier.ControlModifier))

        def drop() -> None:
            keyframes.release()
            if is_click:
                keyframes.select(keyframes.points(lambda at: at == frame))
                self.session.seek(round(frame))

        grabbed, self._drag, self._drop = keyframes.selected, drag, drop

    def _select_keys(self, x: float) -> None:
        def drag(event: QMouseEvent) -> None:
            first, last = sorted(map(self._frame_at, (x, event.position().x())))
            self._band = first, last
            self.keyframes.select(self.keyframes.points(lambda frame: first <= frame <= last))

        self._drag = drag

    def wheelEvent(self, event: QWheelEvent) -> None:
        (first, last), frame, turn = self.span, self._frame_at(event.position().x()), event.angleDelta()
        length = min(max((last - first) * 0.8 ** (turn.y() / 120), _SHORTEST), LAST_FRAME)
        if not self._held:
            self._show(frame - (frame - first) * length / (last - first) - length * turn.x() / 1200, length)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if (frame := self._key_at(QPointF(event.pos()))) is not None:
            self.keyframes.grab(self.keyframes.points(lambda at: at == frame), Modifier.NoModifier)
            self.keyframes.release()
        self.keyframes.show_menu(self, event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        match event.key():
            case Qt.Key.Key_Left | Qt.Key.Key_Right as key:
                self.session.step(1 if key == Qt.Key.Key_Right else -1)
            case Qt.Key.Key_Home | Qt.Key.Key_End as key:
                self.session.seek(self.playback.end if key == Qt.Key.Key_End else self.playback.start)
            case Qt.Key.Key_F:
                self.frame_all()
            case _ if not self.keyframes.press(event):
                super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().event(event)
        text, position = _TIP, self.playback.position
        if position.checkpoints:
            megabytes = position.checkpoint_bytes / 2**20
            text += f"\nCheckpoints up to frame {position.checkpoints[-1]}: {megabytes:,.0f} MiB"
        QToolTip.showText(event.globalPos(), text, self)
        return True

    def paintEvent(self, event: QPaintEvent) -> None:
        playback, position, (start, stop) = self.playback, self.playback.position, self.span
        painter, height, width = QPainter(self), self.height(), self.width()

        def x_of(frame: float) -> float:
            return min(max(_MARGIN + (width - 2 * _MARGIN) * (frame - start) / (stop - start), -9), width + 9)

        def fill(first: float, last: float, color: str, top: int = 0) -> None:
            painter.fillRect(QRectF(x_of(first), top, x_of(last) - x_of(first), height - top), theme.color(color))

        painter.fillRect(self.rect(), theme.color("deep"))
        fill(playback.start, playback.end, "canvas" if playback.at_end is AtEnd.GO_ON else "raised")
        if position.diverged is not None:
            fill(position.diverged, max(stop, position.diverged), "warning_ground")
        if self._band:
            fill(*self._band, "selection")
        if position.checkpoints:
            first, color = (
                (playback.start, "good") if position.diverged is None else (position.checkpoints[0], "warning")
            )
            fill(first, position.checkpoints[-1], color, height - _STRIP_HEIGHT)
        for frame, color in ((position.frame, "dim"), (playback.playhead, "accent" if self.isEnabled() else "faint")):
            painter.fillRect(round(x_of(frame)) - 1, 0, 3, height, theme.color(color))
        looks = start, stop, self.size(), self.devicePixelRatio()
        if not self._marks or self._marks[0] != looks:
            self._marks = looks, self._drawn_marks()
        painter.drawPixmap(0, 0, self._marks[1])

    def _drawn_marks(self) -> QPixmap:
        (first, last), picture = self.span, QPixmap(self.size() * self.devicePixelRatio())
        picture.setDevicePixelRatio(self.devicePixelRatio())
        picture.fill(Qt.GlobalColor.transparent)
        least = max(1, _LABEL_GAP * (last - first) / (self.width() - 2 * _MARGIN))
        power = 10 ** int(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        with QPainter(picture) as painter:
            (font := self.font()).setPointSizeF(font.pointSizeF() * 0.85)
            painter.setFont(font)
            painter.setPen(theme.color("dim"))
            metrics = painter.fontMetrics()
            for frame in range(math.ceil(first / step) * step, math.floor(last) + 1, step):
                painter.fillRect(x := round(self.x_of(frame)), 2, 1, self.height() - 6, theme.color("line"))
                if x + 4 + metrics.horizontalAdvance(str(frame)) <= self.width():
                    painter.drawText(x + 4, metrics.capHeight() + 3, str(frame))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme.color("deep"))
            chosen, y, r = {point.frame for point in self.keyframes.selected}, self.key_height, _KEY_RADIUS
            for key in sorted(
                (key for key in self.keyframes.frames() if first <= key <= last), key=chosen.__contains__
            ):
                painter.setBrush(theme.color("warning" if key in chosen else "text"))
                at = self.x_of(key)
                painter.drawPolygon([QPointF(at - r, y), QPointF(at, y - r), QPointF(at + r, y), QPointF(at, y + r)])
        return picture
