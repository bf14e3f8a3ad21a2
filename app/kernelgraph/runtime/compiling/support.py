"""The runtime's own C++. Warp's Clang compiles it when it is first needed, unless a package has brought it."""

import functools
import threading
from collections.abc import Iterable
from pathlib import Path

from kernelgraph.model.digests import digest
from kernelgraph.runtime.compiling import binaries
from kernelgraph.warp_private import modules

provided: dict[str, bytes] = {}  # object files, by their names
_lock = threading.Lock()
_loaded: dict[str, modules.ObjectFile] = {}


class Support:
    def __init__(self, files: Iterable[Path], defines: str = "") -> None:
        self.source = defines + "".join(file.read_text(encoding="utf-8") for file in files)
        self.name = f"support_{digest(self.source)}"
        self.address = functools.cache(self._address)

    def code(self, flags: str | None = None) -> bytes:
        """By default with the kernels' own flags, since Warp compiles nothing with others until they are done."""
        options = modules.cpu_options({"cpu_compiler_flags": flags, "optimization_level": 2, "mode": "release"})
        return binaries.object_code(self.source, options)

    def _address(self, function: str) -> int:
        with _lock:
            if self.name not in _loaded:
                _loaded[self.name] = modules.ObjectFile(provided.get(self.name) or self.code())
            return _loaded[self.name].address(function)
