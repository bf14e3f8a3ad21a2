"""Stores to `y[3 * i]`, `y[3 * i + 1]` and `y[3 * i + 2]` become one, which a vector makes without a scatter."""

from collections import defaultdict
from collections.abc import Container, Iterator

from kernelgraph.compiler.kernel.analysis.access import accesses
from kernelgraph.compiler.kernel.analysis.uniformity import Strides
from kernelgraph.compiler.kernel.ir import WIDEST_STRIDE, Kernel, Op, split_constant
from kernelgraph.compiler.kernel.rewriting import Rewriter


def combine_stores(kernel: Kernel, strides: Strides, shared: Container[int]) -> Kernel:
    """The result is only for vectors, since a store may then have the components of several elements."""
    written = (ops for k, ops in accesses(kernel).items() if not (k in shared or kernel.parameters[k].is_reduction))
    groups = [group for ops in written for group in _groups(kernel, ops, strides)]
    return _Combining(kernel, groups).run() if groups else kernel


def _place(kernel: Kernel, op: Op) -> tuple[tuple[Op, ...], list[int]]:
    """Its indices without the last one's constant term, and the numbers from there that it uses."""
    *outer, last = kernel.indices(op)
    (base, offset), count = split_constant(last), kernel.parameters[op.data.array].count
    return (*outer, base), [offset * count + k for k in op.data.components]


def _groups(kernel: Kernel, ops: list[Op], strides: Strides) -> Iterator[list[Op]]:
    """Of one array's accesses. Each fills all that lies between one lane's place and the next's."""
    alike, count = defaultdict[object, list[Op]](list), kernel.parameters[ops[0].data.array].count
    for op in (op for op in ops if op.kind in ("store", "update")):
        alike[op.parent, op.data.operation, _place(kernel, op)[0]].append(op)
    for group in (group for group in alike.values() if group[1:]):
        *outer, base = indices = _place(kernel, group[0])[0]
        numbers, step = sorted(k for op in group for k in _place(kernel, op)[1]), (strides[base] or 0) * count
        is_run = step <= WIDEST_STRIDE and numbers == list(range(numbers[0], numbers[0] + step))
        pending, is_apart = set[int](), True
        for op in ops[ops.index(group[0]) : ops.index(group[-1])]:  # the stores must be free to wait for the last
            own, used = _place(kernel, op)
            is_apart &= op in group or (op.kind == "load" and own == indices and pending.isdisjoint(used))
            pending.update(used if op in group else ())
        if is_run and is_apart and not numbers[0] % count and all(strides[index] == 0 for index in outer):
            yield group


class _Combining(Rewriter):
    def __init__(self, kernel: Kernel, groups: list[list[Op]]) -> None:
        super().__init__(kernel)
        self.groups = {op: group for group in groups for op in group}

    def visit_store(self, op: Op) -> None:
        if not (group := self.groups.get(op)):
            self.copy(op)
        elif op is group[-1]:
            kernel = self.old
            values = {k: v for one in group for k, v in zip(_place(kernel, one)[1], kernel.values(one), strict=True)}
            first = min(group, key=lambda one: min(_place(kernel, one)[1]))
            operands = self.new([*kernel.indices(first), *(values[k] for k in sorted(values))])
            self.builder.add(op.kind, "", operands, op.data._replace(components=tuple(range(len(values)))))

    visit_update = visit_store
