"""Failures that are not a graph's own: memory that runs out, a GPU that has crashed, and a caller's capture."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import warp as wp

from kernelgraph.model.errors import Error, InputError, NodeError, describe
from kernelgraph.runtime.devices import Device

FOREIGN = (MemoryError, RuntimeError)  # Warp raises the second for all that CUDA refuses, allocations included
watchers: list[Callable[[], None]] = []  # told at once when a device is lost, while its node is still announced
capturing = threading.RLock()  # CUDA refuses a wait in any thread while a graph is being captured, so both hold this


class DeviceLostError(NodeError):
    """After an illegal address or a trap, CUDA refuses everything until the process ends."""


def wait_for(device: Device) -> None:
    with capturing:
        wp.synchronize_device(device)


def explained(error: Exception, device: Device | None = None) -> Error:
    """What to report of a failure on `device`. If that is lost, whatever else went wrong follows from it."""
    if device and device.is_cuda and not (isinstance(error, DeviceLostError) or _is_capturing(device)):
        try:
            wait_for(device)
        except RuntimeError as lasting:
            for watcher in watchers:
                watcher()
            return DeviceLostError(
                f"{device} has crashed, and this process cannot use it again ({lasting}); "
                "look for an index outside its array, and start Python again"
            )
    return error if isinstance(error, Error) else NodeError(describe(error))


@contextmanager
def memory_errors_explained() -> Iterator[None]:
    """For the work around the nodes, such as copying what goes in and comes out."""
    try:
        yield
    except MemoryError as error:
        raise explained(error) from None


def refuse_capture() -> None:
    """Warp would record the launches without running them, and outputs would hold whatever their memory did."""
    for device in wp.get_devices():
        if (device.is_cpu or device.has_context) and _is_capturing(device):  # asking would make a context
            raise InputError(f"a graph cannot run while Warp is capturing on {device}; run it outside the capture")


def _is_capturing(device: Device) -> bool:
    """For the caller. A capture of our own, in another thread, is waited for."""
    with capturing:
        return bool(device.is_capturing)
