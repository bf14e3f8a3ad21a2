"""A node's item on the canvas: updates its data, repaints it when needed, and edits its name."""

from functools import cached_property
from typing import Any

from NodeGraphQt.constants import Z_VAL_NODE
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFocusEvent, QKeyEvent, QTextCursor, QTextOption
from PySide6.QtWidgets import QGraphicsItem

from kernelgraph.editor import theme
from kernelgraph.editor.canvas import painting
from kernelgraph.editor.canvas.plain_text import PlainText
from kernelgraph.editor.canvas.wires import DotPort, Port, Wire
from kernelgraph.editor.status import State
from kernelgraph.model.layout.faces import HEADER, Face
from kernelgraph.model.node import Node
from kernelgraph.model.specs import NodeSpec
from kernelgraph.worker.protocol.views import Thumbnail

_SIDES = ("in", "out")
_OVERHANG = 8  # of the sockets
_SELECTION_CHANGED = QGraphicsItem.GraphicsItemChange.ItemSelectedHasChanged


class NodeItem(painting.PaintedNode):
    """A node's item. It is replaced when the names or the order of its ports change."""

    def __init__(self, identity: str, face: Face, spec: NodeSpec) -> None:
        self._bounds = QRectF()
        super().__init__(face.name)
        self.id, self.visible = identity, True
        self.setCacheMode(QGraphicsItem.CacheMode.NoCache)  # so that it is sharp at every zoom and screen scale
        socket = DotPort if face.is_dot else Port
        self.sockets = {side: {name: socket(self, side, name) for name in face.sockets(side)} for side in _SIDES}
        self.show_face(face, spec)

    @property
    def wires(self) -> list[Wire]:
        return [wire for ports in self.sockets.values() for port in ports.values() for wire in port.connected_pipes]

    @cached_property
    def text_item(self) -> "_NameField":
        return _NameField(self)

    def matches(self, face: Face, spec: NodeSpec) -> bool:
        is_alike = (spec.type, face.is_dot) == (self.spec.type, self.face.is_dot)
        return is_alike and all(list(self.sockets[side]) == face.sockets(side) for side in _SIDES)

    def show_face(self, face: Face, spec: NodeSpec) -> None:
        self.prepareGeometryChange()
        self.face, self.spec, self._properties["name"] = face, spec, face.name
        self.width, self.height = face.size
        self._bounds = QRectF(-_OVERHANG, 0, self.width + 2 * _OVERHANG, self.height)
        for side, ports in self.sockets.items():
            for name, port in ports.items():
                port.setPos(self.socket_point(side, name) - port.boundingRect().center())

    def show_node(self, node: Node) -> None:
        if (is_bypassed := node.bypass and self.spec.can_bypass) != self.is_bypassed:
            self.is_bypassed = is_bypassed
            self.update()

    def show_result(self, state: State, thumbnail: Thumbnail | None, zoom: float) -> None:
        """Stores a result, and repaints only if the difference is visible at this zoom."""
        is_marked = bool(thumbnail and thumbnail.is_first_non_finite)
        has_other_frame = (state.failed, state.is_unfinished) != (self.state.failed, self.state.is_unfinished)
        has_changed = state != self.state if zoom >= painting.FAR else has_other_frame
        if thumbnail is not self.thumbnail:
            self.__dict__.pop("picture", None)
            has_changed |= self.face.has_picture and zoom >= painting.DISTANT
        if has_changed or is_marked != self.is_marked:
            self.update()
        self.state, self.thumbnail, self.is_marked = state, thumbnail, is_marked

    def start_typing(self) -> None:
        self.text_item.start()

    def delete(self) -> None:
        self.is_being_named = False  # or losing the focus would report a rename
        for wire in set(self.wires):  # a wire that outlives its port crashes the next paint
            wire.delete()
        super().delete()

    def boundingRect(self) -> QRectF:
        return self._bounds

    def mousePressEvent(self, event: Any) -> None:
        if self.viewer().is_wiring:
            event.ignore()
        else:
            super().mousePressEvent(event)

    def itemChange(self, change: object, value: Any) -> Any:
        if change is _SELECTION_CHANGED:
            self.setZValue(Z_VAL_NODE + bool(value))
            for wire in self.wires:
                wire.highlight() if value else wire.reset()
        return value


class _NameField(PlainText):
    """The text field that covers a node's name while it is renamed."""

    def __init__(self, node: NodeItem) -> None:
        super().__init__(node.name, node)
        self.node = node
        self.setFont(painting.font(bold=True))
        self.setDefaultTextColor(theme.color("text"))
        centred = QTextOption(Qt.AlignmentFlag.AlignCenter)
        centred.setWrapMode(QTextOption.WrapMode.NoWrap)
        self.document().setDefaultTextOption(centred)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextEditorInteraction)
        self.setY((HEADER - self.boundingRect().height()) / 2 + 1)
        self.hide()

    def start(self) -> None:
        self.setPlainText(self.node.name)
        self.setTextWidth(max(self.node.width, 160))
        self.setX((self.node.width - self.textWidth()) / 2)
        self.node.is_being_named = True
        self.node.update()
        self.show()
        self.setFocus()
        cursor = self.textCursor()
        cursor.select(QTextCursor.SelectionType.Document)
        self.setTextCursor(cursor)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.setPlainText(self.node.name)
        if event.key() in (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.clearFocus()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if self.node.is_being_named:
            self.node.is_being_named = False
            self.hide()
            self.node.update()
            self.node.viewer().node_name_changed.emit(self.node.id, self.toPlainText().strip())
