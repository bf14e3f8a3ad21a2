"""Detects that another program has changed the open graph's file."""

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.document import Document
from kernelgraph.editor.widgets import timer
from kernelgraph.model.errors import Error
from kernelgraph.model.storage.disk import Stamp, normalised, read_text, stamp

_POLL_MILLISECONDS = 500


class DiskWatch(QObject):
    """Compares the file's text, so touching it, or changing it and changing it back, is no change."""

    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.document = document
        self.expected: str | None = None
        self.differs = self.is_gone = False
        self._stamp: Stamp = None
        document.opened.connect(lambda: self.expect(document.root.text))
        document.saved.connect(lambda: self.expect(document.root.dumps()))
        self.timer = timer(self, self._poll, _POLL_MILLISECONDS, repeats=True)
        self.timer.start()

    def expect(self, text: str | None) -> None:
        self.expected = normalised(text) if text and self.document.root.path else None
        self.look()

    def look(self) -> None:
        path = self.document.root.path
        self._stamp = stamp(path) if path else None
        self.is_gone = bool(path and not self._stamp)
        try:
            self.differs = bool(path and self._stamp and normalised(read_text(path)) != self.expected)
        except Error:
            self.differs = True
        self.changed.emit()

    def _poll(self) -> None:
        if (path := self.document.root.path) and stamp(path) != self._stamp:
            self.look()
