"""Running a traced program forwards so that it can be run backwards."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import kernelgraph.runtime.gradients.rules  # noqa: F401  (which teaches the executor to run adjoints)
from kernelgraph.compiler.graph.ir import Guard, Program, Var
from kernelgraph.compiler.graph.passes.autodiff import differentiate
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.executor import Executor
from kernelgraph.runtime.gradients.backward import Backward
from kernelgraph.runtime.lowering import lower
from kernelgraph.runtime.operations import Variables
from kernelgraph.runtime.value import Value


class Record(NamedTuple):
    """Of one run."""

    adjoint: Executor
    residuals: Variables
    active: set[Var]  # the variables that have a gradient

    def pull_back(self, backward: Backward) -> None:
        """Moves the gradients of the program's outputs to its inputs."""
        self.adjoint.values |= self.residuals
        try:
            with np.errstate(all="ignore"):
                backward.stream.deferring(lambda: self.adjoint.execute(backward), backward.announce)
        finally:
            self.adjoint.forget()
            backward.announce(None)


class Differentiable:
    """A program, differentiated for each set of wanted inputs that it meets."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._versions: dict[frozenset[Var], tuple[Executor, Executor, set[Var]]] = {}

    def forget(self) -> None:
        for executor, _, _ in self._versions.values():
            executor.forget()

    def run(
        self, engine: Engine, given: Sequence[Value], wanted: frozenset[Var], known: Mapping[Var, Value] = {}
    ) -> tuple[Variables, Record]:
        """`known` has what was computed while the program was traced, which is not computed again."""
        if wanted not in self._versions:
            forward, backward, active = differentiate(self.program, wanted)
            self._versions[wanted] = Executor(*lower(forward, engine)), Executor(backward, {}), active
        executor, adjoint, active = self._versions[wanted]
        program = executor.program
        if known and any(var in known for op in program.ops for var in op.outputs):
            rest = (op for op in program.ops if not (op.outputs and known.keys() >= {*op.outputs}))
            values = {**known, **dict(zip(program.inputs, given, strict=True))}
            program = Program.of((op for op in rest if not isinstance(op, Guard)), program.outputs)
            executor, given = Executor(program, executor.builds), [values[var] for var in program.inputs]
        outputs = dict(zip(program.outputs, executor.run(engine, given), strict=True))
        return outputs, Record(adjoint, {var: outputs[var] for var in adjoint.program.inputs}, active)
