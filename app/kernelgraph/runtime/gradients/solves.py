"""Implicit differentiation of a linear solve: its adjoint is one more solve, so no iteration is stored."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from kernelgraph.compiler.graph.ir import Adjoint, Program, Solution, Solve
from kernelgraph.compiler.graph.passes.fuse import Fuser
from kernelgraph.model.errors import NodeError
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.executor import Executor
from kernelgraph.runtime.gradients.backward import Backward, no_gradient
from kernelgraph.runtime.lowering import lower
from kernelgraph.runtime.operations import Context, Variables, perform
from kernelgraph.runtime.value import Value

_executors = WeakKeyDictionary[Program, Executor]()


def _run(program: Program, engine: Engine, given: Sequence[Value]) -> list[Value]:
    if program not in _executors:
        _executors[program] = Executor(*lower(program, engine, Fuser()))
    try:
        return _executors[program].run(engine, given)
    finally:
        _executors[program].forget()


@perform.register
def _solve(op: Solve, values: Variables, context: Context) -> None:
    assert isinstance(context, Engine)
    values.update(zip(op.targets, _run(op.program, context, [values[var] for var in op.arguments]), strict=True))


def pull_back(op: Adjoint, values: Variables, backward: Backward) -> None:
    solution = op.forward
    assert isinstance(solution, Solution)
    given = [backward.result(solution.target), *(values[var] for var in solution.arguments)]
    try:
        backward.seed(solution.residual, _run(solution.program, backward.engine, given)[0], op.wanted)
    except NodeError as error:
        raise no_gradient(f"in the solve for it, {error.message}") from None
