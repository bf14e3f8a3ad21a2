"""The Code dock: the code of the Kernel or Python node last selected, and the code that all kernels share."""

import re
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QTabBar, QToolButton, QWidget

from kernelgraph.editor.code import external, missing, offers, queries, text
from kernelgraph.editor.code.assistant import Assistant
from kernelgraph.editor.code.editor import CodeEditor
from kernelgraph.editor.code.finder import Finder
from kernelgraph.editor.code.follower import SHARED, Follower
from kernelgraph.editor.document import Document
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import failures
from kernelgraph.editor.widgets import box, label, push_button, show_text, timer, tooltip
from kernelgraph.model.editing import attributes, starters
from kernelgraph.model.errors import GRAPH_CODE, Error, UnsetError
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import CORE, FUNCTION, NodeSpec
from kernelgraph.model.storage.disk import normalised, read_text
from kernelgraph.model.types import BUNDLE, GEOMETRY
from kernelgraph.worker.protocol.advice import Advice, Advise, Texts
from kernelgraph.worker.protocol.explanations import ExplainNode, Hints

_PAUSE_MILLISECONDS = 500
_MOST_HINTS = 3  # under the code. All are underlined.
_NODE_TAB, _SHARED_TAB, _GENERATED_TAB = range(3)
_PLACEHOLDERS = {
    _NODE_TAB: "The code of a Kernel or Python node appears here.",
    _SHARED_TAB: "Functions and constants written here can be used by every kernel of the graph.",
    _GENERATED_TAB: "What the compiler makes of the selected node appears here.",
}


class CodePanel(QWidget):
    typed = Signal()

    def __init__(self, document: Document, session: Session) -> None:
        super().__init__()
        self.document, self.session = document, session
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.addTab("Kernel")
        self.tabs.addTab("Graph code")
        self.tabs.addTab("Generated")
        self.banner = label(role="warning", wrap=True)
        self.editor = CodeEditor()
        self.finder = Finder(self.editor)
        self.assistant = Assistant(self.editor, self._ports, lambda: self._shared_code)
        self.follower = Follower(document, self)
        self.external = external.External(document, self.follower, self)
        self.message = label(role="error", wrap=True)
        self.hints = label(role="warning", wrap=True)
        self.offer = label(wrap=True)
        self.fix_button = push_button("Create (Alt+Enter)", self.fix, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.create_button = push_button(
            "Create (Alt+Shift+Enter)", self.create_missing, focusPolicy=Qt.FocusPolicy.NoFocus
        )
        buttons = box(self.fix_button, self.create_button)
        self.fix_bar = box(self.offer, buttons, across=True, margin=5, grow=self.offer)
        self.templates = _menu_button("Templates", "Replace this kernel's code and attributes. Undo brings them back.")
        for title, starter in starters.STARTERS.items():
            action = self.templates.menu().addAction(title)
            action.setToolTip(tooltip(starter.doc))
            action.triggered.connect(partial(self.start_from, starter))
        self.elsewhere = _menu_button("External", "Edit this code in another program")
        self.elsewhere.menu().addAction("Open in External Editor", self.open_externally)
        self.elsewhere.menu().addAction("Choose the Editor…", lambda: external.choose_editor(self))
        top = box(self.tabs, None, self.templates, self.elsewhere, across=True)
        parts = (top, self.banner, self.finder, self.editor, self.fix_bar, self.message, self.hints)
        box(*parts, spacing=0, grow=self.editor, into=self)
        self.setFocusProxy(self.editor)

        self._generated = queries.Query(self, session, ExplainNode)
        self._hint_finder = queries.Query(self, session, Hints)
        self._hint_finder.changed.connect(self._show_result)
        self._adviser = queries.Query(self, session, Advise)
        self._adviser.changed.connect(self._take_advice)
        self._awaits_advice = False  # to go on with Alt+Enter
        self._kernel: str | None = None  # its identity in the root graph
        self._last_name = ""
        self._places: dict[object, tuple[int, int]] = {}  # where the user was in each text
        self._showing: tuple[int, str | None] | None = None  # the tab and the kernel that the text belongs to
        self._marked: object = None  # what the marks in the code were made from
        self._mended: Error | None = None  # by an offer, though the worker has yet to say so
        self._is_loading = False
        self._pause = timer(self, self._apply, _PAUSE_MILLISECONDS)
        self.editor.document().contentsChange.connect(self._note_typing)
        self.finder.replacing.connect(self._flush)
        self.tabs.currentChanged.connect(self._refresh)
        document.flushing.connect(self._flush)
        document.opened.connect(self._reinitialize)
        document.entered.connect(self._reinitialize)
        document.selected.connect(self._follow_selection)
        document.subscribe(self._refresh, when=lambda change: not change.is_only("position", "values", "keys"))
        session.updated.connect(self._show_result)
        for signal in (session.previewed, document.selected, self._generated.changed):
            signal.connect(self._follow_read_only)
        session.previewed.connect(self._advice)  # a node can go on failing in the same way after an edit
        document.changed.connect(self._stop_waiting)
        for signal in (document.selected, self.typed):
            signal.connect(self._stop_waiting)
        self._refresh()

    @property
    def is_pending(self) -> bool:
        """Whether there is typing that the document does not have yet."""
        return self._pause.isActive()

    def with_typing(self) -> Graph:
        """The whole graph, as it will be once what was typed is applied."""
        root, owner = self.document.root, self._owner
        is_typed = self.is_pending and owner is not None
        return self.follower.with_code(root, owner or SHARED, self.editor.code()) if is_typed else root

    def fix(self) -> None:
        """Accepts the first offer. What the worker has yet to work out, such as a rewrite, follows when it has."""
        self._flush()
        self._accept(next(iter(self._offers(self._missing())), None))

    def create_missing(self) -> None:
        """Creates the missing attributes, even those that look misspelt."""
        self._flush()
        self._accept(next((offer for offer in self._offers(self._missing()) if offer.verb == "Create"), None))

    def _accept(self, offer: offers.Offer | None) -> None:
        if offer:
            self._mended = self._error() if offer.verb == "Rewrite" or self.message.isHidden() else None
            offer.accept()
        self._awaits_advice = not offer or offer.verb == "Create"

    def _take_advice(self) -> None:
        self._show_result()
        if self._awaits_advice and self.session.evaluated.graph is self.document.root:
            self._awaits_advice = False
            if (found := self._offers(self._missing())) and found[0].verb in ("Create", "Rewrite"):
                self._accept(found[0])  # a correction or a removal must be seen first

    def _stop_waiting(self) -> None:
        self._awaits_advice = False

    def start_from(self, starter: starters.Starter) -> None:
        self.document.flush()
        if name := self._name:
            self.document.edit("Template", lambda graph: starters.apply(graph, name, starter, self.document.library))
            self.editor.setFocus()

    def open_externally(self) -> None:
        self._flush()
        if not self.document.trusted:
            self.document.refused.emit("this graph is not trusted yet, so it starts no other program")
        elif file := self._file:
            self.external.open_file(self.document.graph.locate(file))
        elif not self.editor.isReadOnly():
            self.external.open_embedded(self._owner or SHARED)

    def go_to(self, error: Error) -> None:
        """Put the cursor at an error of the selected node, if that is in code that can be shown."""
        self._follow_selection()
        is_own = not error.origin and self._name == self.document.node
        if error.line and (is_own or error.origin == GRAPH_CODE):
            self.tabs.setCurrentIndex(_NODE_TAB if is_own else _SHARED_TAB)
            if dock := self.parentWidget():
                dock.show()
                dock.raise_()
            self.editor.go_to(error)
            self.editor.setFocus()

    # What is shown

    @property
    def _name(self) -> str | None:
        """The shown node's name, if it is still in the open group. Other panels may handle a change first."""
        return self._last_name if _is_shown(self.document.graph.nodes.get(self._last_name, Node())) else None

    @property
    def _node(self) -> Node:
        """The node whose code is shown, or an empty one."""
        name = self._name
        return self.document.graph.nodes[name] if name and self.tabs.currentIndex() == _NODE_TAB else Node()

    @property
    def _spec(self) -> NodeSpec:
        """That of the node whose code is shown, or an empty one."""
        return self.document.wiring.specs[self._last_name] if self._node else CORE["kernel"]

    @property
    def _file(self) -> str | None:
        return None if "code" in (node := self._node) else node.code_file

    @property
    def _owner(self) -> str | None:
        """The identity of the node that embeds the shown text, or SHARED for the graph's code."""
        tab, kernel = self._showing or (_NODE_TAB, None)
        return {_NODE_TAB: kernel, _SHARED_TAB: SHARED}.get(tab)

    @property
    def _path(self) -> str | None:
        """The path of the node that the tab shows. Any node can have generated code."""
        name = (self.tabs.currentIndex() == _GENERATED_TAB and self.document.node) or self._name
        return self.document.path(name) if name else None

    @property
    def _origin(self) -> str | None:
        """The `origin` of those errors whose line numbers refer to the shown text."""
        return {_NODE_TAB: None, _SHARED_TAB: GRAPH_CODE}.get(self.tabs.currentIndex(), "elsewhere")

    @property
    def _shared_code(self) -> str:
        return "" if self.tabs.currentIndex() == _SHARED_TAB else self.document.graph.setting("code")

    def _ports(self, position: int) -> dict[str, PortSpec]:
        spec, found = self._spec, dict[str, PortSpec]()
        if spec.signature:  # a helper's parameters may have the same names as the kernel's
            functions = re.findall(r"^def (\w+)", text.bare(self.editor.code())[:position], re.MULTILINE)
            for name, port in spec.inputs.items() if functions[-1:] == [spec.signature.kernel] else ():
                found |= {name: port} | {f"{name}.{key}": item for key, item in (port.attributes or {}).items()}
            return found
        for side, ports in zip(attributes.SIDES, (spec.inputs, spec.outputs), strict=True):
            for owner in attributes.code_names(self.editor.code(), side):
                for name, port in ports.items():
                    found[f"{owner}.{name}"] = port
                    if port.type == BUNDLE:
                        listed = (spec.inputs.get(name, port).attributes or {}) | (port.attributes or {})
                        usual = {key: PortSpec(kind, "If the geometry has it.") for key, kind in GEOMETRY.items()}
                        found |= {f"{owner}.{name}.{key}": item for key, item in (listed | usual | listed).items()}
        return found

    def _error(self) -> Error | None:
        shared, path = self.tabs.currentIndex() == _SHARED_TAB, self._path
        paths = failures(self.session, self.document.group) if shared else [path] if path else []
        errors = (status.error for status in map(self.session.status, paths) if status and status.error)
        unread = self._spec.signature and self._spec.signature.error  # which is known before anything runs
        return unread or next((error for error in errors if not shared or error.origin == GRAPH_CODE), None)

    def _missing(self) -> list[missing.Missing]:
        if not self._node.kind.has_code or self.document.read_only:
            return []
        if self._spec.signature:
            return [] if self._file else missing.find_parameters(self._spec, self.editor.code(), self._shared_code)
        return missing.find(self._node, self.editor.code(), self._shared_code, self._advice().bundles)

    def _advice(self) -> Advice:
        node = self.document.graph.nodes.get(self._name or "", Node())
        is_wanted = node.kind is Kind.KERNEL and self._owner is not None and not self.document.read_only
        return queries.advice(self._adviser, self._path) if is_wanted and self._path else Advice()

    def _offers(self, wanted: list[missing.Missing]) -> list[offers.Offer]:
        document, name, code, advice = self.document, self._name, self.editor.code(), self._advice()
        if not (name and self._kernel) or document.read_only:
            return []
        texts = Texts(normalised(document.graph.nodes[name].code), normalised(document.graph.setting("code")))
        rewritten = advice.rewritten if advice.written == texts else None
        found = [
            None if self._file else offers.correction(self.follower, self._kernel, code, wanted),
            offers.creation(document, name, code, wanted),
            offers.rewriting(self.follower, self._kernel, texts, rewritten or texts),
            offers.removal(document, name) if self._node else None,
        ]
        return [offer for offer in found if offer]

    # From the text to the document

    def _note_typing(self) -> None:
        if not self._is_loading:
            self._pause.start()
            self._marked = None
            self.typed.emit()

    def _flush(self) -> None:
        if self.is_pending:
            self._pause.stop()
            self._apply()

    def _apply(self) -> None:
        code, owner = self.editor.code(), self._owner
        if owner is not None:
            self.document.edit("Typing", lambda root: self.follower.with_code(root, owner, code), group="")

    # From the document to the text

    def _reinitialize(self) -> None:
        self._pause.stop()
        self._kernel = self._showing = None
        self._last_name = ""
        self.tabs.setCurrentIndex(_NODE_TAB)

    def _follow_selection(self) -> None:
        name = self.document.node
        if name and _is_shown(self.document.graph.nodes[name]):
            before, self._kernel = self._kernel, self.document.root.identity(self.document.path(name))
            if self.tabs.currentIndex() == _SHARED_TAB:
                self.tabs.setCurrentIndex(_NODE_TAB)
            self._refresh()
            if before != self._kernel and self.editor.error_line and (error := self._error()):
                self.editor.go_to(error)

    def _refresh(self) -> None:
        document, tab = self.document, self.tabs.currentIndex()
        kernels = [name for name, node in document.graph.nodes.items() if _is_shown(node)]
        name = (document.root.name_of(self._kernel) or "").rpartition(".")[2]
        name = self._last_name = name if name in kernels else next(reversed(kernels), "")
        self._kernel = document.root.identity(document.path(name)) if name else None
        self.tabs.setTabText(_NODE_TAB, name or "Kernel")
        if self._showing != (tab, self._kernel):
            self._flush()
        if self.is_pending:
            return
        node, file = self._node, self._file
        is_embedded = tab == _SHARED_TAB or (node.kind.has_code and file is None)
        self.editor.setReadOnly(bool(document.read_only) or not is_embedded)
        self.editor.setPlaceholderText(_PLACEHOLDERS.get(tab, ""))
        self.templates.setVisible(node.kind is Kind.KERNEL and not document.read_only)
        self.elsewhere.setVisible(file is not None or not self.editor.isReadOnly())
        show_text(
            self.banner, "" if file is None else f"This is {file}. Edit it in another program; it runs when saved."
        )
        if file is None and tab != _GENERATED_TAB:
            self._load(document.graph.setting("code") if tab == _SHARED_TAB else node.code)
        self._show_result()

    def _load(self, code: str) -> None:
        tab, code = self.tabs.currentIndex(), normalised(code)
        showing = tab, self._path if tab == _GENERATED_TAB else self._kernel
        self._is_loading = True
        if showing != self._showing:
            self.assistant.dismiss()
            self._places[self._showing] = self.editor.place
            self.editor.start_with(code, self._places.get(showing) or self._place_of_kernel(code))
            self._marked = None
        elif code != self.editor.code():
            self.assistant.dismiss()
            if tab == _GENERATED_TAB:
                self.editor.start_with(code, self.editor.place)
            else:
                self.editor.change_to(code)
        self._showing, self._is_loading = showing, False

    def _place_of_kernel(self, code: str) -> tuple[int, int]:
        """Where to start in a script that may hold much else."""
        kernel = self._spec.signature.kernel if self._spec.signature else ""
        found = re.search(rf"^(@.*\n)*def {kernel}\(", code, re.MULTILINE)
        above = code[: found.start()] if found else ""
        return text.length(above), above.count("\n")

    def _follow_read_only(self) -> None:
        """Reloads a code file or generated code, which can change with no edit to the node."""
        if not self.banner.isHidden() or self.tabs.currentIndex() == _GENERATED_TAB:
            self._show_result()

    def _show_result(self) -> None:
        if self.is_pending:  # typing moves the lines, and the marks with them
            return
        if self.tabs.currentIndex() == _GENERATED_TAB:
            self._load(queries.generated_code(self._generated, path) if (path := self._path) else "")
        elif (file := self._file) is not None:
            try:
                self._load(read_text(self.document.graph.locate(file)))
            except Error:
                self._load("")
        error, node = self._error(), self._node
        ports = node.inputs, node.outputs, self._spec.signature, [*node.links, *node.input_values]
        marked = error and (str(error), error.columns), self.editor.code(), ports, self._advice()
        hints = self._hints()
        if (marked, hints) != self._marked:
            self._marked = marked, hints
            self._mark(error)
            self.editor.mark_hints([hint for hint in hints if hint.origin == self._origin])
            lines = [f"{hint.place}: {hint.message}" for hint in hints]
            total = [f"{len(lines)} in all"] * (len(lines) > _MOST_HINTS)
            show_text(self.hints, "\n".join(lines[:_MOST_HINTS] + total))

    def _hints(self) -> list[Error]:
        """Returns the hints, without those whose lines have changed since the worker saw them."""
        name, code = self._name, self.editor.code()
        node = self.document.graph.nodes[name] if name else Node()
        if node.kind is not Kind.KERNEL or self.tabs.currentIndex() == _GENERATED_TAB or not self._path:
            return []
        definition = code, self._shared_code, node.code, node.inputs, node.outputs
        hints, lines = queries.hints(self._hint_finder, self._path, definition), code.split("\n")
        return [h for h in hints if h.origin != self._origin or [h.source] == lines[(h.line or 1) - 1 : h.line]]

    def _mark(self, error: Error | None) -> None:
        found = self._offers(wanted := self._missing())
        names = [f"'{item.key}'" for item in wanted if not (self._file and item.meant)]  # a file cannot be corrected
        if error and (error is self._mended or any(name in error.message for name in names)):
            error = None  # the offer says it better
        elif isinstance(error, UnsetError):
            error = None  # the code is not at fault, and the node says what it needs
        self.editor.mark_error(error if error and error.origin == self._origin else None)
        show_text(self.message, ": ".join(filter(None, [error.place, error.message[:600]])) if error else "")
        self.editor.mark_missing({use: remark for offer in found[::-1] for use, remark in offer.remarks.items()})
        self.fix_bar.setVisible(bool(found))
        if found:
            shown = found[: 2 if found[0].verb == "Correct" else 1]  # the name may be a new one after all
            self.offer.setText("\n".join(offer.text for offer in shown)[:600])
            self.fix_button.setText(f"{found[0].verb} (Alt+Enter)")
            self.create_button.setVisible(len(shown) > 1)


def _is_shown(node: Node) -> bool:
    """A node function's code is read-only, but the user must be able to read it before trusting it."""
    return node.kind.has_code or node.type == FUNCTION


def _menu_button(text: str, tip: str) -> QToolButton:
    button = QToolButton(text=text, toolTip=tip, popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
    button.setProperty("role", "menu")
    button.setMenu(QMenu(button, toolTipsVisible=True))
    return button
