"""Importing a scene in a worker of its own: on a damaged file, USD's library can crash or run for minutes."""

from pathlib import Path

from PySide6.QtWidgets import QProgressDialog, QWidget

from kernelgraph.editor.background_job import BackgroundJob
from kernelgraph.editor.widgets import label
from kernelgraph.model.errors import Error, InputError
from kernelgraph.worker.protocol import messages


def import_scene(window: QWidget, scene: Path) -> messages.Imported | None:
    """None if the user cancels."""
    dialog = _Waiting(window, f"Importing {scene.name}…")
    try:
        dialog.background_job.start(messages.Import(scene))
        dialog.exec()
    finally:
        dialog.background_job.stop()
        dialog.deleteLater()
    if isinstance(dialog.answer, messages.Died):
        cause = dialog.answer.cause.partition(";")[0]
        raise InputError(f"the importer {cause}; the file may be damaged", file=str(scene))
    if isinstance(dialog.answer, Error):
        raise dialog.answer
    return dialog.answer


class _Waiting(QProgressDialog):
    def __init__(self, window: QWidget, text: str) -> None:
        super().__init__("", "Cancel", 0, 0, window)
        self.setWindowTitle("Kernelgraph")
        self.setLabel(label(text))
        self.answer: messages.Imported | messages.Died | Error | None = None
        self.background_job = BackgroundJob(self)
        self.background_job.heard.connect(self._hear)

    def _hear(self, message: object) -> None:
        if isinstance(message, messages.Imported | messages.Died | Error):
            self.answer = message
            self.accept()
