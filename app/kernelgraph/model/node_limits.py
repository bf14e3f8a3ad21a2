"""Counting nodes as if every group were expanded. A few small files that link each other can stand for billions."""

import functools
from pathlib import Path
from typing import NamedTuple

from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, load_group
from kernelgraph.model.limits import DEEPEST, MOST_NODES
from kernelgraph.model.specs import Library

TOO_MANY = f"with this group expanded, the graph has more than {MOST_NODES:,} nodes; use repeat in place of copies"


class _Contents(NamedTuple):
    nodes: int  # in its own file
    links: list[Path]


def oversized(graph: Graph, library: Library) -> set[Path]:
    """If the graph has too many nodes, the linked files that take more than an equal share. It counts no further."""

    @functools.cache
    def read(file: Path) -> tuple[Path | None, _Contents]:
        try:
            body = load_group(file)
        except Error:
            return file, _Contents(0, [])
        return body.path, _contents(body, library)

    def exceeds(contents: _Contents, budget: int) -> bool:
        waiting: list[tuple[_Contents, tuple[Path | None, ...]]] = [(contents, (graph.path,))]
        budget -= contents.nodes
        while waiting and budget >= 0:
            contents, around = waiting.pop()
            for file, inner in map(read, contents.links):
                if file not in around and len(around) <= DEEPEST:  # `Wiring` refuses the others in its own words
                    waiting.append((inner, (*around, file)))
                    budget -= inner.nodes
        return budget < 0

    own = _contents(graph, library)
    if not (own.links and exceeds(own, MOST_NODES)):
        return set()
    share = (MOST_NODES - own.nodes) // len(own.links)
    return {file for file in set(own.links) if exceeds(_Contents(0, [file]), share)}


def _contents(graph: Graph, library: Library) -> _Contents:
    count, links = len(graph.nodes), []
    for name, node in graph.nodes.items():
        if file := graph.group_file(name, library):
            links.append(file)
        elif node.is_embedded_group:
            inner = _contents(graph.inside(name), library)
            count += inner.nodes
            links += inner.links
    return _Contents(count, links)
