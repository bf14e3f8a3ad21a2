"""Values that have a form but no data yet, and the record of the ops that are done with them."""

import contextlib
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kernelgraph.compiler.graph.ir import (
    BundleVar,
    Call,
    Check,
    Constant,
    Convert,
    Copy,
    Fail,
    Guard,
    Length,
    Loop,
    NeedsDataError,
    Op,
    Program,
    Tree,
    Var,
)
from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import ANY, Type
from kernelgraph.model.values import Array, Data
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.executor import Executor
from kernelgraph.runtime.lowering import lower
from kernelgraph.runtime.operations import var_like
from kernelgraph.runtime.value import Value, leaves, mapped

CONSTANT, INPUTS, FRAME = -1, 0, 1  # the depths of what depends on nothing, on the inputs alone, and on the frame
_SMALL = 128  # bytes: a size, a menu's choice or a static input
_keys = itertools.count()
_Memo = TypeVar("_Memo")


class Block(NamedTuple):
    ops: list[Op]
    memos: dict[object, Any]


class Trace:
    """A stack of blocks: one for what depends on the inputs alone, and one for each loop or frame that is open.

    Each op goes to the outermost block that has all its inputs, which hoists it out of the loops that it can leave.
    """

    def __init__(self, engine: Engine, is_eager: bool = False) -> None:
        """If it `is_eager`, it runs the ops whose results it must read, and guards those. Only a loop's cannot be."""
        self.engine: Engine = weakref.proxy(engine)  # a trace and its symbols hold each other, and await the collector
        self.is_eager = is_eager
        self.node = self.about = ""  # the node being traced, and the input that it is receiving
        self.guarded = CONSTANT  # the greatest depth of the numbers that this node has read
        self.blocks = [Block([], {})]
        self.runnable = INPUTS if is_eager else CONSTANT  # the greatest depth at which numbers can be found
        self.known: dict[Var, Value] = {}
        self.pending: list[Op] = []  # those that could be run, and have not been
        self.depths = weakref.WeakKeyDictionary[Var, int]()

    def add(self, op: Op) -> None:
        depth = max((self.depths[var] for var in op.inputs), default=CONSTANT)
        if isinstance(op, Call | Copy | Loop):  # it may be right only while their guards hold
            depth = max(depth, self.guarded)
        self.blocks[max(depth, INPUTS)].ops.append(op)
        self.depths.update(dict.fromkeys(op.outputs, depth))
        if depth <= self.runnable and not isinstance(op, Guard):
            self.pending.append(op)

    def depth(self, *values: Value) -> int:
        return max((self.depths[symbol.var] for symbol in symbols_in(values)), default=CONSTANT)

    def memoized(self, key: object, depth: int, make: Callable[[], _Memo]) -> _Memo:
        """So that later frames and repeats share what is the same."""
        if key not in (memos := self.blocks[max(depth, INPUTS)].memos):
            memos[key] = make()
        memo: _Memo = memos[key]
        return memo

    @contextlib.contextmanager
    def block(self) -> Iterator[list[Op]]:
        self.blocks.append(block := Block([], {}))
        try:
            yield block.ops
        finally:
            self.blocks.pop()

    def var(self, value: Value) -> Var:
        if isinstance(value, Symbol):
            return value.var

        def constant() -> Var:
            assert not isinstance(value.host, dict)
            self.add(op := Constant(self.node, var_like(value), value.host))
            return op.target

        return self.memoized((value.key, value.type, value.layout), CONSTANT, constant)

    def tree(self, value: Value) -> Tree:
        if value.type.is_bundle:
            return BundleVar(value.type, {name: self.var(item) for name, item in value.attributes.items()})
        return self.var(value)

    def variables(self, like: Value, depth: int, is_sample: bool = False) -> Value:
        """New symbols that no op defines, for a program's inputs or a loop's state. Text stays as it is."""

        def variable(leaf: Value) -> Value:
            if isinstance(leaf.form, str):
                return leaf
            self.depths[var := var_like(leaf)] = depth
            if depth <= self.runnable and isinstance(leaf, Symbol):
                self.pending.append(Convert(self.node, var, leaf.var, "view"))
            elif depth <= self.runnable:
                self.known[var] = leaf
            return Symbol(self, var, _Sample(leaf, var, leaf) if is_sample else None)

        return mapped(variable, like)

    def computed(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """With data in place of their symbols."""
        wanted = [symbol.var for symbol in symbols_in(values.values())]
        if any(self.depths[var] > self.runnable for var in wanted):
            raise NeedsDataError(*wanted)
        if any(var not in self.known for var in wanted):
            self._run(set(wanted))
        return {
            name: mapped(lambda leaf: self.known[leaf.var] if isinstance(leaf, Symbol) else leaf, value)
            for name, value in values.items()
        }

    def _run(self, needed: set[Var]) -> None:
        """The pending ops that these variables need, and the checks."""
        ops, rest = list[Op](), list[Op]()
        for op in reversed(self.pending):
            is_needed = isinstance(op, Check | Fail) or not needed.isdisjoint(op.outputs)
            needed.update(op.inputs if is_needed else ())
            (ops if is_needed else rest).append(op)
        self.pending, program = rest[::-1], Program.of(reversed(ops), (var for op in ops for var in op.outputs))
        results = Executor(*lower(program, self.engine)).run(self.engine, [self.known[var] for var in program.inputs])
        self.known.update(zip(program.outputs, results, strict=True))


class _Sample(NamedTuple):
    """The data that a symbol has while it is traced, because it is an input or a conversion of one."""

    value: Value
    input: Var
    input_value: Value


class Symbol(Value):
    _host = None

    def __init__(self, trace: Trace, var: Var, sample: _Sample | None = None) -> None:
        self.trace, self.var, self.sample, self.key = trace, var, sample, f"%{next(_keys)}"
        self.type, self.shape, self.dtype, self._is_written = var.type, var.shape, var.dtype, var.is_written
        self.attributes, self._conversions = {}, {}

    @property
    def layout(self) -> tuple[int, ...]:
        return self.var.layout

    @property
    def host(self) -> Data:
        """From here on, the trace holds only for these numbers."""
        trace = self.trace
        if self.sample and self.sample.input.nbytes <= _SMALL:
            self._guard_input(None)
            return self.sample.value.host
        value = trace.computed({"": self})[""]
        if (depth := trace.depth(self)) > CONSTANT:
            guard = Guard(trace.node, self.var, value.array.copy())  # a caller may have lent the array
            trace.memoized((Guard, self.key), depth, lambda: trace.add(guard))
            trace.guarded = max(trace.guarded, depth)
        return value.host

    def is_known_to_pass(self, test: Callable[[Array], object]) -> bool:
        if passes := bool(self.sample and self.sample.input is self.var and test(self.sample.value.array)):
            self._guard_input(test)
        return passes

    def _guard_input(self, test: Callable[[Array], object] | None) -> None:
        """These guards come first, so that a program which no longer fits launches nothing."""
        assert self.sample
        guard = Guard(self.trace.node, self.sample.input, self.sample.input_value.array.copy(), test)
        self.trace.memoized((guard.source, test), INPUTS, lambda: self.trace.blocks[INPUTS].ops.insert(0, guard))

    def as_length(self, counted: Value | None = None) -> Any:
        trace, depth = self.trace, self.trace.depth(self)
        if self.sample or trace.is_eager or depth <= trace.runnable:  # an adjoint needs sizes that are known
            return int(self)
        return trace.memoized((Length, (counted or self).key), depth, lambda: Length(self.var))

    def check(self, port: PortSpec) -> None:
        trace, limits = self.trace, (port.min, port.max, port.choices)
        check = Check(trace.node, self.var, *limits, trace.about)
        trace.memoized((self.key, limits), trace.depth(self), lambda: trace.add(check))

    def cast(self, target: Type) -> Value:
        if self.type.stored_like(target):
            return self
        if target not in self._conversions:
            self._conversions[target] = self._converted("cast", self._cast(target), lambda value: value.cast(target))
        return self._conversions[target]

    def viewed(self, type: Type, layout: tuple[int, ...]) -> Value:
        if (type, layout) == (self.type, self.layout):
            return self
        return self._converted("view", Var(type, self.dtype, layout), lambda value: value.viewed(type, layout))

    def aliased(self) -> Value:
        """The same memory, as another variable."""
        return self._converted("view", replace(self.var), lambda value: value)

    def loosened(self, written: bool = False) -> Value:
        var = Var(ANY, self.dtype, self.layout, written)
        loose = self._converted("loosen", var, lambda value: value.loosened(written))
        if self.type.is_numeric:
            loose._conversions[self.type] = self
        return loose

    def as_counts(self) -> Value:
        return self._converted("count", Var(ANY, np.dtype(np.uint8), self.layout), Value.as_counts)

    def _converted(self, how: Any, var: Var, convert: Callable[[Value], Value]) -> "Symbol":
        def converted() -> Symbol:
            self.trace.add(Convert(self.trace.node, var, self.var, how, self.trace.about))
            return Symbol(self.trace, var, self.sample and self.sample._replace(value=convert(self.sample.value)))

        key = self.key, how, var.type, var.layout, var.is_written
        return self.trace.memoized(key, self.trace.depth(self), converted)

    def _cast(self, target: Type) -> Var:
        layout, is_changed = self.layout, target.is_numeric and target.element.dtype != self.dtype
        if not target.is_numeric or (is_changed and target.element.dtype.kind != "f"):
            sizes = [1 if isinstance(size, Length) else size for size in layout]
            zeros = Value(self.type, np.broadcast_to(np.zeros((), self.dtype), sizes))
            zeros.cast(target)  # which raises if no numbers would do
        if not target.is_numeric:
            return Var(target, self.dtype, layout)
        if not target.rank and math.prod(layout) == math.prod(target.element.shape):
            return Var.of(target)
        if len(layout) < target.rank or layout[target.rank :] != target.element.shape:
            raise InputError(f"expected {target}, got shape {layout}")
        return Var.of(target, layout[: target.rank])


def symbols_in(values: Iterable[Value]) -> list[Symbol]:
    return [leaf for value in values for leaf in leaves(value) if isinstance(leaf, Symbol)]
