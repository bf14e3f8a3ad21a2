"""Loop-invariant code motion for checks, which Clang may not move, and which keep it from moving the loads after them.

That changes which of two faults comes first, so it is only for an interior.
"""

from kernelgraph.compiler.kernel.analysis.loops import counter
from kernelgraph.compiler.kernel.ir import Kernel, Op
from kernelgraph.compiler.kernel.primitives import PRIMITIVES
from kernelgraph.compiler.kernel.rewriting import Rewriter


def hoist_invariants(kernel: Kernel) -> Kernel:
    found = {loop: ops for loop in kernel.ops("loop") if (ops := _invariants(kernel, loop))}
    return _Hoisting(kernel, found).run() if found else kernel


def _invariants(kernel: Kernel, loop: Op) -> list[Op]:
    """Of the ops that every iteration runs. None unless an index is among them."""
    found: dict[Op, None] = {}
    bodies = (op.body for op in loop.body if op.kind == "when" and op.args[0] is loop.data.again)
    for op in next(bodies, []) if counter(loop) else ():
        is_read = op.kind == "load" and not kernel.parameters[op.data.array].is_written
        if (is_read or op.kind in (*PRIMITIVES, "index")) and all(a in found or not a.is_in(loop) for a in op.args):
            found |= dict.fromkeys([op, *op.results])
    return [op for op in found if op.kind != "result"] if any(op.kind == "index" for op in found) else []


class _Hoisting(Rewriter):
    def __init__(self, kernel: Kernel, invariants: dict[Op, list[Op]]) -> None:
        super().__init__(kernel)
        self.invariants = invariants

    def visit_loop(self, op: Op) -> None:
        if (ops := self.invariants.get(op)) and (own := counter(op)):
            lower, upper = (self[op.args[own.position]], self[own.limit])[:: 1 if own.step > 0 else -1]
            with self.builder.when(lower < upper if own.slack else lower <= upper):
                self.block(ops)
            self.live = self.live.difference(ops)
        super().visit_loop(op)
