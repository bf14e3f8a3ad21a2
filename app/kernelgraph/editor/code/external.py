"""Opens code in an external editor. Embedded code gets a temporary file, which is kept in step with it."""

import contextlib
import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, QProcess
from PySide6.QtWidgets import QInputDialog, QWidget

from kernelgraph.editor.code.follower import SHARED, Follower
from kernelgraph.editor.document import Document
from kernelgraph.editor.files import storage
from kernelgraph.editor.widgets import timer
from kernelgraph.model.editing import inside
from kernelgraph.model.errors import Error
from kernelgraph.model.storage.disk import Stamp, normalised, read_text, stamp

_POLL_MILLISECONDS = 150
_SETTING = "external_editor"
_USUAL_EDITORS = ("code", "subl", "zed", "kate", "gnome-text-editor", "gedit", "mousepad", "notepad")


def choose_editor(parent: QWidget) -> str:
    """Asks for the editor's command. The system's default for a .py file may be to run it."""
    usual = next((name for name in _USUAL_EDITORS if shutil.which(name)), os.environ.get("VISUAL", ""))
    prompt = "The command that opens your editor. The file's path is added to it."
    known = str(storage.settings().value(_SETTING) or usual)
    command, accepted = QInputDialog.getText(parent, "External Editor", prompt, text=known)
    if accepted:
        storage.settings().setValue(_SETTING, command.strip())
    return command.strip() if accepted else ""


@dataclass
class _Draft:
    file: Path
    code: str = ""  # what the file and the graph last agreed on
    taken: Stamp = None
    seen: Stamp = None  # a file is read once it has stopped changing
    refused: Stamp = None  # the last save that could not be taken


class External(QObject):
    def __init__(self, document: Document, follower: Follower, parent: QWidget) -> None:
        super().__init__(parent)
        self.document, self.follower, self.widget = document, follower, parent
        self.drafts: dict[str, _Draft] = {}
        self._orphans: list[_Draft] = []  # of the graphs that were open before
        self._poller = timer(self, self._poll, _POLL_MILLISECONDS, repeats=True)
        document.opened.connect(self._let_go)

    def open_file(self, file: Path) -> None:
        command = str(storage.settings().value(_SETTING) or choose_editor(self.widget))
        if words := QProcess.splitCommand(command):
            process = QProcess(self)
            process.setProgram(shutil.which(words[0]) or words[0])
            process.setArguments([*words[1:], str(file)])
            if not process.startDetached():
                storage.settings().remove(_SETTING)
                self.document.refused.emit(f"'{words[0]}' could not be started; try again to choose another editor")

    def open_embedded(self, owner: str) -> None:
        try:
            if owner not in self.drafts:
                folder = Path(tempfile.mkdtemp(prefix="kernelgraph-code-"))
                draft = _Draft(folder / f"{self.document.root.name_of(owner) or 'graph_code'}.py")
                tidy = weakref.finalize(self, _tidy, draft)  # at exit, at the latest
                self.destroyed.connect(lambda: tidy())
                _write(draft, self._code(owner) or "")
                self.drafts[owner] = draft
        except OSError as error:
            self.document.refused.emit(f"cannot write a file for the editor: {error.strerror}")
            return
        self.drafts[owner].refused = None
        self._poller.start()
        self.open_file(self.drafts[owner].file)

    def _code(self, owner: str) -> str | None:
        if owner == SHARED:
            return str(self.document.root.setting("code"))
        found = inside.find(self.document.root_wiring, self.document.root.name_of(owner) or "")
        return found[0].graph.nodes[found[1]].code if found else None

    def _let_go(self) -> None:
        self._orphans += self.drafts.values()
        self.drafts.clear()

    def _poll(self) -> None:
        for owner, draft in [*self.drafts.items(), *((None, stray) for stray in self._orphans)]:
            before, draft.seen = draft.seen, stamp(draft.file)
            if not draft.seen or draft.seen != before:
                continue
            code = None if owner is None else self._code(owner)
            if draft.seen not in (draft.taken, draft.refused):
                self._take(None if code is None else owner, draft)
            elif draft.seen == draft.taken and code is not None and code != draft.code:
                with contextlib.suppress(OSError):  # the editor may have it locked for now
                    _write(draft, code)

    def _take(self, owner: str | None, draft: _Draft) -> None:
        draft.refused = draft.seen
        if owner is None:
            self.document.refused.emit(f"the code that you saved has no node here any more; it is kept in {draft.file}")
            return
        try:
            code = normalised(read_text(draft.file))
        except Error as error:
            self.document.refused.emit(str(error))
            return
        if self.document.edit("External Edit", lambda root: self.follower.with_code(root, owner, code), group=""):
            draft.code, draft.taken = code, draft.seen


def _tidy(draft: _Draft) -> None:
    """Removes a temporary file, unless it holds saved code that the graph never received."""
    if stamp(draft.file) in (None, draft.taken):
        shutil.rmtree(draft.file.parent, ignore_errors=True)


def _write(draft: _Draft, code: str) -> None:
    draft.file.write_text(code, encoding="utf-8", errors="replace")
    draft.code, draft.taken = code, stamp(draft.file)
