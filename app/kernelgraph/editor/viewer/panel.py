"""A viewer: the selected or the pinned node's output, in the view that suits its type."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QMenu, QSizePolicy, QStackedWidget, QWidget

from kernelgraph.editor.document import Change, Document
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import state_of
from kernelgraph.editor.viewer.captions import Elided, Overlay
from kernelgraph.editor.viewer.comparison import Comparison, Layer
from kernelgraph.editor.viewer.curve import CurveView
from kernelgraph.editor.viewer.display import Display, Navigable
from kernelgraph.editor.viewer.handles import Handles
from kernelgraph.editor.viewer.image import ImageView
from kernelgraph.editor.viewer.levels import Levels, Menu, Slices
from kernelgraph.editor.viewer.look_through import cameras
from kernelgraph.editor.viewer.scene import SceneView
from kernelgraph.editor.viewer.shared import Shared
from kernelgraph.editor.viewer.sheet import SheetView
from kernelgraph.editor.viewer.wipe import Wipe
from kernelgraph.editor.widgets import box, label, show_text, tool_button, tooltip
from kernelgraph.model import fitting
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import NodeSpec
from kernelgraph.worker.protocol.views import MOST_COPIED, NO_GRADIENT, Preview, View

# A choice takes back those that were made for what it replaces.
_DEPENDENTS = {
    "port": ("kind", "attribute", "channel", "levels"),
    "gradient": ("channel", "levels"),
    "attribute": ("channel", "levels"),
    "channel": ("levels",),
}
_COPY, _READOUT = "copy", "readout"
_POINTER_HINT = "Drag to point; Alt+drag to navigate"


class Viewer(QWidget):
    """Requests previews only while it is visible. Its pixel readout and its copy are separate views."""

    def __init__(self, document: Document, session: Session, shared: Shared | None = None) -> None:
        super().__init__()
        self.document, self.session = document, session
        self.shared = shared or Shared(self)
        self.handles, self.comparison = Handles(session), Comparison(session)
        self.node: str | None = None  # an identity
        self.shown: Preview | None = None
        self._options: dict[str | None, dict[str, Any]] = {}  # what was chosen for each node
        self._subject: tuple[object, ...] = ()  # of what is shown
        self._build()

        for menu, option in ((self.ports, "port"), (self.kinds, "kind"), (self.attributes, "attribute")):
            menu.textActivated.connect(lambda text, option=option: self._adjust({option: text}))
        for bar in (self.levels, self.slices):
            bar.adjusted.connect(self._adjust)
        for display in self._displays:
            display.changed.connect(self._ask)
            display.hovered.connect(self.readout.say)
            display.zoomed.connect(lambda: self.shared.lead(self.display))
        self.shared.zoomed.connect(self._follow_zoom)
        self.shared.handles_toggled.connect(self._refresh_handles)
        self.image.probed.connect(self._ask)
        self.pin.toggled.connect(self._follow)
        self.gradient.clicked.connect(lambda: self._adjust({"gradient": self.gradient.isChecked()}))
        self.show_levels.toggled.connect(self._show_bars)
        document.opened.connect(self._reinitialize)
        document.changed.connect(self._on_change)
        document.selected.connect(self._follow)
        session.updated.connect(self._refresh)
        session.previewed.connect(self._refresh)
        self._follow()

    def _build(self) -> None:
        self.title = label(role="title", indent=5, minimumWidth=40)
        self.ports, self.kinds, self.attributes = Menu("Output"), Menu("Show it as"), Menu("Attribute")
        self.show_levels = tool_button("levels", "Channels, colour map and levels")
        self.pin = tool_button("pin", "Keep viewing this node when another is selected")
        self.gradient = tool_button("gradient", "Show the gradient of the loss with respect to it")
        self.more, menu = tool_button("more", "Ghosts, wipe, handles and more", lambda: None), QMenu(self)
        self.more.setProperty("role", "menu")
        self.more.setPopupMode(self.more.ToolButtonPopupMode.InstantPopup)
        self.more.setMenu(menu)
        menu.aboutToShow.connect(lambda: self._fill(menu))
        buttons = (
            self.gradient,
            self.show_levels,
            tool_button("frame", "Show all of it", self.frame_all),
            self.pin,
            self.more,
        )
        header = box(self.title, self.ports, None, self.kinds, self.attributes, *buttons, across=True, margin=3)

        self.image, self.scene = ImageView(self.session), SceneView(self.session)
        for display in (self.image, self.scene):
            display.tools = [self.handles, Wipe(display)]
        self.curve, self.sheet = CurveView(), SheetView()
        self._displays: tuple[Display, ...] = self.image, self.scene, self.curve, self.sheet
        self.blank = label(role="dim", wrap=True, alignment=Qt.AlignmentFlag.AlignCenter, margin=20)
        self.stack = QStackedWidget()
        for view in (self.blank, *self._displays):
            self.stack.addWidget(view)
        self.stack.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

        self.stale, self.levels, self.slices = label(role="warning", wrap=True), Levels(), Slices()
        self.summary, self.non_finite = Elided(), label(role="alarm")
        footer = box(self.summary, self.non_finite, across=True, margin=4, grow=self.summary)
        box(header, self.stale, self.stack, self.slices, self.levels, footer, spacing=0, grow=self.stack, into=self)
        for part in (header, self.levels):  # they give way, rather than widen the dock when a menu appears
            part.setMinimumWidth(160)
        self.readout, self.legend = Overlay(self, at_top=False), Overlay(self.stack, at_top=True)
        self._show_bars()

    @property
    def busy(self) -> bool:
        """Whether a scene is still being drawn, which `Session.busy` does not cover."""
        return self.scene.is_drawing

    @property
    def display(self) -> Display | None:
        return self._display_for(self.shown) if self.shown else None

    def compare(self, node: str | None, is_ghost: bool) -> None:
        """Makes a node a ghost or side B of the wipe, with the output last chosen for it. If it is one, it stops."""
        if node:
            self.comparison.toggle(Layer(node, self._options.get(node, {}).get("port"), is_ghost))
            self._ask()
            self._refresh()

    def view_selected(self) -> None:
        """Pin the selected node, whatever it holds. If it is pinned already, let it go."""
        if self.document.node:
            identity = self.document.root.identity(self.document.path(self.document.node))
            is_pinned, self.node = self.pin.isChecked() and self.node == identity, identity
            self.pin.setChecked(not is_pinned)
            self._follow()

    def toggle_camera(self, node: str | None = None) -> None:
        """Looks through a camera, by default the selected one or the first. If it does so already, it stops."""
        document, found, now = self.document, cameras(self.document), self.scene.through
        selected = document.node and document.root.identity(document.path(document.node))
        node = node or (selected if selected in found else now.node if now.path else next(iter(found), None))
        if not node:
            self.session.warned.emit("there is no camera to look through; add a Camera node")
        self.scene.look_through(None if node == now.node else node)
        self._refresh_handles()
        self.scene.update()

    def frame_all(self) -> None:
        if self.display:
            self.display.frame_all()

    def copy(self) -> None:
        """Copies a table's selected cells, or else the picture."""
        top, left, bottom, right = region = self.sheet.selection
        if self.display is not self.sheet:
            self.handles.refresh(None)
            QApplication.clipboard().setPixmap(self.stack.currentWidget().grab())
            self._refresh_handles()
        elif (text := self.sheet.selected_text()) is not None:
            QApplication.clipboard().setText(text)
        elif (bottom - top) * (right - left) > MOST_COPIED:
            self.session.warned.emit(f"select at most {MOST_COPIED:,} cells to copy, or link a node that writes a file")
        elif view := self.session.view(self):
            self.session.look_at((self, _COPY), replace(view, region=region, as_text=True))

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide, QEvent.Type.DevicePixelRatioChange):
            self._ask()
            self._refresh_handles()
        return super().event(event)

    def _display_for(self, shown: Preview) -> Display:
        return self.image if shown.plane else self.scene if shown.bounds else self.sheet if shown.sheet else self.curve

    def _fill(self, menu: QMenu) -> None:
        self.setFocus()  # the commands act on the viewer that has it
        for submenu in menu.findChildren(QMenu):
            submenu.deleteLater()
        menu.clear()
        document = self.document
        paths = [document.path(name) for name, spec in document.wiring.specs.items() if _has_arrays(spec)]
        for title, is_ghost in (("Ghosts", True), ("Wipe Against", False)):
            submenu, chosen = menu.addMenu(title), self.comparison.nodes(is_ghost)
            for node in dict.fromkeys([*map(document.root.identity, paths), *chosen]):
                action = submenu.addAction(document.root.name_of(node) or "")
                action.triggered.connect(lambda *_, node=node, is_ghost=is_ghost: self.compare(node, is_ghost))
                action.setCheckable(True)
                action.setChecked(node in chosen)
        if found := cameras(document):
            submenu = menu.addMenu("Look Through")
            for node in found:
                action = submenu.addAction(document.root.name_of(node) or "")
                action.triggered.connect(lambda *_, node=node: self.toggle_camera(node))
                action.setCheckable(True)
                action.setChecked(node == self.scene.through.node)
        menu.addSeparator()
        menu.addActions(self.actions())

    def _follow_zoom(self) -> None:
        self.shared.follow(self.display)

    def _refresh_handles(self) -> None:
        display = self.display
        self.scene.follow_camera()
        is_inside = self.document.node and self.document.path(self.document.node) == self.scene.through.path
        is_wanted = self.isVisible() and self.shared.shows_handles and not is_inside
        self.handles.refresh(display if is_wanted and isinstance(display, Navigable) else None)

    def _reinitialize(self) -> None:
        self.node, self._subject, self._options = None, (), {}
        self.comparison.layers = []
        self.shared.forget()
        self.scene.forget()
        self.pin.setChecked(False)

    def _on_change(self, change: Change) -> None:
        if change.is_only("position", "values", "keys", "code"):
            self._refresh_handles()
        else:
            self._follow()

    def _follow(self) -> None:
        """Follows the selection, except to a node with only single values, whose sliders are about to be used."""
        document, root = self.document, self.document.root
        path = root.name_of(self.node)
        path = path if document.spec(path) else None
        if document.node and not (path and self.pin.isChecked()):
            spec = document.wiring.specs[document.node]
            if (_has_arrays(spec) and not _is_setting(spec)) or spec.writes or (spec.outputs and not path):
                path = document.path(document.node)
        roots = (name for name in document.root_wiring.roots if not root.nodes[name].kind.is_annotation)
        path = path or next(roots, None)
        self.node = root.identity(path) if path else None
        self._ask()
        self._refresh()

    def _adjust(self, changes: Any) -> None:
        options = self._options.setdefault(self.node, {})
        for name in changes:
            for dependent in _DEPENDENTS.get(name, ()):
                options.pop(dependent, None)
        options |= changes
        self._ask()

    def _ask(self) -> None:
        view = None
        if self.node and self.isVisible():
            size = self.stack.size() * self.devicePixelRatioF()
            needs = self.display.needs() if self.display and self._subject[:1] == (self.node,) else {}
            options = self.scene.needs() | needs | self._options.get(self.node, {})
            options["with_depths"] = options.get("ray_cast", False) and bool(self.comparison.nodes(is_ghost=True))
            view = View(self.node, size=(max(size.width(), 1), max(size.height(), 1)), **options)
        else:
            self.session.look_at((self, _COPY), None)
        self.session.look_at(self, view)
        sides, readout = [view, self.comparison.ask(view, self.shown, self.display)], None
        if self.display is self.image and self.image.pixel and (side := sides[self.image.pixel[0]]):
            readout = replace(side, as_text=True, region=self.image.pixel[1])
        if not readout and self.session.view((self, _READOUT)) and not self.handles.is_hovered:
            self.readout.say("")
        self.session.look_at((self, _READOUT), readout)

    def _refresh(self) -> None:
        self._refresh_picture()
        self._summarise()
        self._refresh_handles()

    def _refresh_picture(self) -> None:
        name = self.document.root.name_of(self.node)
        preview = self.session.preview(self) if name else None
        self.gradient.setChecked(self._options.get(self.node, {}).get("gradient", False))
        self.gradient.setVisible(self.gradient.isChecked() or bool(fitting.chosen_loss(self.document.root_wiring)))
        refusal = preview.text if preview and preview.kind == NO_GRADIENT else ""
        preview = None if refusal else preview
        reason = self._explain(name, preview, refusal)
        # Rather than flash a blank, the last node's picture stays for the moment that it takes to get the next one's.
        if not (preview or reason) and self._subject and self.session.busy and not self.session.is_stalled:
            return
        is_compared = self._take_layers(preview)
        if preview is not self.shown or is_compared:
            self._show(preview)
        spec = self.document.spec(name)
        self.ports.offer(tuple(spec.outputs) if spec else (), preview.port if preview else None)
        if readout := self.session.preview((self, _READOUT)):
            self.readout.say(readout.text)
        if copied := self.session.preview((self, _COPY)):
            self.session.look_at((self, _COPY), None)
            QApplication.clipboard().setText(copied.text)
        if preview and preview.kind == "history":
            self.curve.now.setValue(self.session.frame)

    def _take_layers(self, preview: Preview | None) -> bool:
        """Hands the ghosts and side B to the display. Returns whether any of them has changed."""
        if not preview:
            self.legend.say("")
            return False
        display = self._display_for(preview)
        before = list(map(id, [*display.ghosts, display.other]))
        display.ghosts, display.other, lines = self.comparison.take(display, self._display_for)
        self.legend.say("\n".join(lines))
        return before != list(map(id, [*display.ghosts, display.other]))

    def _explain(self, name: str | None, preview: Preview | None, refusal: str) -> str:
        """Say why there is nothing to see, or why what there is is out of date."""
        state = state_of(name, self.session) if name else None
        self.title.setText(f"Gradient of {name}" if name and self.gradient.isChecked() else name or "")
        if not self.document.trusted:
            reason = "The graph does not run until you trust it."
        elif not state:
            reason = "A node's output appears here."
        elif state.failed:
            reason = f"{name} failed." if preview else f"{name} failed: {state.text}"
        elif self.session.failure and not self.session.busy:
            reason = f"Nothing is running: {self.session.failure}."
        elif state.color == "faint" and state.text:
            reason = f"{name} did not run, because its group did not."
        elif name and not self.session.live and self.session.is_outdated(name):
            reason = f"{name} waits for Run."
        elif refusal:
            reason = f"There is no gradient: {refusal}"
        else:
            reason = f"{name} {state.text}." if state.color == "warning" else ""
        if not preview:
            is_empty = state and state.is_current and not self.session.busy
            self.blank.setText(reason or ("It has no output." if is_empty else "Working…"))
        show_text(self.stale, f"Stale: {reason} This is its last good result." if preview and reason else "")
        return reason

    def _show(self, preview: Preview | None) -> None:
        self.shown, had_focus = preview, self.stack.currentWidget().hasFocus()
        self.kinds.offer(preview.kinds if preview else (), preview.kind if preview else None)
        self.attributes.offer(preview.attributes if preview else (), preview.attribute if preview else None)
        show_text(self.non_finite, preview.non_finite if preview else "")
        self._show_bars()
        if preview and (display := self.display):
            subject, self._subject = self._subject, (self.node, preview.port, preview.kind, preview.is_gradient)
            display.display(preview, subject != self._subject)
            if subject != self._subject:
                self._follow_zoom()
        if self.stack.currentWidget() is not (current := self.display or self.blank):
            self.readout.say("")
            self.stack.setCurrentWidget(current)
            self.legend.raise_()
            self.setFocusProxy(current)
            if had_focus:
                current.setFocus()
        self._ask()

    def _show_bars(self) -> None:
        scale, plane = (self.shown.scale, self.shown.plane) if self.shown else (None, None)
        options = self._options.get(self.node, {})
        self.show_levels.setVisible(bool(scale))
        self.levels.setVisible(bool(scale) and self.show_levels.isChecked())
        self.slices.setVisible(bool(plane and plane.depths))
        if scale and self.show_levels.isChecked():
            self.levels.display(scale, not options.get("levels"))
        if plane and plane.depths:
            self.slices.display(plane, options.get("slices", ()))

    def _summarise(self) -> None:
        hint = _POINTER_HINT if self.session.has_pointer and isinstance(self.display, Navigable) else ""
        parts = (
            (self.shown.summary, self.shown.text, hint, "refining…" * self.session.is_refining) if self.shown else ()
        )
        self.summary.setText("    ".join(filter(None, parts)))
        self.summary.setToolTip(tooltip(self.summary.text()))  # it is cut short in a narrow dock


def _is_setting(spec: NodeSpec) -> bool:
    """A camera or a light is adjusted while something else is in view."""
    return spec.outputs.keys() in ({"camera"}, {"lights"})


def _has_arrays(spec: NodeSpec) -> bool:
    types = [port.known for port in spec.outputs.values()]
    return spec.kind is Kind.OUTPUT or any(kind.rank or kind.is_bundle or kind.name == "any" for kind in types)
