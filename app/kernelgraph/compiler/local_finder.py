"""Importing from a graph's folder only what its code asks for."""

import contextlib
import functools
import linecache
import sys
from collections.abc import Iterable, Iterator
from importlib import machinery
from pathlib import Path
from types import ModuleType

from kernelgraph.model.imports import LocalModules

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class LocalFinder(machinery.FileFinder):
    """Libraries try to import optional modules. A file with such a name beside the graph would run, unapproved."""

    def __init__(self, folder: Path, texts: Iterable[str]) -> None:
        super().__init__(str(folder), *_LOADERS)
        self._texts = texts

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        spec = super().find_spec(fullname, target)
        return spec if spec and fullname in self._modules.files else None

    @functools.cached_property
    def _modules(self) -> LocalModules:
        return LocalModules(self._texts, Path(self.path))


@contextlib.contextmanager
def packages_from(folder: Path, texts: Iterable[str]) -> Iterator[None]:
    """Lets Python import from `folder` what `texts` ask for, and then forgets it, so that an edit takes effect."""
    before, no_bytecode = set(sys.modules), sys.dont_write_bytecode
    if str(folder) not in sys.path:  # or it is that of the user's own script
        sys.path_importer_cache[str(folder)] = LocalFinder(folder, texts)
    sys.path.append(str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = no_bytecode
        imported = set(sys.modules) - before
        for top in {name for name in imported if "." not in name}:
            module = sys.modules[top]
            if any(
                Path(place).parent == folder
                for place in getattr(module, "__path__", [getattr(module, "__file__", None) or ""])
            ):
                for name in [name for name in imported if name.partition(".")[0] == top]:
                    linecache.cache.pop(getattr(sys.modules.pop(name), "__file__", None) or "", None)
        sys.path.remove(str(folder))
        sys.path_importer_cache.pop(str(folder), None)
