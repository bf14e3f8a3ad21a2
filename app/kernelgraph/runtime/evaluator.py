"""Evaluating a graph frame by frame, and computing only what the cache does not hold."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.compiler.graph.branches import in_branches
from kernelgraph.compiler.graph.plan import Plan, Step
from kernelgraph.model.errors import Error, InputError, suggest
from kernelgraph.model.graph import Graph
from kernelgraph.model.library import installed
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.storage.disk import Stamp
from kernelgraph.model.values import Array, Bundle
from kernelgraph.runtime import host, light
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.disk_cache import Caches
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.evaluation import Evaluation, saved_recording
from kernelgraph.runtime.file_checks import Writers
from kernelgraph.runtime.launching.structures import Structures
from kernelgraph.runtime.options import Options
from kernelgraph.runtime.regions import FrameEvaluation, FramePlan
from kernelgraph.runtime.value import Value


class Evaluator(Engine):
    def __init__(self, graph: Graph, options: Options, budget: int = 0) -> None:
        """`budget` is the memory for results that are not current, which lets an undo run nothing."""
        super().__init__(Plan(graph, installed()), options, budget)
        # Of the last evaluation, by the nodes' paths.
        self.results: dict[str, Result] = {}
        self.seconds: dict[str, float] = {}  # of the nodes that it computed
        self.files: dict[Path, Stamp] = {}  # that it depended on
        self.writers = Writers()
        self.caches = Caches(self)
        self.invalidations = 0
        self._frames: list[FramePlan] = []  # the latest two, since playback alternates between them
        self._sound: tuple[Plan, Collection[str]] | None = None  # known to have no faults

    def update(self, graph: Graph) -> None:
        """Take up an edited graph, and any code files that have changed."""
        is_edited = graph != self.plan.graph or not graph.has_data_of(self.plan.graph)
        if is_edited or not self.plan.is_current() or self.plan.doubles != self.inputs.doubles:
            self.plan = Plan(graph, installed(), self.plan, self.inputs.doubles)
            self.inputs.keep_constants({step.identity for step in self.plan.unchanged.values()})
            identities = {step.identity for step in self.plan.steps.values()}
            self.kernels.structures.keep_only(identities)
            self.scripts.keep_only(identities)
            if self.refinements:
                self.refinements.review(self.plan)
            self.state = {identity: value for identity, value in self.state.items() if identity in identities}

    def port(self, name: str) -> PortSpec:
        """The input that `set` would give a value."""
        step, port = self._settable(name)
        return step.spec.inputs[port]

    def set(self, name: str, value: Any) -> None:
        """Give an input a value in place of the graph's."""
        step, port = self._settable(name)
        try:
            self.inputs.give(step, port, value)
        except InputError as error:
            raise error.at(step.node, self.plan.graph.label) from None
        if self.plan.doubles != self.inputs.doubles:
            self.update(self.plan.graph)

    def versions(self, node: str) -> tuple[str, ...]:
        """The types for which a generic kernel has run."""
        step = self.plan.steps[node]
        return tuple(self.kernels.versions.get(step.definition, ())) if step.is_kernel else ()

    def reset(self) -> None:
        self.frame = self.plan.graph.start
        self.state.clear()

    @contextmanager
    def excursion(self) -> Iterator[None]:
        """For a run of its own, after which the simulation is where it was."""
        before = self.frame, dict(self.state), self.results
        try:
            yield
        finally:
            self.frame, self.state, self.results = before

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """For playing ahead of a run, whose meshes must still be built on the frames that they otherwise would."""
        before = self.kernels.structures, self.scripts.latest
        self.kernels.structures, self.scripts.latest = Structures(self.stats), dict(self.scripts.latest)
        try:
            yield
        finally:
            self.kernels.structures, self.scripts.latest = before
            self.cache.clear()

    def advance(self) -> bool:
        """Go on to the next frame, unless a feedback's `next` failed: a simulation waits rather than skips."""
        state = dict(self.state)
        for name, result in self.results.items():
            if (step := self.plan.steps[name]).spec.kind is Kind.FEEDBACK:
                if "next" in result.values:
                    state[step.identity] = result.values["next"]
                elif "value" in result.values or step.identity in self.state:
                    return False
            elif not result.ok and any(inner.identity in self.state for inner in step.inside()):
                return False
        self.state = self.caches.carried(state)
        self.frame += 1
        return True

    def retry(self) -> None:
        """Forget failures, which otherwise stand until the node or its inputs change."""
        self.cache.clear(failures_only=True)
        self.kernels.builds.forget_failures()

    def invalidate(self) -> None:
        self.cache.clear()
        self.results = {}
        self.invalidations += 1
        for region in (region for frames in self._frames for region in frames.regions()):
            region.forget()
        self.kernels.structures.keep_only(())
        self.scripts.keep_only(())

    def release(self) -> None:
        """Also give back the memory that the next run would have used again."""
        self.invalidate()
        self.kernels.launcher.buffers.trim(everything=True)

    def evaluate(
        self,
        nodes: Collection[str],
        halted: Mapping[str, str] = {},
        strict: bool = False,
        keep: Collection[str] | None = None,
        wanted: Collection[str] = (),
    ) -> None:
        """Fill `results` for this frame. `nodes` must include all that they depend on, inside groups too.

        The `halted` nodes fail with the given message. With `strict`, the first failure is raised. With `keep`, this is
        a frame plan: only those nodes and the feedback nodes are sure to have values. In a branch that no Switch
        chooses, only the nodes that are kept or `wanted` are evaluated.
        Nor are any others that only lead to a Cache node which has this frame.
        """
        if Kind.CACHE not in self.plan.wiring.kinds:
            return self._evaluate(self.plan.outermost.values(), nodes, halted, strict, keep, wanted)
        asked = [*wanted, *(keep or ())]
        if (route := self.caches.route(self.frame, nodes, asked)).is_behind:
            self._catch_up(route.feedbacks, halted, strict)
            route = self.caches.route(self.frame, nodes, asked)
        with self.inputs.borrowing(route.found):
            kept = keep if keep is None else [*keep, *route.missing]
            self._evaluate(route.steps, route.nodes, halted, strict, kept, [*wanted, *route.feedbacks])
        self.files |= self.caches.save(route, self.results, self.files, strict)

    def _catch_up(self, feedbacks: Collection[str], halted: Mapping[str, str], strict: bool) -> None:
        """Plays simulations that were skipped while their frames came from disk."""
        plan, frame = self.plan, self.frame
        nodes = plan.with_insides(plan.wiring.needed(node.partition(".")[0] for node in feedbacks))
        with self.excursion():
            self.frame, self.state = plan.graph.start, {}
            while self.frame < frame:
                self.evaluate(nodes, halted, strict, keep=(), wanted=feedbacks)
                if not self.advance():
                    return
            reached = self.state
        self.state = self.state | reached

    def _evaluate(
        self,
        steps: Collection[Step],
        nodes: Collection[str],
        halted: Mapping[str, str],
        strict: bool,
        keep: Collection[str] | None,
        wanted: Collection[str],
    ) -> None:
        if keep is None or not self.kernels.launcher.optimize:
            evaluation = Evaluation(self, nodes, halted, strict)
        else:
            evaluation = FrameEvaluation(self, self._frame_plan(set(nodes), set(keep)), halted, strict)
        evaluation.want([*wanted, *(keep or ())])
        self.kernels.builds.in_use = len(self.plan.steps)
        self.results, self.seconds = evaluation.results, evaluation.seconds
        if strict and self._sound != (self.plan, nodes):  # before anything slow has run
            for error in self.faults(step for name, step in self.plan.steps.items() if name in nodes):
                raise error
            self._sound = self.plan, nodes
        with self.cache.sweeping(self.frame):
            evaluation.run_outermost(steps)
        self.files = self.plan.files | evaluation.files
        self.kernels.launcher.buffers.trim()

    def evaluate_outputs(self) -> None:
        """Evaluates only what the graph's results need, and raises any failure. They stay on their devices."""
        self.evaluate(self.plan.needed, strict=True, keep=[node for node, _ in self.plan.wiring.results.values()])

    def outputs(self) -> dict[str, Array | Bundle]:
        """The graph's results on this frame, read-only."""
        self.evaluate_outputs()
        return self.last_outputs()

    def last_outputs(self) -> dict[str, Array | Bundle]:
        """Those of the last evaluation."""
        values = {name: self.results[node].values.get(port) for name, (node, port) in self.plan.wiring.results.items()}
        data = {name: value.read_only() for name, value in values.items() if value}
        return {name: np.asarray(item) if isinstance(item, str) else item for name, item in data.items()}

    def call(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """The results for arrays that are lent to input nodes. Nothing is copied, and neither side is kept."""
        lent = [(self.plan.steps[name], array) for name, array in arrays.items()]
        try:
            with self.inputs.borrowing((step, Value(step.spec.inputs["value"].type, array)) for step, array in lent):
                return {name: np.asarray(data) for name, data in self.outputs().items()}
        finally:
            self.invalidate()

    def write(self, only_sequences: bool = False, strict: bool = True) -> tuple[Path, ...]:
        """Have the writer nodes write what they got in the last evaluation. Gives the files."""
        firing, written = {}, []
        for name, result in self.results.items():
            step = self.plan.steps[name]
            if not (step.spec.writes and step.passes is None and result.ok):
                continue
            if not only_sequences or host.is_sequence(result.values):
                firing[name] = light.for_writer(self.plan, step, host.on_frame(result.values, self.frame))

        def fail(name: str, error: Error) -> None:
            self.results[name] = replace(self.results[name], error=(error := error.at(name, self.plan.graph.label)))
            if strict:
                raise error

        try:
            self.writers.check(self, self.files, firing, is_one_frame=not strict)
        except InputError as conflict:
            blamed = next(name for name in (conflict.node, *self.plan.wiring.writers) if name in self.results)
            fail(str(blamed), conflict)
            return ()
        for name, inputs in firing.items():
            if error := self.compute(self.plan.steps[name], inputs, "").error:
                fail(name, error)
            else:
                written += host.files(inputs)
        return tuple(written)

    def faults(self, steps: Iterable[Step], unset_inputs: bool = True) -> Iterable[Error]:
        """The first fault of each step that shows without running anything.

        `unset_inputs` is for a run that is about to start. That meets the faults in a Switch's branch if it chooses it.
        """
        steps = list(steps)
        branches = (self.plan.steps[node] for node in in_branches(steps)) if unset_inputs else ()
        optional = {part.node for step in branches for part in (step, *step.inside())}
        for step in (step for step in steps if step.node not in optional):
            try:
                if step.error:
                    raise step.error
                if step.spec.kind is Kind.POINTER:
                    saved_recording(self.plan, step)
                if step.spec.kind is Kind.INPUT and ("." in step.node or not (unset_inputs or step.bad_values)):
                    continue  # its group, or a later --set, gives it a value
                for port in step.needs:
                    if port not in step.links:
                        self.inputs.unlinked(step, port)
            except Error as error:
                yield error.at(step.node, self.plan.graph.label)

    def _frame_plan(self, nodes: Set[str], keep: Set[str]) -> FramePlan:
        for frames in self._frames:
            if (frames.plan, frames.nodes, frames.keep) == (self.plan, nodes, keep):
                return frames
        others = [frames for frames in self._frames if frames.plan is self.plan and frames.nodes != nodes]
        self._frames = [FramePlan(self, nodes, keep), *others[:1]]
        return self._frames[0]

    def _settable(self, name: str) -> tuple[Step, str]:
        node, port = self.plan.wiring.address(name)
        if not (step := self.plan.steps.get(node)):
            problem = "its group is bypassed or cannot run"
        elif step.spec.problem:
            problem = step.spec.problem
        elif port not in step.spec.inputs:
            problem = f"it has no input '{port}'{suggest(port, step.spec.inputs)}"
        elif port in step.links:
            problem = f"input '{port}' is linked to {'.'.join(step.links[port])}, and a link wins over a value"
        else:
            return step, port
        raise InputError(problem, node=node, file=self.plan.graph.label)
