"""Values reduced to what a view can show. Big arrays never leave the worker."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kernelgraph.model.digests import digest
from kernelgraph.model.node import Kind
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.light import is_linear
from kernelgraph.runtime.value import Value
from kernelgraph.worker.previews.curves import History
from kernelgraph.worker.previews.fields import Field, facts_of
from kernelgraph.worker.previews.gradients import GradientViews
from kernelgraph.worker.previews.nan_sources import NanSources, outputs_of
from kernelgraph.worker.previews.pictures import picture
from kernelgraph.worker.previews.subject import Subject
from kernelgraph.worker.protocol.views import NO_GRADIENT, Preview, Thumbnail, View

_THUMBNAIL = View("", size=(224, 160), ground=False)
_KEPT_HISTORIES = 64


class Previewer:
    """Makes previews and thumbnails.

    It gives None if the node has failed, if its values were not kept, or if the editor already has the same one.
    """

    def __init__(self) -> None:
        self._histories: dict[tuple[str, str, bool], History] = {}  # by identity, port and `View.gradient`
        self.nan_sources = NanSources()
        self.gradients = GradientViews()

    def record(self, evaluator: Evaluator, views: Iterable[View]) -> bool:
        """Add this frame to the views' histories. Returns whether any view has one, and so needs every frame.

        A big array has a history only while that is shown, since recording costs a pass over the array.
        """
        seen = ((view, outputs_of(evaluator, view.node)) for view in views if not view.gradient)
        histories = [self._history(evaluator, view, port_of(values, view), values) for view, values in seen if values]
        return any(history is not None for history in histories)

    def preview(self, evaluator: Evaluator, view: View, shown: str) -> Preview | None:
        if not (values := outputs_of(evaluator, view.node)):
            return None
        port = port_of(values, view)
        if view.gradient:
            if isinstance(gradient := self.gradients.get(evaluator, view.node, port), str):
                refusal = Preview(gradient, port, NO_GRADIENT, (), "", np.zeros(0), text=gradient)
                return None if gradient == shown else refusal
            values = {port: gradient}
        subject = Subject(values[port]) if view.gradient else subject_of(evaluator, view.node, port)
        view = replace(subject.settled(view), port=port)
        history = self._history(evaluator, view, port, values) if view.kind == "history" else None
        key = digest(subject.key, replace(view, node=""), history and (id(history), history.version))
        return None if key == shown else subject.preview(view, key, history)

    def thumbnail(self, evaluator: Evaluator, path: str, known: str) -> Thumbnail | None:
        if not (values := outputs_of(evaluator, path)):
            return None
        is_first = self.nan_sources.include(evaluator, evaluator.plan.steps[path])
        siblings = siblings_of(evaluator, path)
        key = digest([(port, value.key, value.type) for port, value in (*values.items(), *siblings.items())], is_first)
        if key == known:
            return None
        pictures = (picture(subject_of(evaluator, path, port, is_sketch=True), _THUMBNAIL) for port in values)
        thumbnail = next((pixels for pixels in pictures if pixels is not None), None)
        return Thumbnail(key, {port: facts_of(value) for port, value in values.items()}, thumbnail, is_first)

    def _history(self, evaluator: Evaluator, view: View, port: str, values: dict[str, Value]) -> History | None:
        """The output's history, updated to this frame, or None if it has none."""
        value = values[port]
        if value.type.is_bundle or not (view.kind == "history" or math.prod(value.shape) <= 4):
            return None
        if not (field := Field.of(value)).has_numbers:
            return None
        key = evaluator.plan.steps[view.node].identity, port, view.gradient
        history = self._histories[key] = self._histories.pop(key) if key in self._histories else History()
        if len(self._histories) > _KEPT_HISTORIES:
            del self._histories[next(iter(self._histories))]
        with np.errstate(all="ignore"):
            history.record(evaluator.frame, field)
        return history


def port_of(values: dict[str, Value], view: View) -> str:
    """The output that a view shows: by default, the first that holds more than a single value."""
    if view.port and view.port in values:
        return view.port
    return next((port for port, value in values.items() if value.shape or value.type.is_bundle), next(iter(values)))


def subject_of(evaluator: Evaluator, path: str, port: str, is_sketch: bool = False) -> Subject:
    value = outputs_of(evaluator, path)[port]
    is_light = len(value.shape) > 1 and is_linear(evaluator.plan, path, port)
    return Subject(value, siblings_of(evaluator, path), is_sketch, is_light)


def siblings_of(evaluator: Evaluator, path: str) -> dict[str, Value]:
    """All the outputs of the node that made what this one holds."""
    step = evaluator.plan.steps[path]
    return outputs_of(
        evaluator, step.links["value"][0] if step.spec.kind is Kind.OUTPUT and "value" in step.links else path
    )
