"""A program's launch op: its outputs made, its kernel run, and its fault reported."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from kernelgraph.compiler.graph.ir import Launch, Length, Loop, Var
from kernelgraph.compiler.graph.passes.memory import needed_starts
from kernelgraph.model.errors import Error, NodeError
from kernelgraph.model.ports import Table
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.launching.buffers import start, unleased
from kernelgraph.runtime.launching.launcher import Command, Launcher, OutputSpec
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.launching.time_tiles import Tiling
from kernelgraph.runtime.lowering import target_of
from kernelgraph.runtime.operations import Context, StructureId, Variables, sizes
from kernelgraph.runtime.value import Value


class Report(NamedTuple):
    """What runs have found out, by node. Whoever reads it empties it."""

    seconds: dict[str, float]
    notes: dict[str, str]


class LaunchStep:
    def __init__(
        self, op: Launch, build: Build, reusable: Collection[Var], held: Collection[Var], report: Report
    ) -> None:
        """A `reusable` target is written into the array that its variable has already. A `held` input never is."""
        self.op, self.build, self.target, self.held, self.report = op, build, target_of(op), held, report
        self.nodes = list(dict.fromkeys(call.node for call in op.calls)) or [op.node]  # the last is charged its time
        self.finishes = 0  # how many nodes end with it. A library node may take several launches.
        reuses, starts = dict(op.reuses), dict(needed_starts(op, build.translation))
        self._targets = [(var, reuses.get(var), starts.get(var), var in reusable) for var in op.targets]
        shapes = (op.dim, *(var.shape for var in op.arguments))
        self._has_lengths = any(isinstance(size, Length) for shape in shapes for size in shape)
        self._recorded: RecordedLaunch | None = None
        self._shapes: object = None  # for which it was recorded, if they depend on data
        self._structures: list[int] = []

    def __call__(self, values: Variables, context: Context) -> None:
        op, launcher, device, began = self.op, context.kernels.launcher, self.target.device, time.perf_counter()
        started = []
        for var, old, first, is_reusable in self._targets:
            if old and old not in self.held:
                values[var] = values[old].renewed(var.type, device)
                continue
            if not (is_reusable and var in values):
                values.pop(var, None)  # so that its memory may serve again
                shape = sizes(var.shape, values) if self._has_lengths else var.shape
                values[var] = launcher.buffers.allocate(var.type, shape, device)
            if first := old or first:
                start(values[var], values[first], device, launcher.threads)
                if launcher.commands is not None:
                    started.append((unleased(values[var]), unleased(values[first])))
        arguments = [values[var] for var in op.arguments]
        for position in op.copied:
            value = arguments[position]
            arguments[position] = launcher.made(OutputSpec(value.type, value.shape, value), device, value.key)
        shapes = self._has_lengths and (sizes(op.dim, values), [value.shape for value in arguments])
        if shapes != self._shapes or not self._recorded:
            self._structures = [k for k, value in enumerate(arguments) if isinstance(value, StructureId)]
            self._recorded, self._shapes = self._record(arguments, values, launcher), shapes
        for position in self._structures:
            arguments[position] = arguments[position].restored(context.kernels)
        if self._recorded:
            launcher.stats.launches += 1
            if fault := self._recorded.run(arguments):
                raise self._failure(fault, arguments, values, launcher)
            if launcher.commands is not None:
                launcher.commands.append(None if self._structures else self._command(started, arguments, context))
        elif launcher.commands is not None:
            launcher.commands.append(None)
        self._count(launcher, began)

    def _command(self, starts: list[tuple[Value, Value]], arguments: list[Value], context: Context) -> Command | None:
        launcher, seconds, node = context.kernels.launcher, self.report.seconds, self.nodes[-1]
        if not (launch := self._recorded and self._recorded.frozen(arguments)):
            return None

        def command() -> object:
            context.announce(self.op.node)
            began = time.perf_counter()
            for target, first in starts:
                start(target, first, self.target.device, launcher.threads)
            launcher.stats.launches += 1
            fault = launch()
            seconds[node] += time.perf_counter() - began
            return fault

        return command

    def run_tiled(self, loop: Loop, tiling: Tiling, values: Variables, context: Context) -> bool:
        """All the repeats of a loop that is just this launch. `values` has the first repeat's inputs.

        False after a fault, since tiles do not meet the first one first.
        """
        op, launcher, began = self.op, context.kernels.launcher, time.perf_counter()
        values |= {var: launcher.buffers.allocate(var.type, var.shape, self.target.device) for var in op.targets}
        given = (values[var] for var in op.arguments)
        first = [value.restored(context.kernels) if isinstance(value, StructureId) else value for value in given]
        self._structures = [k for k, value in enumerate(first) if isinstance(value, StructureId)]
        odd, even, count = list(first), list(first), loop.stop - loop.start
        for old, new in tiling.carried.items():
            spare = launcher.buffers.allocate(first[new].type, first[new].shape, self.target.device)
            odd[old], odd[new], even[old] = first[new], spare, spare
            values[op.arguments[new]] = first[new] if count % 2 else spare
        self._recorded, self._shapes = self._recorded or self._record(first, values, launcher), False
        assert self._recorded
        launcher.stats.launches += count
        has_fault = self._recorded.run_tiled(tiling, count, [first, odd, even])
        self._count(launcher, began, count)
        return not has_fault

    def _count(self, launcher: Launcher, began: float, times: int = 1) -> None:
        launcher.stats.evaluated += self.finishes * times
        for node in self.nodes:
            self.report.seconds.setdefault(node, 0.0)
        self.report.seconds[node] += time.perf_counter() - began

    def _record(self, arguments: list[Value], values: Variables, launcher: Launcher) -> RecordedLaunch | None:
        if 0 in (dim := sizes(self.op.dim, values)):
            return None
        self.report.notes.update(dict.fromkeys(self.nodes, f"fused into '{self.op.node}'"))
        self.report.notes[self.op.node] = launcher.note(self.build.translation, self.target.device, dim, arguments)
        return RecordedLaunch(self.build, self.target, dim, arguments, launcher.buffers, launcher.threads)

    def _failure(self, fault: Any, arguments: list[Value], values: Variables, launcher: Launcher) -> Error:
        """Only a package has to say which check failed. Elsewhere the interpreter runs the nodes again, and says."""
        if not self.op.checks:
            return NodeError("a check failed")
        if self.build.translation.schedule and (exact := self._record(arguments, values, launcher)):
            for var, first in self.op.starts:
                start(values[var], values[first], self.target.device)
            exact.make_exact()
            fault = exact.run(arguments) or fault
        return _described(self.op.checks[fault[0] - 1], *fault[1:])


def _described(check: Table, index: int, size: int) -> Error:
    message = check["message"]
    if "by_size" in check:
        message = check["by_size"].get(str(size), message).replace("{index}", str(index)).replace("{size}", str(size))
    return NodeError(message, node=check["node"], line=check.get("line"), origin=check.get("origin"))
