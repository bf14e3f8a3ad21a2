"""A worker's temporary folder. Whichever process outlives the others removes it, or else the next to start a worker."""

import contextlib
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

    def announce(self, node: str | None) -> None:
        """Note the node under way. A file outlasts a crash and, unlike a message, wakes nobody."""
        self._node_file[:] = (node or "").encode().ljust(_NODE_BYTES)[:_NODE_BYTES]

    def node(self) -> str | None:
        try:
            return (self.folder / "node").read_bytes()[:_NODE_BYTES].decode(errors="ignore").strip() or None
        except OSError:
            return None

    def note_drafts(self, folder: Path) -> None:
        """Have this process's drafts in a folder removed with this one."""
        with contextlib.suppress(OSError), (self.folder / "notes").open("a", encoding="ascii") as notes:
            print(json.dumps([str(folder.absolute()), temp_files.prefix()]), file=notes)

    def annex(self, parent: Path) -> Path:
        """A hidden folder elsewhere that goes when this one does: for drafts, which must be on their files' disk."""
        self.note_drafts(parent)
        try:
            (annex := parent / f".{temp_files.new_name()}.tmp").mkdir()
        except OSError as error:
            raise InputError(f"cannot write in this folder: {describe(error)}", file=str(parent)) from None
        return annex

    def remove(self) -> None:
        """With the drafts that were noted, even by a worker of this worker."""
        for notes in (self.folder / "notes", *self.folder.glob("kernelgraph-*/notes")):
            with contextlib.suppress(OSError, ValueError):  # the last line may have been cut short
                for folder, prefix in map(json.loads, notes.read_bytes().splitlines()):
                    for path in Path(folder).glob(f".{prefix}*.tmp"):
                        temp_files.remove(path)
        temp_files.remove(self.folder)
