"""Starting Warp, and choosing among its devices."""

import atexit
import contextlib
import functools
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, TypeAlias

import warp as wp

from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.storage import kernel_cache

Device: TypeAlias = Any

_DRIVER_FAULT = re.compile(r"Warp CUDA error(?! 100\b).*")  # 100 means that there is no GPU, or that it was hidden
_OLDEST_DRIVERS = re.compile(r"driver only supports CUDA (\d+)\.(\d+)")  # Warp does not load these, so has no version
_start_up_output: list[str] = []


@functools.cache
def start_warp() -> None:
    if wp.config.log_level == wp.LOG_INFO:  # Warp's default, which announces every module that it loads
        wp.config.log_level = wp.LOG_WARNING
    try:
        wp.config.kernel_cache_dir = wp.config.kernel_cache_dir or _warps_cache()
        with _standard_error_kept(_start_up_output):
            wp.init()
    except OSError as error:
        raise InputError(f"cannot start Warp: {describe(error)}; set WARP_CACHE_PATH to a folder with room") from None


def _warps_cache() -> str:
    """Warp must have a folder to write in, for the kernels that a node pack launches for itself."""
    with contextlib.suppress(OSError):
        (own := kernel_cache.folder() / wp.__version__).mkdir(parents=True, exist_ok=True)
        if os.access(own, os.W_OK):
            return str(own.parent)
    atexit.register(shutil.rmtree, temporary := tempfile.mkdtemp(prefix="kernelgraph_cache_"), ignore_errors=True)
    return temporary


@contextlib.contextmanager
def _standard_error_kept(lines: list[str]) -> Iterator[None]:
    """Warp's native library warns of a missing CUDA driver there, and no setting stops it."""
    with contextlib.ExitStack() as restore:
        with contextlib.suppress(OSError):
            original = os.dup(2)
            restore.callback(os.close, original)
            file = restore.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            restore.callback(lines.extend, file)
            restore.callback(file.seek, 0)
            restore.callback(os.dup2, original, 2)
            os.dup2(file.fileno(), 2)
        yield


def available() -> list[str]:
    """The devices that can run a kernel. Warp also lists GPUs that it cannot compile for."""
    start_warp()
    return [device.alias for device in wp.get_devices() if not _is_too_old(device)]


def is_cuda(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"cuda(:\d+)?", name))


class Devices:
    """Where steps run: on the device given for the whole run, else on their own."""

    def __init__(self, override: str | None) -> None:
        start_warp()
        self._override = override
        self._found: dict[str, Device] = {}
        if override not in (None, "auto", "cpu") and not is_cuda(override):
            raise InputError(f"{override!r} is not a device; use auto, cpu, cuda or cuda:N")
        if override and override != "auto" and not _find(override):
            if obstacle := _obstacle(override):
                raise InputError(f"cannot use the device '{override}': {obstacle}; choose the device 'cpu'")
            raise InputError(f"there is no device '{override}' on this machine; it has {', '.join(available())}")

    def choose(self, saved: str) -> Device:
        name = self._override or saved
        if name not in self._found:
            if not (alias := _find(name)):
                absent = "" if name == "auto" else f"there is no device '{name}' on this machine"
                if why := _obstacle(name) or absent:
                    logging.getLogger("kernelgraph").warning("%s; using the CPU", why)
            self._found[name] = wp.get_device(alias or "cpu")
        return self._found[name]


def _find(name: str) -> str | None:
    return next((alias for alias in available() if _means(name, alias)), None)


def _means(name: str, alias: str) -> bool:
    return is_cuda(alias) if name in ("auto", "cuda") else alias == name


def _is_too_old(device: Device) -> bool:
    return bool(device.arch and device.arch < min(wp.get_cuda_supported_archs(), default=0))


def _obstacle(name: str) -> str | None:
    """Why Warp cannot use the GPU that `name` asks for. None if the machine has no such GPU."""
    for device in wp.get_devices():
        if _means(name, device.alias) and _is_too_old(device):
            needed = min(wp.get_cuda_supported_archs())
            return f"the GPU {device.alias} ({device.name}) is sm_{device.arch}, and Warp needs sm_{needed} or later"
    output, toolkit = "".join(_start_up_output), wp.get_cuda_toolkit_version()
    oldest = _OLDEST_DRIVERS.search(output)
    driver = (int(oldest[1]), int(oldest[2])) if oldest else wp.get_cuda_driver_version()
    if driver and toolkit and driver[0] < toolkit[0]:
        return f"the NVIDIA driver supports CUDA {driver[0]}.{driver[1]}, and Warp needs a driver for CUDA {toolkit[0]}"
    return fault[0].partition(" (in function")[0] if (fault := _DRIVER_FAULT.search(output)) else None
