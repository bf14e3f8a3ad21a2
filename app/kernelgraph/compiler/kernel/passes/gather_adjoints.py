"""The adjoint of a stencil as a gather.

A backward thread adds to the gradients of the elements that it read. Here it instead works out again what each of its
neighbours adds to its own element, so that no two threads write to one place. What a thread adds elsewhere, as it does
where an index is clamped or wrapped, is left to a second kernel.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.analysis.access import accesses, unchecked
from kernelgraph.compiler.kernel.analysis.liveness import has_effect, live_ops
from kernelgraph.compiler.kernel.builder import Builder
from kernelgraph.compiler.kernel.formulas import every
from kernelgraph.compiler.kernel.ir import BOOL, INT, Access, Kernel, Op, apply, constant, select
from kernelgraph.compiler.kernel.primitives import PRIMITIVES
from kernelgraph.compiler.kernel.rewriting import Rewriter, simplify

Offset: TypeAlias = tuple[int, ...]

_MOST_WORK = 6  # times the scatter's, which is slower for each op


def gather_adjoints(kernel: Kernel, fresh: Mapping[int, int]) -> tuple[Kernel, Kernel | None, list[int]]:
    """`fresh` has the gradients of the launch's shape, each with the parameter which says that it holds nothing yet.

    Gives the kernel, the one for the rest if there is any, and the gradients that the first stores in full.
    """
    offsets = {
        array: found
        for array, ops in accesses(kernel).items()
        if array in fresh and not any(op.enclosing_loop() or op.kind != "update" for op in ops)
        if not any(array in call.data.arrays for call in kernel.ops("call"))
        if None not in (found := {op: _offset(kernel, op) for op in ops}).values()
    }
    centre = (0,) * kernel.rank
    groups = defaultdict[Offset, list[Op]](list, {centre: []})
    for op, offset in (pair for found in offsets.values() for pair in found.items()):
        groups[offset or centre].append(op)
    needs = [live_ops(kernel, ops) for ops in groups.values()]
    is_stateful = any(
        op.kind in ("record", "exchange") or (op.kind == "load" and kernel.parameters[op.data.array].is_written)
        for op in kernel.ops()
    )
    if is_stateful or kernel.ops("call") or sum(map(_work, needs)) > _MOST_WORK * _work(live_ops(kernel)):
        own = [found for found in offsets.values() if all(_is_own(kernel, op) for op in found)]
        groups = defaultdict(list, {centre: [op for found in own for op in found]})
    moved = {op: offset for offset, ops in groups.items() for op in ops}
    arrays = sorted({op.data.array for op in moved})
    if not moved:
        return kernel, None, []

    with Builder(kernel.parameters, kernel.rank) as builder:
        terms = defaultdict[tuple[int, int], list[Op]](list)
        for offset, ops in groups.items():
            others = [op for op in kernel.ops() if has_effect(op) and op not in moved and offset == centre]
            _Shifted(kernel, builder, live_ops(kernel, ops + others), offset, set(ops), terms).gather()
        indices = [builder.source("tid", INT, axis) for axis in range(kernel.rank)]
        for array in arrays:
            is_fresh = ir.cast(builder.source("argument", "uint8", (fresh[array], 0)), BOOL)
            with builder.when(~is_fresh):
                old = builder.load(array, indices)
            sums = [
                functools.reduce(operator.add, [*terms[array, k], select(is_fresh, 0, part)])
                for k, part in enumerate(old)
            ]
            builder.add("store", "", [*indices, *sums], Access(array, tuple(range(len(old)))))
    rest = simplify(_Rest(kernel, moved).run())
    return simplify(builder.kernel), rest if rest.ops("update") else None, arrays


def _work(ops: set[Op]) -> int:
    return sum(
        PRIMITIVES[op.kind].cost if op.kind in PRIMITIVES else 2
        for op in ops
        if op.type in ir.FLOATS or op.kind == "update"
    )


def _is_own(kernel: Kernel, op: Op) -> bool:
    return all(
        (index.kind, index.data) == ("tid", axis) for axis, index in enumerate(map(unchecked, kernel.indices(op)))
    )


def _offset(kernel: Kernel, op: Op) -> Offset | None:
    """From the thread to the element, away from the borders. A wrong guess costs only time."""
    guesses = [_guess(index, axis) for axis, index in enumerate(kernel.indices(op))]
    return None if None in guesses else tuple(guess or 0 for guess in guesses)


def _guess(index: Op, axis: int, depth: int = 0) -> int | None:
    base, offset = ir.split_constant(index)
    if base.kind == "tid" or depth > 8:
        return offset if (base.kind, base.data) == ("tid", axis) else None
    is_lap = base.kind in ("add", "sub") and any(arg.kind in ("size", "dim") for arg in base.args)
    if not (is_lap or base.kind in ("index", "min", "max", "mod", "select")):
        return None
    guesses = (_guess(arg, axis, depth + 1) for arg in base.args if arg.type == INT)
    return next((guess + offset for guess in guesses if guess is not None), None)


def _is_at(rewriter: Rewriter, op: Op, place: list[Op]) -> Op:
    indices = (rewriter[unchecked(index)] for index in rewriter.old.indices(op))
    return every([apply("eq", i, at) & (i >= 0) for i, at in zip(indices, place, strict=True)])


class _Shifted(Rewriter):
    """The thread that lies `offset` before this one."""

    def __init__(
        self,
        kernel: Kernel,
        builder: Builder,
        live: set[Op],
        offset: Offset,
        moved: set[Op],
        terms: dict[tuple[int, int], list[Op]],
    ) -> None:
        super().__init__(kernel, builder, live)
        self.offset, self.moved, self.terms = offset, moved, terms
        self.own = [builder.source("tid", INT, axis) for axis in range(kernel.rank)]
        self.found: list[tuple[Op, Op]] = []

    def gather(self) -> None:
        exists = constant(True, BOOL)
        for axis, (index, step) in enumerate(zip(self.own, self.offset, strict=True)):
            if step:
                exists &= index - step >= 0 if step > 0 else index - step < self.builder.source("dim", INT, axis)
        with self.builder.when(exists):
            self.block(self.old.root.body)
        for op, is_here in self.found:
            conditions, region = [], op.parent
            while region.args:
                conditions.append(self[region.args[0]])
                region = region.parent
            counts = every([exists, *reversed(conditions), is_here])
            for k, value in zip(op.data.components, self.old.values(op), strict=True):
                self.terms[op.data.array, k].append(select(counts, self[value], 0))

    def visit_tid(self, op: Op) -> Op:
        axis: int = op.data
        return self.own[axis] - self.offset[axis]

    def visit_update(self, op: Op) -> None:
        if op in self.moved:
            self.found.append((op, _is_at(self, op, self.own)))
        else:
            self.copy(op)


class _Rest(Rewriter):
    def __init__(self, kernel: Kernel, moved: dict[Op, Offset]) -> None:
        super().__init__(kernel, live=live_ops(kernel, moved))
        self.moved = moved

    def visit_update(self, op: Op) -> None:
        place = [self.builder.source("tid", INT, axis) + step for axis, step in enumerate(self.moved[op])]
        with self.builder.when(~_is_at(self, op, place)):
            self.copy(op)
