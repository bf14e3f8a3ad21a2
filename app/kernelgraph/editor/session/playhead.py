"""Tells a panel that the playhead has moved."""

import time

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import timer

_SHORTEST_SECONDS = 0.1  # between signals during playback
_SHARE = 0.02  # of that time, which the panel may take


class Playhead(QObject):
    """It signals from the event loop, once every panel has seen any edit, and during playback only now and then."""

    moved = Signal()

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self._session, self._told, self._seconds = session, (-1, False), 0.0
        self._timer = timer(self, self._tell)
        session.previewed.connect(self._look)
        session.updated.connect(self._look)

    def _look(self) -> None:
        if not self._session.playing:
            self._timer.start(0)
        elif not self._timer.isActive():
            self._timer.start(round(1000 * max(_SHORTEST_SECONDS, self._seconds / _SHARE)))

    def _tell(self) -> None:
        if (now := (self._session.playback.playhead, self._session.playing)) != self._told:
            self._told, began = now, time.thread_time()
            self.moved.emit()
            self._seconds = time.thread_time() - began if self._session.playing else 0.0
