"""Divides a trace into its setup and its frames, and finds the results and the ops that they need."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelgraph.frontends.record.trace import Constant, Derived, Op, Output, Site, Trace, Value, leaves, sources
from kernelgraph.model.editing.edits import Names
from kernelgraph.model.values import Array


class Series(NamedTuple):
    """One result, frame by frame. None is for what is not known."""

    values: tuple[Value | None, ...]
    data: tuple[Array | None, ...]
    site: Site  # where it was last written


@dataclass(frozen=True)
class Frames:
    """The ops are the setup, and then `count` frames that make the same launches."""

    ops: list[Op]
    setup: int
    count: int
    results: dict[str, Series]
    is_named: bool  # whether the script chose the results
    is_upside_down: bool

    @property
    def length(self) -> int:
        return (len(self.ops) - self.setup) // self.count


def divide(trace: Trace) -> Frames:
    """Raises if the frames differ, or if something else than a launch changed an array during them."""
    frames, last = trace.frames, trace.frames[-1]
    ops = _needed(trace.ops[: last.end], _roots(trace))
    serials = [op.serial for op in ops]
    ends = [bisect.bisect_left(serials, frame.end) for frame in frames]
    setup = 0
    if len(frames) > 1:
        second = ops[ends[0] : ends[1]]
        setup = max(ends[0] - len(second), 0) if trace.start is None else bisect.bisect_left(serials, trace.start)
        for number, (start, end) in enumerate(itertools.pairwise([setup, *ends])):
            _compare(ops[start:end], second, number)

    first = serials[setup] if 0 < setup < len(ops) else 0
    for name, value in itertools.chain(
        (pair for op in ops[setup:] for pair in op.inputs.items()),
        ((name, result.value) for frame in frames for name, result in frame.named.items()),
    ):
        _refuse_change(name, value, first)

    for position, op in enumerate(ops):
        op.position = position
    results = _named(trace) if last.named else _found(trace, ops, setup)
    if not results:
        raise last.site.error("no array holds the result of a launch here, so there is nothing to record")
    return Frames(ops, setup, len(frames), results, bool(last.named), trace.is_upside_down)


def _roots(trace: Trace) -> list[Op]:
    """The ops that made the results. Of arrays that nobody named, those count that every frame writes."""
    if trace.frames[-1].named:
        return [op for frame in trace.frames for result in frame.named.values() for op in sources(result.value)]
    ends = [trace.start or 0, *(frame.end for frame in trace.frames)]
    always = set.intersection(*({op.key for op in trace.ops[start:end]} for start, end in itertools.pairwise(ends)))
    return [op for frame in trace.frames for result in frame.held for op in sources(result.value) if op.key in always]


def _needed(ops: list[Op], roots: Iterable[Op]) -> list[Op]:
    """A launch that one frame needs is kept on all, since the last one too prepares for another."""
    keys = {op.key for op in roots}
    while more := {made.key for op in ops if op.key in keys for x in op.inputs.values() for made in sources(x)} - keys:
        keys |= more
    return [op for op in ops if op.key in keys]


def _compare(ops: Sequence[Op], second: Sequence[Op], number: int) -> None:
    for op, other in itertools.zip_longest(ops, second):
        if op and other and op.key == other.key:
            continue
        if not (op and other):
            has, lacks = (number, 1) if op else (1, number)
            fault = f"frame {has} runs {(op or other).name} here, but frame {lacks} has ended by then"
        elif op.name == other.name:
            fault = f"{op.name} has other sizes or arguments on frame {number} than on frame 1"
        else:
            fault = f"frame {number} runs {op.name} here, where frame 1 runs {other.name}"
        raise (op or other).site.error(f"{fault}; every frame must make the same launches")


def _refuse_change(name: str, value: Value, first: int) -> None:
    """A change during the setup only gives the data that the frames start from."""
    for leaf in leaves(value):
        if isinstance(leaf, Constant) and (change := leaf.change) and (change.frame or change.writer >= first):
            site = change.exposed or change.before
            raise site.error(
                f"array '{name}' was changed outside Warp's launches, as by NumPy, after "
                f"{change.after.seen_from(site)} and before {change.before.seen_from(site)}; "
                "make that change in a kernel"
            )


def _named(trace: Trace) -> dict[str, Series]:
    found = {}
    for name, result in trace.frames[-1].named.items():
        values, data, _ = zip(*(frame.named[name] for frame in trace.frames), strict=True)
        found[name] = Series(values, data, next((op.site for op in sources(result.value)), trace.frames[-1].site))
    return found


def _found(trace: Trace, ops: list[Op], setup: int) -> dict[str, Series]:
    """The arrays that the next frame takes, and those that no launch takes. The one to look at comes first."""
    count = len(trace.frames)
    length, reference = (len(ops) - setup) // count, max(count - 2, 0)  # a frame that has a next one, if any has
    start = setup + reference * length
    taken = {array for op in ops[: start + length] for _, array in _arrays(op.inputs.items())}
    carried: dict[Value, tuple[int, str]] = {}
    for op in sorted(ops[start + length :], key=lambda op: not op.is_own):
        for name, array in _arrays(op.inputs.items()):
            carried.setdefault(array, (len(carried), name if op.is_own else ""))

    def moved(value: Value, frames: int) -> Value | None:
        """Its like, so many frames later."""
        if isinstance(value, Derived):
            port, part = value.inputs[0]
            return replace(value, inputs=((port, inner),)) if (inner := moved(part, frames)) else None
        assert isinstance(value, Output)
        return Output(ops[at], value.port) if (at := value.op.position + frames * length) >= setup else None

    held = [{result.value: result for result in frame.held} for frame in trace.frames]
    chosen = []
    for value in held[reference]:
        [(own_name, array)], [op] = _arrays([("", value)]), sources(value)
        if op.position >= (setup if array in carried else start) and (array in carried or array not in taken):
            values = tuple(moved(value, frame - reference) for frame in range(count))
            results = [frame.get(each) if each else None for each, frame in zip(values, held, strict=True)]
            order, name = carried.get(array, (len(carried), ""))
            is_field, shown = value.type.rank > 1, results[-1].shown if results[-1] else 0
            interest = -shown, not is_field, value.type.name != ("float" if is_field else "vec3"), -op.position, order
            series = Series(values, tuple(result and result.data for result in results), op.site)
            chosen.append((interest, op.name, name or own_name, series))

    names = Names()
    return {
        names.take(f"{kernel}_{name}" if name in names.taken else name): series
        for _, kernel, name, series in sorted(chosen, key=lambda each: each[0])
    }


def _arrays(inputs: Iterable[tuple[str, Value]]) -> Iterator[tuple[str, Value]]:
    """Those that launches wrote, by the name under which a kernel takes them, or else under which one wrote them."""
    for name, value in inputs:
        if isinstance(value, Output):
            yield name or value.port, value
        elif isinstance(value, Derived) and value.node == "geometry.get_attribute":
            yield name or dict(value.values)["name"], value
        elif isinstance(value, Derived):
            for port, part in value.inputs:
                yield from _arrays([(port if value.node == "bundle" else "" if value.type.is_bundle else name, part)])
