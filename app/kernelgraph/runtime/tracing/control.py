"""A composite node's loops, failures and solves, as ops."""

from collections.abc import Callable, Sequence

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.passes.dead_code import remove_dead_code
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.types import BOOL
from kernelgraph.runtime.control import Control, Function, Values
from kernelgraph.runtime.operations import var_like
from kernelgraph.runtime.tracing.loops import ZERO, carries
from kernelgraph.runtime.tracing.symbols import Symbol, Trace
from kernelgraph.runtime.value import Value


class TracedControl(Control):
    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    def repeat(self, body: Callable[[Values], Values], state: Values, until: str) -> Values:
        trace, depth = self.trace, len(self.trace.blocks)
        with trace.block() as ops:
            index = trace.var(trace.variables(ZERO, depth))
            inner = {name: trace.variables(value, depth) for name, value in state.items()}
            following = body(inner)
            done = trace.var(following[until].converted(BOOL))
        carried, idle = carries(trace, inner, state, following), trace.var(state[until])
        targets = tuple(var for op in ops for var in op.outputs if any(var is carry.following for carry in carried))
        trace.add(ir.Loop(trace.node, targets, tuple(ops), index, carried, 0, LARGEST, done, idle=idle))
        return following

    def fail(self, numbers: Value, problems: Sequence[str]) -> None:
        self.trace.add(ir.Fail(self.trace.node, self.trace.var(numbers), tuple(problems)))

    def solve(self, solver: Callable[[Value], Values], b: Value, residual: Function) -> Values:
        trace, depth = self.trace, len(self.trace.blocks)
        if not trace.is_eager:  # no gradient is wanted
            return solver(b)
        with trace.block() as ops:
            given = trace.var(symbol := trace.variables(b, depth))
            results = solver(symbol)
        body = remove_dead_code(ops, map(trace.var, results.values()))
        others = tuple(var for var in body.inputs if var is not given)
        program = ir.Program((given, *others), body.ops, body.outputs)
        targets = tuple(map(var_like, results.values()))
        trace.add(ir.Solve(trace.node, targets, (trace.var(b), *others), program))
        x, *rest = (Symbol(trace, var) for var in targets)
        trace.add(op := ir.Solution(trace.node, var_like(x), x.var, trace.var(residual(x)), others, program))
        return dict(zip(results, [Symbol(trace, op.target), *rest], strict=True))

    def apply(self, x: Value) -> Value:
        node, result = self.trace.node, super().apply(x)
        self.trace.node, self.trace.about = node, ""
        return result
