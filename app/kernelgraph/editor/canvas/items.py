"""How nodes, ports and wires look."""

from typing import Any

from NodeGraphQt.qgraphics.node_base import NodeItem
from NodeGraphQt.qgraphics.pipe import PipeItem
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPainterPath, QPen

from kernelgraph.editor import theme
from kernelgraph.editor.canvas import catalog
from kernelgraph.editor.status import State
from kernelgraph.editor.widgets import tooltip
from kernelgraph.model.edits import can_bypass
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import NodeSpec

_FOOTER = 18


class Node(NodeItem):
    """Made afresh when its name or ports change: NodeGraphQt cannot rename or reorder ports."""

    def __init__(self, identity: str, name: str, spec: NodeSpec) -> None:
        super().__init__(name)
        self.id, self.spec = identity, spec
        self.state = State("faint", "")
        self.is_bypassed = False
        self.visible = True
        self.icon_item.setParentItem(None)
        self.text_color = theme.color("text").getRgb()
        font = self.text_item.font()
        font.setWeight(QFont.Weight.DemiBold)
        self.text_item.setFont(font)
        self.sockets = {
            side: {name: self._add(add, name, port) for name, port in ports.items()}
            for side, add, ports in (("in", self.add_input, spec.inputs), ("out", self.add_output, spec.outputs))
        }

    def _add(self, add: Any, name: str, spec: PortSpec) -> Any:
        def paint(painter: QPainter, rect: QRectF, info: dict[str, Any]) -> None:
            painter.setPen(QPen(theme.color("text" if info["hovered"] else "deep"), 1.5))
            painter.setBrush(theme.type_color(spec.inferred or spec.type))
            corner = 2 if spec.known.rank else rect.width() / 2  # arrays are square
            painter.drawRoundedRect(rect, corner, corner)

        port = add(name, multi_port=add == self.add_output, painter_func=paint)
        port.setToolTip(tooltip(catalog.port_tip(name, spec)))
        return port

    def stands_for(self, name: str, spec: NodeSpec) -> bool:
        is_being_typed = bool(self.text_item.textInteractionFlags() & Qt.TextInteractionFlag.TextEditable)
        shows_name = is_being_typed or self.text_item.toPlainText() == name
        return shows_name and (self.name, self.spec) == (name, spec)

    def delete(self) -> None:
        self.text_item.setPlainText(self.name)  # or losing the focus would report a rename
        for port in self.inputs + self.outputs:  # a wire that outlives its port crashes the next paint
            for wire in list(port.connected_pipes):
                wire.delete()
        super().delete()

    def show_node(self, node: Table) -> None:
        is_bypassed = bool(node.get("bypass")) and can_bypass(self.spec)
        if is_bypassed != self.is_bypassed:
            self.is_bypassed = is_bypassed
            for text in (*self._input_items.values(), *self._output_items.values()):
                text.setOpacity(0.4 if is_bypassed else 1)
            font = self.text_item.font()
            font.setStrikeOut(is_bypassed)
            self.text_item.setFont(font)
            self.update()

    def start_typing(self) -> None:
        self.auto_switch_mode()
        self.text_item.set_editable(True)
        self.text_item.setFocus()
        cursor = self.text_item.textCursor()
        cursor.select(cursor.SelectionType.Document)
        self.text_item.setTextCursor(cursor)

    def show_state(self, state: State) -> None:
        if state != self.state:
            self.state = state
            self._tooltip_disable(False)
            self.update()

    def _tooltip_disable(self, state: bool) -> None:
        lines = [self.spec.title, self.state.text, self.state.duration, self.state.detail]
        self.setToolTip(tooltip("\n".join(dict.fromkeys(filter(None, lines)))))

    def auto_switch_mode(self) -> None:
        """By the zoom, so that all nodes change together. NodeGraphQt goes by each one's width."""
        self.set_proxy_mode(self.viewer().is_far)

    def calc_size(self, add_w: float = 0.0, add_h: float = 0.0) -> Any:
        return super().calc_size(add_w + 24, add_h + _FOOTER)

    def paint(self, painter: QPainter, option: object, widget: object) -> None:
        self.auto_switch_mode()
        body = self.boundingRect().adjusted(1, 1, -1, -1)
        outline = QPainterPath()
        outline.addRoundedRect(body, 6, 6)
        ground = "error_ground" if self.state.failed else "canvas" if self.is_bypassed else "raised"
        painter.fillPath(outline, theme.color(ground))
        header = QPainterPath()
        header.addRect(0, 0, self.width, self.text_item.boundingRect().height())
        tint = theme.header_color("group" if self.spec.is_group else self.spec.type)
        painter.fillPath(outline.intersected(header), theme.color("raised") if self.is_bypassed else tint)
        edge = "error" if self.state.failed else "text" if self.selected else "dim" if self.is_bypassed else "line"
        dashes = Qt.PenStyle.DashLine if self.is_bypassed else Qt.PenStyle.SolidLine
        painter.strokePath(outline, QPen(theme.color(edge), 2 if self.selected else 1, dashes))
        for output, input in self.state.passes:
            if input in self.sockets["in"] and output in self.sockets["out"]:
                ends = (self.sockets["in"][input], self.sockets["out"][output])
                painter.setPen(QPen(theme.color("warning"), 2))
                painter.drawLine(QLineF(*(port.pos() + port.boundingRect().center() for port in ends)))
        if self._proxy_mode:
            self._paint_large_name(painter, body.adjusted(10, header.boundingRect().height(), -10, 0))
        else:
            self._paint_footer(painter, QRectF(22, body.bottom() - _FOOTER - 2, body.width() - 28, _FOOTER))

    def _paint_large_name(self, painter: QPainter, room: QRectF) -> None:
        """From far away, where no other text could be read."""
        font = painter.font()
        font.setPointSizeF(
            font.pointSizeF() * min(3, room.width() / painter.fontMetrics().horizontalAdvance(self.name))
        )
        painter.setFont(font)
        painter.setPen(theme.color("text"))
        painter.drawText(room, Qt.AlignmentFlag.AlignCenter, self.name)

    def _paint_footer(self, painter: QPainter, footer: QRectF) -> None:
        state = self.state
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.color("warning" if self.is_bypassed and state.is_current else state.color))
        painter.drawEllipse(QPointF(13, footer.center().y()), 3, 3)
        font = painter.font()
        font.setPointSizeF(font.pointSizeF() * 0.9)
        painter.setFont(font)
        painter.setPen(theme.color("dim" if state.is_current else state.color))
        metrics, middle, text = painter.fontMetrics(), Qt.AlignmentFlag.AlignVCenter, state.text.partition("\n")[0]
        if metrics.horizontalAdvance(f"{text}  {state.duration}") <= footer.width():
            painter.drawText(footer, middle | Qt.AlignmentFlag.AlignRight, state.duration)
        painter.drawText(footer, middle, metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(footer.width())))


class Wire(PipeItem):
    """Keeps the colour of its type while it is highlighted."""

    color: object
    style: int

    def restyle(self, color: QColor, delayed: bool) -> None:
        if (self.color, self.style) != (look := (color.getRgb(), int(delayed))):  # 1 is dashed
            self.color, self.style = look
            self.reset()

    def set_pipe_styling(self, color: object, width: int = 2, style: int = 0) -> None:
        super().set_pipe_styling(self.color, 3 if self._active or self._highlight else 2, self.style)

    def _draw_direction_pointer(self) -> None:
        self._dir_pointer.hide()
