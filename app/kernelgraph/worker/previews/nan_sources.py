"""Which nodes make NaN or infinity, rather than pass it on."""

import time
from collections.abc import Iterable

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.node import Kind
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.value import Value
from kernelgraph.worker.playback.timeline import Timeline
from kernelgraph.worker.previews.fields import facts_of

_REPLAY_SECONDS = 0.5


class NanSources:
    """Remembers which nodes made a NaN, since a simulation soon feeds it back to their own inputs."""

    def __init__(self) -> None:
        self._frames: dict[str, int] = {}  # on which each node, by its identity, made one
        self._clean: tuple[int, dict[str, Value]] | None = None  # the last frame that was seen to have a finite state

    def include(self, evaluator: Evaluator, step: Step) -> bool:
        """Whether a node is the source of a NaN or infinity.

        A feedback node is only if no other node is known to be.
        """
        if _are_finite(outputs_of(evaluator, step.node).values()):
            self._frames.pop(step.identity, None)
            return False
        if self._is_old(evaluator, step):
            return True
        links = [step.links[port] for port in step.needs if port in step.links]
        is_entrance = step.spec.kind is Kind.INPUT and "." in step.node
        if is_entrance or not _are_finite(outputs_of(evaluator, source).get(output) for source, output in links):
            self._frames.pop(step.identity, None)
            return False
        if step.spec.kind is Kind.FEEDBACK and step.identity in evaluator.state:
            return not any(self._is_old(evaluator, other) for other in evaluator.plan.steps.values())
        self._frames[step.identity] = evaluator.frame
        return True

    def trace(self, timeline: Timeline) -> None:
        """Call after each run of frames. If the state is no longer finite, it replays them to find the source."""
        evaluator = timeline.evaluator
        now, clean = (evaluator.frame, dict(evaluator.state)), self._clean
        self._clean = now if _are_finite(evaluator.state.values()) else None
        if self._clean or not clean or clean[0] >= evaluator.frame:
            return
        deadline = time.perf_counter() + _REPLAY_SECONDS
        timeline.visit(*clean)
        while evaluator.frame < now[0] and _are_finite(evaluator.state.values()):
            timeline.evaluate()
            for step in evaluator.plan.steps.values():
                self.include(evaluator, step)
            if time.perf_counter() > deadline or not timeline.advance(None):
                break
        timeline.visit(*now)
        timeline.evaluate()

    def _is_old(self, evaluator: Evaluator, step: Step) -> bool:
        """Whether a node made a NaN or infinity on an earlier frame, and its outputs still have one."""
        is_earlier = self._frames.get(step.identity, evaluator.frame) < evaluator.frame
        return is_earlier and not _are_finite(outputs_of(evaluator, step.node).values())


def outputs_of(evaluator: Evaluator, path: str) -> dict[str, Value]:
    """A node's output values. Empty if it has failed or they were not kept."""
    result = evaluator.results.get(path)
    if not (result and result.ok):
        return {}
    is_feedback = evaluator.plan.steps[path].spec.kind is Kind.FEEDBACK  # whose `next` is no output
    return {port: value for port, value in result.values.items() if not (is_feedback and port == "next")}


def _are_finite(values: Iterable[Value | None]) -> bool:
    """A missing value counts as not finite."""
    return all(value and not ((facts := facts_of(value)).nans or facts.infinities) for value in values)
