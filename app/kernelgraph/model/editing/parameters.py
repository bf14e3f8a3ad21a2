"""Edits to the ports of a plain kernel, which rewrite its signature. They mirror those of `attributes`.

A code file is never rewritten, so a node that has one can change only its options.
"""

import contextlib
import keyword
from typing import Any

from kernelgraph.model.editing import attributes, edits, following
from kernelgraph.model.editing.attributes import Side
from kernelgraph.model.editing.signature_text import SignatureText
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import PortSpec, Table, parse_port, port_table
from kernelgraph.model.signature.ports import code_in
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.storage.disk import normalised, stamp
from kernelgraph.model.types import ANY, BUNDLE, Type, parse_type


def code_of(graph: Graph, node: str) -> str:
    """It is empty for a file that cannot be read."""
    if (path := graph.nodes[node].code_file) is None:
        return normalised(graph.nodes[node].code)
    try:
        return code_in(file := graph.locate(path), stamp(file))
    except InputError:
        return ""


def header_of(graph: Graph, node: str) -> following.Header | None:
    """None if the code cannot be read, or the node does not say which of its kernels it means."""
    kernels = following.headers(code_of(graph, node))
    return kernels.get(graph.nodes[node].get("kernel", next(iter(kernels)) if len(kernels) == 1 else "compute"))


def ports_of(graph: Graph, node: str, spec: NodeSpec, side: Side, bundle: str = "") -> Table:
    """The ports of one side, or of one of its bundles, as if they were declared in full."""
    ports = spec.inputs if side == "inputs" else spec.outputs
    if bundle:
        ports = ports.get(bundle, PortSpec(ANY)).attributes or {}
    elif spec.problem and side == "inputs" and (header := header_of(graph, node)):
        ports = {name: ports.get(name, PortSpec(ANY)) for name in header.parameters}  # so that types can be given
    return {
        name: {"type": str(port.type), "optional": port.optional} | _options(graph, node, side, bundle, name)
        for name, port in ports.items()
    }


def taken(graph: Graph, node: str) -> set[str]:
    """The names that a new parameter cannot have."""
    with contextlib.suppress(Error):  # which the edit then reports
        return {*_text(graph, node).taken(), *keyword.kwlist}
    return set()


def add_attribute(graph: Graph, node: str, side: Side, name: str, declared: object) -> Graph:
    """An output that the code does not write yet is declared, so that it can be linked."""
    kind, before = parse_port(declared).type, graph.spec(node, {})
    graph = _narrowed(edits.set_keys(graph, node, code=_text(graph, node).added(name, kind)), node, name, kind)
    options = edits.merged(port_table(declared), {"type": None})
    if side == "outputs" and name not in graph.spec(node, {}).outputs:
        graph = _with_options(graph, node, "inputs", name, optional=True)
        options["type"] = str(kind)
    return following.with_launch_shape(_with_options(graph, node, side, name, **options), node, before)


def add_matching(graph: Graph, node: str, side: Side, wanted: str, other: PortSpec) -> tuple[Graph, str]:
    """Adds a parameter that can be linked to the port `other`, and gives the name that it got."""
    kind, name = other.known, edits.free_name(wanted if wanted.isidentifier() else "x", taken(graph, node))
    if kind == ANY or (side == "outputs" and not kind.rank):
        if kind.is_bundle:
            raise InputError(f"this kernel gives arrays, not a {kind}")
        kind = Type(kind.name if kind.is_numeric else "float", launch_rank(graph, node))
    return add_attribute(graph, node, side, name, str(kind)), name


def launch_rank(graph: Graph, node: str) -> int:
    signature = graph.spec(node, {}).signature
    return attributes.thread_axes(signature.code if signature else "")


def remove_attribute(graph: Graph, node: str, side: Side, name: str) -> Graph:
    text, before = _text(graph, node), graph.spec(node, {})
    graph = edits.set_keys(graph, node, code=text.removed(name))
    graph = following.rekeyed(graph, node, {other: None if other == name else other for other in text.names})
    return following.with_launch_shape(graph, node, before)


def rename_attribute(graph: Graph, node: str, side: Side, old: str, new: str) -> Graph:
    if old == new:
        return graph
    text = _text(graph, node)
    graph = edits.set_keys(graph, node, code=text.renamed(old, new))
    return following.rekeyed(graph, node, {name: new if name == old else name for name in text.names})


def move_attribute(graph: Graph, node: str, side: Side, name: str, steps: int) -> Graph:
    """Exchanges it with the port that is `steps` away. The launch shape stays as it was."""
    text, spec = _text(graph, node), graph.spec(node, {})
    order = list(ports_of(graph, node, spec, side))
    moved = edits.set_keys(graph, node, code=text.swapped(name, order[order.index(name) + steps]))
    had, has = (_default_dim(each, node) for each in (graph, moved))
    return moved if had == has or "dim" in graph.nodes[node] else edits.set_keys(moved, node, dim=had)


def change_attribute(graph: Graph, node: str, side: Side, name: str, /, **options: Any) -> Graph:
    """Changes its `type` or other options. A type that only narrows the annotation, such as `color3`, is an option."""
    before = graph.spec(node, {})
    if "type" in options:
        graph = _retyped(graph, node, name, parse_type(options.pop("type")))
    graph = _with_options(graph, node, side, name, **options)
    spec = graph.spec(node, {})
    if spec.problem and not before.problem:
        raise InputError(spec.signature.error.message if spec.signature and spec.signature.error else spec.problem)
    return attributes.refit_value(graph, node, name, spec.inputs[name]) if name in spec.inputs else graph


def _retyped(graph: Graph, node: str, name: str, kind: Type) -> Graph:
    spec, is_embedded = graph.spec(node, {}), graph.nodes[node].code_file is None
    if is_embedded and name in (text := _text(graph, node)).names:
        old = spec.inputs.get(name, PortSpec(ANY)).type
        if spec.problem or not old.stored_like(kind):
            graph = edits.set_keys(graph, node, code=text.retyped(name, kind))
            graph = _with_options(graph, node, "inputs", name, attributes=None)
        if not kind.rank or old == BUNDLE:
            graph = attributes.set_options(graph, node, "outputs", name, None)
        elif kind.rank != old.rank:
            graph = _with_options(graph, node, "outputs", name, shape=None)
    # An output that the code does not write may be declared by nothing but its type.
    is_declared = "type" in _options(graph, node, "outputs", *name.rpartition(".")[::2])
    graph = _with_options(graph, node, "outputs", name, type=str(kind) if is_declared else None)
    graph = _narrowed(_with_options(graph, node, "inputs", name, type=None), node, name, kind)
    return following.with_launch_shape(graph, node, spec)


def _narrowed(graph: Graph, node: str, name: str, kind: Type) -> Graph:
    """Declares a type that the annotation alone does not give."""
    port = graph.spec(node, {}).inputs.get(name)
    return graph if port and port.type == kind else _with_options(graph, node, "inputs", name, type=str(kind))


def choose_kernel(graph: Graph, node: str, kernel: str | None = None) -> Graph:
    """Fits a node to another of its code's kernels or, by default, to new code: to its first, unless the node says."""
    if kernel is None and not header_of(graph, node):
        kernel = next(iter(following.headers(code_of(graph, node))), None)
    after = edits.set_keys(graph, node, kernel=kernel) if kernel else graph
    if after.spec(node, {}).signature:
        return following.adopt(after, node)
    return following.declared(after, node, graph.spec(node, {}))


def _text(graph: Graph, node: str) -> SignatureText:
    if file := graph.nodes[node].code_file:
        raise InputError(f"{file} is never rewritten; change the kernel's parameters there")
    if not (header := header_of(graph, node)):
        raise InputError(f"the kernel's signature cannot be read; mend its code first ({graph.spec(node, {}).problem})")
    return SignatureText(code_of(graph, node), header.kernel, normalised(graph.setting("code")))


def _default_dim(graph: Graph, node: str) -> str | None:
    """The first array that is linked or needed, or else the first."""
    inputs, links = graph.spec(node, {}).inputs, graph.nodes[node].links
    shapes = attributes.launch_shapes(graph.spec(node, {}))
    return min(shapes, key=lambda name: name in inputs and inputs[name].optional and name not in links, default=None)


def _options(graph: Graph, node: str, side: Side, bundle: str, name: str) -> Table:
    table = graph.nodes[node]
    is_listed = not bundle or bundle in table.get(side, {})
    return port_table(attributes.ports_of(table, side, bundle).get(name, {})) if is_listed else {}


def _with_options(graph: Graph, node: str, side: Side, name: str, /, **changes: Any) -> Graph:
    bundle, _, key = name.rpartition(".")
    options = edits.merged(_options(graph, node, side, bundle, key), changes)
    if not bundle:
        return attributes.set_options(graph, node, side, name, options)
    whole = _options(graph, node, side, "", bundle)
    listed = edits.merged(whole.get("attributes", {}), {key: options})
    return _with_options(graph, node, side, bundle, attributes=listed, type=str(BUNDLE) if listed else None)
