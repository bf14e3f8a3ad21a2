"""The modules and packages beside a graph that its code can import, found by reading it."""

import ast
import functools
import hashlib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import all_suffixes
from pathlib import Path

from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.disk import Stamp, normalised, read_text, stamp

NEVER_LOCAL = frozenset({*sys.stdlib_module_names, "warp", "numpy", "scipy", "kernelgraph"})
_BY_COMPUTED_NAME = re.compile(r"import_module|__import__|runpy|spec_from_file|pickle|\b(joblib|dill|torch\.load)\b")
_SUFFIXES = tuple(all_suffixes())


class LocalModules:
    """The modules in a folder that some texts import, directly or through each other.

    Code that imports by a computed name, as unpickling does, is taken to import them all.
    """

    def __init__(self, texts: Iterable[str], folder: Path, code_files: Iterable[Path] = ()) -> None:
        """The text of each of `code_files` is added to `texts`."""
        self.folder = folder
        self.files: dict[str, list[Path]] = {}  # by the name that imports them
        self.stamps: dict[Path, Stamp] = {file: stamp(file) for file in code_files}  # of every path examined
        self.texts = list(dict.fromkeys([*texts, *map(_text, self.stamps, self.stamps.values())]))
        seen = set(NEVER_LOCAL)
        for text in self.texts:  # which grows
            names = imported_names(text) | (self._all_names(text) if imports_by_computed_name(text) else set())
            for name in sorted(names - seen):
                seen.add(name)
                if files := self._files_of(name):
                    self.files[name] = files
                    self.texts += (_text(file, self.stamps[file]) for file in files if file.suffix == ".py")

    def differences(self, folder: Path) -> tuple[list[str], list[str]]:
        """The names that the code would not find in another folder, and those that would be other code there."""
        there = LocalModules(self.texts, folder)
        different = [name for name in there.files if there._hashes(name) != self._hashes(name)]
        return [name for name in self.files if name not in there.files], different

    def left_behind(self, folder: Path) -> list[str]:
        """A warning for each module that would be missing or different if the code moved to another folder."""
        missing, different = self.differences(folder)
        return [
            *(f"the code imports {name} from {self.folder}; copy it to {folder}" for name in missing),
            *(f"the code will import another {name}, the one in {folder}" for name in different),
        ]

    def places(self, names: Iterable[str]) -> list[Path]:
        """The modules' files and the packages' folders."""
        tops = (file.relative_to(self.folder).parts[0] for name in names for file in self.files[name])
        return [self.folder / top for top in dict.fromkeys(tops)]

    def _hashes(self, name: str) -> dict[Path, str]:
        return {file.relative_to(self.folder): content_hash(file) for file in self.files.get(name, ())}

    def _files_of(self, name: str) -> list[Path]:
        candidates = [
            *(self.folder / f"{name}{suffix}" for suffix in _SUFFIXES),
            *self._walk(self.folder / name, set()),
        ]
        self.stamps |= {file: stamp(file) for file in candidates}
        return list(filter(os.path.isfile, candidates))

    def _walk(self, folder: Path, visited: set[str]) -> Iterator[Path]:
        """It follows symbolic links, as Python does."""
        self.stamps[folder] = stamp(folder)
        if os.path.isdir(folder) and (real := os.path.realpath(folder)) not in visited:
            visited.add(real)
            for name in _listing(folder):
                if name.endswith(_SUFFIXES):
                    yield folder / name
                elif name.isidentifier() and name != "__pycache__" and os.path.isdir(folder / name):
                    yield from self._walk(folder / name, visited)

    def _all_names(self, text: str) -> set[str]:
        """A folder with no __init__.py counts only if the text names it, since it may hold any number of files."""
        self.stamps[self.folder] = stamp(self.folder)
        words = set(re.findall(r"\w+", text))
        return {
            name.partition(".")[0]
            for name in _listing(self.folder)
            if name.endswith(_SUFFIXES) or name in words or os.path.isfile(self.folder / name / "__init__.py")
        } - {""}


@functools.lru_cache(maxsize=4096)
def imported_names(text: str) -> frozenset[str]:
    """The top-level names in its import statements. Code that Python cannot read has none."""
    names = []
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(normalised(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)


@functools.lru_cache(maxsize=4096)
def imports_by_computed_name(text: str) -> bool:
    return bool(_BY_COMPUTED_NAME.search(text))


@functools.lru_cache(maxsize=1024)
def _text(file: Path, version: Stamp) -> str:
    try:
        return read_text(file)
    except InputError:  # which the node that needs it reports
        return ""


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def content_hash(file: Path) -> str:
    """Empty for a file that cannot be read."""
    return _hash(file, stamp(file))


@functools.lru_cache(maxsize=4096)
def _hash(file: Path, version: Stamp) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return ""
