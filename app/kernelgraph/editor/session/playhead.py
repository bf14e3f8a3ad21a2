"""Tells a panel that the playhead has moved."""

import time

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import timer

_SHORTEST_MILLISECONDS = 100
_SHARE = 0.02  # of the time during playback that a panel may take


class Playhead(QObject):
    """During playback it signals only now and then, since drawing a panel for every frame would slow that."""

    moved = Signal()

    def __init__(self, parent: QObject, session: Session) -> None:
        super().__init__(parent)
        self._session, self._told = session, (-1, False)
        self._timer = timer(self, self._tell, _SHORTEST_MILLISECONDS)
        session.previewed.connect(self._look)
        session.updated.connect(self._look)

    def _look(self) -> None:
        if not self._session.playing:
            self._tell()
        elif not self._timer.isActive():
            self._timer.start()

    def _tell(self) -> None:
        if (now := (self._session.playback.playhead, self._session.playing)) != self._told:
            self._told, began = now, time.thread_time()
            self.moved.emit()
            spent = 1000 * (time.thread_time() - began) if self._session.playing else 0
            self._timer.setInterval(max(_SHORTEST_MILLISECONDS, round(spent / _SHARE)))
