"""What each node shows on the canvas, and how large that makes it.

Sizes are worked out without fonts or results, so a layout is the same on every machine and before anything has run.
"""

from dataclasses import dataclass
from functools import cached_property

from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import ANY
from kernelgraph.model.wiring import Socket, Wiring

SPARE = "+"  # the socket that makes a port for whichever wire is dropped on it
HEADER, ROW, FOOTER, MARGIN = 26, 22, 22, 12
PICTURE = (96, 80)
DOT = (40, 20)  # a reroute, with the wire on each side that its sockets take up
_LETTER, _BOLD_LETTER = 7.5, 8.5  # generous widths
_NARROWEST, _LONGEST_NAME = 160, 32
_UNKNOWN = PortSpec(ANY)


@dataclass(frozen=True)
class Face:
    name: str
    inputs: dict[str, PortSpec]
    outputs: dict[str, PortSpec]
    has_picture: bool
    spares: tuple[str, ...]  # the sides, "in" and "out", that end in a spare socket
    is_dot: bool

    def sockets(self, side: str) -> list[str]:
        return [*(self.inputs if side == "in" else self.outputs), *[SPARE] * (side in self.spares)]

    def level(self, side: str, port: str) -> int:
        """The y offset of a socket from the top of its node."""
        return DOT[1] // 2 if self.is_dot else HEADER + ROW * self._rows[side, port] + ROW // 2

    @cached_property
    def _rows(self) -> dict[tuple[str, str], int]:
        return {(side, port): row for side in ("in", "out") for row, port in enumerate(self.sockets(side))}

    @cached_property
    def indent(self) -> int:
        """The picture's x offset. It is under the outputs, and to the right of the inputs that reach down that far."""
        beside = list(self.inputs)[len(self.outputs) :]
        return MARGIN + (_widest(beside) + 6 if beside else 0)

    @cached_property
    def size(self) -> tuple[int, int]:
        if self.is_dot:
            return DOT
        across = 3 * MARGIN + _widest(list(self.inputs)) + _widest(list(self.outputs))
        picture = self.has_picture * (self.indent + PICTURE[0] + MARGIN)
        body = max(ROW * len(self.inputs), ROW * len(self.outputs) + self.has_picture * (PICTURE[1] + 2))
        return max(_NARROWEST, across, picture, 2 * MARGIN + _widest([self.name], _BOLD_LETTER)), HEADER + body + FOOTER


def _widest(names: list[str], letter: float = _LETTER) -> int:
    return round(letter * min(max(map(len, names), default=0), _LONGEST_NAME))


def spares(node: Node, spec: NodeSpec) -> tuple[str, ...]:
    if spec.signature and node.code_file is not None:
        return ()  # its ports are those of a file, which is never rewritten
    return ("in", "out") if node.kind.has_code else ("in",) if node.is_embedded_group else ()


def wires(wiring: Wiring) -> dict[Socket, Socket]:
    """The source of each link that can be drawn: a file may link a note, which has no ports."""
    return {
        (name, port): source
        for name, links in wiring.links.items()
        for port, source in links.items()
        if not wiring.specs[name].kind.is_annotation
    }


def faces(wiring: Wiring) -> dict[str, Face]:
    """Each node's face. Every end of a link gets a port, so that a node of an unknown type keeps its wires."""
    specs, links = wiring.specs, wires(wiring)
    # An Input node's own input is only its default value.
    inputs = {name: {} if spec.kind is Kind.INPUT else dict(spec.inputs) for name, spec in specs.items()}
    outputs = {name: dict(spec.outputs) for name, spec in specs.items()}
    for (name, port), (source, output) in links.items():
        inputs[name].setdefault(port, _UNKNOWN)
        outputs[source].setdefault(output, _UNKNOWN)

    def has_picture(name: str) -> bool:
        given = links.get((name, "value")) if specs[name].kind is Kind.OUTPUT else None
        types = [wiring.output_type(given)] if given else [port.known for port in specs[name].outputs.values()]
        return any(type.rank or type.is_bundle or type.name == "any" for type in types)

    def face(name: str, node: Node) -> Face:
        is_dot = node.kind is Kind.REROUTE and name not in wiring.problems  # a dot has no room to tell of a fault
        shows = has_picture(name) and not is_dot
        return Face(name, inputs[name], outputs[name], shows, spares(node, specs[name]), is_dot)

    return {name: face(name, node) for name, node in wiring.graph.nodes.items()}
