"""A graph, and its way from and to a file."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernelgraph.model import schema
from kernelgraph.model.disk import normalised, read_text, replacing
from kernelgraph.model.errors import Error, InputError, suggest
from kernelgraph.model.library import installed
from kernelgraph.model.specs import Library, Table, spec_of
from kernelgraph.model.toml_patch import patch
from kernelgraph.model.types import PATH


@dataclass(frozen=True, repr=False)
class Graph:
    """Nodes, their links and their values. `save` and `dumps` are public; the rest is not.

    A graph never changes: an edit gives a new one, which shares the tables that stayed the same.
    """

    data: Table  # as TOML gives it, unknown keys included
    path: Path | None = None
    text: str = ""  # what it was loaded from, which saving keeps as far as it can
    identities: dict[str, str] = field(default_factory=dict)  # of the nodes added or renamed since

    def dumps(self) -> str:
        """The text of the graph's file."""
        renamed = {self.identity(name): name for name in self.nodes}
        text = patch(normalised(self.text), self.data, renamed)
        mark = "\ufeff" if self.text.startswith("\ufeff") else ""
        return mark + (text.replace("\n", "\r\n") if "\r\n" in self.text else text)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file atomically. In another folder, its paths are rewritten to reach the same files."""
        moves = self.path is not None and self.folder != _absolute(path).parent
        text = (self.moved_to(Path(path), installed()) if moves else self).dumps()
        with replacing(Path(path)) as file:
            file.write(text.encode())

    def __repr__(self) -> str:
        return f"<Graph {self.label or 'untitled'}: {len(self.nodes)} nodes>"

    @property
    def nodes(self) -> dict[str, Table]:
        nodes: dict[str, Table] = self.data.get("nodes", {})
        return nodes

    @property
    def label(self) -> str | None:
        """What errors call the file."""
        return self.path.name if self.path else None

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path.cwd()

    def setting(self, key: str) -> Any:
        return self.data.get("graph", {}).get(key, schema.DEFAULTS[key])

    def identity(self, name: str) -> str:
        """What a node is known by however often it is renamed."""
        return self.identities.get(name, name)

    def name_of(self, identity: str | None) -> str | None:
        return next((name for name in self.nodes if self.identity(name) == identity), None)

    def address(self, name: str) -> tuple[str, str]:
        """The node and input meant by `name`, which is an input node or `node.input`."""
        node, dot, port = name.partition(".")
        if dot and node not in self.nodes:
            raise InputError(f"there is no node '{node}'{suggest(node, self.nodes)}", file=self.label)
        inputs = [other for other, table in self.nodes.items() if table["type"] == "input"]
        if not dot and node not in inputs:
            hint = suggest(node, inputs) or "; name a node's input as node.input"
            raise InputError(f"there is no input node '{node}'{hint}", file=self.label)
        return node, port if dot else "value"

    def locate(self, path: str) -> Path:
        """The file meant by a path in the graph."""
        return Path(os.path.normpath(self.folder / path.replace("\\", "/")))

    def relative(self, file: Path) -> str:
        """How the graph names a file. An untitled graph has no folder to start from, nor has one on another drive."""
        file = _absolute(file)
        same_drive = self.path and self.path.anchor == file.anchor
        return (Path(os.path.relpath(file, self.folder)) if same_drive else file).as_posix()

    def moved_to(self, path: Path | None, library: Library) -> "Graph":
        """The same graph in another file, or in none, with paths that still reach the same files."""
        moved = replace(self, path=path and _absolute(path))
        if self.path and moved.path and self.folder == moved.folder:
            return moved
        nodes = {}
        for name, node in self.nodes.items():
            nodes[name] = node = dict(node)
            if node["type"] == "kernel" and node.get("code_file"):
                node["code_file"] = moved.relative(self.locate(node["code_file"]))
            for port, spec in spec_of(node, library).inputs.items():
                value = node.get("values", {}).get(port)
                if spec.type == PATH and value and isinstance(value, str):
                    node["values"] = node["values"] | {port: moved.relative(self.locate(value))}
        return replace(moved, data=self.data | {"nodes": nodes}) if nodes else moved


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))


def loads(text: str) -> Graph:
    """Read a graph from text, without executing any of it. Its paths start at the current folder."""
    if not isinstance(text, str):
        raise InputError(f"loads takes the text of a graph, not {type(text).__name__}; for a file, use load")
    return Graph(schema.parse(normalised(text)), text=text)


def load(path: str | os.PathLike[str]) -> Graph:
    """Read a graph file, without executing any of it."""
    try:
        return replace(loads(read_text(Path(path))), path=_absolute(path))
    except Error as error:
        raise error.at(file=os.fspath(path)) from None


def blank() -> Graph:
    return loads(f"format = {schema.current_format()}\n")
