"""Every command of the editor, as data. Menus, toolbar, palette and shortcut sheet are made from this one table."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication

from kernelgraph.editor.canvas import commands as canvas
from kernelgraph.editor.code import commands as code
from kernelgraph.editor.commands.command import Command, Key, Menus
from kernelgraph.editor.export.commands import EXPORT
from kernelgraph.editor.fit import commands as fit
from kernelgraph.editor.session import commands as running
from kernelgraph.editor.sweep import commands as sweep
from kernelgraph.editor.viewer import commands as previews

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window

DOCKS = [*code.DOCKS, *fit.DOCKS]
_PANELS = {"Code": "Ctrl+2", "Viewer": "Ctrl+3", "Inspector": "Ctrl+4"} | {dock.title: dock.keys for dock in DOCKS}


def _can_undo(window: "Window") -> object:
    return window.code.is_pending or window.session.recorder.is_work or window.document.history.undo_label


def _switch(title: str) -> Command:
    return Command(
        f"toggle_{title.lower()}",
        f"&Panels/{title}",
        "",
        lambda w: w.docks[title].setVisible(w.docks[title].isHidden()),
        checked=lambda w: not w.docks[title].isHidden(),
    )


def _show(title: str, keys: str) -> Command:
    return Command(f"show_{title.lower()}", f"Go to {title}", keys, lambda w: w.docks.bring_forward(title))


def _merged(*tables: Menus) -> Menus:
    menus: Menus = {}
    for table in tables:
        for title, rows in table.items():
            menus[title] = [*menus[title], None, *rows] if menus.get(title) else rows
    return menus


_FIRST: Menus = {
    "&File": [
        Command("new", "&New", Key.New, lambda w: w.files.new()),
        Command("new_window", "New &Window", "Ctrl+Shift+N", lambda w: w.new_window()),
        Command("open", "&Open…", Key.Open, lambda w: w.files.open()),
        Command("import", "&Import Omniverse Scene…", "Ctrl+I", lambda w: w.files.import_scene()),
        None,
        Command("save", "&Save", Key.Save, lambda w: w.files.save()),
        Command("save_as", "Save &As…", "Ctrl+Shift+S", lambda w: w.files.save_as()),
        Command("reload", "Re&load from Disk", "", lambda w: w.files.reload(), lambda w: w.document.root.path),
        None,
        EXPORT,
        None,
        Command("close", "&Close Window", "Ctrl+W", lambda w: w.close()),
        Command("quit", "&Quit", "Ctrl+Q", lambda w: QApplication.closeAllWindows()),
    ],
    "&Edit": [
        Command("undo", "&Undo", Key.Undo, lambda w: w.document.undo(), _can_undo),
        Command(
            "redo", "&Redo", "Ctrl+Shift+Z Ctrl+Y", lambda w: w.document.redo(), lambda w: w.document.history.redo_label
        ),
    ],
    **{title: [] for title in ("&Node", "&Code", "&Run", "&View")},  # for their order
}
_TIMELINE = Command("show_timeline", "Go to Timeline", "Ctrl+7", lambda w: w.timeline.ruler.setFocus())
_LAST: Menus = {
    "&Window": [
        Command("show_canvas", "Go to Canvas", "Ctrl+1", lambda w: w.canvas.setFocus()),
        *sorted((*(_show(title, keys) for title, keys in _PANELS.items()), _TIMELINE), key=lambda row: str(row.keys)),
        None,
        *map(_switch, _PANELS),
        Command("enlarge", "&Enlarge Canvas", "Ctrl+M", lambda w: w.docks.enlarge_canvas()),
        Command("reset_layout", "&Reset Layout", "", lambda w: w.docks.reset()),
    ],
    "&Help": [
        Command("palette", "&Command Palette…", "Ctrl+P Ctrl+Shift+P", lambda w: w.show_palette(), icon="search"),
        Command("shortcuts", "&Keyboard Shortcuts", "F1", lambda w: w.show_shortcuts()),
        Command("welcome", "&Welcome", "Ctrl+Shift+H", lambda w: w.show_welcome()),
        None,
        Command("about", "&About Kernelgraph", "", lambda w: w.about()),
    ],
}
MENUS = _merged(_FIRST, canvas.MENUS, code.MENUS, running.MENUS, fit.MENUS, sweep.MENUS, previews.MENUS, _LAST)
COMMANDS = {command.id: command for commands in MENUS.values() for command in commands if command}
TOOLBAR = ["add", "frame", None, "live", "run", "stop", "write", None, "palette"]
SHORT_TITLES = {
    "clear_recording": "Clear Recording",
    "add": "Add Node",
    "frame": "Frame All",
    "live": "Live",
    "write": "Write",
    "palette": "Commands",
}
