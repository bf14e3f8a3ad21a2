"""A program's launch op: its outputs made, its kernel run, and its fault reported."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from kernelgraph.compiler.graph.ir import Launch, Length, Var
from kernelgraph.compiler.graph.passes.memory import needed_starts
from kernelgraph.model.errors import Error, NodeError
from kernelgraph.model.ports import Table
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.launching.cpu_launches import CpuLaunch
from kernelgraph.runtime.launching.launcher import Launcher, OutputSpec
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.launching.stream import Account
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
        self.suspect, self._account = _suspect(op), Account(report.seconds, self.nodes[-1])
        self.finishes = 0  # how many nodes end with it. A library node may take several launches.
        reuses, starts = dict(op.reuses), dict(needed_starts(op, build.translation))
        self._targets = [(var, reuses.get(var), starts.get(var), var in reusable) for var in op.targets]
        shapes = (op.dim, *(var.shape for var in op.arguments))
        self._has_lengths = any(isinstance(size, Length) for shape in shapes for size in shape)
        self._recorded: RecordedLaunch | None = None
        self._shapes: object = None  # for which it was recorded, if they depend on data
        self._structures: list[int] = []
        self._may_wait = False

    def __call__(self, values: Variables, context: Context) -> None:
        op, launcher, device = self.op, context.kernels.launcher, self.target.device
        stream = launcher.stream
        if not (may_wait := self._may_wait):
            stream.pause(self.suspect)
            began = time.perf_counter()
        for var, old, first, is_reusable in self._targets:
            if old and old not in self.held:
                values[var] = values[old].renewed(var.type, device)
                continue
            if not (is_reusable and var in values):
                values.pop(var, None)  # so that its memory may serve again
                shape = sizes(var.shape, values) if self._has_lengths else var.shape
                values[var] = launcher.buffers.allocate(var.type, shape, device)
            if first := old or first:
                launcher.start(values[var], values[first], device)
        arguments = [values[var] for var in op.arguments]
        for position in op.copied:
            value = arguments[position]
            arguments[position] = launcher.made(OutputSpec(value.type, value.shape, value), device, value.key)
        shapes = self._has_lengths and (sizes(op.dim, values), [value.shape for value in arguments])
        if shapes != self._shapes or not self._recorded:
            self._structures = [k for k, value in enumerate(arguments) if isinstance(value, StructureId)]
            self._recorded, self._shapes = self._record(arguments, values, launcher), shapes
            reads_on_host = self._structures or self._has_lengths
            self._may_wait = isinstance(self._recorded, CpuLaunch) and not (reads_on_host or self._recorded.has_effects)
        for position in self._structures:
            arguments[position] = arguments[position].restored(context.kernels)
        if self._recorded:
            launcher.stats.launches += 1
            if fault := stream.launch(self._recorded, arguments, self._account):
                raise self._failure(fault, arguments, values, launcher)
        launcher.stats.evaluated += self.finishes
        if self._account.node not in self.report.seconds:
            self.report.seconds.update({node: 0.0 for node in self.nodes if node not in self.report.seconds})
        if not (may_wait or isinstance(self._recorded, CpuLaunch)):  # the stream times its own
            self.report.seconds[self._account.node] += time.perf_counter() - began

    def _record(self, arguments: list[Value], values: Variables, launcher: Launcher) -> RecordedLaunch | None:
        if 0 in (dim := sizes(self.op.dim, values)):
            return None
        self.report.notes.update(dict.fromkeys(self.nodes, f"fused into '{self.op.node}'"))
        self.report.notes[self.op.node] = launcher.note(self.build.translation, self.target.device, dim, arguments)
        return launcher.record(self.build, self.target, dim, arguments, self.suspect)

    def _failure(self, fault: Any, arguments: list[Value], values: Variables, launcher: Launcher) -> Error:
        """Only a package has to say which check failed. Elsewhere the interpreter runs the nodes again, and says."""
        if not self.op.checks:
            return NodeError("a check failed")
        if self.build.translation.schedule:
            for var, first in self.op.starts:
                launcher.start(values[var], values[first], self.target.device)
            exact = launcher.record(self.build, self.target, sizes(self.op.dim, values), arguments, is_exact=True)
            fault = launcher.stream.launch(exact, arguments) or fault
        return _described(self.op.checks[fault[0] - 1], *fault[1:])


def _suspect(op: Launch) -> str:
    """Of fused kernels, the first that reads an array anywhere but at its own element."""
    for call in op.calls:
        for port, var in call.arguments.items():
            if var.shape and (port not in call.facts.own or var.shape != call.dim):
                return call.node
    return op.node


def _described(check: Table, index: int, size: int) -> Error:
    message = check["message"]
    if "by_size" in check:
        message = check["by_size"].get(str(size), message).replace("{index}", str(index)).replace("{size}", str(size))
    return NodeError(message, node=check["node"], line=check.get("line"), origin=check.get("origin"))
