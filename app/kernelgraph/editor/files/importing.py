"""Imports a scene in a worker of its own, since USD's library can crash or hang on a damaged file."""

from pathlib import Path

from PySide6.QtWidgets import QProgressDialog, QWidget

from kernelgraph.editor.background_job import BackgroundJob
from kernelgraph.editor.widgets import label
from kernelgraph.model.errors import Error, InputError
from kernelgraph.worker.protocol import messages


def import_scene(window: QWidget, scene: Path) -> messages.Imported | None:
    """Imports a scene behind a progress dialog. Returns None if the user cancels."""
    dialog = _ImportDialog(window, f"Importing {scene.name}…")
    try:
        dialog.job.start(messages.Import(scene))
        dialog.exec()
    finally:
        dialog.job.stop()
        dialog.deleteLater()
    if isinstance(dialog.answer, messages.Died):
        cause = dialog.answer.cause.partition(";")[0]
        raise InputError(f"the importer {cause}; the file may be damaged", file=str(scene))
    if isinstance(dialog.answer, Error):
        raise dialog.answer
    return dialog.answer


class _ImportDialog(QProgressDialog):
    def __init__(self, window: QWidget, text: str) -> None:
        super().__init__("", "Cancel", 0, 0, window)
        self.setWindowTitle("Kernelgraph")
        self.setLabel(label(text))
        self.answer: messages.Imported | messages.Died | Error | None = None
        self.job = BackgroundJob(self)
        self.job.received.connect(self._receive)

    def _receive(self, message: object) -> None:
        if isinstance(message, messages.Imported | messages.Died | Error):
            self.answer = message
            self.accept()
