"""Write All Frames: the writer nodes and the Cache nodes over the graph's whole range, while editing goes on."""

from typing import Any

from PySide6.QtWidgets import QDialog, QProgressBar, QPushButton, QWidget

from kernelgraph.editor.export.task import Task
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import box, label, show_text
from kernelgraph.model.errors import Error
from kernelgraph.worker.protocol.messages import Run


class AllFramesDialog(QDialog):
    def __init__(self, window: QWidget, session: Session) -> None:
        super().__init__(window)
        self.setWindowTitle("Write All Frames")
        self.setMinimumWidth(420)
        self.session, self.task = session, Task(self, session)
        self.outcome, self.bar = label(wrap=True), QProgressBar(textVisible=False, maximumHeight=6)
        self.stop = QPushButton()
        box(self.outcome, self.bar, box(None, self.stop, across=True), margin=14, spacing=10, into=self)
        self.stop.clicked.connect(lambda: self._cancel() if self.task.request else self.close())
        self.finished.connect(self._cancel)
        self.task.progressed.connect(self._show_progress)
        self.task.ended.connect(self._report)

    def start(self) -> None:
        """A run that is under way is only shown."""
        self.show()
        self.raise_()
        if not self.task.request:
            self.session.document.flush()
            job = self.task.current_job()
            self._frames = job.graph.frame_numbers(job.graph.setting("frames"))
            self.bar.setRange(0, len(self._frames))
            self.bar.setValue(0)
            self.task.start(Run(job, len(self._frames)))
            self._say("Starting…")

    def _cancel(self) -> None:
        if self.task.request:
            self.task.cancel()
            self._say("Cancelled. The finished files are kept.")

    def _show_progress(self, notice: Any) -> None:
        self.bar.setValue(notice.frame + 1)
        self._say(f"Frame {self._frames[notice.frame]}, of {self._frames[0]} to {self._frames[-1]}")

    def _report(self, answer: Any) -> None:
        if isinstance(answer, Error):
            return self._say(str(answer))
        count = answer.report["written"]
        wrote = f", and wrote {count:,} file{'s' * (count != 1)}" if count else ""
        self._say("\n".join([f"Ran frames {self._frames[0]} to {self._frames[-1]}{wrote}.", *self.task.warnings]))

    def _say(self, text: str) -> None:
        show_text(self.outcome, text)
        self.bar.setVisible(bool(self.task.request))
        self.stop.setText("Cancel" if self.task.request else "Close")
        self.setMinimumHeight(self.heightForWidth(self.width()))  # a window does not grow for wrapped text by itself
