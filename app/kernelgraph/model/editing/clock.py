"""Linking a new input to the clock."""

from kernelgraph.model.editing import edits
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import arranging
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import CORE, Library
from kernelgraph.model.types import can_link
from kernelgraph.model.wiring import Wiring


def link_to_clock(graph: Graph, name: str, ports: list[str], library: Library, is_repeated: bool = False) -> Graph:
    """Link those of a node's inputs that are called `time`, `frame` or `dt`, and add a clock if there is none.

    In a group that `is_repeated`, `time` and `dt` are those of the repeat.
    """
    inputs, node = graph.spec(name, library).inputs, graph.nodes[name]
    for port in (port for port in ports if port in inputs and port in CORE[Kind.TIME].outputs):
        kind = Kind.LOOP if is_repeated and port != "frame" else Kind.TIME
        is_given = port in node.links | node.input_values | node.input_keys
        if is_given or not can_link(CORE[kind].outputs[port].type, inputs[port].type):
            continue
        if not (clock := next((other for other, table in graph.nodes.items() if table.kind is kind), None)):
            clock = edits.free_name("loop" if kind is Kind.LOOP else "clock", graph.nodes)
            position = list(arranging.free_place_before(Wiring(graph, library), name))
            graph = edits.add_node(graph, clock, {"type": kind.value, "position": position})
        graph = edits.set_link(graph, (name, port), (clock, port))
    return graph
