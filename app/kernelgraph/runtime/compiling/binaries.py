"""Warp's modules and plain C++ as machine code, by way of the kernel cache.

Warp compiles in a temporary folder and never sees the cache, since it would load a damaged entry, and LLVM ends the
process if it cannot write.
"""

import contextlib
import errno
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import warp as wp

from kernelgraph.model.digests import digest
from kernelgraph.model.storage import kernel_cache
from kernelgraph.runtime.devices import Device
from kernelgraph.warp_private import modules

_SPACE_NEEDED = 16 * 2**20  # for a precompiled header and a large module
_headers: dict[tuple[Path, str], set[str]] = {}  # the files that this process has put in each folder, for each key


def is_loaded(module: Any, device: Device, block_dim: int) -> bool:
    return modules.is_loaded(module, device, _block_dim(device, block_dim))


def load(module: Any, device: Device, block_dim: int) -> None:
    block_dim = _block_dim(device, block_dim)
    with _built(module, device, block_dim) as binary:
        modules.load_from(binary.parent, module, device, block_dim)


def code(module: Any, device: Device | None, block_dim: int) -> tuple[str, bytes]:
    """The binary's name and content. With no device it is PTX, which needs neither a GPU nor a driver."""
    with _built(module, device, _block_dim(device, block_dim)) as binary:
        return binary.name, binary.read_bytes()


def object_code(source: str, options: dict[str, Any], needs_warp: bool = False, is_cached: bool = True) -> bytes:
    """For the CPU. `options` are as `modules.cpu_options` gives them."""
    cpu = wp.get_cpu_kernel_cache_key(cpu_compiler_flags=options["cpu_compiler_flags"])
    key = digest(wp.__version__, cpu, ascii(sorted(options.items())), source)
    if is_cached and (data := kernel_cache.read(key).get("code.o")):
        return data
    with _temporary() as folder, _compiling(folder, options if needs_warp else None):
        data = modules.compile_cpp(source, folder, options, needs_warp)
    if is_cached:
        kernel_cache.write(key, {"code.o": data})
    return data


def warm_up() -> None:
    """Has the precompiled header ready for this thread's next compile."""
    object_code("", modules.cpu_options({}), needs_warp=True, is_cached=False)


def has_header() -> bool:
    return kernel_cache.holds(_header_key(modules.cpu_options({})))


def _block_dim(device: Device | None, wanted: int) -> int:
    return 1 if device and device.is_cpu else wanted


@contextlib.contextmanager
def _built(module: Any, device: Device | None, block_dim: int) -> Iterator[Path]:
    names = modules.file_names(module, device, block_dim)
    key = digest(wp.__version__, names, modules.content_hash(module, block_dim))
    with _temporary() as temporary:
        folder = temporary / "module"
        if (files := kernel_cache.read(key)).keys() == set(names):
            _unpack(files, folder)
        else:
            with _compiling(temporary, modules.options_of(module, block_dim) if device and device.is_cpu else None):
                modules.compile_into(folder, module, device, block_dim)
            kernel_cache.write(key, {name: (folder / name).read_bytes() for name in names})
        yield folder / names[0]


@contextlib.contextmanager
def _temporary() -> Iterator[Path]:
    # LLVM keeps a large binary mapped once it is loaded, and then Windows or NFS may refuse to remove the folder.
    with tempfile.TemporaryDirectory(prefix="kernelgraph_build_", ignore_cleanup_errors=True) as temporary:
        if os.fsencode(temporary) != temporary.encode(errors="replace"):  # Warp hands its paths to LLVM as UTF-8
            raise OSError(errno.EILSEQ, f"Warp cannot use {tempfile.gettempdir()}; set TMPDIR to a name in ASCII")
        yield Path(temporary)


def _compiling(folder: Path, header_options: dict[str, Any] | None) -> contextlib.AbstractContextManager[None]:
    if shutil.disk_usage(folder).free < _SPACE_NEEDED:
        raise OSError(errno.ENOSPC, f"no room to compile in {tempfile.gettempdir()}; free some space, or set TMPDIR")
    return _header_kept(header_options) if header_options else contextlib.nullcontext()


@contextlib.contextmanager
def _header_kept(options: dict[str, Any]) -> Iterator[None]:
    """Warp spends seconds on a precompiled header in each process, unless it finds one in its temporary folder.

    It deletes one that Clang refuses, and compiles without.
    """
    if not (folder := modules.header_folder()):
        yield
        return
    key = _header_key(options)
    if not _headers.get((folder, key)):
        _unpack(files := kernel_cache.read(key), folder)
        _headers[folder, key] = set(files)
    kept, before = _headers.pop((folder, key)), set(folder.glob("*.pch"))
    yield  # a kernel that Clang refuses costs the header too, so after a failure it is unpacked again
    present = {file for file in folder.glob("*.pch") if file.name in kept or file not in before}
    _headers[folder, key] = {file.name for file in present}
    if _headers[folder, key] != kept:
        kernel_cache.write(key, {file.name: file.read_bytes() for file in present})


def _header_key(options: dict[str, Any]) -> str:
    return digest(_installation(), modules.header_options(options))


@functools.cache
def _installation() -> str:
    """A header holds the paths and times of its sources, and the kind of CPU."""
    sources = modules.header_sources()
    cpu = wp.get_cpu_kernel_cache_key(cpu_compiler_flags="-march=native")
    return digest(cpu, wp.get_device("cpu").name, [(source, source.stat().st_mtime_ns) for source in sources])


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (part := folder / "part").write_bytes(data)
        part.replace(folder / name)
