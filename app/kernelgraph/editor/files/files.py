"""New, Open, Import and Save, with the questions that keep work from being lost."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFileDialog, QMessageBox, QProgressDialog, QWidget

from kernelgraph.editor.document import Document
from kernelgraph.editor.files import importing, moving, storage
from kernelgraph.editor.files.approval import Approval
from kernelgraph.editor.files.disk_watch import DiskWatch
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import listed
from kernelgraph.model import examples
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, blank, load
from kernelgraph.model.storage.disk import refuse_stream
from kernelgraph.model.storage.picture_file import is_picture, load_any
from kernelgraph.model.wiring import Wiring

_FILTER = "Kernelgraph graphs (*.kgraph);;All files (*)"
_OPEN_FILTER = "Graphs, and pictures that carry one (*.kgraph *.png);;All files (*)"
_SCENE_FILTER = "USD scenes (*.usd *.usda *.usdc *.usdz);;All files (*)"
_MOST_WARNINGS = 12  # the rest are behind a button
Button = QMessageBox.StandardButton


class Files:
    def __init__(self, window: QWidget, document: Document, session: Session) -> None:
        self.window, self.document, self.session = window, document, session
        self.watch = DiskWatch(document)
        self.approval = Approval(document)
        self.before_closing: list[Callable[[], object]] = []  # each makes an edit of any work that it holds
        self._example: Graph | None = None

    @property
    def name(self) -> str:
        return name_of(self.document.root)

    @property
    def is_unsaved(self) -> bool:
        return self.document.history.modified or self.watch.is_gone

    @property
    def is_example(self) -> bool:
        """Whether the open graph is an unedited example."""
        return self.document.root is self._example

    def show(self, graph: Graph) -> None:
        """Open a graph from a file. It runs only if this user saved or approved it.

        One from a picture opens untitled, so that Save cannot overwrite that.
        """
        if not is_picture(graph.path):
            self.approval.open(graph)
        elif self.session.is_ready:
            self.document.open(graph.moved_to(None, self.document.library), trusted=False)
        else:  # only the library says which of its values are paths
            QTimer.singleShot(100, self.window, partial(self.show, graph))
        if graph.path:
            storage.note_recent(graph.path)

    def show_example(self, name: str) -> None:
        """Opens an example untitled, so that Save cannot overwrite it."""
        self._example = load(examples.paths()[name]).moved_to(None, self.document.library)
        self.document.open(self._example, trusted=True)
        self.session.play(_is_animated(self.document.root_wiring))

    def new(self) -> None:
        if self.may_drop():
            self.document.open(blank(), trusted=True)

    def open_example(self, name: str) -> None:
        if not self.session.is_ready:  # only the library says which of its values are paths
            QTimer.singleShot(100, self.window, partial(self.open_example, name))
        elif self.may_drop():
            self.show_example(name)

    def open(self, path: Path | None = None) -> None:
        if self.may_drop() and (
            path := path or self._ask("Open a graph", QFileDialog.AcceptMode.AcceptOpen, _OPEN_FILTER)
        ):
            self._load(path)

    def reload(self) -> None:
        self.document.flush()
        question = f"Discard your changes to {self.name}, and open it as it is on disk?"
        if (path := self.document.root.path) and (not self.document.history.modified or self.may_discard(question)):
            self._load(path)

    def keep(self) -> None:
        """Keeps the open graph instead of reloading it. This is now the only copy, so it counts as unsaved."""
        self.document.history.mark_unsaved()
        self.document.refresh()

    def import_scene(self) -> None:
        """Imports a USD scene as a graph that is untitled, unsaved and untrusted."""
        if not self.may_drop():
            return
        if not (scene := self._ask("Import an Omniverse scene", QFileDialog.AcceptMode.AcceptOpen, _SCENE_FILTER)):
            return
        try:
            imported = importing.import_scene(self.window, scene)
        except Error as error:
            self._tell(QMessageBox.Icon.Critical, "The scene could not be imported.", str(error), Button.Ok)
            return
        if not imported:
            return
        self.document.open(imported.graph, trusted=False, saved=False)
        if lines := [f"• {warning}" for warning in imported.warnings]:
            details = "\n".join(lines) if lines[_MOST_WARNINGS:] else ""
            headline = f"{scene.name} was imported with {len(lines)} warning{'s' * (len(lines) > 1)}."
            self._tell(QMessageBox.Icon.Warning, headline, "\n".join(lines[:_MOST_WARNINGS]), Button.Ok, details)

    def choose_group(self) -> Path | None:
        return self._ask("Link a graph as a group", QFileDialog.AcceptMode.AcceptOpen)

    def save(self) -> bool:
        return self._save_to(self.document.root.path) if self.document.root.path else self.save_as()

    def save_as(self) -> bool:
        path = self._ask("Save the graph", QFileDialog.AcceptMode.AcceptSave)
        return path is not None and self._save_to(path)

    def may_drop(self) -> bool:
        """Whether the graph may be closed, after offering to save it."""
        self.document.flush()
        for finish in self.before_closing:
            finish()
        if not self.is_unsaved:
            return True
        question, buttons = f"Save the changes to {self.name}?", Button.Save | Button.Discard | Button.Cancel
        answer = self._tell(QMessageBox.Icon.Warning, question, "Otherwise they will be lost.", buttons)
        return answer == Button.Discard or (answer == Button.Save and self.save())

    def may_discard(self, question: str) -> bool:
        buttons = Button.Discard | Button.Cancel
        return self._tell(QMessageBox.Icon.Warning, question, "This cannot be undone.", buttons) == Button.Discard

    def _load(self, path: Path) -> None:
        try:
            refuse_stream(path)
            self.show(load_any(path))
        except Error as error:
            self._tell(QMessageBox.Icon.Critical, "The graph could not be opened.", str(error), Button.Ok)

    def _may_write(self, path: Path) -> bool:
        """Whether the file holds nothing but what this window read or wrote, or the user gives it up."""
        self.watch.look()
        is_own = Path(os.path.realpath(path)) == self.document.root.path
        if not (self.watch.differs if is_own else os.path.exists(path)):
            return True
        question = f"{path.name} {'has changed on disk' if is_own else 'exists already'}. Replace it?"
        advice = "What it holds now will be lost. To keep both, use Save As with another name."
        return self._tell(QMessageBox.Icon.Warning, question, advice, Button.Yes | Button.Cancel) == Button.Yes

    def _may_move(self, path: Path) -> bool:
        """Waits for the library before a save in another folder, since only it says which values are paths."""
        document, session = self.document, self.session
        if session.is_ready or Path(os.path.realpath(path)).parent == document.root.folder:
            return True
        waiting = QProgressDialog("Starting Warp…", "Stop Waiting", 0, 0, self.window)
        session.updated.connect(look := lambda: waiting.accept() if session.is_ready or session.failure else None)
        if not session.failure:
            waiting.exec()
        session.updated.disconnect(look)
        waiting.deleteLater()
        question = "Warp has not started. Save in another folder all the same?"
        advice = "Relative paths in library nodes, such as Read Image, would stay as they are, and miss their files."
        buttons = Button.Save | Button.Cancel
        return session.is_ready or self._tell(QMessageBox.Icon.Warning, question, advice, buttons) == Button.Save

    def _may_leave_paths(self, path: Path) -> bool:
        """Asks before a save in another folder if a missing pack or group file may leave paths unchanged."""
        root = self.document.root
        if not self.session.is_ready or Path(os.path.realpath(path)).parent == root.folder:
            return True
        if not (names := list(_unknown_texts(self.document.root_wiring))):
            return True
        question = f"Save in another folder, though {listed(names)} cannot be rewritten?"
        advice = (
            "The node's pack or file is missing. If that is a relative path, it will no longer reach the same file."
        )
        return self._tell(QMessageBox.Icon.Warning, question, advice, Button.Save | Button.Cancel) == Button.Save

    def _offer_modules(self, folder: Path) -> bool:
        """Offers to copy the graph's modules to a new folder. Returns False if the user cancels the save."""
        self.document.flush()
        if folder == self.document.root.folder:
            return True
        modules = self.document.root.local_modules()
        missing, different = modules.differences(folder)
        if different:
            question = f"Save, and run the {listed(different)} in {folder} from now on?"
            advice = "The code imports by that name, and what that folder has is not what it has run so far."
            if self._tell(QMessageBox.Icon.Warning, question, advice, Button.Save | Button.Cancel) != Button.Save:
                return False
        if not (places := modules.places(missing)):
            return True
        question = f"Copy {listed([place.name for place in places])} to {folder} too?"
        advice = f"The code imports that from {modules.folder}, and will look only beside the graph."
        answer = self._tell(QMessageBox.Icon.Question, question, advice, Button.Yes | Button.No | Button.Cancel)
        if answer == Button.Yes:
            moving.copy_modules(places, folder)
        return answer in (Button.Yes, Button.No)

    def _save_to(self, path: Path) -> bool:
        if not (self._may_write(path) and self._may_move(path) and self._may_leave_paths(path)):
            return False
        try:
            if not self._offer_modules(Path(os.path.realpath(path)).parent):
                return False
            self.document.save(path)
        except Error as error:
            advice = f"{error}\n\nYour work is still here. Use Save As to put it somewhere else."
            self._tell(QMessageBox.Icon.Critical, "The graph was not saved.", advice, Button.Ok)
            return False
        storage.note_recent(self.document.root.path or path)
        return True

    def _ask(self, title: str, mode: QFileDialog.AcceptMode, kinds: str = _FILTER) -> Path | None:
        dialog = QFileDialog(self.window, title, str(self.document.root.folder), kinds)
        dialog.setAcceptMode(mode)
        if mode == QFileDialog.AcceptMode.AcceptOpen:
            dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        else:
            dialog.setDefaultSuffix("kgraph")
            dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # some would check the name without its suffix
            dialog.selectFile(self.document.root.label or "untitled.kgraph")
        return Path(dialog.selectedFiles()[0]) if dialog.exec() else None

    def _tell(
        self, icon: QMessageBox.Icon, headline: str, text: str, buttons: QMessageBox.StandardButton, details: str = ""
    ) -> int:
        box = QMessageBox(icon, "Kernelgraph", f"{headline}\n\n{text}", buttons, self.window)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDetailedText(details)
        box.setDefaultButton(Button.Save if buttons & Button.Save else Button.Cancel)
        return box.exec()


def name_of(graph: Graph) -> str:
    return graph.label or graph.setting("title") or "Untitled"


def _unknown_texts(wiring: Wiring) -> Iterator[str]:
    """Yields the inputs that hold text, in nodes whose ports are unknown."""
    for name, node in wiring.graph.nodes.items():
        if (spec := wiring.specs[name]).problem and not spec.inputs:
            yield from (f"{name}.{port}" for port, value in node.input_values.items() if isinstance(value, str))
        elif node.is_embedded_group and name in wiring.inner:
            yield from (f"{name}.{path}" for path in _unknown_texts(wiring.inner[name]))


def _is_animated(wiring: Wiring) -> bool:
    return any(map(wiring.ticks, wiring.specs)) or any(map(_is_animated, wiring.inner.values()))
