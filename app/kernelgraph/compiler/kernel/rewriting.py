"""Copying a kernel through a builder, which is how every pass works. Dead code is left behind."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelgraph.compiler.kernel.analysis.liveness import live_ops
from kernelgraph.compiler.kernel.builder import Builder
from kernelgraph.compiler.kernel.ir import NUMBERS, Kernel, Op
from kernelgraph.compiler.kernel.primitives import PRIMITIVES


class Rewriter:
    """A pass has a method `visit_KIND` for each kind of op that it changes. That gives the op's new value."""

    def __init__(self, kernel: Kernel, builder: Builder | None = None, live: set[Op] | None = None) -> None:
        self.old, self.builder = kernel, builder or Builder(kernel.parameters, kernel.rank)
        self.live = live_ops(kernel) if live is None else live
        self.values: dict[Op, Op] = {}

    def run(self) -> Kernel:
        with self.builder:
            self.block(self.old.root.body)
            return replace(self.builder.kernel, results=tuple(self.finish()))

    def finish(self) -> Iterable[Op]:
        return self.new(self.old.results)

    def __getitem__(self, old: Op) -> Op:
        """One from a region that never runs may be anything."""
        return self.values.get(old) or undefined(self.builder, old.type)

    def new(self, ops: Iterable[Op]) -> list[Op]:
        return [self[op] for op in ops]

    def block(self, ops: Iterable[Op]) -> None:
        for op in ops:
            if op in self.live:
                self.builder.line = op.line
                if value := getattr(self, f"visit_{op.kind}", self.copy)(op):
                    self.values[op] = value

    def copy(self, op: Op) -> Op | None:
        builder, args = self.builder, self.new(op.args)
        if op.kind == "pow" and args[1].is_constant and not op.args[1].is_constant:  # which would round otherwise
            args[1] = builder.add("passed", op.type, args[1:])
        if op.kind in PRIMITIVES:
            return builder.pure(op.kind, op.type, tuple(args))
        if op.kind in ("constant", "argument", "size", "dim", "tid", "anchor", "undefined"):
            return builder.source(op.kind, op.type, op.data)
        if op.kind == "index":
            return builder.index(args[0], args[1], op.data)
        if op.kind == "check":
            builder.check(args[0], op.data.site)
            return None
        is_read = op.kind == "load" and not builder.kernel.parameters[op.data.array].is_written
        make = builder.shared if is_read else builder.add
        new = make(op.kind, op.type, args, op.data, [result.type for result in op.results])
        self.values.update(zip(op.results, new.results, strict=True))
        return new

    def visit_when(self, op: Op) -> None:
        if (condition := self.builder.resolve(self[op.args[0]])).data is not False:
            with self.builder.when(condition):
                self.block(op.body)

    def visit_loop(self, op: Op) -> None:
        kept = self.changing(op)

        def body(carried: list[Op]) -> tuple[Op, list[Op]]:
            self.enter(op, kept, carried)
            self.block(op.body)
            return self[op.data.again], [self[op.data.nexts[k]] for k in kept]

        results = self.builder.loop([self[op.args[k]] for k in kept], body)
        self.values.update(zip((op.results[k] for k in kept), results, strict=True))

    def changing(self, loop: Op) -> list[int]:
        """The positions of the live values that a loop changes. The others keep their first values."""
        for first, own, following, result in zip(loop.args, *loop.data[:2], loop.results, strict=True):
            if following is own and own in self.live:
                self.values[own] = self.values[result] = self[first]
        return [k for k, own in enumerate(loop.data.carried) if own in self.live and loop.data.nexts[k] is not own]

    def enter(self, loop: Op, kept: Sequence[int], carried: Sequence[Op]) -> None:
        self.values.update(zip((loop.data.carried[k] for k in kept), carried, strict=False))


def undefined(builder: Builder, type: str) -> Op:
    return builder.constant(0, type) if type in NUMBERS else builder.source("undefined", type)


def simplify(kernel: Kernel) -> Kernel:
    """Folding a loop's constant can show that another of its values never changes, so this goes on until none does."""
    while True:
        kernel = Rewriter(kernel).run()
        loops = (loop.data for loop in kernel.ops("loop"))
        if not any(own is following for loop in loops for own, following in zip(*loop[:2], strict=True)):
            return kernel
