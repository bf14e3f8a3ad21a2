"""What all the viewers of a window have in common."""

from PySide6.QtCore import QObject, Signal

from kernelgraph.editor.viewer.display import Display


class Shared(QObject):
    handles_toggled = Signal()
    zoomed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.shows_handles, self.shares_zoom = True, False
        self._zooms: dict[type, object] = {}  # the latest, for each class of display

    def toggle_handles(self) -> None:
        self.shows_handles = not self.shows_handles
        self.handles_toggled.emit()

    def toggle_zoom(self, leader: Display | None) -> None:
        self.shares_zoom, self._zooms = not self.shares_zoom, {}
        self.lead(leader)

    def lead(self, display: Display | None) -> None:
        if display and self.shares_zoom:
            self._zooms[type(display)] = display.save_zoom()
            self.zoomed.emit()

    def follow(self, display: Display | None) -> None:
        if display and type(display) in self._zooms and display.save_zoom() != self._zooms[type(display)]:
            display.restore_zoom(self._zooms[type(display)])

    def forget(self) -> None:
        self._zooms = {}
