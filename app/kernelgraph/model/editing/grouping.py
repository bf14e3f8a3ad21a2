"""Making and unmaking groups, in ways that leave the graph's results as they were.

These edits take the graph's wiring, since they depend on the types of its ports.
"""

from collections.abc import Collection
from dataclasses import replace
from statistics import fmean

from kernelgraph.model.editing import edits
from kernelgraph.model.editing.embedding import embed
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import arranging
from kernelgraph.model.layout.boxes import GAP_ACROSS, bounds
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.types import ANY
from kernelgraph.model.wiring import Socket, Wiring, split_link

STARTER: Table = {
    "type": "group",
    "nodes": {
        "x": {"type": "input", "position": [0, 0], "data": "any", "values": {"value": 0.0}},
        "x_out": {"type": "output", "position": [520, 0], "name": "x", "links": {"value": "x.value"}},
    },
}


def group_nodes(wiring: Wiring, names: Collection[str], group: str) -> Graph:
    """Move nodes into a new group. Links that cross its edge become its inputs and outputs.

    Input and Output nodes stay where they are: they are the ports of the graph around the group.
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
    outputs, free = edits.Names(), edits.Names(members)
    labels = {
        (name, port): outputs.take(name if port == "value" else port)
        for name, port in dict.fromkeys([*leaving, *wiring.results.values()])
        if name in members
    }

    entering: dict[str, str] = {}  # the input node for each outer link
    for node in members.values():
        for port, link in node.links.items():
            if (source := split_link(link)[0]) not in members and link not in entering:
                # An input that is named like an output is fed by it, should the group be repeated.
                is_parameter = graph.nodes.get(source, Node()).kind is Kind.INPUT and port not in outputs.taken
                entering[link] = free.take(source if is_parameter else port)
    inner = edits.relink(inner, {link: f"{name}.value" for link, name in entering.items()})
    ports: dict[str, Table] = {}
    for row, (link, name) in enumerate(entering.items()):
        position = [round(area.x) - arranging.COLUMN_WIDTH, round(area.y) + row * arranging.ROW_HEIGHT]
        ports[name] = {"type": "input", "position": position, "data": _declared(wiring, split_link(link))}
    nodes: dict[str, Table] = {**ports, **inner.nodes}
    for row, (socket, label) in enumerate(labels.items()):
        name = free.take(f"{label}_out" if label in nodes else label)
        position = [round(area.right) + GAP_ACROSS, round(area.y) + row * arranging.ROW_HEIGHT]
        keys = {"position": position, "name": label if label != name else None, "links": {"value": ".".join(socket)}}
        nodes[name] = edits.merged({"type": "output"}, keys)

    links = {name: link for link, name in entering.items()}
    table = {"type": "group", "position": _middle(inner.nodes.values())}
    graph = edits.add_node(graph, group, edits.merged(table, {"links": links, "nodes": nodes}))
    graph = edits.relink(graph, {".".join(socket): f"{group}.{label}" for socket, label in labels.items()})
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
            added[names[name]] = _converter(table, link) if link and wiring.around else own | given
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


def _declared(wiring: Wiring, source: Socket) -> str:
    """The type for an input that is linked to `source`. What is generic there stays generic."""
    name, output = source
    port = wiring.specs[name].outputs.get(output) if name in wiring.specs else None
    is_open = not port or port.any_rank or port.type.name == "any" or wiring.graph.nodes[name].bypass
    return str(ANY if is_open else wiring.output_type(source))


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
