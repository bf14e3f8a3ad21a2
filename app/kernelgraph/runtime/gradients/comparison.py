"""Each node's gradient compared with finite differences, at the values that the node gets."""

import contextlib
import itertools
import logging
import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from kernelgraph.compiler.graph.ir import Program
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.errors import Error, NodeError
from kernelgraph.model.generics import Loose
from kernelgraph.model.gradcheck import GradCheck
from kernelgraph.model.node import Kind
from kernelgraph.model.values import Array
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.evaluation import Evaluation
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients.backward import Backward
from kernelgraph.runtime.gradients.differentiable import Differentiable
from kernelgraph.runtime.tracing.symbols import INPUTS, Trace
from kernelgraph.runtime.tracing.tracer import Tracer
from kernelgraph.runtime.value import Value, is_float, leaves, unique_key

_STEPS = (1e-2, 1e-3, 1e-4, 1e-6)  # as parts of an input's size
_TOLERANCES = {2: 1e-1, 4: 1e-2, 8: 1e-4}  # by the bytes in a number
_STAND_IN_LENGTH = 6


def give_stand_ins(evaluator: Evaluator) -> None:
    """Random numbers, for the graph's floating-point inputs that have no value. Equal ones would hide many faults."""
    random = np.random.default_rng(0)
    for name, step in evaluator.plan.outermost.items():
        port = step.spec.inputs.get("value")
        is_unset = step.spec.kind is Kind.INPUT and not step.bad_values and any(evaluator.faults([step]))
        if is_unset and port and port.type.is_numeric and port.type.element.dtype.kind == "f":
            numbers = random.uniform(0.1, 0.9, (_STAND_IN_LENGTH,) * port.type.rank + port.type.element.shape)
            evaluator.set(name, np.clip(numbers, port.min, port.max))
            message = "input '%s' has no value, so it gets random numbers, of shape %s; --set gives it others"
            logging.getLogger("kernelgraph").warning(message, name, numbers.shape)


def compare(evaluator: Evaluator, frames: int = 1) -> list[GradCheck]:
    """On the last frame, and in a repeated group on the last repeat. It leaves the evaluator on the first."""
    plan, comparisons = evaluator.plan, []
    evaluator.reset()
    try:
        for _ in range(frames - 1):
            evaluator.evaluate(plan.needed, strict=True, keep=())
            evaluator.advance()
        evaluation = _Arrivals(evaluator, plan.needed)
        evaluation.run(plan.outermost.values())
        for node, inputs in evaluation.inputs.items():
            if comparison := _Node(evaluator, plan.steps[node], inputs, evaluation.results[node]).comparison():
                comparisons.append(
                    comparison._replace(error=comparison.error and comparison.error.at(node, plan.graph.label))
                )
    finally:
        evaluator.reset()
    return comparisons


class _Arrivals(Evaluation):
    def __init__(self, evaluator: Evaluator, nodes: Collection[str]) -> None:
        super().__init__(evaluator, nodes, {}, strict=True)
        self.inputs: dict[str, dict[str, Value]] = {}

    def _compute(self, step: Step, inputs: dict[str, Value]) -> Result:
        self.inputs[step.node] = host.on_frame(inputs, self.engine.frame)
        return super()._compute(step, inputs)

    def _kept(self, step: Step) -> object:
        return unique_key()  # a loop from the cache would show nothing


class _Node:
    """Its loss is a sum of all the numbers that it gives, with random weights."""

    def __init__(self, evaluator: Evaluator, step: Step, inputs: dict[str, Value], result: Result) -> None:
        self.evaluator, self.step, self.inputs = evaluator, step, inputs
        self.random = np.random.default_rng(0)
        self.outputs = _floats(result.values)
        self.weights = {name: self.random.normal(size=value.layout) for name, value in self.outputs.items()}

    def comparison(self) -> GradCheck | None:
        ports = self.step.spec.inputs
        values = {name: v for name, v in _floats(self.inputs).items() if not ports[name.partition(".")[0]].static}
        if not (values and self.outputs):
            return None
        gradients: dict[str, Array] = {}
        findings: dict[str, list[str]] = {}
        failure: Error | None = None
        with contextlib.suppress(Error):  # which may be about only one of the inputs
            gradients = self._gradients(values)
        for name, value in values.items():
            try:
                gradient = gradients[name] if name in gradients else self._gradients({name: value})[name]
                finding = self._finding(name, value, gradient)
            except _MismatchError as error:
                finding, failure = "WRONG", failure or error
            except Error as error:
                finding = error.message.partition("; ")[0]
                failure = failure or (error if error.line and self.step.template else None)
            findings.setdefault(finding, []).append(name)
        text = "; ".join(f"{', '.join(names)}: {finding}" for finding, names in findings.items())
        return GradCheck(self.step.node, text, failure)

    def _gradients(self, values: Mapping[str, Value]) -> dict[str, Array]:
        trace, backward = Trace(self.evaluator, is_eager=True), Backward(self.evaluator)
        symbols = {name: trace.variables(value, INPUTS) for name, value in values.items()}
        outputs = _floats(_values(Tracer(trace, (), ()).call(self.step, self._with(symbols))))
        seeds = [(trace.var(value), self.weights[name]) for name, value in outputs.items() if name in self.weights]
        program = Program.of(trace.blocks[INPUTS].ops, (var for var, _ in seeds))
        given, wanted = [trace.known[var] for var in program.inputs], frozenset(program.inputs)
        _, record = Differentiable(program).run(self.evaluator, given, wanted, trace.known)
        for var, weights in seeds:
            backward.seed(var, weights, record.active)
        record.pull_back(backward)
        return {name: backward.result(trace.var(symbol)).array.astype(float) for name, symbol in symbols.items()}

    def _finding(self, name: str, value: Value, gradient: Array) -> str:
        """Along one direction, in which every number moves the way that its gradient says is uphill."""
        numbers = value.array.astype(float)
        if not all(np.isfinite(a).all() for a in (numbers, gradient, *(v.array for v in self.outputs.values()))):
            return "not finite at these values"
        signs = np.where(gradient, np.sign(gradient), self.random.choice([-1, 1], numbers.shape))
        direction = signs * self.random.uniform(0.5, 1, numbers.shape) * (np.abs(numbers).mean() or 1)
        coarsest = min((v.dtype for v in (value, *self.outputs.values())), key=lambda dtype: dtype.itemsize)
        tolerance, slopes = _TOLERANCES[coarsest.itemsize], list[tuple[float, float]]()
        size = math.hypot(*(np.linalg.norm(self.weights[key] * v.array) for key, v in self.outputs.items()))
        for step in _STEPS:
            above, below = (np.asarray(numbers + side * step * direction, value.dtype) for side in (1, -1))
            up, down = (self._change(name, value, moved) for moved in (above, below))
            found, expected = float(np.sum(gradient * (above.astype(float) - below))), up - down
            is_flat = step == _STEPS[0] and max(abs(found), abs(expected)) <= 8 * np.finfo(coarsest).eps * size
            if is_flat or (expected and math.isclose(found, expected, rel_tol=tolerance)):
                return "agrees"
            if found == 0 == expected and not slopes:  # there was a jump within the longer steps
                return "agrees"
            if expected and math.isclose(up, -down, rel_tol=0.2):  # no corner here
                slopes.append((found / step / 2, expected / step / 2))
            elif up == down == 0 and step == _STEPS[0]:
                slopes += [(found / step / 2, 0.0)] * 2
        for (_, first), (found, second) in itertools.pairwise(slopes):
            if math.isclose(first, second, rel_tol=tolerance):
                raise _MismatchError(
                    f"the gradient for input '{name}' is wrong: it gives a slope of {found:.5g} where finite "
                    f"differences give {second:.5g}; check any adjoint that you wrote by hand"
                )
        return "cannot be compared, as the node is not smooth at these values"

    def _change(self, name: str, value: Value, moved: Array) -> float:
        """Of the loss."""
        is_written = isinstance(form := value.form, Loose) and form.written
        inputs = self._with({name: Value(value.type, moved, written=() if is_written else None)})
        after = _floats(self.evaluator.compute(self.step, inputs, unique_key()).values)
        if any(key not in after or after[key].layout != weights.shape for key, weights in self.weights.items()):
            return math.nan
        changes = (self.weights[key] * (after[key].array.astype(float) - v.array) for key, v in self.outputs.items())
        return float(sum(map(np.sum, changes)))

    def _with(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {
            port: Value(value.type, {key: values.get(f"{port}.{key}", v) for key, v in value.attributes.items()})
            if value.type.is_bundle
            else values.get(port, value)
            for port, value in self.inputs.items()
        }


class _MismatchError(NodeError):
    pass


def _values(result: Result) -> dict[str, Value]:
    if result.error:
        raise result.error
    return result.values


def _floats(values: Mapping[str, Value]) -> dict[str, Value]:
    """Those that hold any, with attributes named as `geo.points`."""
    return {name: value for name, value in _named(values) if is_float(value) and all(value.layout)}


def _named(values: Mapping[str, Value]) -> Iterator[tuple[str, Value]]:
    for port, value in values.items():
        names = [f"{port}.{key}" for key in value.attributes] if value.type.is_bundle else [port]
        yield from zip(names, leaves(value), strict=True)
