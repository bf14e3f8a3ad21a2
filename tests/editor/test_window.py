import numpy as np
import psutil
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

import kernelgraph as kg
from kernelgraph.editor.session import watchdog
from kernelgraph.model.editing import edits
from support import DOUBLE, ENDLESS, code, graph_of, kernel, output


def test_a_strangers_graph_runs_only_once_it_is_trusted(open_window, tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "g.kgraph"
    graph = graph_of(k=kernel(DOUBLE, f"open({str(marker)!r}, 'w').close()", values={"x": [1]}))
    graph.save(path)
    user = open_window()
    user.window.files.show(kg.load(path))
    user.keys("Ctrl+Return", "Space", "Ctrl+S")
    user.window.files.show(kg.load(path))
    user.settle()
    assert user.window.trust_bar.isVisible() and not marker.exists() and "open(" in user.code.editor.code()

    user.click(user.window.trust_button)
    user.settle()
    assert marker.exists() and user.viewer.shown.data == 2
    user.window.files.show(kg.load(path))
    assert user.document.trusted
    edits.set_settings(graph, code="changed = True").save(path)
    user.window.files.show(kg.load(path))
    assert not user.document.trusted

    marker.unlink()
    user.click(user.on_canvas(0.9, 0.1))
    user.keys("Ctrl+N")
    QApplication.clipboard().setText(edits.set_settings(graph, title="From a web page").dumps())
    user.keys("Ctrl+V")
    user.settle()
    assert list(user.nodes) == ["k"] and user.window.trust_bar.isVisible() and not marker.exists()


def test_play_pause_step_and_reset(open_window):
    count = kernel("outputs.y[0] = inputs.x[0] + 1.0", links={"x": "state.value"})
    state = {"type": "feedback", "values": {"initial": [0.0]}, "links": {"next": "k.y"}}
    user = open_window(graph_of(state=state, k=count, result=output("k.y")))

    def frame():
        user.settle()
        assert user.viewer.shown.data == user.session.frame + 1
        return user.session.frame

    user.keys("Ctrl+Right", "Ctrl+Right")
    assert frame() == 2
    user.keys("Space")
    user.until(lambda: user.session.frame > 10)
    user.click(user.button("play"))
    assert frame() == frame() > 10
    user.click(user.button("reset"))
    assert frame() == 0


def test_changed_files_are_noticed(open_window, tmp_path):
    np.save(tmp_path / "x.npy", [1.0])
    (tmp_path / "k.py").write_text(code(DOUBLE))
    reader = {"type": "file.read_array", "values": {"path": "x.npy"}}
    graph_of(r=reader, k=kernel("", code=None, code_file="k.py", links={"x": "r.array"})).save(tmp_path / "g.kgraph")
    user = open_window(kg.load(tmp_path / "g.kgraph"))
    assert user.viewer.shown.data == 2
    np.save(tmp_path / "x.npy", [4.0])
    user.until(lambda: user.viewer.shown.data == 8)
    (tmp_path / "k.py").write_text(code(DOUBLE.replace("2.0", "3.0")))
    user.until(lambda: user.viewer.shown.data == 12)
    assert user.code.editor.isReadOnly() and "3.0" in user.code.editor.code()


def test_mending_an_endless_loop_needs_no_stop(open_window, spare_worker, monkeypatch):
    user = open_window(graph_of(k=kernel(DOUBLE, values={"x": [1]})))
    monkeypatch.setattr(watchdog, "_STUCK_SECONDS", 1)
    user.document.edit("Hang", lambda graph: edits.set_keys(graph, "k", code=code(ENDLESS)))
    user.until(lambda: user.session.running)
    user.keys("Ctrl+Z")
    user.settle()
    assert user.item("k").state.is_current


def test_graph_code_is_edited_and_marked_in_its_own_tab(open_window):
    user = open_window(graph_of(k=kernel("outputs.y[0] = LEVEL", values={"x": [1]})))
    user.code.tabs.setCurrentIndex(1)
    user.click(user.code.editor)
    user.type("if True:\nLEVEL = 7.0 +")
    user.settle()
    assert user.code.editor.error_line == 2
    user.keys("Backspace", "Ctrl+A", "Tab", "Shift+Tab", "Shift+Tab", "Ctrl+End", "Home", "Tab")
    user.settle()
    assert user.document.graph.setting("code") == "if True:\n    LEVEL = 7.0 "
    assert user.viewer.shown.data == 7 and user.code.editor.error_line is None


def test_docks_remember_their_place_and_closing_ends_the_workers(open_window, spare_worker):
    first = open_window()
    first.window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, first.window.docks["Inspector"])
    workers = [p for p in psutil.Process().children() if "kernelgraph.worker" in p.cmdline()]
    first.keys("Ctrl+W")
    assert workers and not any(worker.is_running() for worker in workers)
    second = open_window().window
    assert second.dockWidgetArea(second.docks["Inspector"]) == Qt.DockWidgetArea.LeftDockWidgetArea


def test_a_failed_save_keeps_the_window_and_the_work(open_window, tmp_path):
    user = open_window()
    (folder := tmp_path / "gone").mkdir()
    user.document.save(folder / "g.kgraph")
    folder.rename(tmp_path / "elsewhere")
    user.add("time", 0.5)
    told = []

    def save(question):
        user.in_dialog(lambda box: (told.append(box.text()), box.accept()))
        question.button(QMessageBox.StandardButton.Save).click()

    user.in_dialog(save)
    user.keys("Ctrl+W")
    assert "not saved" in told[0] and user.window.isVisible() and user.window.isWindowModified()
