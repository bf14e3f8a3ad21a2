"""The parts of the inspector. Each shows itself when it applies to the selection."""

from collections.abc import Callable, Iterable
from typing import Any

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QLineEdit, QMenu, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.document import Document
from kernelgraph.editor.files import storage
from kernelgraph.editor.inspector.fields import Bound, Choice, Field, form, refresh_children
from kernelgraph.editor.inspector.ports import EVERY_TYPE, AttributeList, array_inputs, option_rows, type_menus
from kernelgraph.editor.inspector.swatch import Swatch
from kernelgraph.editor.inspector.typed import (
    read_carry,
    read_shape,
    read_size,
    read_value,
    show_carry,
    show_shape,
    show_value,
)
from kernelgraph.editor.inspector.values import path_control
from kernelgraph.editor.names import typed_name
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import box, label, tooltip
from kernelgraph.model.editing import attributes, edits, embedding, following, inside, parameters
from kernelgraph.model.errors import Error
from kernelgraph.model.formula import CONSTANTS, FUNCTIONS
from kernelgraph.model.graph import Graph, load_group
from kernelgraph.model.layout import annotations
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import Table, int_inputs, parse_port
from kernelgraph.model.specs import EXPRESSION, NodeSpec
from kernelgraph.model.storage.disk import normalised, read_text

_NONE = "none"
_CARRY_TIP = "input = output, for the next iteration. Otherwise an output feeds the input of its name."


class Section(QWidget, Bound):
    """A form for one type of node or, if `node_type` is None, for the graph."""

    def __init__(self, document: Document, node_type: str | None) -> None:
        super().__init__()
        self.document, self.node_type = document, node_type

    @property
    def path(self) -> str:
        """The path of the selected node, or else of the open group."""
        return self.document.path(self.document.node or "")

    @property
    def graph(self) -> Graph:
        """The graph that holds the node."""
        found = inside.find(self.document.root_wiring, self.path)
        return found[0].graph if found else self.document.root

    @property
    def node(self) -> Node:
        return self.graph.nodes.get(self.path.rpartition(".")[2], Node())

    @property
    def spec(self) -> NodeSpec | None:
        return self.document.spec(self.path)

    def applies(self) -> bool:
        return self.node.type == self.node_type if self.node else self.node_type is None

    def refresh(self) -> None:
        self.setVisible(applies := self.applies())
        # A hidden field can still hold the keyboard, but a disabled one cannot.
        self.setEnabled(applies and not inside.read_only_group(self.document.root, self.path.rpartition(".")[0]))
        if applies:
            refresh_children(self)

    def edit(
        self, label: str, change: Callable[[Graph, str], Graph], gesture: object = None, is_trusted: bool = True
    ) -> None:
        """`change` takes the graph that the node is in, and the node's name."""
        self.document.flush()  # which may rename it
        group, _, name = self.path.rpartition(".")
        self.document.edit(label, lambda graph: change(graph, name), gesture, group, is_trusted)

    def change(self, key: str, make: Callable[[], Any]) -> None:
        def change(graph: Graph, name: str) -> Graph:
            return edits.set_keys(graph, name, **{key: make()}) if name else edits.set_settings(graph, **{key: make()})

        self.edit(f"Change {key}", change)

    def field(
        self, key: str, read: Callable[[str], Any], hint: str = "", show: Callable[[Any], str] = show_shape
    ) -> Field:
        def current() -> Any:
            return (self.node or self.graph.data.get("graph", {})).get(key)

        return Field(lambda: show(current()), lambda text: self.change(key, lambda: read(text)), hint)

    def menu(self, key: str, options: Callable[[], Iterable[str]]) -> Choice:
        return Choice(
            lambda: [_NONE, *options()],
            lambda: self.node.get(key, _NONE),
            lambda name: self.change(key, lambda: None if name == _NONE else name),
        )

    def device_menu(self, session: Session, current: Callable[[], str]) -> Choice:
        return Choice(
            lambda: ["auto", "cpu", "cuda", *session.devices],
            current,
            lambda name: self.change("device", lambda: None if name == "auto" else name),
        )


class GraphSection(Section):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__(document, None)
        rows: list[tuple[str, QWidget, str]] = [
            ("Title", self.field("title", lambda text: text or None), ""),
            ("Description", self.field("description", lambda text: text or None), ""),
            ("Start", self.field("start", read_value, "0", show_value), "The number of the first frame."),
            ("Frames", self.field("frames", read_value, "1", show_value), "How many a headless run evaluates."),
            ("Frame rate", self.field("fps", read_value, "60", show_value), "Frames a second."),
            ("Device", self.device_menu(session, lambda: document.graph.setting("device")), "auto is CUDA if present."),
        ]
        box(label("Graph", "heading"), form(rows), into=self)


class _CodeSection(Section):
    def __init__(self, document: Document, kind: Kind) -> None:
        super().__init__(document, kind)
        self.inputs = AttributeList(document, "inputs", kind is Kind.KERNEL)
        self.outputs = AttributeList(document, "outputs", kind is Kind.KERNEL)
        file = Field(lambda: self.node.code_file or "", self._set_code_file, "embedded in the graph")
        control = path_control(file, lambda: self.graph, "Choose the node's code")
        self.file_row = ("Code file", control, "A Python file to watch. Clear it to embed its code.")

    def _set_code_file(self, path: str) -> None:
        def change(graph: Graph, name: str) -> Graph:
            if path:
                read_text(graph.locate(path))  # the embedded code must not be dropped for a file that is not there
                linked = edits.set_keys(graph, name, code=None, code_file=path)
                return parameters.choose_kernel(linked, name) if self.node.kind is Kind.KERNEL else linked
            if "code_file" not in self.node:
                return graph
            file = graph.locate(self.node["code_file"])
            code = self.node.code or (normalised(read_text(file)) if file.is_file() else "")
            return edits.set_keys(graph, name, code=code, code_file=None)

        self.edit("Change Code File", change)


class KernelSection(_CodeSection):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__(document, Kind.KERNEL)
        self.dim = Field(lambda: show_shape(self.node.get("dim")), self._set_dim, "the first array")
        _offer(self.dim, lambda: [*array_inputs(document), "1024", "256, 256"])
        self.carry = self.field("carry", read_carry, "equal names", show_carry)
        _offer(self.carry, self._carries)
        counter = self.menu("iteration_input", lambda: _int_inputs(self.spec))
        rows: list[tuple[str, QWidget, str]] = [
            ("Shape", self.dim, "One thread runs for each element: of an array, of geo.points, or of '256, n // 2'."),
            ("Iterations", self.field("iterations", read_size, "1"), "How many times to launch."),
            ("Carry", self.carry, _CARRY_TIP),
            ("Counter", counter, "An int input that receives the number of the iteration."),
            ("Block size", self.field("block_dim", read_size, "no tiles"), "Threads in a block, for tile kernels."),
            ("Device", self.device_menu(session, lambda: self.node.get("device", "auto")), "auto is the graph's."),
            self.file_row,
        ]
        self.kernel = Choice(self._kernels, self._kernel, self._choose)
        self._chooser = form([("Kernel", self.kernel, "Which of the code's kernels this node runs.")])
        box(self.inputs, self.outputs, label("Launch", "heading"), form(rows), self._chooser, into=self)

    def refresh(self) -> None:
        super().refresh()
        self._chooser.setVisible(self.applies() and self.kernel.count() > 1)

    def _set_dim(self, text: str) -> None:
        def change(graph: Graph, name: str) -> Graph:
            dim = read_shape(text, array_inputs(self.document))
            if self.spec and self.spec.signature:
                return following.with_dim(graph, name, dim)
            return edits.set_keys(graph, name, dim=dim) if dim else graph

        self.edit("Change dim", change)

    def _kernels(self) -> list[str]:
        return list(following.headers(parameters.code_of(self.graph, self.document.node or "")))

    def _kernel(self) -> str:
        header = parameters.header_of(self.graph, self.document.node or "")
        return header.kernel if header else str(self.node.get("kernel", _NONE))

    def _choose(self, kernel: str) -> None:
        if kernel != self._kernel():
            self.edit("Change Kernel", lambda graph, name: parameters.choose_kernel(graph, name, kernel))

    def _carries(self) -> list[str]:
        """Suggests the current carry, extended by each pair of ports that have the same type."""
        inputs, outputs = (self.spec.inputs, self.spec.outputs) if self.spec else ({}, {})
        carried = self.node["carry"] if isinstance(self.node.get("carry"), dict) else {}
        return [
            show_carry(carried | {name: output})
            for name, port in inputs.items()
            for output, other in outputs.items()
            if name != output and name not in carried and port.type.stored_like(other.type)
        ]


class PythonSection(_CodeSection):
    def __init__(self, document: Document) -> None:
        super().__init__(document, Kind.PYTHON)
        box(self.inputs, self.outputs, label("Code", "heading"), form([self.file_row]), into=self)


class InputSection(Section):
    def __init__(self, document: Document) -> None:
        super().__init__(document, Kind.INPUT)
        kind = box(*type_menus(self._declaration, self._declare, lambda: EVERY_TYPE), None, across=True)
        box(
            label("Declaration", "heading"),
            form([("Type", kind, ""), *option_rows(self._declaration, self._declare, True)]),
            into=self,
        )

    def _declaration(self) -> Table:
        return self.node | {"type": self.node.get("data", "any")}

    def _declare(self, key: str, make: Callable[[], Any]) -> None:
        def change(graph: Graph, name: str) -> Graph:
            port = parse_port(edits.merged(self._declaration(), {key: make()}))
            graph = edits.set_keys(graph, name, **{"data" if key == "type" else key: make()})
            return attributes.refit_value(graph, name, "value", port)

        self.edit("Change Input", change)


class OutputSection(Section):
    def __init__(self, document: Document) -> None:
        super().__init__(document, Kind.OUTPUT)
        name = self.field("name", lambda text: typed_name(text) or None, "the node's name")
        box(form([("Result name", name, "What scripts and files call this result.")]), into=self)


class FormulaSection(Section):
    def __init__(self, document: Document) -> None:
        super().__init__(document, EXPRESSION)
        self.text = Field(lambda: " ".join(self.node.get("formula", "").split()), self._set, "a * sin(b)")
        self.text.setFont(theme.code_font())
        self.text.setToolTip(tooltip(f"Functions: {', '.join(sorted(FUNCTIONS))}\nConstants: {', '.join(CONSTANTS)}"))
        box(label("Formula", "heading"), self.text, into=self)

    def _set(self, text: str) -> None:
        self.edit("Change Formula", lambda graph, name: edits.set_formula(graph, name, text))


class BackdropSection(Section):
    def __init__(self, document: Document) -> None:
        super().__init__(document, Kind.BACKDROP)
        swatch = Swatch(document, lambda: QColor(annotations.color(self.node)), self._set)
        box(form([("Colour", swatch, "")]), into=self)

    def _set(self, color: QColor, gesture: object) -> None:
        self.edit("Change Colour", lambda graph, name: edits.set_keys(graph, name, color=color.name()), gesture)


class GroupSection(Section):
    """The form for the selected group or, with nothing selected, the open one."""

    def __init__(self, document: Document) -> None:
        super().__init__(document, Kind.GROUP)
        self.repeat = self.field("repeat", read_size, "once")
        _offer(self.repeat, lambda: [*_int_inputs(self.spec), "2", "10", "100"])
        self.until = self.menu("until", lambda: self.spec.outputs if self.spec else ())
        rows: list[tuple[str, QWidget, str]] = [
            ("Repeat", self.repeat, "A number, or an int input. Each output feeds the input of its name."),
            ("Until", self.until, "A bool output that ends the repeats early."),
        ]
        file = path_control(Field(lambda: self.node.get("file", ""), self._link), lambda: self.graph, "Link a graph")
        self.file = form([("File", file, "The graph file that holds its nodes.")])
        box(label("Group", "heading"), form(rows), self.file, into=self)

    def applies(self) -> bool:
        return bool(self.spec and self.spec.is_group)

    def refresh(self) -> None:
        super().refresh()
        self.file.setVisible("file" in self.node)

    def _link(self, path: str) -> None:
        """Links the group to a file, which must load, and must be approved before it runs."""
        if not path:
            self.edit("Change File", lambda graph, name: embedding.embed(graph, name, self.document.library))
            return
        try:
            body = load_group(self.graph.locate(path))
        except Error as error:
            self.document.refused.emit(str(error))
            self.refresh()
        else:
            is_trusted = storage.is_trusted(body.dumps(), body.path)
            self.edit("Change File", lambda graph, name: edits.set_keys(graph, name, file=path), is_trusted=is_trusted)


def _int_inputs(spec: NodeSpec | None) -> list[str]:
    return int_inputs(spec.inputs) if spec else []


def _offer(field: Field, suggestions: Callable[[], list[str]]) -> None:
    """Give a field a menu of things to type in it."""

    def show() -> None:
        menu = QMenu(field)
        for text in suggestions():
            menu.addAction(text)
        if chosen := menu.exec(field.mapToGlobal(field.rect().bottomLeft())):
            field.write(chosen.text())
        menu.deleteLater()

    field.addAction(theme.icon("down"), QLineEdit.ActionPosition.TrailingPosition).triggered.connect(show)
