"""Playback: an evaluation that keeps only some nodes' values, and so can run each region of kernels as a program."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from kernelgraph.compiler.graph.ir import NeedsDataError, Program, Tree, variables
from kernelgraph.compiler.graph.passes.dead_code import remove_dead_code
from kernelgraph.compiler.graph.passes.fuse import Fuser
from kernelgraph.compiler.graph.plan import Group, Loop, Step
from kernelgraph.compiler.graph.regions import Remainder, in_regions
from kernelgraph.model.errors import Error
from kernelgraph.model.types import STRUCTURES
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.cuda.faults import LateFaultError
from kernelgraph.runtime.cuda.replay import Replay
from kernelgraph.runtime.devices import is_cuda
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.evaluation import Evaluation
from kernelgraph.runtime.executor import Executor
from kernelgraph.runtime.failures import FOREIGN, DeviceLostError
from kernelgraph.runtime.keyed import Keyed
from kernelgraph.runtime.lowering import lower
from kernelgraph.runtime.operations import GuardError, realised
from kernelgraph.runtime.tracing.loops import RefusedError
from kernelgraph.runtime.tracing.symbols import INPUTS, Trace, symbols_in
from kernelgraph.runtime.tracing.tracer import Tracer
from kernelgraph.runtime.value import Value, int_value, leaves, signature

_MOST_PEELED = 2  # repeats of a loop. One that settles later is left to the interpreter.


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
            for socket in (*step.links.values(), *step.sources):
                self.demand.users.setdefault(socket, set()).add(step.node)
        self._orders: dict[tuple[int, ...], list[Step | Region]] = {}
        kernels = (step for step in self.plan.steps.values() if step.node in nodes and step.is_kernel)
        if any(port.type.name in STRUCTURES for step in kernels for port in step.spec.inputs.values()):
            modules.expect_header()  # for their queries

    def order(self, steps: list[Step]) -> "list[Step | Region]":
        """Of some steps of one graph or group. A region that has to be cut is replaced in the list."""
        if (key := tuple(map(id, steps))) not in self._orders:
            parts = in_regions(steps, self.nodes, self.only_varying)
            self._orders[key] = [Region(part, self.demand) if isinstance(part, list) else part for part in parts]
        return self._orders[key]

    def regions(self) -> "Iterator[Region]":
        return (part for order in self._orders.values() for part in order if isinstance(part, Region))


class FrameEvaluation(Evaluation):
    def __init__(self, engine: Engine, frames: FramePlan, halted: Mapping[str, str], strict: bool) -> None:
        super().__init__(engine, frames.nodes, halted, strict)
        self.frames, self._faults, self._uses_regions = frames, engine.kernels.launcher.buffers.faults, True

    def run_outermost(self, steps: Collection[Step]) -> None:
        """A GPU's faults are looked for once, at the end. After one, the interpreter finds whose it is."""
        try:
            self.run(steps)
            return self._faults.settle()
        except DeviceLostError as error:
            raise error.at(file=self.engine.plan.graph.label) from None
        except BaseException as error:
            if not isinstance(error, LateFaultError) and self._faults.is_clear():
                raise
            for region in self.frames.regions():
                region.forget()
            if not isinstance(error, Exception):
                raise
        self.results.clear()
        self._uses_regions = False
        self.run(steps)

    def _evaluate(self, step: Step) -> Result:
        if isinstance(step, Remainder) and not self.results[step.node].ok:
            return self.results[step.node]
        return super()._evaluate(step)

    def _compute(self, step: Step, inputs: dict[str, Value]) -> Result:
        self._faults.settle()
        return super()._compute(step, inputs)

    def _repeats(self, step: Step, group: Group, loop: Loop, inputs: dict[str, Value]) -> Result:
        result = super()._repeats(step, group, loop, inputs)
        self._faults.settle()  # before it is cached
        return result

    def _evaluate_all(self, steps: list[Step]) -> None:
        if not self._uses_regions:
            return super()._evaluate_all(steps)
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


class Traced(NamedTuple):
    program: Program  # whose inputs are the frame, the numbers that arrive on links, and those of unlinked inputs
    unlinked: list[tuple[Step, str]]
    results: dict[str, Result]  # with no values
    exports: dict[str, dict[str, Tree]]  # the values that leave the region, by node and port


class Region:
    def __init__(self, steps: list[Step], demand: Demand) -> None:
        self.steps, self.demand = steps, demand
        self.nodes = {inner.node for step in steps for inner in (step, *step.inside())}
        linked = [*steps, *(inner for step in steps if isinstance(step, Remainder) for inner in step.inside())]
        links = (socket for step in linked for socket in step.sources)
        self.incoming = list(dict.fromkeys(socket for socket in links if socket[0] not in self.nodes))
        # The first frame's state often has other forms than later ones', and a reset must not trace both again.
        self._programs: dict[bool, _RegionProgram] = {}  # by whether it was traced on the first frame

    def forget(self) -> None:
        for program in self._programs.values():
            program.executor.forget()

    def fuser(self) -> Fuser:
        return Fuser(in_place=self.steps[0].varies)

    def run(self, engine: Engine, results: Mapping[str, Result], seconds: dict[str, float]) -> dict[str, Result] | None:
        """None if a node upstream has no value."""
        if (incoming := self.arriving(results)) is None:
            return None
        is_first = engine.frame == engine.plan.graph.start
        for key in (key for key in (is_first, not is_first) if key in self._programs):
            with contextlib.suppress(GuardError):
                return self._programs[key].run(engine, incoming, seconds)
            self._programs[key].executor.forget()  # its memory can serve the next
        self._programs.pop(is_first, None)
        traced = self.trace(engine, incoming)
        self._programs[is_first] = program = _RegionProgram(traced, engine, self.fuser(), incoming)
        return program.run(engine, incoming, seconds)

    def arriving(self, results: Mapping[str, Result]) -> list[Value] | None:
        values = [r.values.get(port) if (r := results.get(node)) and r.ok else None for node, port in self.incoming]
        return [value for value in values if value] if all(values) else None

    def trace(self, engine: Engine, incoming: list[Value]) -> Traced:
        tracer = Tracer(trace := Trace(engine), self.demand.nodes, None, False, _MOST_PEELED)
        given = [trace.variables(value, INPUTS, is_sample=True) for value in (_frame(engine), *incoming)]
        tracer.frame = given[0]
        tracer.want(self.demand.keep)
        for (node, port), symbols in zip(self.incoming, given[1:], strict=True):
            tracer.results.setdefault(node, Result()).values[port] = symbols
        try:
            for count, step in enumerate(self.steps):
                try:
                    tracer.run([step])
                except (NeedsDataError, RefusedError):
                    head, tail = Region(self.steps[:count], self.demand) if count else step, self.steps[count or 1 :]
                    raise CutError([head, *([Region(tail, self.demand)] if tail else [])]) from None
            results = {node: result for node, result in tracer.results.items() if node in self.nodes}
            exports: dict[str, dict[str, Tree]] = {}
            for node, port in ((node, port) for node, result in results.items() for port in result.values):
                if node in self.demand.keep or not self.nodes.issuperset(self.demand.users.get((node, port), ())):
                    exports.setdefault(node, {})[port] = trace.tree(results[node].values[port])
            program = remove_dead_code(trace.blocks[INPUTS].ops, variables(exports))
        finally:
            trace.blocks.clear()  # its symbols hold it in turn, and their samples would await the collector
        inputs = tuple(symbol.var for symbol in symbols_in([*given, *tracer.inputs.values()]))
        return Traced(
            replace(program, inputs=inputs),
            [(engine.plan.steps[node], port) for node, port in tracer.inputs],
            {node: replace(result, values={}, seconds=None) for node, result in results.items()},
            exports,
        )


class _RegionProgram:
    def __init__(self, traced: Traced, engine: Engine, fuser: Fuser, incoming: list[Value]) -> None:
        self._traced, (program, builds) = traced, lower(traced.program, engine, fuser)
        self._take_unlinked(engine)
        self._fitted, self._changes = self._unlinked, engine.inputs.changes  # as last found to have their forms
        self._signatures = list(map(signature, incoming)), list(map(signature, self._unlinked))
        self.executor = (Replay if any(is_cuda(op.device) for op in builds) else Executor)(program, builds)

    def _take_unlinked(self, engine: Engine) -> None:
        held = [engine.inputs.unlinked(*socket) for socket in self._traced.unlinked]
        self._unlinked, self._has_keys = [v.at(engine.frame) for v in held], any(isinstance(v, Keyed) for v in held)
        self._numbers = _numbers(held)

    def _still_fits(self, engine: Engine, incoming: list[Value]) -> bool:
        """Whether the values have the forms that were traced. The program's guards see to their numbers."""
        if list(map(signature, incoming)) != self._signatures[0]:
            return False
        if engine.inputs.changes != self._changes:
            fitted, self._fitted = self._fitted, []  # in case this fails, or is interrupted
            self._take_unlinked(engine)
            compared = itertools.zip_longest(self._unlinked, fitted, self._signatures[1])
            if any(now is not old and signature(now) != form for now, old, form in compared):
                return False
            self._fitted, self._changes = self._unlinked, engine.inputs.changes
        return True

    def run(self, engine: Engine, incoming: list[Value], seconds: dict[str, float]) -> dict[str, Result]:
        if not self._still_fits(engine, incoming):
            raise GuardError
        executor = self.executor
        unlinked = [value.at(engine.frame) for value in self._numbers] if self._has_keys else self._numbers
        outputs = executor.run(engine, [_frame(engine), *_numbers(incoming), *unlinked])
        values, results = dict(zip(executor.program.outputs, outputs, strict=True)), self._traced.results
        while executor.report.seconds:
            node, spent = executor.report.seconds.popitem()
            seconds[node] = seconds.get(node, 0.0) + spent
        while executor.report.notes:
            node, note = executor.report.notes.popitem()
            results[node] = replace(results[node], note=note)
        return results | {
            node: replace(results[node], values={port: realised(tree, values) for port, tree in ports.items()})
            for node, ports in self._traced.exports.items()
        }


def _frame(engine: Engine) -> Value:
    return int_value(engine.frame, f"index {engine.frame}")


def _numbers(values: list[Value]) -> list[Value]:
    return [leaf for value in values for leaf in leaves(value) if hasattr(leaf, "dtype")]
