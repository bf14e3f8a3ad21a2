"""Asks the worker for the shown node's generated code, for warnings about its lines, and for what would mend it."""

import textwrap
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import timer
from kernelgraph.model.errors import Error
from kernelgraph.worker.protocol.advice import Advice

_PAUSE_MILLISECONDS = 300  # so that previews come first, and a slider's drag asks nothing


class Query(QObject):
    """A debounced request about a node. The last answer stands until the next one arrives."""

    changed = Signal()

    def __init__(self, parent: QObject, session: Session, request: Callable[[str], object]) -> None:
        super().__init__(parent)
        self.session, self._path = session, ""
        self._key: object = None  # all that the answer depends on
        self._answer: object = None
        self._pause = timer(self, lambda: session.ask(request(self._path), partial(self._receive, self._key)))

    def read(self, path: str, key: object, first_pause: int) -> object:
        """Returns the last answer for this node, if any, and asks again if the key is new."""
        if (key := (path, key, self.session.compiles)) != self._key:
            self._pause.start(_PAUSE_MILLISECONDS if path == self._path else first_pause)
            self._path, self._key, self._answer = path, key, self._answer if path == self._path else None
        return self._answer

    def cancel(self) -> None:
        self._path, self._key = "", None
        self._pause.stop()

    def _receive(self, key: object, answer: object) -> None:
        if key == self._key:
            self._answer = answer
            self.changed.emit()


def generated_code(query: Query, path: str) -> str:
    if not (status := query.session.status(path)):
        query.cancel()
        return f"# '{path}' has not run as it is now."
    answer = query.read(path, (query.session.evaluated, status.ok, status.version), first_pause=0)
    if isinstance(answer, list):
        return "\n".join(found.text() for found in answer) or f"# '{path}' launches no kernel of its own."
    return textwrap.indent(str(answer or ""), "# ")


def advice(query: Query, path: str) -> Advice:
    if not (status := query.session.status(path)) or status.ok:
        query.cancel()
        return Advice()
    answer = query.read(path, (query.session.evaluated, status), first_pause=0)
    return answer if isinstance(answer, Advice) else Advice()


def hints(query: Query, path: str, definition: object) -> list[Error]:
    if not ((status := query.session.status(path)) and status.ok):
        query.cancel()
        return []
    answer = query.read(path, (definition, status.version), _PAUSE_MILLISECONDS)
    return answer if isinstance(answer, list) else []
