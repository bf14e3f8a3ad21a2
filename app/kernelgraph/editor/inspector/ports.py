"""Forms that declare ports: a kernel's attributes, and an Input node's type."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtWidgets import QPushButton, QVBoxLayout, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.fields import Bound, Choice, Field, Switch, form, refresh_children
from kernelgraph.editor.inspector.typed import read_shape, read_value, show_shape, show_value
from kernelgraph.editor.widgets import box, label, tool_button
from kernelgraph.model import attributes, edits
from kernelgraph.model.attributes import Side
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import Table, port_table
from kernelgraph.model.types import ELEMENTS, FLOAT, TEXT, Type, parse_type

Change = Callable[[str, Callable[[], Any]], object]  # sets one key of a declaration to what the function gives

_COMMON = ["float", "int", "bool", "vec2", "vec3", "vec4", "color3", "color4", "double"]
_RANKS = ["single", "1-D", "2-D", "3-D", "4-D"]


def type_menus(
    read: Callable[[], Table], change: Change, arrays_only: bool = False, text: bool = False
) -> list[QWidget]:
    """Menus for the element type and the rank."""

    def current() -> Type:
        try:
            return parse_type(read().get("type"))
        except Error:
            return Type(str(read().get("type", "any"))[:20])

    def choose(name: str, rank: int) -> None:
        change("type", lambda: str(Type(name, 0 if name in TEXT else max(rank, arrays_only))))

    names = [*_COMMON, *(TEXT if text else ()), *ELEMENTS]
    element = Choice(lambda: names, lambda: current().name, lambda name: choose(name, current().rank))
    rank = Choice(
        lambda: _RANKS[arrays_only:],
        lambda: _RANKS[current().rank],
        lambda word: choose(current().name, _RANKS.index(word)),
    )
    for menu, name, width in ((element, "Element type", 9), (rank, "Rank", 8)):
        menu.setAccessibleName(name)
        menu.setToolTip(name)
        menu.setFixedWidth(menu.fontMetrics().horizontalAdvance("0" * width) + 8)
    return [element, rank]


def option_rows(read: Callable[[], Table], change: Change, ranges: bool) -> list[tuple[str, QWidget, str]]:
    def pair(*keys: str) -> QWidget:
        return box(*(_option(read, change, key, key) for key in keys), across=True)

    doc = Field(lambda: str(read().get("doc", "")), lambda text: change("doc", lambda: text or None))
    limits = [
        ("Limits", pair("min", "max"), "Values outside these are refused."),
        ("Slider", pair("soft_min", "soft_max"), "The slider's ends. Other values can still be typed."),
    ]
    return [("Description", doc, "Shown as a tooltip."), *(limits if ranges else [])]


def _option(read: Callable[[], Table], change: Change, key: str, hint: str) -> Field:
    return Field(lambda: show_value(read().get(key)), lambda text: change(key, lambda: read_value(text)), hint)


class AttributeList(QWidget, Bound):
    """The inputs or outputs of the selected kernel. Rows go by position, so that a rename rebuilds none."""

    def __init__(self, document: Document, side: Side) -> None:
        super().__init__()
        self.document, self.side = document, side
        self.rows: list[AttributeRow] = []
        self.add_button = QPushButton(theme.icon("add"), f"Add {side[:-1]}")
        self.add_button.clicked.connect(self._add)
        body = QWidget()
        self._body = QVBoxLayout(body, spacing=4)
        self._body.setContentsMargins(0, 0, 0, 0)
        box(label(side.title(), "heading"), body, box(self.add_button, None, across=True), into=self)

    @property
    def node(self) -> str:
        return self.document.node or ""

    @property
    def ports(self) -> Table:
        ports: Table = self.document.graph.nodes[self.node].get(self.side, {})
        return ports

    def refresh(self) -> None:
        while len(self.rows) > len(self.ports):
            self.rows[-1].hide()
            self.rows.pop().deleteLater()
        while len(self.rows) < len(self.ports):
            self.rows.append(AttributeRow(self, len(self.rows)))
            self._body.addWidget(self.rows[-1])
        for row in self.rows:
            refresh_children(row)

    def edit(self, verb: str, change: Callable[..., Graph], *arguments: object) -> bool:
        return self.document.edit(f"{verb} Attribute", lambda graph: change(graph, self.node, self.side, *arguments))

    def _add(self) -> None:
        self.document.flushing.emit()
        type, name = FLOAT, "x"
        if self.side == "outputs":  # of the launch's rank, so that it needs no shape
            dim, inputs = self.document.graph.nodes[self.node].get("dim"), self.document.wiring.specs[self.node].inputs
            rank = len(dim) if isinstance(dim, list) else inputs[str(dim)].type.rank if str(dim) in inputs else 1
            type, name = Type("float", min(max(rank, 1), 4)), "y"
        if self.edit("Add", attributes.add_attribute, edits.free_name(name, self.ports), str(type)):
            self.rows[-1].show()
            self.rows[-1].name_field.setFocus()
            self.rows[-1].name_field.selectAll()


class AttributeRow(QWidget):
    def __init__(self, owner: AttributeList, position: int) -> None:
        super().__init__()
        self.owner, self.position = owner, position
        is_input = owner.side == "inputs"
        self.name_field = Field(
            self.name, lambda new: owner.edit("Rename", attributes.rename_attribute, self.name(), new)
        )
        self.element, self.rank = type_menus(self.read, self.change, arrays_only=not is_input)
        self.more = tool_button("more", "More options")
        remove = tool_button("remove", "Remove", lambda: owner.edit("Remove", attributes.remove_attribute, self.name()))
        rows = option_rows(self.read, self.change, ranges=is_input)
        if is_input:
            optional = self._switch("optional", "An array that is not linked arrives empty.")
            static = self._switch("static", "A compile-time constant, as tile sizes need.")
            rows.append(("", box(optional, static, None, across=True, spacing=12), ""))
        else:
            shape = Field(lambda: show_shape(self.read().get("shape")), self._set_shape, "automatic")
            rows.append(("Shape", shape, "An array input, sizes such as 'n, 3', or 'kernel' for the launch shape."))
            rows.append(("Fill", _option(self.read, self.change, "fill", "automatic"), "The value before each launch."))
        up, down = (
            tool_button(word, f"Move {word}", partial(self._move, steps)) for word, steps in (("up", -1), ("down", 1))
        )
        rows.append(("Order", box(up, down, None, across=True), ""))
        options = form(rows)
        options.setContentsMargins(12, 2, 0, 4)
        main = box(self.name_field, self.element, self.rank, self.more, remove, across=True, spacing=3)
        box(main, options, into=self)
        options.hide()
        self.more.toggled.connect(options.setVisible)

    def name(self) -> str:
        return list(self.owner.ports)[self.position]

    def read(self) -> Table:
        return port_table(self.owner.ports[self.name()])

    def change(self, key: str, make: Callable[[], Any]) -> None:
        def change(graph: Graph, node: str, side: Side) -> Graph:
            return attributes.change_attribute(graph, node, side, self.name(), **{key: make()})

        self.owner.edit("Change", change)

    def _switch(self, key: str, tip: str) -> Switch:
        switch = Switch(key, lambda: self.read().get(key), lambda on: self.change(key, lambda: on or None))
        switch.setToolTip(tip)
        return switch

    def _set_shape(self, text: str) -> None:
        self.change("shape", lambda: read_shape(text, ["kernel", *array_inputs(self.owner.document)]))

    def _move(self, steps: int) -> None:
        if 0 <= self.position + steps < len(self.owner.rows):
            self.owner.edit("Move", attributes.move_attribute, self.name(), steps)
            other = self.owner.rows[self.position + steps]  # the open options follow the attribute
            self.more.setChecked(other.more.isChecked())
            other.more.setChecked(True)


def array_inputs(document: Document) -> list[str]:
    return [name for name, port in document.wiring.specs[document.node or ""].inputs.items() if port.type.rank]
