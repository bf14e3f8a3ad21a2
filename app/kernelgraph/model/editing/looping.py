"""Making a simulation of some kernels: a group that repeats them, and a Feedback node for each carried value."""

from collections.abc import Collection

from kernelgraph.model.editing import conversions, edits, grouping
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import arranging
from kernelgraph.model.layout.boxes import GAP_DOWN, bounds
from kernelgraph.model.layout.faces import FOOTER, HEADER, ROW
from kernelgraph.model.node import Kind
from kernelgraph.model.types import can_link
from kernelgraph.model.wiring import Socket, Wiring, split_link

_SUBSTEPS = {"type": "input", "data": "int", "min": 1, "soft_max": 16, "doc": "Repeats in each frame."}
_SUBSTEPS_HEIGHT = HEADER + ROW + FOOTER + GAP_DOWN


def wrap(wiring: Wiring, names: Collection[str], group: str) -> Graph:
    """An input is carried if the nodes give an output of its name, or if a Feedback node brings it their output."""
    kinds = {name: wiring.specs[name].kind for name in wiring.order if name in names}
    members = [n for n, kind in kinds.items() if not (kind.is_source or kind in (Kind.OUTPUT, Kind.FEEDBACK))]
    carried, added = _fed_back(wiring, members), list[str]()
    for output, targets in _namesakes(wiring, members, carried).items():
        link = wiring.graph.nodes[targets[0][0]].links.get(targets[0][1])
        if not link or wiring.upstream([split_link(link)[0]]).isdisjoint(members):  # else it is simulated already
            wiring, feedback = _with_feedback(wiring, output, targets)
            link = f"{feedback}.value"
            added.append(feedback)
        carried[link] = ".".join(output)
    if not carried:
        raise InputError(
            "there is nothing to carry from one step to the next; "
            "select kernels that have an output with the name and the type of an input"
        )
    wiring, members = _with_loop_clock(wiring, members)
    free = edits.Names(members)
    ports = {free.take(_port_name(wiring, members, link)): (link, source) for link, source in carried.items()}
    graph = grouping.group_nodes(wiring, members, group, ports)
    for port, (link, source) in ports.items():
        if split_link(source)[0] not in members:  # it takes over the value of another Feedback node
            graph = edits.set_link(graph, (wiring.origin(split_link(link))[0], "next"), (group, port))
    graph = _with_substeps(wiring.rewired(graph, wiring.library), group)
    return arranging.put_before(wiring.rewired(graph, wiring.library), added, group) if added else graph


def _fed_back(wiring: Wiring, members: Collection[str]) -> dict[str, str]:
    """For each link that comes from a Feedback node, the link that gives its next value, where that is at hand."""
    entering = {link: wiring.origin(link) for name in members for link in wiring.links[name].values()}
    following = {
        link: wiring.origin(wiring.links[source]["next"])
        for link, (source, _) in entering.items()
        if wiring.specs[source].kind is Kind.FEEDBACK and "next" in wiring.links[source] and source not in wiring.passes
    }
    found = {link: source for link, source in following.items() if source[0] in members}
    while later := {a: b for a in following.keys() - found.keys() for b in found if following[a] == entering[b]}:
        found |= dict(sorted(later.items()))
    return {".".join(link): ".".join(source) for link, source in found.items()}


def _namesakes(wiring: Wiring, members: list[str], carried: Collection[str]) -> dict[Socket, list[Socket]]:
    """The inputs that each output should feed. Of several outputs with one name, the last that uses the input does."""
    found: dict[Socket, list[Socket]] = {}
    makers = [name for name in reversed(members) if wiring.specs[name].kind is not Kind.REROUTE]
    uses = {name: wiring.upstream([name], delayed=False) for name in makers}
    for name in reversed(makers):
        links = wiring.graph.nodes[name].links
        for port in wiring.specs[name].inputs:
            if port in links and (links[port] in carried or split_link(links[port])[0] in makers):
                continue
            fitting = (
                maker
                for maker in makers
                if port in wiring.specs[maker].outputs
                and can_link(wiring.output_type((maker, port)), wiring.input_type((name, port)))
            )
            if maker := min(fitting, key=lambda maker: name not in uses[maker], default=None):
                found.setdefault((maker, port), []).append((name, port))
    for targets in found.values():  # one that is linked elsewhere stays so
        had = {(name, port): wiring.graph.nodes[name].links.get(port) for name, port in targets}
        first = next(filter(None, had.values()), None)
        targets[:] = sorted((t for t in targets if had[t] in (first, None)), key=lambda t: not had[t])
    return found


def _with_feedback(wiring: Wiring, output: Socket, targets: list[Socket]) -> tuple[Wiring, str]:
    """It starts from what the first of those inputs had."""
    graph, (first, port) = wiring.graph, targets[0]
    node = graph.nodes[first]
    if port not in node.links and (
        port in node.input_values or wiring.specs[first].inputs[port].fallback() is not None
    ):
        graph = conversions.expose(wiring, first, port)
    name = edits.free_name(f"{port}_state", graph.nodes)
    links = edits.merged({"next": ".".join(output)}, {"initial": graph.nodes[first].links.get(port)})
    graph = edits.add_node(graph, name, {"type": "feedback", "links": links})
    for target in targets:
        graph = edits.set_link(graph, target, (name, "value"))
    return wiring.rewired(graph, wiring.library), name


def _with_loop_clock(wiring: Wiring, members: list[str]) -> tuple[Wiring, list[str]]:
    """The nodes take `time` and `dt` from a Loop node, so that more substeps do not make the simulation run faster."""
    graph, clocks = wiring.graph, set()
    loop = edits.free_name("substep", graph.nodes)
    for name in members:
        for port, link in wiring.links[name].items():
            source, output = wiring.origin(link)
            if wiring.specs[source].kind is Kind.TIME and output in ("time", "dt"):
                graph = edits.set_link(graph, (name, port), (loop, output))
                clocks.add(source)
    if not clocks:
        return wiring, members
    graph = edits.add_node(graph, loop, {"type": "loop", "position": list(arranging.positions(wiring)[members[0]])})
    used = {split_link(link)[0] for node in graph.nodes.values() for link in node.links.values()}
    return wiring.rewired(edits.remove_nodes(graph, clocks - used), wiring.library), [*members, loop]


def _port_name(wiring: Wiring, members: list[str], link: str) -> str:
    """That of an input which the link feeds, if possible one that is also the name of an output."""
    ports = [port for name in members for port, other in wiring.graph.nodes[name].links.items() if other == link]
    return min(ports, key=lambda port: not any(port in wiring.specs[name].outputs for name in members))


def _with_substeps(wiring: Wiring, group: str) -> Graph:
    """That input, and any Loop node, go under the group's other inputs."""
    inner, places = wiring.graph.inside(group), arranging.boxes(wiring.inner[group])
    name = edits.free_name("substeps", {*inner.nodes, *wiring.specs[group].outputs})
    column = bounds([places[port] for port in wiring.specs[group].inputs])
    stacked = [name, *(other for other, node in inner.nodes.items() if node.kind is Kind.LOOP)]
    spots = {other: (column.x, column.bottom + GAP_DOWN + row * _SUBSTEPS_HEIGHT) for row, other in enumerate(stacked)}
    inner = edits.move_nodes(edits.add_node(inner, name, _SUBSTEPS | {"values": {"value": 1}}), spots)
    return edits.set_keys(wiring.graph.with_inside(group, inner), group, repeat=name)
