"""Summarises what a node's result depends on, for comparison. Names and positions are left out."""

from kernelgraph.model.node import Node
from kernelgraph.model.wiring import Wiring


def of_node(wiring: Wiring, path: str) -> object:
    """Returns a fingerprint of a node and of everything upstream of it."""
    graph, (name, _, rest) = wiring.graph, path.partition(".")
    upstream = {
        graph.identity(node): (_own(wiring, node), node != name and _inner(wiring, node))
        for node in wiring.upstream(wiring.specs.keys() & {name})
    }
    return graph.setting("code"), upstream, rest and name in wiring.inner and of_node(wiring.inner[name], rest)


def code(wiring: Wiring, path: str) -> object:
    """Returns a fingerprint of what can make a node loop for ever: its code, and its groups' repeats."""
    name, _, rest = path.partition(".")
    node = wiring.graph.nodes.get(name, Node())
    inner = rest and name in wiring.inner and code(wiring.inner[name], rest)
    return wiring.graph.setting("code"), [node.get(key) for key in ("code", "repeat", "until")], inner


def outdated(then: Wiring | None, now: Wiring) -> set[str]:
    """Returns the names of the outermost nodes whose results the edits have made stale."""
    if not then or any(then.graph.setting(key) != now.graph.setting(key) for key in ("code", "start", "fps", "device")):
        return set(now.specs)
    old = {then.graph.identity(name): (_own(then, name), _inner(then, name)) for name in then.specs}
    names: set[str] = set()
    for name in now.order:
        is_edited = old.get(now.graph.identity(name)) != (_own(now, name), _inner(now, name))
        if is_edited or not names.isdisjoint(now.sources(name)):
            names.add(name)
    return names


def _own(wiring: Wiring, name: str) -> object:
    return (
        {key: value for key, value in wiring.graph.nodes[name].items() if key not in ("position", "links", "nodes")},
        {port: (wiring.graph.identity(source), output) for port, (source, output) in wiring.links[name].items()},
    )


def _inner(wiring: Wiring, name: str) -> object:
    inner = wiring.inner.get(name)
    return inner and [of_node(inner, root) for root in inner.roots]
