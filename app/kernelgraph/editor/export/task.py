"""A render beside the window."""

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.errand import Errand
from kernelgraph.editor.running.session import Session
from kernelgraph.model.errors import Error
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.renders import Render, Rendered, Rendering


class Task(QObject):
    progressed = Signal(object)  # a `Rendering`
    ended = Signal(object)  # a `Rendered` or an `Error`

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self.session = session
        self.request: Render | None = None  # under way
        self.errand = Errand(self)
        self._warnings: list[str] = []
        self.errand.heard.connect(self._hear)

    def start(self, request: Render) -> None:
        if not self.session.document.trusted:
            raise Error("the graph does not run until you trust it")
        self.request, self._warnings = request, []
        self.errand.start(request)

    def cancel(self) -> None:
        self.request = None
        self.errand.stop()

    def _hear(self, message: object) -> None:
        match message:
            case Rendering():
                self.progressed.emit(message)
            case messages.Warned(text):
                self._warnings.append(text)
            case Rendered(summary, warnings):
                self._end(Rendered(summary, (*dict.fromkeys(self._warnings), *warnings)))
            case messages.Died(node, cause):
                self._end(Error(cause if node else f"the worker {cause}", node=node))
            case Error() as error:
                self._end(error)

    def _end(self, answer: Rendered | Error) -> None:
        self.cancel()
        self.ended.emit(answer)
