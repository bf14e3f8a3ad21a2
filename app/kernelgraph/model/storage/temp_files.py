"""Temporary files are named after their process, so that those of one that was killed can be told and removed."""

import contextlib
import os
import re
import secrets
import shutil
import socket
import sys
import zlib
from pathlib import Path

import psutil

# A process id means something only on one machine, and in one container there.
_PLACE = socket.gethostname() + os.path.basename(os.path.realpath("/proc/self/ns/pid"))
_PREFIX = f"kernelgraph-{zlib.crc32(os.fsencode(_PLACE)):08x}-"
_NAME = re.compile(rf"\.?{_PREFIX}(\d{{1,9}})-[0-9a-f]+(\.tmp)?")


def prefix() -> str:
    """How the names that this process makes begin."""
    return f"{_PREFIX}{os.getpid()}-"


def new_name() -> str:
    return prefix() + secrets.token_hex(4)


def abandoned(folder: Path) -> list[Path]:
    """What this user's processes that have ended left in a folder."""
    with contextlib.suppress(OSError):
        matches = filter(None, map(_NAME.fullmatch, os.listdir(folder)))
        return list(filter(_is_own, (folder / match[0] for match in matches if not psutil.pid_exists(int(match[1])))))
    return []


def _is_own(path: Path) -> bool:
    """Whether this user owns a file. Another user's process may only be hidden, and their notes could name anything."""
    with contextlib.suppress(OSError):
        return sys.platform == "win32" or path.lstat().st_uid == os.getuid()
    return False


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
