"""Gestures on the canvas, turned into edits."""

from typing import Any

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QContextMenuEvent, QCursor, QMouseEvent, QPainter
from PySide6.QtWidgets import QApplication, QMenu

from kernelgraph.editor import storage, theme
from kernelgraph.editor.canvas.items import Node
from kernelgraph.editor.canvas.mirror import Mirror, socket
from kernelgraph.editor.canvas.search import Search
from kernelgraph.editor.canvas.view import View, in_order
from kernelgraph.editor.document import Document
from kernelgraph.editor.session import Session
from kernelgraph.editor.status import state_of
from kernelgraph.model import attributes, edits
from kernelgraph.model.disk import normalised
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, loads
from kernelgraph.model.layout import positions
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import CORE, NodeSpec
from kernelgraph.model.wiring import Socket, Wiring

_STARTERS: dict[str, Table] = {
    "kernel": attributes.STARTER,
    "input": {"data": "float", "values": {"value": 0.0}},
}


class Canvas(View):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__()
        self.document, self.session = document, session
        self.mirror = Mirror(self)
        self.menu = QMenu(self)
        self.finder = Search(self)
        self.finder.chosen.connect(self._add)
        self._drop_point = QPointF()
        # Items must not be removed while they are handling an event, so the scene is brought up to date just after.
        self._updater = QTimer(self, singleShot=True, interval=0)
        self._updater.timeout.connect(self._update)
        document.opened.connect(self._start_afresh)
        document.changed.connect(self._updater.start)
        document.selected.connect(self._updater.start)
        session.updated.connect(self._show_states)
        self.connection_changed.connect(self._relink)
        self.connection_sliced.connect(lambda pairs: self._relink(pairs, []))
        self.moved_nodes.connect(self._move)
        self.node_name_changed.connect(self._rename)

    def search(self) -> None:
        self._drop_point = self._pointer()
        specs = [*CORE.values(), *self.document.library.values()]
        self.finder.offer(specs, self.mapToGlobal(self.mapFromScene(self._drop_point)))

    def select_all(self) -> None:
        self.document.select(self.document.graph.nodes)

    def delete(self) -> None:
        self.document.edit("Delete", lambda graph: edits.remove_nodes(graph, self.document.selection))

    def cut(self) -> None:
        self.copy()
        self.delete()

    def copy(self) -> None:
        document = self.document
        document.flushing.emit()
        placed = edits.move_nodes(document.graph, {item.name: item.xy_pos for item in self.mirror.nodes.values()})
        text = edits.copy_nodes(placed, document.selection, document.library)
        QApplication.clipboard().setText(text)
        if document.trusted:
            storage.trust(text, None)

    def paste(self) -> None:
        document, text = self.document, normalised(QApplication.clipboard().text())
        try:
            part = loads(text)
        except Error:
            document.refused.emit("the clipboard holds no nodes; copy some first")
            return
        if not part.nodes:
            return
        places = positions(Wiring(part, document.library))
        shift = self._vacant(self._pointer()) - QPointF(*map(min, zip(*places.values(), strict=True)))
        part = edits.move_nodes(part, {name: (x + shift.x(), y + shift.y()) for name, (x, y) in places.items()})
        document.flushing.emit()
        document.trusted &= storage.is_trusted(text, None)  # code from anywhere else must be approved first
        document.edit("Paste", lambda graph: edits.paste_nodes(graph, part, document.library))
        document.select(list(document.graph.nodes)[-len(part.nodes) :])

    def refusal(self, source: Any, target: Any) -> str | None:
        return self.document.wiring.refusal(socket(source), socket(target))

    def apply_live_connection(self, event: Any) -> None:
        """Says why a dropped wire is refused."""
        start = self._start_port
        end = next((item for item in self.scene().items(event.scenePos()) if hasattr(item, "port_type")), None)
        if start and end and start.port_type != end.port_type and (reason := self.refusal(*in_order(start, end))):
            self.document.refused.emit(f"not linked: {reason}")
        super().apply_live_connection(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        was_wiring = self.is_wiring
        super().mousePressEvent(event)
        if not (was_wiring or self.is_wiring):
            self._report_selection()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        was_wiring = self.is_wiring
        super().mouseReleaseEvent(event)
        if not was_wiring:
            self._report_selection()
        self._updater.start()  # NodeGraphQt takes a wire out as soon as it is pressed, whatever comes of that

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and not self.items(event.position().toPoint()):
            self.search()
        else:
            super().mouseDoubleClickEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.RMB_state = False
        node = self.node_at(event.pos())
        if node and node.name not in self.document.selection:
            self.document.select([node.name])
        self.menu.popup(event.globalPos())

    def cancel_wire(self) -> None:
        if self.is_wiring:
            super().cancel_wire()
            self._updater.start()

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        if not self.mirror.nodes:
            painter.resetTransform()
            painter.setPen(theme.color("dim"))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "Press Tab, or double-click, to add a node.")

    def _pointer(self) -> QPointF:
        """Where new nodes go: at the mouse, or in the middle if it is elsewhere. The view then stays as it is."""
        self._is_framed = False
        inside = self.rect().contains(self.mapFromGlobal(QCursor.pos())) or self.underMouse()
        return QPointF(self.mapToScene(self._previous_pos if inside else self.rect().center()))

    def _vacant(self, point: QPointF) -> QPointF:
        """The first place from `point` rightwards where a new node would hide no other."""
        taken = [item.sceneBoundingRect() for item in self.mirror.nodes.values()]
        while blocking := [rect for rect in taken if rect.intersects(QRectF(point.x(), point.y(), 160, 70))]:
            point = QPointF(blocking[0].right() + 50, point.y())
        return point

    def _add(self, spec: NodeSpec) -> None:
        name = edits.free_name(spec.type.rpartition(".")[2], self.document.graph.nodes)
        point = self._vacant(self._drop_point)
        node = {"type": spec.type, "position": [round(point.x()), round(point.y())]} | _STARTERS.get(spec.type, {})
        if self.document.edit(f"Add {spec.title}", lambda graph: edits.add_node(graph, name, node)):
            self.document.select([name])
        self.setFocus()

    def _relink(self, removed: list[Any], added: list[Any]) -> None:
        links: dict[Socket, Socket | None] = {socket(in_order(*pair)[1]): None for pair in removed}
        links |= {socket(target): socket(source) for source, target in (in_order(*pair) for pair in added)}

        def relink(graph: Graph) -> Graph:
            for target, source in links.items():
                graph = edits.set_link(graph, target, source)
            return graph

        self.document.edit("Link" if added else "Unlink", relink)

    def _move(self, moved: dict[Any, object]) -> None:
        places = {item.name: item.xy_pos for item in moved if item.scene()}
        self.document.edit("Move", lambda graph: edits.move_nodes(graph, places))

    def _rename(self, identity: str, name: str) -> None:
        if old := self.document.graph.name_of(identity):
            self.document.edit("Rename", lambda graph: edits.rename_node(graph, old, name))

    def _report_selection(self) -> None:
        self.document.select(item.name for item in self.selected_nodes())

    def _start_afresh(self) -> None:
        self.mirror.clear()
        self._is_framed = True

    def _update(self) -> None:
        self.mirror.update(self.document.wiring)
        if not self.LMB_state:
            selection = set(self.document.selection)
            for item in self.mirror.nodes.values():
                item.setSelected(item.name in selection)
        if self._is_framed:
            self.frame_all()
        self._show_states()
        self.viewport().update()

    def _show_states(self) -> None:
        graph = self.document.graph
        for name in graph.nodes:
            if isinstance(item := self.mirror.nodes.get(graph.identity(name)), Node):
                item.show_state(state_of(name, self.session))
