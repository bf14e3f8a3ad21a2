"""The Code dock: the code of the Kernel or Python node last selected, and the code that all kernels share."""

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QTabBar, QWidget

from kernelgraph.editor.code.editor import CodeEditor
from kernelgraph.editor.document import Document
from kernelgraph.editor.session import Session
from kernelgraph.editor.status import failures
from kernelgraph.editor.widgets import box, label, show_text
from kernelgraph.model import edits
from kernelgraph.model.disk import normalised, read_text
from kernelgraph.model.errors import GRAPH_CODE, Error

_PAUSE_MILLISECONDS = 500
_NODE_TAB, _SHARED_TAB = range(2)
_WITH_CODE = ("kernel", "python")


class CodePanel(QWidget):
    typed = Signal()

    def __init__(self, document: Document, session: Session) -> None:
        super().__init__()
        self.document, self.session = document, session
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.addTab("Kernel")
        self.tabs.addTab("Graph code")
        self.banner = label(role="warning", wrap=True)
        self.editor = CodeEditor()
        self.message = label(role="error", wrap=True)
        box(self.tabs, self.banner, self.editor, self.message, spacing=0, grow=self.editor, into=self)
        self._kernel: str | None = None  # its identity
        self._showing: tuple[int, str | None] | None = None  # the tab and the kernel that the text belongs to
        self._is_loading = False
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MILLISECONDS)
        self._pause.timeout.connect(self._apply)
        self.editor.document().contentsChange.connect(self._note_typing)
        self.tabs.currentChanged.connect(self._refresh)
        document.flushing.connect(self._flush)
        document.opened.connect(self._start_afresh)
        document.entered.connect(self._start_afresh)
        document.selected.connect(self._follow_selection)
        document.changed.connect(self._refresh)
        session.updated.connect(self._show_result)
        self._refresh()

    @property
    def is_pending(self) -> bool:
        """Whether there is typing that the document does not have yet."""
        return self._pause.isActive()

    def _note_typing(self) -> None:
        if not self._is_loading:
            self._pause.start()
            self.typed.emit()

    def _flush(self) -> None:
        if self.is_pending:
            self._pause.stop()
            self._apply()

    def _apply(self) -> None:
        code = self.editor.code()
        tab, kernel = self._showing or (_NODE_TAB, None)
        if tab == _SHARED_TAB:
            self.document.edit("Typing", lambda graph: edits.set_settings(graph, code=code or None))
        elif name := self.document.graph.name_of(kernel):
            self.document.edit("Typing", lambda graph: edits.set_keys(graph, name, code=code))

    def _start_afresh(self) -> None:
        self._pause.stop()
        self._kernel = self._showing = None
        self.tabs.setCurrentIndex(_NODE_TAB)

    def _follow_selection(self) -> None:
        name = self.document.node
        if name and self.document.graph.nodes[name]["type"] in _WITH_CODE:
            self._kernel = self.document.graph.identity(name)
            self.tabs.setCurrentIndex(_NODE_TAB)
            self._refresh()

    def _refresh(self) -> None:
        graph, tab = self.document.graph, self.tabs.currentIndex()
        kernels = [name for name, node in graph.nodes.items() if node["type"] in _WITH_CODE]
        name = graph.name_of(self._kernel)
        name = name if name in kernels else next(reversed(kernels), None)
        self._kernel = name and graph.identity(name)
        self.tabs.setTabText(_NODE_TAB, name or "Kernel")
        if self._showing != (tab, self._kernel):
            self._flush()
        if self.is_pending:
            return
        node = graph.nodes[name] if name and tab == _NODE_TAB else {}
        file = node.get("code_file") if "code" not in node else None
        self.editor.setReadOnly(bool(self.document.read_only) or (tab == _NODE_TAB and (not name or file is not None)))
        self.editor.setPlaceholderText(
            "Functions and constants written here can be used by every kernel of the graph."
            if tab == _SHARED_TAB
            else "The code of a Kernel or Python node appears here."
        )
        show_text(
            self.banner, "" if file is None else f"This is {file}. Edit it in another program; it runs when saved."
        )
        self._load(self.document.graph.setting("code") if tab == _SHARED_TAB else node.get("code", ""))
        self._show_result()

    def _load(self, code: str) -> None:
        showing, code = (self.tabs.currentIndex(), self._kernel), normalised(code)
        self._is_loading = True
        if showing != self._showing:
            self.editor.setPlainText(code)
        elif code != self.editor.code():
            self.editor.change_to(code)
        self._showing, self._is_loading = showing, False

    def _show_result(self) -> None:
        graph, shared = self.document.graph, self.tabs.currentIndex() == _SHARED_TAB
        name = graph.name_of(self._kernel)
        if name and not shared and "code" not in graph.nodes[name] and "code_file" in graph.nodes[name]:
            try:
                self._load(read_text(graph.locate(graph.nodes[name]["code_file"])))
            except Error:
                self._load("")
        paths = failures(self.session, self.document.group) if shared else [self.document.path(name)] if name else []
        statuses = map(self.session.status, paths)
        errors = (status.error for status in statuses if status and status.error)
        error = next((error for error in errors if not shared or error.origin == GRAPH_CODE), None)
        show_text(self.message, ": ".join(filter(None, [error.place, error.message[:600]])) if error else "")
        if not self.is_pending:  # typing moves the lines, and the mark with them
            self.editor.mark_error(error.line if error and error.origin == (GRAPH_CODE if shared else None) else None)
