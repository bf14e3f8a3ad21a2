"""Devices that are CUDA to Kernelgraph and the CPU to Warp, so that the host's side of the CUDA path runs anywhere.

Each has memory of its own, which holds rubbish when it is new and once it is freed. A graph is Warp's capture on the
CPU, which freezes arguments as CUDA's does. Each counts what would cost time on a real GPU, and refuses all of that
during a capture. Threads run in turn, so this says nothing about races, streams or the driver.

To run the tests marked `gpu` on them: pytest -p pretend_gpu -m gpu
"""

import collections
import contextlib
import copy
import ctypes
import itertools
import sys

import pytest
import warp as wp
from warp._src import context

from kernelgraph.runtime import devices

_ILLEGAL = "CUDA error 700: an illegal memory access was encountered"


def _is_ours():
    return sys._getframe(2).f_globals["__name__"].startswith("kernelgraph")


class _Memory(context.CpuDefaultAllocator):
    def allocate(self, size):
        self.device.count("allocations")
        if self.device.refusal:
            raise RuntimeError(f"Failed to allocate {size} bytes on device '{self.device}'")
        return ctypes.memset(super().allocate(size), 0x5B, size)

    def deallocate(self, address, size):
        super().deallocate(ctypes.memset(address, 0x5B, size), size)


class Gpu(wp.Device):
    is_cuda = property(lambda self: _is_ours())
    is_cpu = property(lambda self: not _is_ours())
    __hash__ = object.__hash__
    refusal = None  # "full", or "crashed"
    is_busy = False  # with work that nobody has waited for

    def count(self, event):
        assert not self.is_capturing, f"{event} during a capture"
        self.counts[event] += 1

    def work(self, event):
        if not self.is_capturing:
            self.count(event)
            self.is_busy = True

    def wait(self):
        if self.refusal == "crashed":
            raise RuntimeError(_ILLEGAL)
        self.count("waits" if self.is_busy else "idle waits")
        self.is_busy = False

    def __eq__(self, other):
        return other is self or (isinstance(other, str) and other == self.alias)


@contextlib.contextmanager
def gpus(count=2):
    devices.start_warp()
    made = [copy.copy(wp.get_device("cpu")) for _ in range(count)]

    def watch(owner, name, note, device_of=lambda subject: subject.device):
        original = getattr(owner, name)

        def watched(*arguments, **options):
            subject = arguments[0] if arguments else options.get("device")
            if (device := device_of(subject)) in made:
                note(device, subject)
            return original(*arguments, **options)

        patch.setattr(owner, name, watched)

    def download(gpu, array):
        gpu.wait()
        gpu.count("downloads")
        gpu.counts["downloaded bytes"] += array.size * wp.types.type_size_in_bytes(array.dtype)

    def counted_copy(target, source, *arguments, copy=wp.copy, **options):
        if target.device in made:
            target.device.work("copies")
        elif source.device in made and _is_ours():  # Warp's own is part of `numpy`
            download(source.device, source)
        copy(target, source, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        watch(wp, "synchronize_device", lambda gpu, _: gpu.wait(), wp.get_device)
        watch(wp.array, "numpy", download)
        patch.setattr(wp, "copy", counted_copy)
        watch(wp.Launch, "launch", lambda gpu, _: gpu.work("launches"))
        watch(wp, "capture_launch", lambda gpu, _: gpu.work("graphs"))
        watch(wp, "capture_begin", lambda gpu, _: gpu.count("captures"), wp.get_device)
        watch(wp.HashGrid, "build", lambda gpu, _: gpu.work("builds"))
        watch(wp.Mesh, "refit", lambda gpu, _: gpu.work("builds"))
        numpy = wp.array.numpy  # on the CPU it gives the array's own memory
        patch.setattr(wp.array, "numpy", lambda a, **k: numpy(a, **k).copy() if a.device in made else numpy(a, **k))
        patch.setattr(wp, "Stream", lambda device: None)
        for number, gpu in enumerate(made):
            gpu.__class__, gpu.alias, gpu.counts = Gpu, f"cuda:{number}", collections.Counter()
            gpu.default_allocator = _Memory(gpu)
            gpu.default_allocator.device = gpu
            patch.setitem(context.runtime.device_map, gpu.alias, gpu)
            patch.setitem(context.runtime.device_map, gpu, gpu)
        patch.setattr(wp, "get_devices", lambda: [wp.get_device("cpu"), *made])
        yield made


@contextlib.contextmanager
def crashing(gpu, after=0):
    """So many of the user's kernels run well. The next leaves the device refusing everything, as CUDA does."""
    launch, counted = wp.Launch.launch, itertools.count()

    def fatal(self, stream=None):
        if self.device is gpu and self.kernel.key == "compute" and next(counted) >= after:
            gpu.refusal = "crashed"
        if self.device is gpu and gpu.refusal:
            raise RuntimeError(_ILLEGAL)
        launch(self, stream)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wp.Launch, "launch", fatal)
        yield


@pytest.fixture(scope="session", autouse=True)
def pretend_gpus(kernel_cache):
    with gpus() as made:
        yield made
