"""Reaching into groups by a path such as `group.node`, and editing there."""

from collections.abc import Callable

from kernelgraph.model.editing import attributes, edits, presets
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import spec_of
from kernelgraph.model.wiring import Wiring


def join(*paths: str) -> str:
    return ".".join(filter(None, paths))


def wiring_in(wiring: Wiring, group: str) -> Wiring | None:
    """The wiring inside a group, or None if that is missing or cannot be opened. The empty path is the graph itself."""
    for name in filter(None, group.split(".")):
        if name not in wiring.inner:
            return None
        wiring = wiring.inner[name]
    return wiring


def find(wiring: Wiring, path: str) -> tuple[Wiring, str] | None:
    """The wiring that a node is in, and its name there."""
    group, _, name = path.rpartition(".")
    around = wiring_in(wiring, group)
    return (around, name) if around and name in around.specs else None


def writers(wiring: Wiring) -> list[str]:
    """The paths of the nodes that write files, at any depth."""
    return [
        join(name, inner)
        for name in wiring.writers
        for inner in (writers(wiring.inner[name]) if name in wiring.inner else [""])
    ]


def read_only_group(graph: Graph, group: str) -> str | None:
    """The outermost group on a path whose nodes are in another file."""
    name, _, rest = group.partition(".")
    if not name or not graph.nodes[name].is_embedded_group:
        return name or None
    inner = read_only_group(graph.inside(name), rest)
    return inner and join(name, inner)


def edit(graph: Graph, group: str, change: Callable[[Graph], Graph]) -> Graph:
    """Apply an edit to a group's nodes. The links and values on the group follow its inputs and outputs."""
    name, _, rest = group.partition(".")
    if not name:
        return change(graph)
    if not graph.nodes[name].is_embedded_group:
        raise InputError(f"'{name}' is read-only; make an editable copy to change it")
    before = graph.inside(name)
    after = edit(before, rest, change)
    if after.data is before.data:
        return graph
    inputs, outputs = (_changed_ports(before, after, kind) for kind in (Kind.INPUT, Kind.OUTPUT))
    graph = edits.redirect(graph.with_inside(name, after), {}, {(name, old): new for old, new in outputs.items()})
    node = graph.nodes[name]
    changes = {
        key: {inputs.get(port, port): item for port, item in node[key].items() if inputs.get(port, port)}
        for key in ("links", "values", "keys")
        if isinstance(node.get(key), dict)
    }
    keys = {
        key: ports[node[key]]
        for key, ports in (("repeat", inputs), ("until", outputs))
        if isinstance(node.get(key), str) and node[key] in ports
    }
    graph = edits.set_keys(
        graph, name, **changes, **keys, **({"presets": presets.renamed(node, inputs)} if inputs else {})
    )
    for port, inner in after.nodes.items():
        if inner.kind is Kind.INPUT and inner != before.nodes.get(port):
            graph = attributes.refit_value(graph, name, port, spec_of(inner, {}).inputs["value"])
    return graph


def _changed_ports(before: Graph, after: Graph, kind: Kind) -> dict[str, str | None]:
    """What each renamed input or output of a group is called now, and None for each that has gone."""
    old, new = (
        {
            graph.identity(name): node.get("name", name) if kind is Kind.OUTPUT else name
            for name, node in graph.nodes.items()
            if node.kind is kind
        }
        for graph in (before, after)
    )
    for identity, port in new.items():
        if old.get(identity, port) != port and list(new.values()).count(port) > 1:
            raise InputError(f"the group has an output called '{port}' already; choose another name")
    return {port: new.get(identity) for identity, port in old.items() if new.get(identity) != port}
