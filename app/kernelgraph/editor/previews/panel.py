"""The Viewer dock: the selected node's output, in the view that suits its type."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QSizePolicy, QStackedWidget, QWidget

from kernelgraph.editor.document import Document
from kernelgraph.editor.previews.scene import scene_view
from kernelgraph.editor.previews.views import CurveView, ImageView, TableView
from kernelgraph.editor.session import Session
from kernelgraph.editor.status import state_of
from kernelgraph.editor.widgets import box, label, show_text, tool_button
from kernelgraph.model.specs import ANNOTATIONS
from kernelgraph.worker.messages import Preview, View


class Viewer(QWidget):
    def __init__(self, document: Document, session: Session) -> None:
        super().__init__()
        self.document, self.session = document, session
        self.shown: Preview | None = None
        self._subject: object = None  # what the camera was last framed for
        self.title = label(role="title")
        self.ports, self.kinds = (QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents) for _ in "12")
        self.pin = tool_button("pin", "Keep viewing this node when another is selected")
        frame = tool_button("frame", "Show all of it", self._frame_all)
        self.views: dict[str, Any] = {
            "image": ImageView(),
            "curve": CurveView(),
            **dict.fromkeys(["mesh", "points"], scene_view()),
            "table": TableView(),
        }
        self.blank = label(role="dim", wrap=True)
        self.blank.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.blank.setMargin(20)
        self.stack = QStackedWidget()
        for view in (self.blank, *dict.fromkeys(self.views.values())):
            self.stack.addWidget(view)
        self.stack.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.stale = label(role="warning", wrap=True)
        self.summary = label(role="dim", wrap=True)
        self.summary.setMargin(4)
        header = box(self.title, self.ports, None, self.kinds, frame, self.pin, across=True, margin=3, spacing=6)
        self.title.setIndent(5)
        box(header, self.stale, self.stack, self.summary, spacing=0, grow=self.stack, into=self)

        self.ports.textActivated.connect(lambda port: self._adjust(port=port, kind=None))
        self.kinds.textActivated.connect(lambda kind: self._adjust(kind=kind))
        self.pin.toggled.connect(self._follow)
        document.opened.connect(self._start_afresh)
        document.changed.connect(self._follow)
        document.selected.connect(self._follow)
        session.updated.connect(self._refresh)
        self._refresh()

    def _start_afresh(self) -> None:
        self._subject = None
        self.pin.setChecked(False)

    def _follow(self) -> None:
        """Selecting a node that gives only single values leaves the view alone: its sliders are about to be used."""
        document, root, view = self.document, self.document.root, self.session.view
        path = root.name_of(view.node) if view else None
        path = path if document.spec(path) else None
        if document.node and not (path and self.pin.isChecked()):
            spec = document.wiring.specs[document.node]
            types = [port.known for port in spec.outputs.values()]
            has_arrays = any(kind.rank or kind.is_bundle or kind.name == "any" for kind in types)
            if has_arrays or spec.type == "output" or spec.writes or (types and not path):
                path = document.path(document.node)
        path = path or next(
            (name for name in document.root_wiring.roots if root.nodes[name]["type"] not in ANNOTATIONS), None
        )
        if not (path and view and view.node == root.identity(path)):
            self.session.look_at(View(root.identity(path)) if path else None)

    def _adjust(self, **changes: Any) -> None:
        if self.session.view:
            self.session.look_at(replace(self.session.view, **changes))

    def _frame_all(self) -> None:
        if self.shown:
            self.views[self.shown.kind].frame_all()

    def _refresh(self) -> None:
        view = self.session.view
        name = self.document.root.name_of(view.node) if view else None
        preview = self.session.previews.get(view.node) if view and name else None
        state = state_of(name, self.session) if name else None
        self.title.setText(name or "")
        if not self.document.trusted:
            reason = "The graph does not run until you trust it."
        elif not state:
            reason = "A node's output appears here."
        elif state.failed:
            reason = f"{name} failed." if preview else f"{name} failed: {state.text}"
        elif state.color == "faint" and state.text:
            reason = f"{name} did not run, because its group did not."
        else:
            reason = f"{name} {state.text}." if state.color == "warning" else ""
        self.blank.setText(
            reason or ("It has no output." if state and state.is_current and not self.session.busy else "Working…")
        )
        show_text(self.stale, f"Stale: {reason} This is its last good result." if preview and reason else "")
        spec = self.document.spec(name)
        _offer(self.ports, list(spec.outputs) if spec else [], preview.port if preview else "")
        _offer(self.kinds, list(preview.kinds) if preview else [], preview.kind if preview else "")
        if preview is self.shown:
            return
        self.shown = preview
        self.summary.setText(preview.summary if preview else "")
        self.stack.setCurrentWidget(self.views[preview.kind] if preview else self.blank)
        if preview and view:
            self.views[preview.kind].display(preview)
            if self._subject != (subject := (view.node, preview.port, preview.kind)):
                self._subject = subject
                self._frame_all()


def _offer(menu: QComboBox, items: list[str], current: str) -> None:
    if items != [menu.itemText(index) for index in range(menu.count())]:
        menu.clear()
        menu.addItems(items)
    if not menu.view().isVisible():
        menu.setCurrentText(current)
    menu.setVisible(len(items) > 1)
