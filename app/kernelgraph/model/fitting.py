"""What a graph says about fitting it: the values that may change, the loss, and the `[fit]` table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kernelgraph.model import curves
from kernelgraph.model.editing import animation, edits, inside
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import PARAMETER
from kernelgraph.model.values import Array, plain
from kernelgraph.model.wiring import Socket, Wiring


def settings(graph: Graph) -> Table:
    table = graph.data.get("fit")
    return table if isinstance(table, dict) else {}


def set_settings(graph: Graph, **changes: Any) -> Graph:
    return replace(graph, data=edits.merged(graph.data, {"fit": edits.merged(settings(graph), changes)}))


def steps(graph: Graph) -> int | None:
    count = settings(graph).get("steps")
    if count is not None and not (type(count) is int and count > 0):
        raise InputError(f"steps must be a whole number, 1 or more, not {count!r:.80}", file=graph.label)
    return count


def losses(wiring: Wiring) -> list[str]:
    """The results that may turn out to be one floating-point number."""
    kinds = {
        label: wiring.output_type(wiring.links[node].get(port, (node, port)) if "." not in label else (node, port))
        for label, (node, port) in wiring.results.items()
    }
    return [
        label
        for label, kind in kinds.items()
        if kind.name == "any" or (kind.is_numeric and kind.element.dtype.kind == "f" and not kind.element.shape)
    ]


def chosen_loss(wiring: Wiring) -> str | None:
    return next((name for name in (str(settings(wiring.graph).get("loss")), "loss") if name in wiring.results), None)


def candidates(wiring: Wiring, loss: str | None) -> dict[str, bool]:
    """The values that could be fitted to lower a loss, by the names that `--wrt` takes, and whether each is ticked."""
    nodes = wiring.upstream([wiring.results[loss][0]]) if loss in wiring.results else set(wiring.specs)
    found = _candidates(wiring, [name for name in wiring.specs if name in nodes], "")
    return dict(sorted(found, key=lambda item: "." in item[0]))


def ticked(wiring: Wiring, loss: str | None) -> list[str]:
    return [name for name, is_ticked in candidates(wiring, loss).items() if is_ticked]


def _candidates(wiring: Wiring, names: list[str], group: str) -> Iterator[tuple[str, bool]]:
    for name in names:
        node, spec, path = wiring.graph.nodes[name], wiring.specs[name], inside.join(group, name)
        if name in wiring.passes or (group and spec.kind is Kind.INPUT):  # whose value is its group's
            continue
        values = curves.values_at(node, spec, 0)
        for port, declared in spec.inputs.items():
            written = values.get(port, declared.default)
            if port in wiring.links[name] or not (port == "value" if spec.type == PARAMETER else _is_real(declared)):
                continue
            if spec.kind is Kind.INPUT or spec.type == PARAMETER:
                yield path, port in _ticks(node)
            elif not isinstance(written, str | bool | dict) and (written not in (None, []) or _is_single(declared)):
                yield f"{path}.{port}", port in _ticks(node)
        if name in wiring.inner and node.is_embedded_group:
            yield from _candidates(wiring.inner[name], list(wiring.inner[name].specs), path)


def _is_real(port: PortSpec) -> bool:
    kind = port.type
    return not port.static and (kind.name == "any" or (kind.is_numeric and kind.element.dtype.kind == "f"))


def _is_single(port: PortSpec) -> bool:
    return port.type.is_numeric and not port.type.rank


def _ticks(node: Node) -> list[Any]:
    ports = node.get("fit")
    return ports if isinstance(ports, list) else ["value"] * (node.type == PARAMETER)


def tick(graph: Graph, path: str, port: str, on: bool) -> Graph:
    group, _, node = path.rpartition(".")

    def change(graph: Graph) -> Graph:
        ports = [other for other in _ticks(graph.nodes[node]) if other != port] + [port] * on
        is_usual = ports == _ticks(Node(type=graph.nodes[node].type))
        return edits.set_keys(graph, node, fit=None if is_usual else ports)

    return inside.edit(graph, group, change)


def address(wiring: Wiring, name: str) -> Socket:
    """The node and input that a name means, as for `--set`. A Parameter node's path stands for its value."""
    found = inside.find(wiring, name)
    return (name, "value") if found and found[0].specs[found[1]].type == PARAMETER else wiring.address(name)


def keys_of(wiring: Wiring, name: str) -> list[Table]:
    path, port = address(wiring, name)
    return found[0].keys_of(found[1], port) if (found := inside.find(wiring, path)) else []


def with_values(wiring: Wiring, values: Mapping[str, Array]) -> Graph:
    graph = wiring.graph
    for name, value in values.items():
        path, port = address(wiring, name)
        group, _, node = path.rpartition(".")
        if linked := inside.read_only_group(graph, group):
            raise InputError(f"'{name}' cannot be saved, because the nodes of '{linked}' are in another file")
        graph = inside.edit(graph, group, partial(_with_value, node, port, value, keys_of(wiring, name)))
    return graph


def _with_value(name: str, port: str, value: Array, keys: list[Table], graph: Graph) -> Graph:
    """A value with a row for each of the input's keys is theirs. Any other has replaced them, as with `--set`."""
    if keys and value.shape == (len(keys), *np.shape(keys[0]["value"])):
        fitted = (key | {"value": row} for key, row in zip(keys, plain(value), strict=True))
        return animation.set_curve(graph, name, port, fitted)
    return edits.set_value(graph, name, port, plain(value))


def limits(wiring: Wiring, path: str, port: str) -> tuple[float, float]:
    """The tightest minimum and maximum of an input and of every input that gets its value along links."""
    found = inside.find(wiring, path)
    ports = list(_reached(*found, port)) if found else []
    lows, highs = ([getattr(port, end) for port in ports if getattr(port, end) is not None] for end in ("min", "max"))
    return max(lows, default=-math.inf), min(highs, default=math.inf)


def _reached(wiring: Wiring, name: str, port: str) -> Iterator[PortSpec]:
    waiting = [(wiring, name, port)]
    while waiting:
        wiring, name, port = waiting.pop()
        if port not in (spec := wiring.specs[name]).inputs:
            continue
        yield spec.inputs[port]
        if name in wiring.inner:
            waiting.append((wiring.inner[name], port, "value"))
        elif (spec.kind is Kind.INPUT or spec.type == PARAMETER) and port == "value" and name not in wiring.problems:
            for target, links in wiring.links.items():
                waiting += [(wiring, target, linked) for linked, (source, _) in links.items() if source == name]
