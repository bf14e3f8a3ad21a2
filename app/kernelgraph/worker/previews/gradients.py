"""The gradient of the loss with respect to a node's output, to be shown in its place."""

from kernelgraph.model import fitting
from kernelgraph.model.errors import Error
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients.objective import Objective
from kernelgraph.runtime.value import Value

_KEPT = 4  # enough for a few viewers, each of which asks again whenever it is moved


class GradientViews:
    def __init__(self) -> None:
        self.is_barred = False  # set while a node has been stopped or has crashed, and so must not run
        self._known: dict[tuple[object, ...], Value | str] = {}

    def get(self, evaluator: Evaluator, node: str, port: str) -> Value | str:
        """The gradient for an output's value on this frame, or a message that says why there is none."""
        if self.is_barred:
            return "a node has been stopped; edit it or press Run"
        key = node, port, evaluator.frame, evaluator.plan, evaluator.inputs.changes, *evaluator.files.items()
        if key not in self._known:
            self._known = dict([*self._known.items(), (key, _gradient(evaluator, node, port))][-_KEPT:])
        return self._known[key]


def _gradient(evaluator: Evaluator, node: str, port: str) -> Value | str:
    if not (loss := fitting.chosen_loss(evaluator.plan.wiring)):
        return "choose a loss in the Fit panel"
    graph, frame = evaluator.plan.graph, evaluator.frame
    try:
        objective = Objective(evaluator, [loss], [], graph.frames_with(frame), [(node, port)])
        watched = objective.evaluate(frame=frame - graph.start).watched
    except Error as error:
        return error.in_file
    return watched.get((node, port), "only floating-point values have one")
