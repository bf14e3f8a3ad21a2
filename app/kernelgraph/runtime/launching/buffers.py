"""Memory for arrays. Fresh pages cost more than most kernels do, so large blocks are used again."""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelgraph.compiler.warp_types import warp_type
from kernelgraph.model import limits
from kernelgraph.model.errors import NodeError
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.cuda.faults import Faults
from kernelgraph.runtime.cuda.pool import DevicePool
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.options import Stats
from kernelgraph.runtime.value import Value, unique_key

POOLED = 2**16  # bytes. The C library is quicker with smaller blocks.
_PAGE = 4096
_STAGGER = 17 * 64  # Arrays that begin at one place in their pages compete for the same lines of the CPU's cache.


class Buffers:
    """A pool of memory. A block returns to it when its last view has gone, so no live array is ever overwritten."""

    def __init__(self, stats: Stats, runs: Callable[[], int]) -> None:
        """`runs` counts the times that launches have run, and so written to new blocks."""
        self.stats, self._runs = stats, runs
        self.faults = Faults()  # the records that launches on a GPU write to
        self.made: list[Array] | None = None  # gets every new array, for a replay to keep
        self._pools: dict[str, DevicePool] = {}
        self._free: list[Array] = []
        self._idle: set[int] = set()  # the ids of those that nobody has wanted since the last `trim`
        self._held = self._most_lent = 0  # bytes
        self._unchecked = 0  # bytes of new blocks since the system was last asked
        self._room, self._asked_at = 0, -1  # what is left of its answer, and the count of runs then
        self._refusals = 0
        self._lent: dict[int, tuple[object, Array, int]] = {}  # by the id of the weak reference to each lease
        self._on_return = functools.partial(self._give_back, weakref.ref(self))

    def allocate(self, type: Type, shape: tuple[int, ...], device: Device, key: str | None = None) -> Value:
        """A new array, which is uninitialised until it is started."""
        element, size = type.element, size_of(type, shape, device)
        try:
            if device.is_cuda and size:
                if device.alias not in self._pools:
                    self._pools[device.alias] = DevicePool(device)
                return Value(type, self._pools[device.alias].take(shape, warp_type(element), size), key)
            return Value(type, self.empty(shape + element.shape, element.dtype), key or unique_key())
        except (MemoryError, ValueError, RuntimeError, NodeError):
            raise _too_large(type, shape, size, device) from None

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        array = np.empty(shape, dtype) if size < POOLED else self._leased(shape, dtype, size)
        if self.made is not None:
            self.made.append(array)
        return array

    def _leased(self, shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> Array:
        try:
            block = self._take(size)
        except MemoryError:
            self._refusals += 1
            self.trim(everything=True)
            raise NodeError(limits.shortage(size, f"an array of shape {shape}")) from None
        lease = np.frombuffer(block.data, dtype)
        watcher = weakref.ref(lease, self._on_return)
        self._lent[id(watcher)] = watcher, block, self._refusals
        return lease.reshape(shape)

    def trim(self, everything: bool = False) -> None:
        """Frees the blocks that have not been used since the last time."""
        for position in reversed(range(len(self._free))):
            if everything or id(self._free[position]) in self._idle:
                self._held -= self._free.pop(position).nbytes
        self._idle, self._asked_at = set(map(id, self._free)), -1
        for pool in self._pools.values():
            pool.trim(everything)

    @staticmethod
    def _give_back(lender: "weakref.ref[Buffers]", watcher: object) -> None:
        """`lender` is weak, so that a pool goes with its runner and does not await the collector."""
        if buffers := lender():
            _, block, refusals = buffers._lent.pop(id(watcher))
            if buffers._refusals == refusals:
                buffers._free.append(block)
            else:  # its launch may have been refused, and then the system has not counted it
                buffers._held -= block.nbytes

    def _take(self, size: int) -> Array:
        for position in reversed(range(len(self._free))):  # the latest is the likeliest to be in the CPU's cache
            if self._free[position].nbytes == size:
                self._idle.discard(id(block := self._free.pop(position)))
                return block
        self._claim(size)
        self._most_lent = max(self._most_lent, self._held - sum(block.nbytes for block in self._free) + size)
        while self._free and self._held + size > 2 * self._most_lent:  # sizes that keep changing must not pile up
            self._held -= self._free.pop(0).nbytes
        pages = np.empty(size + _PAGE, np.uint8)
        block = pages[(self.stats.allocations * _STAGGER - pages.ctypes.data) % _PAGE :][:size]
        self._held += size
        self.stats.allocations += 1
        return block

    def _claim(self, size: int) -> None:
        """Raise MemoryError unless `size` more bytes are free.

        The system counts a page only once it is written to, so the blocks for launches that have yet to run share one
        reading of free memory.
        """
        self._unchecked += size
        if self._unchecked < limits.UNCHECKED_BYTES:
            return
        if self._asked_at == self._runs():
            self._room -= self._unchecked - size
        else:
            self._room = limits.free_memory()
        self._unchecked = 0
        if size > self._room + sum(block.nbytes for block in self._free):
            raise MemoryError
        while size > self._room:
            self._held -= (freed := self._free.pop(0).nbytes)
            self._room += freed
        self._room, self._asked_at = self._room - size, self._runs()


def unleased(value: Value) -> Value:
    """The same memory, held by its `backing`."""
    if not isinstance(block := value.memory.backing, memoryview):
        return value
    return Value(value.type, np.frombuffer(block, (array := value.array).dtype).reshape(array.shape), value.key)


def size_of(type: Type, shape: tuple[int, ...], device: Device) -> int:
    """In bytes. Raises if the device could never hold it."""
    size = math.prod(shape + type.element.shape) * type.element.dtype.itemsize
    if size >= limits.UNCHECKED_BYTES and size > (limits.most_memory() if device.is_cpu else device.total_memory):
        raise _too_large(type, shape, size, device)
    if size and shape and size // shape[0] > LARGEST:
        raise NodeError(f"shape {shape} of {type} has rows of 2 GiB or more, which Warp cannot index; reorder its axes")
    return int(size)


def _too_large(type: Type, shape: tuple[int, ...], size: int, device: Device) -> NodeError:
    if device.is_cpu:
        return NodeError(limits.shortage(size, f"shape {shape} of {type}"))
    return NodeError(
        f"shape {shape} of {type} needs {size / 2**30:,.1f} GiB, which is more than {device} has; make it smaller"
    )
