"""Where nodes go: those that have no position, and those that the user has laid out afresh."""

from collections.abc import Collection, Mapping

from kernelgraph.model.editing import edits
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import annotations
from kernelgraph.model.layout.boxes import GAP_ACROSS, GAP_DOWN, Box, bounds, vacant
from kernelgraph.model.layout.faces import Face, faces
from kernelgraph.model.layout.layers import Edge, layered
from kernelgraph.model.node import Kind
from kernelgraph.model.wiring import Wiring

COLUMN_WIDTH, ROW_HEIGHT = 260, 172  # room for a node with one port and a picture


def boxes(wiring: Wiring) -> dict[str, Box]:
    """Where every node is. Those without a position are laid out below all the others."""
    nodes, shown = wiring.graph.nodes, faces(wiring)
    found = {}
    for name, node in nodes.items():
        x, y = node.position or (0, 0)
        found[name] = Box(x, y, *annotations.size(node) if node.kind.is_annotation else shown[name].size)
    if unplaced := {name: box for name, box in found.items() if not nodes[name].position}:
        others = bounds([box for name, box in found.items() if name not in unplaced])
        block = _arranged(wiring, shown, {name: {name: box} for name, box in unplaced.items()})
        found |= _moved_to(block, others.x, others.bottom + 2 * GAP_DOWN * (len(unplaced) < len(nodes)))
    return found


def positions(wiring: Wiring) -> dict[str, tuple[float, float]]:
    return {name: (box.x, box.y) for name, box in boxes(wiring).items()}


def solid(graph: Graph, places: Mapping[str, Box]) -> list[Box]:
    """The boxes that a new node must not overlap: all but the backdrops."""
    return [box for name, box in places.items() if graph.nodes[name].kind is not Kind.BACKDROP]


def free_place_before(wiring: Wiring, name: str) -> tuple[int, int]:
    """The first gap, going down, in the column to the left of a node."""
    places = boxes(wiring)
    wanted = Box(places[name].x - COLUMN_WIDTH, places[name].y, COLUMN_WIDTH - GAP_ACROSS, ROW_HEIGHT - GAP_DOWN)
    box = vacant(wanted, solid(wiring.graph, places), downwards=True)
    return round(box.x), round(box.y)


def arrange(wiring: Wiring, places: Mapping[str, Box], names: Collection[str]) -> Graph:
    """Lay some nodes out from left to right, about where they were. A backdrop keeps the nodes that are on it."""
    graph, shown = wiring.graph, faces(wiring)
    backdrops = [name for name in places if graph.nodes[name].kind is Kind.BACKDROP]
    parts = {name: {name: box} for name, box in places.items() if name in names}
    loose = dict(places)
    for name in sorted(parts.keys() & backdrops, key=lambda name: (places[name].width * places[name].height, name)):
        riders = [rider for rider in loose if rider != name and places[name].carries(places[rider], rider in backdrops)]
        if name in loose and riders:
            block = _arranged(wiring, shown, {rider: parts.pop(rider, {rider: places[rider]}) for rider in riders})
            parts[name] = block | {name: bounds(block.values()).with_title()}
            loose = {other: box for other, box in loose.items() if other not in riders}
    block = _arranged(wiring, shown, parts)
    before = bounds([places[name] for name in block])
    others = solid(graph, {name: box for name, box in places.items() if name not in block})
    room = vacant(bounds(block.values())._replace(x=before.x, y=before.y), others, downwards=True)
    return _with_boxes(graph, places, _moved_to(block, room.x, room.y))


def make_room(graph: Graph, places: Mapping[str, Box], name: str, source: str, target: str) -> Graph:
    """For a node that now stands between two others, move all that is to its right as far as it has to."""
    box, edge = places[name], places[target].x
    if edge < places[source].right:
        return graph
    box = box._replace(x=max(box.x, places[source].right + GAP_ACROSS))
    return _with_boxes(graph, places, _pushed(graph, places, edge, box.right + GAP_ACROSS - edge) | {name: box})


def put_before(wiring: Wiring, names: Collection[str], target: str) -> Graph:
    """Stack some nodes where another stands, and move that and all that is to its right out of their way."""
    graph, places = wiring.graph, boxes(wiring)
    others = {name: box for name, box in places.items() if name not in names}
    x, y, *_ = places[target]
    moved = _pushed(graph, others, x, max(places[name].width for name in names) + GAP_ACROSS)
    for name in names:
        moved[name] = vacant(places[name]._replace(x=x, y=y), solid(graph, others | moved), downwards=True)
    return _with_boxes(graph, places, moved)


def _pushed(graph: Graph, places: Mapping[str, Box], edge: float, shift: float) -> dict[str, Box]:
    """The new boxes of all that is to the right of an edge. A backdrop that lies across it is widened."""
    moved = {}
    for other, place in places.items() if shift > 0 else ():
        if place.x >= edge:
            moved[other] = place.moved(shift, 0)
        elif place.right > edge and graph.nodes[other].kind is Kind.BACKDROP:
            moved[other] = place._replace(width=place.width + shift)
    return moved


def _with_boxes(graph: Graph, old: Mapping[str, Box], new: Mapping[str, Box]) -> Graph:
    for name, box in new.items():
        if (box.width, box.height) != (old[name].width, old[name].height):
            graph = annotations.resize(graph, name, box.width, box.height)
    return edits.move_nodes(graph, {name: (box.x, box.y) for name, box in new.items()})


def _arranged(wiring: Wiring, shown: Mapping[str, Face], parts: Mapping[str, Mapping[str, Box]]) -> dict[str, Box]:
    """Lay out some parts, each a node or a block of nodes that moves as one. Notes go above or below the rest."""
    parts = {key: _moved_to(part, 0, 0) for key, part in parts.items()}
    owners = {name: key for key, part in parts.items() for name in part}
    sizes = {key: bounds(part.values()) for key, part in parts.items()}
    notes = {key: sizes.pop(key) for key in parts if wiring.specs[key].kind is Kind.NOTE}

    def level(name: str, side: str, port: str) -> float:
        return parts[owners[name]][name].y + shown[name].level(side, port)

    def weight(source: str) -> float:
        """The data runs level, and parameters hang from it."""
        return 1 if shown[source].has_picture or shown[source].is_dot else 1e-4

    edges = [
        Edge(owners[source], key, level(source, "out", output), level(name, "in", port), weight(source))
        for name, key in owners.items()
        for port, (source, output) in wiring.links[name].items()
        if owners.get(source, key) != key and port in shown[name].inputs and not wiring.is_delayed(name, port)
    ]
    placed = layered(sizes, edges)
    for key, note in notes.items():
        placed[key] = _beside(note, list(placed.values()))
    return {name: box for key, at in placed.items() for name, box in _moved_to(parts[key], at.x, at.y).items()}


def _beside(box: Box, others: list[Box]) -> Box:
    """Where a box, laid on the others or hung under them, adds least to their height."""
    whole, places = bounds(others), []
    lefts = sorted({max(whole.x, min(other.x, whole.right - box.width)) for other in others} or {0})
    for x in lefts[:20]:
        near = bounds([other for other in others if other.x - box.width - GAP_ACROSS < x < other.right + GAP_ACROSS])
        places += [box._replace(x=x, y=y) for y in (near.y - GAP_DOWN - box.height, near.bottom + GAP_DOWN)]
    return min(places, key=lambda place: bounds([whole, place]).height)


def _moved_to(block: Mapping[str, Box], x: float, y: float) -> dict[str, Box]:
    whole = bounds(block.values())
    return {name: box.moved(x - whole.x, y - whole.y) for name, box in block.items()}
