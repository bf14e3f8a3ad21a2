"""The commands Export and Write All Frames."""

from PySide6.QtWidgets import QWidget

from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.export.all_frames import AllFramesDialog
from kernelgraph.editor.export.dialog import ExportDialog
from kernelgraph.editor.viewer.commands import viewer_in_use
from kernelgraph.editor.viewer.panel import Viewer
from kernelgraph.model.node import Kind


def menus(window: QWidget, first: Viewer) -> Menus:
    def export() -> None:
        viewer = viewer_in_use(first)
        (window.findChild(ExportDialog) or ExportDialog(window, first.session, first)).open_for(viewer)

    def write_all() -> None:
        (window.findChild(AllFramesDialog) or AllFramesDialog(window, first.session)).start()

    def can_write() -> object:
        wiring = first.session.document.root_wiring
        return wiring.writers or Kind.CACHE in wiring.kinds

    return {
        "&File": [
            Command("export", "E&xport…", "Ctrl+Shift+X", export, runs=True),
            Command("write_all", "Write All &Frames", "Ctrl+Shift+W", write_all, can_write, runs=True),
        ]
    }
