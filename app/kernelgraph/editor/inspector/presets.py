"""The inspector's row of presets: for the selected node or, with none selected, for the open group or the graph."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.document import Document
from kernelgraph.editor.inspector.fields import Bound, Choice, Field, form, refresh_children
from kernelgraph.editor.widgets import box, tool_button
from kernelgraph.model.editing import presets
from kernelgraph.model.graph import Graph
from kernelgraph.model.wiring import Wiring

_NONE = "—"


class Presets(QWidget, Bound):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self._names: list[str] = []
        self._chosen = ""  # which is shown as long as it fits, since several may have the same values
        self.menu = Choice(lambda: self._names, self._current, self._apply, lambda: bool(self._names))
        self.name = Field(lambda: "", self._save, "Save as…")
        self.delete = tool_button("remove", "Delete this preset", self._remove)
        self.delete.setIcon(theme.command_icon("remove"))
        row = box(self.menu, self.name, self.delete, across=True, spacing=4, grow=self.menu)
        self.name.setFixedWidth(96)
        tip = "Choose saved values. Type a name and press Enter to save today's, or to replace a preset."
        box(form([("Preset", row, tip)]), into=self)

    @property
    def _subject(self) -> str:
        return self.document.path(self.document.node or "")

    def refresh(self) -> None:
        wiring, subject = self.document.root_wiring, self._subject
        self._names = presets.names(wiring, subject)
        applies = not self.document.read_only and (self._names or presets.has_values(wiring, subject))
        self.setVisible(bool(applies))
        self.setEnabled(bool(applies))
        if applies:
            refresh_children(self)
            self.delete.setEnabled(self.menu.currentText() != _NONE)

    def _current(self) -> str:
        found = self._names and presets.current(self.document.root_wiring, self._subject, self._chosen)
        return found or _NONE

    def _apply(self, name: str) -> None:
        if name != _NONE:
            self._edit("Apply Preset", presets.apply, name)

    def _save(self, name: str) -> None:
        if name:
            self._edit("Save Preset", presets.save, name)

    def _remove(self) -> None:
        self._edit("Delete Preset", presets.remove, self.menu.currentText())

    def _edit(self, label: str, change: Callable[[Wiring, str, str], Graph], name: str) -> None:
        document, self._chosen = self.document, name
        document.edit(label, lambda _: change(document.root_wiring, self._subject, name), group="")
