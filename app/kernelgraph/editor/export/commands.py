"""Export's row of the action table."""

from typing import TYPE_CHECKING

from kernelgraph.editor.commands.command import Command, is_trusted
from kernelgraph.editor.export.dialog import ExportDialog
from kernelgraph.editor.viewer.commands import viewer_in_use

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window


def _export(window: "Window") -> None:
    viewer = viewer_in_use(window)
    dialog = window.findChild(ExportDialog) or ExportDialog(window, window.session, window.viewer)
    dialog.open_for(viewer)


EXPORT = Command("export", "E&xport…", "Ctrl+Shift+X", _export, is_trusted)
