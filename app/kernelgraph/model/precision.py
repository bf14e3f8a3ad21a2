"""Finding the nodes whose numbers may be on their way to a double.

The clock and typed numbers are known to 64 bits. Those nodes keep all of them, and the rest work in float.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import DOUBLE, ELEMENTS, FLOAT, PATH
from kernelgraph.model.wiring import Wiring

_HANDING_ON = ("input", "output", "feedback")


class _Link(NamedTuple):
    source: str  # nodes are named by their paths
    output: PortSpec
    target: str
    input: PortSpec


def exact_nodes(wiring: Wiring, given_doubles: Collection[str] = ()) -> frozenset[str]:
    """Their paths. `given_doubles` identify the nodes to whose untyped inputs a caller has given doubles.

    An outermost output node is among them if it has to round what they give it back to float.
    """
    nodes = dict(_nodes(wiring, ""))
    origins = {path for path, (node, spec) in nodes.items() if _brings_doubles(node, spec)}
    given = [path for path in nodes if wiring.graph.identity(path) in given_doubles] if given_doubles else []
    origins.update(
        given, (f"{path}.{port}" for path in given if nodes[path][1].is_group for port in nodes[path][1].inputs)
    )
    ports = (port for _, spec in nodes.values() for side in (spec.inputs, spec.outputs) for port in side.values())
    if not origins and not any(map(_is_double, ports)):
        return frozenset()

    links = list(_links(wiring, ""))
    open_links = [link for link in links if _is_open(link.input)]
    origins |= {link.target for link in open_links if _is_double(link.output)}
    in_double = _closure(origins, ((link.source, link.target) for link in open_links if _is_open(link.output)))

    def works_in_double(link: _Link) -> bool:
        spec = nodes[link.target][1]
        is_generic = link.input.variable or (link.input.type.name == "any" and spec.type in ("kernel", "python"))
        return _is_double(link.input) or (link.target in in_double and bool(is_generic or spec.type == "math.cast"))

    handed = [link for link in links if _is_open(link.input) or holds_float(nodes[link.target][1], link.input)]
    exact = _closure(
        (link.source for link in links if works_in_double(link)), ((link.target, link.source) for link in handed)
    )
    groups = {path.rpartition(".")[0] for path in exact if nodes[path][1].type == "input"} - {""}
    results = {
        link.target
        for link in links
        if link.source in exact and link.output.known == FLOAT and is_result(link.target, nodes[link.target][1])
    }
    return frozenset(exact | groups | results)


def is_result(path: str, spec: NodeSpec) -> bool:
    return spec.type == "output" and "." not in path


def holds_float(spec: NodeSpec, port: PortSpec) -> bool:
    """Whether an input is for one float, which the node only hands on."""
    return port.type == FLOAT and (spec.type in _HANDING_ON or spec.is_group)


def widened(spec: NodeSpec, port: PortSpec) -> PortSpec:
    """An input as it takes a typed number that may be on its way to a double."""
    return replace(port, type=DOUBLE) if holds_float(spec, port) else port


def _nodes(wiring: Wiring, prefix: str) -> Iterator[tuple[str, tuple[Table, NodeSpec]]]:
    for name, spec in wiring.specs.items():
        yield prefix + name, (wiring.graph.nodes[name], spec)
    for name, inner in wiring.inner.items():
        yield from _nodes(inner, f"{prefix}{name}.")


def _links(wiring: Wiring, prefix: str) -> Iterator[_Link]:
    """A link to or from a group is one to or from the input or output node inside it."""
    for target, links in wiring.links.items():
        for port, (source, output) in links.items():
            given, taken = wiring.specs[source].outputs.get(output), wiring.specs[target].inputs.get(port)
            if given and taken:
                is_entered = source in wiring.inner and source not in wiring.passes
                start = f"{source}.{wiring.inner[source].results[output][0]}" if is_entered else source
                end = f"{target}.{port}" if target in wiring.inner and target not in wiring.passes else target
                yield _Link(prefix + start, given, prefix + end, taken)
    for name, inner in wiring.inner.items():
        inside = f"{prefix}{name}."
        yield from _links(inner, inside)
        repeats = wiring.graph.nodes[name].keys() & {"repeat", "until"}
        for label, (node, _) in inner.results.items() if repeats else ():
            if (taken := wiring.specs[name].inputs.get(label)) and (given := wiring.specs[name].outputs.get(label)):
                yield _Link(inside + node, given, inside + label, taken)


def _brings_doubles(node: Table, spec: NodeSpec) -> bool:
    """Whether its untyped outputs may hold doubles, whatever is linked to it."""
    menus = (node.get("values", {}).get(name) for name, port in spec.inputs.items() if port.variable == "type")
    if any(isinstance(choice, str) and _is_double_element(choice) for choice in menus):
        return True
    is_opaque = spec.type == "python" or any(port.type == PATH for port in spec.inputs.values())
    return is_opaque and any(map(_is_open, spec.outputs.values()))


def _is_open(port: PortSpec) -> bool:
    return port.type.name in ("any", "bundle")


def _is_double(port: PortSpec) -> bool:
    return _is_double_element(port.type.name) or any(map(_is_double, (port.attributes or {}).values()))


def _is_double_element(name: str) -> bool:
    return name in ELEMENTS and ELEMENTS[name].dtype == DOUBLE.element.dtype


def _closure(start: Iterable[str], edges: Iterable[tuple[str, str]]) -> set[str]:
    following: dict[str, list[str]] = {}
    for a, b in edges:
        following.setdefault(a, []).append(b)
    found, waiting = set(), list(start)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += following.get(node, ())
    return found
