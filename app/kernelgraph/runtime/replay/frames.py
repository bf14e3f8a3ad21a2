"""The frame plan: an evaluation that keeps only some nodes' values, and so may fuse, reuse memory and replay."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernelgraph.compiler.graph.fusion import Var, crossing
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.graph.regions import in_regions
from kernelgraph.model.errors import Error
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.evaluation import Evaluation
from kernelgraph.runtime.failures import FOREIGN, DeviceLostError
from kernelgraph.runtime.replay.schedule import EVERYTHING, Schedule
from kernelgraph.runtime.replay.symbols import Trace, leaves, signature
from kernelgraph.runtime.replay.tracing import Tracing
from kernelgraph.runtime.value import Value


class Demand(NamedTuple):
    """All that a region knows of its plan. Were they to hold each other, their arrays would await the collector."""

    nodes: set[str]
    keep: set[str]
    users: dict[Socket, set[str]]


class FramePlan:
    """The regions of a plan, for as long as the same nodes are wanted."""

    def __init__(self, engine: Engine, nodes: Collection[str], keep: Collection[str]) -> None:
        self.plan, self.nodes, self.keep = engine.plan, set(nodes), set(keep)
        self.only_varying = engine.cache.budget > 0  # the editor has the rest in its cache already
        self.demand = Demand(self.nodes, self.keep, {})
        for step in (step for step in self.plan.steps.values() if step.node in nodes):
            for socket in step.links.values():
                self.demand.users.setdefault(socket, set()).add(step.node)
        self._orders: dict[str, list[Step | Region]] = {}

    def order(self, steps: list[Step]) -> "list[Step | Region]":
        """Of the steps of one graph or group. A region that has to be cut is replaced in the list."""
        if (first := steps[0].node if steps else "") not in self._orders:
            parts = in_regions(steps, self.nodes, self.only_varying)
            self._orders[first] = [Region(part, self.demand) if isinstance(part, list) else part for part in parts]
        return self._orders[first]

    def regions(self) -> "Iterator[Region]":
        return (part for order in self._orders.values() for part in order if isinstance(part, Region))


class FrameEvaluation(Evaluation):
    def __init__(self, engine: Engine, frames: FramePlan, halted: Mapping[str, str], strict: bool) -> None:
        super().__init__(engine, frames.nodes, halted, strict)
        self.frames = frames

    def _evaluate_all(self, steps: list[Step]) -> None:
        order, position = self.frames.order(steps), 0
        while position < len(order):
            part = order[position]
            try:
                if isinstance(part, Step) or not part.nodes.isdisjoint(self.halted):
                    super()._evaluate_all([part] if isinstance(part, Step) else part.steps)
                elif not self._replay(part):
                    super()._evaluate_all(part.steps)
                position += 1
            except CutError as cut:
                order[position : position + 1] = cut.parts

    def _replay(self, region: "Region") -> bool:
        """False after any failure. Evaluated one by one, the nodes then show whose it is."""
        try:
            results = region.run(self.engine, self.results, self.seconds)
        except (Error, *FOREIGN) as error:
            region.forget()
            if isinstance(error, DeviceLostError) and error.node:  # the first node would now fail, whichever it is
                raise error.at(file=self.engine.plan.graph.label) from None
            return False
        self.results |= results or {}
        return results is not None

    def _kept(self, step: Step) -> object:
        is_framed = step.varies or not self.frames.only_varying
        return is_framed and ["only", *(inner.node for inner in step.inside() if inner.node in self.frames.keep)]


class CutError(Exception):
    """A region has turned out to be several."""

    def __init__(self, parts: "list[Step | Region]") -> None:
        self.parts = parts


class Region:
    def __init__(self, steps: list[Step], demand: Demand) -> None:
        self.steps, self.demand = steps, demand
        self.nodes = {inner.node for step in steps for inner in (step, *step.inside())}
        links = (step.links[port] for step in steps for port in step.needs if port in step.links)
        self.incoming = list(dict.fromkeys(socket for socket in links if socket[0] not in self.nodes))
        self._schedule: Schedule | None = None
        self._results: dict[str, Result] = {}  # with no values
        self._values: list[Value] = []  # from outside: those that came on links, and then the unlinked ones
        self._keys: list[str] | None = None  # of their leaves, as last run

    def forget(self) -> None:
        self._keys = None
        self._values[: len(self.incoming)] = [None] * len(self.incoming)  # type: ignore[list-item]
        if self._schedule:
            self._schedule.forget()

    def run(self, engine: Engine, results: Mapping[str, Result], seconds: dict[str, float]) -> dict[str, Result] | None:
        """None if a node upstream has no value."""
        if (incoming := self.arriving(results)) is None:
            return None
        schedule, self._schedule = self._schedule, None  # if interrupted, it must not be taken to fit
        if not (schedule and self._still_fits(engine, incoming)):
            schedule = None  # its memory can serve the next
        self._schedule = schedule or self._planned(engine, incoming)
        given = self._given()
        keys, before, self._keys = [value.key for value in given], self._keys, None
        changed = EVERYTHING if before is None else sum(1 << k for k, key in enumerate(keys) if key != before[k])
        self._schedule.run(engine, given, changed, seconds)
        self._keys = keys
        while self._schedule.notes:  # some are known only once the node has run
            node, note = self._schedule.notes.popitem()
            self._results[node] = replace(self._results[node], note=note)
        values = self._schedule.values
        return self._results | {
            node: replace(self._results[node], values={port: _realised(form, values) for port, form in ports.items()})
            for node, ports in self._exports.items()
        }

    def arriving(self, results: Mapping[str, Result]) -> list[Value] | None:
        values = [results[node].values.get(port) if results[node].ok else None for node, port in self.incoming]
        return [value for value in values if value] if all(values) else None

    def trace(self, engine: Engine, incoming: list[Value]) -> tuple[Tracing, dict[str, dict[str, object]], set[Var]]:
        """Also gives the values that leave the region, by node and port, and all the data in those."""
        tracing = Tracing(engine, self.demand.nodes, dict(zip(self.incoming, incoming, strict=True)))
        if (count := tracing.follow(self.steps)) < len(self.steps):
            head = Region(self.steps[:count], self.demand) if count else self.steps[0]
            tail = self.steps[count or 1 :]
            raise CutError([head, *([Region(tail, self.demand)] if tail else [])])
        exports: dict[str, dict[str, object]] = {}
        wanted = crossing(tracing.trace.works)  # were one overwritten, its copy on the other device would be stale
        for node in self.nodes & tracing.results.keys():
            for port, value in tracing.results[node].values.items():
                if node in self.demand.keep or self.demand.users.get((node, port), self.nodes) - self.nodes:
                    exports.setdefault(node, {})[port] = _form(value, tracing.trace, wanted)
        return tracing, exports, wanted

    def _planned(self, engine: Engine, incoming: list[Value]) -> Schedule:
        self._keys = None
        tracing, self._exports, wanted = self.trace(engine, incoming)
        trace, self._unlinked = tracing.trace, tracing.unlinked
        schedule = Schedule(engine, trace, wanted, self.steps[0].varies)
        self._take(engine, incoming + [engine.inputs.unlinked(*socket) for socket in self._unlinked], len(incoming))
        self._signatures = list(map(signature, self._values))
        given = self._given()
        self._read = {k: _content(given[k]) for k, var in enumerate(trace.given) if var in trace.read}
        self._tests = [(trace.given.index(var), test) for var, test in trace.passed]
        self._results = {
            node: replace(result, values={}, seconds=None)
            for node, result in tracing.results.items()
            if node in self.nodes
        }
        return schedule

    def _still_fits(self, engine: Engine, incoming: list[Value]) -> bool:
        """Takes up the values, and says whether the trace would be the same with them."""
        before, count = self._values, len(incoming)
        if engine.inputs.changes == self._changes:
            self._values = incoming + before[count:]
        else:
            self._take(engine, incoming + [engine.inputs.unlinked(*socket) for socket in self._unlinked], count)
        compared = zip(self._values, before, self._signatures, strict=True)
        if any(now is not old and signature(now) != form for now, old, form in compared):
            return False
        given = self._given() if self._read or self._tests else []
        if not all(test(given[position].array) for position, test in self._tests):
            return False
        return all(_content(given[position]) == content for position, content in self._read.items())

    def _given(self) -> list[Value]:
        return [leaf for value in self._values[: len(self.incoming)] for leaf in leaves(value)] + self._constants

    def _take(self, engine: Engine, values: list[Value], incoming: int) -> None:
        self._values, self._changes = values, engine.inputs.changes
        self._constants = [leaf for value in values[incoming:] for leaf in leaves(value)]


def _content(value: Value) -> object:
    return value.host if isinstance(value.host, str) else np.asarray(value.host).tobytes()


def _form(value: Value, trace: Trace, wanted: set[Var]) -> object:
    """With numbers in place of its data, which are added to `wanted`."""
    if value.type.is_bundle:
        return value.type, {name: _form(item, trace, wanted) for name, item in value.attributes.items()}
    wanted.add(var := trace.var(value))
    return var.number


def _realised(form: object, values: list[Value]) -> Value:
    if isinstance(form, int):
        return values[form]
    assert isinstance(form, tuple)
    return Value(form[0], {name: _realised(item, values) for name, item in form[1].items()})
