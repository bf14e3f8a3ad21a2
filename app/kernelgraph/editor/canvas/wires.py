"""Sockets and the wires between them."""

from typing import Any

from NodeGraphQt.constants import Z_VAL_NODE_WIDGET, Z_VAL_PIPE
from NodeGraphQt.qgraphics.pipe import PipeItem
from NodeGraphQt.qgraphics.port import PortItem
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPainterPathStroker
from PySide6.QtWidgets import QGraphicsItem

from kernelgraph.model.layout import routing
from kernelgraph.model.wiring import Socket

_GRASP = 12  # how wide a wire is to the mouse


class Port(PortItem):
    """A socket's target for mouse events. Its node paints it, which is far quicker than painting each."""

    def __init__(self, node: Any, side: str, name: str) -> None:
        super().__init__(node)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemHasNoContents)
        self.port_type, self._name, self._multi_connection = side, name, side == "out"

    @property
    def socket(self) -> Socket:
        return self.node.name, self.name

    def hoverEnterEvent(self, event: object) -> None:
        self.hovered = True
        self.node.update()

    def hoverLeaveEvent(self, event: object) -> None:
        self.hovered = False
        self.node.update()


class DotPort(Port):
    """A reroute's socket, which leaves room to grab the dot."""

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, 16, 20)


class Wire(PipeItem):
    """Keeps the colour of its type while it is highlighted."""

    color: Any
    style: int
    ends: tuple[routing.Point, routing.Point] = (0, 0), (0, 0)
    router: routing.Router | None = None  # that found its path

    def __init__(self) -> None:
        self.is_open = False  # to a node that is being dragged over it
        super().__init__()
        self.setCacheMode(QGraphicsItem.CacheMode.NoCache)  # a long wire would need a huge picture
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsSelectable, False)
        self._dir_pointer.hide()

    def restyle(self, color: QColor, delayed: bool) -> None:
        if (self.color, self.style) != (look := (color.getRgb(), int(delayed))):
            self.color, self.style = look
            self.reset()

    def open(self, is_open: bool) -> None:
        self.is_open = is_open
        self.setZValue(Z_VAL_NODE_WIDGET if is_open else Z_VAL_PIPE)  # or the node would hide it
        self.reset()

    def set_pipe_styling(self, color: object, width: int = 2, style: int = 0) -> None:
        pen = self.pen()
        pen.setColor(QColor(*self.color).lighter(140 if self.is_open else 100))
        pen.setWidth(6 if self.is_open else 3 if self._active or self._highlight else 2)
        pen.setStyle(Qt.PenStyle.DashLine if self.style else Qt.PenStyle.SolidLine)
        self.setPen(pen)

    def draw_path(self, *ports: object) -> None:
        """Follows its ends with a plain curve, until it is routed again."""
        start, end = (port.sceneBoundingRect().center().toTuple() for port in (self.output_port, self.input_port))
        if (start, end) != self.ends:
            self.ends, self.router = (start, end), None
            self._draw(routing.direct(start, end, self._top))

    def route(self, router: routing.Router) -> None:
        self.router = router
        self._draw(router.route(*self.ends, self._top))

    @property
    def _top(self) -> float:
        return float(min(self.output_port.node.y(), self.input_port.node.y()))

    def _draw(self, curve: routing.Curve) -> None:
        path = QPainterPath(QPointF(*curve[0]))
        for first, second, end in zip(curve[1::3], curve[2::3], curve[3::3], strict=True):
            path.cubicTo(*first, *second, *end)
        self.setPath(path)

    def shape(self) -> QPainterPath:
        """Returns a band along the wire. Qt's default shape would include the area inside the curve."""
        stroker = QPainterPathStroker()
        stroker.setWidth(_GRASP)
        return stroker.createStroke(self.path())

    def paint(self, painter: QPainter, option: object, widget: object) -> None:
        painter.strokePath(self.path(), self.pen())

    def _draw_direction_pointer(self) -> None:
        pass


def in_order(first: Port, second: Port) -> tuple[Socket, Socket]:
    """Orders two ports as source and target."""
    return (first.socket, second.socket) if first.port_type == "out" else (second.socket, first.socket)
