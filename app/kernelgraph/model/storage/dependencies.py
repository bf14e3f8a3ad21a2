"""The files behind a path: the file itself and those that it refers to, or all that is in a folder."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.disk import Stamp, stamp

MOST_IN_A_FOLDER = 100_000
finders: list[Callable[[Path], list[Path]]] = []  # added by node packs: each lists the files that a file refers to


def files_behind(path: Path) -> list[Path]:
    """The path comes first. Subfolders and missing files are listed too, since a change to either matters."""
    if os.path.isdir(path):
        return [path, *_contents(path)]
    return [path, *(file for find in finders for file in find(path))]


def stamps_behind(path: Path) -> dict[Path, Stamp]:
    return {file: stamp(file) for file in files_behind(path)}


def _contents(folder: Path) -> Iterator[Path]:
    folders, seen, count = [folder], {os.path.realpath(folder)}, 0
    for parent in folders:
        files, subfolders = _listing(parent, stamp(parent))
        if (count := count + len(files) + len(subfolders)) > MOST_IN_A_FOLDER:
            problem = f"{folder} holds more than {MOST_IN_A_FOLDER:,} files, which is too many to watch for changes"
            raise InputError(f"{problem}; choose a smaller folder, or give its name to a string input")
        yield from (*files, *subfolders)
        for subfolder in subfolders:
            if (real := os.path.realpath(subfolder)) not in seen:  # a link may lead back up
                seen.add(real)
                folders.append(subfolder)


@functools.lru_cache(maxsize=4096)
def _listing(folder: Path, version: Stamp) -> tuple[list[Path], list[Path]]:
    """Its files, and its subfolders other than those in which tools keep their own records, such as .git."""
    _, subfolders, files = next(os.walk(folder), ("", [], []))
    subfolders = [name for name in subfolders if not (name.startswith(".") or name == "__pycache__")]
    return [folder / name for name in sorted(files)], [folder / name for name in sorted(subfolders)]
