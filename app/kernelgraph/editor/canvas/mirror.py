"""Keeping the scene's items the same as the document's nodes and links."""

from dataclasses import replace
from typing import Any

from PySide6.QtWidgets import QGraphicsItem

from kernelgraph.editor import theme
from kernelgraph.editor.canvas.annotations import Annotation, Backdrop, Note
from kernelgraph.editor.canvas.items import Node
from kernelgraph.editor.canvas.view import View
from kernelgraph.model import layout
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import ANY, can_link
from kernelgraph.model.wiring import Socket, Wiring

_ITEMS: dict[str, type[Node | Annotation]] = {"note": Note, "backdrop": Backdrop}


def socket(port: Any) -> Socket:
    return port.node.name, port.name


class Mirror:
    def __init__(self, view: View) -> None:
        self.view = view
        self.nodes: dict[str, Node | Annotation] = {}  # by identity
        self._laid_out: dict[str, tuple[float, float]] = {}  # kept, so that a new link moves nothing

    def clear(self) -> None:
        for identity in list(self.nodes):
            self._remove(identity)
        self._laid_out.clear()

    def update(self, wiring: Wiring, is_editable: bool) -> None:
        graph = wiring.graph
        wanted = {graph.identity(name): (name, spec) for name, spec in _shown_specs(wiring).items()}
        for identity, item in list(self.nodes.items()):
            if identity not in wanted or not item.stands_for(*wanted[identity]):
                self._remove(identity)
        positions = layout.positions(wiring)
        for identity, (name, spec) in wanted.items():
            if identity not in self.nodes:
                self.nodes[identity] = _ITEMS.get(spec.type, Node)(identity, name, spec)
                self.view.add_node(self.nodes[identity])
            self.nodes[identity].show_node(graph.nodes[name])
            self.nodes[identity].setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsMovable, is_editable)
            position = graph.nodes[name].get("position") or self._laid_out.setdefault(identity, positions[name])
            if self.nodes[identity].xy_pos != list(position) and not self.view.LMB_state:
                self.nodes[identity].xy_pos = position
        if not self.view.is_wiring:
            self._update_wires(wiring)

    def _update_wires(self, wiring: Wiring) -> None:
        links = {(source, (name, port)) for name, port, source in _links(wiring)}
        wires = {}
        for wire in self.view.all_pipes():
            link = socket(wire.output_port), socket(wire.input_port)
            if link in links and link not in wires:
                wires[link] = wire
            else:
                wire.delete()
        for source, target in links:
            ends = (
                self.nodes[wiring.graph.identity(n)].sockets[side][p]
                for side, (n, p) in (("out", source), ("in", target))
            )
            wire = wires.get((source, target)) or self.view.establish_connection(*ends)
            type = wiring.output_type(source)
            color = theme.type_color(type) if can_link(type, wiring.input_type(target)) else theme.color("error")
            wire.restyle(color, wiring.is_delayed(*target))

    def _remove(self, identity: str) -> None:
        self.view.cancel_wire()
        self.nodes.pop(identity).delete()


def _links(wiring: Wiring) -> list[tuple[str, str, Socket]]:
    """Those that can be drawn: a file may link a note, which has no ports."""
    links = ((name, port, source) for name, links in wiring.links.items() for port, source in links.items())
    return [link for link in links if wiring.specs[link[0]].type not in _ITEMS]


def _shown_specs(wiring: Wiring) -> dict[str, NodeSpec]:
    """With a port for each end of every link, so that a node of an unknown type keeps its wires."""
    ends: dict[str, tuple[dict[str, PortSpec], dict[str, PortSpec]]] = {
        # An Input node's own input is only its default value.
        name: ({} if spec.type == "input" else dict(spec.inputs), dict(spec.outputs))
        for name, spec in wiring.specs.items()
    }
    for name, port, (source, output) in _links(wiring):
        ends[name][0].setdefault(port, PortSpec(ANY))
        ends[source][1].setdefault(output, PortSpec(ANY))
    return {name: replace(spec, inputs=ends[name][0], outputs=ends[name][1]) for name, spec in wiring.specs.items()}
