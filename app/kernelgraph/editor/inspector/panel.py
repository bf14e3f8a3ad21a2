"""The Inspector dock."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QScrollArea

from kernelgraph.editor.canvas.catalog import paragraphs
from kernelgraph.editor.commands import operations
from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector import sections
from kernelgraph.editor.inspector.fields import Field, Switch, refresh_children
from kernelgraph.editor.inspector.presets import Presets
from kernelgraph.editor.inspector.value_list import ValueList
from kernelgraph.editor.names import typed_name
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import failures, state_of
from kernelgraph.editor.widgets import box, label, push_button, show_text
from kernelgraph.model.editing import edits
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.specs import NodeSpec
from kernelgraph.worker.protocol.messages import Status


class Inspector(QScrollArea):
    def __init__(self, document: Document, session: Session, commands: Mapping[str, QAction]) -> None:
        super().__init__(widgetResizable=True, minimumWidth=330)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document, self.session = document, session
        self.name = Field(lambda: document.node or "", self._rename)
        self.kind = label(role="dim")
        self.bypass = Switch("Bypass", self._is_bypassed, lambda on: operations.bypass(document))
        self.header = box(self.name, self.kind, self.bypass, across=True, spacing=8)
        self.title = label(role="title", wrap=True)
        self.doc, self.more_doc = (label(role="dim", wrap=True) for _ in "12")
        self.values = ValueList(session)
        self.presets = Presets(document)
        self.kernel, self.python = sections.KernelSection(document, session), sections.PythonSection(document)
        self.formula, self.group = sections.FormulaSection(document), sections.GroupSection(document)
        others = (
            sections.InputSection(document),
            sections.OutputSection(document),
            sections.BackdropSection(document),
            sections.GraphSection(document, session),
        )
        self.buttons = {id: _button(commands[id]) for id in ("enter", "embed", "convert", "write", "error")}
        *buttons, go_to_error = self.buttons.values()
        # The state comes last, so that a message which comes and goes moves no control from under the mouse.
        self.error = label(role="error", wrap=True)
        self.note, self.versions = (label(role="dim", wrap=True) for _ in "12")
        self.version_list = box(label("Compiled versions", "heading"), self.versions)
        self.content = box(
            *(self.header, self.title, self.doc, self.formula, self.values, self.presets),
            *(self.kernel, self.python, self.group, *others, box(*buttons, None, across=True), self.more_doc),
            *(self.error, box(go_to_error, None, across=True), self.note, self.version_list, None),
            margin=10,
            spacing=8,
        )
        self.setWidget(self.content)
        self._subject = ""  # the identity of the node that the forms are about
        document.flushing.connect(self._flush)
        document.opened.connect(self._drop_typing)
        document.subscribe(self._refresh, when=lambda change: not change.is_only("position"))
        document.selected.connect(self._refresh)
        session.updated.connect(self._show_state)
        self._refresh()

    def _is_bypassed(self) -> object:
        return self.document.graph.nodes.get(self.document.node or "", Node()).bypass

    def _rename(self, new: str) -> None:
        if old := self.document.node:
            self.document.edit("Rename", lambda graph: edits.rename_node(graph, old, typed_name(new)))

    def _flush(self) -> None:
        for field in self.findChildren(Field):
            field.commit()

    def _drop_typing(self) -> None:
        for field in self.findChildren(Field):
            field.setModified(False)

    def _refresh(self) -> None:
        document, name = self.document, self.document.node
        # A node can go without a flush, as when its file changes. What was typed for it must not land on another.
        if (subject := document.root.identity(document.path(name or ""))) != self._subject:
            self._subject = subject
            self._drop_typing()
        spec = document.spec(document.path(name or ""))  # with nothing selected, that of the open group
        self.header.setVisible(bool(name))
        self.header.setEnabled(not document.read_only)
        self.kind.setText(spec.title[:24] if spec else "")
        self.bypass.setVisible(bool(spec and spec.can_bypass))
        show_text(self.title, "" if name else document.group.rpartition(".")[2] or document.root.setting("title"))
        doc = paragraphs(spec.doc if spec and spec.kind is not Kind.KERNEL else "")
        show_text(self.doc, "".join(doc[:1]) if spec else document.root.setting("description"))
        show_text(self.more_doc, "\n\n".join(doc[1:]))
        offered = {
            "enter": operations.selected_group(document),
            "embed": not document.read_only and operations.group_to_embed(document),
            "convert": not document.read_only and operations.can_convert(document),
            "write": name and spec and spec.writes,
        }
        for id, applies in offered.items():
            self.buttons[id].setVisible(bool(applies))
        refresh_children(self.content)
        self._show_state()

    def _show_state(self) -> None:
        path = self.document.path(self.document.node or "")
        state, status = (state_of(path, self.session), self.session.status(path)) if path else (None, None)
        show_text(self.error, state.text if state and state.failed else "")
        inner = failures(self.session, path) if path else []
        self.buttons["error"].setVisible(bool(inner))
        if path and inner:
            self.buttons["error"].setText(f"Go to {inner[0].removeprefix(f'{path}.'):.30}")
        news = [state.duration if state.is_current else state.text, state.detail] if state and not state.failed else []
        show_text(self.note, ", ".join(filter(None, news)))
        self.versions.setText(_versions(status, spec) if status and (spec := self.document.spec(path)) else "")
        self.version_list.setVisible(bool(self.versions.text()))


def _versions(status: Status, spec: NodeSpec) -> str:
    """Lists the compiled versions and marks the one in use. Inputs of their declared type are left out."""
    usual = {f"{name}: {port.type}" for name, port in spec.inputs.items()}
    lines = []
    for version in status.versions:
        parts = [part for part in version.split(", ") if part not in usual]
        lines.append(f"{'●' if version == status.version else '○'} {', '.join(parts) or 'single values'}")
    return "\n".join(lines)


def _button(action: QAction) -> QPushButton:
    return push_button(action.text().replace("&", ""), action.trigger, toolTip=action.toolTip())
