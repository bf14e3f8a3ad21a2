"""A save that is cut short or refused loses nothing, says why, and leaves no draft lying about."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QMessageBox

import kernelgraph as kg
from driver import Driver
from kernelgraph.editor.canvas import personal
from kernelgraph.editor.files import drafts, storage
from kernelgraph.editor.window import Window
from kernelgraph.model.editing import edits
from kernelgraph.model.storage import disk, temp_files
from support import graph_of, typed

resource = pytest.importorskip("resource")
_NOBODY = 65534
# Where the new text is half written, and where it is whole but not yet in its place.
DEATHS = {
    signal.SIGXFSZ: "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))",
    signal.SIGKILL: "os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)",
}
SAVER = """
import os, resource, signal, sys
from pathlib import Path
import kernelgraph as kg
from kernelgraph.editor.document import Document
from kernelgraph.model.editing import edits

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
(document := Document()).open(kg.load(sys.argv[1]), trusted=False)
document.edit("Set", lambda graph: edits.set_value(graph, "x", "value", 2.0))
exec(sys.argv[2])
document.save(Path(sys.argv[1]))
"""


@contextlib.contextmanager
def full_disk():
    """No file of this process can grow past a few bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def read_only(path):
    """Nothing is read-only to root, who therefore becomes another user meanwhile."""
    is_root, mode = os.getuid() == 0, path.stat().st_mode
    path.chmod(mode & 0o555)
    if is_root:
        os.setresuid(_NOBODY, _NOBODY, 0)
    try:
        yield
    finally:
        if is_root:
            os.setresuid(0, 0, 0)
        path.chmod(mode)


@pytest.fixture
def folder():
    """One that any user can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name).resolve()


def value_in(path):
    return kg.load(path).nodes["x"]["values"]["value"]


def set_value(user, value):
    user.document.edit("Set", lambda graph: edits.set_value(graph, "x", "value", value))


def test_an_editor_killed_as_it_saves(tmp_path):
    graph_of(x=typed("float", 1.0)).save(path := tmp_path / "g.kgraph")

    def save(death):
        return subprocess.run([sys.executable, "-c", SAVER, path, death], check=False).returncode

    for number, death in DEATHS.items():
        assert save(death) == -number and value_in(path) == 1
        assert len(os.listdir(tmp_path)) == 2  # with its own draft, and none from before
    assert save("") == 0 and value_in(path) == 2 and os.listdir(tmp_path) == ["g.kgraph"]


def test_saves_that_are_refused_and_saves_through_links(open_window, folder, tmp_path):
    graph_of(x=typed("float", 1.0)).save(path := folder / "g.kgraph")
    path.chmod(0o666)
    (link := tmp_path / "link.kgraph").symlink_to(path)
    user, told = open_window(kg.load(link)), []
    set_value(user, 2.0)
    for obstacle, reason in (
        (full_disk(), "File too large"),
        (read_only(folder), f"the folder {folder} is read-only"),
        (read_only(path), "it is read-only"),
    ):
        with contextlib.ExitStack() as during:
            user.in_dialog(lambda box, during=during: (during.close(), told.append(box.text()), box.accept()))
            during.enter_context(obstacle)
            user.window.commands["save"].trigger()
        assert "not saved" in told[-1] and reason in told[-1] and str(path) in told[-1]
        assert value_in(link) == 1 and os.listdir(folder) == ["g.kgraph"] and user.window.autosave.is_unsaved
    user.activate()
    user.keys("Ctrl+S")
    assert link.is_symlink() and value_in(path) == 2 and path.stat().st_mode & 0o777 == 0o666

    # On a full disk the last draft and the settings stay as they were, and autosave takes up again by itself.
    def drafted():
        draft = user.window.autosave.draft
        return draft.file.exists() and draft.read().graph.nodes["x"]["values"]["value"]

    set_value(user, 3.0)
    user.until(lambda: drafted() == 3)
    settings = (storage.folder() / "editor.ini").read_bytes()
    with full_disk():
        set_value(user, 4.0)
        storage.note_recent(link)
        storage.trust("text", link)
        user.until(lambda: "Autosave is not working" in user.window.notice.text())
        assert drafted() == 3 and (storage.folder() / "editor.ini").read_bytes() == settings
    user.until(lambda: drafted() == 4)
    assert len(os.listdir(storage.folder() / "drafts")) == 2  # with its lock

    # What is being typed in the inspector is in the draft, though not yet in the graph.
    user.select("x")
    before = user.document.root
    user.click(user.inspector.name)
    user.keys("End")
    user.type("yz")
    user.until(lambda: "xyz" in user.window.autosave.draft.read().graph.nodes)
    assert user.document.root is before and user.document.selection == ["x"]
    user.type("\n")
    assert list(user.nodes) == ["xyz"]

    (stale := storage.folder() / "drafts" / "killed.lock").touch()
    os.utime(stale, (1, 1))
    assert not drafts.abandoned() and not stale.exists()


def test_links_that_lead_nowhere_and_files_that_are_not_ordinary(tmp_path):
    graph = graph_of(x=typed("float", 1.0))
    (link := tmp_path / "link").symlink_to("new.kgraph")
    graph.save(link)
    assert link.is_symlink() and value_in(tmp_path / "new.kgraph") == 1
    (astray := tmp_path / "astray").symlink_to("gone/g.kgraph")
    (loop := tmp_path / "loop").symlink_to("loop")
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in (astray, loop, pipe):
        with pytest.raises(kg.Error, match=path.name):
            graph.save(path)
    assert astray.is_symlink() and loop.is_symlink() and pipe.is_fifo() and len(os.listdir(tmp_path)) == 5


def test_save_as_while_warp_starts_keeps_paths_right(open_window, qtbot, tmp_path):
    (tmp_path / "other").mkdir()
    graph_of(r={"type": "file.read_array", "values": {"path": "x.npy"}}).save(path := tmp_path / "g.kgraph")
    user = Driver(Window(), qtbot)
    worker = user.session.workers.active._process
    worker.send_signal(signal.SIGSTOP)
    user.document.open(kg.load(path), trusted=False)
    user.choose_file(moved := tmp_path / "other" / "g.kgraph", lambda dialog: worker.send_signal(signal.SIGCONT))
    user.keys("Ctrl+Shift+S")
    assert kg.load(moved).nodes["r"]["values"]["path"] == "../x.npy" and not user.window.findChild(QMessageBox)


def test_autosave_does_not_read_a_pipe_whose_name_is_being_typed(open_window, tmp_path):
    graph_of().save(linked := tmp_path / "linked.kgraph")
    os.mkfifo(pipe := tmp_path / "pipe")
    user = open_window(graph_of(x=typed("float", 1.0), g={"type": "group", "file": str(linked)}))
    user.select("g")
    user.click(field := user.inspector.group.file.findChild(type(user.inspector.name)))
    field.selectAll()
    field.insert(str(pipe))
    set_value(user, 2.0)  # which commits what was typed
    assert "pipe or a device" in user.window.notice.text()
    field.selectAll()
    field.insert(str(pipe))
    user.until(user.window.autosave.draft.file.exists)
    assert user.window.autosave.draft.read().graph.nodes["g"]["file"] == str(linked)


def test_a_pipe_is_neither_opened_nor_linked_nor_listed(open_window):
    personal.folder().mkdir(parents=True)
    os.mkfifo(pipe := personal.folder() / "pipe.kgraph")
    user, told = open_window(graph_of(x=typed("float", 1.0))), []
    user.in_dialog(lambda box: (told.append(box.text()), box.accept()))
    user.window.files.open(pipe)
    user.canvas.additions.add_files([pipe], QPointF())
    told += [user.window.notice.text(), *(entry.spec.problem for entry in personal.entries({}))]
    assert ["pipe or a device" in text for text in told] == [True] * 3 and list(user.nodes) == ["x"]


def test_the_draft_of_a_graph_at_the_size_limit_is_recovered(monkeypatch):
    graph = graph_of(x=typed("float[]", [0.5] * 1000))
    monkeypatch.setattr(disk, "LARGEST_FILE", len(graph.dumps()))
    (draft := drafts.Draft()).write(drafts.Work(graph, True, graph.dumps()))
    assert draft.read().graph.nodes == graph.nodes
    draft.remove()
    with pytest.raises(kg.Error, match="this draft cannot be read"):
        draft.read()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hides processes")
def test_another_users_draft_stays_where_processes_are_hidden(tmp_path, monkeypatch):
    (theirs := tmp_path / f".{temp_files.new_name()}.tmp").touch()
    (tmp_path / "proc" / "1").mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "PROCFS_PATH", str(tmp_path / "proc"))  # as with the mount option hidepid
        patch.setattr(os, "getuid", lambda: theirs.stat().st_uid + 1)
        graph_of().save(tmp_path / "g.kgraph")
    assert theirs.exists()
