"""The canvas's rows of the action table."""

from typing import TYPE_CHECKING

from kernelgraph.editor.canvas import personal
from kernelgraph.editor.canvas.personal_dialog import SaveDialog
from kernelgraph.editor.commands import operations
from kernelgraph.editor.commands.command import Command, Key, Menus, OfWindow
from kernelgraph.model.specs import CORE

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window


def _edit(
    id: str, title: str, keys: Key | str, run: OfWindow, enabled: OfWindow = lambda w: True, icon: str = ""
) -> Command:
    """One that changes the nodes on the canvas."""
    return Command(id, title, keys, run, enabled, icon, within="canvas", edits=True)


def _has_selection(window: "Window") -> object:
    return window.document.selection


def _has_group(window: "Window") -> object:
    return operations.selected_group(window.document)


MENUS: Menus = {
    "&Edit": [
        _edit("cut", "Cu&t", Key.Cut, lambda w: w.canvas.cut(), _has_selection),
        Command("copy", "&Copy", Key.Copy, lambda w: w.canvas.copy(), _has_selection, within="canvas"),
        _edit("paste", "&Paste", Key.Paste, lambda w: w.canvas.paste()),
        _edit("duplicate", "Dup&licate", "Ctrl+D", lambda w: w.canvas.duplicate(), _has_selection),
        _edit("delete", "&Delete", "Del Backspace", lambda w: w.canvas.delete(), _has_selection),
        _edit(
            "dissolve", "Delete and Reli&nk", "Ctrl+Del Ctrl+Backspace", lambda w: w.canvas.dissolve(), _has_selection
        ),
        Command("select_all", "Select A&ll", Key.SelectAll, lambda w: w.canvas.select_all(), within="canvas"),
    ],
    "&Node": [
        _edit("add", "&Add Node…", "Tab", lambda w: w.canvas.search(), icon="add"),
        _edit("note", "Add &Note", "N", lambda w: w.canvas.add(CORE["note"])),
        _edit("backdrop", "Add Back&drop", "Ctrl+B", lambda w: w.canvas.add(CORE["backdrop"])),
        _edit("link", "&Link Group from File…", "Ctrl+L", lambda w: w.canvas.link_group(w.files.choose_group())),
        None,
        _edit("rename", "&Rename", "F2", lambda w: w.canvas.rename(), lambda w: w.document.node),
        _edit(
            "bypass",
            "&Bypass",
            "B",
            lambda w: operations.bypass(w.document),
            lambda w: operations.can_bypass(w.document),
        ),
        _edit(
            "convert",
            "Convert to &Kernel",
            "Ctrl+K",
            lambda w: operations.convert(w.session),
            lambda w: operations.can_convert(w.document),
        ),
        _edit("arrange", "Lay Ou&t Nodes", "L", lambda w: w.canvas.arrange(), lambda w: w.document.graph.nodes),
        None,
        _edit("group", "&Group", "Ctrl+G", lambda w: operations.group(w.document), _has_selection),
        _edit("ungroup", "&Ungroup", "Ctrl+Shift+G", lambda w: operations.ungroup(w.document), _has_group),
        Command(
            "enter", "&Open Group", "Return Enter", lambda w: operations.enter(w.document), _has_group, within="canvas"
        ),
        Command("leave", "L&eave Group", "Alt+Up", lambda w: operations.leave(w.document), lambda w: w.document.group),
        Command(
            "embed",
            "&Make Editable Copy",
            "Ctrl+Shift+E",
            lambda w: operations.embed(w.document),
            lambda w: operations.group_to_embed(w.document),
        ),
        None,
        Command(
            "keep",
            "&Save to My Library…",
            "Ctrl+Shift+K",
            lambda w: SaveDialog(w, w.document).exec(),
            lambda w: personal.can_save(w.document),
        ),
        Command("my_library", "Show My Library's &Folder", "", lambda w: personal.show_folder(w.document)),
    ],
    "&View": [
        Command("frame", "&Frame All Nodes", "F", lambda w: w.canvas.frame_all(), icon="frame", within="canvas"),
    ],
}
CANVAS_MENU = [
    "add",
    "note",
    "backdrop",
    "link",
    None,
    "paste",
    "select_all",
    "arrange",
    None,
    "frame",
    "enlarge",
    "leave",
]
NODE_MENU = [
    *("rename", "bypass", "convert", None),
    *("group", "ungroup", "enter", "embed", "backdrop", "arrange", None),
    *("cut", "copy", "duplicate", "delete", "dissolve", None, "keep"),
]
