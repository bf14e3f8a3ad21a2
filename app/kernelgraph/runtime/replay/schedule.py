"""A traced region, compiled and recorded. A run repeats only the launches that a change has reached."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernelgraph.compiler.graph.fusion import ZERO, Arrangement, Call, Merged, Var, Work, arrange
from kernelgraph.model.errors import NodeError
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.failures import DeviceLostError
from kernelgraph.runtime.launching.buffers import start
from kernelgraph.runtime.launching.launcher import zero
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.replay.symbols import Trace
from kernelgraph.runtime.value import Value

EVERYTHING = -1  # has changed
_KEPT_BYTES = 2**25  # of the arrays between a region's launches. The rest go back to the pool after their last use.
_LARGE_BYTES = 2**22  # worth updating in place


@dataclass(eq=False)
class _Task:
    """Data are known here by their numbers."""

    work: Call | Merged
    nodes: list[str]  # that it computes. The last is charged with its time.
    suspect: str  # the node to name if it crashes
    inputs: list[int]
    outputs: list[Var]
    finishes: int = 0  # how many nodes end with it. A library node may take several launches.
    reach: int = 0  # a bit for each value from outside that it depends on
    build: Build | None = None
    launch: RecordedLaunch | None = None
    arguments: list[int] = field(default_factory=list)
    is_steady: bool = False  # its outputs stay where they are, and need no start


def arranged(trace: Trace, wanted: Collection[Var], varies: bool) -> Arrangement:
    """An in-place kernel is another compile, so a slider that changes a size must not bring one about."""
    return arrange(_live(trace.works, wanted), wanted, _LARGE_BYTES, in_place=varies)


def _live(works: list[Work], wanted: Iterable[Var]) -> list[Work]:
    """Without the conversions whose results nothing takes."""
    needed, live = set(wanted), []
    for work in reversed(works):
        if not isinstance(work, Call) or work.kernel_key or not work.outputs or needed & {*work.outputs.values()}:
            needed.update(work.inputs.values())
            live.append(work)
    return live[::-1]


class Schedule:
    def __init__(self, engine: Engine, trace: Trace, wanted: Collection[Var], varies: bool) -> None:
        self.launcher = engine.kernels.launcher
        self.given = [var.number for var in trace.given]
        self.values: list[Any] = [trace.constants.get(var) for var in trace.data]
        self.notes = trace.notes
        tasks = None
        while tasks is None:
            tasks = self._compiled(engine, arranged(trace, wanted, varies).order)
        self.tasks = tasks
        for last in {node: task for task in tasks for node in task.nodes}.values():
            last.finishes += 1

        reach = {number: 1 << bit for bit, number in enumerate(self.given)}
        self.held = {var.number for var in (*wanted, *trace.given, *trace.constants)}
        self.shared = set(self.held)  # with the world outside, so never overwritten
        room = _KEPT_BYTES
        for task in self.tasks:
            for number in task.inputs:
                task.reach |= reach.get(number, 0)
            reach |= {var.number: task.reach for var in task.outputs}
            if isinstance(task.work, Call):
                self.shared.update(task.inputs)
            for var in task.outputs if not _is_fleeting(task) else ():
                if var.nbytes < min(room, _LARGE_BYTES):
                    self.held.add(var.number)
                    room -= var.nbytes
        self._agendas: dict[int, list[tuple[_Task, list[int]]]] = {}

    def run(self, engine: Engine, given: Sequence[Value], changed: int, seconds: dict[str, float]) -> None:
        """`changed` has a bit for each of the values that is not what it was. Adds to the nodes' `seconds`."""
        values, stats = self.values, engine.stats
        for number, value in zip(self.given, given, strict=True):
            values[number] = value
        for task, done_with in self._agendas.get(changed) or self._agenda(changed):
            engine.announce(task.suspect)
            began = time.perf_counter()
            try:
                self._do(task)
            except DeviceLostError as error:
                raise error.at(task.suspect) from None
            for number in done_with:
                values[number] = None
            stats.evaluated += task.finishes
            for node in task.nodes:
                seconds.setdefault(node, 0.0)
            if task.nodes:
                seconds[task.nodes[-1]] += time.perf_counter() - began
        engine.announce(None)

    def forget(self) -> None:
        """Lets go of all but the small arrays between launches. The next run must say that everything has changed."""
        for number in self.given:
            self.values[number] = None
        for task in (task for task in self.tasks if not task.is_steady):
            for var in task.outputs:
                self.values[var.number] = None

    def _do(self, task: _Task) -> None:
        values = self.values
        if isinstance(work := task.work, Call):
            results = work.function({name: values[var.number] for name, var in work.inputs.items()})
            for name, var in work.outputs.items():
                values[var.number] = results[name]
            return
        if not task.is_steady:
            self._prepare(task, work)
        self.launcher.stats.launches += 1
        if task.launch.run([values[number] for number in task.arguments]):  # type: ignore[union-attr]
            raise NodeError("a check failed")

    def _compiled(self, engine: Engine, order: list[Call | Merged]) -> list[_Task] | None:
        """None if some stages would not compile together, and have been marked to go alone."""
        tasks, builds = [], self.launcher.builds
        for work in order:
            if isinstance(work, Call):
                inputs = [var.number for var in work.inputs.values()]
                tasks.append(
                    _Task(work, [work.node] * bool(work.kernel_key), work.node, inputs, list(work.outputs.values()))
                )
                continue
            stages, last = work.stages, work.stages[-1]
            engine.announce(last.node)
            builds.folder = engine.plan.steps[last.node].graph.folder
            try:
                build = builds.get(last.kernel_key if work.fusion.is_plain else work.fusion, Target(last.device))
            except NodeError:
                if work.fusion.is_plain:
                    raise
                for stage in stages:
                    stage.solitary = "the code could be compiled only on its own"
                return None
            made = {var for stage in stages for var in stage.outputs.values()}
            taken = [var for stage in stages for var in (*stage.inputs.values(), *stage.starts.values())]
            suspect = next((s for s in stages if any(not s.owns(p) and d.shape for p, d in s.inputs.items())), last)
            nodes, inputs = [stage.node for stage in stages], [var.number for var in taken if var not in made]
            task = _Task(work, nodes, suspect.node, inputs, [d for d in work.arguments if d in made], build=build)
            for var in work.arguments:
                if var.number == ZERO:
                    self.values.append(zero(var.type))
                task.arguments.append(len(self.values) - 1 if var.number == ZERO else var.number)
            self.notes |= dict.fromkeys(nodes, f"fused into '{last.node}'")
            self.notes[last.node] = self.launcher.note(build.translation, last.device, last.dim, work.arguments)
            tasks.append(task)
        return tasks

    def _agenda(self, changed: int) -> list[tuple[_Task, list[int]]]:
        """The tasks to run, each with the data that nothing needs after it.

        An array that had to be computed again only because it was not kept, is kept from now on.
        """
        agenda: list[tuple[_Task, list[int]]] = []
        needed: set[int] = set()
        boundary: set[int] = set()  # the inputs of tasks that the change reaches
        newly_held = set()
        for task in reversed(self.tasks):
            outputs = {var.number for var in task.outputs}
            is_reached = changed == EVERYTHING or task.reach & changed
            if not is_reached and not (needed & outputs) - self.held:
                continue
            if not is_reached and not _is_fleeting(task):
                newly_held |= (boundary & outputs) - self.held
            agenda.append((task, list({*task.inputs, *outputs} - needed)))
            needed.update(task.inputs)
            boundary.update(task.inputs if is_reached or _is_fleeting(task) else ())
        self.held |= newly_held
        agenda = [(task, [number for number in last if number not in self.held]) for task, last in reversed(agenda)]
        if newly_held or len(self._agendas) > 64:
            self._agendas.clear()
        else:
            self._agendas[changed] = agenda
        return agenda

    def _prepare(self, task: _Task, work: Merged) -> None:
        values, last = self.values, work.stages[-1]
        for var in task.outputs:
            old, first = work.reuses.get(var), work.starts.get(var)
            if old and old.number not in self.held:
                values[var.number] = values[old.number].renewed(var.type, last.device)
                continue
            if values[var.number] is None or var.number in self.shared:
                values[var.number] = None  # so that its memory may serve again
                values[var.number] = self.launcher.buffers.allocate(var.type, var.shape, last.device)
            if first := old or first:
                start(values[var.number], values[first.number], last.device)
        if not task.launch and task.build:
            arguments, launcher = [values[number] for number in task.arguments], self.launcher
            task.launch = RecordedLaunch(
                task.build, Target(last.device), last.dim, arguments, launcher.buffers, launcher.threads
            )
        small = {var.number for var in task.outputs if var.nbytes < _LARGE_BYTES}
        stays = len((small & self.held) - self.shared) == len(task.outputs)
        task.is_steady = stays and not (work.starts or work.reuses)


def _is_fleeting(task: _Task) -> bool:
    return isinstance(task.work, Call) and task.work.is_fleeting
