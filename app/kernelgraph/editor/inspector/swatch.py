"""A button that shows a colour and picks another."""

from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog, QPushButton

from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.fields import Bound


def to_color(parts: Sequence[float]) -> QColor:
    return QColor.fromRgbF(*np.nan_to_num(np.clip(parts, 0, 1)))


def from_color(color: QColor, channels: int = 3) -> list[float]:
    return [round(part, 3) for part in (color.redF(), color.greenF(), color.blueF(), color.alphaF())[:channels]]


class Swatch(QPushButton, Bound):
    """A colour button. `write` takes the colour and the gesture that it is part of."""

    def __init__(
        self,
        document: Document,
        read: Callable[[], QColor],
        write: Callable[[QColor, object], object],
        alpha: bool = False,
    ) -> None:
        super().__init__(toolTip="Pick a colour")
        self.setFixedWidth(38)
        self.document, self.read, self.write, self.alpha = document, read, write, alpha
        self.clicked.connect(self.pick)

    def refresh(self) -> None:
        if self.styleSheet() != (sheet := f"Swatch {{ background: {self.read().name()} }}"):
            self.setStyleSheet(sheet)

    def pick(self) -> None:
        """Opens the colour dialog. The preview follows it, and Cancel restores the value."""
        dialog, gesture = QColorDialog(self.window()), object()
        dialog.setOption(QColorDialog.ColorDialogOption.ShowAlphaChannel, self.alpha)
        dialog.setCurrentColor(self.read())
        dialog.currentColorChanged.connect(lambda color: self.write(color, gesture))
        if not dialog.exec():
            self.document.abandon(gesture)
        dialog.deleteLater()
