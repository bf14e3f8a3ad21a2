"""Detects a slow node, and halts a node that crashed or was stopped."""

import time

from kernelgraph.editor.session import fingerprint
from kernelgraph.editor.session.workers import Workers
from kernelgraph.model.editing import inside
from kernelgraph.model.wiring import Wiring

_SLOW_SECONDS = 0.25  # a node that takes longer is shown as running
_LONG_SECONDS = 1.0
_STUCK_SECONDS = 5.0  # longer than a first compile


class Watchdog:
    """Tracks how long the current request, and the node that it is in, have been running."""

    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        self.running: str | None = None  # the identity of a slow node
        self._since = 0.0

    @property
    def is_long(self) -> bool:
        return self.workers.waited > _LONG_SECONDS

    def slow_node(self, sent: Wiring) -> str | None:
        """Returns the slow node's path, or None if the worker is between nodes or was just rewriting the name."""
        node = self.workers.active.node if self.workers.waited >= _SLOW_SECONDS else None
        return node if node and inside.find(sent, node) else None

    def note(self, running: str | None) -> None:
        if (running or "").partition(".")[0] != (self.running or "").partition(".")[0]:
            self._since = time.monotonic()  # so that many compiles in a row do not look like one endless loop
        self.running = running

    def is_stuck_in_old_code(self, node: str, sent: Wiring, now: Wiring) -> bool:
        """Whether the worker seems stuck in a loop whose code has been edited since, and so can be restarted."""
        path = now.graph.name_of(self.running)
        waited = time.monotonic() - self._since if self.running else self.workers.waited
        return waited > _STUCK_SECONDS and (not path or fingerprint.code(sent, node) != fingerprint.code(now, path))


class HaltedNodes:
    """The nodes that must not run, each until it or something upstream is edited."""

    def __init__(self) -> None:
        self._halts: dict[str, tuple[object, str]] = {}  # by identity: its fingerprint then, and the message

    def add(self, wiring: Wiring, path: str, message: str) -> None:
        self._halts[wiring.graph.identity(path)] = fingerprint.of_node(wiring, path), message

    def messages(self, wiring: Wiring) -> dict[str, str]:
        """Returns the message of each node that is still halted, by path."""
        return {
            path: message
            for identity, (then, message) in self._halts.items()
            if (path := wiring.graph.name_of(identity)) and fingerprint.of_node(wiring, path) == then
        }
