"""NodeGraphQt's viewer, with fixes to its input handling. It does not use the document."""

from collections.abc import Iterable
from typing import Any

from NodeGraphQt.widgets.viewer import NodeViewer
from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QGraphicsView

from kernelgraph.editor import theme
from kernelgraph.editor.canvas.annotations import Annotation, Backdrop
from kernelgraph.editor.canvas.items import NodeItem
from kernelgraph.editor.canvas.painting import FAR
from kernelgraph.editor.canvas.wires import Port, Wire, in_order
from kernelgraph.model.wiring import Socket

_GRID = 40
_MARGIN = 20
_ZOOMS = (0.02, 4)


class View(NodeViewer):
    resized = Signal(Annotation)
    typed = Signal(Annotation)
    camera_moved = Signal()
    _detached_port: Any

    def __init__(self) -> None:
        super().__init__()
        self.acyclic = False  # its own search for cycles is exponential, and a feedback's are allowed
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.SmartViewportUpdate)
        self.setCacheMode(QGraphicsView.CacheModeFlag.CacheNone)
        self.setMinimumSize(200, 120)
        self._ctx_menu_bar.hide()
        self._is_framed = True  # until the user works on the canvas, it keeps all the nodes in view
        self._carried: dict[Any, tuple[Backdrop, QPointF]] = {}  # on the backdrops being dragged, and where on them

    def refusal(self, source: Socket, target: Socket) -> str | None:
        """Why these ports cannot be linked, if they cannot."""
        raise NotImplementedError

    def frame_all(self) -> None:
        bounds = _bounds(self.all_nodes())
        self._look_at(bounds.center(), min(1, self.width() / bounds.width(), self.height() / bounds.height()))
        self._is_framed = True

    @property
    def zoom(self) -> float:
        return float(self.transform().m11())

    @property
    def area(self) -> QRectF:
        """The part of the scene that is in view."""
        return QRectF(self._scene_range)

    @property
    def is_far(self) -> bool:
        """Whether it is zoomed out so far that nodes show only their names and pictures."""
        return self.zoom < FAR

    @property
    def camera(self) -> tuple[QPointF, float] | None:
        """The middle of the view and its zoom, or None while it keeps all the nodes in view."""
        return None if self._is_framed else (self._scene_range.center(), self.width() / self._scene_range.width())

    @camera.setter
    def camera(self, camera: tuple[QPointF, float] | None) -> None:
        self._is_framed = camera is None
        if camera:
            self._look_at(*camera)

    def bring_into_view(self, items: Iterable[Any]) -> None:
        """Go to items that are out of sight, or else move just far enough to show them, their top left corner first."""
        area, bounds = self.area, _bounds(items)
        if not area.intersects(bounds):
            area.moveCenter(bounds.center())
        area.moveRight(max(area.right(), bounds.right()))
        area.moveBottom(max(area.bottom(), bounds.bottom()))
        area.moveTo(min(area.left(), bounds.left()), min(area.top(), bounds.top()))
        if area != self.area:
            self._look_at(area.center(), self.width() / area.width())

    def _look_at(self, centre: QPointF, zoom: float) -> None:
        self._scene_range = QRectF(0, 0, self.width() / zoom, self.height() / zoom)
        self._scene_range.moveCenter(centre)
        self._update_scene()

    def scale(self, across: float, down: float, pos: QPointF | None = None) -> None:
        """Zooms within limits, which NodeGraphQt lacks."""
        factor = min(max(across, min(1, _ZOOMS[0] / self.zoom)), _ZOOMS[1] / self.zoom)
        super().scale(factor, factor, pos)

    def _update_scene(self) -> None:
        super()._update_scene()
        self.camera_moved.emit()

    def _items_near(self, pos: QPointF, item_type: type | None = None, width: int = 0, height: int = 0) -> list[Any]:
        """Finds the items under the mouse. NodeGraphQt's version reaches too far up and to the left."""
        reach = 2 / self.zoom
        return list(super()._items_near(pos + QPointF(reach, reach), item_type, 2 * reach, 2 * reach))

    def resizeEvent(self, event: QResizeEvent) -> None:
        QGraphicsView.resizeEvent(self, event)
        if self._is_framed:
            self.frame_all()
        else:
            self._look_at(self._scene_range.center(), max(event.oldSize().width(), 1) / self._scene_range.width())

    def drawBackground(self, painter: QPainter, rect: QRectF) -> None:
        painter.fillRect(rect, theme.color("canvas"))
        if not self.is_far:
            pen = QPen(theme.color("line"), round(1.6 * self.zoom * self.devicePixelRatio()))
            pen.setCosmetic(True)
            painter.setPen(pen)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)  # which is slow for so many dots
            columns, rows = (
                range(int(low) // _GRID * _GRID, int(high) + _GRID, _GRID)
                for low, high in ((rect.left(), rect.right()), (rect.top(), rect.bottom()))
            )
            painter.drawPoints([QPointF(x, y) for x in columns for y in rows])
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Wheel, QEvent.Type.MouseButtonPress):
            self._is_framed = False
        return bool(super().viewportEvent(event))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        # NodeGraphQt follows these through key events, and misses a release while another window has the focus.
        Modifier = Qt.KeyboardModifier
        self.ALT_state, self.SHIFT_state, self.CTRL_state = (
            bool(event.modifiers() & key)
            for key in (Modifier.AltModifier, Modifier.ShiftModifier, Modifier.ControlModifier)
        )
        super().mousePressEvent(event)
        backdrops = [item for item in self.selected_nodes() if isinstance(item, Backdrop)]
        self._carried = {
            item: (backdrop, item.pos() - backdrop.pos())
            for backdrop in backdrops
            for item in self.all_nodes()
            if backdrop.carries(item) and not item.selected
        }
        self._node_positions |= {item: item.xy_pos for item in self._carried}

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        for item, (backdrop, offset) in self._carried.items() if self.LMB_state else ():
            item.setPos(backdrop.pos() + offset)

    def sceneMousePressEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:  # any other would pull a wire out as well
            super().sceneMousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.cancel_wire()
        QGraphicsView.keyPressEvent(self, event)

    def cancel_wire(self) -> None:
        if self._LIVE_PIPE.isVisible():
            if self._detached_port:
                self.establish_connection(self._start_port, self._detached_port)
            self._detached_port = None
            self.end_live_connection()

    @property
    def is_wiring(self) -> bool:
        return bool(self._LIVE_PIPE.isVisible())

    def start_live_connection(self, port: Any) -> None:
        """Dragging from a linked input picks its wire up by that end."""
        at_port = self._items_near(self.mapToScene(self._origin_pos), Port)
        if port.port_type == "in" and self._detached_port and port.connected_pipes and at_port:
            port.connected_pipes[0].delete()
            port, self._detached_port = self._detached_port, port
        super().start_live_connection(port)

    def end_live_connection(self) -> None:
        if self._start_port:
            self._start_port.hoverLeaveEvent(None)
        super().end_live_connection()

    def establish_connection(self, start: Any, end: Any) -> Wire:
        wire = Wire()
        self.scene().addItem(wire)
        wire.set_connections(start, end)
        wire.draw_path()
        return wire

    def _validate_accept_connection(self, first: Any, second: Any) -> bool:
        return first.port_type != second.port_type and not self.refusal(*in_order(first, second))

    def _validate_reject_connection(self, first: Any, second: Any) -> bool:
        return False

    def item_at(self, point: QPoint) -> NodeItem | Annotation | Port | Wire | None:
        return next((item for item in self.items(point) if isinstance(item, NodeItem | Annotation | Port | Wire)), None)

    def node_at(self, point: QPoint) -> NodeItem | Annotation | None:
        return next((item for item in self.items(point) if isinstance(item, NodeItem | Annotation)), None)

    def wires_under(self, node: NodeItem, point: QPointF) -> list[Wire]:
        """Lists the wires under a node, with those nearest to a point first."""

        def distance(wire: Wire) -> float:
            return float(min((wire.path().pointAtPercent(k / 40) - point).manhattanLength() for k in range(41)))

        return sorted(
            (item for item in self.scene().items(node.sceneBoundingRect()) if type(item) is Wire), key=distance
        )


def _bounds(items: Iterable[Any]) -> QRectF:
    bounds = QRectF()
    for item in items:
        bounds |= item.sceneBoundingRect()
    return bounds.adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)
