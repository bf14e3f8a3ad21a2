"""Running source text as Python modules, none of which stays in `sys.modules`: two graphs may each have a util.py."""

import builtins
import contextlib
import functools
import linecache
import sys
import threading
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelgraph.compiler.local_finder import packages_from
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.warp_private import modules

lock = threading.RLock()  # for running a kernel's modules, which borrows `sys.path` and `sys.modules`


def filename(program: str, module: str) -> str:
    return f"<{program}/{module}>"


class Importer:
    """`texts` are by module name, and import each other whatever else the process knows by those names."""

    def __init__(self, name: str, texts: Mapping[str, str], folder: Path) -> None:
        self.name, self.texts, self.folder = name, texts, folder
        self.files = {module: filename(name, module) for module in texts}
        self._names = {module: name if module == NODE_MODULE else f"{name}_{k}" for k, module in enumerate(texts)}
        self._done: dict[str, types.ModuleType] = {}
        self._warp_modules: list[Any] = []

    @contextlib.contextmanager
    def running(self, **given: object) -> Iterator[types.ModuleType]:
        """The node's own module, which starts with the names that are `given`."""
        try:
            yield self._execute("", NODE_MODULE, given)
        finally:
            for name in self._names.values():
                sys.modules.pop(name, None)
                if (module := modules.find(name)) and module not in self._warp_modules:
                    modules.give_unique_handle(module)
                    self._warp_modules.append(module)

    def run_kernel(self) -> types.ModuleType:
        """The node's own module. A script that parses its command line finds none, and so takes its defaults."""
        with lock:
            arguments, sys.argv = sys.argv, [self.files[NODE_MODULE]]
            try:
                with packages_from(self.folder, self.texts.values()), self.running() as module:
                    return module
            finally:
                sys.argv = arguments

    def forget(self) -> None:
        """Drop the modules from Warp, and their source from `linecache`."""
        for module in self._warp_modules:
            modules.forget(module)
        for file in self.files.values():
            linecache.cache.pop(file, None)

    def _execute(self, prefix: str, short: str, given: Mapping[str, object]) -> types.ModuleType:
        """`prefix` is that of the stage whose module this is, in a fused kernel."""
        if (name := prefix + short) not in self._done:
            own = name.removesuffix(NODE_MODULE) if name.endswith(NODE_MODULE) else prefix
            source, file, module = self.texts[name], self.files[name], types.ModuleType(self._names[name])
            vars(module).update(
                given,
                __builtins__=vars(builtins) | {"__import__": functools.partial(self._import, own)},
                __file__=str(self.folder / f"{name.removeprefix(own)}.py"),
            )
            lines = [f"{line}\n" for line in source.split("\n")]
            linecache.cache[file] = len(source), None, lines, file  # where Warp reads it
            self._done[name] = sys.modules[module.__name__] = module  # where dataclasses and pickle look for it
            exec(_compiled(source, file), vars(module))
        return self._done[name]

    def _import(self, prefix: str, name: str, *arguments: Any, **named: Any) -> types.ModuleType:
        return self._execute(prefix, name, {}) if prefix + name in self.texts else __import__(name, *arguments, **named)


@functools.lru_cache(maxsize=32)  # a Python node runs on every frame
def _compiled(source: str, file: str) -> types.CodeType:
    return compile(source, file, "exec", dont_inherit=True)
