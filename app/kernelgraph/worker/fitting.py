"""Fitting in the worker: to the end for the command line, and in short turns for the editor."""

import time
from collections.abc import Callable, Mapping

from kernelgraph.model.errors import Error
from kernelgraph.model.values import Array
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients.fitting import Fit
from kernelgraph.runtime.gradients.parameters import Parameter
from kernelgraph.worker import destinations
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.fits import Fitted, RunFit, Stepped, Task, Turn
from kernelgraph.worker.protocol.messages import Job

_TURN_SECONDS = 0.06  # an edit may have to wait this long
_REPORT_SECONDS = 0.2


class Fitter:
    def __init__(self, evaluator_for: Callable[[Job], Evaluator]) -> None:
        self._evaluator_for = evaluator_for
        self._fit: Fit | None = None  # the editor's

    def run(self, request: RunFit, to: Destinations | None, send: Callable[[object], None]) -> Fitted:
        fit = self._begin(request.task, {})
        destinations.declare_outputs(to, destinations.bundles_in(fit.values), [None])
        fitted = Fitted([], fit.values, fit.loss)
        while len(fit.losses) < request.steps and not fitted.failure:
            send(Stepped(len(fit.losses) - 1, fitted=fitted))
            fitted = _some_steps(fit, request.steps - len(fit.losses), _REPORT_SECONDS)
        return fitted

    def turn(self, request: Turn) -> Fitted:
        if request.task:
            before, self._fit = self._fit, self._begin(request.task, request.values)
            if before and request.has_momentum:
                self._fit._take_over(before)
        assert self._fit
        return _some_steps(self._fit, request.most, _TURN_SECONDS)

    def _begin(self, task: Task, values: Mapping[str, Array]) -> Fit:
        evaluator = self._evaluator_for(task.job)
        for name, value in values.items():
            Parameter(evaluator, name).give(value)
        return Fit(evaluator, task.loss, task.wrt, task.frames, **task.options)


def _some_steps(fit: Fit, most: int, seconds: float) -> Fitted:
    """Run at least one step, and stop after `most` steps or after `seconds`."""
    first, deadline = len(fit.losses), time.perf_counter() + seconds
    try:
        while True:
            fit.step()
            loss = fit.loss
            if len(fit.losses) - first >= most or time.perf_counter() > deadline:
                return Fitted(fit.losses[first:], fit.values, loss)
    except Error as error:
        return Fitted(fit.losses[first:], fit.values, None, error)
