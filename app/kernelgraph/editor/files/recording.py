"""File > Record Script, which asks first and then runs the script in a worker of its own."""

import itertools
import os
import shlex
from pathlib import Path

from PySide6.QtWidgets import QDialog, QFileDialog, QFormLayout, QLineEdit, QProgressBar, QWidget

from kernelgraph.editor.background_job import BackgroundJob
from kernelgraph.editor.files import storage
from kernelgraph.editor.files.files import Files
from kernelgraph.editor.inspector.numbers import WholeNumberBox
from kernelgraph.editor.widgets import box, label, push_button, show_text
from kernelgraph.formats.recordings import Recorded
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import load
from kernelgraph.worker.prints import Printed
from kernelgraph.worker.protocol.messages import Died
from kernelgraph.worker.protocol.recordings import FRAMES, MOST_FRAMES, Record


def record_script(files: Files) -> None:
    if not files.may_drop():
        return
    chooser = QFileDialog(files.window, "Record a script", str(files.document.root.folder), "Python scripts (*.py)")
    chooser.setFileMode(QFileDialog.FileMode.ExistingFile)
    if chooser.exec():
        dialog = RecordDialog(files, Path(chooser.selectedFiles()[0]))
        dialog.exec()
        dialog.job.stop()
        dialog.deleteLater()


class RecordDialog(QDialog):
    """It stays open after a failure, so that the arguments can be changed, and to show any warnings."""

    def __init__(self, files: Files, script: Path) -> None:
        super().__init__(files.window)
        self.files, self.script, self.job = files, script, BackgroundJob(self)
        self.setWindowTitle("Record Script")
        self.setMinimumWidth(560)
        names = (f"{script.stem}{number if number > 1 else ''}.kgraph" for number in itertools.count(1))
        free = next(path for name in names if not os.path.lexists(path := script.with_name(name)))
        self.arguments, self.destination = QLineEdit(placeholderText="As on the command line"), QLineEdit(str(free))
        self.frames = WholeNumberBox(minimum=1, maximum=MOST_FRAMES, value=FRAMES, maximumWidth=90)
        self.frames.setToolTip("The script is stopped after this many passes of its main loop.")
        form = QFormLayout(fields := QWidget())
        form.setContentsMargins(0, 0, 0, 0)
        for title, field in ("&Arguments", self.arguments), ("&Frames", self.frames), ("&Save as", self.destination):
            form.addRow(title, field)
        self.fields, self.progress = fields, QProgressBar(textVisible=False, maximumHeight=4, maximum=0, visible=False)
        self.printed, self.error = label(role="dim", wrap=True), label(role="error", wrap=True)
        self.start, self.cancel = push_button("&Run and Record", self._start), push_button("Cancel", self.reject)
        self.prompt = label(
            f"Recording runs {script.name} in its folder, as Python would. It can read, change and delete your files, "
            "so record only a script that you trust.",
            wrap=True,
        )
        buttons = box(space := QWidget(), self.cancel, self.start, across=True, spacing=8, grow=space)
        parts = self.prompt, fields, self.progress, self.printed, self.error, buttons
        box(*parts, margin=12, spacing=10, into=self)
        self.start.setDefault(True)
        self._show(is_running=False)
        self.job.received.connect(self._receive)

    def _start(self) -> None:
        try:
            # A backslash is part of a path on Windows.
            arguments = shlex.split(
                self.arguments.text().replace("\\", "\\\\") if os.name == "nt" else self.arguments.text()
            )
        except ValueError as error:
            self._show(is_running=False, error=f"The arguments cannot be read: {error}")
            return
        destination = self.script.parent / os.path.expanduser(self.destination.text().strip())
        self._request = Record(self.script, tuple(arguments), self.frames.value(), destination, self.script.parent)
        try:
            if os.path.lexists(destination):
                raise InputError(f"{destination} exists already; choose another name")
            self._request.check_files()
        except Error as error:
            self._show(is_running=False, error=str(error))
            return
        self._show(is_running=True)
        self.job.start(self._request)

    def _receive(self, message: object) -> None:
        match message:
            case Printed(_, text):
                show_text(self.printed, text.rpartition("\n")[2])
            case Died(_, cause):
                self._show(is_running=False, error=f"The script {cause}")
            case Error():
                self._show(is_running=False, error=str(message))
            case Recorded():
                self._open(message)

    def _open(self, recorded: Recorded) -> None:
        try:
            recorded.save(self._request.destination)
            graph = load(self._request.destination)
        except Error as error:
            self._show(is_running=False, error=str(error))
            return
        storage.trust(graph.dumps(), graph.path)  # its code is the script's, which the user chose to run
        self.files.show(graph)
        self._show(is_running=False)
        if not recorded.warnings:
            self.accept()
            return
        show_text(self.prompt, "\n\n".join([f"{graph.label} was recorded, with warnings.", *recorded.warnings]))
        self.cancel.setText("Close")
        self.start.hide()
        self.fields.hide()

    def _show(self, is_running: bool, error: str = "") -> None:
        self.job.stop()
        self.fields.setEnabled(not is_running)
        self.start.setEnabled(not is_running)
        self.progress.setVisible(is_running)
        show_text(self.error, error)
        show_text(self.printed, self.printed.text() if error else "")
        self.adjustSize()
