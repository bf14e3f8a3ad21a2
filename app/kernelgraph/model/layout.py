"""Positions for nodes that have none."""

from collections import defaultdict

from kernelgraph.model import annotations
from kernelgraph.model.specs import ANNOTATIONS
from kernelgraph.model.wiring import Wiring

_COLUMN_WIDTH = 260
_PORT_HEIGHT = 23
_NODE_MARGIN = 85


def positions(wiring: Wiring) -> dict[str, tuple[float, float]]:
    """Where every node goes. Those without a position stand in columns by their depth, below all the others."""
    placed = {name: tuple(node["position"]) for name, node in wiring.graph.nodes.items() if "position" in node}

    def height(name: str) -> float:
        spec = wiring.specs[name]
        if spec.type in ANNOTATIONS:
            return annotations.size(wiring.graph.nodes[name])[1] + _PORT_HEIGHT
        return _NODE_MARGIN + _PORT_HEIGHT * max(len(spec.inputs), len(spec.outputs))

    left = min((x for x, _ in placed.values()), default=0)
    top = max((y + height(name) for name, (_, y) in placed.items()), default=0)
    columns: dict[str, int] = {}
    bottoms: dict[int, float] = defaultdict(lambda: top)
    for name in wiring.order:
        column = columns[name] = max((columns.get(source, -1) + 1 for source in wiring.sources(name)), default=0)
        if name not in placed:
            placed[name] = left + column * _COLUMN_WIDTH, bottoms[column]
            bottoms[column] += height(name)
    return placed
