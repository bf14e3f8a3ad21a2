"""The viewer's rows of the action table, and its docks."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication

from kernelgraph.editor.commands.command import Command, Key, Menus
from kernelgraph.editor.viewer.panel import Viewer

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window

OfViewer = Callable[[Viewer], object]


def viewer_in_use(window: "Window") -> Viewer:
    """The one with the focus, or else the first."""
    widget: QObject | None = QApplication.focusWidget()
    while widget and not isinstance(widget, Viewer):
        widget = widget.parent()
    return widget if isinstance(widget, Viewer) else window.viewer


def _view_node(window: "Window") -> None:
    window.docks["Viewer"].show()
    window.docks["Viewer"].raise_()
    window.viewer.view_selected()


def _new_viewer(window: "Window") -> None:
    """It is pinned to what the first shows, which leaves that free to follow the selection."""
    viewer = Viewer(window.document, window.session)
    viewer.addActions(window.viewer.actions())
    viewer.node = window.viewer.node
    viewer.pin.setChecked(True)
    titles = {dock.objectName() for dock in window.findChildren(type(window.docks["Viewer"]))}
    title = next(title for number in range(2, len(titles) + 3) if (title := f"Viewer {number}") not in titles)
    window.docks.open_beside(title, viewer)


def _command(id: str, title: str, keys: Key | str, run: OfViewer) -> Command:
    return Command(id, f"&Viewer/{title}", keys, lambda window: run(viewer_in_use(window)), within="viewer")


def _next_kind(viewer: Viewer) -> None:
    if count := viewer.kinds.count():
        viewer.kinds.textActivated.emit(viewer.kinds.itemText((viewer.kinds.currentIndex() + 1) % count))


MENUS: Menus = {
    "&View": [
        Command("view", "View &Node", "V", _view_node, lambda window: window.document.node, within="canvas"),
        Command("new_viewer", "Ne&w Viewer", "Ctrl+Shift+V", _new_viewer),
        _command("viewer_frame", "&Show All", "F", Viewer.frame_all),
        _command("viewer_pin", "&Pin or Unpin", "P", lambda viewer: viewer.pin.toggle()),
        _command("viewer_kind", "&Next Kind of View", "K", _next_kind),
        _command("viewer_levels", "&Levels and Histogram", "H", lambda viewer: viewer.show_levels.toggle()),
        _command("viewer_gradient", "Gra&dient or Value", "D", lambda viewer: viewer.gradient.click()),
        _command("viewer_copy", "&Copy Cells or Picture", Key.Copy, Viewer.copy),
        _command("viewer_actual", "&Actual Pixels", "0", lambda viewer: viewer.image.actual_size()),
        _command("viewer_ground", "&Ground Grid", "G", lambda viewer: viewer.scene.toggle_ground()),
        _command("viewer_front", "From the &Front", "1", lambda viewer: viewer.scene.look_from(0, 0)),
        _command("viewer_right", "From the &Right", "3", lambda viewer: viewer.scene.look_from(-90, 0)),
        _command("viewer_top", "From the &Top", "7", lambda viewer: viewer.scene.look_from(0, 90)),
    ]
}
