"""The inputs to vary, each with its values."""

from collections.abc import Iterator
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QVBoxLayout, QWidget

from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.typed import read_value
from kernelgraph.editor.widgets import box, tool_button, tooltip
from kernelgraph.model.editing import inside
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec, is_number
from kernelgraph.model.storage.toml_values import typed_value, value_text
from kernelgraph.model.types import PATH
from kernelgraph.model.variations import Variation, parse_choices
from kernelgraph.model.wiring import Wiring

_HINT = "1, 2, 5  or  START:STOP:COUNT"
_USUAL_COUNT = 5


class Row(QWidget):
    def __init__(self, rows: "Rows") -> None:
        super().__init__()
        self.input = QComboBox(accessibleName="Input", minimumWidth=190, maxVisibleItems=20)
        self.values = QLineEdit(accessibleName="Values", placeholderText=_HINT, toolTip=tooltip(_HINT))
        self.remove = tool_button("remove", "Do not vary this input", lambda: rows.remove(self))
        box(self.input, self.values, self.remove, across=True, spacing=6, grow=self.values, into=self)
        self.input.activated.connect(lambda: self.values.setText(rows.suggestions.get(self.input.currentText(), "")))
        self.input.activated.connect(rows.changed)
        self.values.textChanged.connect(rows.changed)


class Rows(QWidget):
    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.rows: list[Row] = []
        self.suggestions: dict[str, str] = {}  # for each input that can be varied
        self._column = QVBoxLayout(self, spacing=4)
        self._column.setContentsMargins(0, 0, 0, 0)

    @property
    def unused(self) -> list[str]:
        used = {row.input.currentText() for row in self.rows}
        return [name for name in self.suggestions if name not in used]

    def variations(self) -> list[Variation]:
        variations = []
        for name, text in ((row.input.currentText(), row.values.text()) for row in self.rows):
            with prefixed(name):
                if name not in self.suggestions:
                    raise InputError("this input has gone, or has a link now; choose another")
                path, port = self.document.root_wiring.address(name)
                is_text = (spec := self.document.spec(path)) and spec.inputs[port].type.is_text
                variations.append(Variation(name, parse_choices(text, typed_value if is_text else _worked_out)))
                if any(choice.text.startswith("@") for choice in variations[-1].choices):
                    raise InputError("a graph cannot hold a file's data; vary that with `kernelgraph sweep`")
        return variations

    def refresh(self) -> None:
        found = dict(_suggestions(self.document.root_wiring, ""))
        self.suggestions = dict(sorted(found.items(), key=lambda item: "." in item[0]))  # input nodes first
        for row in self.rows:
            self._offer(row, row.input.currentText())

    def add(self) -> None:
        """Adds a row for the selected node's first free input, or else for the graph's."""
        if not (names := self.unused):
            return
        selected = self.document.path(self.document.node or "")
        name = next((name for name in names if selected in (name, name.rpartition(".")[0])), names[0])
        self.rows.append(row := Row(self))
        self._column.addWidget(row)
        self._offer(row, name)
        row.values.setText(self.suggestions[name])
        row.show()
        row.values.setFocus()
        row.values.selectAll()
        self.changed.emit()

    def remove(self, row: Row) -> None:
        self.rows.remove(row)
        row.hide()
        row.deleteLater()
        self.changed.emit()

    def _offer(self, row: Row, name: str) -> None:
        names = list(dict.fromkeys([*self.suggestions, name]))
        if names != [row.input.itemText(index) for index in range(row.input.count())]:
            row.input.clear()
            row.input.addItems(names)
        row.input.setCurrentText(name)


def _worked_out(text: str) -> Any:
    """A value that may have arithmetic, as in the inspector."""
    try:
        return read_value(text) if text else text
    except InputError:
        return typed_value(text)


def _suggestions(wiring: Wiring, group: str) -> Iterator[tuple[str, str]]:
    """Each unlinked single value that an edit could set, with some values to try."""
    needed = wiring.needed()
    for name in (name for name in wiring.specs if name in needed):
        node, spec, path = wiring.graph.nodes[name], wiring.specs[name], inside.join(group, name)
        if spec.writes or spec.kind in (Kind.OUTPUT, Kind.FEEDBACK) or (group and spec.kind is Kind.INPUT):
            continue
        for port, declared in spec.inputs.items():
            kind = declared.type
            if port not in wiring.links[name] and not (kind.rank or kind.is_bundle or kind == PATH):
                address = path if spec.kind is Kind.INPUT else f"{path}.{port}"
                keys = wiring.keys_of(name, port)
                yield address, _around(keys[0]["value"] if keys else node.input_values.get(port), declared)
        if name in wiring.inner and node.is_embedded_group:
            yield from _suggestions(wiring.inner[name], path)


def _around(value: object, port: PortSpec) -> str:
    if port.choices:
        return ", ".join(map(value_text, port.choices))
    if value is None:
        value = 0 if port.default is None and port.type.is_numeric else port.default
    if port.type.name == "bool":
        return "false, true"
    if not (isinstance(value, int | float) and is_number(value)) or (port.type.is_numeric and port.type.element.shape):
        return value_text(value) if isinstance(value, list | str) and len(str(value)) < 80 else ""
    usual = sorted([value / 2, value * 2]) if value else [0, 1]
    low = next((end for end in (port.soft_min, port.min) if is_number(end)), None)
    high = next((end for end in (port.soft_max, port.max) if is_number(end)), None)
    low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if port.type.is_numeric and port.type.element.dtype.kind != "f":
        steps = (round(low + (high - low) * step / (_USUAL_COUNT - 1)) for step in range(_USUAL_COUNT))
        return ", ".join(map(str, dict.fromkeys(steps)))
    return f"{low:g}:{high:g}:{_USUAL_COUNT}"
