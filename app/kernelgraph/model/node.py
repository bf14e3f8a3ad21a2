"""One node of a graph, and the kinds of node that are built in."""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import Any

from kernelgraph.model.ports import Table


class Kind(StrEnum):
    """A member's value is the `type` in a file. Every other type is `LIBRARY`, installed or not."""

    KERNEL = auto()
    PYTHON = auto()
    GROUP = auto()
    INPUT = auto()
    OUTPUT = auto()
    FEEDBACK = auto()
    TIME = auto()
    LOOP = auto()
    POINTER = auto()
    SWITCH = auto()
    REROUTE = auto()
    NOTE = auto()
    BACKDROP = auto()
    CACHE = "file.cache"
    LIBRARY = auto()

    def __init__(self, value: str) -> None:
        self.has_code = value in ("kernel", "python")
        self.is_annotation = value in ("note", "backdrop")
        self.is_clock = value in ("time", "loop")
        self.is_interface = value in ("input", "output")  # a port of its graph, which only passes a value on
        self.is_source = self.is_clock or value in ("input", "pointer")  # its values come from outside the graph
        self.file_key = "code_file" if self.has_code else "file" if value == "group" else None

    @staticmethod
    def of(type: str) -> "Kind":
        return _KINDS.get(type) or Kind.LIBRARY


_KINDS = {kind.value: kind for kind in Kind}


def _field(key: str, default: object) -> Any:
    return property(lambda node: node.get(key, default))


class Node(dict[str, Any]):
    """A node's table, unknown keys included, with a read-only field for each common key.

    `storage/schema` has checked their types. A node never changes: `node | changes` is the table of another.
    """

    __slots__ = ()
    type: str = _field("type", "")
    links: dict[str, str] = _field("links", {})  # from an input to `node.output`
    input_values: Table = _field("values", {})
    bypass: bool = _field("bypass", False)
    position: list[float] | None = _field("position", None)
    inputs: Table = _field("inputs", {})  # this and the next three are for the kinds that have code
    outputs: Table = _field("outputs", {})
    code: str = _field("code", "")
    code_file: str | None = _field("code_file", None)

    @property
    def kind(self) -> Kind:
        return Kind.of(self.type)

    @property
    def input_keys(self) -> Table:
        """From an input to its keys, which `curves` reads."""
        keys = self.get("keys")
        return keys if isinstance(keys, dict) else {}

    @property
    def presets(self) -> dict[str, Table]:
        """From a name to values. Empty if the key holds anything else."""
        presets = self.get("presets")
        return presets if isinstance(presets, dict) and all(isinstance(p, dict) for p in presets.values()) else {}

    @property
    def nodes(self) -> dict[str, "Node"]:
        """Those that a group holds itself."""
        return self["nodes"] if "nodes" in self and self.kind is Kind.GROUP else {}

    @property
    def is_embedded_group(self) -> bool:
        return self.kind is Kind.GROUP and "file" not in self


def as_node(table: Table) -> Node:
    """A table that is a node already is kept, since edits are found by identity."""
    if isinstance(table, Node):
        return table
    node = Node(table)
    if node.nodes:
        node["nodes"] = as_nodes(node.nodes)
    return node


def as_nodes(tables: Table) -> Table:
    is_done = set(map(type, tables.values())) <= {Node}
    return tables if is_done else {name: as_node(table) for name, table in tables.items()}


def as_tables(nodes: dict[str, Node]) -> dict[str, Table]:
    return {name: node | ({"nodes": as_tables(node.nodes)} if node.nodes else {}) for name, node in nodes.items()}


def walk(nodes: dict[str, Node], prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Every node with its path, including those in embedded groups."""
    for name, node in nodes.items():
        yield prefix + name, node
        if node.nodes:
            yield from walk(node.nodes, f"{prefix}{name}.")
