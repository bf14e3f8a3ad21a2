"""Edits to the attributes of a Kernel or Python node, which keep its links, values, sizes and code in step.

An attribute that a bundle lists is named as `geo.points`.
"""

import contextlib
import keyword
import re
from typing import Any, Literal, TypeAlias

import numpy as np

from kernelgraph.model.curves import keys_of
from kernelgraph.model.editing import presets
from kernelgraph.model.editing.animation import set_curve
from kernelgraph.model.editing.edits import free_name, merged, redirect, set_keys, set_link, set_value
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table, carry_of, check_name, parse_port, port_table, repeats
from kernelgraph.model.specs import NodeSpec, spec_of
from kernelgraph.model.types import ANY, BUNDLE, Type
from kernelgraph.model.values import neutral, plain

Side: TypeAlias = Literal["inputs", "outputs"]
SIDES: tuple[Side, Side] = ("inputs", "outputs")

LAUNCH_SIZES = {1: 1024, 2: 256, 3: 32, 4: 16}  # of each axis, for each rank, until the user says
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
PYTHON_STARTER: Table = {
    "type": "python",
    "inputs": {"count": {"type": "int", "min": 0, "soft_max": 1000}},
    "outputs": {"result": "float[]"},
    "values": {"count": 200},
    "code": """\
def compute(inputs, outputs):
    outputs.result = np.sinc(np.linspace(-5, 5, inputs.count))
""",
}


def ports_of(node: Table, side: Side, bundle: str = "") -> Table:
    """The declarations of one side's attributes, or of those that one of its bundles lists."""
    ports = port_table(node[side][bundle]).get("attributes") if bundle else node.get(side)
    return ports if isinstance(ports, dict) else {}


def launch_shapes(spec: NodeSpec) -> list[str]:
    """The arrays that a kernel can be launched over. A bundle that lists none is taken to be geometry."""
    shapes = []
    for name, port in spec.inputs.items():
        if port.type == BUNDLE:
            listed = [key for key, attribute in (port.attributes or {}).items() if attribute.type.rank]
            shapes += [f"{name}.{key}" for key in listed or ["points"]]
        elif port.type.rank:
            shapes.append(name)
    return shapes


def launch_rank(node: Table) -> int:
    """The number of axes in a kernel's launch shape. An output of this rank needs no shape of its own."""
    inputs = spec_of(node, {}).inputs
    dim = node.get("dim", next((name for name, port in inputs.items() if port.type.rank), None))
    rank = len(dim) if isinstance(dim, list) else inputs[str(dim)].type.rank if str(dim) in inputs else 1
    return min(max(rank, 1), 4)


def thread_axes(code: str) -> int:
    """The number of indices that some code takes from `wp.tid()`."""
    unpacked = re.search(r"^\s*([\w, ]+?)\s*=\s*\w+\.tid\(\)", code, re.MULTILINE)
    return min(unpacked[1].count(",") + 1, 4) if unpacked else 1


def code_names(code: str, side: Side) -> list[str]:
    """What some code calls its inputs, or its outputs: in `compute`, and in the functions that it hands them to."""
    compute = re.search(r"\bdef compute\(\s*(\w+)[^,)]*,\s*(\w+)", code)
    annotated = re.findall(rf"\b(\w+)\s*:\s*{side.title()}\b", code)
    return [compute[1 if side == "inputs" else 2] if compute else side, *annotated]


def add_matching(graph: Graph, node: str, side: Side, wanted: str, other: PortSpec) -> tuple[Graph, str]:
    """Add an attribute that can be linked to the port `other`, and give the name that it got."""
    table, kind = graph.nodes[node], other.known
    if table.kind is Kind.KERNEL:
        if kind.is_text:
            raise InputError(f"a kernel takes numbers, arrays and bundles, not a {kind}; use a Python node")
        if side == "outputs" and kind.is_bundle:
            kind = BUNDLE
        elif side == "outputs":
            kind = Type(kind.name if kind.is_numeric else "float", kind.rank or launch_rank(table))
        elif kind == ANY:
            kind = Type(other.type.name, launch_rank(table))
    name = free_name(wanted if wanted.isidentifier() else "x", {*ports_of(table, side), *keyword.kwlist})
    return add_attribute(graph, node, side, name, str(kind)), name


def add_attribute(graph: Graph, node: str, side: Side, name: str, declared: object) -> Graph:
    bundle, key, ports = _find(graph, node, side, name)
    _check_free(ports, side, key)
    parse_port(declared)
    return _set_ports(graph, node, side, bundle, ports | {key: declared})


def remove_attribute(graph: Graph, node: str, side: Side, name: str) -> Graph:
    bundle, key, ports = _find(graph, node, side, name)
    return _set_ports(drop_references(graph, node, side, name), node, side, bundle, merged(ports, {key: None}))


def drop_references(graph: Graph, node: str, side: Side, name: str) -> Graph:
    """Removes a port's links and value, and its name from other keys."""
    graph = set_keys(graph, node, **_references(graph.nodes[node], side, name, None))
    if side == "outputs":
        return redirect(graph, {}, {(node, name): None})
    graph = set_value(set_link(graph, (node, name), None), node, name, None)
    return set_keys(graph, node, iteration_input=None) if graph.nodes[node].get("iteration_input") == name else graph


def set_options(graph: Graph, node: str, side: Side, name: str, options: Table | None) -> Graph:
    """Replaces what a plain kernel's node declares of one port."""
    ports = merged(ports_of(graph.nodes[node], side), {name: options and _briefly(options)})
    return set_keys(graph, node, **{side: ports})


def move_attribute(graph: Graph, node: str, side: Side, name: str, steps: int) -> Graph:
    bundle, key, ports = _find(graph, node, side, name)
    order = [other for other in ports if other != key]
    order.insert(max(0, list(ports).index(key) + steps), key)
    return _set_ports(graph, node, side, bundle, {other: ports[other] for other in order})


def change_attribute(graph: Graph, node: str, side: Side, name: str, /, **options: Any) -> Graph:
    """Change its `type` or other options. Links stay, and a value takes the nearest form that the port allows."""
    bundle, key, ports = _find(graph, node, side, name)
    table = merged(port_table(ports[key]), options)
    port = parse_port(table)
    table = merged(table, dict.fromkeys(["shape", "fill"] if port.type == BUNDLE else ["attributes"]))
    graph = _set_ports(graph, node, side, bundle, ports | {key: _briefly(table)})
    return refit_value(graph, node, name, port) if side == "inputs" else graph


def refit_value(graph: Graph, node: str, name: str, port: PortSpec) -> Graph:
    """Adapt an input's value, or its keys, to a port whose type or limits have changed."""
    if keys := keys_of(graph.nodes[node], name):
        fitted = [key | {"value": _nearest(key["value"], port)} for key in keys]
        if any(key["value"] is None for key in fitted):
            return set_value(graph, node, name, None)
        return graph if repr(fitted) == repr(keys) else set_curve(graph, node, name, fitted)
    value = graph.nodes[node].input_values.get(name)
    return graph if value is None or (new := _nearest(value, port)) is value else set_value(graph, node, name, new)


def _nearest(value: Any, port: PortSpec) -> Any:
    """The value itself, if the port takes it."""
    with contextlib.suppress(InputError):
        port.accept(value)
        return value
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
    """`new` is a plain name, in a bundle too."""
    bundle, old_key, ports = _find(graph, node, side, old)
    if old_key == new:
        return graph
    _check_free(ports, side, new)
    new_key, new = new, f"{bundle}.{new}" if bundle else new
    graph = rename_references(graph, node, side, old, new)
    table = graph.nodes[node]
    changes: Table = {side: _with_ports(table, side, bundle, rekeyed(ports, old_key, new_key))}
    if "code" in table:
        # An output bundle that lists nothing has the attributes of the input with its name.
        inherits = bundle in ports_of(table, "outputs") and not ports_of(table, "outputs", bundle)
        owners = code_names(table.code, side) + (code_names(table.code, "outputs") if inherits else [])
        sides = "|".join(owners)
        changes["code"] = re.sub(rf"(?<![\w.])({sides})\.{re.escape(old)}\b", rf"\1.{new}", table.code)
    return set_keys(graph, node, **changes)


def rekeyed(items: Table, old: str, new: str) -> Table:
    return {new if key == old else key: value for key, value in items.items()}


def rename_references(graph: Graph, node: str, side: Side, old: str, new: str) -> Graph:
    """Moves a port's links and value to its new name, and puts that in sizes and other keys."""

    def resized(size: Any) -> Any:
        if isinstance(size, list):
            return [resized(item) for item in size]
        return re.sub(rf"(?<![\w.]){re.escape(old)}\b(?!\s*\()", new, size) if isinstance(size, str) else size

    def reshaped(port: Any) -> Any:
        if isinstance(port, dict) and isinstance(port.get("attributes"), dict):
            return port | {"attributes": {name: reshaped(item) for name, item in port["attributes"].items()}}
        is_shaped = isinstance(port, dict) and port.get("shape", "kernel") != "kernel"
        return port | {"shape": resized(port["shape"])} if is_shaped else port

    table = graph.nodes[node]
    changes = _references(table, side, old, new)
    if side == "outputs":
        return redirect(set_keys(graph, node, **changes), {}, {(node, old): new})
    changes |= {
        key: rekeyed(table[key], old, new) for key in ("links", "values", "keys") if isinstance(table.get(key), dict)
    }
    changes |= {
        key: resized(table[key]) for key in ("dim", "block_dim", "iterations", "iteration_input") if key in table
    }
    changes["presets"] = presets.renamed(table, {old: new})
    changes["outputs"] = {name: reshaped(port) for name, port in table.outputs.items()}
    return set_keys(graph, node, **changes)


def _references(node: Node, side: Side, old: str, new: str | None) -> Table:
    """The node's `carry` and `fit` once a port has been renamed or, with None, removed."""

    def follow(name: Any) -> Any:
        return new and new + name[len(old) :] if f"{name}.".startswith(f"{old}.") else name

    changes: Table = {}
    if side == "inputs" and isinstance(ticks := node.get("fit"), list):
        changes["fit"] = list(filter(None, map(follow, ticks))) or None
    if node.kind is not Kind.KERNEL:
        return changes
    with contextlib.suppress(InputError):  # a carry that cannot be read stays as it is
        carry = carry_of(node)
        if repeats(node) and all(old in ports_of(node, each) for each in SIDES):  # its name made it carry
            carry.setdefault(old, old)
        pairs = (
            (follow(name), output) if side == "inputs" else (name, follow(output)) for name, output in carry.items()
        )
        changes["carry"] = {name: output for name, output in pairs if name and output and name != output}
    return changes


def _find(graph: Graph, node: str, side: Side, name: str) -> tuple[str, str, Table]:
    """An attribute's bundle (or ""), its name there, and the table of ports that holds it."""
    bundle, _, key = ("", "", name) if name in ports_of(graph.nodes[node], side) else name.rpartition(".")
    return bundle, key, ports_of(graph.nodes[node], side, bundle)


def _check_free(ports: Table, side: Side, name: str) -> None:
    check_name(name, side[:-1])
    if name in ports:
        raise InputError(f"there is an {side[:-1]} called '{name}' already; choose another name")


def _briefly(declaration: Table) -> Any:
    return declaration["type"] if list(declaration) == ["type"] else declaration


def _with_ports(node: Table, side: Side, bundle: str, ports: Table) -> Table:
    """All the ports of one side, with `ports` in place of the bundle's attributes or, with no bundle, of them all."""
    if not bundle:
        return ports
    return ports_of(node, side) | {bundle: _briefly(merged(port_table(node[side][bundle]), {"attributes": ports}))}


def _set_ports(graph: Graph, node: str, side: Side, bundle: str, ports: Table) -> Graph:
    """Replace some ports, and write down a kernel's launch shape so that their order never decides it."""
    before = graph.nodes[node]
    changes: Table = {side: _with_ports(before, side, bundle, ports)}
    if before.kind is Kind.KERNEL:
        had, have = (launch_shapes(spec_of(table, {})) for table in (before, before | changes))
        dim = before.get("dim", had[0] if had else _STARTER_DIM)
        first_array_arrives = dim == _STARTER_DIM and not had
        if first_array_arrives or (dim in had and dim not in have):
            dim = have[0] if have else _STARTER_DIM
        changes = {"dim": dim} | changes
    return set_keys(graph, node, **changes)
