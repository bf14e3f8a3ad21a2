"""The files that one run reads and writes. No file may be both, and none may have two writers."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.dependencies import files_behind
from kernelgraph.model.storage.file_kinds import check_kind
from kernelgraph.model.storage.sequences import fits


class _Use(NamedTuple):
    path: Path
    user: str  # such as "--report" or "node 'save'"


class _Uses:
    """Paths by the files that they lead to, whatever the links and the spelling."""

    def __init__(self) -> None:
        self._by_name: dict[Path, _Use] = {}
        self._by_inode: dict[tuple[int, int], _Use] = {}

    def add(self, use: _Use, name: Path) -> None:
        self._by_name.setdefault(name, use)
        if inode := _inode(name):
            self._by_inode[inode] = use

    def has_folder_of(self, name: Path) -> bool:
        return any(folder in self._by_name for folder in name.parents)

    def overlapping(self, name: Path) -> Iterator[_Use]:
        """The uses of this file, of a folder that it is in and, if it is a folder, of anything in it."""
        if not self._by_name:
            return
        for other in (other for other in (name, *name.parents) if other in self._by_name):
            if other == name or not os.path.isfile(other):  # nothing is inside a file, as writing will say
                yield self._by_name[other]
        # The number of a file that has been replaced may since have gone to another.
        if (inode := _inode(name)) and (use := self._by_inode.get(inode)) and _inode(use.path) == inode:
            yield use
        if os.path.isdir(name):
            yield from (use for other, use in self._by_name.items() if name in other.parents)


class FileUse:
    """Whichever of two conflicting uses is declared second raises, so declare all that is known before any work."""

    def __init__(self) -> None:
        self._reads, self._writes = _Uses(), _Uses()
        self._seen: set[Path] = set()  # of the reads, most of which come again on every frame
        self._checked: set[_Use] = set()  # likewise, of the writes
        self._new: set[Path] = set()  # files that were not there, so that a folder that is read loses nothing by them
        self._patterns: dict[Path, str] = {}  # with their readers

    def read_matching(self, pattern: Path, reader: str) -> None:
        """A new file that fits it would move the later ones to other frames."""
        self._patterns[_real_name(pattern)] = reader
        for write in self._checked:
            self._check_unlisted(write)

    def read(self, paths: Iterable[Path], reader: str) -> None:
        """With the files that these refer to."""
        for path in (path for path in paths if path not in self._seen):
            for file in (file for file in files_behind(path) if file not in self._seen):
                use, name = _Use(file, reader), _real_name(file)
                for write in self._writes.overlapping(name):
                    if write.path not in self._new or not (os.path.isdir(name) or self._reads.has_folder_of(name)):
                        raise _conflict(write, use)
                self._reads.add(use, name)
                self._seen.add(file)

    def write(self, path: Path, writer: str, kind: str | None = None) -> None:
        """`kind` is that of a file whose suffix does not say."""
        if (use := _Use(path, writer)) not in self._checked:
            if not os.path.exists(path):
                self._new.add(path)
            self.reserve(path, writer)
            check_kind(path, kind)
            self._checked.add(use)

    def reserve(self, path: Path, writer: str) -> None:
        """A file or a folder that is replaced whatever it holds."""
        use, name = _Use(path, writer), _real_name(path)
        self._check_unlisted(use)
        for read in self._reads.overlapping(name):
            if path not in self._new or _real_name(read.path) == name:
                raise _conflict(use, read)
        for other in self._writes.overlapping(name):
            if other.user != writer:
                raise InputError(f"{other.user} and {writer} would both write {path}; give each a file of its own")
        self._writes.add(use, name)

    def replaces_a_sequence(self) -> bool:
        """Whether a writer has several files, of which one is there already."""
        counts = Counter(use.user for use in self._checked)
        return any(counts[use.user] > 1 and use.path not in self._new for use in self._checked)

    def _check_unlisted(self, write: _Use) -> None:
        for pattern, reader in self._patterns.items():
            if fits(write.path.name, pattern.name) and _real_name(write.path.parent) == pattern.parent:
                problem = f"would write {write.path} among {pattern.name}, which {reader} reads"
                raise InputError(f"{write.user} {problem}; write somewhere else")


def _conflict(write: _Use, read: _Use) -> InputError:
    if _real_name(read.path) in _real_name(write.path).parents:
        problem = f"would write {write.path} inside the folder {read.path}"
    else:
        is_same_name = os.path.abspath(write.path) == os.path.abspath(read.path)
        problem = f"would replace {write.path}" + ("" if is_same_name else f" and so {read.path}")
    return InputError(f"{write.user} {problem}, which {read.user} reads; write somewhere else")


def _real_name(path: Path) -> Path:
    name = os.path.realpath(path)
    return Path(name.casefold() if sys.platform in ("darwin", "win32") else name)


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else None
