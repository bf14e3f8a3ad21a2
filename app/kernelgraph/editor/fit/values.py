"""The list of the values that a fit could change."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from kernelgraph.editor import theme
from kernelgraph.editor.document import Document
from kernelgraph.editor.fit.trial import Trial
from kernelgraph.model import curves, fitting
from kernelgraph.model.editing import inside
from kernelgraph.model.graph import Graph

Check = Qt.CheckState
_WRITTEN = Qt.ItemDataRole.UserRole  # what the graph has, in brief
_TICKING = (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter)


class Values(QTreeWidget):
    """Lists the candidates. A click anywhere on a row ticks it, as do Space and Enter."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(columnCount=2, headerHidden=True, rootIsDecorated=False, uniformRowHeights=True)
        self.trial, self.document = trial, trial.document
        self.rows: dict[str, QTreeWidgetItem] = {}
        self.setAccessibleName("Values to fit")
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.itemClicked.connect(self._flip)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _TICKING and self.currentItem():
            self._flip(self.currentItem())
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent) and event.key() in _TICKING:
            event.setAccepted(not event.modifiers())  # or Space would play
        return super().event(event)

    def populate(self) -> None:
        wiring = self.document.root_wiring
        found = fitting.candidates(wiring, fitting.chosen_loss(wiring))
        if list(found) != list(self.rows):
            self.clear()
            self.rows = {name: QTreeWidgetItem(self, [name]) for name in found}
        for name, row in self.rows.items():
            row.setFlags(Qt.ItemFlag.ItemIsEnabled)
            row.setCheckState(0, Check.Checked if found[name] else Check.Unchecked)
            path, port = fitting.address(wiring, name)
            if around := inside.find(wiring, path):
                written = (node := around[0].graph.nodes[around[1]]).input_values.get(port)
                default = around[0].specs[around[1]].inputs[port].default
                row.setData(1, _WRITTEN, curves.summary(node, port) or _brief(default if written is None else written))
        self.show_values()

    def show_values(self) -> None:
        for name, row in self.rows.items():
            value = self.trial.value(name)
            row.setText(1, row.data(1, _WRITTEN) if value is None else _brief(value))
            row.setForeground(1, theme.color("dim" if value is None else "accent"))

    def _flip(self, row: QTreeWidgetItem) -> None:
        name, on = row.text(0), row.checkState(0) == Check.Unchecked
        socket = fitting.address(self.document.root_wiring, name)
        edit(self.document, "Tick Value" if on else "Untick Value", lambda graph: fitting.tick(graph, *socket, on))


def edit(document: Document, label: str, change: Callable[[Graph], Graph]) -> None:
    """Makes an edit that also stores the shown loss, so that `kernelgraph fit` does what the panel does."""

    def with_loss(graph: Graph) -> Graph:
        return change(fitting.set_settings(graph, loss=fitting.chosen_loss(document.root_wiring)))

    document.edit(label, with_loss, group="")


def _brief(value: Any) -> str:
    with contextlib.suppress(TypeError, ValueError):
        array = np.asarray([] if value is None else value, float)
        if array.size > 4:
            return " × ".join(map(str, array.shape)) + " numbers"
        return ", ".join(f"{number:.{6 if array.size == 1 else 4}g}" for number in array.flat)
    return ""
