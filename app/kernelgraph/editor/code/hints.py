"""Asks the worker for warnings about the shown kernel's lines, once that kernel has run."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from kernelgraph.editor.session.session import Session
from kernelgraph.model.errors import Error
from kernelgraph.worker.protocol.explanations import Hints

_PAUSE_MILLISECONDS = 300  # so that the picture comes first


class HintFinder(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self.session = session
        self._path = ""
        self._subject: object = None
        self._hints: list[Error] = []
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MILLISECONDS)
        self._pause.timeout.connect(lambda: session.ask(Hints(self._path), partial(self._receive, self._subject)))

    def read(self, path: str, definition: object) -> list[Error]:
        """Returns the known hints, and asks for new ones when `definition` or the compiled version changes."""
        status = self.session.status(path)
        if not (status and status.ok):
            self._subject = None
            self._pause.stop()
            return []
        if (subject := (path, definition, status.version, self.session.compiles)) != self._subject:
            self._path, self._subject, self._hints = path, subject, self._hints if path == self._path else []
            self._pause.start()
        return self._hints

    def _receive(self, subject: object, answer: object) -> None:
        if subject == self._subject and isinstance(answer, list):
            self._hints = answer
            self.changed.emit()
