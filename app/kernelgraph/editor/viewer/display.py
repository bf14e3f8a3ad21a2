"""The base classes of the viewer's displays."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRect, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.session.session import Session
from kernelgraph.model.values import Array
from kernelgraph.worker.protocol.scenes import AXIS_COLORS
from kernelgraph.worker.protocol.views import Preview

Button, Key = Qt.MouseButton, Qt.KeyboardModifier
Ray = tuple[Any, Any]  # its origin and its direction
_BUTTONS = {"left": Button.LeftButton, "middle": Button.MiddleButton, "right": Button.RightButton}
_WHEEL_ZOOM = 1.25  # for each click of the wheel
_COMPASS = 18  # the length of its arms
FAINT = 0.35  # the opacity of a ghost on an image or among curves


class Space(NamedTuple):
    """The coordinates in which handles lie."""

    projection: Array  # from those, homogeneous, to the widget's
    middle: Array  # where a handle sits if its node has no point
    is_flat: bool


class Tool:
    """Something that is drawn over a picture, and that takes the drags which start on it."""

    cursor = Qt.CursorShape.PointingHandCursor

    def hover(self, at: QPointF | None) -> bool:
        """Returns whether it is under the mouse."""
        raise NotImplementedError

    def press(self, at: QPointF) -> bool:
        """Returns whether it takes the drag."""
        raise NotImplementedError

    def move(self, at: QPointF, snaps: bool) -> None:
        raise NotImplementedError

    def release(self, cancels: bool) -> None:
        raise NotImplementedError

    def paint(self, painter: QPainter) -> None:
        raise NotImplementedError


class Display(QWidget):
    changed = Signal()  # it needs something else of the worker now
    hovered = Signal(str)  # what is under the mouse
    zoomed = Signal()  # the user has zoomed, panned or orbited

    def __init__(self) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.StrongFocus)
        # What `display` shows with its preview.
        self.ghosts: list[Preview] = []
        self.other: Preview | None = None  # side B of the wipe

    def display(self, preview: Preview, is_new: bool) -> None:
        """Shows a preview. `is_new` says that the last one was of another node, port or kind."""
        raise NotImplementedError

    def needs(self) -> dict[str, Any]:
        """Returns the `View` options that depend on the display's pan, zoom or scroll position."""
        raise NotImplementedError

    def needs_of(self, layer: Preview) -> dict[str, Any]:
        """Returns those that differ for a ghost or for side B."""
        return {}

    def save_zoom(self) -> Any:
        """Returns what `restore_zoom` needs, in any display of this class, to show the same part of a result."""

    def restore_zoom(self, saved: Any) -> None:
        pass

    def frame_all(self) -> None:
        raise NotImplementedError

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.changed.emit()


class Navigable(Display):
    """A display that pans and zooms. A Pointer node gets plain drags; the middle button, Alt and Shift navigate."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.split = 0.5  # the share of the width that is side A of a wipe
        self.tools: list[Tool] = []  # the topmost first
        self.held: Tool | None = None
        self._last = QPointF()
        self._is_navigating = False  # decided by the first press, so that a drag never changes its meaning
        self.setMouseTracking(True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)

    @property
    def divider(self) -> int:
        """Where side A ends."""
        return round(self.split * self.width()) if self.other else self.width()

    @property
    def is_over_tool(self) -> bool:
        return bool(self.held) or self.cursor().shape() != Qt.CursorShape.ArrowCursor

    def paint_side(self, painter: QPainter, side: int) -> None:
        """Paints the preview, which is side 0, or side B, and the ghosts."""
        raise NotImplementedError

    def compass(self) -> Iterable[Sequence[float]]:
        """How far right and how far up x, y and z lead."""
        raise NotImplementedError

    def space(self, in_pixels: bool, has_depth: bool) -> Space | None:
        """Returns None if such handles have no place in this picture."""
        raise NotImplementedError

    def drag(self, by: QPointF, pans: bool) -> None:
        raise NotImplementedError

    def zoom(self, factor: float, at: QPointF) -> None:
        raise NotImplementedError

    def pointing(self, at: QPointF) -> tuple[tuple[float, float], Ray | None]:
        """Converts a point of the widget to a Pointer node's position and ray."""
        raise NotImplementedError

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.color("deep"))
            for side, (left, right) in enumerate([(0, self.divider), (self.divider, self.width())]):
                if left < right:
                    painter.save()
                    painter.setClipRect(QRect(left, 0, right - left, self.height()))
                    self.paint_side(painter, side)
                    painter.restore()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for tool in reversed(self.tools):
                tool.paint(painter)
            painter.translate(_COMPASS + 14, self.height() - _COMPASS - 14)
            for name, color, (x, y, *_) in zip("xyz", AXIS_COLORS, self.compass(), strict=False):
                if length := round(math.hypot(x, y), 1):
                    for pen, shift in ((theme.color("deep"), QPointF(1, 1)), (QColor(*color), QPointF())):
                        painter.setPen(QPen(pen, 1.5))
                        painter.drawLine(shift, QPointF(x, -y) * _COMPASS + shift)
                        painter.drawText(QPointF(x, -y) * (_COMPASS + 7 / length) + QPointF(-3, 4) + shift, name)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._last = event.position()
        if event.buttons() == event.button():
            asks = event.modifiers() & (Key.AltModifier | Key.ShiftModifier) or event.button() == Button.MiddleButton
            if not asks and event.button() == Button.LeftButton:
                self.held = next((tool for tool in self.tools if tool.press(event.position())), None)
            self._is_navigating = bool(asks or self.held) or not self.session.has_pointer
        self._point(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        by, self._last = event.position() - self._last, event.position()
        if self.held:
            self.held.move(event.position(), bool(event.modifiers() & Key.ControlModifier))
        elif self._is_navigating and event.buttons() & Button.RightButton:
            self.zoom(1.01 ** (by.x() - by.y()), QPointF(self.rect().center()))
        elif self._is_navigating and event.buttons():
            self.drag(by, bool(event.buttons() & Button.MiddleButton or event.modifiers() & Key.ShiftModifier))
        elif not event.buttons():
            self._hover(event.position())
        self._point(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.held and event.button() == Button.LeftButton:
            self.held.release(cancels=False)
            self.held = None
        self._point(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.held and event.key() == Qt.Key.Key_Escape:
            self.held.release(cancels=True)  # it is still held, so that the rest of the drag does nothing
        else:
            super().keyPressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not self.held:
            self.zoom(_WHEEL_ZOOM ** (event.angleDelta().y() / 120), event.position())

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)
        if self.session.has_pointer:
            self.session.point(None)

    def hideEvent(self, event: QEvent) -> None:
        if self.held:  # the button's release will not come here
            self.held.release(cancels=False)
            self.held = None

    def _hover(self, at: QPointF | None) -> None:
        cursors = [tool.cursor for tool in self.tools if tool.hover(at)]
        if self.cursor().shape() != (cursor := cursors[0] if cursors else Qt.CursorShape.ArrowCursor):
            self.setCursor(cursor)

    def _point(self, event: QMouseEvent) -> None:
        if self.session.has_pointer and self.held:
            self.session.point(None)
        elif self.session.has_pointer:
            position, ray = self.pointing(event.position())
            held = Button.NoButton if self._is_navigating else event.buttons()
            self.session.point(position, frozenset(name for name, button in _BUTTONS.items() if held & button), ray)
