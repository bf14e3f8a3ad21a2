"""Keeps a Kernel node's links, values and options in step with a signature that has changed in the code."""

import ast
import contextlib
import difflib
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelgraph.model.editing import attributes, edits
from kernelgraph.model.editing.attributes import LAUNCH_SIZES, SIDES, STARTER
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import PortSpec, port_table
from kernelgraph.model.signature.ports import plain_kernel
from kernelgraph.model.signature.top_level import kernels_in
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import BUNDLE
from kernelgraph.model.wiring import split_link

Names = dict[str, str | None]  # what each port is called now, or None if it has gone


class Header(NamedTuple):
    kernel: str
    parameters: dict[str, str]  # with the text of their annotations
    is_plain: bool


@functools.lru_cache(maxsize=4096)
def headers(code: str) -> dict[str, Header]:
    """Those of the code's kernels. Code that is half typed has none."""
    found = {}
    with contextlib.suppress(Error, RecursionError):
        for name, tree in kernels_in(code).items():
            given = [*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs]
            parameters = {each.arg: ast.unparse(each.annotation) if each.annotation else "" for each in given}
            if len(parameters) < len(given):
                return {}
            found[name] = Header(name, parameters, plain_kernel(code, name) is not None)
    return found


def follow(before: Graph, graph: Graph, node: str, versions: Sequence[str]) -> Graph:
    """Adapts a node whose keys were written for the first version of its code, and which now has the last.

    The versions in between tell a parameter that was renamed from one that was replaced. `before` is the graph as it
    was, but a code file has only its present text.
    """
    wanted = graph.nodes[node].get("kernel")
    trail = _trail([headers(code) for code in versions], wanted)
    if not any(header.is_plain for header in trail):
        return graph
    first, last, kernels = trail[0], trail[-1], headers(versions[-1])
    if wanted or len(kernels) > 1:
        graph = edits.set_keys(graph, node, kernel=last.kernel if wanted or last.kernel != "compute" else None)
    if not last.is_plain:
        return declared(graph, node, before.spec(node, {})) if first.is_plain else graph
    ports = first.parameters if first.is_plain else graph.nodes[node].inputs | graph.nodes[node].outputs
    names: Names = {name: name for name in ports}
    for old, new in itertools.pairwise(trail):
        names = _step(names, old, new)
    graph = rekeyed(graph, node, names)
    if not first.is_plain or (first.kernel != last.kernel and first.parameters != last.parameters):
        return adopt(graph, node)
    retyped = [new for old, new in names.items() if new and first.parameters[old] != last.parameters[new]]
    return with_launch_shape(_refitted(graph, node, retyped), node, before.spec(node, {}))


def _trail(versions: list[dict[str, Header]], wanted: str | None) -> list[Header]:
    """The node's kernel in each version that has it, under whichever name."""
    trail: list[Header] = []
    for earlier, kernels in zip([{}, *versions], versions, strict=False):
        if trail:
            fresh = [name for name in kernels if name not in earlier]
            alike = [name for name in fresh if list(kernels[name].parameters) == list(trail[-1].parameters)]
            replacements = fresh if earlier.keys().isdisjoint(kernels) else []
            choices = [trail[0].kernel, trail[-1].kernel, *alike, *replacements]
            choices += list(kernels) if len(kernels) == 1 and not wanted else []
        else:
            choices = [wanted] if wanted else ["compute", *kernels]
        trail += [kernels[name] for name in choices if name in kernels][:1]
    return trail


def _step(names: Names, old: Header, new: Header) -> Names:
    """A port that is not in the new signature takes its first name if that is back, or else the one in its place."""
    kept = {first: name for first, name in names.items() if name in new.parameters}
    kept |= {first: first for first in names.keys() - kept if first in new.parameters.keys() - kept.values()}
    pairs = _renames(old, new) if old.is_plain and new.is_plain and old.kernel == new.kernel else {}
    renamed = {name: other for name, other in pairs.items() if other not in kept.values()}
    return {first: kept.get(first) or renamed.get(name or "") for first, name in names.items()}


def _renames(old: Header, new: Header) -> dict[str, str]:
    """Pairs each parameter that has gone with a new one in its place. If several could be, the most similar wins."""
    before, after = list(old.parameters), list(new.parameters)
    pairs: dict[str, str] = {}
    for _, a, b, c, d in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        gone = [name for name in before[a:b] if name not in after]
        fresh = [name for name in after[c:d] if name not in before]
        if len(gone) == len(fresh):
            pairs |= zip(gone, fresh, strict=True)
            continue
        alike = [(x, y) for x in gone for y in fresh if old.parameters[x] == new.parameters[y]]
        for name, other in sorted(alike, key=lambda pair: -difflib.SequenceMatcher(None, *pair).ratio()):
            if other not in pairs.values():
                pairs.setdefault(name, other)
    return pairs


def rekeyed(graph: Graph, node: str, names: Mapping[str, str | None]) -> Graph:
    """Renames or drops all that the graph holds for some parameters. `names` must have those that stay too."""
    changes = {old: new for old, new in names.items() if old != new}
    for port in _held(graph, node) - names.keys():  # an id in a struct is a port of its own, such as scene_mesh
        for old, new in names.items():
            if old != new and port.startswith(f"{old}_"):
                changes[port] = new and new + port.removeprefix(old)
    # In two passes, since parameters may have exchanged their names.
    for old, new in changes.items():
        graph = _moved(graph, node, old, new and f"_moving_{new}")
    for new in filter(None, changes.values()):
        graph = _moved(graph, node, f"_moving_{new}", new)
    return graph


def _moved(graph: Graph, node: str, old: str, new: str | None) -> Graph:
    for side in SIDES:
        ports = attributes.ports_of(graph.nodes[node], side)
        ports = attributes.rekeyed(ports, old, new) if new else edits.merged(ports, {old: None})
        graph = edits.set_keys(graph, node, **{side: ports})
        if new:
            graph = attributes.rename_references(graph, node, side, old, new)
        else:
            graph = attributes.drop_references(graph, node, side, old)
    is_launched_over = str(graph.nodes[node].get("dim")).partition(".")[0] == old
    return edits.set_keys(graph, node, dim=None) if is_launched_over else graph


def _held(graph: Graph, node: str) -> set[str]:
    """The ports for which the graph holds a link, a value or an option."""
    table = graph.nodes[node]
    sources = (split_link(link) for other in graph.nodes.values() for link in other.links.values())
    used = {port for source, port in sources if source == node}
    return {*table.links, *table.input_values, *table.input_keys, *table.inputs, *table.outputs, *used} - {"meta"}


def _bare_inputs(graph: Graph, node: str) -> dict[str, PortSpec] | None:
    """A plain kernel's inputs as its code alone gives them, if it does."""
    spec = edits.set_keys(graph, node, inputs=None, outputs=None, carry=None).spec(node, {})
    return spec.inputs if spec.signature and not spec.problem else None


def leftovers(graph: Graph, node: str) -> list[str]:
    """The ports for which the graph holds something, but which the kernel no longer has."""
    inputs = _bare_inputs(graph, node)
    return [] if inputs is None else sorted(_held(graph, node) - inputs.keys())


def adopt(graph: Graph, node: str) -> Graph:
    """Fits a node to a plain kernel that its keys were not written for. It keeps what it has for ports of its names."""
    if (inputs := _bare_inputs(graph, node)) is None:
        return graph
    graph = rekeyed(graph, node, {name: name for name in inputs} | dict.fromkeys(leftovers(graph, node)))
    graph = _refitted(graph, node, list(inputs))
    dim, signature = graph.nodes[node].get("dim"), graph.spec(node, {}).signature
    if dim == STARTER["dim"] or (
        signature and isinstance(dim, list) and len(dim) != attributes.thread_axes(signature.code)
    ):
        graph = edits.set_keys(graph, node, dim=None)
    return with_launch_shape(graph, node, None)


def _refitted(graph: Graph, node: str, names: list[str]) -> Graph:
    """Drops the options that do not suit these parameters' new types, and converts their values."""
    inputs = (names and _bare_inputs(graph, node)) or {}
    for name in (name for name in names if name in inputs):
        kind = inputs[name].type
        if not (kind.rank or kind == BUNDLE):
            graph = attributes.set_options(graph, node, "outputs", name, None)
        alone = {
            side: {name: graph.nodes[node][side][name]} for side in SIDES if name in graph.nodes[node].get(side, {})
        }
        if edits.set_keys(graph, node, **dict.fromkeys(SIDES) | alone).spec(node, {}).problem:
            for side, ports in alone.items():
                options = edits.merged(port_table(ports[name]), {"type": None, "attributes": None})
                graph = attributes.set_options(graph, node, side, name, options)
    spec = graph.spec(node, {})
    for name in (name for name in names if name in spec.inputs and not spec.problem):
        graph = attributes.refit_value(graph, node, name, spec.inputs[name])
    return graph


def declared(graph: Graph, node: str, spec: NodeSpec) -> Graph:
    """Declares the ports that are in use, for code that now takes Inputs and Outputs."""
    held = _held(graph, node)
    for side, ports in zip(SIDES, (spec.inputs, spec.outputs), strict=True):
        for name in (name for name in ports if name in held and spec.signature and not spec.problem):
            options = port_table(graph.nodes[node].get(side, {}).get(name, {}))
            graph = attributes.set_options(graph, node, side, name, {"type": str(ports[name].type)} | options)
    return graph


def with_launch_shape(graph: Graph, node: str, before: NodeSpec | None) -> Graph:
    """Gives a size to the first array of a kernel that needs none linked, until the kernel does need one.

    It is that array's `shape`, and not the node's `dim`, so that a link to the array decides both.
    """
    table, spec = graph.nodes[node], graph.spec(node, {})
    if spec.problem or not spec.signature or "dim" in table:
        return graph
    axes = attributes.thread_axes(spec.signature.code)
    if needed := [port for port in _arrays(spec).values() if not port.optional]:
        if not (before and (name := _unsized(before)) in spec.outputs and spec.inputs[name].optional):
            return graph
        return _unshaped(graph, node, name) if needed[0].type.rank == axes else edits.set_keys(graph, node, dim=name)
    if (name := _unsized(spec)) not in spec.outputs or name in table.links or spec.outputs[name].type.rank != axes:
        return graph
    options = {"shape": [LAUNCH_SIZES[axes]] * axes} | port_table(table.outputs.get(name, {}))
    return attributes.set_options(graph, node, "outputs", name, options)


def with_dim(graph: Graph, node: str, dim: object) -> Graph:
    """Sets a plain kernel's launch shape, which takes the place of the size that `with_launch_shape` gave."""
    if "dim" not in graph.nodes[node] and (name := _unsized(graph.spec(node, {}))) != dim:
        graph = _unshaped(graph, node, name)
    return with_launch_shape(edits.set_keys(graph, node, dim=dim), node, None)


def _unshaped(graph: Graph, node: str, name: str) -> Graph:
    options = port_table(graph.nodes[node].outputs.get(name, {}))
    if options.get("shape") not in [[size] * rank for rank, size in LAUNCH_SIZES.items()]:
        return graph  # it is the user's
    return attributes.set_options(graph, node, "outputs", name, edits.merged(options, {"shape": None}))


def _unsized(spec: NodeSpec) -> str:
    """The first array, if the kernel needs none linked."""
    arrays = _arrays(spec)
    return next(iter(arrays), "") if all(port.optional for port in arrays.values()) else ""


def _arrays(spec: NodeSpec) -> dict[str, PortSpec]:
    """The inputs that are arrays, or that hold some."""
    return {
        name: port
        for name, port in spec.inputs.items()
        if any(each.type.rank for each in (port, *(port.attributes or {}).values()))
    }
