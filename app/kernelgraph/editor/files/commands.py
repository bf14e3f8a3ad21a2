"""The File menu's commands, and its lists of recent files and examples."""

from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from kernelgraph.editor.commands.command import Callback, Command, Key, Menus
from kernelgraph.editor.files import recording, storage
from kernelgraph.editor.files.files import Files
from kernelgraph.editor.welcome import gallery
from kernelgraph.editor.widgets import menu_text


def menus(files: Files, new_window: Callback) -> Menus:
    return {
        "&File": [
            Command("new", "&New", Key.New, files.new),
            Command("new_window", "New &Window", "Ctrl+Shift+N", new_window),
            Command("open", "&Open…", Key.Open, files.open),
            Command("import", "&Import Omniverse Scene…", "Ctrl+I", files.import_scene),
            Command("record_script", "Record Scri&pt…", "", partial(recording.record_script, files)),
            None,
            Command("save", "&Save", Key.Save, files.save),
            Command("save_as", "Save &As…", "Ctrl+Shift+S", files.save_as),
            Command("reload", "Re&load from Disk", "", files.reload, lambda: files.document.root.path),
        ]
    }


def insert_submenus(parent: QMenu, before: QAction, files: Files) -> None:
    for title, fill in (("Open &Recent", _list_recent), ("Open &Example", _list_examples)):
        parent.insertMenu(before, menu := QMenu(title, parent))
        menu.aboutToShow.connect(partial(fill, menu, files))


def _list_recent(menu: QMenu, files: Files) -> None:
    menu.clear()
    for path in storage.recent():
        menu.addAction(menu_text(str(path)), partial(files.open, path))
    if menu.isEmpty():
        menu.addAction("No graphs yet").setEnabled(False)


def _list_examples(menu: QMenu, files: Files) -> None:
    menu.clear()
    for name, graph in gallery().items():
        menu.addAction(menu_text(graph.setting("title")), partial(files.open_example, name))
