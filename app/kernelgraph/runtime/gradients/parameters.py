"""Reading and setting a value that is to be fitted."""

from kernelgraph.model import fitting
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.generics import Loose
from kernelgraph.model.specs import PARAMETER
from kernelgraph.model.values import Array
from kernelgraph.runtime.evaluation import Evaluation
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.keyed import Keyed
from kernelgraph.runtime.value import Value, unique_key


class Parameter:
    def __init__(self, evaluator: Evaluator, name: str) -> None:
        if not isinstance(name, str):
            raise InputError(f'give each value to fit by its name, as in wrt=["slope"], not as {type(name).__name__}')
        self.evaluator, self.name = evaluator, name
        self.node, self.port = fitting.address(evaluator.plan.wiring, name)
        self.address = f"{self.node}.{self.port}"
        evaluator.port(self.address)  # which raises if it cannot be set
        self._is_parameter = (evaluator.plan.steps[self.node].spec.type, self.port) == (PARAMETER, "value")
        self._first: Value | None = None
        form = (held := self.held()).form
        self._keyed = held if isinstance(held, Keyed) else None
        # Plain numbers take the precision of what they meet, so they have to stay plain.
        self._is_plain = isinstance(form, Loose) and form.written and not self._is_parameter

    def held(self) -> Value:
        try:
            return self.evaluator.inputs.unlinked(self.evaluator.plan.steps[self.node], self.port)
        except Error as error:
            raise error.at(self.node, self.evaluator.plan.graph.label) from None

    def read(self) -> Array:
        value = self._initialised() if self._is_parameter else self.held()
        if value.type.is_bundle:
            problem = "is a bundle; give the array an input node of its own, and add it with Set Attribute"
        elif value.array.dtype.kind != "f" and not (self._is_plain and value.array.dtype.kind == "i"):
            problem = f"is {value.type if value.type.name != 'any' else value.array.dtype}; choose floats or doubles"
        elif not value.array.size:
            problem = "is empty; give it a value to start from"
        else:
            return value.array
        raise InputError(f"'{self.name}' cannot be fitted, because it {problem}", file=self.evaluator.plan.graph.label)

    def give(self, array: Array | Value) -> None:
        """Only the first is checked, which settles the type. The others must be of its size, and may be on a GPU."""
        if isinstance(array, Value):
            assert self._first
            value = array.viewed(self._first.type, self._first.layout)
            self.evaluator.inputs.put(self.evaluator.plan.steps[self.node], self.port, value)
        elif self._keyed and array.shape == self._keyed.shape:
            self.evaluator.inputs.put(self.evaluator.plan.steps[self.node], self.port, self._keyed.with_values(array))
        elif like := self._first:
            value = Value(like.type, array.astype(like.dtype), unique_key(), () if self._is_plain else None)
            self.evaluator.inputs.put(self.evaluator.plan.steps[self.node], self.port, value)
        else:
            self.evaluator.set(self.address, array.tolist() if self._is_plain else array)
            self._first = self.held()

    def takes(self, dtype: object) -> bool:
        """Whether a Value of such numbers can be given as it is."""
        return bool(self._first and self._first.dtype == dtype and not self._is_plain)

    def _initialised(self) -> Value:
        plan = self.evaluator.plan
        around = [plan.steps[name] for name in plan.wiring.upstream([self.node.partition(".")[0]])]
        nodes = {part.node for step in around for part in (step, *step.inside())}
        evaluation = Evaluation(self.evaluator, nodes, {}, strict=False)
        evaluation.want([self.node])
        evaluation.run(plan.outermost.values())
        if (result := evaluation.results.get(self.node)) and "result" in result.values:
            return result.values["result"]
        errors = (result.error for result in evaluation.results.values() if result.error)
        raise next(errors, InputError("it does not run, so it cannot be fitted", node=self.node, file=plan.graph.label))
