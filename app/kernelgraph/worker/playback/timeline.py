"""Moving an evaluator through time: playing, seeking from checkpoints, and applying edits on the way."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind
from kernelgraph.model.pointer import PointerRecording, Pointing, Span
from kernelgraph.model.storage.disk import Stamp, changed
from kernelgraph.runtime.evaluation import saved_recording
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.worker.playback.checkpoints import Checkpoints, State, renamed
from kernelgraph.worker.playback.equivalence import matching_feedbacks
from kernelgraph.worker.playback.simulation import Simulation
from kernelgraph.worker.protocol.messages import Position

_CHECKPOINT_BYTES = min(2**30, psutil.virtual_memory().total // 8)


class Timeline:
    """A frame's results depend on its number, its state and the pointer. Its state depends on the earlier frames."""

    def __init__(
        self, evaluator: Evaluator, evaluated: Callable[[], None] = lambda: None, budget: int = _CHECKPOINT_BYTES
    ) -> None:
        """`evaluated` is called after each evaluation."""
        self.evaluator, self._tell = evaluator, evaluated
        self.checkpoints = Checkpoints(budget)
        self.halted: Mapping[str, str] = {}
        self.files: dict[Path, Stamp] = {}
        self._simulation = Simulation(evaluator.plan)
        self._state_types: dict[tuple[str, str], object] = {}
        self._diverged: int | None = None
        self.shows_every_frame = True  # as a history does
        self._frame_seconds = 0.0
        self._kept: frozenset[str] | None = None  # the nodes whose values the last evaluation kept, if not all
        self._viewed = frozenset[str]()
        self.take = PointerRecording()  # what the mouse did that the graph does not have yet
        self.recorded = PointerRecording()  # the part of that which the editor has not been told of
        self._recordings: dict[str, PointerRecording] = {}  # the graph's and the take together, by Pointer node
        self._last_press = -1
        self._passed: int | None = None  # the last frame that the mouse was over, but was not recorded on
        self.reset()

    @property
    def start(self) -> int:
        return self.evaluator.plan.graph.start

    @property
    def position(self) -> Position:
        frames = self.checkpoints.frames
        span = range(frames[0], frames[-1] + 1) if frames else range(0)
        return Position(self.evaluator.frame, self._diverged, span, self.checkpoints.nbytes)

    @property
    def is_whole(self) -> bool:
        """Whether every node's result is there."""
        return self._is_evaluated and self._kept is None

    @property
    def _feedbacks(self) -> list[str]:
        """They all run, since an edit may have a Switch choose any of them on any frame. Cache nodes see to theirs."""
        cached = self.evaluator.caches.feedbacks
        return [step.node for step in self._simulation.feedbacks if step.node not in cached]

    @property
    def _has_caches(self) -> bool:
        """They must be given every frame that is played."""
        return Kind.CACHE in self.evaluator.plan.wiring.kinds

    def reset(self) -> None:
        self.evaluator.reset()
        self.checkpoints.clear()
        self._diverged = None
        self._is_evaluated = False

    def edit(self, graph: Graph) -> bool:
        """Switch to an edited graph and its files. Returns True if a new type of state restarts the simulation."""
        evaluator, before, start = self.evaluator, self._simulation, self.start
        has_other_data = before.reads_files and any(path not in evaluator.plan.files for path in changed(self.files))
        plan, state = evaluator.plan, evaluator.state
        evaluator.update(replace(graph, data=_shared(graph.data, evaluator.plan.graph.data)))
        self._simulation = simulation = Simulation(evaluator.plan)
        if self.start != start:
            self.reset()
        elif has_other_data or (simulation.rules != before.rules and not self._carries_on(plan, state)):
            self.checkpoints.clear()
            is_under_way = simulation.feedbacks and evaluator.frame > start
            self._diverged = (self._diverged or evaluator.frame) if is_under_way else None
            self._save()
        self._take_up_recordings()
        self._is_evaluated = False
        self.evaluate()
        types = simulation.state_types(evaluator)
        is_retyped = any(
            key[0] in evaluator.state and self._state_types.get(key, new) != new for key, new in types.items()
        )
        self._state_types |= types
        if is_retyped:
            self.reset()
            self.evaluate()
        return is_retyped

    def point(self, frame: int, reading: Pointing) -> None:
        span = Span(frame, frame, reading)
        if sum(recording.put(span) for recording in self._recordings.values()):
            self.take.put(span)
            self.recorded.put(span)
            self._last_press = max(self._last_press, frame if reading.buttons else -1)
            self.checkpoints.drop_after(frame)
            self._is_evaluated &= frame != self.evaluator.frame

    def evaluate(self, keep: frozenset[str] | None = None) -> None:
        """Evaluate this frame. With `keep`, only those nodes' values are kept, which is quicker."""
        if keep is not None and keep != self._viewed:  # which may be in a branch that no Switch has chosen
            self._viewed, self._is_evaluated = keep, self._is_evaluated and keep <= self.evaluator.results.keys()
        if self.is_whole or (self._is_evaluated and keep is not None and keep <= (self._kept or frozenset())):
            return
        evaluator = self.evaluator
        evaluator.evaluate(evaluator.plan.steps, self.halted, keep=keep, wanted=[*self._viewed, *self._feedbacks])
        self._is_evaluated, self._kept = True, keep
        self.files = evaluator.files
        self._tell()

    def evaluate_again(self) -> None:
        """After a result has been taken out of the cache."""
        self._is_evaluated = False
        self.evaluate()

    def advance(self, reading: Pointing | None) -> bool:
        """Go from the evaluated frame to the next. Returns False if the simulation has failed."""
        if not (self._is_evaluated and self.evaluator.advance()):
            return False
        self._is_evaluated, frame = False, self.evaluator.frame
        if reading and not reading.buttons and frame <= self._last_press:
            self._passed = frame  # a mouse that merely rests over the viewer must not wipe out what was painted
        elif reading:
            self.point(frame, replace(reading, jumps=True) if self._passed == frame - 1 else reading)
            self._passed = None
        return True

    def jump_towards(self, target: int) -> None:
        """Go to the nearest frame before `target` whose state is known."""
        evaluator = self.evaluator
        frame, state = self.checkpoints.nearest(target) or (self.start if self._simulation.feedbacks else target, {})
        if self._has_caches and evaluator.frame != target and not self._needs_state(target):
            frame, state = target, {}
        if frame <= evaluator.frame <= target:
            return
        if self._diverged and frame == self.start:  # which makes it a true run of the graph again
            self.reset()
        self.visit(frame, state)

    def visit(self, frame: int, state: State) -> None:
        """Go to a frame whose state is known."""
        self.evaluator.frame, self.evaluator.state, self._is_evaluated = frame, state, False

    def run_to(self, target: int, keep: frozenset[str], deadline: float, reading: Pointing | None = None) -> bool:
        """Evaluate frame after frame: at least one, and then while there is time. False if the simulation failed."""
        self.evaluate(keep)
        is_moving = True
        while self.evaluator.frame < target and (is_moving := self.advance(reading)):
            began = time.perf_counter()
            is_last = self.evaluator.frame == target or began + 1.5 * self._frame_seconds > deadline
            if self._simulation.feedbacks and not (is_last or self.shows_every_frame or self._has_caches):
                self._skim()
                continue
            self.evaluate(keep)
            # It rises slowly, since a frame that had to compile says nothing about the next.
            seconds = time.perf_counter() - began
            self._frame_seconds = min(seconds, 2 * self._frame_seconds or seconds)
            if is_last:
                break
        self.evaluate(keep)
        self._save()  # not on every frame: memory that is held cannot be reused, and fresh memory is slow
        return is_moving

    def _carries_on(self, before: Plan, state: State) -> bool:
        """Keeps the state and the checkpoints, if an edit has only grouped, ungrouped or rerouted the simulation."""
        plan = self.evaluator.plan
        is_reshaped = plan.steps.keys() != before.steps.keys()  # which spares a slider's drag the comparison
        if not (is_reshaped and (identities := matching_feedbacks(before, plan))):
            return False
        self.evaluator.state = renamed(state, identities)
        self.checkpoints.rename(identities)
        return True

    def _needs_state(self, frame: int) -> bool:
        evaluator = self.evaluator
        return bool(self._feedbacks or evaluator.caches.route(frame, evaluator.plan.steps, self._viewed).feedbacks)

    def _skim(self) -> None:
        """Evaluate only the simulation, on a frame that nobody will see."""
        self.evaluator.evaluate(self._simulation.nodes, self.halted, keep=(), wanted=self._feedbacks)
        self._is_evaluated, self._kept = True, frozenset()

    def _save(self) -> None:
        if self._simulation.feedbacks and self.evaluator.frame > self.start:
            self.checkpoints.add(self.evaluator.frame, self.evaluator.state)

    def _take_up_recordings(self) -> None:
        """Reload the pointer recordings. If one now differs before this frame, as after Undo, rewind to there."""
        evaluator, before, self._recordings, frames = self.evaluator, self._recordings, {}, []
        for step in evaluator.plan.steps.values() if Kind.POINTER in evaluator.plan.wiring.kinds else ():
            with contextlib.suppress(InputError):  # the node says so itself
                if step.spec.kind is Kind.POINTER:
                    now = self._recordings[step.identity] = saved_recording(evaluator.plan, step).under(self.take)
                    if step.identity in before and step.node in self._simulation.nodes:
                        frames.append(now.first_difference(before[step.identity]))
        evaluator.pointer = self._recordings
        self._last_press = max((recording.last_press for recording in self._recordings.values()), default=-1)
        if (first := min((frame for frame in frames if frame is not None), default=None)) is None:
            return
        self.checkpoints.drop_after(first)
        if evaluator.frame > first and (checkpoint := self.checkpoints.nearest(first)):
            self.visit(*checkpoint)
        elif evaluator.frame > first:
            self.reset()


def _shared(new: Any, old: Any) -> Any:
    """`new`, with each unchanged table replaced by the same object from `old`.

    Pickling loses which tables an edit left alone, and planning is much quicker when it can tell.
    """
    if new is old or (new == old and repr(new) == repr(old)):  # 1 equals 1.0
        return old
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: _shared(item, old.get(key)) for key, item in new.items()}
    return new
