"""Keeps a window's draft up to date, and offers to recover the drafts that an earlier editor left."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from kernelgraph.editor.code.panel import CodePanel
from kernelgraph.editor.files import drafts
from kernelgraph.editor.files.code_files import CodeFiles
from kernelgraph.editor.files.drafts import Draft, Work
from kernelgraph.editor.files.files import Files, name_of
from kernelgraph.editor.inspector.fields import Field
from kernelgraph.editor.widgets import Bar, listed, timer
from kernelgraph.model.errors import Error, describe

_MILLISECONDS = 1000


class Autosave(QObject):
    failed = Signal(str)

    def __init__(self, files: Files, code: CodePanel, inspector: QWidget, is_on: bool) -> None:
        super().__init__(files.window)
        self.files, self.document, self.code, self.inspector = files, files.document, code, inspector
        self.is_on, self.draft = is_on, Draft()
        self._writer = ThreadPoolExecutor(1)  # a large graph or a slow disk must not hold up the window
        self._is_failing = False
        self._kept: tuple[object, ...] = ()  # what the draft was last made from
        self._code_files = CodeFiles(self.document.root)
        self._timer = timer(self, self._keep, _MILLISECONDS, repeats=True)
        self.document.saved.connect(self._keep)
        if self.is_on:
            self._timer.start()

    @property
    def is_unsaved(self) -> bool:
        """Whether there is unsaved work, counting typed code and mouse input that are not edits yet."""
        return self.files.is_unsaved or self.code.is_pending or self.files.session.recorder.is_unsaved

    def adopt(self, draft: Draft, work: Work) -> None:
        """Opens a recovered draft and makes it this window's own, so that its work stays on disk throughout."""
        self._writer.submit(self.draft.remove)
        self.draft = draft
        self.document.open(work.graph, work.trusted, saved=False, changes=work.changes)
        self.files.watch.expect(work.on_disk)

    def close(self) -> None:
        self._timer.stop()
        self._writer.submit(self.draft.remove).result()

    def _keep(self) -> None:
        document, on_disk, is_unsaved = self.document, self.files.watch.expected, self.is_unsaved
        focus = self.inspector.focusWidget()
        field = focus if isinstance(focus, Field) and focus.isModified() else None
        typing = field and field.text(), self.code.is_pending and self.code.editor.code()
        if is_unsaved and document.trusted:  # the draft's trust must keep up with the user's edits to those
            self._code_files = self._code_files.current(document.root)
        recorder = self.files.session.recorder
        pending = typing, recorder.changes
        sources = document.root_wiring, document.trusted, on_disk, is_unsaved, pending, self._code_files
        if sources == self._kept and not self._is_failing:
            return
        self._kept, graph, trusted = sources, self.code.with_typing(), document.trusted
        graph = recorder.applied_to(graph) if is_unsaved else graph
        if field:
            graph, trusted = document.dry_run(graph, lambda: field.write(field.text().strip()))
        if self.is_on and (is_unsaved or graph is not document.root):
            files = self._code_files.current(graph) if trusted else None
            self._writer.submit(self._write, self.draft, Work(graph, trusted, on_disk), files)
        else:
            self._writer.submit(self.draft.remove)

    def _write(self, draft: Draft, work: Work, files: CodeFiles | None) -> None:
        try:
            draft.write(work, files)
            self._is_failing = False
        except Exception as error:  # on this thread, nobody else would hear of it
            if not self._is_failing:
                cause = error if isinstance(error, Error) else describe(error)
                self.failed.emit(f"autosave is not working, so save often. {cause}")
            self._is_failing = True


class Offer(Bar):
    def __init__(self, autosave: Autosave, new_window: Callable[[], Autosave]) -> None:
        super().__init__("news")
        self.autosave, self.new_window = autosave, new_window
        self.found: dict[Draft, Work] = {}
        self.recover_button = self.add_button("Recover", self._recover)
        self.discard_button = self.add_button("Discard…", self._discard)
        self.add_dismiss("Ask at the next start", self.withdraw)

    def look(self) -> None:
        names = []
        for draft in drafts.abandoned():
            try:
                self.found[draft] = work = draft.read()
                written = datetime.fromtimestamp(draft.file.stat().st_mtime)
                names.append(f"{name_of(work.graph)} ({written:%d %b %H:%M})")
            except Error as error:
                self.autosave.files.session.warned.emit(f"{error}; take from it what you need, and delete it")
                draft.release()
        self.say(f"Kernelgraph ended with unsaved work: {listed(names)}." if names else "")

    def withdraw(self) -> None:
        while self.found:
            self.found.popitem()[0].release()
        self.hide()

    def _recover(self) -> None:
        """Opens each draft in a window. The first uses this one, unless it has unsaved work or another file."""
        target, found, self.found = self.autosave, self.found, {}
        self.hide()
        for draft, work in sorted(found.items(), key=lambda item: item[1].graph.path != target.document.root.path):
            if target.is_unsaved or target.document.root.path not in (None, work.graph.path):
                target = self.new_window()
            with contextlib.suppress(Error):
                work = draft.read()  # its code files may have changed while it was on offer
            target.adopt(draft, work)

    def _discard(self) -> None:
        names = listed([name_of(work.graph) for work in self.found.values()])
        if self.autosave.files.may_discard(f"Discard the unsaved work in {names}?"):
            for draft in self.found:
                draft.remove()
            self.withdraw()
