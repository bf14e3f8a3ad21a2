"""The runtime's own C++, compiled by Warp's Clang when it is first needed."""

import functools
import tempfile
import threading
from pathlib import Path

import warp as wp

from kernelgraph.model.digests import digest
from kernelgraph.model.storage import kernel_cache
from kernelgraph.warp_private import modules

_FLAGS = "-march=native"
_lock = threading.Lock()


def addresses(file: Path, defines: str, *names: str) -> list[int]:
    """Of some functions in a file. `defines` goes before it."""
    with _lock:
        return _loaded(file, defines, names)


@functools.cache
def _loaded(file: Path, defines: str, names: tuple[str, ...]) -> list[int]:
    source = defines + file.read_text(encoding="utf-8")
    key = digest(wp.__version__, wp.get_cpu_kernel_cache_key(cpu_compiler_flags=_FLAGS), source)
    if not (data := kernel_cache.read(key).get("code.o")):
        with tempfile.TemporaryDirectory(prefix="kernelgraph_build_") as folder:
            data = modules.compile_cpp(source, Path(folder), _FLAGS)
        kernel_cache.write(key, {"code.o": data})
    return modules.load_cpp(data, f"kernelgraph_{key}", list(names))
