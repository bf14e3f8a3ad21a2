"""A graph drawn as SVG, with the editor's layout and colours. None of its code is executed."""

import re
import textwrap
from typing import Any
from xml.etree import ElementTree

from kernelgraph.model import curves
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import annotations, arranging
from kernelgraph.model.layout.boxes import Box, bounds
from kernelgraph.model.layout.faces import FOOTER, HEADER, MARGIN, ROW, Face, faces, wires
from kernelgraph.model.layout.palette import COLORS, header_color, type_color
from kernelgraph.model.layout.routing import Router
from kernelgraph.model.library import installed
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import EXPRESSION
from kernelgraph.model.types import can_link
from kernelgraph.model.wiring import Socket, Wiring

_MOST_NODES = 1000  # more could not be read, and would add megabytes to a notebook
_MOST_ROUTED = 200  # nodes. With more, leading every wire round them could take seconds.
_BORDER = 40  # room for the wires that run backwards
_LETTER, _LINE = 6.5, 16  # about the width of a letter, and the height of a line
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def svg(graph: Graph) -> str | None:
    """The outermost nodes and their links, or None if there are none or too many."""
    return _Diagram(Wiring(graph, installed())).drawn() if 0 < len(graph.nodes) <= _MOST_NODES else None


class _Diagram:
    def __init__(self, wiring: Wiring) -> None:
        self.wiring, self.faces, self.boxes = wiring, faces(wiring), arranging.boxes(wiring)
        self.root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        self.lines: dict[str, list[str]] = {}  # of the notes and backdrops
        for name, box in self.boxes.items():
            if wiring.specs[name].kind.is_annotation:
                paragraphs = annotations.text(wiring.graph.nodes[name]).splitlines()
                room = int((box.width - MARGIN) / _LETTER)
                self.lines[name] = lines = [line for text in paragraphs for line in textwrap.wrap(text, room) or [""]]
                height = max(box.height, MARGIN + _LINE * len(lines))
            elif self.faces[name].is_dot:
                continue
            else:  # it has no thumbnail
                height = HEADER + ROW * max(len(self.faces[name].inputs), len(self.faces[name].outputs)) + FOOTER
            self.boxes[name] = box._replace(height=height)
        self.router = Router(arranging.solid(wiring.graph, self.boxes) if len(self.boxes) <= _MOST_ROUTED else ())

    def drawn(self) -> str:
        x, y, width, height = bounds(self.boxes.values())
        whole = Box(x - _BORDER, y - _BORDER / 2, width + 2 * _BORDER, height + _BORDER)
        self.root.attrib |= _attributes(width=whole.width, height=whole.height, viewBox=" ".join(map(str, whole)))
        self.root.attrib |= _attributes(font_family="sans-serif", font_size=12, style="max-width: 100%; height: auto")
        self._rectangle(whole, COLORS["canvas"])
        for name in sorted(self.lines, key=lambda name: -self.boxes[name].width * self.boxes[name].height):
            self._annotation(name)
        for target, source in wires(self.wiring).items():
            self._wire(source, target)
        for name, face in self.faces.items():
            if face.is_dot:
                self._dot(face)
            elif name not in self.lines:
                self._node(face)
        return ElementTree.tostring(self.root, encoding="unicode")

    def _annotation(self, name: str) -> None:
        box, is_note = self.boxes[name], self.wiring.specs[name].kind is Kind.NOTE
        if is_note:
            self._rectangle(box, COLORS["note"], stroke=COLORS["note_line"])
        else:
            tint = annotations.color(self.wiring.graph.nodes[name])
            self._rectangle(box, tint, fill_opacity=0.15, stroke=tint)
        for number, line in enumerate(self.lines[name]):
            self._text(line, box.x + 8, box.y + 14 + _LINE * number, "note_text" if is_note else "text")

    def _wire(self, source: Socket, target: Socket) -> None:
        top = min(self.boxes[source[0]].y, self.boxes[target[0]].y)
        curve = self.router.route(self._socket(source, "out"), self._socket(target, "in"), top)
        start, *others = (f"{x:.1f} {y:.1f}" for x, y in curve)
        path = f"M{start} C{' '.join(others)}"
        kind = self.wiring.output_type(source)
        color = type_color(kind) if can_link(kind, self.wiring.input_type(target)) else COLORS["error"]
        dashes = "8 4" if self.wiring.is_delayed(*target) else "none"
        self._add("path", d=path, fill="none", stroke=color, stroke_width=2, stroke_dasharray=dashes)

    def _dot(self, face: Face) -> None:
        box, color = self.boxes[face.name], type_color(face.outputs["value"].known)
        self._rectangle(box._replace(y=box.y + box.height / 2 - 1, height=2), color, rx=0)
        self._add("circle", cx=box.x + box.width / 2, cy=box.y + box.height / 2, r=6, fill=color)

    def _node(self, face: Face) -> None:
        name, box, spec = face.name, self.boxes[face.name], self.wiring.specs[face.name]
        is_broken, room = name in self.wiring.problems, box.width - 2 * MARGIN
        tint = COLORS["line"] if name in self.wiring.passes else header_color("group" if spec.is_group else spec.type)
        self._rectangle(box, COLORS["error_ground" if is_broken else "raised"])
        self._rectangle(box._replace(height=HEADER), tint)
        self._rectangle(box, "none", stroke=COLORS["error" if is_broken else "line"])
        title = _shortened(name, room)
        self._text(title, box.x + box.width / 2, box.y + HEADER / 2, "text", text_anchor="middle", font_weight=600)
        for side, ports, inwards, anchor in (("in", face.inputs, 1, "start"), ("out", face.outputs, -1, "end")):
            for port, declared in ports.items():
                x, y = self._socket((name, port), side)
                color = type_color(declared.inferred or declared.type)
                self._rectangle(Box(x - 5, y - 5, 10, 10), color, rx=2 if declared.known.rank else 5)
                self._text(_shortened(port, room), x + inwards * MARGIN, y, "text", text_anchor=anchor)
        caption = _shortened(spec.title if is_broken else self._caption(name), room)
        self._text(caption, box.x + MARGIN, box.bottom - FOOTER / 2, "error_text" if is_broken else "dim", font_size=11)

    def _caption(self, name: str) -> str:
        node, spec = self.wiring.graph.nodes[name], self.wiring.specs[name]
        if name in self.wiring.passes:
            return "bypassed"
        if spec.kind is Kind.INPUT:
            return curves.summary(node, "value") or str(node.input_values.get("value", spec.inputs["value"].type))
        return " ".join(node["formula"].split()) if spec.type == EXPRESSION else spec.title

    def _socket(self, socket: Socket, side: str) -> tuple[float, float]:
        box = self.boxes[socket[0]]
        return box.x if side == "in" else box.right, box.y + self.faces[socket[0]].level(side, socket[1])

    def _rectangle(self, box: Box, fill: str, rx: int = 6, **style: Any) -> None:
        self._add("rect", **box._asdict(), fill=fill, rx=rx, **style)

    def _text(self, text: str, x: float, middle: float, color: str, **style: Any) -> None:
        self._add("text", x=x, y=middle + 4, fill=COLORS[color], **style).text = _NOT_XML.sub(" ", text)

    def _add(self, tag: str, **attributes: Any) -> ElementTree.Element:
        return ElementTree.SubElement(self.root, tag, _attributes(**attributes))


def _attributes(**attributes: Any) -> dict[str, str]:
    return {name.replace("_", "-"): str(value) for name, value in attributes.items()}


def _shortened(text: str, width: float) -> str:
    most = int(width / _LETTER)
    return text if len(text) <= most else f"{text[: most - 1]}…"
