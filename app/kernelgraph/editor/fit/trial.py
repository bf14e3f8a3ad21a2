"""Runs the editor's fit. The previews show its trial values, which enter the graph only when they are kept."""

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.document import Document
from kernelgraph.editor.session.session import Session
from kernelgraph.model import fitting
from kernelgraph.model.editing import inside
from kernelgraph.model.errors import Error
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.specs import PARAMETER
from kernelgraph.model.values import Array
from kernelgraph.model.wiring import Socket
from kernelgraph.worker.protocol.fits import Fitted, Task, Turn


class Trial(QObject):
    """Holds the fitted values in the editor, so that a killed worker loses only the optimiser's momentum."""

    changed = Signal()

    def __init__(self, document: Document, session: Session) -> None:
        super().__init__(document)
        self.document, self.session = document, session
        self._reinitialize()
        document.opened.connect(self._reinitialize)
        document.changed.connect(self._follow)
        session.answered.connect(self._request_steps)

    def _reinitialize(self) -> None:
        self.losses: list[float] = []
        self.loss: float | None = None
        self.failure: Error | None = None
        self._baselines: dict[Socket, object] = {}  # what the graph said of each value when it was first fitted
        self._sent: tuple[object, ...] = ()  # the worker and the graph of the last task
        self._parameters: dict[str, tuple[Socket, object]] = {}  # of that task, by name, each with its baseline
        self._has_momentum = False
        self._generation = object()  # an answer from an earlier one is of no use
        self.changed.emit()

    @property
    def is_running(self) -> bool:
        return self.session.fitting

    @property
    def values(self) -> dict[str, Array]:
        return self.session.trial_in(self.document.root)

    def value(self, name: str) -> Array | None:
        return self.session.trial.get(self._socket(name))

    @property
    def obstacle(self) -> str:
        """Says what the user must do before the fit can start, or is empty."""
        wiring = self.document.root_wiring
        if not self.document.trusted:
            return "The graph does not run until you trust it."
        if not (loss := fitting.chosen_loss(wiring)):
            return "Choose the loss." if fitting.losses(wiring) else "Link an Output node to the number to make small."
        return "" if fitting.ticked(wiring, loss) else "Tick the values that may change."

    def toggle(self) -> None:
        self.document.flush()
        self.session.set_fitting(not (self.is_running or self.obstacle))
        if self.is_running:
            self.failure, self._sent = None, ()  # a file may have changed
            self._request_steps()
        self.changed.emit()

    def reset(self) -> None:
        self.session.set_fitting(False)
        self.session.try_values({})
        self._reinitialize()

    def keep(self) -> None:
        if not (values := self.values):
            return
        self.session.set_fitting(False)
        self._generation, sockets, session = object(), set(self.session.trial), self.session
        if self.document.edit("Keep Fit", lambda _: fitting.with_values(self.document.root_wiring, values), group=""):
            session.try_values({})
            others = [setting for setting in session.settings if self._socket(setting[0]) not in sockets]
            if len(others) < len(session.settings):
                session.settings = tuple(others)  # which would hide what was kept
                session.reset()
        self.changed.emit()

    def _socket(self, name: str) -> Socket:
        try:
            path, port = fitting.address(self.document.root_wiring, name)
        except Error:
            return "", ""
        return self.document.root.identity(path), port

    def _baseline(self, socket: Socket) -> object:
        """Returns an input's declaration and stored value, or None if it can no longer be fitted."""
        wiring, name = inside.find(self.document.root_wiring, self.document.root.name_of(socket[0]) or "") or (None, "")
        if not wiring or socket[1] in wiring.links[name] or not (port := wiring.specs[name].inputs.get(socket[1])):
            return None
        node = wiring.graph.nodes[name]
        held = node.input_values if node.type == PARAMETER else (node.input_values | node.input_keys).get(socket[1])
        return port.type, port.min, port.max, held

    def _follow(self) -> None:
        """Drops the fitted value of any input that the user has edited."""
        trial = self.session.trial
        unedited = {
            socket: value for socket, value in trial.items() if self._baseline(socket) == self._baselines[socket]
        }
        if len(unedited) < len(trial):
            self._has_momentum = False
            self.session.try_values(unedited)
        if self.is_running and self.obstacle:
            self.session.set_fitting(False)
        self.changed.emit()

    def _request_steps(self) -> None:
        """Asks for more steps, but only when the worker is idle, so that edits and previews come first."""
        session, graph, generation = self.session, self.document.root, self._generation
        if not self.is_running or session.workers.busy:
            return
        try:
            steps = fitting.steps(graph)
        except Error as error:
            self._stop(error)
            return
        most = steps - len(self.losses) % steps if steps else LARGEST
        turn = Turn(most)
        if not (self._sent and self._sent[0] is session.workers.active and self._sent[1] is graph):
            loss = fitting.chosen_loss(self.document.root_wiring)
            names = fitting.ticked(self.document.root_wiring, loss)
            turn = Turn(most, Task(session.job, loss, names), self.values, self._has_momentum)
            self._sent = session.workers.active, graph
            self._parameters = {name: (socket := self._socket(name), self._baseline(socket)) for name in names}
        session.ask(turn, lambda answer: self._receive(answer, most) if generation is self._generation else None)

    def _receive(self, answer: object, most: int) -> None:
        if isinstance(answer, Error):
            self._stop(answer)
        if not isinstance(answer, Fitted):
            return
        self.losses += answer.losses
        self.loss, self._has_momentum = answer.loss, True
        found = {}
        for name, value in answer.values.items():
            socket, baseline = self._parameters[name]
            if baseline == self._baseline(socket):  # or it was edited meanwhile
                found[socket], self._baselines[socket] = value, baseline
        self.session.try_values(self.session.trial | found)
        if answer.failure or len(answer.losses) == most:
            self._stop(answer.failure)
        self.changed.emit()

    def _stop(self, failure: Error | None) -> None:
        self.failure, self._sent = failure, ()
        self.session.set_fitting(False)
        self.changed.emit()
