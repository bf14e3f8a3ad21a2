"""The Sweep dialog, which runs the cases as a background job and applies the chosen case's values to the graph."""

from functools import partial
from typing import Any

from PySide6.QtCore import QSize
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QDialog, QProgressBar, QWidget

from kernelgraph.editor.background_job import BackgroundJob
from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.numbers import WholeNumberBox
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.sweep.rows import Rows
from kernelgraph.editor.sweep.sheet import Sheet
from kernelgraph.editor.widgets import box, label, push_button, show_text
from kernelgraph.model.editing import edits, inside
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Node
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.variations import Grid
from kernelgraph.model.wiring import Socket
from kernelgraph.worker.prints import Printed
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.sweeps import Begun, Sweep, Swept

_MOST_CASES = 2500  # since every picture is kept in memory


class SweepDialog(QDialog):
    def __init__(self, parent: QWidget, document: Document, session: Session) -> None:
        super().__init__(parent, windowTitle="Sweep")
        self.document, self.session, self.coordinator = document, session, BackgroundJob(self)
        self._sockets: dict[str, Socket] = {}  # of the sheet's names, by identity, so that they outlast a rename
        self._failure = ""
        self._build()
        self.coordinator.received.connect(self._receive)
        self.rows.changed.connect(self._show_state)
        self.sheet.chosen.connect(self._apply)
        document.opened.connect(self._reinitialize)
        document.subscribe(self._follow, when=lambda change: not change.is_only("position"))

    def _build(self) -> None:
        self.rows, self.sheet = Rows(self.document), Sheet()
        self.more = push_button("&Add Input", self.rows.add, autoDefault=False)
        self.start = push_button("Start", self._toggle, minimumWidth=80)
        self.frames = WholeNumberBox(minimum=1, maximum=LARGEST, accessibleName="Frames", maximumWidth=90)
        self.frames.setToolTip("Each case runs from the start, and its last frame is shown.")
        self.outputs = QComboBox(accessibleName="Output", toolTip="The output that is pictured.", visible=False)
        self.outputs.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.progress = QProgressBar(textVisible=False, maximumHeight=4)
        self.state, self.error = label(role="dim", wrap=True), label(role="error", wrap=True)
        parts = self.more, label("  Frames"), self.frames, self.state, self.outputs, self.start
        controls = box(*parts, across=True, spacing=8, grow=self.state)
        box(
            self.rows, controls, self.error, self.progress, self.sheet, margin=10, spacing=6, grow=self.sheet, into=self
        )
        self.start.setDefault(True)  # which the dialog remembers only of a button that is in it
        self.outputs.currentTextChanged.connect(self.sheet.show_output)
        self.resize(QSize(900, 720).boundedTo(self.screen().availableSize()))

    def showEvent(self, event: QShowEvent) -> None:
        self._follow()
        if not self.rows.rows:
            self.frames.setValue(self.document.root.frames_with(self.session.frame))
            self.rows.add()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # rather than minimised
            self.coordinator.stop()

    def _reinitialize(self) -> None:
        self.hide()
        self._failure = ""
        self.sheet.lay_out(None)
        self.outputs.clear()
        for row in list(self.rows.rows):
            self.rows.remove(row)

    def _follow(self) -> None:
        if self.isVisible():
            self.rows.refresh()
            self._mark_applied()
            self._show_state()

    def _grid(self) -> Grid:
        if not self.document.trusted:
            raise InputError("the graph does not run until you trust it")
        if not (variations := self.rows.variations()):
            raise InputError("add an input to vary" if self.rows.unused else "the graph has no unlinked value to vary")
        if len(grid := Grid(variations)) > _MOST_CASES:
            raise InputError(f"{len(grid):,} cases are too many to show; use {_MOST_CASES:,}, or `kernelgraph sweep`")
        return grid

    def _toggle(self) -> None:
        self.document.flush()
        self._failure = ""
        try:
            if self.coordinator.worker:
                self.coordinator.stop()
            else:
                self._begin(self._grid())
        except Error as error:
            self._failure = error.message
        self._show_state()

    def _begin(self, grid: Grid) -> None:
        root, wiring = self.document.root, self.document.root_wiring
        addresses = {variation.name: wiring.address(variation.name) for variation in grid.variations}
        self._sockets = {name: (root.identity(path), port) for name, (path, port) in addresses.items()}
        self.sheet.lay_out(None)
        self.outputs.clear()
        self.coordinator.start(Sweep(self.session.job, grid, self.frames.value(), for_show=True))

    def _receive(self, message: object) -> None:
        match message:
            case Begun(grid=grid):
                self.sheet.lay_out(grid)
                self._mark_applied()
            case Swept(outcomes=outcomes):
                self.sheet.add(outcomes)
                names = dict.fromkeys(name for outcome in outcomes for name in outcome.pictures)
                self.outputs.addItems([name for name in names if self.outputs.findText(name) < 0])
            case Printed(_, text):
                self.session.printed.emit("", text)
            case messages.Warned(text):
                self.session.warned.emit(text)
            case messages.Died(_, cause):
                self._failure = f"the worker {cause}"
            case Error():
                self._failure = str(message).removeprefix(f"{self.document.root.label}: ")
        if message is True or self._failure:
            self.coordinator.stop()
        self._show_state()

    def _places(self, case: int) -> list[tuple[str, str, Any]]:
        """Returns a node's path, an input and a value for each value of a case. A deleted node's path is empty."""
        assert self.sheet.cases
        chosen = ((*self._sockets[name], choice.value) for name, choice in self.sheet.cases.grid[case].items())
        return [(self.document.root.name_of(identity) or "", port, value) for identity, port, value in chosen]

    def _apply(self, case: int) -> None:
        def change(graph: Graph) -> Graph:
            for path, port, value in self._places(case):
                wiring, node = inside.find(self.document.root_wiring, path) or (None, "")
                if not wiring or port not in wiring.specs[node].inputs or port in wiring.links[node]:
                    raise InputError("an input of this sweep has gone, or has a link now; start the sweep again")
                wiring.specs[node].inputs[port].accept(value)
                setting = partial(edits.set_value, name=node, port=port, value=value)
                graph = inside.edit(graph, path.rpartition(".")[0], setting)
            return graph

        before = self.document.root
        animated = [name for name in self._sockets if self._input(name)[1]]
        self.document.edit("Apply Case", change, group="")
        if animated and self.document.root is not before:
            self.session.warned.emit(f"this case replaced the keys of {', '.join(animated)}; Undo brings them back")

    def _input(self, name: str) -> tuple[Any, bool]:
        """The value of one of the sheet's inputs, and whether it has keys instead."""
        identity, port = self._sockets[name]
        found = inside.find(self.document.root_wiring, self.document.root.name_of(identity) or "")
        node = found[0].graph.nodes[found[1]] if found else Node()
        return (None, True) if port in node.input_keys else (node.input_values.get(port), False)

    def _mark_applied(self) -> None:
        """Marks the case whose values the graph has, so that the mark follows Undo and the sliders too."""
        if not self.sheet.cases:
            return
        case: int | None = 0
        for variation in self.sheet.cases.grid.variations:
            now, _ = self._input(variation.name)
            values = [choice.value for choice in variation.choices]
            case = case * len(values) + values.index(now) if case is not None and now in values else None
        self.sheet.applied = case
        self.sheet.viewport().update()

    def _show_state(self) -> None:
        cases, is_running = self.sheet.cases, bool(self.coordinator.worker)
        try:
            count, obstacle = len(self._grid()), ""
        except Error as error:
            count, obstacle = 0, error.message
        done, total = (len(cases.outcomes), len(cases.grid)) if cases else (0, 0)
        failed = sum(not outcome.ok for outcome in cases.outcomes.values()) if cases else 0
        tally = f"{done:,} of {total:,} done" + f", {failed:,} failed" * bool(failed)
        if is_running:
            self.state.setText(tally if done else "Starting…")
        elif obstacle or not done or count != total:
            self.state.setText(obstacle or f"{count:,} case{'s' * (count > 1)}")
        else:
            self.state.setText(f"{tally}. Click one to use its values.")
        self.start.setText("Stop" if is_running else "Start")
        self.start.setEnabled(is_running or not obstacle)
        self.more.setEnabled(bool(self.rows.unused))
        self.outputs.setVisible(self.outputs.count() > 1)
        self.progress.setRange(0, 0 if is_running and not done else max(total, 1))
        self.progress.setValue(done if is_running else 0)
        show_text(self.error, self._failure)
