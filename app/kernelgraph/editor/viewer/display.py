"""The base classes of the viewer's displays."""

from typing import Any

from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from kernelgraph.editor.session.session import Session
from kernelgraph.worker.protocol.views import Preview

Button, Key = Qt.MouseButton, Qt.KeyboardModifier
Ray = tuple[Any, Any]  # its origin and its direction
_BUTTONS = {"left": Button.LeftButton, "middle": Button.MiddleButton, "right": Button.RightButton}
_WHEEL_ZOOM = 1.25  # for each click of the wheel


class Display(QWidget):
    changed = Signal()  # it needs something else of the worker now
    hovered = Signal(str)  # what is under the mouse

    def __init__(self) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.StrongFocus)

    def display(self, preview: Preview, is_new: bool) -> None:
        """Shows a preview. `is_new` says that the last one was of another node, port or kind."""
        raise NotImplementedError

    def needs(self) -> dict[str, Any]:
        """Returns the `View` options that depend on the display's pan, zoom or scroll position."""
        raise NotImplementedError

    def frame_all(self) -> None:
        raise NotImplementedError

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.changed.emit()


class Navigable(Display):
    """A display that pans and zooms. A Pointer node gets plain drags; the middle button, Alt and Shift navigate."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._last = QPointF()
        self._is_navigating = False  # decided by the first press, so that a drag never changes its meaning
        self.setMouseTracking(True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)

    def drag(self, by: QPointF, pans: bool) -> None:
        raise NotImplementedError

    def zoom(self, factor: float, at: QPointF) -> None:
        raise NotImplementedError

    def pointing(self, at: QPointF) -> tuple[tuple[float, float], Ray | None]:
        """Converts a point of the widget to a Pointer node's position and ray."""
        raise NotImplementedError

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._last = event.position()
        if event.buttons() == event.button():
            asks = event.modifiers() & (Key.AltModifier | Key.ShiftModifier) or event.button() == Button.MiddleButton
            self._is_navigating = bool(asks) or not self.session.has_pointer
        self._point(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        by, self._last = event.position() - self._last, event.position()
        if self._is_navigating and event.buttons() & Button.RightButton:
            self.zoom(1.01 ** (by.x() - by.y()), QPointF(self.rect().center()))
        elif self._is_navigating and event.buttons():
            self.drag(by, bool(event.buttons() & Button.MiddleButton or event.modifiers() & Key.ShiftModifier))
        self._point(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._point(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom(_WHEEL_ZOOM ** (event.angleDelta().y() / 120), event.position())

    def leaveEvent(self, event: QEvent) -> None:
        if self.session.has_pointer:
            self.session.point(None)

    def _point(self, event: QMouseEvent) -> None:
        if self.session.has_pointer:
            position, ray = self.pointing(event.position())
            held = Button.NoButton if self._is_navigating else event.buttons()
            self.session.point(position, frozenset(name for name, button in _BUTTONS.items() if held & button), ray)
