"""The Inspector dock."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector import sections
from kernelgraph.editor.inspector.fields import Field, refresh_children
from kernelgraph.editor.session import Session
from kernelgraph.editor.status import state_of
from kernelgraph.editor.widgets import box, label, show_text
from kernelgraph.model import edits


class Inspector(QScrollArea):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__(widgetResizable=True, minimumWidth=330)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document, self.session = document, session
        self.name = Field(lambda: document.node or "", self._rename)
        self.kind = label(role="dim")
        self.header = box(self.name, self.kind, across=True, spacing=8)
        self.title = label(role="title", wrap=True)
        self.doc = label(role="dim", wrap=True)
        self.values = sections.ValuesSection(document)
        self.kernel = sections.KernelSection(document, session)
        others = (
            sections.InputSection(document),
            sections.OutputSection(document),
            sections.GraphSection(document, session),
        )
        # The state comes last, so that a message which comes and goes moves no control from under the mouse.
        self.error = label(role="error", wrap=True)
        self.note = label(role="dim", wrap=True)
        parts = (self.header, self.title, self.doc, self.values, self.kernel, *others, self.error, self.note)
        self.content = box(*parts, None, margin=10, spacing=8)
        self.setWidget(self.content)
        document.flushing.connect(self._flush)
        document.changed.connect(self._refresh)
        document.selected.connect(self._refresh)
        session.updated.connect(self._show_state)
        self._refresh()

    def _rename(self, new: str) -> None:
        if old := self.document.node:
            self.document.edit("Rename", lambda graph: edits.rename_node(graph, old, new))

    def _flush(self) -> None:
        for field in self.findChildren(Field):
            field.commit()

    def _refresh(self) -> None:
        graph, name = self.document.graph, self.document.node
        spec = self.document.wiring.specs[name] if name else None
        self.header.setVisible(bool(name))
        self.kind.setText(spec.title[:24] if spec else "")
        show_text(self.title, "" if name else graph.setting("title"))
        show_text(self.doc, graph.setting("description") if not spec else "" if spec.type == "kernel" else spec.doc)
        refresh_children(self.content)
        self._show_state()

    def _show_state(self) -> None:
        state = state_of(name, self.session) if (name := self.document.node) else None
        show_text(self.error, state.text if state and state.failed else "")
        is_news = state and not state.failed and (state.detail or not state.is_current)
        show_text(self.note, ", ".join(filter(None, [state.text, state.detail])) if state and is_news else "")
