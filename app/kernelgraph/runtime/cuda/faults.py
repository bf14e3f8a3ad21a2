"""A runner's fault record on each GPU. Reading one is a wait, so playback does it once for a frame's launches."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import FOREIGN, explained, wait_for


class LateFaultError(Exception):
    """Some launch since the last `settle` had a fault. Nothing that was computed since then can be trusted."""


class Faults:
    def __init__(self) -> None:
        self.is_deferred = False
        self._records: dict[str, Any] = {}
        self._unread: dict[str, Device] = {}
        self._numbers = np.zeros(3, np.int64)  # of the record that was last read

    @functools.cached_property
    def _copy(self) -> Any:
        return wp.array(self._numbers, device="cpu", copy=False)

    def address(self, device: Device) -> int:
        """Of the record: the site, index and size of the first fault."""
        if device.alias not in self._records:
            self._records[device.alias] = wp.zeros(3, dtype=wp.int64, device=device)
        return int(self._records[device.alias].ptr)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Launches in the block do not read the record. `settle` must follow before anyone uses their results."""
        before, self.is_deferred = self.is_deferred, True
        try:
            yield
        finally:
            self.is_deferred = before

    def expect(self, device: Device) -> int:
        """Note that a launch on `device` may write to the record, and give its address."""
        self._unread[device.alias] = device
        return self.address(device)

    def take(self, device: Device) -> list[int] | None:
        """Waits for the device, and clears its record."""
        record = self._records[device.alias]
        wp.copy(self._copy, record)
        wait_for(device)
        fault: list[int] = self._numbers.tolist()
        if fault[0]:
            record.zero_()
        del self._unread[device.alias]
        return fault if fault[0] else None

    def is_clear(self) -> bool:
        """Waits for every device that has had a launch since its record was read."""
        faults = []
        for device in list(self._unread.values()):
            try:
                faults.append(self.take(device))
            except FOREIGN as error:
                raise explained(error, device) from None
        return not any(faults)

    def settle(self) -> None:
        if self._unread and not self.is_clear():
            raise LateFaultError
