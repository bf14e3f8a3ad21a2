"""Keeping the document evaluated. One request is under way at a time, and the next has the latest of everything."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from kernelgraph.editor.document import Document
from kernelgraph.editor.workers import Workers
from kernelgraph.model import inside
from kernelgraph.model.disk import Stamp, changed, stamp
from kernelgraph.model.errors import Error
from kernelgraph.model.ports import Table
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker import messages
from kernelgraph.worker.messages import Preview, Status, View

_POLL_MILLISECONDS = 150
_SLOW_SECONDS = 0.25  # a node that takes longer is shown as running
_LONG_SECONDS = 1.0
_STUCK_SECONDS = 5.0  # longer than a first compile
_KEPT_PREVIEWS = 8


class Session(QObject):
    """Nodes are known here by their identities in the root graph, so that a rename loses nothing."""

    updated = Signal()
    warned = Signal(str)
    wrote = Signal(list)  # the files, once Write is done

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.document = document
        self.workers = Workers()
        self.workers.heard.connect(self._hear)
        self.devices = ["cpu"]
        self.is_ready = False
        self.start_up_warnings: list[str] = []  # of node packs that did not load
        self.compiles = self.launches = 0
        self._sent: messages.Evaluate | None = None
        self._sent_at = 0.0
        self._sent_wiring = self._answered = document.root_wiring  # of the last request, and of the last answer
        self._clock = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self._clock.timeout.connect(self._tick)
        self._poller = QTimer(self, interval=_POLL_MILLISECONDS)
        self._poller.timeout.connect(self._poll)
        self._poller.start()
        self._start_afresh()
        document.opened.connect(self._start_afresh)
        document.changed.connect(self._request)

    def _start_afresh(self) -> None:
        self.settings: tuple[tuple[str, Any], ...] = ()  # from the command line, as is the device
        self.device: str | None = None
        self.frame = 0
        self.failure: Error | None = None  # of the last request as a whole, rather than of a node
        self.view: View | None = None
        self.running: str | None = None  # a node that is taking its time
        self.previews: dict[str, Preview] = {}  # the last good one of each node viewed lately
        self._statuses: dict[str, Status] = {}
        self._halted: dict[str, tuple[object, str]] = {}  # what each stopped node was made of then, and the message
        self._files: dict[Path, Stamp] = {}
        self._steps = 0
        self._wanted = self._retry = self._write = False
        self._reset = True
        self._is_obsolete = self._sent is not None  # the answer will be about the previous graph
        self._clock.stop()

    @property
    def playing(self) -> bool:
        return self._clock.isActive()

    @property
    def busy(self) -> bool:
        return self._sent is not None

    @property
    def is_held_up(self) -> bool:
        """By one node, or by a group that is repeated over and over."""
        return bool(self.running or (self._sent and self.is_ready and self._waited() > _LONG_SECONDS))

    def status(self, path: str) -> Status | None:
        return self._statuses.get(self.document.root.identity(path)) if self.document.trusted else None

    def as_kernel(self, path: str) -> Table | None:
        """The Kernel node that does what a library node does, once it has run as it is now."""
        status = self.status(path)
        return status.as_kernel if status and self._answered.graph is self.document.root else None

    def look_at(self, view: View | None) -> None:
        if view != self.view:
            self.view = view
            self._request()

    def run(self) -> None:
        """Apply what was typed, and try again whatever failed or was stopped."""
        self._halted.clear()
        self._retry = True
        self.document.flushing.emit()
        self._request()

    def write(self) -> None:
        """Have the writer nodes write the frame on screen, once."""
        self.document.flushing.emit()
        self._write = self.document.trusted
        self._request()

    def play(self, on: bool) -> None:
        self._steps = 0
        if on:
            self._clock.start(self._interval())
        else:
            self._clock.stop()
        self.updated.emit()

    def step(self, frames: int = 1) -> None:
        self._clock.stop()
        self._steps += frames
        self._request()

    def reset(self) -> None:
        self._steps, self._reset = 0, True
        self._request()

    def stop(self) -> None:
        self.play(False)
        if self.is_held_up:
            node = self.workers.active.node or self._sent_wiring.graph.name_of(self.running)
            self._restart(node, "stopped; edit it or press Run to try again")

    def close(self) -> None:
        self._poller.stop()
        self._clock.stop()
        self.document.changed.disconnect(self._request)
        self.workers.heard.disconnect(self._hear)
        self.workers.close()

    def _tick(self) -> None:
        self._steps = 1  # never more: a slow graph plays slowly, rather than falling behind
        self._pump()

    def _interval(self) -> int:
        return int(min(1000 / self.document.root.setting("fps"), 60_000))

    def _waited(self) -> float:
        return time.monotonic() - self._sent_at

    def _request(self) -> None:
        self._wanted = True
        if self.playing and self._clock.interval() != self._interval():
            self._clock.setInterval(self._interval())
        self._pump()
        self.updated.emit()

    def _pump(self) -> None:
        if self._sent or not (self._wanted or self._steps) or not self.document.trusted:
            return
        graph, wiring = self.document.root, self.document.root_wiring
        advances = self._steps and not self._write
        move: Literal["stay", "advance", "reset"] = "reset" if self._reset else "advance" if advances else "stay"
        self._steps -= move == "advance"
        halted = {}
        for identity, (makeup, message) in list(self._halted.items()):
            if (name := graph.name_of(identity)) and _makeup(wiring, name) == makeup:
                halted[name] = message
        viewed = self.view and graph.name_of(self.view.node)
        view = replace(self.view, node=viewed) if self.view and viewed else None
        shown = self.previews[self.view.node].key if self.view and self.view.node in self.previews else ""
        job = messages.Job(graph, self.settings, self.device)
        self._sent = messages.Evaluate(job, move, view, shown, halted, self._retry, self._write)
        self._sent_at, self._sent_wiring = time.monotonic(), wiring
        self._wanted = self._reset = self._retry = self._write = self._is_obsolete = False
        self.workers.active.send(self._sent)

    def _hear(self, message: object) -> None:
        match message:
            case messages.Ready(library, devices):
                self.devices, self.is_ready = devices, True
                self.document.set_library(library)
            case messages.Warned(text) if not self.is_ready:
                self.start_up_warnings.append(text)
            case messages.Warned(text):
                self.warned.emit(text)
            case messages.Died(node, cause):
                self._restart(node, cause)
            case messages.Evaluated() if self._sent:
                if not self._is_obsolete:
                    self._take(message, self._sent)
                self._sent = self.running = None
                self._pump()
                self.workers.warm_up()
            case Error():
                self._sent = self.running = None
                self._give_up(message)
        self.updated.emit()

    def _take(self, answer: messages.Evaluated, request: messages.Evaluate) -> None:
        identity = request.job.graph.identity
        self.frame, self._files, self.failure = answer.frame, answer.files, None
        self.compiles, self.launches = answer.compiles, answer.launches
        self._statuses = {identity(name): status for name, status in answer.statuses.items()}
        self._answered = self._sent_wiring
        if answer.preview and request.view:
            self.previews.pop(identity(request.view.node), None)
            self.previews[identity(request.view.node)] = answer.preview
            self.previews = dict(list(self.previews.items())[-_KEPT_PREVIEWS:])
        if request.write:
            self.wrote.emit(list(answer.written))

    def _restart(self, node: str | None, message: str) -> None:
        """Replace the worker. The node that it was in is held back until it, or something upstream, is edited."""
        request, self._sent, self.running = self._sent, None, None
        self.workers.kill()
        self._clock.stop()
        self._steps, self._reset, self._write = 0, True, False
        if request and node and inside.find(wiring := self._sent_wiring, node):
            if not self._is_obsolete:
                self._halted[wiring.graph.identity(node)] = _makeup(wiring, node), message
            self._request()
        else:
            self._give_up(Error(f"the worker {message.partition(';')[0]}; press Run to start it again"))

    def _give_up(self, failure: Error) -> None:
        self.failure = failure
        self.play(False)
        self.warned.emit(str(failure))

    def _poll(self) -> None:
        if changed(self.document.root_wiring.files):
            self.document.refresh()  # a linked group may have other ports now
        if paths := changed(self._files):
            self._files |= {path: stamp(path) for path in paths}
            self._halted.clear()
            self._request()
        if not self._sent or self._waited() < _SLOW_SECONDS:
            return
        sent, now, node = self._sent_wiring, self.document.root_wiring, self.workers.active.node
        if node and inside.find(sent, node):  # else it is between nodes, or was read just as it was being rewritten
            self.running = None if self._is_obsolete else sent.graph.identity(node)
            path = now.graph.name_of(self.running)
            if self._waited() > _STUCK_SECONDS and (not path or _code(sent, node) != _code(now, path)):
                self._restart(node, "stopped")  # an endless loop that has been mended should not need Stop as well
        self.updated.emit()


def _code(wiring: Wiring, path: str) -> object:
    """What can make a node take for ever: its code, and the repeats of the groups that it is in."""
    name, _, rest = path.partition(".")
    node = wiring.graph.nodes.get(name, {})
    inner = rest and name in wiring.inner and _code(wiring.inner[name], rest)
    return wiring.graph.setting("code"), [node.get(key) for key in ("code", "repeat", "until")], inner


def _makeup(wiring: Wiring, path: str) -> object:
    """All that a node's result depends on in the graph: not names, and not positions."""
    graph, (name, _, rest) = wiring.graph, path.partition(".")
    ignored = ("position", "links", "nodes")
    upstream = {
        graph.identity(node): (
            {key: value for key, value in graph.nodes[node].items() if key not in ignored},
            {port: (graph.identity(source), output) for port, (source, output) in wiring.links[node].items()},
            [_makeup(inner, root) for root in inner.roots]
            if node != name and (inner := wiring.inner.get(node))
            else [],
        )
        for node in wiring.upstream(wiring.specs.keys() & {name})
    }
    return graph.setting("code"), upstream, rest and name in wiring.inner and _makeup(wiring.inner[name], rest)
