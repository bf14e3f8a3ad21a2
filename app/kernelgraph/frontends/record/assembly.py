"""Writes the nodes of a recorded graph."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernelgraph.frontends.record import numbers
from kernelgraph.frontends.record.folding import Item, Loop, fold, unrolled
from kernelgraph.frontends.record.frames import Frames
from kernelgraph.frontends.record.iterations import iterated
from kernelgraph.frontends.record.scopes import Findings, Scope, Unfoldable, Use
from kernelgraph.frontends.record.trace import Constant, Number, Op, Output, Site
from kernelgraph.model.editing.builder import Builder
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.ports import Table
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array, plain

MOST_NODES = 1000  # for ops. More than this is no graph to work with.
_MOST_INLINE = 256  # numbers of an array that stays in the graph's text, where files can be written
_KEY_ORDER = ("type", "name", "data", "repeat", "dim", "block_dim", "iterations", "carry", "inputs", "outputs")


@dataclass(frozen=True)
class Assembled:
    graph: Graph
    files: dict[str, Array]  # to write beside it, by name. That of a volume is bytes.
    sites: dict[str, Site]  # by the paths of nodes
    warnings: list[str]


def assemble(frames: Frames, destination: Path | None, title: str) -> Assembled:
    """With no `destination` for the graph, it holds all its arrays."""
    setup, frame = fold(frames.ops[: frames.setup]), fold(frames.ops[len(frames.ops) - frames.length :])
    while True:
        if _size((*setup, *frame)) > MOST_NODES:
            raise frames.ops[frames.setup].site.error(
                f"these launches would take over {MOST_NODES:,} nodes, since they do not fold into loops; "
                "repeat the same launches, with the same sizes, on arrays that each pass hands to the next"
            )
        try:
            return _Assembly(frames, setup, frame).finish(destination, title)
        except Unfoldable as failure:
            if failure.scope.is_frames or not failure.scope.parent:
                raise _refusal(failure) from None
            loop = Loop(failure.scope.repeats, tuple(failure.scope.items))
            setup, frame = unrolled(setup, loop), unrolled(frame, loop)


def _size(items: tuple[Item, ...]) -> int:
    return sum(_size(item.body) if isinstance(item, Loop) else 1 for item in items)


def _refusal(failure: Unfoldable) -> Exception:
    name, site = failure.use
    if any(isinstance(value, Constant) for value in failure.values[1:]):
        return site.error(
            f"array '{name}' gets other data on another frame from outside Warp's launches, as from NumPy or a list; "
            "compute it in a kernel"
        )
    return site.error(f"array '{name}' is not made in the same way on every frame, so no link can stand for it")


class _Assembly:
    def __init__(self, frames: Frames, setup: tuple[Item, ...], frame: tuple[Item, ...]) -> None:
        self.frames, self.found = frames, Findings(frames.ops)
        self.constants: dict[tuple[str, Type, bytes], list[tuple[Scope, Table, Array]]] = defaultdict(list)
        self.root = self.frame = Scope(self.found, setup if frames.count > 1 else frame, None, 0, 1)
        self.root.names.taken |= frames.results.keys()
        self.root.open()
        if frames.count > 1:
            self.frame = Scope(self.found, frame, self.root, frames.setup, frames.count)
            self.frame.nodes, self.frame.names = self.root.nodes, self.root.names
            self.frame.open()

    def finish(self, destination: Path | None, title: str) -> Assembled:
        scopes, nodes = dict.fromkeys([self.root, self.frame]), self.root.nodes
        for scope in scopes:
            self._add_ops(scope)
        results = self.frames.results
        links = {name: self.frame.link(series.values, Use(name, series.site)) for name, series in results.items()}
        if not self.frames.is_named:
            self._add_picture(next(iter(links.values())))
        nodes |= {name: {"type": "output", "links": {"value": link}} for name, link in links.items()}
        _prune(nodes)
        self._add_sliders()
        files = self._store(destination)
        for scope in scopes:
            self._tidy(scope)
        settings = ({"title": title} if title else {}) | {"frames": self.frames.count}
        graph = blank()
        builder = Builder(
            replace(graph, data=graph.data | {"graph": settings, "nodes": _ordered(nodes)}, path=destination)
        )
        builder.arrange()
        return Assembled(builder.graph, files, self.found.sites, self.found.warnings)

    def _add_ops(self, scope: Scope) -> None:
        for member, offset in zip(scope.members, scope.offsets, strict=True):
            if isinstance(member, Scope):
                self._add_ops(member)
                scope.nodes[member.name] = member.table
                continue
            op = self.found.ops[scope.starts[0] + offset]
            table = op.table | {"values": dict(op.table.get("values", {}))}
            for port, value in op.inputs.items():
                values = scope.values_of(offset, port)
                if _can_start_filled(op, port) and (element := scope.uniform(values)) is not None:
                    table.setdefault("outputs", {})[port] = {"shape": list(value.shape), "fill": plain(element)}
                elif (number := scope.feed(table, port, values, Use(port, op.site))) is not None and op.definition:
                    self.constants[port, value.type, number.tobytes()].append((scope, table, number))
            if op.definition and len(table["dim"]) == op.definition.rank and "block_dim" not in table:
                like = (port for port in table.get("links", ()) if list(op.inputs[port].shape) == table["dim"])
                table["dim"] = next(like, table["dim"])
            scope.nodes[member], self.found.sites[scope.path(member)] = table, op.site

    def _add_picture(self, link: str) -> None:
        """A flat array whose kernel is given its `width` and `height` is shown as an image."""
        value = next(iter(self.frames.results.values())).values[-1]
        if not (isinstance(value, Output) and value.type.rank == 1):
            return
        sizes = [value.op.inputs.get(name) for name in ("height", "width")]
        shape = [int(size.components[0]) for size in sizes if isinstance(size, Number)]
        if len(shape) == 2 and (math.prod(shape),) == value.shape:
            rows = self.root.add("rows", {"type": "array.reshape", "values": {"shape": shape}, "links": {"x": link}})
            if self.frames.is_upside_down:
                flip = {"type": "array.slice", "values": {"reverse": True}, "links": {"x": f"{rows}.result"}}
                rows = self.root.add("upright", flip)
            self.root.add("picture", {"type": "output", "links": {"value": f"{rows}.result"}})

    def _add_sliders(self) -> None:
        """Kernels that are given one number under one name share an input node."""
        kept = {id(table) for _, table in _walk(self.root.nodes)}
        for (port, kind, _), users in self.constants.items():
            if not (users := [user for user in users if id(user[1]) in kept]):
                continue
            (scope, table, number), *others = users
            slider = numbers.slider(number)
            if not others:
                table["inputs"] = table.get("inputs", {}) | ({port: slider} if slider else {})
                continue
            around = [each for each in scope.chain if all(each in other.chain for other, *_ in others)]
            home = around[-1] if around else self.root
            name = home.add(port, {"type": "input", "data": str(kind), **slider, "values": {"value": plain(number)}})
            for scope, table, _ in users:
                del table["values"][port]
                table.setdefault("links", {})[port] = scope.reach(home, f"{name}.value", port, kind)

    def _store(self, destination: Path | None) -> dict[str, Array]:
        nodes, files, ports = self.root.nodes, {}, {}
        for name in (name for name in self.found.stored if name in nodes):
            is_volume = (constant := self.found.stored[name]).type.is_bundle
            if destination and constant.data.size > _MOST_INLINE:
                files[file := f"{destination.stem}.{name}.{'nvdb' if is_volume else 'npy'}"] = constant.data
                reader = "volume" if is_volume else "array"
                nodes[name] = {"type": f"file.read_{reader}", "values": {"path": file}}
                ports[f"{name}.value"] = f"{name}.{reader}"
            else:
                value = plain({"nanovdb": constant.data} if is_volume else constant.data)
                nodes[name] = {"type": "input", "data": str(constant.type), "values": {"value": value}}
        _relink(nodes, ports)
        return files

    def _tidy(self, scope: Scope) -> None:
        for inner in (member for member in scope.members if isinstance(member, Scope) and member.name in scope.nodes):
            self._tidy(inner)
            _merge_outputs(scope.nodes, inner.name)
            if not any("name" in node or node["type"] == "loop" for node in inner.nodes.values()):
                del inner.table["repeat"]  # every pass is the same
                continue
            kernel = next((name for name in inner.members if name in inner.nodes), None)
            op = self.found.ops[inner.starts[0] + inner.offsets[inner.members.index(kernel)]] if kernel else None
            if op and (folded := iterated(inner.table, set(op.outputs))):
                del scope.nodes[inner.name]
                name = scope.add(op.name, folded[0])
                self.found.sites[scope.path(name)] = op.site
                _relink(scope.nodes, {f"{inner.name}.{port}": f"{name}.{output}" for port, output in folded[1].items()})


def _prune(nodes: dict[str, Table]) -> None:
    """Removes the nodes, and the groups' ports, that no result needs."""
    needed = set[int]()
    # A link, the nodes that it is among, and each group around those with the nodes that the group is among.
    pending: list[tuple[Any, ...]] = [((), nodes, name) for name, node in nodes.items() if node["type"] == "output"]
    for groups, level, link in pending:
        name, _, port = link.partition(".")
        if (node := level[name])["type"] == "group":
            needed.add(id(node))
            pending.append(((*groups, (level, node)), node["nodes"], _outputs(node)[port]))
        elif id(node) not in needed:
            needed.add(id(node))
            pending += ((groups, level, link) for link in node.get("links", {}).values())
            if groups and node["type"] == "input":
                outer, group = groups[-1]
                pending.append((groups[:-1], outer, group["links"][name]))
                pending += [(groups, level, carried)] if (carried := _outputs(group).get(name)) else []
    for level, _ in list(_walk(nodes)):
        for name in [name for name, node in level.items() if id(node) not in needed]:
            del level[name]
    for _, node in _walk(nodes):
        if "nodes" in node:
            node["links"] = {port: link for port, link in node["links"].items() if port in node["nodes"]}


def _merge_outputs(nodes: dict[str, Table], group: str) -> None:
    """What a group carries is an output already."""
    inner = nodes[group]["nodes"]
    carried = {node["links"]["value"]: node["name"] for node in inner.values() if "name" in node}
    for port, name in _outputs(nodes[group]).items():
        if port == name and (same := carried.get(inner[name]["links"]["value"])):
            del inner[name]
            _relink(nodes, {f"{group}.{port}": f"{group}.{same}"})


def _outputs(group: Table) -> dict[str, str]:
    """The node for each port."""
    return {node.get("name", name): name for name, node in group["nodes"].items() if node["type"] == "output"}


def _walk(nodes: dict[str, Table]) -> Iterator[tuple[dict[str, Table], Table]]:
    """Every node, with the table that it is in."""
    for node in nodes.values():
        yield nodes, node
        yield from _walk(node.get("nodes", {}))


def _can_start_filled(op: Op, port: str) -> bool:
    """Whether the kernel's output can take the place of a Fill node."""
    return bool(op.definition and port in op.outputs and op.definition.spec.inputs[port].type.is_numeric)


def _relink(nodes: dict[str, Table], links: dict[str, str]) -> None:
    for node in nodes.values():
        node["links"] = {port: links.get(link, link) for port, link in node.get("links", {}).items()}


def _ordered(nodes: dict[str, Table]) -> dict[str, Table]:
    """With no empty tables, each node's code last, and the results after the other nodes."""

    def keys(node: Table) -> dict[str, Any]:
        order = dict.fromkeys([*_KEY_ORDER, *(key for key in node if key not in ("code", "nodes")), "code", "nodes"])
        return {key: _ordered(node[key]) if key == "nodes" else node[key] for key in order if node.get(key, {}) != {}}

    rank = {"input": 0, "output": 2}
    return {name: keys(node) for name, node in sorted(nodes.items(), key=lambda item: rank.get(item[1]["type"], 1))}
