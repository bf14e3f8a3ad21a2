"""Compiled code on disk, which any number of processes share without a lock.

An entry is one ZIP file, read whole and checked. So one that is half written, damaged or just deleted is a miss.
"""

import contextlib
import functools
import io
import logging
import os
import re
import shutil
import zipfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

from kernelgraph.model.errors import describe

LIMIT = 256 * 2**20
_OURS = re.compile(r"[0-9a-f]{32}\.kgcache")
# Warp keeps here, by its version, what a node pack launches for itself.
_WARPS = re.compile(r"\d+\.\d+\.\d+[^/]*/(wp_[^/]+_[0-9a-f]{7})(_p\d+_t\d+)?")
_unmeasured: dict[Path, int] = {}  # the bytes written to each cache since it was last trimmed


class Entry(NamedTuple):
    used: float
    size: int
    path: Path

    def remove(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


def folder() -> Path:
    return _folder(os.environ.get("WARP_CACHE_PATH"))


@functools.cache
def _folder(named: str | None) -> Path:
    """Remembered, so that a relative path does not follow the working folder."""
    return Path(named or platformdirs.user_cache_path("kernelgraph", appauthor=False) / "kernels").absolute()


def holds(key: str) -> bool:
    return os.path.exists(folder() / f"{key}.kgcache")


def read(key: str) -> dict[str, bytes]:
    """The files kept under a digest, by name. There are none if anything is amiss."""
    path = folder() / f"{key}.kgcache"
    try:
        with zipfile.ZipFile(path) as archive:
            files = {Path(name).name: archive.read(name) for name in archive.namelist()}
    except Exception:  # a damaged file can raise almost anything
        return {}
    with contextlib.suppress(OSError):
        os.utime(path)
    return files


def write(key: str, files: dict[str, bytes]) -> None:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    path = (cache := folder()) / f"{key}.kgcache"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        _unmeasured[cache] = _unmeasured.get(cache, LIMIT) + content.tell()
        if _unmeasured[cache] > LIMIT // 32:  # listing a full cache takes as long as a compile
            _unmeasured[cache] = 0
            _trim(LIMIT - LIMIT // 32 - content.tell())
        path.write_bytes(content.getvalue())
    except OSError as error:
        with contextlib.suppress(OSError):
            path.unlink()
        _warn(cache, describe(error))


@functools.cache  # says it once
def _warn(cache: Path, problem: str) -> None:
    advice = "so each run compiles afresh; set WARP_CACHE_PATH to another folder"
    logging.getLogger("kernelgraph").warning("cannot write to the kernel cache %s (%s), %s", cache, problem, advice)


def entries() -> list[Entry]:
    """The least recently used first. The folder may hold other things too, and those are never among them."""
    cache, found = folder(), []
    for path in (*cache.glob("*.kgcache"), *cache.glob("[0-9]*/wp_*")):
        with contextlib.suppress(OSError):  # another process has removed it
            if _OURS.fullmatch(path.name) and path.is_file():
                status = path.stat()
                found.append(Entry(status.st_mtime, status.st_size, path))
            elif (match := _WARPS.fullmatch(path.relative_to(cache).as_posix())) and not path.is_symlink():
                files = list(path.iterdir())
                if all(file.name.startswith(f"{match[1]}.") for file in files):
                    found.append(Entry(path.stat().st_mtime, sum(file.stat().st_size for file in files), path))
    return sorted(found)


def _trim(budget: int) -> None:
    for entry in reversed(entries()):
        if (budget := budget - entry.size) < 0:
            with contextlib.suppress(OSError):
                entry.remove()
