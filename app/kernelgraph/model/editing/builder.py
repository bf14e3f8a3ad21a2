"""Building and editing a graph from Python, through the edits that the editor makes."""

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernelgraph.model.array_likes import as_array
from kernelgraph.model.curves import curve_of
from kernelgraph.model.editing import edits, inside, joining
from kernelgraph.model.errors import Error, InputError, prefixed, suggest
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.layout import arranging
from kernelgraph.model.library import installed
from kernelgraph.model.node import Node, as_tables
from kernelgraph.model.ports import Table
from kernelgraph.model.values import plain
from kernelgraph.model.wiring import Socket, Wiring


class Builder:
    """Starts from a graph, which it leaves as it is, or from none. An edit that raises changes nothing.

    A node inside a group is named as `group.node`, and a port as `node.port`.
    """

    def __init__(self, graph: Graph | None = None) -> None:
        if not isinstance(graph, Graph | None):
            raise InputError(f"Builder takes a graph, not {type(graph).__name__}; use Builder(kg.load(path))")
        self._wiring = Wiring(graph or blank(), installed())

    @property
    def graph(self) -> Graph:
        """The graph as it is now, to save or to run. Later edits do not change it."""
        return self._wiring.graph

    @property
    def nodes(self) -> dict[str, Table]:
        """A copy of each node's keys, as its file would hold them."""
        return copy.deepcopy(as_tables(self.graph.nodes))

    def add(self, name: str, type: str, /, **keys: Any) -> None:
        """Add a node, with any of the keys that it could have in a file, such as `values`, `links` or `code`."""
        group, _, node = name.rpartition(".")
        table = edits.merged({"type": type}, _keys(keys))
        self._edit(group, lambda wiring: edits.add_node(wiring.graph, node, table), check=node)

    def change(self, name: str, /, **keys: Any) -> None:
        """Replace keys of a node. None removes one."""
        group, node = self._node(name)
        self._edit(group, lambda wiring: edits.set_keys(wiring.graph, node, **_keys(keys)), check=node)

    def set(self, name: str, value: Any) -> None:
        """Store the value of an input node or of `node.input`, in place of any keys. None goes back to the default."""
        group, (node, port) = self._port(".".join(self._wiring.address(name)), "input")
        self._edit(
            group, lambda wiring: edits.set_value(wiring.graph, node, port, _keys({port: value})[port]), check=node
        )

    def link(self, source: str, target: str) -> None:
        """Link `node.output` to `node.input`, in place of any link that the input has."""
        (group, output), (other, port) = self._port(source, "output"), self._port(target, "input")
        if group != other:
            raise InputError(f"{source} and {target} are not in one group; link through its input and output nodes")
        self._edit(group, lambda wiring: joining.link(wiring, output, port))

    def unlink(self, target: str) -> None:
        """Remove the link to `node.input`."""
        group, port = self._port(target, "input")
        self._edit(group, lambda wiring: edits.set_link(wiring.graph, port, None))

    def rename(self, name: str, new: str) -> None:
        """Rename a node, and update the links from it."""
        group, node = self._node(name)
        self._edit(group, lambda wiring: edits.rename_node(wiring.graph, node, new))

    def remove(self, name: str) -> None:
        """Remove a node, and the links from it."""
        group, node = self._node(name)
        self._edit(group, lambda wiring: edits.remove_nodes(wiring.graph, [node]))

    def configure(self, **keys: Any) -> None:
        """Replace keys of the `[graph]` table, such as `title` or `frames`. None removes one."""
        self._edit("", lambda wiring: edits.set_settings(wiring.graph, **_keys(keys)))

    def arrange(self) -> None:
        """Lay out the outermost nodes from left to right."""
        if self.graph.nodes:
            self._edit("", lambda wiring: arranging.arrange(wiring, arranging.boxes(wiring), wiring.graph.nodes))

    def _level(self, group: str, wiring: Wiring | None = None) -> Wiring:
        if not (found := inside.wiring_in(wiring or self._wiring, group)):
            raise InputError(f"there is no group '{group}'{suggest(group, self._wiring.inner)}", file=self.graph.label)
        return found

    def _node(self, path: str) -> tuple[str, str]:
        group, _, name = path.rpartition(".")
        if name not in (specs := self._level(group).specs):
            raise InputError(f"there is no node '{path}'{suggest(name, specs)}", file=self.graph.label)
        return group, name

    def _port(self, address: str, side: str) -> tuple[str, Socket]:
        path, _, port = address.rpartition(".")
        if not path:
            raise InputError(f"'{address}' names no port; write it as node.{side}")
        group, node = self._node(path)
        if port not in (ports := getattr(self._level(group).specs[node], f"{side}s")):
            raise InputError(f"it has no {side} '{port}'{suggest(port, ports)}", node=path, file=self.graph.label)
        return group, (node, port)

    def _edit(self, group: str, change: Callable[[Wiring], Graph], check: str = "") -> None:
        """Apply an edit inside a group. It raises if the edit gives the node `check` a new fault."""
        before = self._level(group)
        try:
            wiring = self._wiring.grown(inside.edit(self.graph, group, lambda _: change(before)))
            if check and (
                new := [f for f in _faults(self._level(group, wiring), check) if f not in _faults(before, check)]
            ):
                raise InputError(new[0])
        except Error as error:
            raise error.at(check and inside.join(group, check), self.graph.label) from None
        known = _key_errors(self._wiring)
        for message, path in _key_errors(wiring).items():
            if message not in known:
                raise InputError(message, node=path or None, file=self.graph.label)
        self._wiring = wiring


def _faults(wiring: Wiring, name: str) -> list[str]:
    found = [wiring.problems[name]] if name in wiring.problems else []
    node = wiring.graph.nodes.get(name, Node())
    for port, declared in wiring.specs[name].inputs.items() if node else ():
        try:
            with prefixed(f"input '{port}'"):
                if port in node.input_values:
                    declared.accept(node.input_values[port])
                if port in node.input_keys:
                    curve_of(node.input_keys[port], wiring.specs[name], declared)
        except InputError as error:
            found.append(error.message)
    return found


def _key_errors(wiring: Wiring) -> dict[str, str]:
    """The node's path for each error in the keys, by its message, which a rename does not change."""
    return {key.message: path for path, key in wiring.bad_keys() if key.is_error}


def _keys(keys: Mapping[str, Any]) -> Table:
    return {key: None if value is None else _written(value) for key, value in keys.items()}


def _written(value: Any) -> Any:
    """A copy of a value, in the plain types that a graph file can hold."""
    match value:
        case np.ndarray() | np.generic() if value.dtype.kind in "biufU":
            return plain(as_array(value))
        case Mapping():
            return {str(key): _written(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_written, value))
        case os.PathLike():
            return os.fsdecode(value).replace(os.sep, "/")
        case bool() | int() | float() | str():
            return value
    raise InputError(f"a graph cannot hold {value!r:.60}; give numbers, text, lists, dicts or NumPy arrays")
