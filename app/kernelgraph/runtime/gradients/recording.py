"""Evaluating a graph as usual, while recording all that is computed from the values whose gradients are wanted."""

import functools
import weakref
from collections.abc import Collection, Mapping
from dataclasses import replace

from kernelgraph.compiler.graph.plan import Group, Loop, Step
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.evaluation import Evaluation
from kernelgraph.runtime.gradients import rules
from kernelgraph.runtime.gradients.launches import RecordingKernels
from kernelgraph.runtime.gradients.tape import Gradient, Tape, Tracked, changed, is_float, track, tracked_in
from kernelgraph.runtime.value import Value, unique_key

_kernels: weakref.WeakKeyDictionary[Engine, RecordingKernels] = weakref.WeakKeyDictionary()


def compute(engine: Engine, tape: Tape, step: Step, inputs: Mapping[str, Value]) -> Result:
    """Runs a node that has tracked inputs. The cache cannot serve it, since it has to be on the tape."""
    tape.node = step.node
    if not (step.template or (step.is_kernel and step.spec.backward is True)):
        tape.journal.abandon()
        result = engine.compute(step, inputs, unique_key())
        return replace(result, values=rules.record(tape, step, inputs, result.values))
    if engine not in _kernels:
        _kernels[engine] = RecordingKernels(engine.kernels)
    kernels = _kernels[engine]
    kernels.tape = tape
    tape.journal.evaluated += 1
    tape.journal.note(functools.partial(engine.announce, step.node))
    try:
        return engine.compute(step, inputs, unique_key(), kernels)
    finally:
        del kernels.tape


class TapedEvaluation(Evaluation):
    """It serves every frame of one pass. Outputs that are `watched` are tracked too, on one frame."""

    def __init__(
        self,
        engine: Engine,
        nodes: Collection[str],
        tape: Tape,
        wanted: Mapping[Socket, Value],
        watched: Collection[Socket],
        watched_frame: int,
        has_frames: bool,
    ) -> None:
        super().__init__(engine, nodes, {}, strict=True)
        self.tape, self.wanted, self.watched, self.watched_frame = tape, wanted, watched, watched_frame
        self.has_frames = has_frames
        self.copies: dict[Socket, Value] = {}  # of the watched outputs, each with a gradient that nothing takes away
        self._lasting: dict[object, Result] = {}

    def _unlinked(self, step: Step, port: str) -> Value:
        return self.wanted.get((step.node, port)) or super()._unlinked(step, port)

    def _compute(self, step: Step, inputs: dict[str, Value]) -> Result:
        if not tracked_in(inputs.values()):
            return super()._compute(step, inputs)
        inputs = host.on_frame(inputs, self.engine.frame)
        if not (key := self._lasting_key(step, inputs)):
            return compute(self.engine, self.tape, step, inputs)
        if key not in self._lasting:
            self._lasting[key] = compute(self.engine, self.tape, step, inputs)
        return self._lasting[key]

    def _lasting_key(self, step: Step, values: Mapping[str, Value]) -> object:
        """For what is the same on every frame, and so is computed and recorded once."""
        gradients = [leaf.gradient for leaf in tracked_in(values.values())]
        self.tape.is_lasting = self.has_frames and not step.varies and all(g.is_lasting for g in gradients)
        return self.tape.is_lasting and (step.node, *gradients, *((name, v.key) for name, v in values.items()))

    def _loop(self, step: Step, group: Group, loop: Loop, inputs: dict[str, Value]) -> Result:
        state = (value for inner in step.inside() if (value := self.engine.state.get(inner.identity)))
        has_sources = any(node.startswith(f"{step.node}.") for node, _ in (*self.wanted, *self.watched))
        if not (has_sources or tracked_in([*inputs.values(), *state])):
            return super()._loop(step, group, loop, inputs)
        repeat = self._repeat
        try:
            return self._repeats(step, group, loop, inputs)
        finally:
            self._repeat = repeat

    def _evaluate(self, step: Step) -> Result:
        result = super()._evaluate(step)
        for node, port in self.watched:
            if node == step.node and port in result.values:
                result = replace(result, values=result.values | self._watch(step, port, result.values[port]))
        return result

    def _watch(self, step: Step, port: str, value: Value) -> dict[str, Value]:
        """The output as the nodes after it get it."""
        key = self._lasting_key(step, {port: value}), "watched"
        if key in self._lasting:
            return self._lasting[key].values
        if not (self.tape.is_lasting or self.engine.frame == self.watched_frame):
            return {}
        copies: dict[int, Value] = {}

        def tap(leaf: Value) -> Value:
            if not is_float(leaf):
                return leaf
            after = self.tape.track(leaf)
            copies[id(leaf)] = copy = track(leaf, Gradient(after.gradient.size, self.tape.journal))

            def backward() -> None:
                copy.gradient.add(after.gradient.total(leaf.dtype))
                if isinstance(leaf, Tracked):
                    leaf.gradient.absorb(after.gradient)

            self.tape.record([], [after], backward, [])
            return after

        self.tape.node = step.node
        values = {port: changed(value, tap)}
        self.copies[step.node, port] = changed(value, lambda leaf: copies.get(id(leaf), leaf))
        if self.tape.is_lasting:
            self._lasting[key] = Result(values)
        return values
