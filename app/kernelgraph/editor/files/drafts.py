"""Unsaved work on disk. Each window has one draft, and holds its lock, so an unlocked draft is one left by a crash."""

import contextlib
import json
import secrets
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QLockFile

from kernelgraph.editor.files import storage
from kernelgraph.editor.files.code_files import CodeFiles
from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.graph import Graph, loads
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.disk import replacing


class Work(NamedTuple):
    graph: Graph
    trusted: bool
    on_disk: str | None  # what its file held when it was last read or saved
    changes: str = ""  # to its code files since the draft was written, for which it is no longer trusted


class Draft:
    def __init__(self, file: Path | None = None) -> None:
        self.file = file or _folder() / f"{secrets.token_hex(8)}.json"
        self._lock = QLockFile(str(self.file.with_suffix(".lock")))
        # Qt also takes the system's lock, which ends with its process. That decides, since process ids are reused.
        self._lock.setStaleLockTime(1)

    def claim(self) -> bool:
        return self._lock.isLocked() or self._lock.tryLock(0)

    def release(self) -> None:
        self._lock.unlock()

    def write(self, work: Work, files: CodeFiles | None = None) -> None:
        """Writes the draft atomically. `files` are the code files of the work's graph."""
        graph = work.graph
        record: Table = {"text": graph.dumps(), "path": graph.path and str(graph.path), "folder": str(graph.folder)}
        record |= {"files": (files or CodeFiles(graph)).hashes if work.trusted else {}}
        with contextlib.suppress(OSError):  # writing will say so
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.claim()
        with replacing(self.file) as file:
            file.write(json.dumps(record | {"trusted": work.trusted, "on_disk": work.on_disk}).encode())

    def read(self) -> Work:
        try:
            record = json.loads(self.file.read_bytes())  # with two texts in it, it may be larger than any graph
            graph = replace(loads(record["text"]), path=record["path"] and Path(record["path"]))
            # An untitled graph's paths start at the current folder, and another one would have other files.
            trusted = record["trusted"] is True and record["folder"] == str(graph.folder)
            changes = CodeFiles(graph).changes_since(dict(record.get("files", {}))) if trusted else ""
            return Work(graph, trusted and not changes, record["on_disk"], changes)
        except (OSError, ValueError, LookupError, TypeError, InputError) as error:
            raise InputError(f"this draft cannot be read ({describe(error)})", file=str(self.file)) from None

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.file.unlink()
        self.release()


def abandoned() -> list[Draft]:
    """Locks and returns the drafts that no window has. The caller must release them."""
    files = {file.with_suffix(".json") for pattern in ("*.json", "*.lock") for file in _folder().glob(pattern)}
    # A lock with no draft is that of an editor killed while it wrote its first. It goes when its claim is dropped.
    return [draft for draft in map(Draft, sorted(files)) if draft.claim() and draft.file.exists()]


def _folder() -> Path:
    return storage.folder() / "drafts"
