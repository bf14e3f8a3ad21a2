"""Reading text as people save it, and writing files all at once or not at all."""

import contextlib
import errno
import functools
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.limits import LARGEST_FILE, TOO_LONG
from kernelgraph.model.storage import temp_files

Stamp: TypeAlias = tuple[int, int, int] | None
folder_watchers: list[Callable[[Path], None]] = []  # told of each folder, before the first draft is made there


def stamp(path: Path) -> Stamp:
    """Changes whenever the file does. None for one that is not there."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def changed(stamps: Mapping[Path, Stamp]) -> list[Path]:
    return [path for path, then in stamps.items() if stamp(path) != then]


def refuse_stream(path: Path) -> None:
    """A graph may name any file, and reading a pipe or a device need never end."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError("this is a pipe or a device; name an ordinary file", file=str(path))


def read_text(path: Path, may_stream: bool = False) -> str:
    """UTF-8, or the UTF-16 of Windows PowerShell. Line ends and a UTF-8 byte-order mark are left in."""
    if not may_stream:
        refuse_stream(path)
    data = bytearray()
    try:
        with path.open("rb") as file:
            while chunk := file.read(2**20):  # a stream does not tell its size
                data += chunk
                if len(data) > LARGEST_FILE:
                    raise InputError(TOO_LONG, file=str(path))
        return data.decode(json.detect_encoding(data).removesuffix("-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save the file as UTF-8", file=str(path), line=line) from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the file: {describe(error)}", file=str(path)) from None


def as_text(data: bytes) -> str:
    """Decode by the first encoding that fits. Statistical detectors misread short tables, even in valid UTF-8."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252", "latin-1"]).unicode_markup or ""


def normalised(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has finished."""
    with drafting(path) as draft, draft.open("xb") as file:
        yield file


@contextlib.contextmanager
def drafting(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """As `replacing`, but yields a path, for a library that opens the file itself.

    If a `folder` on the same disk is given, the temporary file is made there, with the proper suffix.
    """
    target = Path(os.path.realpath(path))  # so that a symbolic link stays one
    draft = folder / f"draft{path.suffix.lower()}" if folder else target.parent / f".{temp_files.new_name()}.tmp"
    refuse_stream(path)  # whose place an ordinary file would take
    _move_in(target.parent)
    try:
        if target.is_symlink():
            raise OSError(errno.ELOOP, "it is a link that leads back to itself")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        if target.parent.is_dir() and not os.access(target.parent, os.W_OK):
            raise PermissionError(errno.EACCES, f"the folder {target.parent} is read-only")
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot write the file: {describe(error)}", file=str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@functools.cache
def _move_in(folder: Path) -> None:
    """Clear away the drafts of killed processes. Only once, since a sequence may put thousands of files there."""
    for path in temp_files.abandoned(folder):
        if path.suffix == ".tmp":
            temp_files.remove(path)
    for watcher in folder_watchers:
        watcher(folder)
