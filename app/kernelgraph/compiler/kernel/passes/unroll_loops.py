"""Unrolling the short loops whose counts are constant, such as `range(-R, R + 1)`, which Warp leaves as they are."""

from kernelgraph.compiler.kernel.analysis.loops import counter
from kernelgraph.compiler.kernel.ir import FLOATS, Kernel, Op, walk
from kernelgraph.compiler.kernel.rewriting import Rewriter, simplify

_MOST_ITERATIONS, _MOST_OPS = 16, 600  # of a loop, and in all that is unrolled


def unroll_loops(kernel: Kernel) -> Kernel:
    """Inner loops go first."""
    room = _MOST_OPS
    while True:
        chosen = {}
        for loop in kernel.ops("loop"):
            body = list(walk(loop.body))
            if (count := _count(loop)) and count * len(body) <= room and not any(_stays(kernel, op) for op in body):
                chosen[loop], room = count, room - (count - 1) * len(body)
        if not chosen:
            return kernel
        kernel = simplify(_Unrolling(kernel, chosen).run())


def _stays(kernel: Kernel, op: Op) -> bool:
    """Whether it keeps its loop. Checks count towards a loop's length, and must not decide how a sum rounds."""
    array = kernel.parameters[op.data.array] if op.kind == "update" else None
    return op.kind == "loop" or bool(array and array.is_reduction and array.type in FLOATS)


def _count(loop: Op) -> int | None:
    if not ((own := counter(loop)) and own.limit.is_constant and loop.args[own.position].is_constant):
        return None
    count = (own.limit.data + own.slack - loop.args[own.position].data) // own.step + 1
    return count if 0 < count <= _MOST_ITERATIONS else None


class _Unrolling(Rewriter):
    def __init__(self, kernel: Kernel, counts: dict[Op, int]) -> None:
        super().__init__(kernel)
        self.counts = counts

    def visit_loop(self, op: Op) -> None:
        if op not in self.counts:
            return super().visit_loop(op)
        values = self.new(op.args)
        for _ in range(self.counts[op] + 1):  # the last only finds that the loop has ended
            self.values.update(zip(op.data.carried, values, strict=True))
            self.block(op.body)
            values = self.new(op.data.nexts)
        self.values.update(zip(op.results, values, strict=True))
