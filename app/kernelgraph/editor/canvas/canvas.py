"""Turns gestures on the canvas into edits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import QContextMenuEvent, QCursor, QDragMoveEvent, QDropEvent, QHelpEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QApplication, QMenu, QToolTip

from kernelgraph.editor import theme
from kernelgraph.editor.canvas import catalog, personal
from kernelgraph.editor.canvas.additions import Additions
from kernelgraph.editor.canvas.annotations import Annotation
from kernelgraph.editor.canvas.catalog import Entry
from kernelgraph.editor.canvas.items import NodeItem
from kernelgraph.editor.canvas.joins import Joins
from kernelgraph.editor.canvas.mirror import Mirror
from kernelgraph.editor.canvas.monitor import Monitor
from kernelgraph.editor.canvas.routes import Routes
from kernelgraph.editor.canvas.search import Search
from kernelgraph.editor.canvas.view import View
from kernelgraph.editor.canvas.wires import Port, Wire, in_order
from kernelgraph.editor.document import Document
from kernelgraph.editor.names import typed_name
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import menu_text, timer, tooltip
from kernelgraph.model.editing import edits, joining
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import annotations, arranging
from kernelgraph.model.layout.faces import DOT, HEADER, ROW, SPARE
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import CORE, NodeSpec
from kernelgraph.model.wiring import Socket, Wiring

_TO_FIRST_SOCKET = QPointF(0, HEADER + ROW / 2)
_HINT = "Press Tab, or double-click, to add a node.\nDrop a Warp script, a picture, a mesh or a table here to use it."


class Canvas(View):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__()
        self.document, self.session = document, session
        self.mirror = Mirror(self)
        self.monitor = Monitor(self.mirror, session)
        self.routes = Routes(self)
        self.additions, self.joins = Additions(document, self.mirror), Joins(self.monitor)
        self.menu, self.node_menu = QMenu(self), QMenu(self)
        self.library_menu = QMenu("Add from &Library", self)
        self.library_menu.aboutToShow.connect(self._fill_library_menu)
        self.finder = Search(self)
        self.finder.chosen.connect(lambda spec: self._take(spec))
        self._take: Callable[[NodeSpec], object] = self.add  # what becomes of the finder's choice
        self._menu_point = QPointF()
        self._place = ""  # the identity of the group on show
        self._cameras: dict[str, tuple[QPointF, float] | None] = {}  # as each group was left
        # Items must not be removed while they are handling an event, so the scene is brought up to date just after.
        self._updater = timer(self, self._update)
        document.opened.connect(self._reinitialize)
        document.flushing.connect(self._finish_renaming)
        document.entered.connect(self._show_group)
        document.changed.connect(lambda: self._updater.start())
        document.selected.connect(self._updater.start)
        self.connection_changed.connect(self.joins.relink)
        self.connection_sliced.connect(lambda pairs: self.joins.relink(pairs, []))
        self.moved_nodes.connect(self._move)
        self.node_name_changed.connect(self._rename)
        self.resized.connect(self._resize)
        self.typed.connect(self._retype)

    def search(self) -> None:
        """Opens the node search. A node that is added over a wire is inserted into it, if its types fit."""
        at, entries = self._pointer(), self._entries()
        wire = self.item_at(self.mapFromScene(at))
        target = wire.input_port.socket if isinstance(wire, Wire) else None

        def join(wiring: Wiring, name: str) -> Graph:
            fits = target and self.joins.can_insert(target, wiring, name)
            return self.joins.insert(target, wiring, name) if target and fits else wiring.graph

        corner = at - _TO_FIRST_SOCKET if target else at
        self._take = lambda spec: self._add(entries[spec.type], corner, join=join if target else None)
        self._offer([entry.spec for entry in entries.values()], at, "a node")

    def add(self, spec: NodeSpec) -> None:
        self._add(catalog.plain_entry(spec), self._pointer())

    def add_reroute(self) -> None:
        """Puts a dot at the mouse, in the wire that is there."""
        at = self._pointer()
        corner = at - QPointF(*DOT) / 2
        if isinstance(wire := self.item_at(self.mapFromScene(at)), Wire):
            target, place = wire.input_port.socket, (corner.x(), corner.y())
            self.document.edit("Add Reroute", lambda graph: joining.reroute(graph, target, place))
        else:
            self._add(catalog.plain_entry(CORE["reroute"]), corner)

    def link_group(self, file: Path | None) -> None:
        if file:
            self.additions.add_files([file], self._pointer(), as_groups=True)

    def rename(self) -> None:
        """Start typing the selected node's name, or the text of a note or a backdrop."""
        self._update()
        if name := self.document.node:
            item = self.mirror.nodes[self.document.graph.identity(name)]
            if self.is_far and isinstance(item, NodeItem):
                self.camera = item.sceneBoundingRect().center(), 1.0
            self.setFocus()
            item.start_typing()

    def select_all(self) -> None:
        self.document.select(self.document.graph.nodes)

    def delete(self) -> None:
        self.document.edit("Delete", lambda graph: joining.delete(self.document.wiring, self.document.selection))

    def dissolve(self) -> None:
        self.document.edit("Delete", lambda graph: joining.dissolve(self.document.wiring, self.document.selection))

    def cut(self) -> None:
        self.copy()
        self.delete()

    def copy(self) -> None:
        self._flush()
        self.additions.copy()

    def paste(self) -> None:
        self.additions.paste(self._pointer())

    def duplicate(self) -> None:
        self._flush()
        self.additions.duplicate()

    def arrange(self) -> None:
        """Lays out the selected nodes or, if fewer than two are selected, all of them."""
        self._flush()
        document = self.document
        names = document.selection if document.selection[1:] else document.graph.nodes
        self._is_framed |= len(names) == len(document.graph.nodes)
        document.edit("Lay Out", lambda graph: arranging.arrange(document.wiring, self.mirror.boxes, set(names)))

    def refusal(self, source: Socket, target: Socket) -> str | None:
        return joining.refusal(self.document.wiring, source, target)

    def apply_live_connection(self, event: Any) -> None:
        """Ends a wire's drag. A drop on a node picks a port, and a drop on empty canvas opens the search."""
        if not self.is_wiring:
            return
        self.mirror.invalidate()
        start, point = self._start_port, self.mapFromScene(event.scenePos())
        end = next((item for item in self.items(point) if isinstance(item, Port | NodeItem)), None)
        is_far = (point - self._origin_pos).manhattanLength() > QApplication.startDragDistance()
        is_loose = is_far and not (self._detached_port or self._LIVE_PIPE.shift_selected or self.document.read_only)
        ends = isinstance(end, Port) and start.port_type != end.port_type and in_order(start, end)
        if ends and (reason := self.refusal(*ends)):
            self.document.refused.emit(f"not linked: {reason}")
        super().apply_live_connection(event)
        if is_loose and isinstance(end, NodeItem) and end is not start.node:
            name = end.name
            self.document.edit(
                "Link", lambda _: self.joins.attach(start.socket, start.port_type, self.document.wiring, name)
            )
        elif is_loose and not end:
            self._offer_for(start, event.scenePos())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        was_wiring = self.is_wiring
        super().mousePressEvent(event)
        if not (was_wiring or self.is_wiring):
            self._report_selection()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        node = self.scene().mouseGrabberItem()
        if (
            isinstance(node, NodeItem)
            and self._node_positions.keys() == {node}
            and node.xy_pos != self._node_positions[node]
        ):
            self.joins.drag(node, self.mapToScene(event.position().toPoint()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        was_wiring = self.is_wiring
        super().mouseReleaseEvent(event)
        self.joins.end_drag()
        if not was_wiring:
            self._report_selection()
        self._updater.start()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        under = self.items(point := event.position().toPoint())
        item = self.node_at(point)
        if event.button() != Qt.MouseButton.LeftButton or self._typing_in() in under:
            super().mouseDoubleClickEvent(event)
        elif item and item.spec.is_group:
            self.document.enter(self.document.path(item.name))
        elif self.document.read_only:
            return
        elif item and (isinstance(item, Annotation) or self.is_far or self.mapToScene(point).y() < item.y() + HEADER):
            self.document.select([item.name])
            self.rename()
        elif isinstance(self.item_at(point), Wire):
            self.add_reroute()
        elif not item and not isinstance(self.item_at(point), Port):
            self.search()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.RMB_state = False
        node = self.node_at(event.pos())
        if node and node.name not in self.document.selection:
            self.document.select([node.name])
        self._menu_point = self.mapToScene(event.pos())
        (self.node_menu if node else self.menu).popup(event.globalPos())

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)  # a move would have the file manager delete the file
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    dragEnterEvent = dragMoveEvent

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self._is_framed = False
        self.setFocus()
        files = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        self.additions.add_files(files, self.mapToScene(event.position().toPoint()))

    def viewportEvent(self, event: QEvent) -> bool:
        """Builds each tooltip on demand, so that it is never out of date."""
        if not (isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip):
            return super().viewportEvent(event)
        QToolTip.showText(event.globalPos(), tooltip(self._tip(event.pos())), self)
        return True

    def cancel_wire(self) -> None:
        if self.is_wiring:
            super().cancel_wire()
            self.mirror.invalidate()
            self._updater.start()

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        if not self.mirror.nodes:
            painter.resetTransform()
            painter.setPen(theme.color("dim"))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, _HINT)

    def _pointer(self) -> QPointF:
        """Returns where new nodes go, at the mouse or else in the middle, and stops automatic framing."""
        self._flush()
        self._is_framed = False
        inside = self.rect().contains(self.mapFromGlobal(QCursor.pos())) or self.underMouse()
        return QPointF(self.mapToScene(self._previous_pos if inside else self.rect().center()))

    def _flush(self) -> None:
        """Applies typed text and updates the items, before an edit that uses their positions."""
        self.document.flush()
        self._update()

    def _tip(self, point: QPoint) -> str:
        item = self.item_at(point)
        if isinstance(item, Port | Wire):
            return self.monitor.port_tip(item if isinstance(item, Port) else item.output_port)
        return self.monitor.node_tip(item) if isinstance(item, NodeItem) else ""

    def _entries(self) -> dict[str, Entry]:
        return catalog.entries(self.document.library, personal.entries(self.document.library))

    def _add(self, entry: Entry, at: QPointF, **options: Any) -> None:
        self.setFocus()
        if self.additions.add(entry, at, **options) and entry.spec.kind.is_annotation:
            self.rename()

    def _offer(self, specs: list[NodeSpec], at: QPointF, what: str) -> None:
        self.finder.offer(specs, self.mapToGlobal(self.mapFromScene(at)), what)

    def _offer_for(self, port: Port, at: QPointF) -> None:
        """List the nodes that a wire from this port can end at."""
        wiring, entries, socket, side = self.document.wiring, self._entries(), port.socket, port.port_type
        if side == "out":
            kind = self.monitor.type_on(socket)
            specs, what = catalog.taking(entries.values(), wiring.library, kind), f"takes {kind}"
        else:
            specs = catalog.giving(entries.values(), wiring.library, wiring.specs[socket[0]], socket[1])
            what = f"gives {wiring.input_type(socket)}"
        if socket[1] == SPARE:
            specs = [spec for spec in specs if spec.kind is not Kind.KERNEL]
        options = {"join": partial(self.joins.attach_new, socket, side), "ends_there": side == "in"}
        self._take = lambda spec: self._add(entries[spec.type], at - _TO_FIRST_SOCKET, **options)
        self._offer(specs, at, "a node that fits" if what.endswith("any") else f"a node that {what}")

    def _fill_library_menu(self) -> None:
        for old in self.library_menu.findChildren(QMenu):
            old.deleteLater()
        self.library_menu.clear()
        entries = self._entries()
        for family, specs in catalog.families(entry.spec for entry in entries.values()).items():
            menu = self.library_menu.addMenu(menu_text(family))
            menu.setToolTipsVisible(True)
            for spec in specs:
                action = menu.addAction(menu_text(spec.title))
                action.triggered.connect(lambda _=False, entry=entries[spec.type]: self._add(entry, self._menu_point))
                action.setToolTip(tooltip("".join(catalog.paragraphs(spec.doc)[:1])))

    def _move(self, moved: dict[Any, object]) -> None:
        target = self.joins.opening and self.joins.opening.input_port.socket

        def move(graph: Graph) -> Graph:
            names = {graph.identity(name): name for name in graph.nodes}
            places = {names[item.id]: item.xy_pos for item in moved if item.id in names}
            graph = edits.move_nodes(graph, places)
            return self.joins.insert(target, self.document.wired(graph), *places) if target and places else graph

        self.mirror.invalidate()
        self.document.edit("Insert" if target else "Move", move)

    def _edit_node(
        self, label: str, identity: str, change: Callable[[Graph, str], Graph], gesture: object = None
    ) -> None:
        self.document.flush()  # which may rename it
        if name := self.document.graph.name_of(identity):
            self.document.edit(label, lambda graph: change(graph, name), gesture)

    def _rename(self, identity: str, new: str) -> None:
        self._edit_node("Rename", identity, lambda graph, name: edits.rename_node(graph, name, typed_name(new)))

    def _finish_renaming(self) -> None:
        if isinstance(getattr(text := self._typing_in(), "node", None), NodeItem):
            text.clearFocus()

    def _typing_in(self) -> Any:
        text = self.scene().focusItem()
        return text if text and text.textInteractionFlags() & Qt.TextInteractionFlag.TextEditable else None

    def _resize(self, item: Annotation) -> None:
        self.mirror.invalidate()
        self._edit_node("Resize", item.id, lambda graph, name: annotations.resize(graph, name, *item.size))

    def _retype(self, item: Annotation) -> None:
        text, gesture = item.text_item.toPlainText(), item.text_item.gesture
        self._edit_node("Typing", item.id, lambda graph, name: edits.set_keys(graph, name, text=text), gesture)

    def _report_selection(self) -> None:
        self.document.select(item.name for item in self.selected_nodes())

    def _reinitialize(self) -> None:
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
        was_empty, was_invalid = not self.mirror.nodes, not self.mirror.has_wires
        has_moved = self.mirror.update(self.document.wiring, is_editable=not self.document.read_only)
        if not self.LMB_state:
            self._show_selection()
        if self._is_framed and has_moved:
            self.frame_all()
        if has_moved or was_invalid:
            self.routes.restart()
        if was_empty or not self.mirror.nodes:
            self.viewport().update()  # for the hint
        self.monitor.schedule()

    def _show_selection(self) -> None:
        wanted = {self.mirror.nodes[self.document.graph.identity(name)] for name in self.document.selection}
        shown = set(self.selected_nodes())
        if wanted.isdisjoint(shown) and 0 < len(wanted) < len(self.mirror.nodes) and not self._is_framed:
            self.bring_into_view(wanted)
        for item in wanted ^ shown:
            item.setSelected(item in wanted)
