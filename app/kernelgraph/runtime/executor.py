"""Running a lowered program, again and again. A run repeats only the ops that a changed input reaches."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from kernelgraph.compiler.graph.ir import (
    Adjoint,
    Call,
    Check,
    Clock,
    Constant,
    Convert,
    Copy,
    Guard,
    Keys,
    Launch,
    Loop,
    Op,
    Program,
    Var,
)
from kernelgraph.compiler.graph.passes import memory
from kernelgraph.model.errors import Error, NodeError
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.evaluation import repeats_note
from kernelgraph.runtime.history import History
from kernelgraph.runtime.launching.steady_state import SteadyState, can_replay
from kernelgraph.runtime.launching.steps import LaunchStep, Report
from kernelgraph.runtime.operations import Context, Variables, is_view, perform, value_for
from kernelgraph.runtime.value import Value, int_value

Step: TypeAlias = Callable[[Variables, Any], None]  # an op, made ready to run in a context
Agenda: TypeAlias = list[tuple[str, Step, list[Var]]]  # a node to announce, its step, and what is dead after that

_EVERYTHING = -1  # has changed
_KEPT_BYTES = 2**25  # of the arrays between launches. The rest go back to the pool after their last use.
_SHORTEST_STRETCH = 2**26  # bytes of a loop's history


@dataclass(eq=False)
class _Task:
    op: Op
    step: Step
    suspect: str  # the node to name if it crashes
    reach: int  # a bit for each input that it depends on


class Executor:
    """It never writes to an array that it has been given or has given out."""

    def __init__(
        self,
        program: Program,
        builds: Mapping[Launch, Build],
        loop: Loop | None = None,
        report: Report | None = None,
        unready: Collection[Var] = (),
    ) -> None:
        """`loop` is the op whose body the program is. Launches that wait may have yet to write the `unready` inputs."""
        self.program, self.builds, self.report = program, builds, report or Report({}, {})
        self.values: Variables = {
            op.target: value_for(op.target, op.data) for op in program.ops if isinstance(op, Constant)
        }
        self.held = {*program.inputs, *program.outputs, *self.values}  # their values outlast their last uses
        self._lasting = set(self.values)  # those that outlast `forget` too
        self._keys: list[str] | None = None  # of the inputs, as last run
        self._agendas: dict[int, Agenda] = {}
        private = {var for var in memory.private(program.ops, program.outputs) if var.has_fixed_size}
        self.swapped = [c for c in (memory.recyclable(loop) if loop else ()) if _is_small(c.variable)]
        self.reusable = private | {carry.following for carry in self.swapped}

        self.unready = set(unready)
        self._tasks: list[_Task] = []
        reach, room = {var: 1 << bit for bit, var in enumerate(program.inputs)}, _KEPT_BYTES
        for op in (op for op in program.ops if not isinstance(op, Constant)):
            step, is_ready = prepare(op, self), self.unready.isdisjoint(op.inputs)
            if isinstance(op, Launch | Loop | Copy) or (is_view(op) and not is_ready):
                self.unready.update(op.outputs)
            elif not (_only_launches(op) or (isinstance(op, Convert | Check | Clock | Guard | Keys) and is_ready)):
                step = functools.partial(_on_host, op.node, step)
            task = _Task(op, step, step.suspect if isinstance(step, LaunchStep) else op.node, 0)
            for var in op.inputs:
                task.reach |= reach.get(var, 0)
            for var in op.outputs:
                reach[var] = task.reach
                if _is_small(var) and var.nbytes < room:
                    self.held.add(var)
                    self._lasting |= {var} & private
                    room -= var.nbytes
            self._tasks.append(task)
        last = {node: t.step for t in self._tasks if isinstance(t.step, LaunchStep) for node in t.step.nodes}
        for node, step in last.items():
            step.finishes += not loop or node != loop.node  # a kernel's iterations count once

    def run(self, context: Context, given: Sequence[Value]) -> list[Value]:
        keys, before, self._keys = [value.key for value in given], self._keys, None  # until it has succeeded
        changed = _EVERYTHING if before is None else sum(1 << k for k, key in enumerate(keys) if key != before[k])
        self.values.update(zip(self.program.inputs, given, strict=True))
        context.kernels.launcher.stream.deferring(lambda: self.execute(context, changed), context.announce)
        context.announce(None)
        self._keys = keys
        return [self.values[var] for var in self.program.outputs]

    def execute(self, context: Context, changed: int = _EVERYTHING) -> None:
        """With the inputs in `values` already. `changed` has a bit for each that is not what it was."""
        values, announce = self.values, context.announce
        for node, step, dead in self._agendas[changed] if changed in self._agendas else self._agenda(changed):
            announce(node)
            try:
                step(values, context)
            except Error as error:
                raise error.at(error.node or node) from None
            for var in dead:
                del values[var]

    def forget(self) -> None:
        """Lets go of all but the constants and the small arrays between launches. The next run does everything."""
        self._keys = None
        for var in self.values.keys() - self._lasting:
            del self.values[var]

    def _agenda(self, changed: int) -> Agenda:
        """An array that had to be computed again only because it was not kept, is kept from now on."""
        steps: list[tuple[_Task, set[Var]]] = []
        needed: set[Var] = set()
        boundary: set[Var] = set()  # the inputs of the ops that the change reaches
        newly_held: set[Var] = set()
        for task in reversed(self._tasks):
            is_reached = changed == _EVERYTHING or task.reach & changed
            if is_reached or needed.intersection(task.op.outputs) - self.held:
                newly_held |= set() if is_reached else boundary.intersection(task.op.outputs) - self.held
                steps.append((task, {*task.op.inputs, *task.op.outputs} - needed))
                needed.update(task.op.inputs)
                boundary.update(task.op.inputs if is_reached else ())
        self.held |= newly_held
        agenda = [(task.suspect, task.step, list(last - self.held)) for task, last in reversed(steps)]
        if newly_held or len(self._agendas) > 64:
            self._agendas.clear()
        else:
            self._agendas[changed] = agenda
        return agenda


@functools.singledispatch
def prepare(op: Op, executor: Executor) -> Step:
    """No step may hold the executor, or its arrays would have to wait for the garbage collector."""
    return functools.partial(perform.dispatch(type(op)), op)


@prepare.register
def _launch(op: Launch, executor: Executor) -> Step:
    return LaunchStep(op, executor.builds[op], executor.reusable, executor.held, executor.report)


class Repeats(NamedTuple):
    """The value of a loop's `history`. A record is the values of its `residuals`."""

    history: History[list[Value], list[Value]]
    repeat: Callable[[Context, int, list[Value]], tuple[list[Value], list[Value]]]


def recorded_bytes(residuals: Iterable[Var], values: Variables) -> int:
    return sum(values[var].history.nbytes if isinstance(values[var], Repeats) else var.nbytes for var in residuals)


@prepare.register(Loop)
class _LoopStep:
    def __init__(self, op: Loop, executor: Executor) -> None:
        self.op, self.variables = op, [carry.variable for carry in op.carried]
        self.captured = set(op.body.inputs).intersection(op.inputs)
        unready = [*self.variables, *self.captured & executor.unready]
        self.body = Executor(op.body, executor.builds, op, executor.report, unready)
        handed_on = (carry.variable for carry in op.carried if carry.following in op.residuals)  # and so counted once
        self.recorded = set(op.residuals).difference(self.captured, handed_on)
        self.has_index = op.index in op.body.inputs
        self.is_kernel = any(isinstance(inner, Launch) and inner.node == op.node for inner in op.ops)
        # A small array's two buffers swap places. A large one goes back to the pool, or is updated in place.
        in_place = {old for inner in op.ops if isinstance(inner, Launch) for _, old in inner.reuses}
        self.donated = in_place.intersection(self.variables)
        self.can_replay = can_replay(op)

    def __call__(self, values: Variables, context: Context) -> None:
        op, body, inner = self.op, self.body, self.body.values
        if _is_true(op.idle, values, context):
            values |= {carry.following: values[carry.initial] for carry in op.carried if carry.following in op.targets}
            return
        captured, state = {var: values[var] for var in self.captured}, [values[carry.initial] for carry in op.carried]
        for var in op.outputs:
            values.pop(var, None)  # so that its memory may serve again
        inner.update(captured)
        try:
            if op.history:
                history, count = self._remembered(context, state)
                values[op.history] = Repeats(history, functools.partial(self._again, captured))
            else:
                count = self._replayed(context, state)
            if op.endless and not _is_true(op.until, inner, context):
                raise NodeError(op.endless)
            values |= {var: inner[var] for var in op.targets}
            if op.until and not op.idle:
                body.report.notes[op.node] = repeats_note(count)
        finally:
            body.held |= self.donated
            body.forget()
        context.kernels.launcher.stats.evaluated += self.is_kernel

    def _remembered(self, context: Context, state: list[Value]) -> tuple[History[list[Value], list[Value]], int]:
        op, inner = self.op, self.body.values
        history = History[list[Value], list[Value]](op.stop - op.start, _SHORTEST_STRETCH)
        nbytes = sum(var.nbytes for var in self.variables)
        for index in range(op.start, op.stop):
            history.begin(index, state, lambda _: nbytes)
            state = self._repeat(context, index, state)
            history.add([inner[var] for var in op.residuals], recorded_bytes(self.recorded, inner))
            if _is_true(op.until, inner, context):
                break
        return history, index + 1

    def _replayed(self, context: Context, state: list[Value]) -> int:
        """Gives the index at which it stops. `state` is changed, so that it does not keep the first arrays."""
        op, body, inner, launcher = self.op, self.body, self.body.values, context.kernels.launcher
        may_replay = self.can_replay and launcher.stream.is_open and not launcher.stream.recording
        steady, index, has_ended = SteadyState(op, launcher) if may_replay else None, op.start, False
        while index < op.stop and not has_ended:
            for variable, _, following in body.swapped:  # the first repeat's input is not the loop's to write to
                inner.pop(following, None)
                if index > op.start + 1:
                    inner[following] = inner[variable]
            if index == op.start + 1:
                body.held -= self.donated
            if steady and not steady.is_over and index > op.start + 1:
                with steady.recording(state, inner):
                    state[:] = self._repeat(context, index, state)
                index += 0 if _is_true(op.until, inner, context) else steady.replay(state, inner, index + 1)
            else:
                state[:] = self._repeat(context, index, state)
            index, has_ended = index + 1, _is_true(op.until, inner, context)
        return index

    def _repeat(self, context: Context, index: int, state: list[Value]) -> list[Value]:
        inner = self.body.values
        inner.update(zip(self.variables, state, strict=True))
        if self.has_index:
            inner[self.op.index] = int_value(index, f"index {index}")
        self.body.execute(context)
        return [inner[carry.following] for carry in self.op.carried]

    def _again(
        self, captured: Variables, context: Context, index: int, state: list[Value]
    ) -> tuple[list[Value], list[Value]]:
        self.body.values.update(captured)
        try:
            state = self._repeat(context, index, state)
            return [self.body.values[var] for var in self.op.residuals], state
        finally:
            self.body.forget()


def _is_small(var: Var) -> bool:
    return var.has_fixed_size and var.nbytes < memory.LARGE


def _is_true(flag: Var | None, values: Variables, context: Context) -> bool:
    if flag:
        context.kernels.launcher.stream.flush()
    return bool(flag and values[flag].array)


def _only_launches(op: Op) -> bool:
    """Such an adjoint flushes the stream itself, if it has to."""
    return isinstance(op, Adjoint) and isinstance(op.forward, Call | Loop | Convert)


def _on_host(node: str, step: Step, values: Variables, context: Context) -> None:
    context.kernels.launcher.stream.pause(node)
    step(values, context)
