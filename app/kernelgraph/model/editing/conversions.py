"""Edits that change a node's form and leave its results as they were."""

from typing import Any

import numpy as np

from kernelgraph.model import curves
from kernelgraph.model.editing import edits, presets
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.layout import arranging
from kernelgraph.model.node import as_node
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import NodeSpec, spec_of
from kernelgraph.model.types import FLOAT, INT, Type, element_named
from kernelgraph.model.values import plain
from kernelgraph.model.wiring import Wiring


def to_kernel(wiring: Wiring, name: str, kernel: Table) -> Graph:
    """Replace a library node by the Kernel node that it last ran as. Its menus are constants in that code."""
    node, ports = wiring.graph.nodes[name], spec_of(kernel, {}).inputs
    links = {port: link for port, link in node.links.items() if port in ports}
    values = {port: value for port, value in as_node(kernel).input_values.items() if port not in links}
    for port, value in node.input_values.items():
        if port in ports and (fitted := _fitted(value, ports[port])) is not None:
            values[port] = fitted
    keyed = {port: keys for port, keys in node.input_keys.items() if port in ports}
    keys = {key: value for key, value in kernel.items() if key != "code"}
    keys |= {"links": links, "values": values, "keys": keyed}
    graph = edits.set_keys(wiring.graph, name, **keys, formula=None, code=kernel["code"])
    after = Wiring(graph, wiring.library, wiring.entering, wiring.around)
    for other, problem in after.problems.items():
        if other not in wiring.problems:
            raise InputError(f"a kernel's ports have fixed types, which would break '{other}': {problem}")
    return graph


def _fitted(value: Any, port: PortSpec) -> Any:
    try:
        return plain(port.accept(np.asarray(value, port.type.element.dtype) if port.type.is_numeric else value))
    except (InputError, TypeError, ValueError, OverflowError):
        return None  # it is hidden by a link, to something that it could not be


def expose(wiring: Wiring, name: str, port: str) -> Graph:
    """Move an input's value to a new Input node: a port of the group that it is in, or a parameter of the graph."""
    graph = wiring.graph
    node = {"type": "input", "position": list(arranging.free_place_before(wiring, name))}
    parameter = edits.free_name(port, graph.nodes)
    graph = edits.add_node(graph, parameter, node | parameter_for(wiring, name, port))
    return edits.set_link(edits.set_value(graph, name, port, None), (name, port), (parameter, "value"))


def parameter_for(wiring: Wiring, name: str, port: str) -> Table:
    """The keys of an Input node with the type, the limits and the value or keys of an input."""
    graph, spec = wiring.graph, wiring.specs[name]
    declared, keys = spec.inputs[port], wiring.keys_of(name, port)
    value = plain(curves.curve_of(keys, spec, declared).at(0)) if keys else graph.nodes[name].input_values.get(port)
    data = declared.fallback() if value is None else declared.accept(value)
    kind = declared.known if data is None else declared.type_of(data)
    if declared.variable == "T" and isinstance(data, np.ndarray) and not data.ndim and data.dtype.kind != "b":
        kind = number_type(spec) or (INT if data.dtype.kind in "iu" and "int" in spec.dtypes else FLOAT)
    if value is None and data is not None and not declared.optional:
        value = plain(data)
    given = {"values": None if value is None else {"value": value}}
    if keys:
        given = {"keys": {"value": keys}}
    saved = {"presets": presets.of_input(graph.nodes[name], port)}
    return edits.merged({"data": str(kind)}, declared.options | given | saved)


def number_type(spec: NodeSpec) -> Type | None:
    """The type of the numbers that a generic node works in, where its links tell."""
    known = (port.known for port in spec.outputs.values() if port.variable and port.known.is_numeric)
    return next((Type(element_named(kind.element.dtype) or "float") for kind in known), None)
