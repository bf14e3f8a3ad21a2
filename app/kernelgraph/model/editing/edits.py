"""Edits to nodes and links. Each takes a graph and gives a new one, or raises and leaves everything as it was."""

import contextlib
import re
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from kernelgraph.model import formula
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.node import Kind, Node, as_node
from kernelgraph.model.ports import Table, check_name
from kernelgraph.model.specs import Library
from kernelgraph.model.storage import schema
from kernelgraph.model.wiring import Socket, split_link


def merged(table: Table, changes: Mapping[str, Any]) -> Table:
    """A copy of `table` with the changes. None or an empty table removes its key."""
    return {
        key: value for key, value in (table | dict(changes)).items() if key not in changes or value not in (None, {})
    }


def _with_nodes(graph: Graph, nodes: Mapping[str, Table]) -> Graph:
    return replace(graph, data=merged(graph.data, {"nodes": nodes}))


def _with_changed(graph: Graph, tables: Mapping[str, Table]) -> Graph:
    return _with_nodes(graph, graph.nodes | {name: as_node(table) for name, table in tables.items()})


def set_settings(graph: Graph, **changes: Any) -> Graph:
    """Change keys of the `[graph]` table."""
    settings = merged(graph.data.get("graph", {}), changes)
    schema.check_settings(settings)
    return replace(graph, data=merged(graph.data, {"graph": settings}))


def set_keys(graph: Graph, name: str, /, **changes: Any) -> Graph:
    """Change keys of one node."""
    return set_keys_of(graph, {name: changes})


def set_keys_of(graph: Graph, changes: Mapping[str, Mapping[str, Any]]) -> Graph:
    """Change keys of many nodes. Each edit copies the table of nodes, so one edit a node would take quadratic time."""
    nodes = {name: merged(graph.nodes[name], keys) for name, keys in changes.items()}
    for name, node in nodes.items():
        schema.check_node(name, node)
    return _with_changed(graph, nodes) if nodes else graph


def set_value(graph: Graph, name: str, port: str, value: Any) -> Graph:
    """The value takes the place of any keys that the input has."""
    node = graph.nodes[name]
    unkeyed = {"keys": merged(node.input_keys, {port: None})} if port in node.input_keys else {}
    return set_keys(graph, name, values=merged(node.input_values, {port: value}), **unkeyed)


def set_link(graph: Graph, target: Socket, source: Socket | None) -> Graph:
    name, port = target
    links = merged(graph.nodes[name].links, {port: ".".join(source) if source else None})
    return set_keys(graph, name, links=links)


def set_formula(graph: Graph, name: str, text: str) -> Graph:
    """The values of names that a sound formula no longer has are dropped. Links and keys stay, and can be seen."""
    values = graph.nodes[name].input_values
    with contextlib.suppress(InputError):
        used, _ = formula.translate(text)
        values = {port: value for port, value in values.items() if port in used}
    return set_keys(graph, name, formula=text, values=values)


def toggle_bypass(graph: Graph, names: Iterable[str], library: Library) -> Graph:
    """Bypass those of these nodes that compute or, if all of them are bypassed, bring them back."""
    names = [name for name in names if graph.spec(name, library).can_bypass]
    on = not all(graph.nodes[name].bypass for name in names)
    return set_keys_of(graph, {name: {"bypass": on or None} for name in names})


def move_nodes(graph: Graph, positions: Mapping[str, tuple[float, float]]) -> Graph:
    moved = {name: graph.nodes[name] | {"position": [round(x), round(y)]} for name, (x, y) in positions.items()}
    return _with_changed(graph, moved)


class Names:
    """Hands out names that are free. Each stem's numbers go on from its last, so that many take linear time."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._numbers: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        stem = re.sub(r"\d+$", "", wanted)
        while wanted in self.taken:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            wanted = f"{stem}{self._numbers[stem]}"
        self.taken.add(wanted)
        return wanted


def free_name(wanted: str, taken: Collection[str]) -> str:
    return Names(taken).take(wanted) if wanted in taken else wanted


def name_from(text: str) -> str:
    """A node's name that is like a file's, or like a title."""
    name = re.sub(r"\W+|^(?=\d)", "_", text.strip())
    return name if name.isidentifier() else "node"


def _check_free(graph: Graph, name: str) -> None:
    check_name(name, "node")
    if name in graph.nodes:
        raise InputError(f"there is a node called '{name}' already; choose another name")


def add_node(graph: Graph, name: str, node: Table) -> Graph:
    return add_nodes(graph, {name: node})


def add_nodes(graph: Graph, nodes: Mapping[str, Table]) -> Graph:
    for name, node in nodes.items():
        _check_free(graph, name)
        schema.check_node(name, node)
    # The colon keeps it apart from the names in the file, which are the identities of the nodes loaded from it.
    identities = graph.identities | {name: f"new:{uuid.uuid4().hex}" for name in nodes}
    return replace(_with_changed(graph, nodes), identities=identities)


def redirect(graph: Graph, nodes: Mapping[str, str | None], outputs: Mapping[Socket, str | None]) -> Graph:
    """Follow renamed source nodes and outputs with their links, and drop the links of those mapped to None."""

    def follow(link: str) -> str | None:
        source, output = socket = split_link(link)
        if source not in nodes and socket not in outputs:
            return link
        node, port = nodes.get(source, source), outputs.get(socket, output)
        return f"{node}.{port}" if node and port else None

    return relink(graph, {link: follow(link) for node in graph.nodes.values() for link in node.links.values()})


def relink(graph: Graph, sources: Mapping[str, str | None]) -> Graph:
    """Move the links from some outputs, each written as `node.output`, to others."""

    def relinked(node: Node) -> Node:
        new = merged(node.links, {port: sources.get(link, link) for port, link in node.links.items()})
        return node if new == node.links else as_node(merged(node, {"links": new}))

    return _with_nodes(graph, {name: relinked(node) for name, node in graph.nodes.items()})


def remove_nodes(graph: Graph, names: Iterable[str]) -> Graph:
    gone = dict.fromkeys(names)
    return redirect(_with_nodes(graph, merged(graph.nodes, gone)), gone, {})


def rename_node(graph: Graph, old: str, new: str) -> Graph:
    if old == new:
        return graph
    _check_free(graph, new)
    renamed = _with_nodes(graph, {new if name == old else name: node for name, node in graph.nodes.items()})
    return replace(redirect(renamed, {old: new}, {}), identities=graph.identities | {new: graph.identity(old)})


def copy_nodes(graph: Graph, names: Collection[str], library: Library) -> str:
    """The text of a graph with just these nodes, the links among them, and paths that work from anywhere."""
    part = remove_nodes(graph, graph.nodes.keys() - set(names)).moved_to(None, library)
    code = graph.setting("code")
    return _with_nodes(set_settings(blank(), code=code) if code else blank(), part.nodes).dumps()


def paste_nodes(graph: Graph, part: Graph, library: Library) -> Graph:
    """Add the nodes of another graph, without their links to any that it lacks."""
    sources = {split_link(link)[0] for node in part.nodes.values() for link in node.links.values()}
    return _add_copies(graph, remove_nodes(part, sources - part.nodes.keys()).moved_to(graph.path, library))


def duplicate_nodes(graph: Graph, positions: Mapping[str, tuple[float, float]]) -> Graph:
    """The copies are linked to each other, and to whatever else feeds the originals."""
    nodes = {name: node for name, node in move_nodes(graph, positions).nodes.items() if name in positions}
    # Two results cannot have one name.
    unnamed = {name: {"name": None} for name, node in nodes.items() if node.kind is Kind.OUTPUT}
    return _add_copies(graph, set_keys_of(_with_nodes(graph, nodes), unnamed))


def _add_copies(graph: Graph, part: Graph) -> Graph:
    """Add the nodes of `part` after all the others, under names that are free."""
    free = Names(graph.nodes)
    names = {name: free.take(name) for name in part.nodes}
    return add_nodes(graph, {names[name]: node for name, node in redirect(part, names, {}).nodes.items()})
