"""Named sets of values.

Each node holds its own, so they follow it through renaming, copying and grouping. A preset of a group or of the
whole graph is the preset of that name on every node in it. The subject is a node's path, or "" for the graph.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kernelgraph.model.editing import edits
from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.types import PATH
from kernelgraph.model.values import plain
from kernelgraph.model.wiring import Wiring

_Change = Callable[[Wiring, str], Table]  # the keys to set on a node


def names(wiring: Wiring, subject: str) -> list[str]:
    return list(dict.fromkeys(name for _, _, node in _nodes(wiring, subject) for name in node.presets))


def current(wiring: Wiring, subject: str, preferred: str = "") -> str | None:
    """A preset that would change nothing."""
    holders = [(around, name) for around, name, node in _nodes(wiring, subject) if "presets" in node]
    known = sorted(names(wiring, subject), key=lambda preset: preset != preferred)
    return next((preset for preset in known if not any(_differences(*holder, preset) for holder in holders)), None)


def has_values(wiring: Wiring, subject: str) -> bool:
    return any(_values(around, name) for around, name, _ in _nodes(wiring, subject))


def save(wiring: Wiring, subject: str, preset: str) -> Graph:
    """Store today's values under a name, in place of any preset that has it."""
    return _edited(wiring, subject, lambda around, name: _with(around, name, preset, _values(around, name)))


def remove(wiring: Wiring, subject: str, preset: str) -> Graph:
    return _edited(wiring, subject, lambda around, name: _with(around, name, preset, {}))


def apply(wiring: Wiring, subject: str, preset: str) -> Graph:
    if preset not in (known := names(wiring, subject)):
        raise InputError(f"there is no preset '{preset}'{suggest(preset, known)}")

    def change(around: Wiring, name: str) -> Table:
        values = _differences(around, name, preset)
        for port, value in values.items():
            with prefixed(f"preset '{preset}' no longer suits {name}.{port}"):
                around.specs[name].inputs[port].accept(value)
        return {"values": around.graph.nodes[name].input_values | values} if values else {}

    return _edited(wiring, subject, change)


def renamed(node: Node, ports: Mapping[str, str | None]) -> Any:
    """A node's presets once some of its inputs have other names, or are gone."""
    if not node.presets:
        return node.get("presets")
    return {
        preset: kept
        for preset, values in node.presets.items()
        if (kept := {new: value for port, value in values.items() if (new := ports.get(port, port))})
    }


def of_input(node: Node, port: str) -> Table:
    """The presets for an Input node that takes over one input's value."""
    return {preset: {"value": values[port]} for preset, values in node.presets.items() if port in values}


def _nodes(wiring: Wiring, subject: str) -> Iterator[tuple[Wiring, str, Node]]:
    """The subject and the nodes that it holds, each with the wiring that it is in."""
    first, _, rest = subject.partition(".")
    for name in [first] if first else wiring.graph.nodes:
        if not rest:
            yield wiring, name, wiring.graph.nodes[name]
        if name in wiring.inner and wiring.graph.nodes[name].is_embedded_group:
            yield from _nodes(wiring.inner[name], rest)


def _edited(wiring: Wiring, subject: str, change: _Change) -> Graph:
    graph, (first, _, rest) = wiring.graph, subject.partition(".")
    chosen = [first] if first else list(graph.nodes)
    for name in (name for name in chosen if name in wiring.inner and graph.nodes[name].is_embedded_group):
        if (inner := _edited(wiring.inner[name], rest, change)) is not wiring.inner[name].graph:
            graph = graph.with_inside(name, inner)
    return edits.set_keys_of(graph, {name: keys for name in chosen if not rest and (keys := change(wiring, name))})


def _with(wiring: Wiring, name: str, preset: str, values: Table) -> Table:
    node = wiring.graph.nodes[name]
    if (old := node.presets) != node.get("presets", {}) and values:
        raise InputError(f"node '{name}' has a key 'presets' that holds something else; move that to its meta table")
    return {"presets": edits.merged(old, {preset: values})} if values or preset in old else {}


def _inputs(wiring: Wiring, name: str) -> dict[str, PortSpec]:
    """Those that a preset sets. Files, links and keys are left alone, and a group holds the values of its ports."""
    node = wiring.graph.nodes[name]
    if node.kind is Kind.INPUT and wiring.around:
        return {}
    fixed = node.links.keys() | node.input_keys.keys()
    return {key: port for key, port in wiring.specs[name].inputs.items() if key not in fixed and port.type != PATH}


def _values(wiring: Wiring, name: str) -> Table:
    """With the defaults, so that a preset also undoes later changes to those."""
    written = wiring.graph.nodes[name].input_values
    values = {key: written[key] if key in written else _default(port) for key, port in _inputs(wiring, name).items()}
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def _default(port: PortSpec) -> Any:
    if isinstance(port.default, int | float):  # the usual case, and far quicker
        return port.default
    with contextlib.suppress(InputError):
        return None if (data := port.fallback()) is None or isinstance(data, dict) else plain(data)


def _differences(wiring: Wiring, name: str, preset: str) -> Table:
    if not (saved := wiring.graph.nodes[name].presets.get(preset)):
        return {}
    inputs, now = _inputs(wiring, name), _values(wiring, name)
    return {port: value for port, value in saved.items() if port in inputs and value != now.get(port)}
