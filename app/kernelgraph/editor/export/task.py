"""Runs an export as a background job."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.background_job import BackgroundJob
from kernelgraph.editor.session.session import Session
from kernelgraph.model.errors import Error
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.renders import Render, Rendered, Rendering
from kernelgraph.worker.protocol.scripts import Exported, ExportScript


class Task(QObject):
    progressed = Signal(object)  # a `Rendering`
    ended = Signal(object)  # a `Rendered`, an `Exported` or an `Error`

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self.session = session
        self.request: Render | ExportScript | None = None  # under way
        self.job = BackgroundJob(self)
        self._warnings: list[str] = []
        self.job.received.connect(self._receive)

    def start(self, request: Render | ExportScript) -> None:
        if not self.session.document.trusted:
            raise Error("the graph does not run until you trust it")
        self.request, self._warnings = request, []
        self.job.start(request)

    def cancel(self) -> None:
        self.request = None
        self.job.stop()

    def _receive(self, message: object) -> None:
        match message:
            case Rendering():
                self.progressed.emit(message)
            case messages.Warned(text):
                self._warnings.append(text)
            case Rendered() | Exported():
                self._end(replace(message, warnings=(*dict.fromkeys(self._warnings), *message.warnings)))
            case messages.Died(node, cause):
                self._end(Error(cause if node else f"the worker {cause}", node=node))
            case Error() as error:
                self._end(error)

    def _end(self, answer: Rendered | Exported | Error) -> None:
        self.cancel()
        self.ended.emit(answer)
