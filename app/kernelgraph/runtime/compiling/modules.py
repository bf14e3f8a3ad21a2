"""Generated source loaded as Warp modules. They are shared by the whole process, and unloaded when unused."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import warp as wp

from kernelgraph.compiler import importing
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.local_finder import packages_from
from kernelgraph.compiler.passes.checks import REPORT_KERNEL
from kernelgraph.compiler.program import Program, translate
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.runtime.compiling import binaries
from kernelgraph.runtime.devices import Device

watchers: list[Callable[[bool], None]] = []  # told when each compile begins, and when it ends
_modules: weakref.WeakValueDictionary[str, "Module"] = weakref.WeakValueDictionary()
_WARM_UP_CODE = "@wp.kernel\ndef compute(inputs, outputs):\n    assert wp.sin(float(wp.tid())) >= 0.0"


@functools.cache
def _compiler(process: int) -> ThreadPoolExecutor:
    """Warp's precompiled header belongs to one thread, so that thread compiles everything.

    There is one for each process, because threads do not survive a fork.
    """
    return ThreadPoolExecutor(1, "kernelgraph-compiler")


class Module:
    def __init__(self, program: Program, folder: Path) -> None:
        importer = importing.Importer(program.name, program.modules, folder)
        forget = weakref.finalize(self, importer.forget)
        forget.atexit = False
        try:
            with packages_from(folder, program.modules.values()), importer.running() as module:
                namespace = vars(module)
        except BaseException:
            forget()  # now, lest it happen after another attempt has taken the same names
            raise
        self.compute = namespace["compute"]
        self.report = namespace.get(REPORT_KERNEL)
        self.lock = threading.Lock()  # a module has one fault record, and one memory for tiles
        self.seconds_per_thread = 1.0  # as last measured. Until then, it is taken to be worth every core.
        wp.set_module_options({"enable_backward": False}, self.compute.module)

    def load(self, device: Device, block_dim: int) -> None:
        load(self.compute.module, device, block_dim)

    def load_later(self, device: Device, block_dim: int) -> Future[None]:
        return _compiler(os.getpid()).submit(binaries.load, self.compute.module, device, block_dim)

    def code(self, device: Device | None, block_dim: int) -> tuple[str, bytes]:
        return _compiler(os.getpid()).submit(binaries.code, self.compute.module, device, block_dim).result()


def load(module: Any, device: Device, block_dim: int) -> None:
    """Compile one of Warp's modules for a device, or find that done in the kernel cache."""
    if binaries.is_loaded(module, device, block_dim):
        return
    for watcher in watchers:
        watcher(True)
    try:
        _compiler(os.getpid()).submit(binaries.load, module, device, block_dim).result()
    finally:
        for watcher in watchers:
            watcher(False)


def module_for(program: Program, folder: Path) -> Module:
    """Runs the program's Python, unless it is loaded already. Its imports may come from `folder`."""
    with importing.lock:
        module = _modules[program.name] = _modules.get(program.name) or Module(program, folder)
        return module


def warm_up(device: Device) -> None:
    """Have the precompiled header made ready in the background. Loading from the cache never does that."""
    program = translate(KernelKey(Sources(_WARM_UP_CODE), (), checked=True, threaded=device.is_cpu))
    module = module_for(program, Path.cwd())
    _compiler(os.getpid()).submit(lambda: binaries.warm_up(module.compute.module, device))  # which keeps it alive
