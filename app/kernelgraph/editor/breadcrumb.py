"""The bar that says which group is open, and leads back out of it."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QToolButton, QWidget

from kernelgraph.editor.document import Document
from kernelgraph.editor.widgets import box, label, menu_text, push_button, show_text, tool_button


class Breadcrumb(QWidget):
    def __init__(self, document: Document, leave: QAction, embed: QAction) -> None:
        super().__init__()
        self.setProperty("role", "bar")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.document = document
        self.crumbs: list[QToolButton] = []
        self._steps: list[QWidget] = []  # each crumb, with the mark before it
        trail = QWidget()
        self._trail = QHBoxLayout(trail, spacing=0)
        self._trail.setContentsMargins(0, 0, 0, 0)
        self.up = tool_button("up", leave.toolTip(), leave.trigger)
        self.read_only = label(role="dim", wrap=True)
        self.read_only.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.embed_button = push_button(embed.iconText(), embed.trigger, focusPolicy=Qt.FocusPolicy.NoFocus)
        rest = box(self.read_only, across=True)
        box(self.up, trail, rest, self.embed_button, across=True, margin=3, spacing=8, grow=rest, into=self)
        self.up.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        document.subscribe(self._refresh, when=lambda change: change.structure or change.group)
        self._refresh()

    def _refresh(self) -> None:
        document = self.document
        self.setVisible(bool(document.group))
        names = [document.root.setting("title") or document.root.label or "Graph", *document.group.split(".")]
        while len(self.crumbs) < len(names):
            self._add_crumb()
        for depth, (crumb, step) in enumerate(zip(self.crumbs, self._steps, strict=True)):
            step.setVisible(depth < len(names))
            if depth < len(names):
                name = self.fontMetrics().elidedText(names[depth], Qt.TextElideMode.ElideRight, 180)
                crumb.setText(menu_text(name))
                crumb.setEnabled(depth < len(names) - 1)
        spec = document.spec(document.read_only)
        origin = "is in the library" if spec and spec.runs_as else f"is linked from {document.graph.label}"
        show_text(self.read_only, f"Read-only: this group {origin}." if spec else "")
        self.embed_button.setVisible(bool(spec))

    def _add_crumb(self) -> None:
        crumb = QToolButton(focusPolicy=Qt.FocusPolicy.NoFocus)
        crumb.setProperty("role", "crumb")
        crumb.clicked.connect(partial(self._go_to, len(self.crumbs)))
        self._steps.append(box(label("/" if self.crumbs else "", "dim"), crumb, across=True, spacing=0))
        self.crumbs.append(crumb)
        self._trail.addWidget(self._steps[-1])

    def _go_to(self, depth: int) -> None:
        self.document.reveal(".".join(self.document.group.split(".")[: depth + 1]))
