"""The Export dialog. The window stays in use. An export is of what the viewer shows, or of the graph, as it starts."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QWidget,
)

from kernelgraph.editor.export import settings
from kernelgraph.editor.export.task import Task
from kernelgraph.editor.inspector.numbers import WholeNumberBox
from kernelgraph.editor.session.playback import LAST_FRAME
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.viewer.panel import Viewer
from kernelgraph.editor.widgets import box, label, show_text, tool_button
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.storage.sequences import is_numbered, numbered, unnumbered
from kernelgraph.worker.protocol.renders import CLEAR, LONGEST_SIDE, MOVIES, USD, Render
from kernelgraph.worker.protocol.scripts import SCRIPT, ExportScript
from kernelgraph.worker.protocol.views import View

_HD = 1920, 1080  # for a view with no size of its own
_STILL, _SEQUENCE = ".png", ".{frame:04}.png"
_FORMATS = {
    "PNG picture": _STILL,
    "PNG sequence": _SEQUENCE,
    "GIF animation": ".gif",
    "MP4 video": ".mp4",
    "USD animation": ".usd",
    "Warp script": SCRIPT,
}
Button = QMessageBox.StandardButton


class ExportDialog(QDialog):
    def __init__(self, window: QWidget, session: Session, viewer: Viewer) -> None:
        super().__init__(window)
        self.session, self.document, self.task = session, session.document, Task(self, session)
        self.viewer = self._first_viewer = viewer
        self._subject: object = None  # that the size was last filled in for
        self._shape = _HD[1] / _HD[0]  # its height over its width
        self._frame_seen: int | None = None
        self._is_named = False  # the file, for this graph
        self._build()
        self.formats.activated.connect(lambda: self._rename(self.formats.currentData()))
        self.file.textChanged.connect(self._refresh)
        self.across.valueChanged.connect(lambda across: self.down.setValue(round(across * self._shape)))
        self.across.setValue(_HD[0])
        self.export.clicked.connect(self._start)
        self.stop.clicked.connect(lambda: self._cancel() if self.task.request else self.close())
        self.finished.connect(self._cancel)
        self.task.progressed.connect(self._show_progress)
        self.task.ended.connect(self._report)
        self.document.opened.connect(self._forget)
        for signal in (session.previewed, session.updated, self.document.changed):
            signal.connect(self._refresh)

    def _build(self) -> None:
        self._range = 0, 0  # the timeline's, when the fields were last filled from it
        self.setWindowTitle("Export")
        self.subject, self.formats = label(role="title"), QComboBox(accessibleName="Format")
        for title, ending in _FORMATS.items():
            self.formats.addItem(title, ending)
        self.file = QLineEdit(accessibleName="File", minimumWidth=400)
        browse = tool_button("folder", "Choose the file", self._browse)
        self.frame, self.first, self.last = (_number(name, 0, LAST_FRAME) for name in ("Frame", "First", "Last"))
        self.every = _number("Every", 1, LAST_FRAME)
        self.across, self.down = (_number(name, 1, LONGEST_SIDE) for name in ("Width", "Height"))
        self.is_clear = QCheckBox("Transparent background")
        self.with_graph = QCheckBox("Include the graph and its code")
        self.with_graph.setToolTip("Anyone who has the picture can then open the graph, and read its code")
        self.fields = QWidget()
        self._form = form = QFormLayout(self.fields, verticalSpacing=8, horizontalSpacing=12)
        form.setContentsMargins(0, 0, 0, 0)
        self._span = box(self.first, label("to"), self.last, label("every"), self.every, None, across=True, spacing=8)
        self._frame = box(self.frame, None, across=True)
        self._size = box(self.across, label("×"), self.down, label("pixels", "dim"), None, across=True, spacing=8)
        form.addRow("Source", self.subject)
        form.addRow("Format", self.formats)
        form.addRow("File", box(self.file, browse, across=True))
        for title, row in (("Frame", self._frame), ("Frames", self._span), ("Size", self._size)):
            form.addRow(title, row)
        for option in (self.is_clear, self.with_graph):
            form.addRow("", option)
        self.caution, self.outcome = label(role="warning", wrap=True), label(wrap=True)
        self.outcome.hide()
        self.bar = QProgressBar(textVisible=False, visible=False, maximumHeight=6)
        self.export, self.stop = QPushButton("Export", default=True), QPushButton("Close", autoDefault=False)
        buttons = box(None, self.export, self.stop, across=True, spacing=8)
        box(self.fields, self.caution, None, self.bar, self.outcome, buttons, margin=14, spacing=10, into=self)

    def open_for(self, viewer: Viewer) -> None:
        if not self.task.request:
            if viewer is not self.viewer:
                self.viewer = viewer
                viewer.destroyed.connect(self._lose_viewer)
            graph, playback = self.document.root, self.session.playback
            for field in (self.frame, self.first, self.last):
                field.setMinimum(playback.start)
            if not self._is_named or self._range != (playback.start, playback.end):
                self._range = playback.start, playback.end
                self.first.setValue(playback.start)
                self.last.setValue(playback.end)
            if not self._is_named:
                self._restore(graph)
            self._is_named, self._frame_seen = True, None
            self.outcome.hide()
        self.show()
        self._refresh()
        self.raise_()
        self.activateWindow()

    def _restore(self, graph: Graph) -> None:
        saved, usual = settings.saved(graph), (graph.path or graph.folder / "untitled").with_suffix(_STILL)
        self.file.setText(str(graph.locate(saved["file"]) if saved.get("file") else usual))
        self.first.setValue(saved.get("first", self._range[0]))
        self.last.setValue(saved.get("last", self._range[1]))
        self.every.setValue(saved.get("every", 1))
        self.is_clear.setChecked(saved.get("transparent", False))

    def _remember(self, request: Render | ExportScript) -> None:
        """A range that is the timeline's is left out, and so follows it. Including the graph must be asked for anew."""
        table: dict[str, Any] = {"file": self.document.root.relative(request.path)}
        if isinstance(request, Render):
            for key, field, usual in zip(
                ("first", "last", "every"), (self.first, self.last, self.every), (*self._range, 1), strict=True
            ):
                table[key] = None if field.value() == usual else field.value()
            table |= {"source": request.view.node, "width": self.across.value(), "height": self.down.value()}
            table["transparent"] = self.is_clear.isChecked() or None
        self.document.edit("Export Settings", lambda graph: settings.remembered(graph, **table), group="")

    def _forget(self) -> None:
        self._is_named, self._subject = False, None
        self.with_graph.setChecked(False)  # it was asked for another graph
        if not self.task.request:
            self.close()

    def _lose_viewer(self) -> None:
        self.viewer = self._first_viewer

    def _view(self) -> View:
        """Returns the view to render, with every option as the viewer shows it."""
        viewer, shown = self.viewer, self.viewer.shown
        view = self.session.view(viewer)
        if not (view and shown and (path := self.document.root.name_of(view.node))):
            raise Error("The viewer shows nothing yet. Select a node that has run.")
        if view.gradient or shown.sheet:
            raise Error("Only a value's image, geometry, curve or history can be exported. Choose one in the viewer.")
        scale = shown.scale
        return replace(
            view,
            node=path,
            port=shown.port,
            kind=shown.kind,
            attribute=shown.attribute,
            channel=scale.channel if scale else None,
            levels=view.levels if scale else None,
            camera=viewer.scene.camera,
            ground=viewer.scene.has_ground,
        )

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        is_running, ending = bool(self.task.request), _ending(self.file.text().strip())
        self.fields.setEnabled(not is_running)
        self.bar.setVisible(is_running)
        self.stop.setText("Cancel" if is_running else "Close")
        if ending:
            self.formats.setCurrentIndex(self.formats.findData(ending))
        ending = self.formats.currentData()
        rows = {self._frame: ending == _STILL, self._span: ending not in (_STILL, SCRIPT)}
        rows |= {self._size: ending not in (*USD, SCRIPT)}
        for row, is_shown in (rows | dict.fromkeys([self.is_clear, self.with_graph], ending.endswith(".png"))).items():
            if self._form.isRowVisible(row) != is_shown:
                self._form.setRowVisible(row, is_shown)
        self.export.setEnabled(not is_running and self._follow_viewer())
        # A window does not grow for wrapped text by itself.
        self.setMinimumHeight(max(self.heightForWidth(self.width()), self.minimumSizeHint().height()))

    def _follow_viewer(self) -> bool:
        """Fills in the fields from the viewer, and returns whether there is anything to export."""
        try:
            if not self.document.trusted:
                raise Error("The graph does not run until you trust it.")
            view = None if self.formats.currentData() == SCRIPT else self._view()
        except Error as error:
            self.subject.setText("")
            show_text(self.caution, error.message)
            return False
        if not view:
            self.subject.setText("The whole graph, for Warp and NumPy alone")
            show_text(self.caution, "")
            return True
        self.subject.setText(f"{view.node}, as {view.kind}")
        edited = self.session.playback.position.diverged
        caution = f"The graph was edited on frame {edited}. The export runs it from the start, so it will differ."
        show_text(self.caution, caution if edited else "")
        plane = self.viewer.shown and self.viewer.shown.plane
        if self._subject != (subject := (view.node, view.port, view.kind, plane and plane.shape)):
            self._subject, (across, down) = subject, plane.shape[::-1] if plane else _HD
            zoom = min(_HD[0] / across, _HD[1] / down) if view.kind == "arrows" else 1
            saved = settings.saved(self.document.root)
            if saved.get("source") == view.node and saved.get("width") and saved.get("height"):
                across, down, zoom = saved["width"], saved["height"], 1
            zoom = min(zoom, LONGEST_SIDE / max(across, down))
            self._shape = down / across
            self.across.setValue(round(across * zoom))
            self.down.setValue(round(down * zoom))
        if self._frame_seen != self.session.frame:
            self._frame_seen = self.session.frame
            self.frame.setValue(self.session.frame)
        return True

    def _rename(self, ending: str) -> None:
        folder, name = os.path.split(self.file.text().strip())
        stem = os.path.splitext(name)[0] if _ending(name) else name
        stem = unnumbered(stem).strip("._-") if is_numbered(stem) else stem
        self.file.setText(os.path.join(folder, (stem or "untitled") + ending))

    def _browse(self) -> None:
        ending = self.formats.currentData()
        kinds = f"{self.formats.currentText()} (*{os.path.splitext('a' + ending)[1]});;All files (*)"
        options = QFileDialog.Option.DontConfirmOverwrite  # Export asks
        if name := QFileDialog.getSaveFileName(self, "Export to", self.file.text(), kinds, options=options)[0]:
            self.file.setText(name)
            if _ending(name) in (None, _STILL if ending == _SEQUENCE else None):
                self._rename(ending)

    def _start(self) -> None:
        self.document.flush()
        try:
            if self._may_replace(request := self._request()):
                self.task.start(request)
                self._remember(request)
                self.bar.setRange(0, 0)
                self._say("Starting…", "dim")
        except Error as error:
            self._say(str(error), "error")

    def _request(self) -> Render | ExportScript:
        if not (text := self.file.text().strip()):
            raise InputError("Name the file to write.")
        if not Path(text).suffix and not os.path.isdir(text):
            self._rename(self.formats.currentData())
        path = self.document.root.folder / os.path.expanduser(self.file.text().strip())
        ending, job = _ending(path.name), self.task.current_job()
        job = replace(job, graph=settings.forgotten(job.graph))
        if ending == SCRIPT:
            return ExportScript(job, path, job.graph.setting("frames"))
        first, last = (self.frame.value(),) * 2 if ending == _STILL else (self.first.value(), self.last.value())
        if first < job.graph.start:
            raise InputError(f"Frame {first} is before the graph's start, {job.graph.start}.")
        if first > last:
            raise InputError(f"The first frame, {first}, is after the last.")
        return Render(
            job,
            path,
            range(first, last + 1, self.every.value()),
            self._view(),
            (self.across.value(), self.down.value()),
            background=CLEAR if self.is_clear.isChecked() and ending not in MOVIES else None,
            with_graph=self.with_graph.isChecked(),
        )

    def _may_replace(self, request: Render | ExportScript) -> bool:
        if isinstance(request, ExportScript):  # it replaces only an earlier export that nobody has edited
            return True
        paths = (numbered(request.path, frame) for frame in request.written_frames[:10_000])
        if not (path := next(filter(os.path.exists, paths), None)):
            return True
        question = f"{Path(path).name} exists already. Replace it{', and any later frames' * request.is_sequence}?"
        message = QMessageBox(QMessageBox.Icon.Warning, "Kernelgraph", question, Button.Yes | Button.Cancel, self)
        message.setTextFormat(Qt.TextFormat.PlainText)
        message.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        message.setDefaultButton(Button.Cancel)
        return message.exec() == Button.Yes

    def _cancel(self) -> None:
        if request := self.task.request:
            self.task.cancel()
            is_sequence = isinstance(request, Render) and request.is_sequence
            self._say(f"Cancelled. {'The finished frames are kept' if is_sequence else 'Nothing was written'}.")

    def _show_progress(self, notice: Any) -> None:
        if isinstance(self.task.request, Render):
            self.bar.setRange(0, self.task.request.frames.stop - self.task.request.job.graph.start)
            self.bar.setValue(notice.frame + 1)
            self.outcome.setText(notice.text.capitalize())

    def _report(self, answer: Any) -> None:
        if isinstance(answer, Error):
            self._say(str(answer), "error")
        else:
            text = "\n".join([f"Wrote {answer.summary}", *answer.warnings])
            self._say(text, "warning" if answer.warnings else "news")

    def _say(self, text: str, role: str = "dim") -> None:
        self.outcome.setProperty("role", role)
        self.outcome.setStyleSheet("QLabel {}")  # which, unlike `polish`, takes up the role's padding too
        show_text(self.outcome, text)
        self._refresh()


def _number(name: str, low: int, high: int) -> WholeNumberBox:
    field = WholeNumberBox(accessibleName=name, minimum=low, maximum=high)
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("0" * 9))
    return field


def _ending(name: str) -> str | None:
    """Returns the ending of the format that a file's name implies."""
    suffix = os.path.splitext(name)[1].lower()
    if suffix == _STILL and is_numbered(name):
        return _SEQUENCE
    return USD[0] if suffix in USD else suffix if suffix in _FORMATS.values() else None
