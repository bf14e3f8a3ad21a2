"""A loss, and its gradients with respect to some of a graph's values, over any number of frames."""

import functools
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.model.errors import Error, InputError, suggest
from kernelgraph.model.generics import Loose
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.storage.disk import Stamp
from kernelgraph.model.values import Array
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.failures import explained
from kernelgraph.runtime.gradients.journal import Journal
from kernelgraph.runtime.gradients.recording import TapedEvaluation
from kernelgraph.runtime.gradients.seeds import Loss, Seeds, weighted_sum
from kernelgraph.runtime.gradients.tape import (
    NotFiniteError,
    Tape,
    Tracked,
    changed,
    gradient_of,
    is_float,
    tracked_in,
    untrack,
)
from kernelgraph.runtime.options import check_count
from kernelgraph.runtime.replay.symbols import leaves
from kernelgraph.runtime.value import Value

_SHORTEST_STRETCH = 2**25  # bytes of record. Less is not worth running twice.


class Record(NamedTuple):
    """Of a pass that can be replayed."""

    journal: Journal
    plan: Plan
    files: dict[Path, Stamp]  # that it read
    wanted: dict[Socket, Value]  # its own copies of the inputs
    loss: Array


@dataclass(frozen=True)
class Gradients:
    loss: float
    gradients: dict[str, Any]  # by name: an array like the value or, for a bundle, a dict of them
    watched: dict[Socket, Value]
    record: Record | None


class Objective:
    """`loss` names an output that is one number, or is the sum of some outputs, weighted by their seeds.

    An output is one of the graph's, or `node.output`, on the last frame.
    """

    def __init__(self, evaluator: Evaluator, loss: str | Loss | Seeds, wrt: Iterable[str], frames: int = 1) -> None:
        check_count("frames", frames, LARGEST)
        self.evaluator, self.frames = evaluator, frames
        self.loss = loss if isinstance(loss, Loss | Seeds) else Loss(loss)
        self.wrt = list(wrt) if isinstance(wrt, Iterable) and not isinstance(wrt, str) else [wrt]
        if not all(isinstance(name, str) for name in self.wrt):
            raise InputError('name the values, as in wrt=["slope", "error.offset"]')
        self._sockets()
        self._nodes: tuple[object, set[str]] = None, set()
        for name in self.wrt:
            evaluator.port(name)

    def values(self) -> dict[str, Any]:
        return {name: self._value(name)[1].read_only() for name in self.wrt}

    def evaluate(
        self,
        watch: Collection[Socket] = (),
        also: Iterable[str] = (),
        frame: int | None = None,
        has_journal: bool = False,
    ) -> Gradients:
        """Leaves the evaluator on the last frame, with results for what the loss, `watch` and `also` need.

        The gradients of the outputs in `watch` are for their values on `frame`, by default the last.
        """
        evaluator = self.evaluator
        ends = [*(node for node, _ in (*self._sockets().values(), *watch)), *also]
        if self._nodes[0] != (evaluator.plan, ends):
            self._nodes = (evaluator.plan, ends), self._needed(ends)
        nodes = self._nodes[1]
        frame = self.frames - 1 if frame is None else frame
        # Python code may draw random numbers, or depend on anything else.
        has_journal = has_journal and not any(evaluator.plan.steps[node].script for node in nodes)
        assert isinstance(self.loss, Loss) or not has_journal  # a replay reads the loss from one array
        try:
            found = self._pass(nodes, watch, frame, Tape(evaluator.announce, has_journal=has_journal))
            if math.isfinite(found.loss) and not all(map(is_finite, found.gradients.values())):
                self._pass(nodes, watch, frame, Tape(evaluator.announce, is_wary=True))
                raise NotFiniteError("a gradient is too large for its type; scale the loss down, or use double")
        except BaseException as error:
            evaluator.reset()
            evaluator.results = {}
            if isinstance(error, Error | MemoryError):
                raise explained(error).at(file=evaluator.plan.graph.label) from None
            raise
        return found

    def _pass(self, nodes: set[str], watch: Collection[Socket], frame: int, tape: Tape) -> Gradients:
        evaluator, journal, values = self.evaluator, tape.journal, {name: self._value(name) for name in self.wrt}
        tape.is_lasting, given = True, dict(values.values())
        journal.hold(given.values())
        if journal.is_whole:  # a replay overwrites them
            given = {at: value.copied() for at, value in given.items()}
        wanted = {at: changed(value, lambda v: tape.track(v) if is_float(v) else v) for at, value in given.items()}
        recording = TapedEvaluation(evaluator, nodes, tape, wanted, watch, frame, self.frames > 1)
        evaluator.reset()
        evaluator.kernels.builds.in_use = len(nodes)
        checkpoints = self._forward(recording)
        results, state, seeded = evaluator.results, evaluator.state, self._seeded()

        if not math.isfinite(number := weighted_sum(seeded)):
            journal.abandon()
            for leaf in tracked_in(wanted.values()):
                leaf.gradient.add(np.full(leaf.gradient.size, np.nan))
        elif tracked_in(output for output, _ in seeded):
            for output, seed in seeded:
                if isinstance(output, Tracked):  # the backward pass overwrites the array that it is given
                    journal.do(functools.partial(np.copyto, start := np.empty_like(seed), seed))
                    output.gradient.add(start)
            self._backward(recording, checkpoints)
        evaluator.frame, evaluator.state = self.frames - 1, {key: untrack(value) for key, value in state.items()}
        evaluator.results = {
            node: replace(result, values={port: untrack(value) for port, value in result.values.items()})
            if tracked_in(result.values.values())
            else result
            for node, result in results.items()
        }
        evaluator.kernels.launcher.buffers.trim()
        gradients = {name: _gradient(wanted[socket]) for name, (socket, _) in values.items()}
        watched = {at: Value(v.type, _gradient(v)) for at, v in recording.copies.items() if tracked_in([v])}
        record = None
        if journal.is_whole:
            record = Record(journal, evaluator.plan, recording.files, given, untrack(seeded[0][0]).array)
        return Gradients(number, gradients, watched, record)

    def _forward(self, recording: TapedEvaluation) -> list[tuple[int, dict[str, Value]]]:
        """Gives the frame and the state with which each stretch begins. Only the last stretch stays on the tape.

        A stretch ends when its record is as large as all the states will be, so that both grow as sqrt(frames).
        """
        evaluator, tape, checkpoints = self.evaluator, recording.tape, [(0, dict[str, Value]())]
        varying = (step for step in evaluator.plan.outermost.values() if step.varies and step.node in recording.nodes)
        # Python code may draw random numbers, and then a second run of a frame would differ from the first.
        is_repeatable = not any(inner.script for step in varying for inner in (step, *step.inside()))
        self._run_frame(recording)
        for frame in range(1, self.frames):
            evaluator.advance()
            if is_repeatable and tape.nbytes > _SHORTEST_STRETCH:
                state_bytes = sum(value.nbytes for value in evaluator.state.values())
                if tape.nbytes >= state_bytes * self.frames / (frame - checkpoints[-1][0]):
                    tape.forget()
                    checkpoints.append((frame, evaluator.state))
            self._run_frame(recording)
        return checkpoints

    def _backward(self, recording: TapedEvaluation, checkpoints: list[tuple[int, dict[str, Value]]]) -> None:
        evaluator, tape = self.evaluator, recording.tape
        tape.unwind(tape.entries)
        end, later = checkpoints.pop()
        while checkpoints and any(leaf.gradient.parts for leaf in tracked_in(later.values())):
            evaluator.frame, evaluator.state = checkpoints[-1]
            while evaluator.frame < end:
                self._run_frame(recording)
                evaluator.advance()
            pairs = zip(tracked_in(evaluator.state[key] for key in later), tracked_in(later.values()), strict=True)
            for again, first in pairs:
                again.gradient.absorb(first.gradient)
            end, later = checkpoints.pop()
            tape.unwind(tape.entries)
        tape.unwind(tape.lasting)

    def _run_frame(self, recording: TapedEvaluation) -> None:
        self.evaluator.results = recording.results = {}
        with self.evaluator.cache.sweeping(self.evaluator.frame):
            recording.run(self.evaluator.plan.outermost.values())

    def _needed(self, paths: Iterable[str]) -> set[str]:
        plan, nodes = self.evaluator.plan, set[str]()
        waiting = list(paths)
        while waiting:
            if (path := waiting.pop()) not in nodes and (step := plan.steps.get(path)):
                nodes.add(path)
                ports = step.links if step.spec.type == "feedback" else step.needs
                waiting += [step.links[port][0] for port in ports if port in step.links]
                waiting += [path.rpartition(".")[0], *(step.group.needed if step.group else ())]
        return nodes

    def _sockets(self) -> dict[str, Socket]:
        plan, sockets = self.evaluator.plan, {}
        for name in self.loss.names:
            node, _, port = name.rpartition(".")
            if not (name in plan.wiring.results or (node in plan.steps and port in plan.steps[node].spec.outputs)):
                hint = suggest(name, plan.wiring.results)
                raise InputError(f"there is no output '{name}' to {self.loss.role}{hint}", file=plan.graph.label)
            sockets[name] = plan.wiring.results.get(name, (node, port))
        return sockets

    def _seeded(self) -> list[tuple[Value, Array]]:
        pairs = []
        for name, (node, port) in self._sockets().items():
            result = self.evaluator.results.get(node)
            try:
                pairs += self.loss.paired(name, result.values.get(port) if result else None)
            except InputError as error:
                raise error.at(node) from None
        return pairs

    def _value(self, name: str) -> tuple[Socket, Value]:
        evaluator = self.evaluator
        evaluator.port(name)
        node, port = socket = evaluator.plan.wiring.address(name)
        try:
            return socket, _differentiable(evaluator.inputs.unlinked(evaluator.plan.steps[node], port), name)
        except Error as error:
            raise error.at(node, evaluator.plan.graph.label) from None


def _differentiable(value: Value, name: str) -> Value:
    if isinstance(form := value.form, Loose) and form.written and form.dtype.kind in "iu":  # 2, where 2.0 was meant
        return Value(value.type, value.array.astype(np.float64), written=())
    if not any(map(is_float, leaves(value))):
        kind = value.type if value.type.name != "any" else getattr(value, "dtype", "text")
        raise InputError(f"'{name}' is {kind}, and only floating-point values have gradients")
    return value


def _gradient(value: Value) -> Any:
    if isinstance(value, Tracked):
        return gradient_of(value)
    return {name: gradient_of(item) for name, item in value.attributes.items() if isinstance(item, Tracked)}


def is_finite(gradient: Any) -> bool:
    return all(map(is_finite, gradient.values())) if isinstance(gradient, dict) else bool(np.isfinite(gradient).all())
