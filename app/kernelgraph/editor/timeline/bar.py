"""The timeline bar: transport buttons, a ruler to scrub, and the range that is played."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QSpinBox, QToolButton, QWidget

from kernelgraph.editor.inspector.numbers import WholeNumberBox
from kernelgraph.editor.session.playback import LAST_FRAME, AtEnd
from kernelgraph.editor.timeline.keyframes import Keyframes
from kernelgraph.editor.timeline.ruler import Ruler
from kernelgraph.editor.widgets import box, label
from kernelgraph.model.editing import edits
from kernelgraph.model.storage.schema import LAST_START


class Timeline(QWidget):
    def __init__(self, keyframes: Keyframes, commands: Mapping[str, QAction]) -> None:
        super().__init__()
        self.session = session = keyframes.session
        self.playback = session.playback
        self.frame = _number("Frame", "The frame on screen")
        self.start = _number("First frame", "The first frame, on which a simulation and a headless run begin")
        self.end = _number("Last frame", "The last frame of the range, which is also where a headless run ends")
        self.ruler = Ruler(keyframes)
        self.at_end = QComboBox(accessibleName="At the end", toolTip="What playing does at the end of the range")
        self.at_end.addItems([choice.value for choice in AtEnd])
        self.at_end.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clock = label(role="dim", alignment=Qt.AlignmentFlag.AlignCenter)
        self.clock.setFixedWidth(self.fontMetrics().horizontalAdvance("000.00 s   0000 fps"))
        self.diverged = QToolButton(text="Diverged", focusPolicy=Qt.FocusPolicy.TabFocus)
        self.diverged.setProperty("role", "diverged")
        reset, back, play, step, uncapped, curves, self.clear = (
            _button(commands[id]) for id in ("reset", "back", "play", "step", "uncapped", "curves", "clear_recording")
        )
        settings = (self.start, self.end, self.at_end, uncapped, self.clock)
        parts = (reset, back, play, step, self.frame, self.ruler, curves, self.diverged, self.clear, *settings)
        box(*parts, across=True, grow=self.ruler, into=self)

        self.frame.valueChanged.connect(session.seek)
        self.start.valueChanged.connect(self._set_start)
        self.end.valueChanged.connect(self._set_end)
        self.at_end.textActivated.connect(self._set_at_end)
        self.diverged.clicked.connect(
            lambda: session.seek(self.playback.start)
        )  # unlike Reset, this keeps what the mouse did
        for field in (self.frame, self.start, self.end):
            field.lineEdit().returnPressed.connect(self.ruler.setFocus)  # so that Space plays
        for signal in (session.previewed, session.updated, session.document.changed, self.ruler.released):
            signal.connect(self._refresh)
        self._refresh()

    def _set_start(self, frame: int) -> None:
        """The end stays where it is, unless the start passes it. Then the range keeps its length."""
        document, end = self.session.document, self.playback.end
        frames = {"frames": end + 1 - frame} if document.root.setting("frames") > 1 and frame < end else {}
        document.edit("Set Start", lambda graph: edits.set_settings(graph, start=frame or None, **frames), group="")

    def _set_end(self, frame: int) -> None:
        frames = frame + 1 - self.playback.start
        self.session.document.edit("Set Frames", partial(edits.set_settings, frames=frames), group="")

    def _set_at_end(self, text: str) -> None:
        self.playback.at_end = AtEnd(text)
        self._refresh()

    def _refresh(self) -> None:
        playback, document = self.playback, self.session.document
        _show(self.frame, playback.playhead, playback.start, LAST_FRAME)
        _show(self.start, playback.start, 0, LAST_START)
        _show(self.end, playback.end, playback.start + 1, LAST_FRAME)
        self.at_end.setCurrentText(playback.at_end.value)
        rate = "" if playback.rate is None else f"   {playback.rate:.0f} fps"
        self.clock.setText(f"{self.session.frame / document.root.setting('fps'):.2f} s{rate}")
        if (frame := playback.position.diverged) is not None:
            self.diverged.setToolTip(
                f"The graph was edited on frame {frame}, so a run from the start would differ. Click to start again."
            )
        if not self.ruler.is_held:  # or it would change its length under the mouse
            self.diverged.setVisible(frame is not None)
            self.clear.setVisible(self.session.recorder.has_recording)
        for widget in (self.frame, self.ruler):
            widget.setEnabled(document.trusted)
        self.ruler.refresh()


def _number(name: str, tip: str) -> QSpinBox:
    field = WholeNumberBox(accessibleName=name, toolTip=tip, keyboardTracking=False)
    field.setAlignment(Qt.AlignmentFlag.AlignCenter)
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("00000000"))
    return field


def _show(field: QSpinBox, value: int, low: int, high: int) -> None:
    """Sets a field's value and range, unless the user is typing in it."""
    is_typing = field.hasFocus() and field.lineEdit().isModified()
    if (field.value(), field.minimum(), field.maximum()) != (value, low, high) and not is_typing:
        with QSignalBlocker(field):
            field.setRange(low, high)
            field.setValue(value)


def _button(action: QAction) -> QToolButton:
    button = QToolButton(focusPolicy=Qt.FocusPolicy.TabFocus)
    button.setDefaultAction(action)
    return button
