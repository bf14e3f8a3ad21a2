"""A worker's temporary folder. Whichever process outlives the others removes it, or else the next to start a worker."""

import contextlib
import ctypes
import functools
import json
import mmap
import tempfile
from pathlib import Path

from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.storage import temp_files

_NODE_BYTES = 1024


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @staticmethod
    def create() -> "Scratch":
        scratch = Scratch(Path(tempfile.gettempdir(), temp_files.new_name()))
        scratch.folder.mkdir(mode=0o700)
        try:
            (scratch.folder / "node").write_bytes(b" " * _NODE_BYTES)
        except OSError:
            scratch.remove()
            raise
        for folder in temp_files.abandoned(scratch.folder.parent):
            with contextlib.suppress(OSError):
                Scratch(folder).remove()
        return scratch

    @functools.cached_property
    def _node_file(self) -> mmap.mmap:
        with (self.folder / "node").open("r+b", buffering=0) as file:
            return mmap.mmap(file.fileno(), _NODE_BYTES)

    @property
    def board(self) -> tuple[int, int]:
        """The address and size of the memory that `announce` writes to, for a stream of launches to do the same."""
        return ctypes.addressof(ctypes.c_char.from_buffer(self._node_file)), _NODE_BYTES

    def announce(self, node: str | None) -> None:
        """Record which node is running. A file survives a crash and, unlike a message, wakes no other process."""
        self._node_file[:] = (node or "").encode().ljust(_NODE_BYTES)[:_NODE_BYTES]

    def node(self) -> str | None:
        try:
            return (self.folder / "node").read_bytes()[:_NODE_BYTES].decode(errors="ignore").strip() or None
        except OSError:
            return None

    def note_drafts(self, folder: Path) -> None:
        """Record that this process writes temporary files in `folder`, so that `remove` deletes them too."""
        with contextlib.suppress(OSError), (self.folder / "notes").open("a", encoding="ascii") as notes:
            print(json.dumps([str(folder.absolute()), temp_files.prefix()]), file=notes)

    def annex(self, parent: Path) -> Path:
        """Make a hidden folder in `parent`, for temporary files that must be on that disk.

        It is removed with this one.
        """
        self.note_drafts(parent)
        try:
            (annex := parent / f".{temp_files.new_name()}.tmp").mkdir()
        except OSError as error:
            raise InputError(f"cannot write in this folder: {describe(error)}", file=str(parent)) from None
        return annex

    def remove(self) -> None:
        """Delete the folder and the temporary files that were recorded, including by this worker's own workers."""
        for notes in (self.folder / "notes", *self.folder.glob("kernelgraph-*/notes")):
            with contextlib.suppress(OSError, ValueError):  # the last line may have been cut short
                for folder, prefix in map(json.loads, notes.read_bytes().splitlines()):
                    for path in Path(folder).glob(f".{prefix}*.tmp"):
                        temp_files.remove(path)
        temp_files.remove(self.folder)
