"""Gestures on the canvas, turned into edits."""

import re
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QContextMenuEvent, QCursor, QMouseEvent, QPainter
from PySide6.QtWidgets import QApplication, QMenu

from kernelgraph.editor import operations, storage, theme
from kernelgraph.editor.canvas import catalog
from kernelgraph.editor.canvas.annotations import Annotation, Backdrop
from kernelgraph.editor.canvas.items import Node
from kernelgraph.editor.canvas.mirror import Mirror, socket
from kernelgraph.editor.canvas.search import Search
from kernelgraph.editor.canvas.view import View, in_order
from kernelgraph.editor.document import Document
from kernelgraph.editor.session import Session
from kernelgraph.editor.status import state_of
from kernelgraph.editor.widgets import tooltip
from kernelgraph.model import annotations, attributes, edits, grouping
from kernelgraph.model.disk import normalised
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, loads
from kernelgraph.model.layout import positions
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import ANNOTATIONS, EXPRESSION, NodeSpec
from kernelgraph.model.wiring import Socket, Wiring

_STARTERS: dict[str, Table] = {
    "kernel": attributes.STARTER,
    "python": attributes.PYTHON_STARTER,
    "group": grouping.STARTER,
    "input": {"data": "float", "values": {"value": 0.0}},
    EXPRESSION: {"formula": "a + b"},
    "note": {"text": "Note"},
    "backdrop": {"text": "Backdrop"},
}
_BACKDROP_MARGINS = (-30, -56, 30, 26)


class Canvas(View):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__()
        self.document, self.session = document, session
        self.mirror = Mirror(self)
        self.menu, self.node_menu = QMenu(self), QMenu(self)
        self.library_menu = QMenu("Add from &Library", self)
        self.library_menu.aboutToShow.connect(self._fill_library_menu)
        self.finder = Search(self)
        self._drop_point = QPointF()
        self.finder.chosen.connect(self._drop)
        self._place = ""  # the identity of the group on show
        self._cameras: dict[str, tuple[QPointF, float] | None] = {}  # as each group was left
        # Items must not be removed while they are handling an event, so the scene is brought up to date just after.
        self._updater = QTimer(self, singleShot=True, interval=0)
        self._updater.timeout.connect(self._update)
        document.opened.connect(self._start_afresh)
        document.flushing.connect(self._finish_renaming)
        document.entered.connect(self._show_group)
        document.changed.connect(self._updater.start)
        document.selected.connect(self._updater.start)
        session.updated.connect(self._show_states)
        self.connection_changed.connect(self._relink)
        self.connection_sliced.connect(lambda pairs: self._relink(pairs, []))
        self.moved_nodes.connect(self._move)
        self.node_name_changed.connect(self._rename)
        self.resized.connect(self._resize)
        self.typed.connect(self._retype)

    def search(self) -> None:
        self._drop_point = self._pointer()
        self.finder.offer(self.document.library, self.mapToGlobal(self.mapFromScene(self._drop_point)))

    def add(self, spec: NodeSpec, at: QPointF | None = None) -> None:
        """A backdrop goes round the selected nodes."""
        node = {"type": spec.type, "position": self._vacant(self._pointer() if at is None else at)}
        if spec.type == "backdrop" and self.selected_nodes():
            area = reduce(QRectF.united, (item.sceneBoundingRect() for item in self.selected_nodes()))
            left, top, width, height = map(round, area.adjusted(*_BACKDROP_MARGINS).getRect())
            node |= {"position": [left, top], "size": [width, height]}
        name = edits.free_name(spec.type.rpartition(".")[2], self.document.graph.nodes)
        node |= _STARTERS.get(spec.type, {})
        self.setFocus()
        if self.document.edit(f"Add {spec.title}", lambda graph: edits.add_node(graph, name, node)):
            self.document.select([name])
            if spec.type in ANNOTATIONS:
                self.rename()

    def link_group(self, file: Path | None) -> None:
        if not file:
            return
        document, node = self.document, {"type": "group", "position": self._vacant(self._pointer())}
        name = edits.free_name(re.sub(r"\W|^(?=\d)", "_", file.stem, flags=re.ASCII), document.graph.nodes)

        def link(graph: Graph) -> Graph:
            operations.vet_group(document, file)
            return edits.add_node(graph, name, node | {"file": graph.relative(file)})

        if document.edit("Link Group", link):
            document.select([name])

    def rename(self) -> None:
        """Start typing the selected node's name, or the text of a note or a backdrop."""
        self._update()
        if name := self.document.node:
            item = self.mirror.nodes[self.document.graph.identity(name)]
            if self.is_far and isinstance(item, Node):
                self.camera = item.text_item.sceneBoundingRect().center(), 1.0
            self.setFocus()
            item.start_typing()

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
        self._update()
        placed = edits.move_nodes(document.graph, {item.name: item.xy_pos for item in self.mirror.nodes.values()})
        try:
            placed = grouping.with_code_inlined(placed) if document.read_only else placed
        except Error as error:
            document.refused.emit(str(error))
            return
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
        shift = QPointF(*self._vacant(self._pointer())) - QPointF(*map(min, zip(*places.values(), strict=True)))
        part = edits.move_nodes(part, {name: (x + shift.x(), y + shift.y()) for name, (x, y) in places.items()})
        document.flushing.emit()
        document.trusted &= storage.is_trusted(text, None)  # code from anywhere else must be approved first
        if document.edit("Paste", lambda graph: edits.paste_nodes(graph, part, document.library)):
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
        under = self.items(point := event.position().toPoint())
        item = self.node_at(point)
        if event.button() != Qt.MouseButton.LeftButton or self._typing_in() in under:
            super().mouseDoubleClickEvent(event)
        elif item and item.spec.is_group:
            self.document.enter(self.document.path(item.name))
        elif self.document.read_only:
            return
        elif item and (isinstance(item, Annotation) or self.is_far or item.text_item in under):
            self.document.select([item.name])
            self.rename()
        elif not under:
            self.search()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.RMB_state = False
        node = self.node_at(event.pos())
        if node and node.name not in self.document.selection:
            self.document.select([node.name])
        self._drop_point = self.mapToScene(event.pos())
        (self.node_menu if node else self.menu).popup(event.globalPos())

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

    def _vacant(self, point: QPointF) -> list[int]:
        """The first place from `point` rightwards where a new node would hide no other."""
        taken = [item.sceneBoundingRect() for item in self.mirror.nodes.values() if not isinstance(item, Backdrop)]
        while blocking := [rect for rect in taken if rect.intersects(QRectF(point.x(), point.y(), 160, 70))]:
            point = QPointF(blocking[0].right() + 50, point.y())
        return [round(point.x()), round(point.y())]

    def _drop(self, spec: NodeSpec) -> None:
        self.add(spec, self._drop_point)

    def _fill_library_menu(self) -> None:
        for old in self.library_menu.findChildren(QMenu):
            old.deleteLater()
        self.library_menu.clear()
        for family, specs in catalog.families(self.document.library).items():
            menu = self.library_menu.addMenu(family)
            menu.setToolTipsVisible(True)
            for spec in specs:
                action = menu.addAction(spec.title)
                action.triggered.connect(partial(self._drop, spec))
                action.setToolTip(tooltip("".join(catalog.paragraphs(spec.doc)[:1])))

    def _relink(self, removed: list[Any], added: list[Any]) -> None:
        links: dict[Socket, Socket | None] = {socket(in_order(*pair)[1]): None for pair in removed}
        links |= {socket(target): socket(source) for source, target in (in_order(*pair) for pair in added)}

        def relink(graph: Graph) -> Graph:
            for target, source in links.items():
                graph = edits.set_link(graph, target, source)
            return graph

        self.document.edit("Link" if added else "Unlink", relink)

    def _move(self, moved: dict[Any, object]) -> None:
        def move(graph: Graph) -> Graph:
            names = {graph.identity(name): name for name in graph.nodes}
            return edits.move_nodes(graph, {names[item.id]: item.xy_pos for item in moved if item.id in names})

        self.document.edit("Move", move)

    def _edit_node(
        self, label: str, identity: str, change: Callable[[Graph, str], Graph], gesture: object = None
    ) -> None:
        self.document.flushing.emit()  # which may rename it
        if name := self.document.graph.name_of(identity):
            self.document.edit(label, lambda graph: change(graph, name), gesture)

    def _rename(self, identity: str, new: str) -> None:
        self._edit_node("Rename", identity, lambda graph, name: edits.rename_node(graph, name, new))

    def _finish_renaming(self) -> None:
        if isinstance(getattr(text := self._typing_in(), "node", None), Node):
            text.clearFocus()

    def _typing_in(self) -> Any:
        """A node's name has the focus after any click on it, but is typed in only after a double-click."""
        text = self.scene().focusItem()
        return text if text and text.textInteractionFlags() & Qt.TextInteractionFlag.TextEditable else None

    def _resize(self, item: Annotation) -> None:
        self._edit_node("Resize", item.id, lambda graph, name: annotations.resize(graph, name, *item.size))

    def _retype(self, item: Annotation) -> None:
        text, gesture = item.text_item.toPlainText(), item.text_item.gesture
        self._edit_node("Typing", item.id, lambda graph, name: edits.set_keys(graph, name, text=text), gesture)

    def _report_selection(self) -> None:
        self.document.select(item.name for item in self.selected_nodes())

    def _start_afresh(self) -> None:
        self.mirror.clear()
        self._cameras.clear()
        self._place, self.camera = "", None

    def _show_group(self) -> None:
        self._cameras[self._place], self._place = self.camera, self.document.place
        self.mirror.clear()
        self.camera = self._cameras.get(self._place)
        self.setFocus()  # or the next keys would go into the code of whichever node is shown now
        self._update()

    def _update(self) -> None:
        self.mirror.update(self.document.wiring, is_editable=not self.document.read_only)
        if not self.LMB_state:
            selection = set(self.document.selection)
            for item in self.mirror.nodes.values():
                if selection == {item.name} and not item.isSelected() and not self._is_framed:
                    self.bring_into_view(item)
                item.setSelected(item.name in selection)
        if self._is_framed:
            self.frame_all()
        self._show_states()
        self.viewport().update()

    def _show_states(self) -> None:
        graph = self.document.graph
        for name in graph.nodes:
            if isinstance(item := self.mirror.nodes.get(graph.identity(name)), Node):
                item.show_state(state_of(self.document.path(name), self.session))
