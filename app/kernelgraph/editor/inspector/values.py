"""The control that fits each type of input."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QFileDialog, QGridLayout, QSlider, QWidget

from kernelgraph.editor import footage
from kernelgraph.editor.inspector.fields import Bound, Choice, Field, Switch
from kernelgraph.editor.inspector.numbers import NumberField
from kernelgraph.editor.inspector.swatch import Swatch, from_color, to_color
from kernelgraph.editor.inspector.typed import axes_of, read_value, show_value
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import box, label, tool_button
from kernelgraph.model import curves
from kernelgraph.model.editing import animation, edits, inside
from kernelgraph.model.editing.conversions import number_type
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table, is_number
from kernelgraph.model.precision import widened
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import ANY, FLOAT, PATH
from kernelgraph.model.values import neutral, plain
from kernelgraph.model.wiring import Wiring

_STEPS = 1000


class Input:
    """One input of the node at a path."""

    def __init__(self, session: Session, path: str, name: str) -> None:
        self.document, self.playback, self.path, self.name = session.document, session.playback, path, name
        self.group, _, self.node = path.rpartition(".")
        self.port = self.spec.inputs[name]
        self._keyed: tuple[Node, list[Table], Curve | None] | None = None  # as last read

    @property
    def frame(self) -> int:
        return self.playback.playhead

    @property
    def keys(self) -> list[Table]:
        return self._read_keys()[0]

    def _read_keys(self) -> tuple[list[Table], Curve | None]:
        """There is no curve if they do not suit the input."""
        if not self._keyed or self._keyed[0] is not self.graph.nodes[self.node] or self.spec.is_group:
            keys, curve = self._wiring.keys_of(self.node, self.name), None
            with contextlib.suppress(Error):
                curve = curves.curve_of(keys, self.spec, widened(self.spec, self.port)) if keys else None
            self._keyed = self.graph.nodes[self.node], keys, curve
        return self._keyed[1:]

    @property
    def _wiring(self) -> Wiring:
        wiring = inside.wiring_in(self.document.root_wiring, self.group)
        assert wiring
        return wiring

    @property
    def graph(self) -> Graph:
        return self._wiring.graph

    @property
    def spec(self) -> NodeSpec:
        return self._wiring.specs[self.node]

    @property
    def link(self) -> str | None:
        link = self.graph.nodes[self.node].links.get(self.name)
        return link

    @property
    def is_editable(self) -> bool:
        return not inside.read_only_group(self.document.root, self.group)

    @property
    def holds_array(self) -> bool:
        """Whether the input holds an array of vectors or booleans, though it also accepts a single one."""
        is_open = self.port.any_rank and not _takes_numbers(self.port)
        return is_open and np.ndim(self.get()) > len(self.port.type.element.shape)

    def written(self) -> Any:
        """Its value in the graph, or what its keys give on this frame."""
        (keys, curve), frame = self._read_keys(), self.frame
        if not keys:
            return self.graph.nodes[self.node].input_values.get(self.name)
        held = next((key for key in reversed(keys) if key["frame"] <= frame), keys[0])
        is_between = held["frame"] < frame < keys[-1]["frame"] and held.get("ease") != "hold"
        return curves.rounded(curve.at(frame)) if curve and is_between else held["value"]

    def choose(self, file: Path) -> None:
        """Sets a path. One frame of a sequence stands for all of it."""
        settings, gesture = Table(), object()
        with contextlib.suppress(Error):  # which the node will report
            file, settings = footage.recognised(file, self.spec, self.port)
        self.set(lambda: self.graph.relative(file), gesture)
        footage.set_range(self.document, settings, gesture)

    def add_key(self) -> None:
        def change(graph: Graph) -> Graph:
            if (value := self.get()) in ("", []):
                raise InputError(f"'{self.name}' has nothing to key yet; type a number first")
            curves.curve_of([{"frame": 0, "value": value}], self.spec, self.port)  # which raises if it cannot be keyed
            return animation.set_key(self._with_own_keys(graph), self.node, self.name, value, self.frame)

        self.edit("Set Key", change)

    def remove_key(self) -> None:
        keys = [key for key in self.keys if key["frame"] != self.frame]
        self.edit(
            "Delete Key", lambda graph: animation.set_curve(self._with_own_keys(graph), self.node, self.name, keys)
        )

    def remove_keys(self) -> None:
        self.edit("Delete Keys", lambda graph: edits.set_value(graph, self.node, self.name, self.get()))

    def _with_own_keys(self, graph: Graph) -> Graph:
        is_inherited = self.name not in graph.nodes[self.node].input_keys and self.keys
        return animation.set_curve(graph, self.node, self.name, self.keys) if is_inherited else graph

    def edit(self, label: str, change: Callable[[Graph], Graph], gesture: object = None) -> None:
        self.document.flush()
        if (spec := self.document.spec(self.path)) and self.name in spec.inputs:  # else that renamed it
            self.document.edit(label, change, gesture, self.group)

    def get(self) -> Any:
        """Returns the value converted to the port's type, or a neutral one if it cannot be."""
        try:
            port = widened(self.spec, self.port)
            data = port.fallback() if self.written() is None else port.accept(self.written())
        except Error:
            data = neutral(self.port.type) if self.port.type.is_numeric else None
        return "" if data is None else plain(data)

    def set(self, make: Callable[[], Any], gesture: object = None) -> None:
        """Sets the value that `make` returns, or keys it. If `make` raises, the edit is refused with its message."""

        def change(graph: Graph) -> Graph:
            if (value := make()) is not None:
                data = widened(self.spec, self.port).accept(value)  # all its digits may reach a double
                value = plain(data) if self.port.type.is_numeric else value
            if self.keys:
                if value is None:
                    raise InputError("a key needs a value; to remove it, click the diamond")
                curves.curve_of(
                    [{"frame": -1, "value": self.get()}, {"frame": self.frame, "value": value}], self.spec, self.port
                )
            return animation.set_at(self._with_own_keys(graph), self.node, self.name, value, self.frame)

        self.edit(f"Change {self.node if self.name == 'value' else self.name}", change, gesture)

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
        return (
            path_control(
                field, lambda: input.graph, port.doc, input.spec.writes or input.spec.kind is Kind.CACHE, input.choose
            )
            if type == PATH
            else field
        )
    if type.is_bundle and input.written() is None:
        return label("optional" if port.optional else "link it", "faint")
    if _takes_numbers(port):
        return _Numbers(input)
    if type.rank or not type.is_numeric or input.holds_array:
        hint = "optional" if port.optional else "link it, or type [1, 2, 3]" if type.rank == 1 else "link it"
        hint = show_value(port.default) or hint
        return Field(lambda: show_value(input.written()), lambda text: input.set(lambda: read_value(text)), hint)
    if type.name == "bool":
        return Switch("", input.get, lambda on: input.set(lambda: on))
    shape = type.element.shape
    if not shape:
        return _slider_row(input, ())
    if type.name.startswith("color"):
        swatch = Swatch(
            input.document,
            lambda: to_color(input.get()),
            lambda color, gesture: input.set(lambda: from_color(color, shape[0]), gesture),
            alpha=shape[0] == 4,
        )
        return box(swatch, _grid(input), across=True)
    has_range = (port.min, port.soft_min) != (None, None) and (port.max, port.soft_max) != (None, None)
    return (
        box(*(_slider_row(input, index) for index in np.ndindex(shape)))
        if has_range and len(shape) == 1
        else _grid(input)
    )


def path_control(
    field: Field,
    home: Callable[[], Graph],
    title: str,
    saves: bool = False,
    choose: Callable[[Path], None] | None = None,
) -> QWidget:
    """Adds a browse button to a field. `home` returns the graph that the path is relative to."""

    def browse() -> None:
        start = home().locate(field.text()) if field.text() else home().folder
        ask = QFileDialog.getSaveFileName if saves else QFileDialog.getOpenFileName
        if chosen := ask(field.window(), title.partition(". ")[0] or "Choose a file", str(start))[0]:
            (choose or (lambda file: field.write(home().relative(file))))(Path(chosen))

    return box(field, tool_button("folder", "Choose a file", browse), across=True)


def _number(input: Input, index: tuple[int, ...]) -> Field:
    axes = axes_of(input.port.type, input.port.type.element.shape[0]) if len(index) == 1 else ""
    return NumberField(
        lambda: show_value(input.component(index)),
        lambda text: input.set_component(index, lambda: read_value(text)),
        axis=axes and axes[index[0]],
    )


def _slider_row(input: Input, index: tuple[int, ...]) -> QWidget:
    field = _number(input, index)
    field.setFixedWidth(_number_width(field))
    return box(Slider(input, index), field, across=True, spacing=8)


def _number_width(field: Field) -> int:
    return field.fontMetrics().horizontalAdvance("0" * 7) + 14 + field.textMargins().left()


def _takes_numbers(port: PortSpec) -> bool:
    """Whether an input takes one number, and a vector or an array just as well."""
    if port.type == ANY:
        return True
    return port.any_rank and not port.type.element.shape and port.type.name != "bool"


def _is_whole(input: Input) -> bool:
    kind = input.port.type
    if not kind.is_numeric:
        kind = number_type(input.spec) or FLOAT  # so that a drag does not turn an array of ints into floats
    return kind.element.dtype.kind != "f"


class _Numbers(QWidget, Bound):
    """A slider and a number or, once a list has been typed, the field alone."""

    def __init__(self, input: Input) -> None:
        super().__init__()
        self.input, self.slider = input, Slider(input, ())
        self.field = NumberField(
            self._text, lambda text: input.set(lambda: read_value(text)), "link it, or type a value"
        )
        self.field.setToolTip("A number, or a list such as [1, 2, 3]")
        box(self.slider, self.field, across=True, spacing=8, into=self)

    def _text(self) -> str:
        return show_value(self.input.written() if (value := self.input.get()) in ("", []) else value)

    def refresh(self) -> None:
        self.slider.setVisible(is_one := is_number(self.input.get()))
        self.field.setMaximumWidth(_number_width(self.field) if is_one else 10_000)
        self.slider.refresh()
        self.field.refresh()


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
    """A slider that jumps to where it is pressed. One drag is one undo step."""

    def __init__(self, input: Input, index: tuple[int, ...]) -> None:
        super().__init__(Qt.Orientation.Horizontal, maximum=_STEPS, singleStep=_STEPS // 100, pageStep=_STEPS // 10)
        self.input, self.index = input, index
        self.is_whole = _is_whole(input)
        self.gesture: object = None
        self.low, self.high = _span(input.port, 0, self.is_whole)
        self._written: float | None = None
        self.valueChanged.connect(self._write)

    def refresh(self) -> None:
        value = self.input.component(self.index)
        if self.gesture or not is_number(value):
            return
        # A value from elsewhere is given room to rise, but one that was dragged to the end stays there.
        has_room = self.low <= value < self.high or value == self._written
        if not has_room or self.is_whole != _is_whole(self.input):
            self.is_whole = _is_whole(self.input)
            self.low, self.high = _span(self.input.port, value, self.is_whole)
        with QSignalBlocker(self):
            self.setMaximum(int(min(self.high - self.low, _STEPS)) if self.is_whole else _STEPS)
            self.setSingleStep(max(1, self.maximum() // 100))
            self.setValue(round(np.clip((value - self.low) / (self.high - self.low or 1), 0, 1) * self.maximum()))

    def _write(self) -> None:
        span = self.high - self.low
        value = self.low + span * self.value() / (self.maximum() or 1)
        value = round(value) if self.is_whole else round(value, 3 - math.floor(math.log10(span or 1)))
        self._written = min(max(value, self.low), self.high)
        self.input.set_component(self.index, lambda: self._written, self.gesture)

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
