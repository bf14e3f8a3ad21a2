"""Leads the wires in view round the nodes, a few at a time, so that a large graph opens and pans no slower."""

import time
from functools import cached_property

from PySide6.QtCore import QObject, Qt

from kernelgraph.editor.canvas import painting
from kernelgraph.editor.canvas.annotations import Backdrop
from kernelgraph.editor.canvas.view import View
from kernelgraph.editor.canvas.wires import Wire
from kernelgraph.editor.widgets import timer
from kernelgraph.model.layout.boxes import Box
from kernelgraph.model.layout.routing import Router

_SECONDS = 0.008  # at a time
_PAUSE_MILLISECONDS = 30


class Routes(QObject):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.view = view
        self._timer = timer(self, self._update, _PAUSE_MILLISECONDS)
        view.camera_moved.connect(self._timer.start)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive()

    @cached_property
    def _router(self) -> Router:
        solid = (item for item in self.view.all_nodes() if not isinstance(item, Backdrop))
        return Router(Box(item.x(), item.y(), *item.size) for item in solid)

    def restart(self) -> None:
        """For when a node or a wire may have moved, come or gone."""
        vars(self).pop("_router", None)
        self._update()

    def _update(self) -> None:
        if self.view.zoom < painting.DISTANT:
            return
        items = self.view.scene().items(self.view.area, Qt.ItemSelectionMode.IntersectsItemBoundingRect)
        router, deadline = self._router, time.perf_counter() + _SECONDS
        # In a fixed order, so that each wire keeps its lane.
        for wire in sorted((i for i in items if type(i) is Wire and i.router is not router), key=lambda w: w.ends):
            wire.route(router)
            if time.perf_counter() > deadline:
                return self._timer.start()
