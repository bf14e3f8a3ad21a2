"""The viewers' commands."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication, QDockWidget

from kernelgraph.editor.commands.command import Callback, Command, Key, Menus
from kernelgraph.editor.docks import Docks
from kernelgraph.editor.viewer.panel import Viewer


def viewer_in_use(first: Viewer) -> Viewer:
    """The viewer that has the focus, or else the first."""
    widget: QObject | None = QApplication.focusWidget()
    while widget and not isinstance(widget, Viewer):
        widget = widget.parent()
    return widget if isinstance(widget, Viewer) else first


def menus(first: Viewer, docks: Docks) -> Menus:
    def view_node() -> None:
        docks.show("Viewer")
        first.view_selected()

    def command(
        id: str, title: str, keys: Key | str, run: Callable[[Viewer], object], checked: Callback | None = None
    ) -> Command:
        return Command(
            id, f"&Viewer/{title}", keys, lambda: run(viewer_in_use(first)), within="viewer", checked=checked
        )

    def enlarge() -> None:
        viewer = viewer_in_use(first)
        docks.toggle_enlarged(viewer)
        viewer.setFocus()

    shared = first.shared
    first.document.opened.connect(docks.restore)  # the bar that asks for trust is above the canvas

    return {
        "&View": [
            Command("view", "View &Node", "V", view_node, lambda: first.document.node, within="canvas"),
            Command("ghost", "&Ghost Node", "E", lambda: _ghost(first), lambda: first.document.node, within="canvas"),
            Command("wipe", "Wi&pe On or Off", "W", lambda: _wipe(first), within="canvas"),
            Command("enlarge_viewer", "&Enlarge Viewer", "Ctrl+Shift+M", enlarge),
            Command("new_viewer", "Ne&w Viewer", "Ctrl+Shift+V", lambda: _new_viewer(first, docks)),
            command("viewer_frame", "&Show All", "F", Viewer.frame_all),
            command("viewer_pin", "&Pin or Unpin", "P", lambda viewer: viewer.pin.toggle()),
            command("viewer_ghost", "Gh&ost Node", "E", _ghost),
            command("viewer_wipe", "&Wipe On or Off", "W", _wipe),
            command("viewer_handles", "&Handles", "T", lambda _: shared.toggle_handles(), lambda: shared.shows_handles),
            command(
                "viewer_zoom",
                "Share &Zoom",
                "Z",
                lambda viewer: shared.toggle_zoom(viewer.display),
                lambda: shared.shares_zoom,
            ),
            command("viewer_kind", "&Next Kind of View", "K", _next_kind),
            command("viewer_levels", "&Levels and Histogram", "H", lambda viewer: viewer.show_levels.toggle()),
            command("viewer_gradient", "Gra&dient or Value", "D", lambda viewer: viewer.gradient.click()),
            command("viewer_copy", "&Copy Cells or Picture", Key.Copy, Viewer.copy),
            command("viewer_actual", "&Actual Pixels", "0", lambda viewer: viewer.image.actual_size()),
            command("viewer_ground", "&Ground Grid", "G", lambda viewer: viewer.scene.toggle_ground()),
            command("viewer_camera", "Look T&hrough Camera", "C", Viewer.toggle_camera),
            command("viewer_front", "From the &Front", "1", lambda viewer: viewer.scene.look_from(0, 0)),
            command("viewer_right", "From the &Right", "3", lambda viewer: viewer.scene.look_from(-90, 0)),
            command("viewer_top", "From the &Top", "7", lambda viewer: viewer.scene.look_from(0, 90)),
        ]
    }


def _new_viewer(first: Viewer, docks: Docks) -> None:
    """Opens a viewer that is pinned to the first one's node, so that the first can go on following the selection."""
    viewer = Viewer(first.document, first.session, first.shared)
    viewer.addActions(first.actions())
    viewer.node = first.node
    viewer.pin.setChecked(True)
    titles = {dock.objectName() for dock in docks.window.findChildren(QDockWidget)}
    title = next(title for number in range(2, len(titles) + 3) if (title := f"Viewer {number}") not in titles)
    docks.open_beside(title, viewer)


def _chosen(viewer: Viewer) -> str | None:
    """The selected node, or else the one in view."""
    document = viewer.document
    return document.root.identity(document.path(document.node)) if document.node else viewer.node


def _ghost(viewer: Viewer) -> None:
    viewer.compare(_chosen(viewer), is_ghost=True)


def _wipe(viewer: Viewer) -> None:
    viewer.compare(next(iter(viewer.comparison.nodes(is_ghost=False)), _chosen(viewer)), is_ghost=False)


def _next_kind(viewer: Viewer) -> None:
    if count := viewer.kinds.count():
        viewer.kinds.textActivated.emit(viewer.kinds.itemText((viewer.kinds.currentIndex() + 1) % count))
