"""How nodes, ports and wires look."""

from typing import Any

from NodeGraphQt.qgraphics.node_base import NodeItem
from NodeGraphQt.qgraphics.pipe import PipeItem
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPainterPath, QPen

from kernelgraph.editor import theme
from kernelgraph.editor.status import State
from kernelgraph.editor.widgets import tooltip
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import NodeSpec

_FOOTER = 18


class Node(NodeItem):
    """Made afresh when its name or ports change: NodeGraphQt cannot rename or reorder ports."""

    def __init__(self, identity: str, name: str, spec: NodeSpec) -> None:
        super().__init__(name)
        self.id, self.spec = identity, spec
        self.state = State("faint", "")
        self.visible = True
        self._proxy_mode_threshold = 45  # the width on screen below which no text is drawn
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
            painter.setBrush(theme.type_color(spec.known))
            corner = 2 if spec.known.rank else rect.width() / 2  # arrays are square
            painter.drawRoundedRect(rect, corner, corner)

        port = add(name, multi_port=add == self.add_output, painter_func=paint)
        port.setToolTip(tooltip(f"{name}: {spec.type}\n{spec.doc}".strip()))
        return port

    def stands_for(self, name: str, spec: NodeSpec) -> bool:
        return (self.name, self.text_item.toPlainText(), self.spec) == (name, name, spec)

    def show_node(self, node: Table) -> None:
        self.update()

    def show_state(self, state: State) -> None:
        if state != self.state:
            self.state = state
            self._tooltip_disable(False)
            self.update()

    def _tooltip_disable(self, state: bool) -> None:
        lines = [f"{self.name} ({self.spec.title})", self.state.text, self.state.detail]
        self.setToolTip(tooltip("\n".join(filter(None, lines))))

    def calc_size(self, add_w: float = 0.0, add_h: float = 0.0) -> Any:
        return super().calc_size(add_w + 24, add_h + _FOOTER)

    def paint(self, painter: QPainter, option: object, widget: object) -> None:
        self.auto_switch_mode()
        body = self.boundingRect().adjusted(1, 1, -1, -1)
        outline = QPainterPath()
        outline.addRoundedRect(body, 6, 6)
        painter.fillPath(outline, theme.color("error_ground" if self.state.failed else "raised"))
        header = QPainterPath()
        header.addRect(0, 0, self.width, self.text_item.boundingRect().height())
        painter.fillPath(
            outline.intersected(header), theme.header_color("group" if self.spec.is_group else self.spec.type)
        )
        edge = "error" if self.state.failed else "text" if self.selected else "line"
        painter.strokePath(outline, QPen(theme.color(edge), 2 if self.selected else 1))

        footer = QRectF(22, body.bottom() - _FOOTER - 2, body.width() - 28, _FOOTER)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.color(self.state.color))
        painter.drawEllipse(QPointF(13, footer.center().y()), 3, 3)
        font = painter.font()
        font.setPointSizeF(font.pointSizeF() * 0.9)
        painter.setFont(font)
        painter.setPen(theme.color("dim" if self.state.is_current else self.state.color))
        text = painter.fontMetrics().elidedText(
            self.state.text.partition("\n")[0], Qt.TextElideMode.ElideRight, int(footer.width())
        )
        painter.drawText(footer, Qt.AlignmentFlag.AlignVCenter, text)


class Wire(PipeItem):
    """Keeps the colour of its type while it is highlighted."""

    def restyle(self, color: QColor, delayed: bool) -> None:
        self.color, self.style = color.getRgb(), int(delayed)  # 1 is dashed
        self.reset()

    def set_pipe_styling(self, color: object, width: int = 2, style: int = 0) -> None:
        super().set_pipe_styling(self.color, 3 if self._active or self._highlight else 2, self.style)

    def _draw_direction_pointer(self) -> None:
        self._dir_pointer.hide()
