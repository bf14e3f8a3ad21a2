"""Speculation: a vector takes its indices to be in range, after one test for each stencil.

If a test fails, the vector's threads start again one by one, and it is they that count from the end or report the
fault. So an index keeps its own check once something has been done that cannot be done twice.
"""

from collections import defaultdict
from collections.abc import Container

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.analysis.uniformity import Strides
from kernelgraph.compiler.kernel.ir import INT, Kernel, Op, apply, constant
from kernelgraph.compiler.kernel.rewriting import Rewriter


def speculate(kernel: Kernel, strides: Strides, irreversible: Container[Op]) -> Kernel:
    groups = defaultdict[tuple[Op, Op, Op], list[Op]](list)
    for op in _before(kernel.root.body, irreversible):
        if op.kind == "index" and op.args[0].type == INT and strides[op] != 0 and strides[op.args[1]] == 0:
            groups[op.parent, ir.split_constant(op.args[0])[0], op.args[1]].append(op)
    return _Speculation(kernel, list(groups.values())).run() if groups else kernel


def _before(ops: list[Op], irreversible: Container[Op]) -> list[Op]:
    found = []
    for op in ir.walk(ops):
        if op in irreversible or (op.kind == "loop" and any(inner in irreversible for inner in ir.walk(op.body))):
            break
        found.append(op)
    return found


class _Speculation(Rewriter):
    def __init__(self, kernel: Kernel, groups: list[list[Op]]) -> None:
        super().__init__(kernel)
        self.groups = {op: group for group in groups for op in group}

    def visit_index(self, op: Op) -> Op | None:
        if not (group := self.groups.get(op)):
            return self.copy(op)
        index, size = self.new(op.args)
        if next(member for member in group if member in self.live) is op:
            offsets = [ir.split_constant(member.args[0])[1] for member in group]
            lowest = self[ir.split_constant(op.args[0])[0]] + min(offsets)
            room = apply("max", size - (max(offsets) - min(offsets)), constant(0, INT))
            self.builder.add("guard", "", [lowest, room])
        return index
