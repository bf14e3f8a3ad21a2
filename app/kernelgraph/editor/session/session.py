"""Connects the session's state machine to Qt, which supplies its timers, its signals and the worker's pipe."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from kernelgraph.editor.document import Document
from kernelgraph.editor.session.machine import Machine
from kernelgraph.editor.session.states import Event
from kernelgraph.editor.session.workers import Receiver
from kernelgraph.worker.client import Worker


class Session(Machine, QObject):
    document: Document
    updated = Signal()  # a status or a mode
    previewed = Signal()  # the frame, the previews or `busy`
    thumbnails_changed = Signal(list)  # the identities of the nodes whose thumbnails have changed
    answered = Signal()  # a request has finished, so the worker may be idle
    printed = Signal(str, str)  # a node's path, and some lines
    warned = Signal(str)
    wrote = Signal(list)  # the files, once Write is done
    _arrived = Signal(object, object)  # carries a message from a worker's thread to the editor's

    def __init__(self, document: Document) -> None:
        QObject.__init__(self, document)
        self._arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        Machine.__init__(self, document)
        document.opened.connect(self.on_open)
        document.changed.connect(self.on_change)
        document.approved.connect(self.apply_edits)  # even with live evaluation off
        document.flushing.connect(self.keep_take)
        document.saving.connect(lambda: self.keep_take(always=True))
        document.saved.connect(lambda: self.recorder.note_saved())

    def notify(self, event: Event, *details: object) -> None:
        getattr(self, event).emit(*details)

    def make_timer(self, callback: Callable[[], None]) -> QTimer:
        timer = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(callback)
        return timer

    def start_worker(self, receive: Receiver) -> Worker:
        return Worker(partial(self._arrived.emit, receive), console=True)

    def close(self) -> None:
        self.document.changed.disconnect(self.on_change)
        super().close()

    def _deliver(self, receive: Any, message: object) -> None:
        receive(message)
