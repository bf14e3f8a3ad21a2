"""Hashes of all that a simulation's state comes from: the nodes, their code, their values and the files that they read.

Checkpoints store them, so they are made from what the user wrote, and not from the compiler's own keys.
"""

import ast
import contextlib
import hashlib
import os
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import Error, InputError, describe
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import RANGES, PortSpec, Table
from kernelgraph.model.specs import FUNCTION
from kernelgraph.model.storage.dependencies import files_behind
from kernelgraph.model.storage.disk import Stamp, stamp
from kernelgraph.model.types import PATH
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.value import Value, content_hash

# Any other key of a node counts as it is written, so that a new one cannot be overlooked.
_NO_EFFECT = {"position", "doc", "meta", "fit", "presets", "sample", "device", "choices", "handle", *RANGES}
_HASHED_APART = {"values", "inputs", "outputs", "code", "code_file", "nodes", "file"}


def of_graph(engine: Engine, only: Collection[str] | None = None) -> Table:
    """For these nodes, or else each that a run needs."""
    plan = engine.plan
    steps = (step for node, step in plan.steps.items() if node in (plan.needed if only is None else only))
    nodes = {step.node: _of_node(engine, step) for step in steps}
    return {"fps": plan.graph.setting("fps"), "start": plan.graph.start, "nodes": nodes}


def differences(saved: Table, now: Table) -> Iterator[str]:
    """Between two results of `of_graph`, in words."""
    yield from (f"it has no node '{node}'" for node in now["nodes"] if node not in saved["nodes"])
    yield from (f"this run has no node '{node}'" for node in saved["nodes"] if node not in now["nodes"])
    if saved["fps"] != now["fps"]:
        yield f"its fps is {saved['fps']}, not {now['fps']}"
    if (start := saved.get("start", 0)) != now["start"]:
        yield f"its start is {start}, not {now['start']}"
    for node, new in now["nodes"].items():
        old = saved["nodes"].get(node, new)
        if old["keys"] != new["keys"]:
            yield f"node '{node}' has other links, ports or settings"
        if old["code"] != new["code"]:
            yield f"node '{node}' has other code"
        for port, value in new["values"].items():
            if old["values"].get(port, value) != value:  # a later release may give a library node another input
                yield f"'{node}{f'.{port}' * (port != 'value')}' has another value"


def stored_name(graph: Graph, path: Path) -> str:
    """Relative within the graph's folder, which may be moved. A link stays one, since it may come to lead elsewhere."""
    return (path.relative_to(graph.folder) if graph.path and path.is_relative_to(graph.folder) else path).as_posix()


class FileHashes:
    """A file is read again only when it has changed."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[Stamp, str | None]] = {}

    def of(self, graph: Graph, paths: Iterable[Path]) -> dict[str, str | None]:
        return {stored_name(graph, path): self._hash(path) for path in sorted(paths)}

    def differences(self, graph: Graph, saved: Mapping[str, str | None]) -> Iterator[str]:
        for name, then in saved.items():
            if (now := self._hash(graph.folder / name)) != then:
                yield f"{name} {'has changed' if now else 'is missing'}"

    def _hash(self, path: Path) -> str | None:
        if os.path.isdir(path):
            return digest(sorted(file.relative_to(path).as_posix() for file in files_behind(path)))
        if not os.path.isfile(path):
            return None
        if (version := stamp(path)) != self._known.get(path, (None,))[0]:
            try:
                with path.open("rb") as file:
                    self._known[path] = version, hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise InputError(f"cannot read the file: {describe(error)}", file=str(path)) from None
        return self._known[path][1]


def _of_node(engine: Engine, step: Step) -> Table:
    table, spec = step.graph.nodes[step.name], step.spec
    keys = {key: table[key] for key in table.keys() - _NO_EFFECT - _HASHED_APART}
    keys = {key: item for key, item in keys.items() if item is not False and item not in ({}, "")}  # as if left out
    sources = step.template.sources if step.template else step.script
    texts = [sources.own, sources.shared, *dict(sources.modules).values(), *sources.packages] if sources else []
    ports = [_ports(spec.inputs), _ports(spec.outputs)] if sources else []
    if spec.type == FUNCTION:
        texts, ports = [spec.body], [_ports(spec.inputs), _ports(spec.outputs)]
    is_from_group = spec.kind is Kind.INPUT and "." in step.node
    unlinked = [] if is_from_group else [port for port in spec.inputs if port not in step.links]
    return {
        "keys": digest(_in_order(keys), ports, step.exact),
        "code": digest(*map(_without_comments, texts)),
        "values": {port: _of_value(engine, step, port) for port in unlinked},
    }


def _in_order(data: object) -> object:
    return sorted((key, _in_order(item)) for key, item in data.items()) if isinstance(data, dict) else data


def _ports(ports: Mapping[str, PortSpec]) -> list[object]:
    """Their order decides the default launch shape."""
    return [(n, str(p.type), p.optional, p.shape, p.fill, _ports(p.attributes or {})) for n, p in ports.items()]


def _without_comments(code: str) -> str:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return ast.unparse(ast.parse(code))
    return code


def _of_value(engine: Engine, step: Step, port: str) -> str | None:
    try:
        value = engine.inputs.unlinked(step, port)
    except Error:
        return None
    if value.type == PATH and value.host:
        value = Value(PATH, stored_name(engine.plan.graph, Path(str(value.host))))
    return content_hash(value)
