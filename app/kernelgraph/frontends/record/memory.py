"""The value that each of a script's arrays holds, with a checksum to notice changes that were not watched."""

import itertools
import math
import weakref
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph.frontends.record.kernels import element_name
from kernelgraph.frontends.record.trace import Change, Constant, Derived, Result, Site, Trace, Value, sources
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array
from kernelgraph.warp_private.launches import base_of


class View(NamedTuple):
    """Consecutive elements of an array that owns its memory."""

    base: Any
    offset: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type(self) -> Type:
        return Type(element_name(self.base.dtype), len(self.shape))

    @property
    def is_whole(self) -> bool:
        return bool(self.size == self.base.size)


def view_of(array: Any) -> View:
    """Raises for an array that a graph cannot hold."""
    if not isinstance(array, wp.array):
        raise InputError(f"{type(array).__name__} cannot be recorded; pass a wp.array")
    element_name(array.dtype)
    if (base := base_of(array)) is array or not array.size:
        return View(array, 0, array.shape)
    if not (array.is_contiguous and base.is_contiguous and wp.types.types_equal(array.dtype, base.dtype)):
        raise InputError("a view with gaps, or with another element type, cannot be recorded; pass the whole array")
    return View(base, (array.ptr - base.ptr) // base.strides[-1], array.shape)


@dataclass
class _Buffer:
    value: Value
    checksum: int
    used: Site
    exposed: Site | None = None
    shown: int = 0


class Memory:
    def __init__(self, trace: Trace, copy_range: Callable[[Value, Value, int, int, int], Value]) -> None:
        """`copy_range(source, target, source_offset, target_offset, count)` adds an op, for flat arrays."""
        self._trace, self._copy_range = trace, copy_range
        self._buffers: weakref.WeakKeyDictionary[Any, _Buffer] = weakref.WeakKeyDictionary()
        self._unread: set[Any] = set()  # kept alive, since they may be results of a function that has returned
        self._looks = itertools.count(1)

    def notice(self, views: Iterable[View], site: Site) -> None:
        """Before arrays are used: takes the contents of those that are new or have changed."""
        for base in {view.base for view in views}:
            buffer, data = self._buffers.get(base), base.numpy()
            if not buffer:
                self._buffers[base] = _Buffer(_constant(base, data), _checksum(data), site)
                continue
            if (checksum := _checksum(data)) != buffer.checksum:
                writer = max((op.serial for op in sources(buffer.value)), default=-1)
                change = Change(buffer.used, site, buffer.exposed, writer, len(self._trace.frames))
                buffer.value, buffer.checksum = _constant(base, data, change), checksum

    def settle(self, views: Iterable[View], site: Site) -> None:
        """After arrays were used."""
        for base in {view.base for view in views}:
            buffer = self._buffers[base]
            buffer.checksum, buffer.used, buffer.exposed = _checksum(base.numpy()), site, None

    def expose(self, array: Any, site: Site) -> None:
        if buffer := self._buffers.get(base_of(array)):
            buffer.exposed, buffer.shown = site, next(self._looks)

    def read(self, view: View) -> Value:
        self._unread.discard(view.base)
        value = self._buffers[view.base].value
        if not view.is_whole:
            blank = filled(view._replace(shape=(view.size,)), 0)
            value = self._copy_range(reshaped(value, (view.base.size,)), blank, view.offset, 0, view.size)
        return reshaped(value, view.shape)

    def write(self, view: View, value: Value) -> None:
        buffer = self._buffers[view.base]
        if not view.is_whole:
            whole = reshaped(buffer.value, (view.base.size,))
            value = self._copy_range(reshaped(value, (view.size,)), whole, 0, view.offset, view.size)
        buffer.value = reshaped(value, view.base.shape)
        if sources(value):
            self._unread.add(view.base)

    def held(self, site: Site) -> list[Result]:
        """Every array that holds the result of a launch."""
        bases = [base for base, buffer in self._buffers.items() if sources(buffer.value)]
        self.notice([View(base, 0, base.shape) for base in bases], site)
        self._unread.clear()
        return [Result(self._buffers[base].value, base.numpy().copy(), self._buffers[base].shown) for base in bases]


def filled(view: View, element: Any) -> Constant:
    layout = view.type.element
    return Constant(view.type, np.broadcast_to(np.asarray(element, layout.dtype), view.shape + layout.shape), True)


def reshaped(value: Value, shape: tuple[int, ...]) -> Value:
    if isinstance(value, Derived) and value.node == "array.reshape":
        value = value.inputs[0][1]
    if value.shape == shape:
        return value
    kind = Type(value.type.name, len(shape))
    return Derived(kind, "array.reshape", "result", (("x", value),), (("shape", shape),), shape)


def _constant(base: Any, data: Array, change: Change | None = None) -> Constant:
    return Constant(View(base, 0, base.shape).type, data.copy(), change=change)


def _checksum(data: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(data).data)
