"""Work is never lost: not to a crash, and not to another program."""

import os
import subprocess
import sys
from pathlib import Path

from PySide6.QtWidgets import QMessageBox

import kernelgraph as kg
from driver import Driver, named
from kernelgraph.editor import application
from kernelgraph.editor.files import drafts, storage
from kernelgraph.editor.window import Window
from kernelgraph.model.editing import edits
from support import DOUBLE, graph_of, kernel, typed

Button = QMessageBox.StandardButton


def draft_texts():
    try:
        return [file.read_text() for file in (storage.folder() / "drafts").glob("*.json")]
    except FileNotFoundError:  # one was removed meanwhile
        return draft_texts()


def test_a_killed_editors_work_is_offered_back(open_window, qtbot, tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "strangers.kgraph"
    graph_of(k=kernel(DOUBLE, f"open({str(marker)!r}, 'w').close()", values={"x": [1.0]})).save(path)
    graph_of(k=kernel(DOUBLE, values={"x": [4.0]})).save(tmp_path / "own.kgraph")
    command = [sys.executable, Path(__file__).with_name("doomed.py"), tmp_path]

    def both_are_kept():
        return len(texts := draft_texts()) == 2 and "applied..." in "".join(texts)

    with subprocess.Popen(command, env=os.environ | {"QT_QPA_PLATFORM": "offscreen"}) as doomed:
        try:
            qtbot.waitUntil(lambda: both_are_kept() or doomed.poll() is not None, timeout=90_000)
            assert doomed.poll() is None and not drafts.abandoned()
        finally:
            doomed.kill()
    edits.set_settings(kg.load(path), title="Changed meanwhile").save(path)

    user = Driver(application.first_window(kg.load(path)), qtbot)
    offer = user.window.offer
    assert "strangers.kgraph" in offer.text.text() and "Untitled" in offer.text.text()
    user.click(named(offer, "Ask at the next start"))
    assert not offer.isVisible() and len(draft_texts()) == 2
    offer.look()
    user.answer(Button.Cancel)
    user.click(offer.discard_button)
    user.activate()
    user.click(offer.recover_button)

    # Each comes back unsaved, and trusted only if it was.
    other = Driver(Window.windows[-1], qtbot)
    assert other.shown() == [8] and "# never applied..." in other.nodes["k"]["code"]
    assert other.window.isWindowModified() and not other.document.root.path
    assert user.nodes["k"]["values"] == {"x": [5.0]} and user.document.root.path == path
    assert user.window.trust_bar.isVisible() and user.window.disk_bar.isVisible() and not marker.exists()
    assert len(Window.windows) == len(draft_texts()) == 2 and not drafts.abandoned()

    # A draft goes when its work is given up, or saved.
    other.answer(Button.Discard)
    other.keys("Ctrl+W")
    assert len(draft_texts()) == 1
    user.activate()
    user.answer(Button.Yes)
    user.keys("Ctrl+S")
    user.until(lambda: not draft_texts())
    assert kg.load(path).nodes["k"]["values"] == {"x": [5.0]} and not storage.is_trusted(path.read_text(), path)

    # A damaged one is reported and kept. Discarding asks first.
    (damaged := storage.folder() / "drafts" / "damaged.json").write_text("{")
    (left := drafts.Draft()).write(drafts.Work(graph_of(), True, None))
    left.release()
    offer.look()
    user.activate()
    user.answer(Button.Discard)
    user.click(offer.discard_button)
    assert str(damaged) in user.window.notice.text() and draft_texts() == ["{"]


def test_an_untitled_draft_is_trusted_only_in_the_folder_that_it_imported_from(tmp_path, monkeypatch):
    draft = drafts.Draft(tmp_path / "draft.json")
    draft.write(drafts.Work(graph_of(), True, None))
    assert draft.read().trusted
    monkeypatch.chdir(tmp_path)
    assert not draft.read().trusted


def test_a_file_changed_on_disk_is_noticed_and_not_overwritten(open_window, tmp_path):
    path, user = tmp_path / "g.kgraph", open_window(graph_of(x=typed("float", 1.0)))
    window, bar = user.window, user.window.disk_bar

    def write(value):
        graph_of(x=typed("float", value)).save(path)

    def on_disk():
        return kg.load(path).nodes["x"]["values"]["value"]

    def answering(button, act):
        user.answer(button)
        act()
        user.activate()

    # Save As asks about a file that is in the way, though its suffix was not typed.
    write(7.0)
    for button, expected in ((Button.Cancel, 7), (Button.Yes, 1)):
        user.choose_file(tmp_path / "g", lambda dialog, button=button: user.answer(button))
        user.keys("Ctrl+S")
        user.activate()
        assert on_disk() == expected
    os.utime(path, (1, 1))
    user.keys("Ctrl+S")  # neither its own save nor a touch is a change
    assert not bar.isVisible() and storage.recent() == [path]

    # Save finds a change that nothing has noticed yet.
    user.add("time", 0.7)
    write(2.0)
    answering(Button.Cancel, lambda: user.keys("Ctrl+S"))
    assert on_disk() == 2 and "changed on disk" in bar.text.text() and window.isWindowModified()
    answering(Button.Cancel, lambda: user.click(window.reload_button))
    assert "time" in user.nodes
    answering(Button.Discard, lambda: user.click(window.reload_button))
    assert list(user.nodes) == ["x"] and not bar.isVisible() and not user.document.trusted

    # Dismissing the bar is no leave to overwrite.
    write(3.0)
    user.until(bar.isVisible)
    user.click(named(bar, "Keep what is open here"))
    assert window.isWindowModified()
    answering(Button.Cancel, lambda: user.keys("Ctrl+S"))
    assert on_disk() == 3
    answering(Button.Yes, lambda: user.keys("Ctrl+S"))
    assert on_disk() == 2 and not bar.isVisible()

    # With the file gone, the window has the only copy.
    path.unlink()
    user.until(lambda: window.isWindowModified() and draft_texts())
    answering(Button.Save, lambda: user.keys("Ctrl+N"))
    assert on_disk() == 2 and not user.nodes

    # Autosave says when it cannot work.
    user.until(lambda: not any((storage.folder() / "drafts").iterdir()))
    (storage.folder() / "drafts").rmdir()
    (storage.folder() / "drafts").write_text("in the way")
    user.add("time", 0.5)
    user.until(lambda: "Autosave is not working" in window.notice.text())
