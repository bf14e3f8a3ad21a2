"""The keys of notes and backdrops. They decide no result, so a bad value gives way to the default."""

import re

from kernelgraph.model.editing.edits import set_keys
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind, as_node
from kernelgraph.model.ports import Table, is_number

SIZES = {Kind.NOTE: (220, 80), Kind.BACKDROP: (420, 260)}
COLOR = "#4a6a96"
SMALLEST, LARGEST = (60, 30), 20_000


def text(node: Table) -> str:
    written = node.get("text")
    return written if isinstance(written, str) else ""


def color(node: Table) -> str:
    written = node.get("color")
    return written if isinstance(written, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", written) else COLOR


def size(node: Table) -> tuple[int, int]:
    written = node.get("size")
    if isinstance(written, list) and len(written) == 2 and all(map(is_number, written)):
        return bounded(*written)
    return SIZES[as_node(node).kind]


def bounded(width: float, height: float) -> tuple[int, int]:
    return round(min(max(width, SMALLEST[0]), LARGEST)), round(min(max(height, SMALLEST[1]), LARGEST))


def resize(graph: Graph, name: str, width: float, height: float) -> Graph:
    return set_keys(graph, name, size=list(bounded(width, height)))
