"""The Sweep dialog's row of the action table."""

from typing import TYPE_CHECKING

from kernelgraph.editor.commands.command import Command, Menus, is_trusted
from kernelgraph.editor.sweep.dialog import SweepDialog

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window


def _show(window: "Window") -> None:
    if not (dialog := window.findChild(SweepDialog)):
        dialog = SweepDialog(window, window.document, window.session)
        dialog.addActions([window.commands["undo"], window.commands["redo"]])
    dialog.show()
    dialog.activateWindow()


MENUS: Menus = {"&Run": [Command("sweep", "Sweep…", "F9", _show, is_trusted)]}
