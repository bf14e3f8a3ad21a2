"""The button that keys an input, and the colours of its fields."""

from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QMenu, QToolButton, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.inspector.fields import Bound
from kernelgraph.editor.inspector.values import Input

_TIPS = {
    "none": "Set a key on this frame (I)",
    "between": "Set a key on this frame (I). Right-click to remove all the keys.",
    "here": "Remove the key on this frame. Right-click to remove all the keys.",
}


def can_have_keys(input: Input) -> bool:
    port, is_default = input.port, input.group and input.spec.kind.is_interface  # which its group's value hides
    return bool(input.keys) or not (
        port.static or port.type.rank or port.type.is_text or port.type.is_bundle or is_default
    )


class KeyButton(QToolButton, Bound):
    """Its `state` says whether the input has keys, and whether one is on this frame."""

    def __init__(self, input: Input, control: QWidget) -> None:
        super().__init__(accessibleName=f"Key {input.node if input.name == 'value' else input.name}")
        self.input, self.control, self.state = input, control, ""
        self.setEnabled(input.is_editable)
        self.clicked.connect(lambda: input.remove_key() if self.state == "here" else input.add_key())

    def refresh(self) -> None:
        frames = [key["frame"] for key in self.input.keys]
        if (state := "here" if self.input.frame in frames else "between" if frames else "none") == self.state:
            return
        is_new, self.state = not self.state, state
        self.setIcon(theme.icon(f"key_{state}"))
        self.setToolTip(_TIPS[state])
        for field in () if is_new and not frames else (self.control, *self.control.findChildren(QLineEdit)):
            if isinstance(field, QLineEdit | QComboBox):
                field.setProperty("key", state)
                field.style().polish(field)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if self.input.keys:
            menu = QMenu(self.window())
            menu.addAction("Remove All Keys", self.input.remove_keys)
            menu.aboutToHide.connect(menu.deleteLater)
            menu.popup(event.globalPos())
