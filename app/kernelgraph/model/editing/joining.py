"""Which ports fit a wire, and the edits that link a node without the user having to pick the port."""

from collections.abc import Collection
from dataclasses import replace

from kernelgraph.model import bypass, generics
from kernelgraph.model.editing import attributes, edits, parameters
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import arranging, faces
from kernelgraph.model.layout.faces import SPARE
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import ANY, BUNDLE, ELEMENTS, Type, can_link
from kernelgraph.model.wiring import Socket, Wiring

_VAGUE_NAMES = ("value", "result")


def takes(spec: NodeSpec, name: str, kind: Type) -> bool:
    """Whether an input is meant for this type. A link allows more: an array for one value, a number for a vector."""
    port = spec.inputs.get(name, PortSpec(ANY))
    if kind == ANY or not can_link(kind, port.known):
        return kind == ANY and not port.type.is_text
    has_rank = port.known != ANY or (port.variable == "Scalar" and not port.any_rank)
    if has_rank and kind.rank != port.type.rank:
        return False
    if kind.name == "any" or not generics.is_generic(spec, port):
        return True
    try:
        element = generics.resolve(spec, {name: kind}).element
    except InputError:
        return False
    return port.variable != "T" or ELEMENTS[element].shape == kind.element.shape


def inputs_for(spec: NodeSpec, kind: Type) -> list[str]:
    """The inputs that fit a type, in their order, but those that would convert it last."""
    fitting = [name for name in spec.inputs if spec.kind is not Kind.INPUT and takes(spec, name, kind)]
    return sorted(fitting, key=lambda name: (want := spec.inputs[name].known).is_numeric and not want.stored_like(kind))


def outputs_for(spec: NodeSpec, target: NodeSpec, port: str) -> list[str]:
    """The outputs that can give what an input of `target` takes, those that are just that type first."""
    want = target.inputs.get(port, PortSpec(ANY)).known
    fitting = [name for name in spec.outputs if any(takes(target, port, k) for k in _could_give(spec, name, want))]
    return sorted(fitting, key=lambda name: not spec.outputs[name].known.stored_like(want))


def _could_give(spec: NodeSpec, output: str, want: Type) -> list[Type]:
    port = spec.outputs[output]
    if port.inferred or not spec.runs_as or not (port.variable or port.any_rank or spec.dim):
        return [port.known]
    operands = [name for name, operand in spec.inputs.items() if operand.variable == "T"]
    is_lifted = want.is_numeric and operands and takes(spec, operands[0], want) and want.element.shape
    elements = {"T": [*spec.dtypes, *[want.name] * bool(is_lifted)], "Scalar": ["float"], "Complex": ["vec2"]}
    if spec.dim:
        ranks = [generics.Binding("float", {}, False, False).rank(spec)]
    else:
        ranks = [want.rank if port.any_rank else port.type.rank]
    return [Type(element, rank) for element in elements.get(port.variable, [port.type.name]) for rank in ranks]


def link(wiring: Wiring, source: Socket, target: Socket, kind: Type | None = None) -> Graph:
    """Link two ports.

    Either may be a spare socket. `kind` is the source's actual type, if its port leaves that open.
    """
    graph, kind = wiring.graph, kind or wiring.output_type(source)
    if reason := refusal(wiring, source, target):
        raise InputError(f"not linked: {reason}")
    if target[1] == SPARE:
        graph, port = _add_input(wiring, target[0], _name_after(source), kind)
        target = target[0], port
    elif source[1] == SPARE:
        graph, port = _add_output(wiring, source[0], target)
        source = source[0], port
    return edits.set_link(graph, target, source)


def refusal(wiring: Wiring, source: Socket, target: Socket) -> str | None:
    if source[1] == target[1] == SPARE:
        return "a spare socket takes its type from the wire's other end, which must be a port"
    return wiring.refusal(source, target)


def feed(wiring: Wiring, source: Socket, name: str, kind: Type | None = None) -> Graph:
    """Link an output to the first free input of a node that fits, or else to its spare socket."""
    kind = kind or wiring.output_type(source)
    free = [port for port in inputs_for(wiring.specs[name], kind) if port not in wiring.links[name]]
    if not (free or "in" in faces.spares(wiring.graph.nodes[name], wiring.specs[name])):
        raise InputError(f"not linked: '{name}' has no free input that takes {kind}")
    return link(wiring, source, (name, next(iter(free), SPARE)), kind)


def draw(wiring: Wiring, name: str, target: Socket) -> Graph:
    """Link an input to the first output of a node that fits, or else to its spare socket."""
    spec = wiring.specs[target[0]]
    fitting = outputs_for(wiring.specs[name], spec, target[1])
    if not (fitting or "out" in faces.spares(wiring.graph.nodes[name], wiring.specs[name])):
        raise InputError(f"not linked: '{name}' has no output that gives {wiring.input_type(target)}")
    return link(wiring, (name, next(iter(fitting), SPARE)), target)


def insert(wiring: Wiring, name: str, target: Socket, kind: Type | None = None) -> Graph:
    """Put a node into the wire that ends at an input."""
    fed = wiring.rewired(feed(wiring, wiring.links[target[0]][target[1]], name, kind), wiring.library)
    return draw(fed, name, target)


def reroute(graph: Graph, target: Socket, position: tuple[float, float]) -> Graph:
    """Put a reroute into the wire that ends at an input."""
    name = edits.free_name("reroute", graph.nodes)
    graph = edits.add_node(
        graph, name, {"type": "reroute", "links": {"value": graph.nodes[target[0]].links[target[1]]}}
    )
    return edits.set_link(edits.move_nodes(graph, {name: position}), target, (name, "value"))


def delete(wiring: Wiring, names: Collection[str]) -> Graph:
    """Remove nodes and their links. The wire through a reroute stays."""
    reroutes = [name for name in names if wiring.specs[name].kind is Kind.REROUTE]
    return edits.remove_nodes(dissolve(wiring, reroutes) if reroutes else wiring.graph, names)


def dissolve(wiring: Wiring, names: Collection[str]) -> Graph:
    """Remove nodes and reconnect the links across them, as if the nodes had been bypassed."""
    graph, names = wiring.graph, set(names)
    sources: dict[str, str | None] = {}
    for name in (name for name in wiring.order if name in names):
        linked = {port: wiring.output_type(source) for port, source in wiring.links[name].items()}
        links, passes = graph.nodes[name].links, bypass.passes(wiring.specs[name], linked)
        for output, port in passes.items():
            sources[f"{name}.{output}"] = sources.get(links[port], links[port]) if port in links else None
    return edits.remove_nodes(edits.relink(graph, sources), names)


def _name_after(socket: Socket) -> str:
    return socket[0] if socket[1] in _VAGUE_NAMES else socket[1]


def _add_input(wiring: Wiring, name: str, wanted: str, kind: Type) -> tuple[Graph, str]:
    graph, node = wiring.graph, wiring.graph.nodes[name]
    if node.kind is Kind.GROUP:
        inner = graph.inside(name)
        port = edits.free_name(wanted, {*inner.nodes, *wiring.specs[name].outputs})
        table: Table = {"type": "input", "data": str(kind)}
        if name in wiring.inner and (others := list(wiring.specs[name].inputs)):
            below = arranging.boxes(wiring.inner[name])
            table["position"] = [round(below[others[-1]].x), round(max(box.bottom for box in below.values())) + 20]
        return graph.with_inside(name, edits.add_node(inner, port, table)), port
    if wiring.specs[name].signature:
        return parameters.add_matching(graph, name, "inputs", wanted, PortSpec(kind))
    graph, port = attributes.add_matching(graph, name, "inputs", wanted, PortSpec(kind))
    is_used = any(source == name for source, _ in faces.wires(wiring).values())
    if not is_used and all(node.get(key) == attributes.STARTER[key] for key in ("code", "dim", "outputs")):
        graph = edits.set_keys(graph, name, **_copying(graph.nodes[name], port, kind))
    return graph, port


def _copying(node: Node, port: str, kind: Type) -> Table:
    """The keys that have a new kernel hand on its first array, since the code that it starts with would not suit."""
    head = attributes.STARTER["code"].split("    ")[0]
    if kind == BUNDLE:
        inputs = node.inputs | {port: {"type": "bundle", "attributes": {"points": "vec3[]"}}}
        body = f"    i = wp.tid()\n    outputs.{port}.points[i] = inputs.{port}.points[i]\n"
        return {"inputs": inputs, "outputs": {port: "bundle"}, "code": head + body}
    if node["dim"] != port:
        return {}
    index = ", ".join("ijkl"[: attributes.launch_rank(node)])
    body = f"    {index} = wp.tid()\n    outputs.result[{index}] = inputs.{port}[{index}]\n"
    return {"outputs": {"result": node.inputs[port]}, "code": head + body}


def _add_output(wiring: Wiring, name: str, target: Socket) -> tuple[Graph, str]:
    spec, other = wiring.specs[name], wiring.specs[target[0]].inputs.get(target[1], PortSpec(ANY))
    wanted = _name_after(target)
    if other.type.is_bundle:  # named like an input, it starts as a copy of that
        bundles = (key for key, port in spec.inputs.items() if port.type == BUNDLE and key not in spec.outputs)
        wanted = next(bundles, wanted)
    is_single = spec.kind is Kind.KERNEL and other.known.is_numeric and not other.known.rank
    other = replace(other, type=Type(other.type.name, 1)) if is_single else other
    ports = parameters if spec.signature else attributes
    graph, port = ports.add_matching(wiring.graph, name, "outputs", wanted, other)
    return ports.change_attribute(graph, name, "outputs", port, shape=[1]) if is_single else graph, port
