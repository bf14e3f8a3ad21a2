"""The control that fits each type of input."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QColorDialog, QFileDialog, QGridLayout, QPushButton, QSlider, QWidget

from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.fields import Bound, Choice, Field, Switch
from kernelgraph.editor.inspector.typed import read_value, show_value
from kernelgraph.editor.widgets import box, tool_button
from kernelgraph.model import edits
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import PATH
from kernelgraph.model.values import neutral, plain

_STEPS = 1000


class Input:
    """One unlinked input of one node."""

    def __init__(self, document: Document, node: str, name: str) -> None:
        self.document, self.node, self.name = document, node, name
        self.port = document.wiring.specs[node].inputs[name]

    def written(self) -> Any:
        return self.document.graph.nodes.get(self.node, {}).get("values", {}).get(self.name)

    def get(self) -> Any:
        """In the port's form, whatever the file holds."""
        try:
            data = self.port.fallback() if self.written() is None else self.port.accept(self.written())
        except Error:
            data = neutral(self.port.type) if self.port.type.is_numeric else ""
        return "" if data is None else plain(data)

    def set(self, make: Callable[[], Any], gesture: object = None) -> None:
        """`make` gives the value, or raises the reason why there is none."""

        def change(graph: Graph) -> Graph:
            if (value := make()) is not None:
                data = self.port.accept(value)
                value = plain(data) if self.port.type.is_numeric else value
            return edits.set_value(graph, self.node, self.name, value)

        self.document.edit(f"Change {self.node if self.name == 'value' else self.name}", change, gesture)

    def component(self, index: tuple[int, ...]) -> Any:
        return np.array(self.get(), object)[index]

    def set_component(self, index: tuple[int, ...], make: Callable[[], Any], gesture: object = None) -> None:
        def whole() -> Any:
            value = np.array(self.get(), object)
            value[index] = make()
            return value.tolist()

        self.set(whole, gesture)


def control(input: Input) -> QWidget:
    port, type = input.port, input.port.type
    if port.choices:
        options = {str(choice): choice for choice in port.choices}
        return Choice(lambda: options, lambda: str(input.get()), lambda text: input.set(lambda: options.get(text)))
    if type.is_text:
        field = Field(input.get, lambda text: input.set(lambda: text or None))
        return path_control(field, input.document, input.port.doc) if type == PATH else field
    if type.rank or not type.is_numeric:
        hint = "link it, or type [1, 2, 3]" if type.rank == 1 else "link it"
        return Field(lambda: show_value(input.written()), lambda text: input.set(lambda: read_value(text)), hint)
    if type.name == "bool":
        return Switch("", input.get, lambda on: input.set(lambda: on))
    shape = type.element.shape
    if not shape:
        return _slider_row(input, ())
    if type.name.startswith("color"):
        return box(_Swatch(input), _grid(input), across=True)
    has_range = (port.min, port.soft_min) != (None, None) and (port.max, port.soft_max) != (None, None)
    return (
        box(*(_slider_row(input, index) for index in np.ndindex(shape)))
        if has_range and len(shape) == 1
        else _grid(input)
    )


def path_control(field: Field, document: Document, title: str) -> QWidget:
    def browse() -> None:
        start = document.graph.locate(field.text()) if field.text() else document.graph.folder
        if chosen := QFileDialog.getOpenFileName(field.window(), title or "Choose a file", str(start))[0]:
            field.write(document.graph.relative(Path(chosen)))

    return box(field, tool_button("folder", "Choose a file", browse), across=True)


def _number(input: Input, index: tuple[int, ...]) -> Field:
    return Field(
        lambda: show_value(input.component(index)), lambda text: input.set_component(index, lambda: read_value(text))
    )


def _slider_row(input: Input, index: tuple[int, ...]) -> QWidget:
    field = _number(input, index)
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("0" * 7) + 14)
    return box(Slider(input, index), field, across=True, spacing=8)


def _grid(input: Input) -> QWidget:
    shape = input.port.type.element.shape
    widget = QWidget()
    layout = QGridLayout(widget, spacing=3)
    layout.setContentsMargins(0, 0, 0, 0)
    columns = shape[-1] if len(shape) == 2 or shape[0] <= 4 else 3
    for number, index in enumerate(np.ndindex(shape)):
        field = _number(input, index)
        field.setMinimumWidth(30)
        layout.addWidget(field, *divmod(number, columns))
    return widget


class Slider(QSlider, Bound):
    """Jumps to wherever it is pressed. One drag is one undo step."""

    def __init__(self, input: Input, index: tuple[int, ...]) -> None:
        super().__init__(Qt.Orientation.Horizontal, maximum=_STEPS, singleStep=_STEPS // 100, pageStep=_STEPS // 10)
        self.input, self.index = input, index
        self.is_whole = input.port.type.element.dtype.kind != "f"
        self.gesture: object = None
        self.low, self.high = _span(input.port, 0, self.is_whole)
        self.valueChanged.connect(self._write)

    def refresh(self) -> None:
        value = self.input.component(self.index)
        if self.gesture or not math.isfinite(value):
            return
        if not self.low <= value <= self.high:
            self.low, self.high = _span(self.input.port, value, self.is_whole)
        self.blockSignals(True)
        self.setMaximum(int(min(self.high - self.low, _STEPS)) if self.is_whole else _STEPS)
        self.setSingleStep(max(1, self.maximum() // 100))
        self.setValue(round(np.clip((value - self.low) / (self.high - self.low or 1), 0, 1) * self.maximum()))
        self.blockSignals(False)

    def _write(self) -> None:
        span = self.high - self.low
        value = self.low + span * self.value() / (self.maximum() or 1)
        value = round(value) if self.is_whole else round(value, 3 - math.floor(math.log10(span or 1)))
        self.input.set_component(self.index, lambda: min(max(value, self.low), self.high), self.gesture)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.gesture = object()
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.gesture:
            self.setValue(round((event.position().x() - 6) / (self.width() - 12) * self.maximum()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.gesture = None

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


def _span(port: PortSpec, value: float, is_whole: bool) -> tuple[float, float]:
    """A slider's ends: the soft range, else the hard one, else round numbers that take in the value."""
    floor = -math.inf if port.min is None else port.min
    ceiling = math.inf if port.max is None else port.max
    low = max(floor, floor if port.soft_min is None else port.soft_min)
    high = min(ceiling, ceiling if port.soft_max is None else port.soft_max)
    largest = max(abs(x) for x in (value, low, high) if math.isfinite(x))
    reach = max(10.0 ** min(math.ceil(math.log10(largest * 1.01 or 1)), 30), 10 if is_whole else 1)
    low = low if math.isfinite(low) else -reach if value < 0 or high <= 0 else 0
    high = max(low, high if math.isfinite(high) else reach)
    return (math.ceil(low), math.floor(high)) if is_whole else (low, high)


class _Swatch(QPushButton, Bound):
    def __init__(self, input: Input) -> None:
        super().__init__(toolTip="Pick a colour")
        self.setFixedWidth(38)
        self.input = input
        self.clicked.connect(self._pick)

    def color(self) -> QColor:
        return QColor.fromRgbF(*np.nan_to_num(np.clip(self.input.get(), 0, 1)))

    def refresh(self) -> None:
        if self.styleSheet() != (sheet := f"QPushButton {{ background: {self.color().name()} }}"):
            self.setStyleSheet(sheet)

    def _pick(self) -> None:
        """The preview follows the dialog, and Cancel puts the value back."""
        input, before, gesture = self.input, self.input.written(), object()
        channels = input.port.type.element.shape[0]
        dialog = QColorDialog(self.window())
        dialog.setOption(QColorDialog.ColorDialogOption.ShowAlphaChannel, channels == 4)
        dialog.setCurrentColor(self.color())

        def follow(color: QColor) -> None:
            parts = [color.redF(), color.greenF(), color.blueF(), color.alphaF()]
            input.set(lambda: [round(part, 3) for part in parts[:channels]], gesture)

        dialog.currentColorChanged.connect(follow)
        if not dialog.exec():
            input.set(lambda: before, gesture)
        dialog.deleteLater()
