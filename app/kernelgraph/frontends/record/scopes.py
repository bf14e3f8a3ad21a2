"""Finds the link that gives a value on every pass through a loop.

A scope is the whole script, a frame, or the body of a loop. It ran several times, so each input of one of its ops has
a sequence of values, one for each pass. A link must give that whole sequence. It comes from an earlier op of the same
pass, from outside the loop, or from the previous pass, which takes a feedback or a group's carried port.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kernelgraph.frontends.record import numbers
from kernelgraph.frontends.record.folding import Item, Loop, length
from kernelgraph.frontends.record.trace import Constant, Derived, Number, Op, Output, Site, Value, sources
from kernelgraph.model.editing.edits import Names
from kernelgraph.model.library import installed
from kernelgraph.model.ports import Table
from kernelgraph.model.types import INT, Type
from kernelgraph.model.values import Array, plain

Values: TypeAlias = tuple[Value | None, ...]  # one for each pass. None where any will do.
_LONGEST_DELAY = 4  # passes, for a value that no op takes in between
_TRIANGLES = """\
@wp.kernel
def triangles(indices: wp.array[int], triangles: wp.array[wp.vec3i]):
    i = wp.tid()
    triangles[i] = wp.vec3i(indices[3 * i], indices[3 * i + 1], indices[3 * i + 2])
"""


class Use(NamedTuple):
    """What takes a value, for naming nodes and for errors."""

    name: str
    site: Site


class Unfoldable(Exception):
    def __init__(self, scope: "Scope", values: Values, use: Use) -> None:
        self.scope, self.values, self.use = scope, values, use


class Findings:
    """What the scopes of one graph gather."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.ops = ops
        self.stored: dict[str, Constant] = {}  # by the names of their nodes, which are outermost
        self.sites: dict[str, Site] = {}  # by the paths of nodes
        self.warnings: list[str] = []


class Scope:
    """Frames are a scope whose nodes are among the outermost ones. Links are written as `node.port`."""

    def __init__(
        self, found: Findings, items: Sequence[Item], parent: "Scope | None", offset: int, repeats: int
    ) -> None:
        self.found, self.items, self.parent, self.repeats = found, items, parent, repeats
        self.length = sum(map(length, items))
        outer = parent.starts if parent else [0]
        self.starts: list[int] = [start + offset + k * self.length for start in outer for k in range(repeats)]
        self.chain: list[Scope] = [*parent.chain, self] if parent else []  # the loops around its ops
        self.offsets = list(itertools.accumulate(map(length, items), initial=0))[:-1]
        self.name, self.names, self.nodes = "", Names(), dict[str, Table]()
        self.table: Table = {}  # of its group
        self.members: list[Scope | str] = []  # for each item, an inner scope or the name of an op's node
        self._links: dict[object, str] = {}

    @property
    def is_frames(self) -> bool:
        return self.parent is not None and self.nodes is self.parent.nodes

    def path(self, name: str) -> str:
        return ".".join([*(scope.name for scope in self.chain if not scope.is_frames), name])

    def open(self) -> None:
        """Names every op and inner loop, since the previous pass may link to any of them."""
        for item, offset in zip(self.items, self.offsets, strict=True):
            ops = self.found.ops[self.starts[0] + offset :][: length(item)]
            if not isinstance(item, Loop):
                self.members.append(self.names.take(ops[0].name))
                continue
            self.members.append(inner := Scope(self.found, item.body, self, offset, item.repeats))
            levels = zip(*(op.site.functions for op in ops[: inner.length]), strict=False)
            shared = [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels)]
            inner.name = self.names.take(shared[-1] if shared and shared[-1].isidentifier() else "repeat")
            inner.table = {"type": "group", "repeat": item.repeats, "values": {}, "links": {}, "nodes": inner.nodes}
            inner.open()

    def values_of(self, offset: int, port: str) -> Values:
        return tuple(self.found.ops[start + offset].inputs[port] for start in self.starts)

    def add(self, wanted: str, table: Table) -> str:
        self.nodes[name := self.names.take(wanted)] = table
        return name

    def feed(self, table: Table, port: str, values: Values, use: Use) -> Array | None:
        """Gives a node's input its link or, for a number that never changes, its value, which is then returned."""
        first = next(filter(None, values))
        if not isinstance(first, Number):
            table.setdefault("links", {})[port] = self.link(values, use)
            return None
        given = self._number([value.components for value in _completed(values)], first.type, use)
        if isinstance(given, str):
            table.setdefault("links", {})[port] = given
            return None
        table.setdefault("values", {})[port] = plain(given)
        return given

    def link(self, values: Values, use: Use, delay: int = 0) -> str:
        if link := self._computed(values, use):
            return link
        values, use = self._taken_like(values) or (values, use)
        if values not in self._links:
            self._links[values] = self._from_elsewhere(values, use, delay)
        return self._links[values]

    def reach(self, origin: "Scope", link: str, name: str, kind: Type) -> str:
        """A link of a scope around this one, passed in through the groups' inputs."""
        if not self.parent or self.nodes is origin.nodes:
            return link
        outer = self.parent.reach(origin, link, name, kind)
        if outer not in self._links:
            port = self.add(name, {"type": "input", "data": str(kind)})
            self.table["links"][port], self._links[outer] = outer, f"{port}.value"
        return self._links[outer]

    def uniform(self, values: Values) -> Array | None:
        """The element, if these are all new arrays that hold only that."""
        first = values[0]
        is_same = isinstance(first, Constant) and first.element is not None and all(map(first.equals, values))
        return first.element if isinstance(first, Constant) and is_same and not self._rotates(values) else None

    def _computed(self, values: Values, use: Use) -> str | None:
        """From an op of the same pass."""
        places = {
            (value.op.position - start, value.port) if isinstance(value, Output) else (-1, "")
            for start, value in zip(self.starts, values, strict=True)
            if value
        }
        if len(places) != 1 or not 0 <= (place := places.pop())[0] < self.length:
            return None
        member = self.members[bisect.bisect_right(self.offsets, place[0]) - 1]
        return f"{member}.{place[1]}" if isinstance(member, str) else member.result(values, use)

    def result(self, values: Values, use: Use) -> str:
        """The group's output that has these values after its last pass."""
        link = self.link(tuple(each for value in values for each in (*[None] * (self.repeats - 1), value)), use)
        if ("output", link) not in self._links:
            port = self.add(f"last_{use.name}", {"type": "output", "links": {"value": link}})
            self._links["output", link] = f"{self.name}.{port}"
        return self._links["output", link]

    def _from_elsewhere(self, values: Values, use: Use, delay: int) -> str:
        known = [value for value in values if value]
        first = known[0]
        if self._rotates(values):
            return self._carried(values, use, delay)
        if isinstance(first, Constant) and _are_fills(known):
            elements = [value.element for value in _completed(values)]
            table: Table = {"type": "array.fill", "values": {"shape": list(first.shape), "type": first.type.name}}
            given = self._number(elements, Type(first.type.name), use)
            table |= {"links": {"value": given}} if isinstance(given, str) else {}
            table["values"] |= {} if isinstance(given, str) else {"value": plain(given)}
            return f"{self.add(f'{use.name}_start', table)}.result"
        if self.parent and (outer := self._unchanging(values)):
            return self.reach(self.parent, self.parent.link(outer, use), use.name, first.type)
        if isinstance(first, Derived) and (parts := _parts(values)):
            return self._derived(first, parts, use)
        if isinstance(first, Constant) and not self.parent:
            name = self.add(use.name if use.name not in self.names.taken else f"{use.name}_start", {"type": "input"})
            self.found.stored[name] = first
            return f"{name}.value"
        if self.parent and delay < _LONGEST_DELAY and self._is_handed_on(values):
            return self._carried(values, use, delay + 1)
        raise Unfoldable(self, values, use)

    def _carried(self, values: Values, use: Use, delay: int) -> str:
        initial = values[:: self.repeats]
        is_early = all(_last_op(value) < start for start, value in zip(self.starts, values, strict=True))
        if not (self.parent and is_early and any(initial)):
            raise Unfoldable(self, values, use)
        start = self.parent.link(initial, use)
        if self.is_frames:
            name = self.add(f"{use.name}_state", {"type": "feedback", "links": {"initial": start}})
        else:
            name = self.add(use.name, {"type": "input", "data": str(next(filter(None, values)).type)})
            self.table["links"][name] = start
        self._links[values] = f"{name}.value"  # before the next is sought, since two arrays may take turns
        following = self.link(self._shifted(values), use, delay)
        if self.is_frames:
            self.nodes[name]["links"]["next"] = following
        else:
            self.add(f"next_{name}", {"type": "output", "name": name, "links": {"value": following}})
        return f"{name}.value"

    def _derived(self, value: Derived, parts: dict[str, Values], use: Use) -> str:
        if value.node == "bundle":
            return self._bundle(parts, use)
        table: Table = {"type": value.node}
        table |= (
            {"values": {port: list(x) if isinstance(x, tuple) else x for port, x in value.values}}
            if value.values
            else {}
        )
        if value.node == "triangles":
            table = {"type": "kernel", "dim": ["indices.shape[0] // 3"], "code": _TRIANGLES}
        for port, values in parts.items():
            self.feed(table, port, values, use._replace(name=_part_name(use.name, value, port)))
        return f"{self.add(use.name, table)}.{value.output}"

    def _bundle(self, parts: dict[str, Values], use: Use) -> str:
        """A struct: its constant numbers, and then a Set Attribute for each other member."""
        members: Table = {"values": {}, "links": {}}
        for name, values in parts.items():
            self.feed(members, name, values, use._replace(name=name))
        given = {"values": {"geometry": members["values"]}, "links": {}}
        for name in sorted(members["links"], key="points".__eq__):  # which would fix the lengths of the others
            table = {"type": "geometry.set_attribute", "values": given["values"] | {"name": name}}
            table["links"] = given["links"] | {"values": members["links"][name]}
            given = {"values": {}, "links": {"geometry": f"{self.add(f'{use.name}_{name}', table)}.geometry"}}
        if given["links"]:
            return str(given["links"]["geometry"])
        return (
            f"{self.add(use.name, {'type': 'input', 'data': 'bundle', 'values': {'value': members['values']}})}.value"
        )

    def _number(self, each_pass: Sequence[object], kind: Type, use: Use) -> str | Array:
        """Its node goes in the outermost scope that it can."""
        values = np.array(each_pass, float if kind.element.dtype.kind == "f" else kind.element.dtype)
        values = values.reshape(tuple(scope.repeats for scope in self.chain) + kind.element.shape)
        axes = numbers.varying_axes(numbers.rounded(values, kind), len(self.chain))
        values = np.asarray(values[tuple(slice(None) if axis in axes else 0 for axis in range(len(self.chain)))])
        if not axes:
            return numbers.rounded(values, kind)
        home, key = self.chain[axes[-1]], (kind, tuple(axes), values.tobytes())
        if key not in home._links:
            names = Names()
            counters = dict(home._counter(self.chain[axis], names) for axis in axes)
            source = numbers.source(values, list(counters), kind)
            name = home.add(use.name, source.table | {"links": counters})
            home._links[key] = f"{name}.value"
            if source.is_recorded and self.chain[axes[0]].is_frames:
                self.found.warnings.append(
                    f"'{use.name}', at line {use.site.line}, does not change evenly, so node '{home.path(name)}' "
                    f"keeps its {math.prod(values.shape[: len(axes)]):,} recorded values and then holds the last; "
                    "record more frames, or link a formula in its place"
                )
        return self.reach(home, home._links[key], use.name, kind)

    def _counter(self, loop: "Scope", names: Names) -> tuple[str, str]:
        """An input's name, and its link to the number of the frame or of the repeat."""
        owner, kind, port = (self, "time", "frame") if loop.is_frames else (loop, "loop", "index")
        if (kind,) not in owner._links:
            owner._links[(kind,)] = f"{owner.add(kind, {'type': kind})}.{port}"
        return names.take(port), self.reach(owner, owner._links[(kind,)], f"{loop.name}_{port}", INT)

    def _runs(self, values: Values) -> Iterator[tuple[int, Values]]:
        """Each time that the loop ran: the position of its first op, and its passes' values."""
        return ((self.starts[k], values[k : k + self.repeats]) for k in range(0, len(values), self.repeats))

    def _shifted(self, values: Values) -> Values:
        """What each pass must leave for the next."""
        return tuple(value for _, run in self._runs(values) for value in (*run[1:], None))

    def _unchanging(self, values: Values) -> Values | None:
        """The values for the outer scope, if each run of the loop has only one, which was there before it."""
        outer = []
        for start, run in self._runs(values):
            outer.append(first := next(filter(None, run), None))
            if _last_op(first) >= start or not _are_equal([value for value in run if value]):
                return None
        return tuple(outer)

    def _rotates(self, values: Values) -> bool:
        """Whether each pass takes what the one before it took elsewhere, as when buffers are swapped."""
        is_fixed = all(len(set(run) - {None}) < 2 for _, run in self._runs(values))
        return not is_fixed and bool(self._taken_like(self._shifted(values)))

    def _is_handed_on(self, values: Values) -> bool:
        """Whether the loop is seen to make the later values. Otherwise it may only be going through a list."""
        later = [value for value in self._shifted(values) if value]
        is_made = any(_last_op(value) >= start for start, run in self._runs(values) for value in run)
        return is_made or (len(later) > 1 and _are_equal(later))

    def _taken_like(self, values: Values) -> tuple[Values, Use] | None:
        """The whole sequence, and its use, if some op takes one that has these values."""
        first = next((pair for pair in enumerate(values) if pair[1]), None)
        for taken, use in self._taken.get(first, {}).items():
            if all(value is None or value == other for value, other in zip(values, taken, strict=True)):
                return taken, use
        return None

    @functools.cached_property
    def _taken(self) -> dict[object, dict[Values, Use]]:
        """What the ops take from before their pass, by each pass's number and value."""
        found: dict[object, dict[Values, Use]] = {}
        ops = self.found.ops[self.starts[0] : self.starts[0] + self.length]
        for offset, op in sorted(enumerate(ops), key=lambda pair: not pair[1].is_own):
            pending = [(port, self.values_of(offset, port)) for port in op.inputs]
            for name, values in pending:
                pending += ((_part_name(name, values[0], port), part) for port, part in (_parts(values) or {}).items())
                if not isinstance(values[0], Number) and _last_op(values[0]) < self.starts[0]:
                    for pair in enumerate(values):
                        found.setdefault(pair, {}).setdefault(values, Use(name, op.site))
        return found


def _last_op(value: Value | None) -> int:
    return max((op.position for op in sources(value)), default=-1) if value else -1


def _part_name(name: str, whole: Value | None, port: str) -> str:
    return f"{name}_{port}" if whole and whole.type.is_bundle else name


def _completed(values: Values) -> list:  # type: ignore[type-arg]
    """With its predecessor in place of each None."""
    return list(itertools.accumulate(values, lambda last, value: value or last, initial=next(filter(None, values))))[1:]


def _are_equal(values: Sequence[Value]) -> bool:
    return all(a == b or (isinstance(a, Constant) and a.equals(b)) for a, b in itertools.pairwise(values))


def _are_fills(values: Sequence[Value]) -> bool:
    """Whether a Fill node can give them. An array that only happens to be uniform may have come from NumPy."""
    arrays = [value for value in values if isinstance(value, Constant) and value.element is not None]
    if len(arrays) < len(values) or arrays[0].type.name not in installed()["array.fill"].dtypes:
        return False
    return _are_equal(arrays) or all(array.is_fill or math.prod(array.shape) == 1 for array in arrays[1:])


def _parts(values: Values) -> dict[str, Values] | None:
    """The sequence for each input, if one node derives all the values."""
    derived = [value for value in values if isinstance(value, Derived)]
    forms = {(each.node, each.values, tuple(port for port, _ in each.inputs)) for each in derived}
    if len(forms) != 1 or len(derived) + values.count(None) < len(values):
        return None
    return {
        port: tuple(value.inputs[k][1] if isinstance(value, Derived) else None for value in values)
        for k, (port, _) in enumerate(derived[0].inputs)
    }
