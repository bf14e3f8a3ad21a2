"""Loop interchange: a launch such as `x, y = wp.tid()` over `image[y, x]` runs in the order of its arrays' memory."""

from collections import Counter
from collections.abc import Container

from kernelgraph.compiler.kernel.analysis.access import accesses, calls_commute, threads_keep_apart, unchecked
from kernelgraph.compiler.kernel.analysis.affine import likely_steps
from kernelgraph.compiler.kernel.ir import INT, Kernel, Op
from kernelgraph.compiler.kernel.rewriting import Rewriter


def interchange_loops(kernel: Kernel, long: Container[int]) -> tuple[Kernel, tuple[int, ...]]:
    """Also gives the launch's axis for each of the new kernel's, unless they are as they were."""
    order = _memory_order(kernel)
    if order != sorted(order):
        order.sort(key=next((axis for axis in order if axis in long), order[0]).__ne__)  # the cores share the first
    return (kernel, ()) if order == sorted(order) else (_Interchange(kernel, order).run(), tuple(order))


def _memory_order(kernel: Kernel) -> list[int]:
    """The launch's axes, by how far a step along each is likely to move in memory."""
    votes, bits = Counter[int](), {1 << axis: axis for axis in range(kernel.rank)}
    for op in kernel.ops("load", "store", "update"):
        steps: dict[int, tuple[int, int]] = {}
        for place, index in enumerate(map(unchecked, reversed(kernel.indices(op)))):
            own = {bits[index.depends]: 1} if index.depends in bits else likely_steps(index)
            steps |= {axis: (place, step) for axis, step in own.items()}
        for axis, step in steps.items() if len(steps) == kernel.rank else ():
            votes[axis] += sum(other < step for other in steps.values())
    return sorted(range(kernel.rank), key=lambda axis: -votes[axis])


def is_independent(kernel: Kernel) -> bool:
    """Whether the threads give the same result in any order."""
    apart = (threads_keep_apart(kernel, ops) for ops in accesses(kernel).values())
    return calls_commute(kernel) and all(apart) and not any(each.is_reduction for each in kernel.parameters)


class _Interchange(Rewriter):
    def __init__(self, kernel: Kernel, order: list[int]) -> None:
        super().__init__(kernel)
        self.order = order

    def visit_tid(self, op: Op) -> Op:
        return self.builder.source(op.kind, INT, self.order.index(op.data))

    visit_dim = visit_tid
