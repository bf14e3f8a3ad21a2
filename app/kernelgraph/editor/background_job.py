"""Runs one long request in a worker of its own, so that editing goes on meanwhile and stopping it loses nothing."""

from functools import partial

from PySide6.QtCore import QObject, Qt, Signal

from kernelgraph.worker.client import Worker


class BackgroundJob(QObject):
    received = Signal(object)  # each message, on the editor's thread, and none once it has been stopped
    _arrived = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.worker: Worker | None = None
        self._token = object()
        self._arrived.connect(self._route, Qt.ConnectionType.QueuedConnection)
        parent.destroyed.connect(self.stop)

    def start(self, request: object) -> None:
        self.worker = Worker(partial(self._arrived.emit, self._token), console=True)
        self.worker.send(request)

    def stop(self) -> None:
        worker, self.worker, self._token = self.worker, None, object()
        if worker:
            worker.close()

    def _route(self, token: object, message: object) -> None:
        if token is self._token:
            self.received.emit(message)
