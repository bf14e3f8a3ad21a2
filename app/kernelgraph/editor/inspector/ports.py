"""Forms that declare ports: a kernel's attributes, and an Input node's type."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtWidgets import QPushButton, QVBoxLayout, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.fields import Bound, Choice, Field, Switch, form, refresh_children
from kernelgraph.editor.inspector.typed import read_shape, read_value, show_shape, show_value
from kernelgraph.editor.names import typed_name
from kernelgraph.editor.widgets import box, label, tool_button, tooltip
from kernelgraph.model.editing import attributes, edits, inside, parameters
from kernelgraph.model.editing.attributes import Side
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.handles import HANDLES, suits
from kernelgraph.model.ports import Table, port_table
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import BUNDLE, BUNDLES, ELEMENTS, FLOAT, GEOMETRY, STRUCTURES, TEXT, Type, parse_type

Change = Callable[[str, Callable[[], Any]], object]  # sets one key of a declaration to what the function gives

_COMMON = ["float", "int", "bool", "vec2", "vec3", "vec4", "color3", "color4", "double"]
_RANKS = ["single", "1-D", "2-D", "3-D", "4-D"]
_RANKLESS = (*TEXT, *BUNDLES)
EVERY_TYPE = ("any", *BUNDLES, *TEXT)
_LISTING_TIPS = {
    "inputs": "Require an attribute, in a type. Those that are not listed have the type that they arrive in.",
    "outputs": "Add an array to the bundle. It also has all that the input bundle of its name has.",
}


def _declared_type(read: Callable[[], Table]) -> Type:
    try:
        return parse_type(read().get("type"))
    except Error:
        return Type(str(read().get("type", "any"))[:20])


def type_menus(
    read: Callable[[], Table], change: Change, others: Callable[[], Sequence[str]], arrays_only: bool = False
) -> list[QWidget]:
    """Menus for the element type and the rank. `others` are the types on offer that are not numbers."""

    current = partial(_declared_type, read)

    def choose(name: str, rank: int) -> None:
        change("type", lambda: str(Type(name, 0 if name in _RANKLESS else max(rank, arrays_only))))

    element = Choice(
        lambda: [*_COMMON, *others(), *ELEMENTS], lambda: current().name, lambda name: choose(name, current().rank)
    )
    rank = Choice(
        lambda: _RANKS[arrays_only:],
        lambda: _RANKS[current().rank],
        lambda word: choose(current().name, _RANKS.index(word)),
        lambda: current().name not in _RANKLESS,
    )
    for menu, name, width in ((element, "Element type", 10), (rank, "Rank", 8)):
        menu.setAccessibleName(name)
        menu.setToolTip(name)
        menu.setFixedWidth(menu.fontMetrics().horizontalAdvance("0" * width) + 8)
    return [element, rank]


def option_rows(read: Callable[[], Table], change: Change, ranges: bool) -> list[tuple[str, QWidget, str]]:
    def pair(*keys: str) -> QWidget:
        return box(*(_option(read, change, key, key) for key in keys), across=True)

    doc = Field(lambda: str(read().get("doc", "")), lambda text: change("doc", lambda: text or None))
    handle = Choice(
        lambda: ["none", *(name for name in HANDLES if suits(name, _declared_type(read)))],
        lambda: str(read().get("handle", "none")),
        lambda name: change("handle", lambda: name if name in HANDLES else None),
    )
    limits = [
        ("Limits", pair("min", "max"), "Values outside these are refused."),
        ("Slider", pair("soft_min", "soft_max"), "The slider's ends. Other values can still be typed."),
        ("Handle", handle, "Lets you drag the value in the viewer."),
    ]
    return [("Description", doc, "Shown as a tooltip."), *(limits if ranges else [])]


def _option(read: Callable[[], Table], change: Change, key: str, hint: str) -> Field:
    return Field(lambda: show_value(read().get(key)), lambda text: change(key, lambda: read_value(text)), hint)


class AttributeList(QWidget, Bound):
    """Lists the selected node's inputs or outputs or, inside a row, that bundle's attributes.

    Rows are matched by position, so that a rename rebuilds none.
    """

    def __init__(self, document: Document, side: Side, is_kernel: bool, row: "AttributeRow | None" = None) -> None:
        super().__init__()
        self.document, self.side, self.is_kernel, self.row = document, side, is_kernel, row
        self.rows: list[AttributeRow] = []
        self.ports: Table = {}  # their declarations
        self.add_button = QPushButton(theme.icon("add"), "Add attribute" if row else f"Add {side[:-1]}")
        self.add_button.clicked.connect(self._add)
        body = QWidget()
        self._body = QVBoxLayout(body, spacing=4)
        self._body.setContentsMargins(0, 0, 0, 0)
        heading = [] if row else [label(side.title(), "heading")]
        box(*heading, body, box(self.add_button, None, across=True), into=self)
        if row:
            self.setContentsMargins(14, 0, 0, 4)
            self.add_button.setToolTip(tooltip(_LISTING_TIPS[side]))

    @property
    def node(self) -> str:
        return self.document.node or ""

    @property
    def bundle(self) -> str:
        return self.row.name() if self.row else ""

    @property
    def spec(self) -> NodeSpec:
        return self.document.wiring.specs[self.node]

    @property
    def is_fixed(self) -> bool:
        """Whether its names are those of a code file's signature, or of a struct, which the inspector leaves alone."""
        return bool(self.spec.signature and (self.row or self.document.graph.nodes[self.node].code_file))

    def other_types(self) -> Sequence[str]:
        if self.spec.signature and self.side == "inputs":
            return ["any", *STRUCTURES]
        if self.row or self.spec.signature:
            return ["any"]
        return EVERY_TYPE if not self.is_kernel else ["any", *(BUNDLES if self.side == "inputs" else ["bundle"])]

    def refresh(self) -> None:
        graph = self.document.graph
        if self.spec.signature:
            self.ports = parameters.ports_of(graph, self.node, self.spec, self.side, self.bundle)
        else:
            self.ports = attributes.ports_of(graph.nodes[self.node], self.side, self.bundle)
        if self.row:
            self.setVisible(self.row.read().get("type") == str(BUNDLE))
        self.add_button.setVisible(not self.is_fixed)
        while len(self.rows) > len(self.ports):
            self.rows[-1].hide()
            self.rows.pop().deleteLater()
        while len(self.rows) < len(self.ports):
            self.rows.append(AttributeRow(self, len(self.rows)))
            self._body.addWidget(self.rows[-1])
        for row in self.rows:
            row.refresh()

    def edit(self, verb: str, name: str, *arguments: object, options: Callable[[], Table] = dict) -> bool:
        """Calls `add_attribute` or the like, in whichever module suits the node once typed code has been applied."""

        def change(graph: Graph) -> Graph:
            function = getattr(parameters if self.spec.signature else attributes, f"{verb}_attribute")
            edited: Graph = function(
                graph, self.node, self.side, inside.join(self.bundle, name), *arguments, **options()
            )
            return edited

        return self.document.edit(f"{verb.title()} Attribute", change)

    def rename(self, old: str, new: str) -> None:
        file = self.document.graph.nodes[self.node].code_file
        if self.edit("rename", old, new) and file and old != new:
            self.document.refused.emit(f"{file} was left as it is; change '{old}' to '{new}' there too")

    def _add(self) -> None:
        self.document.flush()
        name, type = self._suggestion()
        taken = parameters.taken(self.document.graph, self.node) if self.spec.signature else self.ports
        if self.edit("add", name := edits.free_name(name, taken), str(type)) and name in self.ports:
            row = self.rows[list(self.ports).index(name)]
            row.show()
            row.name_field.setFocus()
            row.name_field.selectAll()

    def _suggestion(self) -> tuple[str, Type]:
        if self.row:
            return next((item for item in GEOMETRY.items() if item[0] not in self.ports), ("x", Type("float", 1)))
        if self.side == "inputs":
            return "x", FLOAT
        if self.spec.signature:
            return "y", Type("float", parameters.launch_rank(self.document.graph, self.node))
        return "y", Type("float", attributes.launch_rank(self.document.graph.nodes[self.node]))


class AttributeRow(QWidget):
    def __init__(self, owner: AttributeList, position: int) -> None:
        super().__init__()
        self.owner, self.position = owner, position
        is_input = owner.side == "inputs"
        self.name_field = Field(self.name, lambda new: owner.rename(self.name(), typed_name(new)))
        self.element, self.rank = type_menus(
            self.read, self.change, owner.other_types, owner.is_kernel and not is_input
        )
        self.more = tool_button("more", "More options")
        remove = tool_button("remove", "Remove", lambda: owner.edit("remove", self.name()))
        rows = option_rows(self.read, self.change, ranges=is_input and not owner.row)
        if is_input:
            switches = [self._switch("optional", "An array that is missing arrives empty.")]
            if owner.is_kernel and not owner.row:
                switches.append(self._switch("static", "A compile-time constant, as tile sizes need."))
            rows.append(("", box(*switches, None, across=True, spacing=12), ""))
        elif owner.is_kernel:
            shape = Field(lambda: show_shape(self.read().get("shape")), self._set_shape, "automatic")
            rows.append(("Shape", shape, "An array input, sizes such as 'n, 3', or 'kernel' for the launch shape."))
            rows.append(("Fill", _option(self.read, self.change, "fill", "automatic"), "The value before each launch."))
        up, down = (
            tool_button(word, f"Move {word}", partial(self._move, steps)) for word, steps in (("up", -1), ("down", 1))
        )
        rows.append(("Order", order := box(up, down, None, across=True), ""))
        options = form(rows)
        options.setContentsMargins(12, 2, 0, 4)
        main = box(self.name_field, self.element, self.rank, self.more, remove, across=True, spacing=3)
        self.listed = None if owner.row else AttributeList(owner.document, owner.side, owner.is_kernel, self)
        box(main, options, *filter(None, [self.listed]), into=self)
        options.hide()
        self.more.toggled.connect(options.setVisible)
        self._remove, self._order = remove, order

    def refresh(self) -> None:
        self.name_field.setReadOnly(self.owner.is_fixed)
        self._remove.setHidden(self.owner.is_fixed)
        self._order.setDisabled(self.owner.is_fixed)
        refresh_children(self)

    def name(self) -> str:
        return list(self.owner.ports)[self.position]

    def read(self) -> Table:
        return port_table(self.owner.ports[self.name()])

    def change(self, key: str, make: Callable[[], Any]) -> None:
        self.owner.edit("change", self.name(), options=lambda: {key: make()})

    def _switch(self, key: str, tip: str) -> Switch:
        switch = Switch(key, lambda: self.read().get(key), lambda on: self.change(key, lambda: on or None))
        switch.setToolTip(tip)
        return switch

    def _set_shape(self, text: str) -> None:
        self.change("shape", lambda: read_shape(text, ["kernel", *array_inputs(self.owner.document)]))

    def _move(self, steps: int) -> None:
        if 0 <= self.position + steps < len(self.owner.rows):
            self.owner.edit("move", self.name(), steps)
            other = self.owner.rows[self.position + steps]  # the open options follow the attribute
            self.more.setChecked(other.more.isChecked())
            other.more.setChecked(True)


def array_inputs(document: Document) -> list[str]:
    return attributes.launch_shapes(document.wiring.specs[document.node or ""])
