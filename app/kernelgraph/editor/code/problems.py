"""The Problems dock: every node that has failed, at any depth."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from kernelgraph.editor.code.panel import CodePanel
from kernelgraph.editor.document import Document
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import failures, state_of
from kernelgraph.editor.widgets import paint_hint, timer

_REFRESH_MILLISECONDS = 150


class Problems(QListWidget):
    def __init__(self, document: Document, session: Session, code: CodePanel) -> None:
        super().__init__(wordWrap=True, alternatingRowColors=True)
        self.document, self.session, self.code = document, session, code
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.listed: list[tuple[str, str]] = []  # each node's path, and what is wrong
        self._soon = timer(self, self._refresh, _REFRESH_MILLISECONDS)
        session.updated.connect(self._refresh_soon)
        document.subscribe(self._refresh_soon, when=lambda change: change.structure or change.trust)
        self.itemClicked.connect(self._go)
        self.itemActivated.connect(self._go)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.listed:
            paint_hint(self, "No problems")

    def _refresh_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def _refresh(self) -> None:
        states = {path: state_of(path, self.session) for path in failures(self.session)}
        if (listed := [(path, state.text) for path, state in states.items() if state.failed]) == self.listed:
            return
        self.listed = listed
        self.clear()
        self.addItems([f"{path}\n{text[:600]}" for path, text in listed])
        self.setWindowTitle(f"Problems ({len(listed)})" if listed else "Problems")

    def _go(self, item: QListWidgetItem) -> None:
        path, _ = self.listed[self.row(item)]
        if self.document.spec(path):
            self.document.reveal(path)
            if (status := self.session.status(path)) and status.error:
                self.code.go_to(status.error)
