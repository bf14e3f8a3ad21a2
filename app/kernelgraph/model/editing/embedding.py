"""Copying in what nodes take from elsewhere: linked groups, code files and their graph's code."""

import re
from collections.abc import Iterator
from pathlib import Path

from kernelgraph.model import node_limits
from kernelgraph.model.editing import edits
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.limits import DEEPEST
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import Library
from kernelgraph.model.storage.disk import normalised, read_text

_DEFINED = re.compile(r"^(?:(?:def|class|import) +)?(\w+) *(?:[(:=]|$)", re.MULTILINE)


def embed(graph: Graph, group: str, library: Library) -> Graph:
    """Replace a linked or a library group by a copy that can be edited."""
    if graph.nodes[group].is_embedded_group:
        return graph
    return edits.set_keys(graph, group, type="group", file=None, nodes=_copied_in(graph, group, library))


def _copied_in(graph: Graph, group: str, library: Library) -> dict[str, Node]:
    """A group's nodes, as they would be written in this graph."""
    body = graph.body(group, library)
    if graph.nodes[group].is_embedded_group:
        return body.nodes
    _check_imports(body, graph.folder)
    return with_code_inlined(body).moved_to(graph.path, library).nodes


def with_code_inlined(graph: Graph) -> Graph:
    """The graph with its shared code copied to the top of each kernel, so that its nodes can move to another graph."""
    shared = normalised(graph.setting("code")).strip()
    changes: dict[str, Table] = {}
    for name, node in graph.nodes.items() if shared else ():
        if node.is_embedded_group:
            changes[name] = {"nodes": with_code_inlined(graph.inside(name)).nodes}
        elif node.kind is Kind.KERNEL:
            changes[name] = {"code": f"{shared}\n\n\n{_code(graph, node)}", "code_file": None}
    return edits.set_keys_of(graph, changes)


def with_code_for(part: Graph, graph: Graph) -> Graph:
    """Nodes that are to be pasted, with their graph code inlined if they use a name in it that `graph` lacks."""
    lacking = set(_DEFINED.findall(part.setting("code"))) - set(_DEFINED.findall(graph.setting("code")))
    return with_code_inlined(part) if lacking and not lacking.isdisjoint(_words(part)) else part


def _words(graph: Graph) -> Iterator[str]:
    for name, node in graph.nodes.items():
        if node.is_embedded_group:
            yield from _words(graph.inside(name))
        elif node.kind is Kind.KERNEL:
            yield from re.findall(r"\w+", _code(graph, node))


def self_contained(graph: Graph, library: Library, depth: int = 0) -> Graph:
    """The graph with its linked groups and code files copied in, so that it no longer needs them."""
    for file in () if depth else node_limits.oversized(graph, library):
        raise InputError(node_limits.TOO_MANY, file=file.name)
    changes: dict[str, Table] = {}
    for name, node in graph.nodes.items():
        if node.kind is Kind.GROUP:
            if depth > DEEPEST:
                raise InputError(f"'{name}' includes itself; link this group to another file")
            inner = Graph(graph.data | {"nodes": _copied_in(graph, name, library)}, graph.path)
            changes[name] = {"file": None, "nodes": self_contained(inner, library, depth + 1).nodes}
        elif node.kind.has_code and "code_file" in node:
            changes[name] = {"code": _code(graph, node), "code_file": None}
    return edits.set_keys_of(graph, changes)


def _code(graph: Graph, node: Node) -> str:
    return normalised(node.code if node.code_file is None else read_text(graph.locate(node.code_file)))


def _check_imports(body: Graph, folder: Path) -> None:
    """Code finds modules beside the file that it is in, and those cannot be taken along."""
    modules = body.local_modules()
    missing, different = modules.differences(folder)
    for place in modules.places(missing):
        raise InputError(f"its code imports {place}; copy that beside this graph first")
    for name in different:
        raise InputError(f"its code would import another {name}, the one in {folder}; rename that first")
