"""What a composite node can do between its launches: repeat them, fail on their results, and solve a system."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TypeAlias

from kernelgraph.model.errors import NodeError
from kernelgraph.runtime.value import Value

Values: TypeAlias = dict[str, Value]
Function: TypeAlias = Callable[[Value], Value]

# Evaluates the operator of the node that is running: see `plan.Operator`.
OPERATOR = ContextVar[Function]("OPERATOR")


class Control:
    """For the interpreter. Tracing has a subclass, which adds ops."""

    def repeat(self, body: Callable[[Values], Values], state: Values, until: str) -> Values:
        """Steps the state while the bool called `until` is false. Once that is true, a step must change no result."""
        while not state[until].array:
            state = body(state)
        return state

    def fail(self, numbers: Value, problems: Sequence[str]) -> None:
        """See `ir.Fail`. Unlike an assertion, it works in unchecked runs too."""
        raise_first(numbers, problems)

    def solve(self, solver: Callable[[Value], Values], b: Value, residual: Function) -> Values:
        """`solver(b)`, whose first result is the x for which `residual(x)`, that is b - A x, is zero.

        A must be symmetric. A gradient then takes one more call of `solver`, and the adjoint of `residual`.
        """
        return solver(b)

    def apply(self, x: Value) -> Value:
        """What the node's operator gives for x."""
        return OPERATOR.get()(x)


class Rehearsal(Control):
    """For building a node's kernels when none is launched, so that there are no results to test."""

    def repeat(self, body: Callable[[Values], Values], state: Values, until: str) -> Values:
        return body(state)

    def fail(self, numbers: Value, problems: Sequence[str]) -> None:
        pass

    def apply(self, x: Value) -> Value:
        return x


def raise_first(numbers: Value, problems: Sequence[str]) -> None:
    for number, problem in zip(numbers.array.tolist(), problems, strict=True):
        if not number < 0:
            raise NodeError(problem.replace("{}", f"{number:.{10 if number.is_integer() else 3}g}"))
