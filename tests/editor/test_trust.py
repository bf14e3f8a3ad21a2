"""By whatever route a stranger's graph arrives, nothing of it runs or writes until the user approves it."""

import sys

import psutil
import pytest
from PIL import Image, PngImagePlugin
from PySide6.QtCore import QEvent, QPoint
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication, QMessageBox

import kernelgraph as kg
from kernelgraph.editor.canvas import personal
from kernelgraph.editor.export.dialog import ExportDialog
from kernelgraph.editor.files import drafts, storage
from kernelgraph.editor.sweep.dialog import SweepDialog
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from support import DOUBLE, graph_of, kernel, output, typed

RUNNING = "run write play step back reset fit fit_check fit_keep complete external convert"


def script(first):
    code = f"{first}\ndef compute(inputs, outputs):\n    outputs.y = [1.0]\n"
    return {"type": "python", "outputs": {"y": "float[]"}, "code": code}


class Stranger:
    """A folder in which each piece of code leaves a mark."""

    def __init__(self, home):
        self.folder, self.marks = home / "download", home / "marks"
        self.folder.mkdir()
        self.marks.mkdir()

    def mark(self, name):
        return f"open({str(self.marks / name)!r}, 'w').close()"

    def graph(self, name):
        writer = {"type": "file.write_array", "values": {"path": str(self.marks / "written.npy")}}
        nodes = {"p": script(self.mark(name)), "w": writer | {"links": {"array": "p.y"}}}
        return graph_of(**nodes, gain=typed("float", 1.0), loss=output("p.y"))

    def file(self, name):
        self.graph(name).save(file := self.folder / f"{name}.kgraph")
        return file

    def marked(self):
        return {file.name for file in self.marks.iterdir()}

    def holdings(self):
        return {file: file.read_bytes() for file in self.folder.rglob("*") if file.is_file()}


@pytest.fixture
def stranger(tmp_path):
    return Stranger(tmp_path)


def try_everything(user):
    """Commands are run even though they are disabled, as from a dialog that was open already."""
    window, editor = user.window, user.code.editor
    for name in list(user.nodes):
        user.document.select([name])
        for tab in (2, 1, 0):
            user.code.tabs.setCurrentIndex(tab)
        user.code.assistant.complete()
    for widget, at in ((editor.viewport(), QPoint(20, 10)), (user.canvas.viewport(), user.canvas.rect().center())):
        QApplication.sendEvent(widget, QHelpEvent(QEvent.Type.ToolTip, at, widget.mapToGlobal(at)))
    for id in RUNNING.split():
        window.commands.rows[id].run()
    user.session.play(False)
    user.session.reset()
    user.settle()


def try_the_dialogs(user):
    for id, kind, start in (("export", ExportDialog, "export"), ("sweep", SweepDialog, "start")):
        user.window.commands.rows[id].run()
        dialog = user.window.findChild(kind)
        getattr(dialog, start).clicked.emit()
        assert not (dialog.coordinator.worker if id == "sweep" else dialog.task.request)
        dialog.close()
    user.activate()


def test_nothing_runs_or_writes_by_any_route(open_window, stranger, tmp_path):
    user = open_window()
    window, files = user.window, user.window.files
    files.may_drop = lambda: True
    storage.settings().setValue("external_editor", f'"{sys.executable}"')  # which would run the file

    def opened(name):
        for module in ("beside", "watched"):
            (stranger.folder / f"{module}.py").write_text(script(stranger.mark(module))["code"])
        graph = edits.set_settings(stranger.graph(name), code=stranger.mark("shared"))
        for node, table in {
            "k": kernel(DOUBLE, "import beside", values={"x": [1.0]}),
            "f": {"type": "python", "outputs": {"y": "float[]"}, "code_file": "watched.py"},
            "g": {"type": "group", "file": stranger.file("linked").name},
        }.items():
            graph = edits.add_node(graph, node, table)
        graph.save(stranger.folder / "all.kgraph")
        files.open(stranger.folder / "all.kgraph")
        try_the_dialogs(user)

    def pasted(name):
        QApplication.clipboard().setText(stranger.graph(name).dumps())
        user.keys("Ctrl+V")

    def copied_from_an_untrusted_window(name):
        files.open(stranger.file(name))
        user.canvas.setFocus()
        user.keys("Ctrl+A", "Ctrl+C", "Ctrl+N", "Ctrl+V")

    def dropped(name):
        user.drop([stranger.file(name)], user.on_canvas(0.8, 0.8))

    def dropped_as_a_picture(name):
        (text := PngImagePlugin.PngInfo()).add_itxt("kernelgraph", stranger.graph(name).dumps())
        Image.new("RGB", (1, 1)).save(picture := stranger.folder / "a.png", pnginfo=text)
        user.drop([picture], user.on_canvas(0.8, 0.8))
        user.until(lambda: "p" in user.nodes)

    def reloaded(name):
        user.document.save(file := stranger.folder / f"{name}.kgraph")
        stranger.graph(name).save(file)
        user.until(window.disk_bar.isVisible)
        user.click(window.reload_button)

    def recovered(name):
        (draft := drafts.Draft()).write(drafts.Work(stranger.graph(name), False, None))
        draft.release()
        window.offer.look()
        user.click(window.offer.recover_button)

    def put_in_the_library(name):
        personal.folder().mkdir(parents=True)
        stranger.graph(name).save(personal.folder() / "gift.kgraph")
        user.add("gift", 0.8)

    def linked_in_the_inspector(name):
        graph_of().save(own := tmp_path / "own.kgraph")
        user.document.open(graph_of(g={"type": "group", "file": str(own)}), trusted=True)
        user.document.select(["g"])
        window.docks.bring_forward("Inspector")
        user.settle()
        user.fill(user.inspector.group.file.findChild(type(user.inspector.name)), str(stranger.file(name)))

    for route in (
        *(opened, pasted, copied_from_an_untrusted_window, dropped, dropped_as_a_picture),
        *(reloaded, recovered, put_in_the_library, linked_in_the_inspector),
    ):
        name, before = route.__name__, stranger.marked()
        user.document.open(graph_of(mine=typed("float", 1.0)), trusted=True)
        user.canvas.setFocus()
        route(name)
        holdings = stranger.holdings()
        try_everything(user)
        assert window.trust_bar.isVisible() and stranger.marked() == before, name
        user.click(window.trust_button)
        user.until(lambda name=name: name in stranger.marked())
        user.settle()
        assert stranger.holdings() == holdings and "written.npy" not in stranger.marked(), name
    assert stranger.marked() >= {"shared", "beside", "watched", "linked"}


def test_an_imported_scene_runs_nothing(open_window, stranger):
    pytest.importorskip("pxr")
    node = f'token node:type = "omni.warp.WarpKernel"\ncustom string inputs:codeStr = "{stranger.mark("ran")}"'
    odd = 'def OmniGraphNode "odd" {\ntoken node:type = "other.Thing"\n}'  # so that there is a warning to accept
    scene = f'#usda 1.0\ndef OmniGraph "graph" {{\ndef OmniGraphNode "k" {{\n{node}\n}}\n{odd}\n}}\n'
    (file := stranger.folder / "scene.usda").write_text(scene.replace("\\", "/"))
    user = open_window()
    user.window.files.may_drop = lambda: True
    user.choose_file(file, lambda _: user.in_dialog(QMessageBox.accept, QMessageBox))
    user.keys("Ctrl+I")
    try_everything(user)
    assert "open(" in user.nodes["k"]["code"] and not stranger.marked() and list(stranger.holdings()) == [file]


@pytest.mark.parametrize("live", [True, False])
def test_undo_and_redo_bring_back_the_trust_that_there_was(open_window, stranger, live):
    user = open_window(graph_of(mine=script("")))
    user.session.set_live(live)
    QApplication.clipboard().setText(stranger.graph("ran").dumps())
    user.keys("Ctrl+V")
    user.session.seek(0)
    user.keys("Ctrl+Z")
    user.session.look_at(user.viewer, None)
    user.document.select(["mine"])
    user.settle()
    assert user.document.trusted and not stranger.marked()
    user.keys("Ctrl+Y")
    assert user.window.trust_bar.isVisible()

    # What was deleted before the approval is no part of it.
    user.document.select(["p"])
    user.keys("Del")
    user.click(user.window.trust_button)
    user.keys("Ctrl+Return")
    user.settle()
    user.keys("Ctrl+Z")
    try_everything(user)
    assert "p" in user.nodes and user.window.trust_bar.isVisible() and not stranger.marked()


def test_an_example_imports_nothing_from_the_current_folder(open_window, stranger, monkeypatch):
    for module in ("scipy", "warp", "numpy", "kernelgraph", "kernelgraph_nodes", "Cython", "charset_normalizer"):
        (stranger.folder / f"{module}.py").write_text(stranger.mark(module))
    monkeypatch.chdir(stranger.folder)
    user = open_window()
    user.window.show_welcome()
    maze = kg.load(examples.paths()["maze"])
    scripts = {name: node for name, node in maze.nodes.items() if node["type"] in ("python", "input")}
    user.document.open(graph_of(**scripts), trusted=True)  # as an example is, but with no kernels to compile
    user.settle()
    assert all(user.session.status(name).ok for name in scripts) and not stranger.marked()


def test_a_closed_window_starts_no_worker(open_window):
    user = open_window(graph_of(p=script("")))
    user.window.files.may_drop = lambda: True
    ours = set(psutil.Process().children())
    user.code.tabs.setCurrentIndex(2)  # which asks the worker, in a moment
    user.window.close()
    user.qtbot.wait(400)
    assert set(psutil.Process().children()) < ours
