"""What the editor remembers between runs: its layout, the recent files, and which graphs this user trusts."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import platformdirs
from PySide6.QtCore import QSettings

from kernelgraph.editor.files.code_files import CodeFiles
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import loads

_MOST_RECENT = 12


def folder() -> Path:
    return platformdirs.user_config_path("kernelgraph", appauthor=False)


def settings() -> QSettings:
    return QSettings(str(folder() / "editor.ini"), QSettings.Format.IniFormat)


def recent() -> list[Path]:
    """The graphs last opened or saved that are still there, the latest first."""
    names = settings().value("recent") or []
    return [Path(name) for name in (names if isinstance(names, list) else [str(names)]) if os.path.isfile(name)]


def note_recent(path: Path) -> None:
    settings().setValue("recent", [str(file) for file in dict.fromkeys([path, *recent()])][:_MOST_RECENT])


def trust(text: str, path: Path | None, hashes: Mapping[str, str] | None = None) -> None:
    """Record that the user saved or approved this text at this path; with no path, on the clipboard.

    That covers its code files with these hashes, or by default as they are now.
    """
    with contextlib.suppress(OSError, Error):  # the worst that follows is being asked again
        hashes = _code_files(text, path).hashes if hashes is None else hashes
        _record(path).parent.mkdir(parents=True, exist_ok=True)
        _record(path).write_bytes(_digest(text) + json.dumps(hashes).encode())


def is_trusted(text: str, path: Path | None) -> bool:
    hashes = approved_files(text, path)
    return hashes is not None and hashes == _code_files(text, path).hashes


def approved_files(text: str, path: Path | None) -> dict[str, str] | None:
    """The hashes of the code files that were approved with this text, or None if it was not."""
    try:
        record, digest = _record(path).read_bytes(), _digest(text)
        return dict(json.loads(record.removeprefix(digest) or "{}")) if record.startswith(digest) else None
    except (OSError, ValueError, TypeError):
        return None


def has_approval(path: Path) -> bool:
    """Whether any version of this file has been approved."""
    return os.path.exists(_record(path))


def _code_files(text: str, path: Path | None) -> CodeFiles:
    return CodeFiles(replace(loads(text), path=path))


def _record(path: Path | None) -> Path:
    return folder() / "trusted" / (hashlib.sha256(os.fsencode(path)).hexdigest() if path else "clipboard")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
