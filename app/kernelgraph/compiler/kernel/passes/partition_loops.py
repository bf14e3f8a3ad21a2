"""Loop partitioning: a copy of the kernel for the interior of a row, and the columns at which that is right.

In the interior no neighbour's index is clamped, wrapped, tested or checked. Each simplification rests on an
assumption that is linear in the column, and the launcher solves those once for each row.
"""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.analysis.liveness import has_effect
from kernelgraph.compiler.kernel.analysis.loops import counter
from kernelgraph.compiler.kernel.ir import BITS, BOOL, INT, LONG, Kernel, Op, apply, cast, constant, select
from kernelgraph.compiler.kernel.rewriting import Rewriter, simplify

_BORDER = 8  # a constant up to this is taken for the width of a border, and a larger one for a size
_SHORTEST_ROW = 32  # of a flat launch that is cut into rows of a constant width
_FAR = 2**40


class Span(NamedTuple):
    """A value is from `slope * column + low` to `slope * column + high`, unless it has overflowed."""

    slope: int
    low: Op
    high: Op

    def __neg__(self) -> "Span":
        return self.times(-1)

    def plus(self, other: "Span") -> "Span":
        return Span(self.slope + other.slope, self.low + other.low, self.high + other.high)

    def times(self, factor: int) -> "Span":
        low, high = (self.low * factor, self.high * factor)[:: 1 if factor >= 0 else -1]
        return Span(self.slope * factor, low, high)


def partition(kernel: Kernel) -> Kernel:
    """Its results are the interior's first column, its end, and whether anything happens in it."""
    return simplify(_Partition(kernel).run())


class _Partition(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.for_indices = _computing_indices(kernel)
        self.assumptions: dict[tuple[int, Op, Op], int] = {}  # the least constant term, by slope, rest and condition
        self.counters: dict[Op, tuple[Op, Span]] = {}  # each with the loop's test, as the old kernel has it
        self.widths: set[Op] = set()
        self.busy: dict[Op, None] = {}  # the conditions under which a row has effects
        self._spans: dict[tuple[Op, Op], Span | None] = {}

    def finish(self) -> Iterable[Op]:
        limits: dict[tuple[int, Op], Op] = {}  # by the slope's sign and the condition
        # Those that are the same for every row come first, so that Clang hoists them.
        for (slope, base, condition), offset in sorted(self.assumptions.items(), key=lambda item: item[0][1].depends):
            rest, key = base + offset, ((slope > 0) - (slope < 0), condition)
            limit = apply("floordiv", rest, abs(slope)) if slope else rest
            limits[key] = apply("min", limits[key], limit) if key in limits else limit
        low, high = constant(0, LONG), constant(_FAR, LONG)
        for (sign, condition), limit in sorted(limits.items(), key=lambda item: item[0][1].depends | item[1].depends):
            if sign > 0:
                low = apply("max", low, select(condition, -limit, 0))
            elif sign < 0:
                high = apply("min", high, select(condition, limit + 1, _FAR))
            else:
                high = select(condition & (limit < 0), 0, high)
        return low, high, functools.reduce(operator.or_, self.busy, constant(False, BOOL))

    def row_condition(self, ignoring: int = 0) -> Op:
        """As much of what leads here as is the same all along a row, but for what depends on `ignoring`."""
        known, is_invariant = self.builder.known, self.builder.kernel.is_invariant
        self.builder.known = {}
        simplest = (op for op, holds in known.items() if op.kind not in ("not", "and" if holds else "or"))
        parts = [op if known[op] else ~op for op in simplest if is_invariant(op) and not op.depends & ignoring]
        condition = functools.reduce(operator.and_, parts, constant(True, BOOL))
        self.builder.known = known
        return condition

    def assume(self, span: Span, least: int = 0) -> None:
        base, offset = ir.split_constant(span.low)
        # What holds for the rows that reach it is taken to hold for the others, if it is the same for all.
        key = span.slope, base, self.row_condition(ignoring=0 if base.depends else -1)
        self.assumptions[key] = min(self.assumptions.get(key, _FAR), offset - least)

    def span(self, value: Op, depth: int = 0) -> Span | None:
        if (key := (value, self.builder.region)) not in self._spans:
            self._spans[key] = self._span(value, depth + 1) if value.type == INT and depth < 32 else None
        return self._spans[key]

    def _span(self, value: Op, depth: int) -> Span | None:
        if self.builder.kernel.is_invariant(value):
            base, offset = ir.split_constant(value)  # a thread's index is too small to overflow with it
            wide = cast(base, LONG) + offset if base.kind == "tid" else cast(value, LONG)
            return Span(0, wide, wide)
        if value.kind == "tid":
            return Span(1, constant(0, LONG), constant(0, LONG))
        if value in self.counters:
            test, span = self.counters[value]
            return span if test in self.values and self.builder.resolve(self[test]).data is True else None
        if value.kind not in ("add", "sub", "mul") or not (a := self.span(value.args[0], depth)):
            return None
        if value.kind == "mul":
            factor = value.args[1]
            return a.times(factor.data) if factor.is_constant and abs(factor.data * (a.slope or 1)) < 2**12 else None
        b = self.span(value.args[1], depth)
        return b and a.plus(b if value.kind == "add" else -b)

    def exact(self, span: Span) -> Span:
        """Assumes that it has not overflowed."""
        if not span.slope and span.low is span.high:  # it is the value itself
            return span
        self.assume(span, -(2**31) + _BORDER)
        self.assume(-span, -(2**31) + _BORDER)
        return span

    def copy(self, op: Op) -> Op | None:
        if has_effect(op):
            self.busy[self.row_condition()] = None
        return super().copy(op)

    def enter(self, loop: Op, kept: Iterable[int], carried: Iterable[Op]) -> None:
        super().enter(loop, list(kept), list(carried))
        if (found := counter(loop)) and abs(found.step) <= _BORDER:
            first, limit = self.span(self[loop.args[found.position]]), self.span(self[found.limit])
            if first and limit and first.slope == limit.slope:
                lowest, highest = (self.exact(first), self.exact(limit))[:: 1 if found.step > 0 else -1]
                slack = (0, found.slack) if found.step > 0 else (found.slack, 0)
                span = Span(first.slope, lowest.low + slack[0], highest.high + slack[1])
                self.counters[self[loop.data.carried[found.position]]] = loop.data.again, span

    def visit_check(self, op: Op) -> None:
        condition = self.builder.resolve(self[op.args[0]])
        if condition.is_constant or not self.builder.kernel.is_invariant(condition):
            self.copy(op)
        else:
            self.assume(Span(0, *[select(condition, constant(0, LONG), -1)] * 2))

    def visit_index(self, op: Op) -> Op | None:
        index, size = map(self.builder.resolve, self.new(op.args))
        span, limit = self.span(index), self.span(size)
        if not (span and limit and self.builder.kernel.is_invariant(size)):
            return self.copy(op)
        end, offset = ir.split_constant(span.high)
        if not span.slope and end is limit.low and offset < 0 and (span.low >= 0).data is True:
            return index  # a loop over the array's own length
        if not span.slope and span.low is not span.high and not self._is_sure_to_run():
            return self.copy(op)
        if span.slope and op.data.wraps and (is_negative := _counts_from_end(index, size, span)):
            lap = select(is_negative, size, 0)
            index, span = index + lap, span.plus(Span(0, cast(lap, LONG), cast(lap, LONG)))
        self.assume(limit.plus(-span), 1)
        if (index < 0).data is False and not span.slope:
            return index
        if span.slope or not op.data.wraps or (span.low.is_constant and span.low.data >= 0):
            self.assume(span)
            return index
        self.assume(span.plus(limit))
        return select(index < 0, index + size, index)

    def _is_sure_to_run(self) -> bool:
        """A condition on a loop's counter may be what keeps an index in range."""
        tests = {
            part for test, _ in self.counters.values() if test in self.values for part, _ in ir.conjuncts(self[test])
        }
        return all(op in tests or self.builder.kernel.is_invariant(op) for op in self.builder.known)

    def sides(self, op: Op) -> tuple[int, Span, Span] | None:
        """If just one of two operands moves along the row: its position, its span, and that of the other."""
        a, b = (self.span(self.builder.resolve(value)) for value in self.new(op.args))
        if not (a and b) or bool(a.slope) == bool(b.slope):
            return None
        return (0, a, b) if a.slope else (1, b, a)

    def order(self, moving: Span, fixed: Span, is_above: bool, gap: int) -> None:
        smaller, larger = (fixed, moving) if is_above else (moving, fixed)
        self.assume(self.exact(larger).plus(-self.exact(smaller)), gap)

    def visit_min(self, op: Op) -> Op | None:
        if not (op in self.for_indices and (found := self.sides(op))):
            return self.copy(op)
        position, moving, fixed = found
        self.order(moving, fixed, op.kind == "max", 0)
        return self[op.args[position]]

    visit_max = visit_min

    def visit_lt(self, op: Op) -> Op | None:
        """The interior is taken to lie above a small constant, and below a size."""
        a, b = (self.span(self.builder.resolve(value)) for value in self.new(op.args))
        if a and b and a.slope == b.slope != 0 and a.low is a.high and b.low is b.high:
            return apply(op.kind, self.exact(a).low, self.exact(b).low)
        if not (found := self.sides(op)):
            return self.copy(op)
        position, moving, fixed = found
        limit = self.builder.resolve(self[op.args[1 - position]])
        is_above = limit.is_constant and limit.data <= _BORDER
        base = ir.split_constant(limit)[0]
        is_size = base.kind in ("size", "dim") or base in self.widths or (op in self.for_indices and not base.depends)
        if not (is_above or is_size):
            return self.copy(op)
        holds = op.kind == "lt" and position == is_above
        self.order(moving, fixed, is_above, int(holds or op.kind == "eq"))
        return constant(holds, BOOL)

    visit_eq = visit_lt

    def visit_mod(self, op: Op) -> Op | None:
        """The quotient is taken to be what it is at the anchor. That serves a wrapped index, and `tid // width`."""
        value, width = map(self.builder.resolve, self.new(op.args))
        is_short = width.is_constant and width.data < _SHORTEST_ROW
        if is_short or op not in self.for_indices or not self.builder.kernel.is_invariant(width):
            return self.copy(op)
        if not (span := self.span(value)) or span.slope != 1:
            return self.copy(op)
        self.widths.add(width)
        size = cast(width, LONG)
        quotient = apply("max", (cast(self.builder.source("anchor", INT), LONG) + span.high) / size, 0)
        start = quotient * size
        self.assume(Span(0, size, size), 1)
        self.assume(self.exact(span).plus(Span(0, -start, -start)))
        self.assume(Span(0, start + size, start + size).plus(-span), 1)
        return value - cast(start, INT) if op.kind == "mod" else cast(quotient, INT)

    visit_div = visit_floordiv = visit_mod


def _counts_from_end(index: Op, size: Op, span: Span) -> Op | None:
    """The condition for that, if it looks like `j + 1 - width` or `-1 - j`."""
    base = ir.split_constant(index)[0]
    if base.kind == "sub" and base.args[1].kind in ("size", "dim"):
        return apply("eq", base.args[1], size)
    return constant(True, BOOL) if span.slope < 0 and span.high.is_constant and span.high.data <= 0 else None


def _computing_indices(kernel: Kernel) -> set[Op]:
    """The integers and conditions from which indices are worked out."""
    found, waiting = set[Op](), [op.args[0] for op in kernel.ops("index")]
    while waiting:
        if (op := waiting.pop()) not in found and (op.type in BITS or op.type == BOOL):
            found.add(op)
            if op.kind == "carried" and (own := counter(op.parent)) and own.position == op.data:
                waiting += op.parent.args[op.data], own.limit
            waiting += op.args
    return found
