"""Changing some of a graph's values, step by step, to lower its loss."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kernelgraph.model import fitting, optimizer
from kernelgraph.model.errors import Error, InputError, NodeError
from kernelgraph.model.graph import Graph
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.values import Array
from kernelgraph.runtime.cuda.kernels import are_finite
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.failures import refuse_capture
from kernelgraph.runtime.gradients.objective import Objective
from kernelgraph.runtime.gradients.optimizers import Descent, GpuDescent
from kernelgraph.runtime.gradients.parameters import Parameter
from kernelgraph.runtime.options import check_count
from kernelgraph.runtime.progress import counted


class Fit:
    """A fit under way, from `Runner.fit`. Its runner has the values as they are now."""

    def __init__(
        self, evaluator: Evaluator, loss: str | None, wrt: Iterable[str] | None, frames: int | None, /, **options: Any
    ) -> None:
        wiring, graph = evaluator.plan.wiring, evaluator.plan.graph
        self._evaluator, frames = evaluator, graph.setting("frames") if frames is None else frames
        self._buffers = evaluator.kernels.launcher.buffers
        check_count("frames", frames, LARGEST)
        how = optimizer.choose(fitting.settings(graph), options)
        if not (loss := loss or fitting.settings(graph).get("loss")):
            raise InputError("name the output that is the loss, as with --loss OUTPUT", file=graph.label)
        names = fitting.ticked(wiring, str(loss)) if wrt is None else [wrt] if isinstance(wrt, str) else wrt
        self._descents = {
            unknown: Descent(how, unknown.read(), fitting.limits(wiring, unknown.node, unknown.port))
            for unknown in _parameters(evaluator, names, str(loss))
        }
        self._start = self.values
        self._measured: float | None = None  # the loss, once the gradients are those of the values as they are now
        self._changes = 0  # the runner's count of what it has been given, as last seen
        self._give()  # which a Parameter needs before it has a gradient
        self._objective = Objective(evaluator, [str(loss)], [unknown.address for unknown in self._descents], frames)
        self.losses: list[float] = []
        self.reset()

    @property
    def values(self) -> dict[str, Array]:
        """Copies of the fitted values, by name."""
        return {unknown.name: descent.read(descent.new) for unknown, descent in self._descents.items()}

    @property
    def loss(self) -> float:
        """Of the values as they are now."""
        return self._measure()

    @property
    def graph(self) -> Graph:
        """The runner's graph, with the fitted values in it."""
        return fitting.with_values(self._evaluator.plan.wiring, self.values)

    def step(self) -> float:
        """Change the values once, and give the loss that they had before."""
        refuse_capture()
        loss = self._measure()
        for descent in self._descents.values():
            descent.step()
        self.losses.append(loss)
        if not are_finite((descent.new for descent in self._descents.values()), self._buffers.faults):
            name = next(name for name, array in self.values.items() if not np.isfinite(array).all())
            self._go_back()
            raise self._stopped(f"'{name}' overflowed", "lower the learning rate")
        self._give()
        return loss

    def run(self, steps: int) -> float:
        """Take so many steps, and give the loss that they end with."""
        check_count("steps", steps, LARGEST)
        for _ in counted(steps, "step", lambda: f"loss {self.losses[-1]:.6g}"):
            self.step()
        return self.loss

    def reset(self) -> None:
        """Go back to the values that it began with, and forget the steps."""
        for unknown, descent in self._descents.items():
            descent.write(descent.old, self._start[unknown.name])
        self._go_back()
        self.losses = []
        self._measure()

    def _take_over(self, other: "Fit") -> None:
        """Go on with the momentum of a fit to an earlier version of the graph."""
        theirs = {unknown.name: descent for unknown, descent in other._descents.items()}
        for unknown, descent in self._descents.items():
            if unknown.name in theirs:
                descent.take_over(theirs[unknown.name])

    def _measure(self) -> float:
        """Finds the loss and the gradients, unless nothing has been set since. Values that fail are taken back."""
        if self._changes != self._evaluator.inputs.changes:
            self._adopt()
        if self._measured is None:
            try:
                found = self._objective.evaluate()
                if not math.isfinite(loss := found.loss):
                    advice = "lower the learning rate, or give the values limits" if self.losses else "start elsewhere"
                    raise self._stopped(f"the loss is {'NaN' if math.isnan(loss) else 'infinite'}", advice)
            except Error:
                self._go_back()
                raise
            for unknown, descent in self._descents.items():
                gradient = found.values[unknown.address]
                if gradient.on_gpu is not None and type(descent) is Descent and unknown.takes(descent.dtype):
                    self._descents[unknown] = GpuDescent(descent, gradient.on_gpu.device, self._buffers)
                self._descents[unknown].accept(gradient)
            self._measured, self._changes = loss, self._evaluator.inputs.changes
        return self._measured

    def _adopt(self) -> None:
        """The runner has been given something: other data, or a value to go on from."""
        for unknown, descent in self._descents.items():
            if (array := unknown.read()).shape != descent.shape:
                raise InputError(f"'{unknown.name}' has another shape now; begin another fit")
            descent.write(descent.new, array)
        self._measured = None

    def _go_back(self) -> None:
        for descent in self._descents.values():
            descent.write(descent.new, descent.read(descent.old))
            descent.reset()  # or its momentum would take it the same way again
        self._give()

    def _give(self) -> None:
        for unknown, descent in self._descents.items():
            unknown.give(descent.result())
        self._changes = self._evaluator.inputs.changes
        self._measured = None

    def _stopped(self, cause: str, advice: str) -> Error:
        steps = len(self.losses)
        when = (
            f"after {steps} step{'s' * (steps > 1)}, so the fit keeps the last good values" if steps else "at the start"
        )
        return NodeError(f"{cause} {when}; {advice}", file=self._evaluator.plan.graph.label)


def _parameters(evaluator: Evaluator, names: Iterable[str], loss: str) -> list[Parameter]:
    wiring, file = evaluator.plan.wiring, evaluator.plan.graph.label
    parameters = {(unknown := Parameter(evaluator, name)).address: unknown for name in names}
    if not parameters:
        raise InputError("name a value to fit, as with --wrt NAME", file=file)
    feeding = wiring.upstream([wiring.results[loss][0]]) if loss in wiring.results else wiring.specs
    for unknown in parameters.values():
        if unknown.node.partition(".")[0] not in feeding:
            logging.getLogger("kernelgraph").warning("'%s' does not depend on '%s'", loss, unknown.name)
    return list(parameters.values())
