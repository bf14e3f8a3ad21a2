"""Generated source, compiled and loaded. Modules are shared by the whole process, and unloaded when unused."""

import abc
import contextlib
import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import warp as wp

from kernelgraph.compiler import importing
from kernelgraph.compiler.passes.checks import REPORT_KERNEL
from kernelgraph.compiler.translation import Translation
from kernelgraph.runtime.compiling import background, binaries
from kernelgraph.runtime.devices import Device
from kernelgraph.warp_private import arguments, modules

watchers: list[Callable[[bool], None]] = []  # told when each compile begins, and when it ends
_modules: weakref.WeakValueDictionary[str, "Module"] = weakref.WeakValueDictionary()
_MOST_COMPILERS = 4
_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


@functools.cache
def _compiler(process: int, needs_warp: bool) -> ThreadPoolExecutor:
    """Warp's precompiled header belongs to a thread, so one compiles everything that needs it.

    Each process has its own, because threads do not survive a fork.
    """
    return ThreadPoolExecutor(1 if needs_warp else _MOST_COMPILERS, "kernelgraph-compiler")


class Module(abc.ABC):
    needs_warp = True

    def __init__(self) -> None:
        self.lock = threading.RLock()  # a module has one fault record, and one memory for tiles
        self._loading = threading.Lock()

    def load(self, device: Device, block_dim: int) -> None:
        if self._loading.locked() or not self._is_loaded(device, block_dim):
            with _watched():
                self.load_later(device, block_dim).result()

    def load_later(self, device: Device, block_dim: int) -> Future[None]:
        def work() -> None:
            with self._loading:
                if not self._is_loaded(device, block_dim):
                    self._load(device, block_dim)

        return _compiler(os.getpid(), self.needs_warp).submit(work)

    def code(self, device: Device | None, block_dim: int) -> tuple[str, bytes]:
        """The binary's name and content."""
        return _compiler(os.getpid(), self.needs_warp).submit(self._code, device, block_dim).result()

    @abc.abstractmethod
    def _is_loaded(self, device: Device, block_dim: int) -> bool: ...

    @abc.abstractmethod
    def _load(self, device: Device, block_dim: int) -> None: ...

    @abc.abstractmethod
    def _code(self, device: Device | None, block_dim: int) -> tuple[str, bytes]: ...


class WarpModule(Module):
    def __init__(self, translation: Translation, folder: Path) -> None:
        super().__init__()
        folder = translation.kernel_key.sources.folder or folder
        importer = importing.Importer(translation.name, translation.modules, folder)
        forget = weakref.finalize(self, importer.forget)
        forget.atexit = False
        try:
            namespace = vars(importer.run_kernel())
        except BaseException:
            forget()  # now, lest it happen after another attempt has taken the same names
            raise
        self.compute = namespace["compute"]
        self.report = namespace.get(REPORT_KERNEL)
        options: dict[str, Any] = translation.options | {"enable_backward": False}
        if translation.cpp:
            text = translation.cpp.whole()
            ours = wp.ModuleBuildOptions(extra_cpu_preamble=text, extra_cuda_preamble=text)
            theirs = options.get("extra_build_options")
            options["extra_build_options"] = theirs.merged(ours) if theirs else ours
        wp.set_module_options(options, self.compute.module)

    def _is_loaded(self, device: Device, block_dim: int) -> bool:
        return binaries.is_loaded(self.compute.module, device, block_dim)

    def _load(self, device: Device, block_dim: int) -> None:
        binaries.load(self.compute.module, device, block_dim)

    def _code(self, device: Device | None, block_dim: int) -> tuple[str, bytes]:
        return binaries.code(self.compute.module, device, block_dim)


class CpuModule(Module):
    """One whose translation has a schedule. It is called directly, and Warp knows nothing of it."""

    def __init__(self, translation: Translation) -> None:
        super().__init__()
        self._cpp, self._options = translation.cpp, translation.options
        self.needs_warp = bool(self._cpp and self._cpp.needs_warp)
        self.cost = ctypes.c_double(1)  # seconds for each thread, as last measured. At first it is worth every core.
        self._file: modules.ObjectFile | None = None

    def link(self, data: bytes, kernel: str = "compute", report: str | None = "report", rank: int = 1) -> None:
        """A package has other names for the two kernels, and their `rank` is how many indices they take."""
        file, fields = modules.ObjectFile(data), (ctypes.c_int64 * 4)()
        self.address = file.address(arguments.ENTRY.format(kernel))
        self.bounds = ctypes.addressof(arguments.one_thread(rank))
        if report:  # it gives the address of the record
            given = ctypes.byref(arguments.one_thread(1)), ctypes.byref(ctypes.c_void_p(ctypes.addressof(fields)))
            _ENTRY(file.address(arguments.ENTRY.format(report)))(*given)
        self.record = type(fields).from_address(fields[3]) if report else fields
        self._file = file

    def take_fault(self) -> list[int] | None:
        """Its site, index and size. The record is left clear."""
        if not self.record[0]:
            return None
        fault, self.record[:3] = self.record[:3], [0, 0, 0]
        return fault

    def _is_loaded(self, device: Device, block_dim: int) -> bool:
        return bool(self._file)

    def _load(self, device: Device, block_dim: int) -> None:
        self.link(self._code(device, block_dim)[1])

    def _code(self, device: Device | None, block_dim: int) -> tuple[str, bytes]:
        assert self._cpp
        options = modules.cpu_options(self._options)
        if options["optimization_level"] is None:
            options["cpu_level"] = self._cpp.level
        return "code.o", binaries.object_code(self._cpp.whole(), options, self.needs_warp)


def load(module: Any, device: Device, block_dim: int) -> None:
    """Compile one of Warp's modules for a device, or find that done in the kernel cache."""
    if not binaries.is_loaded(module, device, block_dim):
        start = functools.partial(_compiler(os.getpid(), True).submit, binaries.load, module, device, block_dim)
        with _watched():
            background.compiled((module, device.alias, block_dim), start)


@contextlib.contextmanager
def _watched() -> Iterator[None]:
    for watcher in watchers:
        watcher(True)
    try:
        yield
    finally:
        for watcher in watchers:
            watcher(False)


def module_for(translation: Translation, folder: Path) -> Module:
    """Runs the program's Python, unless it is loaded already. Its imports may come from `folder`."""
    with importing.lock:
        if not (module := _modules.get(translation.name)):
            module = CpuModule(translation) if translation.schedule else WarpModule(translation, folder)
            _modules[translation.name] = module
        return module


def warm_up() -> None:
    """Have the precompiled header made ready in the background. Loading from the cache never does that."""
    _compiler(os.getpid(), True).submit(binaries.warm_up)


@functools.cache  # once is enough
def expect_header() -> None:
    """If the cache has none, it is made while the kernels before the one that needs it are compiled."""
    if not binaries.has_header():
        warm_up()
