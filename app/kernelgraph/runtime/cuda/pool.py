"""A pool of one GPU's memory. A steady frame allocates nothing, and meets the same few addresses again and again."""

import weakref
from typing import Any

import warp as wp

from kernelgraph.runtime.devices import Device


class DevicePool:
    """A block returns when its array has gone. All work is on one stream, so it may be lent again at once."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._free: list[Any] = []
        self._idle: set[int] = set()  # the addresses of those that nobody has wanted since the last `trim`
        self._lent = self._most_lent = 0  # bytes

    def take(self, shape: tuple[int, ...], dtype: Any, size: int) -> Any:
        # The lowest address, not the latest block: then the choice does not depend on the order in which they came.
        if fitting := [(block.ptr, k) for k, block in enumerate(self._free) if block.capacity == size]:
            block = self._free.pop(min(fitting)[1])
            self._idle.discard(block.ptr)
        else:
            block = self._allocate(shape, dtype, size)
        self._lent += size
        lease = wp.array(ptr=block.ptr, dtype=dtype, shape=shape, device=self.device)
        weakref.finalize(lease, self._give_back, weakref.ref(self), block).atexit = False
        return lease

    def trim(self, everything: bool = False) -> None:
        """Frees the blocks that have not been used since the last time."""
        self._free = [block for block in self._free if not (everything or block.ptr in self._idle)]
        self._idle = {block.ptr for block in self._free}

    def _allocate(self, shape: tuple[int, ...], dtype: Any, size: int) -> Any:
        self._most_lent = max(self._most_lent, self._lent + size)
        while sum(block.capacity for block in self._free) > self._most_lent:  # changing sizes must not pile up
            self._free.pop(0)
        try:
            return wp.empty(shape, dtype=dtype, device=self.device)
        except RuntimeError:
            self.trim(everything=True)
            return wp.empty(shape, dtype=dtype, device=self.device)

    @staticmethod
    def _give_back(lender: "weakref.ref[DevicePool]", block: Any) -> None:
        if pool := lender():
            pool._free.append(block)
            pool._lent -= block.capacity
