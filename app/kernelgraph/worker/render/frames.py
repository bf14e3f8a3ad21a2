"""The output that is rendered, frame after frame."""

import time
from collections.abc import Callable, Iterator

from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.node import Kind
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.worker.previews import port_of, subject_of
from kernelgraph.worker.previews.copies import Instances
from kernelgraph.worker.previews.curves import History
from kernelgraph.worker.previews.kinds import CURVES, PICTURED, SCENES
from kernelgraph.worker.previews.nan_sources import outputs_of
from kernelgraph.worker.previews.subject import Subject
from kernelgraph.worker.protocol.renders import USD, Render, Rendering
from kernelgraph.worker.protocol.views import View

_PROGRESS_SECONDS = 0.1


class FrameSource:
    """Only what the output needs is evaluated, so no writer node fires."""

    def __init__(self, evaluator: Evaluator, request: Render, send: Callable[[object], None]) -> None:
        self.evaluator, self.request, self.send = evaluator, request, send
        self.history: History | None = None  # up to the current frame, if that is what is shown
        self._reported = 0.0
        candidates = _candidates(evaluator.plan, request.view.node, request.view.port)
        self._aim([node for node, _ in candidates.values()])
        evaluator.frame = evaluator.plan.graph.start if self._simulates else request.written_frames[0]
        self._evaluate("starting")
        self.name = min(candidates, key=lambda name: _unsuitability(_subject(evaluator, *candidates[name]), request))
        self.node, self._port = candidates[self.name]
        self._aim([self.node])
        kind = request.view.kind or best_kind(self.subject)
        if kind == "history" and request.suffix not in USD:
            self.history = History()
            evaluator.reset()

    @property
    def subject(self) -> Subject:
        """The output on the current frame. Its memory may be reused for the next."""
        return _subject(self.evaluator, self.node, self._port)

    def play(self, doing: str) -> Iterator[int]:
        """Evaluate each frame that is to be written, and yield its number."""
        evaluator, frames = self.evaluator, self.request.written_frames
        if evaluator.frame > frames[0]:
            evaluator.reset()
            self.history = self.history and History()
        for frame in frames:
            if not (self._simulates or self.history):
                evaluator.frame = frame
            elif frame != frames[0]:
                evaluator.advance()
            while self._evaluate(doing) < frame:
                evaluator.advance()
            yield frame

    def _aim(self, paths: list[str]) -> None:
        steps = self.evaluator.plan.steps
        self._nodes = _needed(self.evaluator.plan, paths)
        self._keep = _with_sources(self.evaluator.plan, paths)
        self._simulates = any(steps[path].spec.kind is Kind.FEEDBACK for path in self._nodes)

    def _evaluate(self, doing: str) -> int:
        evaluator, frame = self.evaluator, self.evaluator.frame
        if time.perf_counter() > self._reported + _PROGRESS_SECONDS:
            self.send(Rendering(frame - 1 - evaluator.plan.graph.start, text=f"{doing}: frame {frame}"))
            self._reported = time.perf_counter()
        evaluator.evaluate(self._nodes, strict=True, keep=self._keep)
        evaluator.announce(None)
        if self.history and "history" in (subject := self.subject).kinds():
            self.history.record(frame, subject.fields[""])
        return frame


class Still:
    """An output on the frame that the evaluator is on. It stands in for a `FrameSource`, and plays only that frame."""

    history = None

    def __init__(self, evaluator: Evaluator, request: Render) -> None:
        self.request, plan = request, evaluator.plan
        subjects, candidates = {}, _candidates(plan, request.view.node, None)
        if candidates.keys() <= plan.wiring.results.keys():  # which the last step has left in the cache
            evaluator.outputs()
            subjects = {name: _subject(evaluator, *socket) for name, socket in candidates.items()}
            name = min(subjects, key=lambda name: _unsuitability(subjects[name], request))
            candidates = {name: candidates[name]}
        ((name, (self.node, port)),) = candidates.items()
        subject = subjects.get(name)
        if not subject or (subject.geometry and not subject.value.type.is_bundle):  # points take siblings' colours
            evaluator.evaluate(_needed(plan, [self.node]), strict=True, keep=_with_sources(plan, [self.node]))
            subject = _subject(evaluator, self.node, port)
        if best_kind(subject) == "history":
            raise InputError("it is a single value, which makes no picture; run() and step() give it", node=self.node)
        self.subject = subject

    def play(self, doing: str) -> Iterator[int]:
        return iter(self.request.frames)


def _subject(evaluator: Evaluator, node: str, port: str | None) -> Subject:
    values = outputs_of(evaluator, node)
    if not values or (port and port not in values):
        raise InputError(f"it has no value to render on frame {evaluator.frame}", node=node)
    return subject_of(evaluator, node, port_of(values, View(node, port)))


def _unsuitability(subject: Subject, request: Render) -> int:
    """A rank for choosing the output: images and geometry come before curves. An empty one is likely particles."""
    kind = best_kind(subject)
    if is_empty(subject) or kind in SCENES:
        return 0
    return 4 if not kind else 2 + (kind == "history") if kind in (*CURVES, "colors") else int(request.suffix in USD)


def _with_sources(plan: Plan, paths: list[str]) -> set[str]:
    """The nodes whose values a picture needs. An Output node's source has its siblings."""
    outputs = [plan.steps[path] for path in paths if plan.steps[path].spec.kind is Kind.OUTPUT]
    return {*paths, *(source for step in outputs for source, _ in step.links.values())}


def best_kind(subject: Subject) -> str | None:
    """The first of the viewer's kinds that is a picture. A single value is best seen over the frames."""
    kinds = [kind for kind in subject.kinds() if kind in PICTURED]
    if is_empty(subject) or not kinds:
        return None
    return "history" if "history" in kinds and subject.fields[""].shape == (1,) else kinds[0]


def is_empty(subject: Subject) -> bool:
    if isinstance(subject.geometry, Instances):
        return not subject.geometry.parts
    field = subject.fields.get("points" if subject.value.type.is_bundle else "")
    return not field.array.size if field else not subject.fields


def _candidates(plan: Plan, name: str, port: str | None) -> dict[str, tuple[str, str | None]]:
    results: dict[str, Socket] = plan.wiring.results
    if not name:
        if not results:
            raise InputError("the graph has no results; add an output node")
        return dict(results)
    if name in results and not port:
        return {name: results[name]}
    if name in plan.steps:
        return {name: (name, port)}
    node, _, port = name.rpartition(".")
    if node not in plan.steps:
        raise InputError(f"there is no output or node '{name}'{suggest(name, dict.fromkeys([*results, *plan.steps]))}")
    if port not in (outputs := plan.steps[node].spec.outputs):
        raise InputError(f"it has no output '{port}'{suggest(port, outputs)}", node=node)
    return {name: (node, port)}


def _needed(plan: Plan, paths: list[str]) -> set[str]:
    nodes: set[str] = set()
    for path in paths:
        wiring, prefix = plan.wiring, ""
        for name in path.split("."):
            nodes |= {prefix + other for other in wiring.needed([name])}
            wiring, prefix = wiring.inner.get(name, wiring), f"{prefix}{name}."
    return plan.with_insides(nodes)
