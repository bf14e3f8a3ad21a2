"""Keeps the open file's approval up to date, so that the user is not asked again after editing its code files."""

from PySide6.QtCore import QObject

from kernelgraph.editor.document import Document
from kernelgraph.editor.files import storage
from kernelgraph.editor.files.code_files import CodeFiles
from kernelgraph.editor.widgets import timer
from kernelgraph.model.graph import Graph

_POLL_MILLISECONDS = 500


class Approval(QObject):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.document = document
        self._held: tuple[str, CodeFiles] | None = None  # the file's text and its code files, as they are approved
        document.opened.connect(self.release)
        document.saved.connect(self.release)  # Save As leaves the old file
        document.saved.connect(self._grant)
        document.approved.connect(self._grant)
        self._timer = timer(self, self.renew, _POLL_MILLISECONDS, repeats=True)

    def open(self, graph: Graph) -> None:
        """Opens a graph, trusted only if this user saved or approved it and none of its code has changed since."""
        self.release()
        text = graph.dumps()
        if (hashes := storage.approved_files(text, graph.path)) is None:
            is_known = graph.path and storage.has_approval(graph.path)
            self.document.open(graph, trusted=False, changes=f"{graph.label} has changed" if is_known else "")
            return
        files = CodeFiles(graph)
        changes = files.changes_since(hashes)
        self.document.open(graph, trusted=not changes, changes=changes)
        if not changes:
            self._hold(text, files)

    def renew(self) -> None:
        """Approves changes made to code files while the graph is open, which count as the user's own."""
        if self._held:
            text, before = self._held
            files = before.current(before.graph)
            self._held = text, files
            # Unless another window has saved this file since.
            if files.hashes != before.hashes and storage.approved_files(text, files.graph.path) is not None:
                storage.trust(text, files.graph.path, files.hashes)

    def release(self) -> None:
        self.renew()
        self._held = None
        self._timer.stop()

    def _grant(self) -> None:
        document = self.document
        if document.trusted and document.root.path and not document.history.modified:
            text, files = document.root.dumps(), CodeFiles(document.root)
            storage.trust(text, document.root.path, files.hashes)
            self._hold(text, files)

    def _hold(self, text: str, files: CodeFiles) -> None:
        self._held = text, files
        self._timer.start()
