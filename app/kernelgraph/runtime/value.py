"""What flows along a link."""

import copy
import ctypes
import hashlib
import itertools
import math
import uuid
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph.compiler.warp_types import warp_type
from kernelgraph.model.digests import digest, fingerprint
from kernelgraph.model.errors import InputError
from kernelgraph.model.generics import Form, Loose, own_type
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import ANY, GEOMETRY, INT, Type, can_link, element_named, rounds_to
from kernelgraph.model.values import Array, Data, coerce
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import FOREIGN, capturing, explained

_SMALL = 1024  # bytes. Smaller values are keyed by their content, so that setting one to what it was runs nothing.
_PLAIN = (list, tuple, int, float)
_serials = itertools.count()
_PROCESS = uuid.uuid4().hex  # the editor compares the keys of one worker with those of the next


class Memory(NamedTuple):
    address: int
    size: int  # bytes
    backing: Any  # keeps it from being freed, but not, if it is a whole block, from going back to its pool

    @classmethod
    def of(cls, array: Any) -> "Memory":
        is_plain, block = array.flags.carray and array.size, getattr(array.base, "base", None)
        address = ctypes.addressof(ctypes.c_char.from_buffer(array)) if is_plain else array.ctypes.data  # which is slow
        size = array.nbytes
        return cls(address, size, block if isinstance(block, memoryview) and block.nbytes == size else array)


class Value:
    """A single value, a text, an array or a bundle. Never changed once a node has given it to another.

    Values with the same key hold the same. An array is copied to a device when it is first wanted there.
    """

    _memory: Memory | None = None
    unrounded: "Value | None" = None  # of a float that a caller gave as a double

    def __init__(self, type: Type, data: Any, key: str | None = None, written: Any = None) -> None:
        """`written` is what `data` was made from. Plain Python numbers take the precision of what they meet."""
        self.type, self._is_written = type, isinstance(written, _PLAIN)
        self.serial = next(_serials)  # tells it from an equal value in other memory
        on_device = isinstance(data, wp.array)
        self._host: Data | None = None if on_device else data
        self._arrays: dict[str, Any] = {data.device.alias: data} if on_device else {}
        self._conversions: dict[Type, Value] = {}
        self.attributes: dict[str, Value] = {}  # of a bundle
        self.shape: tuple[int, ...] = ()
        if type.is_bundle:
            self._host = None
            self.attributes = {
                name: _attribute(name, item, key and digest(key, name), written and written.get(name))
                for name, item in data.items()
            }
            key = digest([(name, v.key, v.type.name, v.type.rank) for name, v in self.attributes.items()])
        elif isinstance(data, str):
            key = key or fingerprint(data)
        else:
            self.shape = data.shape[: type.rank or None] if type.rank or not type.is_numeric else ()
            self.dtype = type.element.dtype if on_device else data.dtype
            if key is None and not on_device and data.nbytes <= _SMALL:
                key = fingerprint(data)
        self.key: str = (key or unique_key()) + "w" * (self._is_written and type.name == "any")

    def __int__(self) -> int:
        return int(self.array)

    def at(self, frame: int) -> "Value":
        """What an input that holds it has on a frame. Only keys give another value."""
        return self

    def as_length(self, counted: "Value | None" = None) -> int:
        """For the size of a new array. A program can take it from a run, if nothing computes with it.

        Lengths that were `counted` in the same mask are known to be equal.
        """
        return int(self)

    @property
    def is_written(self) -> bool:
        return self._is_written

    @property
    def host(self) -> Data:
        if self._host is None:
            if self.type.is_bundle:
                return {name: value.array for name, value in self.attributes.items()}
            array = next(iter(self._arrays.values()))
            try:
                with capturing:
                    self._host = array.numpy()
            except FOREIGN as error:
                raise explained(error, array.device) from None
        return self._host

    @property
    def on_gpu(self) -> Any:
        """Its Warp array if it has not been downloaded, and otherwise None."""
        return next(iter(self._arrays.values()), None) if self._host is None else None

    @property
    def array(self) -> Array:
        return np.asarray(self.host)

    @property
    def memory(self) -> Memory:
        """Of its copy on the host."""
        if not self._memory:
            self._memory = Memory.of(np.asarray(self.host, order="C"))
        return self._memory

    @property
    def address(self) -> int:
        return self.memory.address

    @property
    def layout(self) -> tuple[int, ...]:
        """Its shape in NumPy, without fetching it from a device."""
        if self.type.is_numeric:
            return self.shape + self.type.element.shape
        return getattr(self._host, "shape", self.shape)

    @property
    def form(self) -> Form:
        if isinstance(self._host, str):
            return self._host
        if self.type.name != "any":
            return self.type
        loose = Loose(self.dtype, self.layout, self._is_written)
        has_components = 0 < self.type.rank < len(loose.shape)  # as `any[]` says of shape (n, 3)
        return own_type(loose, self.type.rank) if has_components else loose

    def read_only(self) -> Data:
        if self.type.is_bundle:
            return {name: np.asarray(value.read_only()) for name, value in self.attributes.items()}
        if isinstance(self.host, str):
            return self.host
        view = self.array.view()
        view.flags.writeable = False
        return view

    @property
    def nbytes(self) -> int:
        copies = [array.capacity for array in self._arrays.values() if array.device.is_cuda]
        others = (*self._conversions.values(), *self.attributes.values())
        return sum([getattr(self._host, "nbytes", 0), *copies, *(value.nbytes for value in others)])

    def argument(self, device: Device) -> Any:
        """As a kernel on `device` takes it."""
        element = self.type.element
        dtype = warp_type(element)
        if not self.type.rank:
            return dtype(*self.array.ravel().tolist()) if element.shape else self.array.item()
        if device.alias not in self._arrays or not math.prod(self.shape):
            if not math.prod(self.shape):
                # A check that fails gives index 0, so even an empty array has one element behind it: on the CPU one
                # row, since kernels there take rows to be contiguous.
                spare: Any
                if device.is_cpu:
                    address = (spare := np.zeros((self.shape[-1] or 1, *element.shape), element.dtype)).ctypes.data
                else:
                    address = (spare := wp.zeros(1, dtype=dtype, device=device)).ptr
                strides = (0,) * len(self.shape)
                array = wp.array(ptr=address, dtype=dtype, shape=self.shape, strides=strides, device=device)
                array.spare = spare
                return array
            if device.is_cpu:
                array = wp.array(ptr=self.address, dtype=dtype, shape=self.shape, device=device)
            else:
                array = wp.array(self.array, dtype=dtype, shape=self.shape, device=device)
            self._arrays[device.alias] = array
        return self._arrays[device.alias]

    def converted(self, target: Type) -> "Value":
        """As an input of type `target` takes it."""
        if self.type.stored_like(target) or target == ANY:
            return self
        if not (can_link(self.type, target) or rounds_to(self.type, target)):
            raise InputError(f"expected {target}, got {self.type}")
        if self.type.is_bundle or (self.type.rank and target.name == "any"):
            return self
        if self.type.rank and not target.rank and math.prod(self.shape) != 1:
            raise InputError(f"expected one {target}, got {self.type} of shape {self.shape}")
        return self.cast(target)

    def cast(self, target: Type) -> "Value":
        """By the rules for data from outside, which convert whole arrays too."""
        if self.type.stored_like(target):
            return self
        if target not in self._conversions:
            self._conversions[target] = (
                self.viewed(target, self.layout)
                if self._host is None and self._arrays and _is_layout_of(target, self.dtype, self.layout)
                else Value(target, coerce(self.host, target), digest(self.key, target))
            )
        return self._conversions[target]

    def viewed(self, type: Type, layout: tuple[int, ...]) -> "Value":
        """The same numbers, in the same order and memory, with another type or another shape in NumPy."""
        if (type, layout) == (self.type, self.layout):
            return self
        key, held = digest(self.key, type, layout), [array for array in self._arrays.values() if array.device.is_cuda]
        kind = Type(str(element_named(self.dtype)), len(layout)) if type == ANY else type
        if not (held and _is_layout_of(kind, self.dtype, layout)):
            return Value(type, np.ascontiguousarray(self.array).reshape(layout), key)
        dtype = warp_type(kind.element)
        array = wp.array(ptr=held[0].ptr, dtype=dtype, shape=layout[: kind.rank], device=held[0].device)
        array.owner = held[0]  # keeps the memory alive
        view = Value(kind, array, key)
        return view.loosened() if type == ANY else view

    def is_known_to_pass(self, test: Callable[[Array], object]) -> bool:
        """For a short cut. It is false, and asks for no data, where a trace does not have the numbers."""
        return bool(test(self.array))

    def check(self, port: PortSpec) -> None:
        port.check(self.host)

    def as_counts(self) -> "Value":
        """Of bools: true counts as 1."""
        return Value(ANY, self.array.view(np.uint8), self.key)

    def renewed(self, type: Type, device: Device) -> "Value":
        """Its memory on a device, for other contents. Nothing else may hold this value."""
        value = Value(type, self.argument(device) if device.is_cuda else self.host, unique_key())
        value._memory = None if device.is_cuda else self._memory
        return value

    def converted_to(self) -> Iterable["Value"]:
        """The casts of it that have been made."""
        return self._conversions.values()

    def loosened(self, written: bool = False) -> "Value":
        """The same numbers with no element type, so that they take the type of the input that they reach.

        If they count as `written`, they also take the precision of the numbers that they meet there.
        """
        loose = copy.copy(self)
        loose._is_written, loose.key = written, self.key.removesuffix("w") + "w" * written
        loose.type, loose.shape = ANY, self.layout
        loose._conversions = {self.type: self} if self.type.is_numeric else {}
        return loose


def _is_layout_of(array: Type, dtype: np.dtype[Any], layout: tuple[int, ...]) -> bool:
    if not (array.is_numeric and 0 < array.rank <= min(len(layout), 4)):
        return False
    return (dtype, layout[array.rank :]) == (array.element.dtype, array.element.shape)


def _attribute(name: str, item: Value | Array, key: str | None, written: Any) -> Value:
    if isinstance(item, Value):
        return item
    if name == "points" and item.dtype == np.float64 and item.shape[1:] == (3,):
        return Value(Type("any", 1), item, key, written)  # vectors still, which a `vec3[]` input rounds
    usual = GEOMETRY.get(name)
    fits = usual and item.ndim and (item.dtype, item.shape[1:]) == (usual.element.dtype, usual.element.shape)
    return Value(usual, np.ascontiguousarray(item), key) if usual and fits else Value(ANY, item, key, written)


def int_value(number: int, key: str | None = None) -> Value:
    return Value(INT, np.asarray(number, np.int32), key)


def leaves(value: Value) -> Collection[Value]:
    """A bundle's attributes, or any other value itself."""
    return value.attributes.values() if value.type.is_bundle else (value,)


def mapped(change: Callable[[Value], Value], value: Value) -> Value:
    """The value changed or, if it is a bundle, each attribute."""
    if value.type.is_bundle:
        return Value(value.type, {name: change(item) for name, item in value.attributes.items()})
    return change(value)


def signature(value: Value) -> object:
    """All that a trace knows of a value whose numbers it has not read."""
    if value.type.is_bundle:
        return value.type, [(name, signature(item)) for name, item in value.attributes.items()]
    return value.type, value.shape, value.form


def is_float(value: Value) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind == "f"


def content_hash(value: Value) -> str:
    """Unlike a key, it is the same in every process."""
    if value.type.is_bundle:
        return digest(str(value.type), {name: content_hash(item) for name, item in value.attributes.items()})
    if isinstance(value.host, str):
        return digest(str(value.type), value.host)
    array, is_weak = value.array, value.is_written and value.type.name == "any"
    numbers = hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()
    return digest(str(value.type), array.dtype.name, array.shape, is_weak, numbers)


def unique_key() -> str:
    return f"{_PROCESS}{next(_serials)}"
