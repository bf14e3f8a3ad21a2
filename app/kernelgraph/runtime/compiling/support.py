"""The runtime's own C++. Warp's Clang compiles it when it is first needed, unless a package has brought it."""

import functools
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

import warp as wp

from kernelgraph.model.digests import digest
from kernelgraph.model.storage import kernel_cache
from kernelgraph.warp_private import modules

provided: dict[str, bytes] = {}  # object files, by their names
_lock = threading.Lock()
_loaded: set[str] = set()


class Support:
    def __init__(self, files: Iterable[Path], defines: str = "") -> None:
        self.source = defines + "".join(file.read_text(encoding="utf-8") for file in files)
        self.name = f"support_{digest(self.source)}"
        self.address = functools.cache(self._address)

    def code(self, flags: str = "-march=native") -> bytes:
        key = digest(wp.__version__, wp.get_cpu_kernel_cache_key(cpu_compiler_flags=flags), self.source)
        if not (data := kernel_cache.read(key).get("code.o")):
            with tempfile.TemporaryDirectory(prefix="kernelgraph_build_") as folder:
                data = modules.compile_cpp(self.source, Path(folder), flags)
            kernel_cache.write(key, {"code.o": data})
        return data

    def _address(self, function: str) -> int:
        with _lock:
            if self.name not in _loaded:
                modules.load_cpp(provided.get(self.name) or self.code(), self.name)
                _loaded.add(self.name)
            return modules.look_up(self.name, function)
