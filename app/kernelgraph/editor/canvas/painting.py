"""Paints a node, in less detail as the view zooms out."""

import functools
import re

from NodeGraphQt.qgraphics.node_abstract import AbstractNodeItem
from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPen

from kernelgraph.editor import theme
from kernelgraph.editor.canvas.wires import Port
from kernelgraph.editor.status import State
from kernelgraph.editor.viewer.thumbnails import to_image
from kernelgraph.model.layout.faces import FOOTER, HEADER, MARGIN, PICTURE, ROW, SPARE, Face
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import NodeSpec
from kernelgraph.worker.protocol.views import Thumbnail

FAR = 0.42  # below this zoom a node is its name and its picture
DISTANT = 0.2  # and below this, a patch of colour
_CORNER, _SOCKET = 6, 12
_LEFT, _RIGHT, _CENTRE = (
    across | Qt.AlignmentFlag.AlignVCenter
    for across in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight, Qt.AlignmentFlag.AlignHCenter)
)
_NO_PEN = Qt.PenStyle.NoPen


class PaintedNode(AbstractNodeItem):
    """The data that a node is painted from."""

    face: Face
    spec: NodeSpec
    sockets: dict[str, dict[str, Port]]  # by side and name
    state = State("faint", "")
    thumbnail: Thumbnail | None = None
    is_bypassed = is_marked = is_being_named = False

    @functools.cached_property
    def picture(self) -> QImage | None:
        return to_image(self.thumbnail.pixels) if self.thumbnail and self.thumbnail.pixels is not None else None

    def socket_point(self, side: str, name: str) -> QPointF:
        return QPointF(1 if side == "in" else self.width - 1, self.face.level(side, name))

    def paint(self, painter: QPainter, option: object, widget: object) -> None:
        paint(self, painter)


@functools.cache
def font(size: int = 12, bold: bool = False, struck: bool = False) -> QFont:
    """Returns a font whose size is in scene units, as nodes' sizes are."""
    found = QFont()
    found.setPixelSize(size)
    found.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    found.setStrikeOut(struck)
    found.setHintingPreference(QFont.HintingPreference.PreferNoHinting)  # which would space letters for one zoom
    return found


def paint(node: PaintedNode, painter: QPainter) -> None:
    zoom, body = painter.worldTransform().m11(), QRectF(1, 1, node.width - 2, node.height - 2)
    if node.face.is_dot:
        _dot(node, painter, body)
        return
    if zoom < DISTANT:
        signal = "text" if node.isSelected() else "error" if node.state.failed else node.is_marked and "warning"
        painter.fillRect(body, theme.color(signal) if signal else _tint(node))
        return
    _frame(node, painter, body, header=HEADER if zoom >= FAR else 2 * HEADER - 8)
    if zoom < FAR:
        _zoomed_out(node, painter, body)
        return
    if not node.is_being_named:
        painter.setFont(font(bold=True, struck=node.is_bypassed))
        _write(painter, QRectF(6, 1, node.width - 12, HEADER), _CENTRE, "text", node.name)
    if node.face.has_picture:
        well = QRectF(node.face.indent, HEADER + ROW * len(node.face.outputs), 0, PICTURE[1])
        well.setRight(node.width - MARGIN)
        well.setTop(max(well.top(), HEADER + 5))
        _picture(node, painter, well)
    for output, input in node.state.passes:
        if input in node.sockets["in"] and output in node.sockets["out"]:
            painter.setPen(QPen(theme.color("warning"), 2))
            painter.drawLine(QLineF(node.socket_point("in", input), node.socket_point("out", output)))
    _sockets(node, painter)
    _footer(node, painter, QRectF(MARGIN, node.height - FOOTER, node.width - 2 * MARGIN, FOOTER - 2))


def _dot(node: PaintedNode, painter: QPainter, body: QRectF) -> None:
    """Draws a reroute. Its sockets show while they are free or under the mouse, or it is selected."""
    if node.is_being_named:
        return
    color, selected = theme.type_color(node.face.outputs["value"].known), node.isSelected()
    painter.setPen(QPen(color, 2))
    painter.drawLine(QLineF(node.socket_point("in", "value"), node.socket_point("out", "value")))
    painter.setPen(QPen(theme.color("text" if selected else "deep"), 2))
    painter.setBrush(color)
    painter.drawEllipse(body.center(), 7, 7)
    painter.setPen(_NO_PEN)
    for side, ports in node.sockets.items():
        if selected or ports["value"].hovered or not ports["value"].connected_pipes:
            painter.drawEllipse(node.socket_point(side, "value"), 4, 4)


def _tint(node: PaintedNode) -> QColor:
    kind = Kind.GROUP if node.spec.is_group else node.spec.type
    return theme.color("raised") if node.is_bypassed else theme.header_color(kind)


def _write(painter: QPainter, room: QRectF, align: Qt.AlignmentFlag, color: str, text: str) -> None:
    painter.setPen(theme.color(color))
    painter.drawText(
        room, align, painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(room.width()))
    )


def _frame(node: PaintedNode, painter: QPainter, body: QRectF, header: float) -> None:
    failed, selected = node.state.failed, node.isSelected()
    painter.setPen(_NO_PEN)
    is_idle = node.is_bypassed or node.state.is_unfinished
    painter.setBrush(theme.color("error_ground" if failed else "canvas" if is_idle else "raised"))
    painter.drawRoundedRect(body, _CORNER, _CORNER)
    painter.setBrush(_tint(node))
    painter.drawRoundedRect(QRectF(1, 1, body.width(), header - 2), _CORNER, _CORNER)
    painter.drawRect(QRectF(1, header / 2, body.width(), header / 2 - 1))
    edge = "text" if selected else "warning" if node.is_marked else "dim" if is_idle else "line"
    dashes = Qt.PenStyle.DashLine if is_idle else Qt.PenStyle.SolidLine
    painter.setPen(QPen(theme.color("error" if failed else edge), 2 if selected or node.is_marked else 1, dashes))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRoundedRect(body, _CORNER, _CORNER)


def _zoomed_out(node: PaintedNode, painter: QPainter, body: QRectF) -> None:
    room = QRectF(6, 1, node.width - 12, 2 * HEADER - 10)
    painter.setFont(font())
    length = painter.fontMetrics().horizontalAdvance(node.name) or 1  # some letters have no width
    painter.setFont(font(int(max(14, min(30, 11.5 * room.width() / length)))))
    _write(painter, room, _CENTRE, "warning" if node.is_marked else "text", node.name)
    if node.face.has_picture:
        _picture(node, painter, body.adjusted(6, room.height() + 6, -6, -6))


def _picture(node: PaintedNode, painter: QPainter, well: QRectF) -> None:
    """Draws the thumbnail, or text for a result that has no picture, such as a single number."""
    painter.setPen(_NO_PEN)
    painter.setBrush(theme.color("deep"))
    painter.drawRoundedRect(well, 3, 3)
    painter.setOpacity(1 if node.state.color in ("good", "accent") else 0.35)  # it is from before a fault
    if image := node.picture:
        fitted = QRectF(QPointF(), QSizeF(image.size()).scaled(well.size(), Qt.AspectRatioMode.KeepAspectRatio))
        fitted.moveCenter(well.center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(fitted, image)
    elif node.thumbnail and (facts := next(iter(node.thumbnail.ports.values()), None)):
        painter.setFont(font())
        painter.setPen(theme.color("dim"))
        text = facts.text or facts.type
        if facts.range and " " not in text and "." in text:  # all the digits of one number would not fit
            text = f"{facts.range[0]:.6g}"
        painter.drawText(well.adjusted(4, 4, -4, -4), _CENTRE | Qt.TextFlag.TextWordWrap, text)
    painter.setOpacity(1)


def _sockets(node: PaintedNode, painter: QPainter) -> None:
    painter.setFont(font())
    for side, specs in (("in", node.face.inputs), ("out", node.face.outputs)):
        for name, port in node.sockets[side].items():
            at, dot = node.socket_point(side, name), QRectF(0, 0, _SOCKET, _SOCKET)
            dot.moveCenter(at)
            if name == SPARE:
                painter.setPen(QPen(theme.color("text" if port.hovered else "dim"), 1))
                painter.setBrush(theme.color("canvas"))
                painter.drawEllipse(dot.adjusted(0.5, 0.5, -0.5, -0.5))
                painter.drawLines([QLineF(at - arm, at + arm) for arm in (QPointF(2.5, 0), QPointF(0, 2.5))])
                continue
            spec = specs[name]
            painter.setPen(QPen(theme.color("text" if port.hovered else "deep"), 1.5))
            painter.setBrush(theme.type_color(spec.inferred or spec.type))
            corner = 2 if spec.known.rank else _SOCKET / 2  # arrays are square
            painter.drawRoundedRect(dot, corner, corner)
            room = QRectF(MARGIN, at.y() - ROW / 2, node.width - 2 * MARGIN, ROW)
            _write(painter, room, _LEFT if side == "in" else _RIGHT, "faint" if node.is_bypassed else "text", name)


def _footer(node: PaintedNode, painter: QPainter, footer: QRectF) -> None:
    state, text = node.state, node.state.text.partition("\n")[0]
    if state.failed:  # a file's folders would fill the line
        text = re.sub(r"^(\w:)?[/\\][^:]*[/\\]", "", text)
    painter.setFont(font(11, bold=node.is_marked))
    painter.setPen(_NO_PEN)
    if node.is_marked and not state.failed:
        painter.setBrush(theme.color("warning"))
        painter.drawRoundedRect(footer.adjusted(0, 3, 0, -1), 3, 3)
        made = "infinity" if node.thumbnail and node.thumbnail.infinities and not node.thumbnail.nans else "NaN"
        _write(painter, footer.adjusted(0, 2, 0, 0), _CENTRE, "deep", f"{made} starts here")
        return
    painter.setBrush(theme.color("warning" if node.is_bypassed and state.is_current else state.color))
    painter.drawEllipse(QPointF(footer.left() + 3, footer.center().y()), 3, 3)
    room, color = footer.adjusted(11, 0, 0, 0), "dim" if state.is_current else state.color
    if painter.fontMetrics().horizontalAdvance(f"{text}  {state.duration}") <= room.width():
        _write(painter, room, _RIGHT, color, state.duration)
    _write(painter, room, _LEFT, color, text)
