"""Privatisation of reductions: an update of one fixed element goes to a partial sum that belongs to its column.

Vectors of any width then add the same numbers in the same order as single threads do.
"""

from collections.abc import Iterable
from dataclasses import replace

from kernelgraph.compiler.kernel.analysis.access import unchecked
from kernelgraph.compiler.kernel.analysis.liveness import live_ops
from kernelgraph.compiler.kernel.ir import HALF, INT, Kernel, Op, Slot, select
from kernelgraph.compiler.kernel.rewriting import Rewriter

_MOST_NUMBERS = 128


def privatize(kernel: Kernel) -> tuple[Kernel, Kernel | None]:
    """Also gives the code that adds the partial sums to their elements, at the end of a chunk."""
    slots, numbers = dict[Op, Slot](), 0
    for op in kernel.ops("update"):
        array, indices = kernel.parameters[op.data.array], kernel.indices(op)
        is_fixed = all(not unchecked(index).depends and unchecked(index).type == INT for index in indices)
        if array.is_reduction and is_fixed and array.type != HALF and numbers < _MOST_NUMBERS:
            slots[op] = Slot(len(slots), op.data.operation, array.type)
            numbers += len(op.data.components)
    others = [op.data.array for op in kernel.ops("update") if op not in slots and op.enclosing_loop()]
    others += [array for op in kernel.ops("call") for array in op.data.arrays]
    if not any(kernel.parameters[array].is_reduction for array in others):  # so the length of a log is known
        kernel = replace(kernel, parameters=tuple(replace(p, is_logged=p.is_reduction) for p in kernel.parameters))
    return (_Reductions(kernel, slots).run(), _Totals(kernel, slots).run()) if slots else (kernel, None)


class _Reductions(Rewriter):
    def __init__(self, kernel: Kernel, slots: dict[Op, Slot]) -> None:
        super().__init__(kernel)
        self.slots = slots

    def visit_update(self, op: Op) -> None:
        if op in self.slots:
            self.builder.add("reduce", "", self.new(self.old.values(op)), self.slots[op])
        else:
            self.copy(op)


class _Totals(Rewriter):
    def __init__(self, kernel: Kernel, slots: dict[Op, Slot]) -> None:
        super().__init__(kernel, live=live_ops(kernel, (unchecked(i) for op in slots for i in kernel.indices(op))))
        self.slots = slots

    def finish(self) -> Iterable[Op]:
        builder = self.builder
        for op, slot in self.slots.items():
            indices, is_inside = [], builder.constant(True, "bool")  # an update that never ran may be out of range
            for axis, old in enumerate(self.old.indices(op)):
                index, size = self[unchecked(old)], builder.source("size", INT, (op.data.array, axis))
                indices.append(select(index < 0, index + size, index))
                is_inside &= (indices[-1] >= 0) & (indices[-1] < size)
            with builder.when(is_inside):
                totals = builder.add("total", "", data=slot, types=[slot.type] * len(op.data.components)).results
                builder.add("update", "", [*indices, *totals], op.data)
        return ()
