"""Edits to the attributes of a Kernel node, which keep its links, values, sizes and code in step."""

import re
from typing import Any, Literal, TypeAlias

import numpy as np

from kernelgraph.model.edits import merged, redirect, set_keys, set_link, set_value
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import PortSpec, Table, check_name, parse_port, port_table
from kernelgraph.model.specs import spec_of
from kernelgraph.model.values import neutral, plain

Side: TypeAlias = Literal["inputs", "outputs"]

_STARTER_DIM = [256, 256]
STARTER: Table = {
    "type": "kernel",
    "dim": _STARTER_DIM,
    "inputs": {},
    "outputs": {"result": "float[,]"},
    "code": """\
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i, j = wp.tid()
    outputs.result[i, j] = wp.sin(0.05 * float(i)) * wp.cos(0.05 * float(j))
""",
}


def add_attribute(graph: Graph, node: str, side: Side, name: str, declared: object) -> Graph:
    _check_free(graph, node, side, name)
    parse_port(declared)
    return _set_ports(graph, node, side, _ports(graph, node, side) | {name: declared})


def remove_attribute(graph: Graph, node: str, side: Side, name: str) -> Graph:
    if side == "outputs":
        graph = redirect(graph, {}, {(node, name): None})
    else:
        graph = set_value(set_link(graph, (node, name), None), node, name, None)
        if graph.nodes[node].get("iteration_input") == name:
            graph = set_keys(graph, node, iteration_input=None)
    return _set_ports(graph, node, side, merged(_ports(graph, node, side), {name: None}))


def move_attribute(graph: Graph, node: str, side: Side, name: str, steps: int) -> Graph:
    ports = _ports(graph, node, side)
    order = [other for other in ports if other != name]
    order.insert(max(0, list(ports).index(name) + steps), name)
    return _set_ports(graph, node, side, {other: ports[other] for other in order})


def change_attribute(graph: Graph, node: str, side: Side, name: str, /, **options: Any) -> Graph:
    """Change its `type` or other options. Links stay, and a value takes the nearest form that the port allows."""
    ports = _ports(graph, node, side)
    table = merged(port_table(ports[name]), options)
    port = parse_port(table)
    graph = _set_ports(graph, node, side, ports | {name: table["type"] if len(table) == 1 else table})
    return refit_value(graph, node, name, port) if side == "inputs" else graph


def refit_value(graph: Graph, node: str, name: str, port: PortSpec) -> Graph:
    """Adapt an input's value to a port whose type or limits have changed."""
    value = graph.nodes[node].get("values", {}).get(name)
    try:
        if value is not None:
            port.accept(value)
    except InputError:
        return set_value(graph, node, name, _nearest(value, port))
    return graph


def _nearest(value: Any, port: PortSpec) -> Any:
    if port.type.rank or not port.type.is_numeric:
        return None
    fitted = neutral(port.type).astype(float)
    try:
        numbers = np.asarray(value, float).ravel()[: fitted.size]
        fitted.flat[: fitted.size if numbers.size == 1 else numbers.size] = numbers
        fitted = np.clip(fitted, -np.inf if port.min is None else port.min, np.inf if port.max is None else port.max)
        dtype = port.type.element.dtype
        with np.errstate(all="ignore"):
            return plain(port.accept(np.asarray(fitted if dtype.kind == "f" else np.rint(fitted), dtype)))
    except (InputError, TypeError, ValueError, OverflowError):
        return None


def rename_attribute(graph: Graph, node: str, side: Side, old: str, new: str) -> Graph:
    if old == new:
        return graph
    _check_free(graph, node, side, new)
    table = graph.nodes[node]

    def rekeyed(items: Table) -> Table:
        return {new if key == old else key: value for key, value in items.items()}

    def resized(size: Any) -> Any:
        if isinstance(size, list):
            return [resized(item) for item in size]
        return re.sub(rf"(?<![\w.]){re.escape(old)}\b(?!\s*\()", new, size) if isinstance(size, str) else size

    changes: Table = {side: rekeyed(table[side])}
    if "code" in table:
        changes["code"] = re.sub(rf"(?<![\w.]){side}\.{re.escape(old)}\b", f"{side}.{new}", table["code"])
    if side == "outputs":
        return redirect(set_keys(graph, node, **changes), {}, {(node, old): new})
    changes |= {key: rekeyed(table[key]) for key in ("links", "values") if key in table}
    changes |= {
        key: resized(table[key]) for key in ("dim", "block_dim", "iterations", "iteration_input") if key in table
    }
    changes["outputs"] = {
        name: port | {"shape": resized(port["shape"])}
        if isinstance(port, dict) and port.get("shape", "kernel") != "kernel"
        else port
        for name, port in table.get("outputs", {}).items()
    }
    return set_keys(graph, node, **changes)


def _ports(graph: Graph, node: str, side: Side) -> Table:
    ports: Table = graph.nodes[node].get(side, {})
    return ports


def _check_free(graph: Graph, node: str, side: Side, name: str) -> None:
    check_name(name, side[:-1])
    if name in _ports(graph, node, side):
        raise InputError(f"there is an {side[:-1]} called '{name}' already; choose another name", node=node)


def _set_ports(graph: Graph, node: str, side: Side, ports: Table) -> Graph:
    """Replace one side's ports, and write down the launch shape so that their order never decides it."""
    before = graph.nodes[node]
    had, have = (
        [name for name, port in spec_of(table, {}).inputs.items() if port.type.rank]
        for table in (before, before | {side: ports})
    )
    dim = before.get("dim", had[0] if had else _STARTER_DIM)
    first_array_arrives = dim == _STARTER_DIM and not had
    if first_array_arrives or (dim in had and dim not in have):
        dim = have[0] if have else _STARTER_DIM
    return set_keys(graph, node, **{"dim": dim, side: ports})
