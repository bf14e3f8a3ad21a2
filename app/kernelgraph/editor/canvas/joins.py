"""Turns wires and nodes that are dropped on each other into edits."""

from PySide6.QtCore import QPointF

from kernelgraph.editor.canvas.items import NodeItem
from kernelgraph.editor.canvas.monitor import Monitor
from kernelgraph.editor.canvas.wires import Port, Wire, in_order
from kernelgraph.model.editing import conversions, edits, joining
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import arranging
from kernelgraph.model.layout.faces import SPARE
from kernelgraph.model.node import Kind
from kernelgraph.model.wiring import Socket, Wiring


class Joins:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.mirror, self.document = monitor, monitor.mirror, monitor.document
        self.opening: Wire | None = None  # the wire that the dragged node would go into
        self._fits: dict[Socket, bool] = {}  # of the wires that it has been over

    def relink(self, removed: list[tuple[Port, Port]], added: list[tuple[Port, Port]]) -> None:
        gone, new = ([in_order(*pair) for pair in pairs] for pairs in (removed, added))

        def change(graph: Graph) -> Graph:
            for _, target in gone:
                if target not in (end for _, end in new):
                    graph = edits.set_link(graph, target, None)
            for source, target in new:
                graph = joining.link(self.document.wired(graph), source, target, self.monitor.type_on(source))
            return graph

        self.document.edit("Link" if added else "Unlink", change)

    def attach(self, socket: Socket, side: str, wiring: Wiring, name: str) -> Graph:
        """Link a wire's loose end to whichever port of a node suits it."""
        if side == "out":
            return joining.feed(wiring, socket, name, self.monitor.type_on(socket))
        return joining.draw(wiring, name, socket)

    def attach_new(self, socket: Socket, side: str, wiring: Wiring, name: str) -> Graph:
        """Links a node that was just added. An Input node copies the type, limits and value of the port it feeds."""
        node = wiring.graph.nodes[name]
        if node.kind is Kind.INPUT and socket[1] in wiring.specs[socket[0]].inputs and socket[1] != SPARE:
            made = conversions.parameter_for(wiring, *socket) | {"position": node["position"]}
            graph = edits.set_keys(wiring.graph, name, **{"values": None} | made)
            return edits.set_link(edits.set_value(graph, *socket, None), socket, (name, "value"))
        return self.attach(socket, side, wiring, name)

    def insert(self, target: Socket, wiring: Wiring, name: str) -> Graph:
        source = wiring.links[target[0]][target[1]]
        graph = joining.insert(wiring, name, target, self.monitor.type_on(source))
        return arranging.make_room(graph, self.mirror.boxes_in(self.document.wired(graph)), name, source[0], target[0])

    def can_insert(self, target: Socket, wiring: Wiring, name: str) -> bool:
        try:
            joining.insert(wiring, name, target, self.monitor.type_on(wiring.links[target[0]][target[1]]))
        except Error:
            return False
        return True

    def drag(self, node: NodeItem, point: QPointF) -> None:
        """Highlights the nearest wire that the dragged node, if it has no wires, could be inserted into."""

        def fits(wire: Wire) -> bool:
            if (target := wire.input_port.socket) not in self._fits:
                self._fits[target] = self.can_insert(target, self.document.wiring, node.name)
            return self._fits[target]

        self._open(None if node.wires else next(filter(fits, self.mirror.view.wires_under(node, point)), None))

    def end_drag(self) -> None:
        self._open(None)
        self._fits.clear()

    def _open(self, wire: Wire | None) -> None:
        if wire is not self.opening:
            for each in filter(None, (self.opening, wire)):
                each.open(each is wire)
            self.opening = wire
