"""Values that a gradient is wanted for, and the record of what was computed from them."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import warp as wp

from kernelgraph.compiler.adjoint.survey import NO_GRADIENT
from kernelgraph.model.errors import Error, NodeError
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array, Data
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import FOREIGN, explained
from kernelgraph.runtime.gradients.journal import Journal
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.replay.symbols import leaves
from kernelgraph.runtime.value import Value

_Kind = TypeVar("_Kind", bound=Value)
_ENTRY_BYTES = 4096  # about what Python needs for an entry, apart from its arrays


class NotFiniteError(NodeError):
    """The loss is finite, but its gradient is not."""


class Gradient:
    """A sum of flat arrays: one for each precision and device in which something has added to it."""

    def __init__(self, size: int, journal: Journal, is_lasting: bool = False) -> None:
        self.size, self.journal = size, journal
        self.is_lasting = is_lasting  # of a value that every frame shares
        self.parts: dict[tuple[np.dtype[Any], str], Any] = {}

    def part(self, dtype: np.dtype[Any], device: Device, buffers: Buffers) -> Any:
        """For a kernel to add to."""
        if (key := (dtype, device.alias)) not in self.parts:
            if device.is_cuda:
                self.parts[key] = wp.zeros(self.size, dtype=wp.dtype_from_numpy(dtype), device=device)
            else:
                self.parts[key] = buffers.empty((self.size,), dtype)
                self.journal.do(functools.partial(self.parts[key].fill, 0))
        return self.parts[key]

    def add(self, array: Any) -> None:
        """Takes over a flat array."""
        if isinstance(array, np.ndarray):
            key = array.dtype, "cpu"
        else:
            key = np.dtype(wp.dtype_to_numpy(array.dtype)), array.device.alias
        if key in self.parts:
            with np.errstate(all="ignore"):
                self.journal.do(functools.partial(_add, self.parts[key], array))
        else:
            self.parts[key] = array

    def absorb(self, other: "Gradient") -> None:
        parts, other.parts = other.parts, {}
        for part in parts.values():
            self.add(part)

    def total(self, dtype: np.dtype[Any]) -> Array:
        """A new array, on the host."""
        parts = [part if isinstance(part, np.ndarray) else part.numpy() for part in self.parts.values()]
        total = np.empty(self.size, dtype)
        with np.errstate(all="ignore"):
            self.journal.do(functools.partial(_sum, total, parts))
        return total

    def take(self, dtype: np.dtype[Any], device: Device) -> Any:
        """All of it as one array, which it gives up."""
        if list(self.parts) != [key := (dtype, device.alias)]:
            total = self.total(dtype)
            self.parts = {key: wp.array(total, device=device) if device.is_cuda else total}
        return self.parts.pop(key)


def _add(total: Any, part: Any) -> None:
    total += part


def _sum(total: Array, parts: list[Array]) -> None:
    total[...] = sum(parts[1:], parts[0]) if parts else 0


class Tracked(Value):
    """Its conversions hold the same numbers, and so share its gradient."""

    gradient: Gradient

    @property
    def host(self) -> Data:
        self.gradient.journal.notice_reading()
        return super().host

    def check(self, port: PortSpec) -> None:
        with (journal := self.gradient.journal).accounting():
            journal.do(functools.partial(super().check, port))

    def cast(self, target: Type) -> Value:
        with self.gradient.journal.accounting():
            value = self._sharing(super().cast(target))
        if value is not self:
            self._conversions[target] = value
        return value

    def viewed(self, type: Type, layout: tuple[int, ...]) -> Value:
        with self.gradient.journal.accounting():
            return self._sharing(super().viewed(type, layout))

    def _sharing(self, value: Value) -> "Tracked":
        """Gives its gradient to a value that has the same numbers."""
        if isinstance(value, Tracked):
            return value
        if (journal := self.gradient.journal).is_whole and not np.may_share_memory(self.array, value.array):
            journal.note(functools.partial(np.copyto, value.array.reshape(self.layout), self.array))
        return track(value, self.gradient)


def track(value: Value, gradient: Gradient) -> Tracked:
    tracked = _copied(value, Tracked)
    tracked.gradient = gradient
    if not value.type.rank:
        gradient.journal.note_single(tracked)
    return tracked


def untrack(value: Value) -> Value:
    return changed(value, lambda leaf: _copied(leaf, Value) if isinstance(leaf, Tracked) else leaf)


def _copied(value: Value, kind: type[_Kind]) -> _Kind:
    copy = object.__new__(kind)
    vars(copy).update(vars(value), _conversions={}, gradient=None)
    return copy


def changed(value: Value, change: Callable[[Value], Value]) -> Value:
    """The value changed or, if it is a bundle, each attribute."""
    if value.type.is_bundle:
        return Value(value.type, {name: change(item) for name, item in value.attributes.items()})
    return change(value)


def tracked_in(values: Iterable[Value]) -> list[Tracked]:
    return [leaf for value in values for leaf in leaves(value) if isinstance(leaf, Tracked)]


def is_float(value: Value) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind == "f"


def gradient_of(value: Tracked) -> Array:
    return value.gradient.total(value.dtype).reshape(value.layout)


def no_gradient(reason: str) -> NodeError:
    return NodeError(NO_GRADIENT + reason)


class _Entry(NamedTuple):
    node: str
    inputs: list[Gradient]
    outputs: list[Gradient]
    backward: Callable[[], None]  # adds to the gradients of the inputs


class Tape:
    """What all frames share is kept apart, and gone through once, after the frames."""

    def __init__(
        self, announce: Callable[[str | None], None], is_wary: bool = False, has_journal: bool = False
    ) -> None:
        """If it `is_wary`, it stops at the first node that gives a gradient which is not finite."""
        self.announce, self.is_wary, self.journal = announce, is_wary, Journal(has_journal)
        self.node, self.is_lasting = "", False  # of what is being computed
        self.entries: list[_Entry] = []
        self.lasting: list[_Entry] = []
        self.nbytes = 0  # that `entries` keep alive
        self._held: set[int] = set()

    def track(self, value: Value) -> Tracked:
        return track(value, Gradient(math.prod(value.layout), self.journal, self.is_lasting))

    def record(
        self, inputs: Iterable[Tracked], outputs: Iterable[Tracked], backward: Callable[[], None], held: Iterable[Value]
    ) -> None:
        entry = _Entry(self.node, [v.gradient for v in inputs], [v.gradient for v in outputs], backward)
        (self.lasting if self.is_lasting else self.entries).append(entry)
        self.nbytes += _ENTRY_BYTES
        for value in held:
            if value.shape and value.serial not in self._held:
                self._held.add(value.serial)
                self.nbytes += value.bytes_per_copy

    def forget(self) -> None:
        self.entries, self._held, self.nbytes = [], set(), 0

    def unwind(self, entries: list[_Entry]) -> None:
        """An entry that no gradient reaches is not on the way to the loss, and is skipped."""
        while entries:
            node, inputs, outputs, backward = entries.pop()
            if not any(gradient.parts for gradient in outputs):
                continue
            self.journal.do(functools.partial(self.announce, node))
            try:
                backward()
                if self.is_wary and not all(np.isfinite(part.total(np.dtype(float))).all() for part in inputs):
                    raise NotFiniteError(
                        "its gradient is NaN or infinite, as that of 1 / x or sqrt(x) is at 0; keep away from such "
                        "values, or work them out inside the `if` that rules them out. If it outputs the vectors of a "
                        "decomposition, or an axis, combine them with their values in this kernel"
                    )
            except (Error, *FOREIGN) as error:
                raise explained(error).at(node) from None
            finally:
                self.announce(None)
            for gradient in outputs:
                gradient.parts = {}
