"""The Fit dock. What is chosen in it is part of the graph."""

from dataclasses import asdict
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QDockWidget, QGridLayout, QScrollArea, QSizePolicy, QTabWidget, QWidget

from kernelgraph.editor.document import Document
from kernelgraph.editor.fit.checks import Checks
from kernelgraph.editor.fit.curve import LossCurve
from kernelgraph.editor.fit.trial import Trial
from kernelgraph.editor.fit.values import Values, edit
from kernelgraph.editor.inspector.fields import Choice, Field, Switch, form, refresh_children
from kernelgraph.editor.inspector.typed import read_value, show_value
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import Bar, box, label, push_button, show_text, tooltip
from kernelgraph.model import fitting, optimizer
from kernelgraph.model.graph import Graph

_OPTIMIZERS = {"Adam": "adam", "SGD": "sgd"}
_DEFAULTS = asdict(optimizer.Optimizer())
_button = partial(push_button, focusPolicy=Qt.FocusPolicy.TabFocus, minimumWidth=40)
_CHECK_TIP = "Compare each node's gradient with finite differences."
_UNKEPT = "The previews show fitted values, which the graph does not have yet."


class FitPanel(QScrollArea):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__(widgetResizable=True)
        self.document, self.session = document, session
        self.trial, self.checks = Trial(document, session), Checks(session)
        self.values, self.curve = Values(self.trial), LossCurve()
        self._is_shown = False
        self._drawn: tuple[int, float | None] = 0, None  # how many steps the curve has, and its last loss
        self._build()
        self.bar = Bar("news")  # for above the canvas, while this panel is out of sight
        self.bar.add_button("Keep", self.trial.keep)
        self.bar.add_button("Reset", self.trial.reset)
        document.subscribe(self._show_graph, when=lambda change: not change.is_only("position"))
        for field in self.findChildren(Field):
            document.flushing.connect(field.commit)  # as when Start is pressed straight after typing
        session.updated.connect(self._show_state)
        self.checks.changed.connect(self._show_state)
        self.trial.changed.connect(self._show_progress)

    def _build(self) -> None:
        losses = Choice(
            lambda: fitting.losses(self.document.root_wiring),
            lambda: fitting.chosen_loss(self.document.root_wiring) or "",
            partial(self._set, "loss"),
        )
        kinds = Choice(_OPTIMIZERS.keys, self._optimizer, lambda title: self._set("optimizer", _OPTIMIZERS[title]))
        nesterov = Switch("Nesterov", partial(self._saved, "nesterov"), lambda on: self._set("nesterov", on or None))
        self.own_options = _pairs(
            ("Momentum", self._field("momentum"), "How much of each step carries on into the next, such as 0.9."),
            ("Dampening", self._field("dampening"), "How much less a new gradient adds to the momentum."),
            ("", nesterov, "Look ahead along the momentum."),
        )
        options = _pairs(
            ("Optimiser", kinds, "Adam suits values of any scale."),
            ("Rate", self._field("lr"), "The learning rate. With Adam, about the most that a value moves in a step."),
            ("Steps", self._field("steps", "no limit"), "Pause after so many."),
            ("Decay", self._field("weight_decay"), "Weight decay, which pulls the values towards zero."),
        )
        self.start = _button("Start", self.trial.toggle, toolTip="Start or pause the fit.")
        self.reset = _button("Reset", self.trial.reset, toolTip="Go back to the graph's values.")
        self.keep = _button("Keep", self.trial.keep, toolTip="Put the fitted values in the graph.")
        self.check = _button("Check", self.check_gradients, toolTip=_CHECK_TIP)
        self.state, self.failure = label(role="dim", wrap=True), label(role="error", wrap=True)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.addTab(self.curve, "Loss")
        self.tabs.addTab(self.checks, "Gradient check")
        self.tabs.tabBar().setDrawBase(False)
        for part, least, share in ((self.values, 76, 2), (self.tabs, 130, 3)):
            policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            policy.setVerticalStretch(share)
            part.setSizePolicy(policy)
            part.setMinimumHeight(least)
        head = form([("Loss", losses, "The output to make small: one number, on the graph's last frame.")])
        buttons = box(self.start, self.reset, self.keep, self.check, across=True)
        parts = head, self.values, options, self.own_options, buttons, self.state, self.failure, self.tabs
        self.setWidget(box(*parts, margin=8, spacing=5))
        self.setFocusProxy(self.values)

    def check_gradients(self) -> None:
        self.tabs.setCurrentWidget(self.checks)
        self.checks.check()

    def event(self, event: QEvent) -> bool:
        # A dock that is behind another is not hidden, so only the dock can tell whether it is in sight.
        if event.type() == QEvent.Type.ParentChange and isinstance(dock := self.parent(), QDockWidget):
            dock.visibilityChanged.connect(self._set_shown)
        return super().event(event)

    def _saved(self, key: str) -> Any:
        return fitting.settings(self.document.root).get(key)

    def _optimizer(self) -> str:
        kind = self._saved("optimizer") or _DEFAULTS["optimizer"]
        return next((title for title, known in _OPTIMIZERS.items() if known == kind), str(kind))

    def _field(self, key: str, hint: str = "") -> Field:
        def write(text: str) -> None:
            edit(self.document, "Set Fit Option", lambda graph: _checked(graph, key, read_value(text)))

        return Field(lambda: show_value(self._saved(key)), write, hint or f"{_DEFAULTS[key]:g}")

    def _set(self, key: str, value: Any) -> None:
        edit(self.document, "Set Fit Option", lambda graph: _checked(graph, key, value))

    def _set_shown(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        self._show_graph()

    def _show_graph(self) -> None:
        if self._is_shown:
            refresh_children(self)
            self.own_options.setVisible(self._saved("optimizer") == "sgd")
            self.values.populate()
        self._show_progress()

    def _show_progress(self) -> None:
        trial = self.trial
        if self._is_shown:
            self.values.show_values()
            if self._drawn != (drawn := (len(trial.losses), trial.loss)):
                self._drawn = drawn
                self.curve.display(trial.losses if trial.loss is None else [*trial.losses, trial.loss])
        self._show_state()

    def _show_state(self) -> None:
        trial, has_values = self.trial, bool(self.session.trial)
        self.setWindowTitle("Fit ●" if has_values else "Fit")
        self.bar.say(_UNKEPT if has_values and not self._is_shown else "")
        if not self._is_shown:
            return
        obstacle = "" if trial.is_running else trial.obstacle
        if trial.is_running and self.start.text() != "Pause":
            self.tabs.setCurrentWidget(self.curve)
        self.start.setText("Pause" if trial.is_running else "Start")
        self.start.setEnabled(not obstacle)
        self.reset.setEnabled(has_values or bool(trial.losses) or trial.is_running)
        self.keep.setEnabled(has_values)
        self.check.setEnabled(self.document.trusted and not self.checks.is_waiting)
        self.state.setText(obstacle or self._progress())
        show_text(self.failure, trial.failure.in_file if trial.failure else "")

    def _progress(self) -> str:
        trial, frames = self.trial, self.document.root.setting("frames")
        if not trial.losses:
            return "Compiling…" if trial.is_running else f"Ready. Each step runs {frames:,} frame{'s' * (frames > 1)}."
        loss = trial.losses[-1] if trial.loss is None else trial.loss
        return f"Step {len(trial.losses):,}: loss {loss:.6g}" + (", not kept yet" if self.session.trial else "")


def _checked(graph: Graph, key: str, value: Any) -> Graph:
    graph = fitting.set_settings(graph, **{key: value})
    if key in optimizer.OPTIONS and key != "optimizer":
        optimizer.choose(fitting.settings(graph), {})
    elif key == "steps":
        fitting.steps(graph)
    return graph


def _pairs(*rows: tuple[str, QWidget, str]) -> QWidget:
    """Captioned controls, two to a line."""
    widget = QWidget()
    grid = QGridLayout(widget)
    grid.setHorizontalSpacing(8)
    grid.setVerticalSpacing(5)
    grid.setContentsMargins(0, 0, 0, 0)
    for number, (caption, control, tip) in enumerate(rows):
        row, column = number // 2, number % 2 * 2
        grid.addWidget(label(caption), row, column)
        grid.addWidget(control, row, column + 1)
        grid.setColumnMinimumWidth(column, 76)
        grid.setColumnStretch(column + 1, 1)
        control.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        control.setAccessibleName(caption)
        control.setToolTip(tooltip(tip))
    return widget
