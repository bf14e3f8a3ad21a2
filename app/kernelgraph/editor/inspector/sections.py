"""The parts of the inspector. Each shows itself when it applies to the selection."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QLineEdit, QMenu, QVBoxLayout, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.fields import Bound, Choice, Field, form, refresh_children
from kernelgraph.editor.inspector.ports import AttributeList, array_inputs, option_rows, type_menus
from kernelgraph.editor.inspector.typed import read_shape, read_size, read_value, show_shape, show_value
from kernelgraph.editor.inspector.values import Input, control, path_control
from kernelgraph.editor.session import Session
from kernelgraph.editor.widgets import box, label
from kernelgraph.model import attributes, edits
from kernelgraph.model.disk import normalised, read_text
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import Table, parse_port
from kernelgraph.model.types import INT

_NONE = "none"


class Section(QWidget, Bound):
    """For one type of node, or with None for the graph."""

    def __init__(self, document: Document, node_type: str | None) -> None:
        super().__init__()
        self.document, self.node_type = document, node_type

    @property
    def node(self) -> Table:
        return self.document.graph.nodes.get(self.document.node or "", {})

    def refresh(self) -> None:
        self.setVisible(applies := self.node.get("type") == self.node_type)
        if applies:
            refresh_children(self)

    def change(self, key: str, make: Callable[[], Any]) -> None:
        name = self.document.node
        self.document.edit(
            f"Change {key}",
            lambda graph: (
                edits.set_keys(graph, name, **{key: make()}) if name else edits.set_settings(graph, **{key: make()})
            ),
        )

    def field(
        self, key: str, read: Callable[[str], Any], hint: str = "", show: Callable[[Any], str] = show_shape
    ) -> Field:
        def current() -> Any:
            return (self.node or self.document.graph.data.get("graph", {})).get(key)

        return Field(lambda: show(current()), lambda text: self.change(key, lambda: read(text)), hint)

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
            ("Frames", self.field("frames", read_value, "1", show_value), "How many a headless run evaluates."),
            ("Frame rate", self.field("fps", read_value, "60", show_value), "Frames a second."),
            ("Device", self.device_menu(session, lambda: document.graph.setting("device")), "auto is CUDA if present."),
        ]
        box(label("Graph", "heading"), form(rows), into=self)


class KernelSection(Section):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__(document, "kernel")
        self.inputs, self.outputs = AttributeList(document, "inputs"), AttributeList(document, "outputs")
        self.dim = self.field("dim", lambda text: read_shape(text, array_inputs(document)) or self.node.get("dim"))
        self.dim.addAction(theme.icon("down"), QLineEdit.ActionPosition.TrailingPosition).triggered.connect(
            self._offer_dims
        )
        counter = Choice(
            lambda: [
                _NONE,
                *(n for n, p in document.wiring.specs[document.node or ""].inputs.items() if p.type == INT),
            ],
            lambda: self.node.get("iteration_input", _NONE),
            lambda name: self.change("iteration_input", lambda: None if name == _NONE else name),
        )
        file = Field(lambda: self.node.get("code_file", ""), self._set_code_file, "embedded in the graph")
        rows: list[tuple[str, QWidget, str]] = [
            ("Shape", self.dim, "One thread runs for each element: an array input, or sizes such as '256, n // 2'."),
            ("Iterations", self.field("iterations", read_size, "1"), "Each output feeds the input of its name."),
            ("Counter", counter, "An int input that receives the number of the iteration."),
            ("Block size", self.field("block_dim", read_size, "no tiles"), "Threads in a block, for tile kernels."),
            ("Device", self.device_menu(session, lambda: self.node.get("device", "auto")), "auto is the graph's."),
            (
                "Code file",
                path_control(file, document, "Choose the kernel's code"),
                "A Python file to watch. Clear it to embed its code.",
            ),
        ]
        box(self.inputs, self.outputs, label("Launch", "heading"), form(rows), into=self)

    def _offer_dims(self) -> None:
        menu = QMenu(self)
        for text in [*array_inputs(self.document), "1024", "256, 256"]:
            menu.addAction(text)
        if chosen := menu.exec(self.dim.mapToGlobal(self.dim.rect().bottomLeft())):
            self.dim.write(chosen.text())
        menu.deleteLater()

    def _set_code_file(self, path: str) -> None:
        name = self.document.node or ""

        def change(graph: Graph) -> Graph:
            if path:
                read_text(graph.locate(path))  # the embedded code must not be dropped for a file that is not there
                return edits.set_keys(graph, name, code=None, code_file=path)
            if "code_file" not in self.node:
                return graph
            file = graph.locate(self.node["code_file"])
            code = self.node.get("code") or (normalised(read_text(file)) if file.is_file() else "")
            return edits.set_keys(graph, name, code=code, code_file=None)

        self.document.edit("Change Code File", change)


class InputSection(Section):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "input")
        kind = box(*type_menus(self._declaration, self._declare, text=True), None, across=True)
        box(
            label("Declaration", "heading"),
            form([("Type", kind, ""), *option_rows(self._declaration, self._declare, True)]),
            into=self,
        )

    def _declaration(self) -> Table:
        return self.node | {"type": self.node.get("data", "any")}

    def _declare(self, key: str, make: Callable[[], Any]) -> None:
        name = self.document.node or ""

        def change(graph: Graph) -> Graph:
            port = parse_port(edits.merged(self._declaration(), {key: make()}))
            graph = edits.set_keys(graph, name, **{"data" if key == "type" else key: make()})
            return attributes.refit_value(graph, name, "value", port)

        self.document.edit("Change Input", change)


class OutputSection(Section):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "output")
        name = self.field("name", lambda text: text or None, "the node's name")
        box(form([("Result name", name, "What scripts and files call this result.")]), into=self)


class ValuesSection(QWidget, Bound):
    """The inputs of the selected node or, with none selected, the graph's Input nodes."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.controls: dict[str, QWidget] = {}
        self._built_for: object = None
        self._content = QWidget()
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self._content)

    def refresh(self) -> None:
        node, specs = self.document.node, self.document.wiring.specs
        if node:
            sockets = {port: (node, port) for port in specs[node].inputs}
        else:
            sockets = {name: (name, "value") for name, spec in specs.items() if spec.type == "input"}
        nodes = self.document.graph.nodes
        rows = [(text, n, p, specs[n].inputs[p], nodes[n].get("links", {}).get(p)) for text, (n, p) in sockets.items()]
        if rows != self._built_for:
            self._built_for = rows
            self.controls = {
                text: label(f"← {link}", "dim", wrap=True) if link else control(Input(self.document, name, port))
                for text, name, port, _, link in rows
            }
            tips = [f"{text}: {spec.type}\n{spec.doc}".strip() for text, _, _, spec, _ in rows]
            table = form([(text, widget, tip) for (text, widget), tip in zip(self.controls.items(), tips, strict=True)])
            self._content.hide()
            self._content.deleteLater()
            self._content = box(label("Values" if node else "Parameters", "heading"), table)
            self._layout.addWidget(self._content)
        self.setVisible(bool(rows))
        refresh_children(self._content)
