"""Finding the nodes whose numbers may reach a double.

The clock and typed numbers are known to 64 bits. Those nodes keep all 64, and the others work in 32-bit floats.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import DOUBLE, ELEMENTS, FLOAT, PATH
from kernelgraph.model.wiring import Wiring


class _Link(NamedTuple):
    source: str  # nodes are named by their paths
    output: PortSpec
    target: str
    input: PortSpec


def exact_nodes(wiring: Wiring, given_doubles: Collection[str] = ()) -> frozenset[str]:
    """The paths of the nodes whose numbers may reach a double.

    `given_doubles` identify the nodes to whose untyped inputs a caller has given doubles. An outermost output node is
    included if it has to round what those nodes give it back to float.
    """
    # `Wiring.rewired` copies this entry when no link or type has changed, so that dragging a slider searches nothing.
    if "_exact" not in vars(wiring):
        menus = [(path, name) for path, spec in _specs(wiring, "") for name in _menus(spec)]
        vars(wiring)["_exact"] = menus, {}
    menus, known = vars(wiring)["_exact"]
    chosen = frozenset(path for path, name in menus if is_double_element(str(_value(wiring, path, name))))
    if (key := (chosen, frozenset(given_doubles))) not in known:
        known[key] = _search(wiring, *key)
    found: frozenset[str] = known[key]
    return found


def _search(wiring: Wiring, chosen: Collection[str], given_doubles: Collection[str]) -> frozenset[str]:
    """`chosen` are the nodes whose menu of types is set to doubles."""
    nodes = dict(_specs(wiring, ""))
    seeds = {*chosen, *(path for path, spec in nodes.items() if _may_read_doubles(spec))}
    given = [path for path in nodes if wiring.graph.identity(path) in given_doubles] if given_doubles else []
    seeds.update(given, (f"{path}.{port}" for path in given if nodes[path].is_group for port in nodes[path].inputs))
    ports = (port for spec in nodes.values() for side in (spec.inputs, spec.outputs) for port in side.values())
    if not seeds and not any(map(_is_double, ports)):
        return frozenset()

    links = list(_links(wiring, ""))
    open_links = [link for link in links if _is_open(link.input)]
    seeds |= {link.target for link in open_links if _is_double(link.output)}
    in_double = _closure(seeds, ((link.source, link.target) for link in open_links if _is_open(link.output)))

    def works_in_double(link: _Link) -> bool:
        spec = nodes[link.target]
        if spec.kind is Kind.PYTHON and link.input.type.name == "any":
            return any(map(_is_double, spec.outputs.values())) or link.target in in_double
        takes_any = spec.kind is Kind.KERNEL or spec.type == "math.cast"
        is_generic = link.input.variable or (link.input.type.name == "any" and takes_any)
        return _is_double(link.input) or (link.target in in_double and bool(is_generic))

    handed = [link for link in links if _is_open(link.input) or holds_float(nodes[link.target], link.input)]
    exact = _closure(
        (link.source for link in links if works_in_double(link)), ((link.target, link.source) for link in handed)
    )
    groups = {path.rpartition(".")[0] for path in exact if nodes[path].kind is Kind.INPUT} - {""}
    results = {
        link.target
        for link in links
        if link.source in exact and link.output.known == FLOAT and is_result(link.target, nodes[link.target])
    }
    return frozenset(exact | groups | results)


def is_result(path: str, spec: NodeSpec) -> bool:
    return spec.kind is Kind.OUTPUT and "." not in path


def holds_float(spec: NodeSpec, port: PortSpec) -> bool:
    """Whether an input is for one float, which the node only hands on."""
    return port.type == FLOAT and (spec.kind.is_interface or spec.kind is Kind.FEEDBACK or spec.is_group)


def widened(spec: NodeSpec, port: PortSpec) -> PortSpec:
    """An input as it takes a typed number that may be on its way to a double."""
    return replace(port, type=DOUBLE) if holds_float(spec, port) else port


def _menus(spec: NodeSpec) -> list[str]:
    return [name for name, port in spec.inputs.items() if port.variable == "type"]


def _value(wiring: Wiring, path: str, port: str) -> object:
    *groups, name = path.split(".")
    for group in groups:
        wiring = wiring.inner[group]
    return wiring.graph.nodes[name].input_values.get(port, wiring.specs[name].inputs[port].choices[0])


def _specs(wiring: Wiring, prefix: str) -> Iterator[tuple[str, NodeSpec]]:
    for name, spec in wiring.specs.items():
        yield prefix + name, spec
    for name, inner in wiring.inner.items():
        yield from _specs(inner, f"{prefix}{name}.")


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


def _may_read_doubles(spec: NodeSpec) -> bool:
    """Whether its untyped outputs may hold doubles, whatever is linked to it."""
    is_opaque = spec.kind is Kind.PYTHON or any(port.type == PATH for port in spec.inputs.values())
    return is_opaque and any(map(_is_open, spec.outputs.values()))


def _is_open(port: PortSpec) -> bool:
    return port.type.name in ("any", "bundle")


def _is_double(port: PortSpec) -> bool:
    return is_double_element(port.type.name) or any(map(_is_double, (port.attributes or {}).values()))


def is_double_element(name: str) -> bool:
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
