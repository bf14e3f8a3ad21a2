"""The main window: it holds the panels, and says what needs the user's attention."""

from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QMessageBox, QSizePolicy, QToolBar, QToolTip, QWidget

from kernelgraph.editor.breadcrumb import Breadcrumb
from kernelgraph.editor.canvas import commands as canvas_commands
from kernelgraph.editor.canvas.canvas import Canvas
from kernelgraph.editor.code import commands as code_commands
from kernelgraph.editor.code.console import Console
from kernelgraph.editor.code.panel import CodePanel
from kernelgraph.editor.code.problems import Problems
from kernelgraph.editor.commands import actions
from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.commands.menus import Commands
from kernelgraph.editor.commands.palette import Palette
from kernelgraph.editor.commands.shortcuts import Sheet
from kernelgraph.editor.docks import Docks
from kernelgraph.editor.document import Change, Document
from kernelgraph.editor.export import commands as export_commands
from kernelgraph.editor.export.drops import Drops
from kernelgraph.editor.files import commands as files_commands
from kernelgraph.editor.files import storage
from kernelgraph.editor.files.autosave import Autosave, Offer
from kernelgraph.editor.files.files import Files
from kernelgraph.editor.fit import commands as fit_commands
from kernelgraph.editor.fit.panel import FitPanel
from kernelgraph.editor.inspector.panel import Inspector
from kernelgraph.editor.key_bar import KeyBar
from kernelgraph.editor.session import commands as session_commands
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import failures, state_of
from kernelgraph.editor.sweep import commands as sweep_commands
from kernelgraph.editor.timeline import commands as timeline_commands
from kernelgraph.editor.timeline.bar import Timeline
from kernelgraph.editor.timeline.keyframes import Keyframes
from kernelgraph.editor.viewer import commands as viewer_commands
from kernelgraph.editor.viewer.panel import Viewer
from kernelgraph.editor.welcome import Welcome
from kernelgraph.editor.widgets import Bar, box, label, listed, show_text, timer, tooltip
from kernelgraph.model.editing import inside

_NOTICE_MILLISECONDS = 8000
_PLAYING_MILLISECONDS = 250  # between refreshes
_LONGEST_TITLE = 200
_USUAL_SIZE = QSize(1600, 960)
_UNTRUSTED = "{} Nothing runs until you trust it, and then it can do all that you can."


class Window(QMainWindow):
    windows: ClassVar[list["Window"]] = []  # keeps the open ones alive

    def __init__(self, remember: bool = True) -> None:
        """With `remember`, the layout is the one last used, and it and any unsaved work are kept on disk."""
        super().__init__()
        self.windows.append(self)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.remember = remember
        self.document = document = Document()
        document.setParent(self)  # so that its timers end with the window, and not in Python's collector, on any thread
        self.session = session = Session(document)
        self.files = Files(self, document, session)
        self.canvas = Canvas(document, session)
        self.code = CodePanel(document, session)
        self.viewer = Viewer(document, session)
        self.problems, self.console = Problems(document, session, self.code), Console(document, session)
        self.fit = FitPanel(document, session)
        self.files.before_closing.append(self.fit.trial.keep)  # so that the user is asked whether to save them
        self.docks, self.keyframes = Docks(self), Keyframes(session)
        panels: dict[str, QWidget] = {"canvas": self.canvas, "code": self.code, "viewer": self.viewer}
        self.commands: Commands = Commands(self, document, self._command_tables(), panels)
        files_commands.insert_submenus(self.commands.menus["&File"], self.commands["import"], self.files)
        self.inspector = Inspector(document, session, self.commands)
        self.timeline: Timeline = Timeline(self.keyframes, self.commands)
        self.autosave: Autosave = Autosave(self.files, self.code, self.inspector, remember)
        self.welcome: Welcome | None = None
        self._build_centre()
        for title, panel in (("Inspector", self.inspector), ("Code", self.code), ("Viewer", self.viewer)):
            self.docks.add(title, panel)
        self.docks.add("Problems", self.problems, behind="Inspector")
        self.docks.add("Console", self.console, behind="Inspector")
        self.docks.add("Fit", self.fit, behind="Inspector", is_tall=True)
        self._build_toolbars()
        self._restore_layout()

        self._was_playing = False
        self._refresher = timer(self, self._refresh)
        session.updated.connect(self._refresh_soon)
        for signal in (document.changed, document.selected, self.code.typed, self.code.tabs.currentChanged):
            signal.connect(self._refresh)
        document.changed.connect(self._dismiss_welcome_on_edit)
        document.selected.connect(self._close_welcome)
        self.files.watch.changed.connect(self._report_disk)
        for warning in (document.refused, session.warned, self.autosave.failed):
            warning.connect(self._notify)
        session.wrote.connect(self._report_written)
        Drops(self, self.canvas.viewport(), self.files.open)
        self.canvas.setFocus()
        self._refresh()

    def new_window(self) -> "Window":
        window = Window(self.remember)
        window.move(self.x() + 40, self.y() + 40)
        window.show()
        return window

    def show_welcome(self) -> None:
        self._close_welcome()
        self.welcome = Welcome(self.files, self._close_welcome)
        dock = self.docks.open_in_front("Welcome", self.welcome, "Code")
        dock.setFeatures(dock.DockWidgetFeature.NoDockWidgetFeatures)

    def show_palette(self) -> None:
        Palette(self, self.commands, self.files).show()

    def show_shortcuts(self) -> None:
        (self.findChild(Sheet) or Sheet(self, self.commands.table)).show()

    def about(self) -> None:
        text = f"Kernelgraph {version('kernelgraph')}, a node editor for NVIDIA Warp kernels."
        QMessageBox.about(
            self, "Kernelgraph", f"{text}\n\nWarp {version('warp-lang')} on {', '.join(self.session.devices)}"
        )

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.files.may_drop():
            event.ignore()
            return
        self.docks.restore()
        self._close_welcome()
        if self.remember:
            settings = storage.settings()
            settings.setValue("geometry", self.saveGeometry())
            settings.setValue("layout", self.saveState(len(self.docks)))
        for dialog in self.findChildren(QDialog):  # which ends any work of theirs
            dialog.close()
        self.offer.withdraw()
        self.files.watch.timer.stop()
        self.files.approval.release()
        self.autosave.close()
        self.session.close()
        self.windows.remove(self)

    def _command_tables(self) -> list[Menus]:
        """Rows for the same menu appear in this order, with a separator between tables."""
        own: Menus = {
            "&File": [
                Command("close", "&Close Window", "Ctrl+W", self.close),
                Command("quit", "&Quit", "Ctrl+Q", QApplication.closeAllWindows),
            ],
            "&Help": [
                Command("palette", "&Command Palette…", "Ctrl+P Ctrl+Shift+P", self.show_palette, icon="search"),
                Command("shortcuts", "&Keyboard Shortcuts", "F1", self.show_shortcuts),
                Command("welcome", "&Welcome", "Ctrl+Shift+H", self.show_welcome),
                None,
                Command("about", "&About Kernelgraph", "", self.about),
            ],
        }
        return [
            files_commands.menus(self.files, self.new_window),
            export_commands.menus(self, self.viewer),
            actions.history_menus(self.session, self.code),
            canvas_commands.menus(self.canvas, self.files.choose_group),
            code_commands.menus(self.code),
            session_commands.menus(self.session),
            timeline_commands.menus(self.keyframes, self.docks),
            fit_commands.menus(self.fit, self.docks),
            sweep_commands.menus(self, self.session, lambda id: self.commands[id]),
            viewer_commands.menus(self.viewer, self.docks),
            actions.panel_menus(self.docks, self._focus_canvas, lambda: self.timeline.ruler.setFocus()),
            own,
        ]

    def _focus_canvas(self) -> None:
        self.docks.restore()
        self.canvas.setFocus()

    def _build_centre(self) -> None:
        self.offer = Offer(self.autosave, lambda: self.new_window().autosave)
        self.trust_bar, self.disk_bar, self.pack_bar = Bar(), Bar(), Bar()
        self.trust_button = self.trust_bar.add_button("Trust and Run", self.document.approve)
        self.reload_button = self.disk_bar.add_button("Reload", self.files.reload)
        self.disk_bar.add_dismiss("Keep what is open here", self._keep_open_graph)
        self.pack_bar.add_dismiss("Dismiss", self._dismiss_warnings)
        self.breadcrumb = Breadcrumb(self.document, self.commands["leave"], self.commands["embed"])
        self.key_bar = KeyBar(self.document)
        top = box(self.offer, self.trust_bar, self.disk_bar, self.pack_bar, self.key_bar, self.fit.bar, spacing=0)
        self.setCentralWidget(box(top, self.breadcrumb, self.canvas, spacing=0, grow=self.canvas))
        self.notice = label(role="warning", wrap=True)
        self.notice.hide()
        box(None, self.notice, margin=8, into=self.canvas)  # over the canvas, so that nothing jumps
        self._notice_timer = timer(self, self.notice.hide, _NOTICE_MILLISECONDS)
        self.commands.fill(self.canvas.menu, canvas_commands.CANVAS_MENU)
        self.canvas.menu.insertMenu(self.canvas.menu.actions()[1], self.canvas.library_menu)
        self.commands.fill(self.canvas.node_menu, canvas_commands.NODE_MENU)

    def _build_toolbars(self) -> None:
        toolbar = self._toolbar("Toolbar", Qt.ToolBarArea.TopToolBarArea)
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.commands.fill(toolbar, actions.TOOLBAR)
        for id, text in actions.SHORT_TITLES.items():
            self.commands[id].setIconText(text)
        self.health = label(role="dim")
        self.health.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.health.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.health.setMinimumWidth(1)  # or a long message would be left out altogether
        toolbar.addWidget(self.health)
        self._toolbar("Timeline", Qt.ToolBarArea.BottomToolBarArea).addWidget(self.timeline)

    def _toolbar(self, name: str, area: Qt.ToolBarArea) -> QToolBar:
        toolbar = QToolBar(self, objectName=name, movable=False, iconSize=QSize(16, 16))
        toolbar.toggleViewAction().setVisible(False)
        self.addToolBar(area, toolbar)
        return toolbar

    def _restore_layout(self) -> None:
        screen, settings = self.screen().availableSize(), storage.settings()
        self.resize(screen.boundedTo(_USUAL_SIZE.expandedTo(screen * 0.83)) if self.remember else _USUAL_SIZE)
        if self.remember and isinstance(geometry := settings.value("geometry"), QByteArray):
            self.restoreGeometry(geometry)
        elif self.remember and self.height() == screen.height():  # there is no room for its frame as well
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self.docks.reset()
        if self.remember and isinstance(layout := settings.value("layout"), QByteArray):
            self.restoreState(layout, len(self.docks))  # one saved with other docks is passed over

    def _dismiss_welcome_on_edit(self, change: Change) -> None:
        """Closes the welcome on an edit or another file. It stays while the user browses examples."""
        if change.graph and not self.files.is_example:
            self._close_welcome()

    def _close_welcome(self) -> None:
        if self.welcome and (dock := self.welcome.parentWidget()):
            self.welcome = None
            if dock.isAncestorOf(self.focusWidget() or self):
                self.canvas.setFocus()
            self.docks.dismiss(dock)

    def _notify(self, text: str, role: str = "warning") -> None:
        self.notice.setProperty("role", role)
        self.notice.style().polish(self.notice)
        show_text(self.notice, _sentence(text))
        self._notice_timer.start()
        if self.docks.layout_to_restore:  # a viewer has the whole window, so the canvas is hidden
            QToolTip.showText(self.mapToGlobal(self.rect().center()), tooltip(self.notice.text()), self)

    def _report_written(self, files: list[Path]) -> None:
        lines = [f"Wrote {listed([str(file) for file in files])}"] if files else []
        writers = inside.writers(self.document.root_wiring)  # one that waits for Run was edited after it wrote
        states = {path: state_of(path, self.session) for path in writers if not self.session.is_outdated(path)}
        lines += [f"'{path}' wrote nothing: {state.text}" for path, state in states.items() if not state.is_current]
        is_news = len(lines) == bool(files)
        self._notify("\n".join(lines) or "Ran the writers", "news" if is_news else "warning")

    def _report_disk(self) -> None:
        watch, name = self.files.watch, self.files.name
        gone = f"{name} has been moved or deleted. Save writes it again." if watch.is_gone else ""
        self.disk_bar.say(f"{name} has changed on disk." if watch.differs else gone)
        self.reload_button.setVisible(watch.differs)
        self._refresh_soon()

    def _keep_open_graph(self) -> None:
        self.disk_bar.hide()
        self.files.keep()

    def _dismiss_warnings(self) -> None:
        self.session.start_up_warnings.clear()
        self._refresh()

    def _refresh_soon(self) -> None:
        """Merges a burst of updates into one refresh, and refreshes less often during playback."""
        if not (self.session.playing and self._was_playing):
            self._refresher.start(0)
        elif not self._refresher.isActive():
            self._refresher.start(_PLAYING_MILLISECONDS)

    def _refresh(self) -> None:
        document, session = self.document, self.session
        self._refresher.stop()
        self._was_playing = session.playing
        name = " ".join(self.files.name[:_LONGEST_TITLE].split()).replace("[*]", "[*][*]")  # Qt's place for the star
        self.setWindowTitle(f"{name}[*] - Kernelgraph")
        if self.isWindowModified() != self.autosave.is_unsaved:  # which is a round trip to the window system
            self.setWindowModified(self.autosave.is_unsaved)
        objection = document.objection or "You have not approved this graph."
        self.trust_bar.say("" if document.trusted else _UNTRUSTED.format(objection))
        self.pack_bar.say("\n".join(map(_sentence, session.start_up_warnings)))
        self.canvas.library_menu.setEnabled(not document.read_only)
        self.commands.refresh()
        if running := document.root.name_of(session.running):
            self.health.setText(f"Compiling or running {running}… Stop ends it.")
        elif self.commands["error"].isEnabled():
            self.health.setText(f"Failed: {listed(failures(session))}. F8 goes there.")
        else:
            self.health.setText(f"Devices: {', '.join(session.devices)}" if session.is_ready else "Starting Warp…")


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text
