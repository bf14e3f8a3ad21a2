"""Every command of the editor, as data. The menus and the toolbar are made from this one table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QApplication

from kernelgraph.editor import operations
from kernelgraph.editor.canvas.canvas import Canvas
from kernelgraph.editor.document import Document
from kernelgraph.editor.files import Files
from kernelgraph.editor.session import Session
from kernelgraph.editor.status import failures
from kernelgraph.model.specs import CORE

Key = QKeySequence.StandardKey


class Editor(Protocol):
    document: Document
    session: Session
    canvas: Canvas
    files: Files

    def close(self) -> bool: ...
    def new_window(self) -> object: ...
    def enlarge_canvas(self) -> None: ...
    def reset_layout(self) -> None: ...
    def about(self) -> None: ...


@dataclass(frozen=True)
class Command:
    id: str
    title: str
    keys: Key | str  # several are separated by spaces
    run: Callable[[Editor], object]
    enabled: Callable[[Editor], object] = lambda editor: True
    icon: str = ""
    on_canvas: bool = False  # its keys work only while the canvas has the focus
    edits: bool = False  # it is off in a read-only group


def _edit(
    id: str,
    title: str,
    keys: Key | str,
    run: Callable[[Editor], object],
    enabled: Callable[[Editor], object] = lambda editor: True,
    icon: str = "",
) -> Command:
    """One that changes the nodes on the canvas."""
    return Command(id, title, keys, run, enabled, icon, on_canvas=True, edits=True)


def _has_selection(editor: Editor) -> object:
    return editor.document.selection


def _has_group(editor: Editor) -> object:
    return operations.selected_group(editor.document)


def _is_trusted(editor: Editor) -> bool:
    return editor.document.trusted


# None is a separator.
MENUS: dict[str, list[Command | None]] = {
    "&File": [
        Command("new", "&New", Key.New, lambda e: e.files.new()),
        Command("new_window", "New &Window", "Ctrl+Shift+N", lambda e: e.new_window()),
        Command("open", "&Open…", Key.Open, lambda e: e.files.open()),
        Command("import", "&Import Omniverse Scene…", "Ctrl+I", lambda e: e.files.import_scene()),
        None,
        Command("save", "&Save", Key.Save, lambda e: e.files.save()),
        Command("save_as", "Save &As…", "Ctrl+Shift+S", lambda e: e.files.save_as()),
        None,
        Command("close", "&Close Window", "Ctrl+W", lambda e: e.close()),
        Command("quit", "&Quit", "Ctrl+Q", lambda e: QApplication.closeAllWindows()),
    ],
    "&Edit": [
        Command("undo", "&Undo", Key.Undo, lambda e: e.document.undo()),
        Command("redo", "&Redo", "Ctrl+Shift+Z Ctrl+Y", lambda e: e.document.redo()),
        None,
        _edit("cut", "Cu&t", Key.Cut, lambda e: e.canvas.cut(), _has_selection),
        Command("copy", "&Copy", Key.Copy, lambda e: e.canvas.copy(), _has_selection, on_canvas=True),
        _edit("paste", "&Paste", Key.Paste, lambda e: e.canvas.paste()),
        _edit("delete", "&Delete", "Del Backspace", lambda e: e.canvas.delete(), _has_selection),
        Command("select_all", "Select A&ll", Key.SelectAll, lambda e: e.canvas.select_all(), on_canvas=True),
    ],
    "&Node": [
        _edit("add", "&Add Node…", "Tab", lambda e: e.canvas.search(), icon="add"),
        _edit("note", "Add &Note", "N", lambda e: e.canvas.add(CORE["note"])),
        _edit("backdrop", "Add Back&drop", "Ctrl+B", lambda e: e.canvas.add(CORE["backdrop"])),
        _edit("link", "&Link Group from File…", "Ctrl+L", lambda e: e.canvas.link_group(e.files.choose_group())),
        None,
        _edit("rename", "&Rename", "F2", lambda e: e.canvas.rename(), lambda e: e.document.node),
        _edit(
            "bypass",
            "&Bypass",
            "B",
            lambda e: operations.bypass(e.document),
            lambda e: operations.can_bypass(e.document),
        ),
        _edit(
            "convert",
            "Convert to &Kernel",
            "Ctrl+K",
            lambda e: operations.convert(e.session),
            lambda e: operations.can_convert(e.document),
        ),
        None,
        _edit("group", "&Group", "Ctrl+G", lambda e: operations.group(e.document), _has_selection),
        _edit("ungroup", "&Ungroup", "Ctrl+Shift+G", lambda e: operations.ungroup(e.document), _has_group),
        Command(
            "enter", "&Open Group", "Return Enter", lambda e: operations.enter(e.document), _has_group, on_canvas=True
        ),
        Command("leave", "L&eave Group", "Alt+Up", lambda e: operations.leave(e.document), lambda e: e.document.group),
        Command(
            "embed",
            "&Make Editable Copy",
            "Ctrl+Shift+E",
            lambda e: operations.embed(e.document),
            lambda e: operations.group_to_embed(e.document),
        ),
    ],
    "&Run": [
        Command("run", "&Run", "Ctrl+Return Ctrl+Enter", lambda e: e.session.run(), _is_trusted, "run"),
        Command(
            "stop",
            "&Stop",
            "Ctrl+.",
            lambda e: e.session.stop(),
            lambda e: e.session.is_held_up or e.session.playing,
            "stop",
        ),
        Command(
            "write",
            "&Write Files",
            "Ctrl+E",
            lambda e: e.session.write(),
            lambda e: e.document.trusted and e.document.root_wiring.writers,
            "write",
        ),
        Command(
            "error", "&Go to Error", "F8", lambda e: operations.go_to_error(e.session), lambda e: failures(e.session)
        ),
        None,
        Command("reset", "R&eset to Frame 0", "Ctrl+R", lambda e: e.session.reset(), _is_trusted, "reset"),
        Command("play", "&Play", "Space", lambda e: e.session.play(not e.session.playing), _is_trusted, "play"),
        Command("step", "S&tep One Frame", "Ctrl+Right", lambda e: e.session.step(), _is_trusted, "step"),
    ],
    "&View": [
        Command("frame", "&Frame All Nodes", "F", lambda e: e.canvas.frame_all(), icon="frame", on_canvas=True),
        Command("enlarge", "&Enlarge Canvas", "Ctrl+M", lambda e: e.enlarge_canvas()),
        Command("reset_layout", "&Reset Layout", "", lambda e: e.reset_layout()),
        None,
    ],
    "&Help": [Command("about", "&About Kernelgraph", "", lambda e: e.about())],
}
COMMANDS = {command.id: command for commands in MENUS.values() for command in commands if command}
TOOLBAR = ["add", "frame", None, "run", "stop", "write", None, "reset", "play", "step"]
CANVAS_MENU = ["add", "note", "backdrop", "link", None, "paste", "select_all", None, "frame", "enlarge", "leave"]
NODE_MENU = [
    *("rename", "bypass", "convert", None),
    *("group", "ungroup", "enter", "embed", "backdrop", None),
    *("cut", "copy", "delete"),
]
