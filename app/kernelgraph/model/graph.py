"""A graph, and loading and saving it."""

import contextlib
import functools
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernelgraph.model.errors import Error, InputError, prefixed
from kernelgraph.model.imports import LocalModules
from kernelgraph.model.library import installed
from kernelgraph.model.limits import LARGEST_FILE, MOST_NODES, TOO_LONG
from kernelgraph.model.node import Kind, Node, as_nodes, walk
from kernelgraph.model.ports import Table
from kernelgraph.model.signature.ports import kernel_spec
from kernelgraph.model.specs import Library, NodeSpec, spec_of, with_group_ports
from kernelgraph.model.storage import schema
from kernelgraph.model.storage.disk import Stamp, normalised, read_text, refuse_stream, replacing, stamp
from kernelgraph.model.storage.file_kinds import GRAPH
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.storage.names import from_system, to_system
from kernelgraph.model.storage.toml_patch import patch
from kernelgraph.model.types import PATH


@dataclass(frozen=True, repr=False)
class Graph:
    """Nodes, their links and their values. `save` and `dumps` are public; the rest is not.

    A graph never changes: an edit gives a new one, which shares the tables that stayed the same.
    """

    data: Table  # as TOML gives it, unknown keys included
    path: Path | None = None
    text: str = ""  # what it was loaded from, which saving keeps as far as it can
    # Of the nodes added or renamed since. Inside a group, a key is the group's identity, a dot and the node's name.
    identities: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (nodes := as_nodes(tables := self.nodes)) is not tables:
            object.__setattr__(self, "data", self.data | {"nodes": nodes})

    def dumps(self) -> str:
        """The text of the graph's file."""
        renamed = {self.identity(path): path for path, _ in walk(self.nodes)}
        text = patch(normalised(self.text), self.data, renamed)
        mark = "\ufeff" if self.text.startswith("\ufeff") else ""
        return mark + (text.replace("\n", "\r\n") if "\r\n" in self.text else text)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file atomically. In another folder, its paths are rewritten to reach the same files."""
        moves = self.path is not None and self.folder != _absolute(path).parent
        data = (self.moved_to(Path(path), installed()) if moves else self).dumps().encode()
        with prefixed(f"{os.fspath(path)} was not saved, since it would not open again"):
            _check_size(self.nodes)
            _check_length(len(data))
        use = FileUse()
        if _absolute(path) != self.path:  # a graph that includes itself by mistake can still be saved
            use.read(filter(os.path.isfile, self._linked_files()), "a group in it")
        use.write(Path(path), "the graph", GRAPH)
        with replacing(Path(path)) as file:
            file.write(data)
        for warning in self.local_modules().left_behind(_absolute(path).parent) if moves else ():
            logging.getLogger("kernelgraph").warning("%s: %s", os.fspath(path), warning)

    def _linked_files(self) -> set[Path]:
        files, graphs = set[Path](), [self]
        for graph in graphs:
            for name in (name for name, node in graph.nodes.items() if node.kind is Kind.GROUP):
                if (file := graph.group_file(name, {})) not in files:
                    files |= {file} if file else set()
                    with contextlib.suppress(Error):
                        graphs.append(graph.body(name, {}))
        return files

    def __repr__(self) -> str:
        return f"<Graph {self.label or 'untitled'}: {len(self.nodes)} nodes>"

    @property
    def nodes(self) -> dict[str, Node]:
        nodes: dict[str, Node] = self.data.get("nodes", {})
        return nodes

    @property
    def label(self) -> str | None:
        """What errors call the file."""
        return self.path.name if self.path else None

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path.cwd()

    def has_data_of(self, other: "Graph") -> bool:
        """Whether the data is exactly the same. Equal tables can still differ in their order, or as 1 does from 1.0."""
        return self.data is other.data or (self.data == other.data and repr(self.data) == repr(other.data))

    def setting(self, key: str) -> Any:
        return self.data.get("graph", {}).get(key, schema.DEFAULTS[key])

    @property
    def start(self) -> int:
        """The number of the first frame."""
        return int(self.setting("start"))

    def frame_numbers(self, count: int) -> range:
        return range(self.start, self.start + count)

    def frames_with(self, frame: int) -> int:
        """How many frames a run has, or more if that is needed to reach this one."""
        return max(int(self.setting("frames")), frame + 1 - self.start)

    def identity(self, path: str) -> str:
        """What a node is known by however often it is renamed. One inside a group has the path `group.node`."""
        if "." not in path:
            return self.identities.get(path, path)
        known = ""
        for name in path.split("."):
            known += self.identities.get(known + name, name) + "."
        return known[:-1]

    def name_of(self, identity: str | None) -> str | None:
        """The path of a node, if it is still there."""
        first, _, rest = (identity or "").partition(".")
        candidates = [first] if first in self.nodes and self.identity(first) == first else self.nodes
        name = next((name for name in candidates if self.identity(name) == first), None)
        if not (name and rest):
            return name
        inner = self.inside(name).name_of(rest) if self.nodes[name].is_embedded_group else rest
        return inner and f"{name}.{inner}"

    def inside(self, name: str) -> "Graph":
        """The nodes of an embedded group, as a graph with this one's settings and folder."""
        identities = self._identities_by_group.get(self.identity(name), {})
        return Graph(self.data | {"nodes": self.nodes[name].nodes}, self.path, "", identities)

    @functools.cached_property
    def _identities_by_group(self) -> dict[str, dict[str, str]]:
        groups: dict[str, dict[str, str]] = {}
        for key, identity in self.identities.items():
            if "." in key:
                group, inner = key.split(".", 1)
                groups.setdefault(group, {})[inner] = identity
        return groups

    def with_inside(self, name: str, inner: "Graph") -> "Graph":
        """The reverse of `inside`: this graph with a group's nodes, and the settings, taken from `inner`."""
        group = self.nodes[name] | {"nodes": inner.nodes}
        if not inner.nodes:
            del group["nodes"]
        identities = {f"{self.identity(name)}.{key}": id for key, id in inner.identities.items()}
        data = inner.data | {"nodes": self.nodes | {name: group}}
        return replace(self, data=data, identities=self.identities | identities)

    def group_file(self, name: str, library: Library) -> Path | None:
        """The file that holds a linked or a library group."""
        node = self.nodes[name]
        if node.kind is Kind.GROUP:
            return self.locate(node["file"]) if "file" in node else None
        return library[node.type].file if node.type in library else None

    def body(self, name: str, library: Library) -> "Graph":
        """The graph inside any group. Raises if its file cannot be read."""
        file = self.group_file(name, library)
        return load_group(file) if file else self.inside(name)

    def spec(self, name: str, library: Library) -> NodeSpec:
        node = self.nodes[name]
        if node.kind is Kind.KERNEL:
            file = None if node.code_file is None else self.locate(node.code_file)
            return kernel_spec(node, self.setting("code"), self.folder, file)
        spec = spec_of(node, library)
        if node.kind is not Kind.GROUP or node.is_embedded_group:
            return spec
        try:
            if node.nodes:
                raise InputError("a group has either nodes or a file, not both")
            return with_group_ports(spec, self.body(name, library).nodes)
        except Error as error:
            return replace(spec, problem=str(error))

    def local_modules(self) -> LocalModules:
        """The modules beside the graph that its own code imports. A linked group's are beside that group's file."""
        nodes = [node for _, node in walk(self.nodes) if node.kind.has_code]
        files = [self.locate(node.code_file) for node in nodes if node.code_file is not None]
        return LocalModules([self.setting("code"), *(node.code for node in nodes)], self.folder, files)

    def locate(self, path: str) -> Path:
        """The file meant by a path in the graph."""
        return Path(os.path.normpath(self.folder / to_system(path).replace("\\", "/")))

    def relative(self, file: Path) -> str:
        """How the graph names a file. An untitled graph has no folder to start from, nor has one on another drive."""
        file = _absolute(file)
        same_drive = self.path and self.path.anchor == file.anchor
        return from_system((Path(os.path.relpath(file, self.folder)) if same_drive else file).as_posix())

    def moved_to(self, path: Path | None, library: Library) -> "Graph":
        """The same graph in another file, or in none, with paths that still reach the same files."""
        moved = replace(self, path=path and _absolute(path))
        if self.path and moved.path and self.folder == moved.folder:
            return moved
        nodes = {}
        for name, node in self.nodes.items():
            nodes[name] = table = dict(node)
            if (key := node.kind.file_key) and node.get(key):
                table[key] = moved.relative(self.locate(node[key]))
            if node.nodes:
                table["nodes"] = self.inside(name).moved_to(path, library).nodes
            for port, spec in self.spec(name, library).inputs.items():
                if spec.type == PATH and isinstance(value := node.input_values.get(port), str) and value:
                    table["values"] = table["values"] | {port: moved.relative(self.locate(value))}
        return replace(moved, data=self.data | {"nodes": nodes}) if nodes else moved


def _check_size(nodes: dict[str, Node]) -> None:
    if (count := sum(1 for _ in walk(nodes))) > MOST_NODES:
        raise InputError(f"the graph has {count:,} nodes, and {MOST_NODES:,} is the most; split it, or repeat a group")


def _check_length(length: int) -> None:
    if length > LARGEST_FILE:
        raise InputError(TOO_LONG)


def load_group(file: Path) -> "Graph":
    """A linked file, which is read again only when it has changed. A pipe is refused."""
    return _load_version(file, stamp(file))


@functools.lru_cache(maxsize=256)
def _load_version(file: Path, version: Stamp) -> "Graph":
    refuse_stream(file)
    return load(file)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))


def loads(text: str) -> Graph:
    """Read a graph from text, without executing any of it. Its paths start at the current folder."""
    if not isinstance(text, str):
        raise InputError(f"loads takes the text of a graph, not {type(text).__name__}; for a file, use load")
    _check_length(len(text))
    graph = Graph(schema.parse(normalised(text)), text=text)
    _check_size(graph.nodes)
    return graph


def load(path: str | os.PathLike[str]) -> Graph:
    """Read a graph file, without executing any of it."""
    try:
        return replace(loads(read_text(Path(path), may_stream=True)), path=_absolute(path))
    except Error as error:
        raise error.at(file=os.fspath(path)) from None


def blank() -> Graph:
    return loads(f"format = {schema.current_format()}\n")
