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
from kernelgraph.compiler.passes.checks import REPORT_KERNEL
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.compiler.translation import Translation, translate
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
        options: dict[str, Any] = translation.options | {"enable_backward": False}
        if translation.cpp:
            text = translation.cpp.whole()
            ours = wp.ModuleBuildOptions(extra_cpu_preamble=text, extra_cuda_preamble=text)
            theirs = options.get("extra_build_options")
            options["extra_build_options"] = theirs.merged(ours) if theirs else ours
        wp.set_module_options(options, self.compute.module)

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


def module_for(translation: Translation, folder: Path) -> Module:
    """Runs the program's Python, unless it is loaded already. Its imports may come from `folder`."""
    with importing.lock:
        module = _modules[translation.name] = _modules.get(translation.name) or Module(translation, folder)
        return module


def warm_up(device: Device) -> None:
    """Have the precompiled header made ready in the background. Loading from the cache never does that."""
    translation = translate(KernelKey(Sources(_WARM_UP_CODE), (), checked=True, threaded=device.is_cpu))
    module = module_for(translation, Path.cwd())
    _compiler(os.getpid()).submit(lambda: binaries.warm_up(module.compute.module, device))  # which keeps it alive
