"""The control for a colour ramp."""

from collections.abc import Callable

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QLinearGradient, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.inspector.fields import Bound, Field, refresh_children
from kernelgraph.editor.inspector.swatch import Swatch, from_color, to_color
from kernelgraph.editor.inspector.typed import read_value, show_value
from kernelgraph.editor.inspector.values import Input
from kernelgraph.editor.widgets import box, label, tool_button
from kernelgraph.model.graph import Graph
from kernelgraph.model.ramps import Ramp

_HANDLE = 6  # its radius
_BAR_HEIGHT = 24


class RampControl(QWidget, Bound):
    """A bar with a handle for each stop and, below it, the colour and position of the current one."""

    def __init__(self, input: Input) -> None:
        super().__init__()
        self.input, self.current = input, 0
        self.ramp = Ramp.of(input.graph, input.node, input.spec)
        self.bar = _Bar(self)
        self.swatch = Swatch(
            input.document,
            lambda: to_color(self.stop[1]),
            lambda color, gesture: self.place(lambda: self.stop[0], tuple(from_color(color)), gesture),
        )
        self.position = Field(lambda: show_value(self.stop[0]), lambda text: self.place(lambda: read_value(text)))
        self.remove_button = tool_button("remove", "Remove this stop", self.remove)
        row = box(self.swatch, label("at", "dim"), self.position, self.remove_button, across=True, spacing=6)
        box(self.bar, row, into=self)

    @property
    def stop(self) -> tuple[float, tuple[float, ...]]:
        return self.ramp.stops[self.current]

    def refresh(self) -> None:
        self.ramp = Ramp.of(self.input.graph, self.input.node, self.input.spec)
        self.current = min(self.current, len(self.ramp.stops) - 1)
        refresh_children(self)
        self.bar.update()

    def place(
        self, position: Callable[[], float], color: tuple[float, ...] = (), gesture: object = None, add: bool = False
    ) -> None:
        """Change the current stop, or add one."""

        def change(graph: Graph) -> Graph:
            ramp, current = self.ramp.with_stop(position(), color or self.stop[1], None if add else self.current)
            if not self.input.document.is_dry_run:
                self.current = current
            return ramp.store(graph, self.input.node)

        self.input.edit("Change Ramp", change, gesture)

    def remove(self) -> None:
        self.input.edit("Remove Stop", lambda graph: self.ramp.without(self.current).store(graph, self.input.node))


class _Bar(QWidget):
    def __init__(self, owner: RampControl) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.ClickFocus)
        self.setToolTip("Click to add a stop, drag to move it, double-click to recolour it; Delete removes it.")
        self.setFixedHeight(_BAR_HEIGHT + 2 * _HANDLE + 5)
        self.owner = owner
        self._gesture: object = None
        self._grip = 0.0  # how far from the middle of its handle a stop was grabbed
        self._ends = 0.0, 1.0  # held during a drag

    def ends(self) -> tuple[float, float]:
        stops = self.owner.ramp.stops
        return self._ends if self._gesture else (min(stops[0][0], 0.0), max(stops[-1][0], 1.0))

    @property
    def track(self) -> QRectF:
        return QRectF(_HANDLE + 1, 0, self.width() - 2 * _HANDLE - 2, _BAR_HEIGHT)

    def x_of(self, position: float) -> float:
        low, high = self.ends()
        return self.track.left() + (position - low) / (high - low) * self.track.width()

    def _position_at(self, x: float) -> float:
        low, high = self.ends()
        return round(low + min(max((x - self.track.left()) / self.track.width(), 0), 1) * (high - low), 3)

    def paintEvent(self, event: QPaintEvent) -> None:
        stops, track = self.owner.ramp.stops, self.track
        gradient = QLinearGradient(track.topLeft(), track.topRight())
        for index, (position, color) in enumerate(stops):  # Qt keeps only one of the stops in one place
            share = (self.x_of(position) - track.left()) / track.width() * 0.999 + index / len(stops) * 0.001
            gradient.setColorAt(min(max(share, 0), 1), to_color(color))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme.color("line"))
            painter.setBrush(gradient)
            painter.drawRoundedRect(track.adjusted(0, 0.5, 0, 0), 3, 3)
            for index in sorted(range(len(stops)), key=lambda index: index == self.owner.current):
                x, is_current = self.x_of(stops[index][0]), index == self.owner.current
                painter.setPen(QPen(theme.color("accent" if is_current else "dim"), 2 if is_current else 1))
                painter.setBrush(to_color(stops[index][1]))
                painter.drawLine(QPointF(x, _BAR_HEIGHT - 4), QPointF(x, _BAR_HEIGHT + 3))
                painter.drawEllipse(QPointF(x, _BAR_HEIGHT + _HANDLE + 3), _HANDLE, _HANDLE)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        owner, x = self.owner, event.position().x()
        offsets = [x - self.x_of(position) for position, _ in owner.ramp.stops]
        nearest = min(range(len(offsets)), key=lambda index: (abs(offsets[index]), index != owner.current))
        self._ends, self._gesture = self.ends(), object()
        if abs(offsets[nearest]) <= _HANDLE + 1:
            owner.current, self._grip = nearest, offsets[nearest]
            owner.refresh()
        else:
            position, self._grip = self._position_at(x), 0.0
            owner.place(lambda: position, owner.ramp.color_at(position), self._gesture, add=True)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._gesture:
            self.owner.place(lambda: self._position_at(event.position().x() - self._grip), gesture=self._gesture)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._gesture = None
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._gesture = None
        self.owner.swatch.pick()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.owner.remove()
        else:
            super().keyPressEvent(event)
