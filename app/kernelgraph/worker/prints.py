"""What nodes print, tagged by node and thinned out for the editor's console.

Standard output goes to a file, which is zeroed as it is read and then written again from its start. Unlike a pipe, a
file never holds a kernel up, and what a node printed just before it crashed is still there.
"""

import contextlib
import mmap
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelgraph.worker.scratch import Scratch

LINES_A_SECOND = 300  # for each node
_LINE_LENGTH = 500
_LOOKS_A_SECOND = 5
_CHUNK_BYTES = 2**20
_FILE = "printed"


@dataclass(frozen=True)
class Printed:
    node: str | None
    text: str  # whole lines, with no line break after the last


class TaggingScratch(Scratch):
    """Takes over standard output, and sends what arrives there in the name of the node that is under way."""

    def __init__(self, folder: Path, send: Callable[[object], None]) -> None:
        super().__init__(folder)
        self._send = send
        with (self.folder / _FILE).open("wb", buffering=0) as output:
            output.truncate(1)
            os.dup2(output.fileno(), 1)
        self._file = (self.folder / _FILE).open("r+b", buffering=0)
        # Whether a node has printed is asked after every one, so it must not take a system call.
        self._first_byte = mmap.mmap(self._file.fileno(), 1)
        self._is_partly_read = False
        self._lock = threading.Lock()
        self._node: str | None = None
        self._seen = Counter[str | None]()  # lines in this second
        threading.Thread(target=self._watch, daemon=True).start()

    def announce(self, node: str | None) -> None:
        if self._first_byte[0] or self._is_partly_read:
            with self._lock:
                self._forward(has_ended=True)
                self._rewind()
        self._node = node
        super().announce(node)

    def _watch(self) -> None:
        """Keeps up with a node that runs for long, and says each second how much was left out."""
        while True:
            for _ in range(_LOOKS_A_SECOND):
                time.sleep(1 / _LOOKS_A_SECOND)
                with self._lock:
                    self._forward(has_ended=False)
            with self._lock:
                seen, self._seen = self._seen, Counter()
                for node, count in seen.items():
                    if count > LINES_A_SECOND:
                        self._send(Printed(node, f"… {count - LINES_A_SECOND:,} more not shown"))

    def _forward(self, has_ended: bool) -> None:
        """Send what has been printed. While the node is still running, an unfinished line is left for later."""
        end = os.lseek(1, 0, os.SEEK_CUR)
        while (start := self._file.tell()) < end and (data := self._file.read(min(end - start, _CHUNK_BYTES))):
            is_complete = has_ended and start + len(data) == end
            length = len(data) if is_complete else data.rfind(b"\n") + 1 or (len(data) == _CHUNK_BYTES) * len(data)
            self._file.seek(start)
            if not length:
                break
            self._is_partly_read = True
            self._file.write(bytes(length))
            self._send_lines(data[:length].removesuffix(b"\n"))
        # An endless loop must not fill the disk. A few lines may go uncounted here, among those that are not shown.
        if end > 64 * _CHUNK_BYTES:
            self._rewind()

    def _send_lines(self, data: bytes) -> None:
        if (room := LINES_A_SECOND - self._seen[self._node]) > 0:
            self._send(Printed(self._node, _text(data.split(b"\n", room)[:room])))
        self._seen[self._node] += data.count(b"\n") + 1

    def _rewind(self) -> None:
        os.lseek(1, self._file.seek(0), os.SEEK_SET)
        self._is_partly_read = False


def last_words(scratch: Scratch) -> str:
    """The end of what a worker had printed, and not yet sent, when it died."""
    with contextlib.suppress(OSError):
        unsent = (scratch.folder / _FILE).read_bytes().strip(b"\0")
        return _text(unsent[-_CHUNK_BYTES:].splitlines()[-LINES_A_SECOND:])
    return ""


def _text(lines: list[bytes]) -> str:
    texts = (line.decode(errors="replace").rstrip("\r") for line in lines)
    return "\n".join(text if len(text) <= _LINE_LENGTH else f"{text[:_LINE_LENGTH]}…" for text in texts)
