"""The text of the Generated tab, which the worker is asked for only while the tab is open."""

import textwrap
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from kernelgraph.editor.session.session import Session
from kernelgraph.worker.protocol.explanations import ExplainNode

_PAUSE_MILLISECONDS = 300  # explaining is too slow to follow a slider


class Generated(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self.session = session
        self._path = self._text = ""
        self._subject: tuple[object, ...] = ()
        self._pause = QTimer(self, singleShot=True)
        self._pause.timeout.connect(lambda: session.ask(ExplainNode(self._path), partial(self._receive, self._path)))

    def read(self, path: str) -> str:
        session, status = self.session, self.session.status(path)
        if not status:
            self._path, self._subject = "", ()
            self._pause.stop()
            return f"# '{path}' has not run as it is now."
        if (subject := (path, session.evaluated, status.ok, status.version, session.compiles)) != self._subject:
            self._pause.start(_PAUSE_MILLISECONDS if path == self._path else 0)
            self._path, self._subject, self._text = path, subject, self._text if path == self._path else ""
        return self._text

    def _receive(self, path: str, answer: object) -> None:
        if path == self._path:
            text = (
                "\n".join(found.text() for found in answer)
                if isinstance(answer, list)
                else textwrap.indent(str(answer), "# ")
            )
            self._text = text or f"# '{path}' launches no kernel of its own."
            self.changed.emit()
