"""Runs an export as a background job."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.background_job import BackgroundJob
from kernelgraph.editor.session.session import Session
from kernelgraph.model import fitting
from kernelgraph.model.errors import Error
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.renders import Render, Rendered
from kernelgraph.worker.protocol.scripts import Exported, ExportScript

Request = Render | ExportScript | messages.Run


class Task(QObject):
    progressed = Signal(object)  # a `Progress`
    ended = Signal(object)  # a `Rendered`, an `Exported`, a `Finished` or an `Error`

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self.session = session
        self.request: Request | None = None  # under way
        self.job = BackgroundJob(self)
        self.warnings: list[str] = []
        self.job.received.connect(self._receive)

    def current_job(self) -> messages.Job:
        """With a fit's values, if any."""
        job = self.session.job
        trial, wiring = self.session.trial_in(job.graph), self.session.document.root_wiring
        # A setting would drop the keys.
        keyed = {name: trial.pop(name) for name in list(trial) if fitting.keys_of(wiring, name)}
        graph = fitting.with_values(wiring.rewired(job.graph, wiring.library), keyed)
        return replace(job, graph=graph, settings=(*job.settings, *trial.items()))

    def start(self, request: Request) -> None:
        if not self.session.document.trusted:
            raise Error("the graph does not run until you trust it")
        self.request, self.warnings = request, []
        self.job.start(request)

    def cancel(self) -> None:
        self.request = None
        self.job.stop()

    def _receive(self, message: object) -> None:
        match message:
            case messages.Progress():
                self.progressed.emit(message)
            case messages.Warned(text):
                self.warnings.append(text)
            case Rendered() | Exported():
                self._end(replace(message, warnings=(*dict.fromkeys(self.warnings), *message.warnings)))
            case messages.Died(node, cause):
                self._end(Error(cause if node else f"the worker {cause}", node=node))
            case messages.Finished() | Error():
                self._end(message)

    def _end(self, answer: Rendered | Exported | messages.Finished | Error) -> None:
        self.cancel()
        self.ended.emit(answer)
