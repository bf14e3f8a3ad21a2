"""Generated source loaded as Warp modules. They are shared by the whole process, and unloaded when unused."""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import warp as wp

from kernelgraph.compiler import importing
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.passes.checks import REPORT_KERNEL
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.compiler.translation import Translation, translate
from kernelgraph.runtime.compiling import binaries
from kernelgraph.runtime.devices import Device

watchers: list[Callable[[bool], None]] = []  # told when each compile begins, and when it ends
_modules: weakref.WeakValueDictionary[str, "Module"] = weakref.WeakValueDictionary()
_WARM_UP_CODE = "@wp.kernel\ndef compute(inputs, outputs):\n    assert wp.sin(float(wp.tid())) >= 0.0"


@functools.cache
def _compiler(process: int, threads: int) -> ThreadPoolExecutor:
    """Warp's precompiled header belongs to a thread, so the same ones compile everything.

    Each process has its own, because threads do not survive a fork.
    """
    return ThreadPoolExecutor(threads, "kernelgraph-compiler")


class Module:
    def __init__(self, translation: Translation, folder: Path) -> None:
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
        self.lock = threading.Lock()  # a module has one fault record, and one memory for tiles
        self.seconds_per_thread = 1.0  # as last measured. Until then, it is taken to be worth every core.
        self._loading = threading.Lock()
        options: dict[str, Any] = translation.options | {"enable_backward": False}
        if translation.cpp:
            text = translation.cpp.whole()
            if options.get("optimization_level") is None and wp.config.optimization_level is None:
                options["optimization_level"] = translation.cpp.level
            ours = wp.ModuleBuildOptions(extra_cpu_preamble=text, extra_cuda_preamble=text)
            theirs = options.get("extra_build_options")
            options["extra_build_options"] = theirs.merged(ours) if theirs else ours
        wp.set_module_options(options, self.compute.module)

    def load(self, device: Device, block_dim: int) -> None:
        if self._loading.locked() or not binaries.is_loaded(self.compute.module, device, block_dim):
            with _watched():
                self.load_later(device, block_dim).result()

    def load_later(
        self, device: Device, block_dim: int, threads: int = 1, after: Future[None] | None = None
    ) -> Future[None]:
        """It waits for `after`, which leaves the precompiled header in the cache for other threads."""

        def work() -> None:
            wait([after] if after else [])
            with self._loading:
                if not binaries.is_loaded(self.compute.module, device, block_dim):
                    binaries.load(self.compute.module, device, block_dim)

        return _compiler(os.getpid(), threads).submit(work)

    def code(self, device: Device | None, block_dim: int) -> tuple[str, bytes]:
        return _compiler(os.getpid(), 1).submit(binaries.code, self.compute.module, device, block_dim).result()


def load(module: Any, device: Device, block_dim: int) -> None:
    """Compile one of Warp's modules for a device, or find that done in the kernel cache."""
    if not binaries.is_loaded(module, device, block_dim):
        with _watched():
            _compiler(os.getpid(), 1).submit(binaries.load, module, device, block_dim).result()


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
        module = _modules[translation.name] = _modules.get(translation.name) or Module(translation, folder)
        return module


def warm_up(device: Device) -> None:
    """Have the precompiled header made ready in the background. Loading from the cache never does that."""
    translation = translate(KernelKey(Sources(_WARM_UP_CODE), (), checked=True, threaded=device.is_cpu))
    module = module_for(translation, Path.cwd())
    _compiler(os.getpid(), 1).submit(lambda: binaries.warm_up(module.compute.module, device))  # which keeps it alive
