"""Making and unmaking groups, in ways that leave the graph's results as they were.

These edits take the graph's wiring, since they depend on the types of its ports.
"""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from kernelgraph.model.editing import edits, presets
from kernelgraph.model.editing.embedding import embed
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import arranging
from kernelgraph.model.layout.boxes import GAP_ACROSS, bounds
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table, parse_port
from kernelgraph.model.types import ANY, BUNDLE
from kernelgraph.model.wiring import Socket, Wiring, split_link

_MOST_COPIED = 16  # numbers in a value. A copy of a larger one would only swell the file.
STARTER: Table = {
    "type": "group",
    "nodes": {
        "x": {"type": "input", "position": [0, 0], "data": "any", "values": {"value": 0.0}},
        "x_out": {"type": "output", "position": [520, 0], "name": "x", "links": {"value": "x.value"}},
    },
}


def group_nodes(
    wiring: Wiring, names: Collection[str], group: str, carried: Mapping[str, tuple[str, str]] = {}
) -> Graph:
    """Move nodes into a new group. Links that cross its edge become its inputs and outputs.

    Input and Output nodes stay where they are: they are the ports of the graph around the group. If any ports are
    `carried`, only those are both an input and an output: each has a link that enters, and the link to its next value.
    """
    graph = wiring.graph
    names = set(names)
    members = {name: node for name, node in graph.nodes.items() if name in names and not node.kind.is_interface}
    if all(node.kind.is_annotation for node in members.values()):
        raise InputError("there is nothing to group; select some nodes other than inputs, outputs and notes")
    _check_convex(wiring, members)
    boxes = arranging.boxes(wiring)
    places = {name: (boxes[name].x, boxes[name].y) for name in members}
    inner = edits.move_nodes(replace(graph, data={"nodes": members}, identities={}), places)
    area = bounds([boxes[name] for name in members])

    outside = (node for name, node in graph.nodes.items() if name not in members)
    leaving = [split_link(link) for node in outside for link in node.links.values()]
    entering = {link: name for name, (link, _) in carried.items()}  # the input node for each outer link
    outputs, free = edits.Names(carried), edits.Names([*members, *carried])
    sources = {label: link for label, (_, link) in carried.items()}  # of each output
    for name, port in dict.fromkeys([*leaving, *wiring.results.values()]):
        if name in members and f"{name}.{port}" not in sources.values():
            sources[outputs.take(name if port == "value" else port)] = f"{name}.{port}"

    # An input that is named like an output is fed by it, should the group be repeated.
    free.taken.update(sources if carried else ())
    targets: dict[str, list[Socket]] = {}  # of each outer link
    for name, node in members.items():
        for port, link in node.links.items():
            if (source := split_link(link)[0]) not in members:
                targets.setdefault(link, []).append((name, port))
                is_parameter = graph.nodes.get(source, Node()).kind is Kind.INPUT and port not in sources
                entering[link] = entering.get(link) or free.take(source if is_parameter else port)
    inside = {link: f"{name}.value" for link, name in entering.items()}
    ports: dict[str, Table] = {}
    for row, (link, name) in enumerate(entering.items()):
        position = [round(area.x) - arranging.COLUMN_WIDTH, round(area.y) + row * arranging.ROW_HEIGHT]
        ports[name] = {"type": "input", "position": position} | _declared(wiring, split_link(link), targets[link])
    nodes: dict[str, Table] = {**ports, **edits.relink(inner, inside).nodes}
    for row, (label, link) in enumerate(sources.items()):
        name = edits.free_name(f"{label}_out" if label in nodes else label, nodes)
        position = [round(area.right) + GAP_ACROSS, round(area.y) + row * arranging.ROW_HEIGHT]
        keys = {"position": position, "name": label if label != name else None}
        nodes[name] = edits.merged({"type": "output"}, keys | {"links": {"value": inside.get(link, link)}})

    links = {name: link for link, name in entering.items()}
    table = {"type": "group", "position": _middle(inner.nodes.values())}
    graph = edits.add_node(graph, group, edits.merged(table, {"links": links, "nodes": nodes}))
    graph = edits.relink(graph, {link: f"{group}.{label}" for label, link in sources.items() if link not in inside})
    return edits.remove_nodes(graph, members)


def ungroup(wiring: Wiring, group: str) -> Graph:
    """Put a group's nodes in its place, after all the others. An input with a value or a `shape` stays a node."""
    node = wiring.graph.nodes[group]
    if group not in wiring.inner:
        raise InputError(f"'{group}' cannot be ungrouped: {wiring.problems.get(group, 'it is not a group')}")
    if "repeat" in node or "until" in node:
        raise InputError(f"'{group}' is repeated, which its nodes cannot be without it; clear Repeat and Until first")
    if node.bypass:
        raise InputError(f"'{group}' is bypassed, and its nodes would not be; turn that off first")
    graph = embed(wiring.graph, group, wiring.library)
    inner, places = graph.inside(group), arranging.positions(wiring.inner[group])
    if "recording" in node:  # which stood for that of each Pointer node in it
        groups = (name for name, nested in wiring.inner[group].inner.items() if Kind.POINTER in nested.kinds)
        pointers = (name for name, table in inner.nodes.items() if table.kind is Kind.POINTER)
        inner = edits.set_keys_of(inner, {name: {"recording": node["recording"]} for name in (*groups, *pointers)})
    inner = edits.move_nodes(inner, places)
    working = [table for table in inner.nodes.values() if not table.kind.is_interface]
    (x, y), (left, top) = arranging.positions(wiring)[group], _middle(working)
    inner = edits.move_nodes(inner, {name: (a - left + x, b - top + y) for name, (a, b) in places.items()})

    # In a repeated group, an input that was named like a result would be fed by it.
    taken = {*graph.nodes, *wiring.results}
    free = edits.Names([*taken, *inner.nodes])
    names = {name: free.take(name) if name in taken else name for name in inner.nodes}
    inner, converting = edits.redirect(inner, names, {}), _converting(wiring, group)
    added: dict[str, Table] = {}
    held = {"links": node.links, "values": node.input_values, "keys": node.input_keys}
    shortcuts: dict[str, str] = {}  # past the group's ports
    for name, table in inner.nodes.items():
        if table.kind is Kind.OUTPUT:
            link = table.links.get("value")
            shortcuts[f"{group}.{table.get('name', name)}"] = link or f"{names[name]}.value"
            if not link:
                added[names[name]] = edits.merged(table, {"type": "input", "name": None})  # it gives a constant
        elif table.kind is Kind.INPUT and "value" not in table.links:
            if (link := node.links.get(name)) and name not in converting and "shape" not in table:
                shortcuts[f"{names[name]}.value"] = link
                continue
            given = {key: {"value": ports[name]} for key, ports in held.items() if name in ports}
            own = edits.merged(table, {"keys": None}) if given else table  # they would win over the group's value
            saved = {"presets": presets.of_input(node, name)}
            added[names[name]] = _converter(table, link) if link and wiring.around else edits.merged(own | given, saved)
        else:
            added[names[name]] = table
    graph = edits.add_nodes(graph, added)
    return edits.remove_nodes(edits.relink(edits.relink(graph, shortcuts), shortcuts), [group])


def _middle(nodes: Collection[Table]) -> list[int]:
    return [round(fmean(node["position"][axis] for node in nodes)) if nodes else 0 for axis in (0, 1)]


def _check_convex(wiring: Wiring, members: Collection[str]) -> None:
    """A group runs as one node, so nothing outside it can stand between two of its nodes."""
    sources = (source for name in members for source in wiring.sources(name, delayed=True) if source not in members)
    feeding = wiring.upstream(sources, delayed=False).difference(members)
    for name in wiring.order:
        if name in feeding and any(source in members for source in wiring.sources(name)):
            raise InputError(f"'{name}' both needs and feeds the selected nodes; select it too")


def _declared(wiring: Wiring, source: Socket, targets: list[Socket]) -> Table:
    """The keys of the input node that stands between an output and some inputs.

    It has the range and the value of the Input node that feeds it, or else those on which the inputs agree.
    What is generic at both ends stays generic.
    """
    nodes, (name, output) = wiring.graph.nodes, wiring.origin(source) if source[0] in wiring.specs else source
    given = wiring.specs[name].outputs.get(output) if name in wiring.specs else None
    is_open = not given or given.any_rank or given.type.name == "any" or nodes[name].bypass
    kind = ANY if is_open else wiring.output_type(source)

    # The limits of a node that may not run must not stop the group.
    idle = wiring.passes.keys() | wiring.in_branches
    taken = [
        PortSpec(ANY) if node in idle else wiring.specs[node].inputs.get(port, PortSpec(ANY)) for node, port in targets
    ]
    agree = all((port.known, port.options) == (taken[0].known, taken[0].options) for port in taken)
    port, value = taken[0] if agree else PortSpec(ANY), nodes[targets[0][0]].input_values.get(targets[0][1])
    if is_open and not (port.variable or port.any_rank) and (port.type.is_numeric or port.type == BUNDLE):
        kind = port.type
    options, value = port.options, port.default if value is None else value
    if given and nodes[name].kind is Kind.INPUT:
        options = wiring.specs[name].inputs["value"].options or options
        value = nodes[name].input_values.get("value", value)

    keys = edits.merged({"data": str(kind)}, options | {"handle": None})
    with contextlib.suppress(InputError):
        data = None if value is None else parse_port(keys | {"type": str(kind)}).accept(value)
        if isinstance(data, str) or (isinstance(data, np.ndarray) and data.size <= _MOST_COPIED):
            keys["values"] = {"value": np.asarray(value).tolist()}
    return keys


def _converter(port: Table, link: str) -> Table:
    """A group that converts a link as this input did. Inside another group, the input would be one more port."""
    nodes = {"x": port | {"position": [0, 0]}, "value": STARTER["nodes"]["x_out"] | {"name": "value"}}
    return {"type": "group", "position": port["position"], "links": {"x": link}, "nodes": nodes}


def _converting(wiring: Wiring, group: str) -> set[str]:
    """The linked inputs of a group that have to stay, because they give a value the type that a node goes by."""
    inner, inputs = wiring.inner[group], wiring.specs[group].inputs
    converted = {
        name: inputs[name].type
        for name, source in wiring.links[group].items()
        if name in inputs and inputs[name].type.is_numeric
        if not wiring.output_type(source).stored_like(inputs[name].type)
    }
    return {
        name
        for node, links in inner.links.items()
        for port, (name, _) in links.items()
        if name in converted
        and not inner.specs[node].inputs.get(port, PortSpec(ANY)).known.stored_like(converted[name])
    }
