"""Loop interchange: a launch such as `x, y = wp.tid()` over `image[y, x]` runs in the order of its arrays' memory."""

import statistics
from collections import defaultdict

from kernelgraph.compiler.kernel.analysis.access import accesses, threads_keep_apart, unchecked
from kernelgraph.compiler.kernel.ir import INT, Kernel, Op
from kernelgraph.compiler.kernel.rewriting import Rewriter


def interchange_loops(kernel: Kernel) -> tuple[Kernel, tuple[int, ...]]:
    """Also gives the axis of the launch that each of the new kernel's is, unless they are as they were."""
    order = _memory_order(kernel)
    if order == sorted(order) or not _is_independent(kernel):
        return kernel, ()
    return _Interchange(kernel, order).run(), tuple(order)


def _memory_order(kernel: Kernel) -> list[int]:
    """The launch's axes, by how far from an array's last axis their indices stand."""
    places, bits = defaultdict[int, list[int]](list), {1 << axis: axis for axis in range(kernel.rank)}
    for op in kernel.ops("load", "store", "update"):
        depends = [unchecked(index).depends for index in kernel.indices(op)]
        found = {bits[each]: len(depends) - place for place, each in enumerate(depends) if each in bits}
        for axis, place in found.items() if len(found) == kernel.rank else ():
            places[axis].append(place)
    return sorted(range(kernel.rank), key=lambda axis: -statistics.mean(places[axis] or [0]))


def _is_independent(kernel: Kernel) -> bool:
    """Whether the threads give the same result in any order."""
    parameters, calls = kernel.parameters, [op.data for op in kernel.ops("call")]
    if any(call.has_effects or any(parameters[k].is_written for k in call.arrays) for call in calls):
        return False
    return all(
        not parameters[k].is_reduction and threads_keep_apart(kernel, ops) for k, ops in accesses(kernel).items()
    )


class _Interchange(Rewriter):
    def __init__(self, kernel: Kernel, order: list[int]) -> None:
        super().__init__(kernel)
        self.order = order

    def visit_tid(self, op: Op) -> Op:
        return self.builder.source(op.kind, INT, self.order.index(op.data))

    visit_dim = visit_tid
