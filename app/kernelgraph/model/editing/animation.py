"""Edits to the keys of an input."""

from collections.abc import Iterable
from typing import Any

from kernelgraph.model.curves import in_order, keys_of
from kernelgraph.model.editing import edits
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import Table


def set_at(graph: Graph, name: str, port: str, value: Any, frame: float) -> Graph:
    """Set an input's value or, if it has keys, its key on this frame. None removes the value and the keys."""
    if value is None or not keys_of(graph.nodes[name], port):
        return edits.set_value(graph, name, port, value)
    return set_key(graph, name, port, value, frame)


def set_key(graph: Graph, name: str, port: str, value: Any, frame: float) -> Graph:
    """A new key takes the ease of the one before it."""
    keys = keys_of(graph.nodes[name], port)
    before = next((key for key in reversed(keys) if key["frame"] <= frame), {})
    kept = before if before.get("frame") == frame else {"ease": before.get("ease")}
    return set_curve(
        graph, name, port, [*keys, edits.merged({"frame": frame, "value": value}, kept | {"value": value})]
    )


def set_curve(graph: Graph, name: str, port: str, keys: Iterable[Table]) -> Graph:
    """Replace an input's keys. Of two on one frame, the second stays. With none, it keeps its first key's value."""
    node, by_frame = graph.nodes[name], {key["frame"]: key for key in keys}
    if not by_frame:
        old = keys_of(node, port)
        return edits.set_value(graph, name, port, old[0]["value"] if old else node.input_values.get(port))
    ordered = in_order(list(by_frame.values()))
    values = edits.merged(node.input_values, {port: None})
    return edits.set_keys(graph, name, keys=node.input_keys | {port: ordered}, values=values)
