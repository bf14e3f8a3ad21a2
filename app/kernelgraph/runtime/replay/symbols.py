"""Values that have a type and a shape but no data yet, and the record of what is done with them."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from kernelgraph.compiler.graph.fusion import Call, Var, Work
from kernelgraph.model.errors import InputError
from kernelgraph.model.generics import Form
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array, Data
from kernelgraph.runtime.value import Value

_SMALL = 128  # bytes: a size, a menu's choice or a static input


class NeedsDataError(Exception):
    """What a node launches depends on numbers that an earlier one has yet to compute."""


class Trace:
    def __init__(self) -> None:
        self.node = ""  # being traced
        self.works: list[Work] = []
        self.notes: dict[str, str] = {}  # where each node runs, once that is known
        self.data: list[Var] = []
        self.constants: dict[Var, Value] = {}
        self.given: list[Var] = []  # what comes from outside, with bundles taken apart
        self.read: set[Var] = set()  # those of them whose numbers decided something
        self.passed: list[tuple[Var, Callable[[Array], object]]] = []  # those of which only a test's answer did

    def var(self, value: Value) -> Var:
        if isinstance(value, Symbol):
            return value.var
        self.constants[var := Symbol(self, value).var] = value
        return var

    def accept(self, value: Value) -> Value:
        """The symbol for a value from outside."""
        if value.type.is_bundle:
            return Value(value.type, {name: self.accept(item) for name, item in value.attributes.items()})
        symbol = Symbol(self, value)
        symbol.origin = symbol.var
        self.given.append(symbol.var)
        return symbol

    def blank(self, type: Type, shape: tuple[int, ...]) -> "Symbol":
        nothing = np.broadcast_to(np.zeros((), type.element.dtype), shape + type.element.shape)
        return Symbol(self, Value(type, nothing, "blank"))


class Symbol(Value):
    """`like` is the real value if that comes from outside, and else one of the right form."""

    def __init__(self, trace: Trace, like: Value, origin: Var | None = None) -> None:
        self.trace, self.like, self.origin = trace, like, origin
        self.type, self.shape, self.attributes, self._conversions = like.type, like.shape, {}, {}
        self.dtype = getattr(like, "dtype", np.dtype(np.uint8))  # a text has none
        self.var = Var(len(trace.data), like.type, like.shape, math.prod(like.layout) * self.dtype.itemsize)
        self.key = str(self.var.number)
        trace.data.append(self.var)

    @property
    def host(self) -> Data:
        if not self.origin or self.origin.nbytes > _SMALL:
            raise NeedsDataError
        self.trace.read.add(self.origin)
        return self.like.host

    @property
    def form(self) -> Form:
        return self.like.form

    @property
    def layout(self) -> tuple[int, ...]:
        return self.like.layout

    def is_known_to_pass(self, test: Callable[[Array], object]) -> bool:
        if passes := self.origin == self.var and self.like.is_known_to_pass(test):
            self.trace.passed.append((self.var, test))
        return passes

    def check(self, port: PortSpec) -> None:
        def check(values: Mapping[str, Value]) -> dict[str, Value]:
            values["value"].check(port)
            return {}

        self.trace.works.append(Call(self.trace.node, {"value": self.var}, {}, check))

    def cast(self, target: Type) -> Value:
        if self.type.stored_like(target):
            return self
        if target not in self._conversions:
            like = self.like.cast(target) if self.origin or not target.is_numeric else self._reshaped(target)
            self._conversions[target] = self._derived(lambda value: value.cast(target), like)
        return self._conversions[target]

    def viewed(self, type: Type, layout: tuple[int, ...]) -> Value:
        if (type, layout) == (self.type, self.layout):
            return self
        nothing = np.broadcast_to(np.zeros((), self.dtype), layout)
        like = self.like.viewed(type, layout) if self.origin else Value(type, nothing, "blank")
        return self._derived(lambda value: value.viewed(type, layout), like)

    def loosened(self, written: bool = False) -> Value:
        loose = self._derived(lambda value: value.loosened(written), self.like.loosened(written))
        if self.type.is_numeric:
            loose._conversions[self.type] = self
        return loose

    def as_counts(self) -> Value:
        return self._derived(Value.as_counts, self.like.as_counts())

    def _derived(self, function: Callable[[Value], Value], like: Value) -> "Symbol":
        symbol = Symbol(self.trace, like, self.origin)
        inputs, outputs = {"value": self.var}, {"value": symbol.var}
        self.trace.works.append(Call(self.trace.node, inputs, outputs, lambda v: {"value": function(v["value"])}))
        return symbol

    def _reshaped(self, target: Type) -> Value:
        shape, element = self.layout, target.element.shape
        if not target.rank and math.prod(shape) == math.prod(element):
            return self.trace.blank(target, ()).like
        if len(shape) < target.rank or shape[target.rank :] != element:
            raise InputError(f"expected {target}, got shape {shape}")
        return self.trace.blank(target, shape[: target.rank]).like


def leaves(value: Value) -> Iterator[Value]:
    """In the order in which a trace accepts them."""
    if value.type.is_bundle:
        for item in value.attributes.values():
            yield from leaves(item)
    else:
        yield value


def signature(value: Value) -> object:
    """All that a trace knows of a value whose numbers it has not read."""
    if value.type.is_bundle:
        return value.type, [(name, signature(item)) for name, item in value.attributes.items()]
    return value.type, value.shape, value.form
