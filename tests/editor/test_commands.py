"""The command table, and all that is made from it. The welcome, and the layout on a small screen."""

import itertools

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QLabel

import kernelgraph as kg
from driver import Driver
from kernelgraph.editor import application, theme, welcome
from kernelgraph.editor.commands import shortcuts
from kernelgraph.editor.files import storage
from kernelgraph.editor.window import Window
from kernelgraph.model import examples
from support import graph_of, typed


def test_no_id_or_key_is_used_twice(open_window):
    commands = Window().commands
    rows = [command for menu in commands.table.values() for command in menu if command]
    assert len(rows) == len(commands)
    for first, second in itertools.combinations(rows, 2):
        if first.within == second.within or not (first.within and second.within):
            assert not [key for key in first.shortcuts if key in second.shortcuts], (first.id, second.id)


def test_every_icon_and_thumbnail_is_there(open_window):
    for name in filter(None, ["app", *(command.icon for command in Window().commands.rows.values())]):
        assert theme.icon(name).pixmap(256).width() >= 256, name
    sizes = {file.stem: QImage(file).size() for file in welcome.THUMBNAILS.iterdir()}
    assert sizes == dict.fromkeys(examples.paths(), welcome.THUMBNAIL_SIZE)


def test_a_first_start(open_window, qtbot, tmp_path):
    graph_of(gain=typed("float", 1.0)).save(path := tmp_path / "mine.kgraph")
    storage.note_recent(path)
    storage.note_recent(tmp_path / "deleted.kgraph")
    user = Driver(application.first_window(None), qtbot)
    window = user.window

    def row(choices, text):
        (item,) = (item for item in map(choices.item, range(choices.count())) if item.text() == text)
        choices.scrollToItem(item)
        return choices.viewport().mapTo(window, choices.visualItemRect(item).center())

    def run(words):
        user.keys("Ctrl+P")
        user.type(words + "\n")

    # The welcome hides nothing that runs, and stays while examples are looked through.
    assert window.welcome.isVisible() and user.canvas.hasFocus() and user.session.playing
    assert user.document.root.data == kg.load(examples.paths()[examples.FIRST]).data
    user.click(row(window.welcome.examples, "harmonics"))
    user.until(lambda: user.document.root.setting("title") == "Square wave from sines")
    user.settle()
    assert window.welcome.recent.count() == 1
    user.select(next(iter(user.nodes)))
    assert not window.welcome and user.code.editor.visibleRegion().boundingRect().height() > 200
    user.keys("Ctrl+Shift+H")
    user.click(row(window.welcome.recent, "mine.kgraph"))
    assert user.document.root.path == path and not window.welcome and user.canvas.hasFocus()

    # The palette finds nodes, commands and files, and runs nothing that is off.
    run("gain")
    assert user.document.selection == ["gain"]
    run("delete")
    assert not user.nodes
    run("ungroup")
    assert QApplication.activePopupWidget()
    user.keys("Esc")
    run("edit undo")
    assert list(user.nodes) == ["gain"]
    run("panels viewer")
    assert window.docks["Viewer"].isHidden()
    run("reset layout")
    run("harmonics")
    assert user.viewer.isVisible() and not user.document.root.path
    run("recent mine")
    assert user.document.root.path == path

    # The sheet has every key that the menus have.
    user.keys("F1")
    sheet = window.findChild(shortcuts.Sheet)
    shown = {label.text() for label in sheet.findChildren(QLabel) if label.isVisible()}
    keyed = [action.shortcut() for action in window.commands.values() if action.shortcuts()]
    assert {key.toString(key.SequenceFormat.NativeText) for key in keyed} <= shown
    sheet.close()
    user.activate()

    # Every panel has room on a laptop, and a key that leads to it.
    user.keys("Ctrl+N")
    user.add("kernel", 0.3)
    window.resize(1366, 700)
    qtbot.wait(50)
    run("reset layout")
    assert window.size().toTuple() == (1366, 700)
    for number, panel in enumerate((user.canvas, user.code, user.viewer, user.inspector), 1):
        user.keys(f"Ctrl+{number}")
        assert panel.hasFocus() or panel.isAncestorOf(QApplication.focusWidget())
        assert panel.isVisible() and panel.width() > 320 and panel.height() > 220
    height = user.canvas.height()
    user.keys("Ctrl+M")
    assert user.canvas.height() > 2 * height and not user.code.isVisible()
    user.keys("Ctrl+M")
    assert user.canvas.height() == height and user.viewer.isVisible()
