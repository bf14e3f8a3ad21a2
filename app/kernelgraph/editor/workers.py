"""The editor's worker, and the warm spare that takes over when it is stopped or crashes."""

from PySide6.QtCore import QObject, Qt, Signal

from kernelgraph.worker import messages
from kernelgraph.worker.client import Worker


class Workers(QObject):
    heard = Signal(object)  # a message from the active worker
    _arrived = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._arrived.connect(self._route, Qt.ConnectionType.QueuedConnection)
        self._workers: dict[object, Worker] = {}  # by a token of theirs, the active one first
        self._warm = False
        self._start()

    @property
    def active(self) -> Worker:
        """Started if there is none, so that a worker which cannot start is not tried over and over."""
        return next(iter(self._workers.values()), None) or self._start()

    def warm_up(self) -> None:
        """For when the first results are on screen: it takes seconds, and would have held them up."""
        if not self._warm:
            self._warm = True
            self.active.send(messages.WarmUp())
            self._start().send(messages.WarmUp())

    def kill(self) -> None:
        """End the active worker."""
        self._warm = False
        if self._workers:
            self._workers.pop(next(iter(self._workers))).close()

    def close(self) -> None:
        while self._workers:
            self.kill()

    def _start(self) -> Worker:
        token = object()
        self._workers[token] = Worker(lambda message: self._arrived.emit(token, message))
        return self._workers[token]

    def _route(self, token: object, message: object) -> None:
        if token is next(iter(self._workers), None) or isinstance(message, messages.Ready):
            self.heard.emit(message)
        elif isinstance(message, messages.Died) and token in self._workers:
            self._workers.pop(token).close()
