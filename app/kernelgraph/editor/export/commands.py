"""The Export command."""

from PySide6.QtWidgets import QWidget

from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.export.dialog import ExportDialog
from kernelgraph.editor.viewer.commands import viewer_in_use
from kernelgraph.editor.viewer.panel import Viewer


def menus(window: QWidget, first: Viewer) -> Menus:
    def export() -> None:
        viewer = viewer_in_use(first)
        (window.findChild(ExportDialog) or ExportDialog(window, first.session, first)).open_for(viewer)

    return {"&File": [Command("export", "E&xport…", "Ctrl+Shift+X", export, runs=True)]}
