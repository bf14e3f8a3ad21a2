"""The Sweep command."""

from collections.abc import Callable

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.sweep.dialog import SweepDialog


def menus(window: QWidget, session: Session, action: Callable[[str], QAction]) -> Menus:
    """`action` looks a command up by its id, so that Undo and Redo work in the dialog too."""

    def show() -> None:
        if not (dialog := window.findChild(SweepDialog)):
            dialog = SweepDialog(window, session.document, session)
            dialog.addActions([action("undo"), action("redo")])
        dialog.show()
        dialog.activateWindow()

    return {"&Run": [Command("sweep", "Sweep…", "F9", show, runs=True)]}
