"""Positions for nodes that have none."""

from collections import defaultdict

from kernelgraph.model import annotations
from kernelgraph.model.specs import ANNOTATIONS
from kernelgraph.model.wiring import Wiring

COLUMN_WIDTH = 260
ROW_HEIGHT = 90  # of a node with one port
_PORT_HEIGHT = 23
_NODE_MARGIN = 85


def positions(wiring: Wiring) -> dict[str, tuple[float, float]]:
    """Where every node goes. Those without a position stand in columns by their depth, below all the others."""
    placed = {name: tuple(node["position"]) for name, node in wiring.graph.nodes.items() if "position" in node}
    left = min((x for x, _ in placed.values()), default=0)
    top = max((y + _height(wiring, name) for name, (_, y) in placed.items()), default=0)
    columns: dict[str, int] = {}
    bottoms: dict[int, float] = defaultdict(lambda: top)
    for name in wiring.order:
        column = columns[name] = max((columns.get(source, -1) + 1 for source in wiring.sources(name)), default=0)
        if name not in placed:
            placed[name] = left + column * COLUMN_WIDTH, bottoms[column]
            bottoms[column] += _height(wiring, name)
    return placed


def free_place_before(wiring: Wiring, name: str) -> tuple[int, int]:
    """The first gap, going down, in the column to the left of a node."""
    places = positions(wiring)
    x, y = places[name][0] - COLUMN_WIDTH, places[name][1]
    for other, (left, top) in sorted(places.items(), key=lambda item: item[1][1]):
        bottom = top + _height(wiring, other) - _PORT_HEIGHT
        if abs(left - x) < COLUMN_WIDTH * 0.7 and top - ROW_HEIGHT < y < bottom:
            y = y if wiring.specs[other].type == "backdrop" else bottom
    return round(x), round(y)


def _height(wiring: Wiring, name: str) -> float:
    spec = wiring.specs[name]
    if spec.type in ANNOTATIONS:
        return annotations.size(wiring.graph.nodes[name])[1] + _PORT_HEIGHT
    return _NODE_MARGIN + _PORT_HEIGHT * max(len(spec.inputs), len(spec.outputs))
