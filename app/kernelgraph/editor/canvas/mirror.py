"""Keeps the scene's items in step with the document's nodes and links."""

from PySide6.QtWidgets import QGraphicsItem

from kernelgraph.editor import theme
from kernelgraph.editor.canvas.annotations import Annotation, Backdrop, Note
from kernelgraph.editor.canvas.items import NodeItem
from kernelgraph.editor.canvas.view import View
from kernelgraph.model.layout import arranging, faces
from kernelgraph.model.layout.boxes import Box
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.types import can_link
from kernelgraph.model.wiring import Wiring

_ITEMS: dict[Kind, type[NodeItem | Annotation]] = {Kind.NOTE: Note, Kind.BACKDROP: Backdrop}


class Mirror:
    """Updates only the items whose node tables are new objects, since an edit shares the unchanged ones."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.nodes: dict[str, NodeItem | Annotation] = {}  # by identity
        self._laid_out: dict[str, tuple[float, float]] = {}  # kept, so that a new link moves nothing
        self._tables: dict[str, Node] = {}  # as the items show them
        self._wiring: Wiring | None = None
        self.has_wires = False  # as the graph has them

    @property
    def boxes(self) -> dict[str, Box]:
        return {item.name: Box(item.x(), item.y(), *item.size) for item in self.nodes.values()}

    def boxes_in(self, wiring: Wiring) -> dict[str, Box]:
        """Returns the boxes that the nodes would have in an edited graph."""
        graph, places = wiring.graph, arranging.boxes(wiring)
        for name, node in graph.nodes.items():
            if not node.position and (kept := self._laid_out.get(graph.identity(name))):
                places[name] = places[name]._replace(x=kept[0], y=kept[1])
        return places

    def clear(self) -> None:
        for identity in list(self.nodes):
            self._remove(identity)
        self._wiring = None
        self._laid_out.clear()

    def invalidate(self) -> None:
        """Makes the next update check every item, since a gesture can move items or remove wires with no edit."""
        self._tables.clear()
        self.has_wires = False

    def update(self, wiring: Wiring, is_editable: bool) -> bool:
        """Updates the items, and returns whether any may have moved or changed size."""
        graph, before, self._wiring = wiring.graph, self._wiring, wiring
        if before and before.library is not wiring.library:  # nodes of unknown types had other sizes
            self._laid_out.clear()
            self._tables.clear()
        new: list[NodeItem | Annotation] = []
        if has_moved := not before or before.specs is not wiring.specs:
            new, self.has_wires = self._update_faces(wiring), False
        positions: dict[str, tuple[float, float]] = {}
        for name, node in graph.nodes.items():
            if self._tables.get(identity := graph.identity(name)) is node:
                continue
            item = self.nodes[identity]
            item.show_node(node)
            item.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsMovable, is_editable)
            if not node.position and identity not in self._laid_out:
                positions = positions or arranging.positions(wiring)
                self._laid_out[identity] = positions[name]
            if self.view.LMB_state and item.scene():
                continue
            if item.xy_pos != list(position := node.position or self._laid_out[identity]):
                item.xy_pos, has_moved = position, True
            self._tables[identity] = node
        for item in new:  # only now, since moving an item costs more the more there are in its scene
            self.view.scene().addItem(item)
        if not (self.has_wires or self.view.is_wiring):
            self._update_wires(wiring)
        return has_moved

    def _update_faces(self, wiring: Wiring) -> list[NodeItem | Annotation]:
        """Updates, removes and creates items to match the nodes, and returns the new ones."""
        wanted = {wiring.graph.identity(name): (face, wiring.specs[name]) for name, face in faces.faces(wiring).items()}
        for identity, item in list(self.nodes.items()):
            if identity not in wanted or not item.matches(*wanted[identity]):
                self._remove(identity)
            elif (item.face, item.spec) != wanted[identity]:
                item.show_face(*wanted[identity])
        new = {
            identity: _ITEMS.get(spec.kind, NodeItem)(identity, face, spec)
            for identity, (face, spec) in wanted.items()
            if identity not in self.nodes
        }
        self.nodes |= new
        return list(new.values())

    def _update_wires(self, wiring: Wiring) -> None:
        links, self.has_wires = faces.wires(wiring), True
        sockets = {item.name: item.sockets for item in self.nodes.values() if isinstance(item, NodeItem)}
        for name, sides in sockets.items():
            for port, end in sides["in"].items():
                source = links.get(target := (name, port))
                start = source and sockets[source[0]]["out"][source[1]]
                for number, wire in enumerate(list(end.connected_pipes)):
                    if number or wire.output_port is not start:
                        wire.delete()
                if source:
                    wire = next(iter(end.connected_pipes), None) or self.view.establish_connection(start, end)
                    kind = wiring.output_type(source)
                    color = (
                        theme.type_color(kind) if can_link(kind, wiring.input_type(target)) else theme.color("error")
                    )
                    wire.restyle(color, wiring.is_delayed(*target))

    def _remove(self, identity: str) -> None:
        self.view.cancel_wire()
        self._tables.pop(identity, None)
        self.nodes.pop(identity).delete()
