"""The canvas's commands, and its context menus."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from kernelgraph.editor.canvas import personal
from kernelgraph.editor.canvas.canvas import Canvas
from kernelgraph.editor.canvas.personal_dialog import SaveDialog
from kernelgraph.editor.commands import operations
from kernelgraph.editor.commands.command import Command, Key, Menus
from kernelgraph.model.specs import CORE

CANVAS_MENU = [
    *("add", "reroute", "note", "backdrop", "link", None),
    *("paste", "select_all", "arrange", None),
    *("frame", "enlarge", "leave"),
]
NODE_MENU = [
    *("rename", "bypass", "convert", None),
    *("group", "simulate", "ungroup", "enter", "embed", "backdrop", "arrange", None),
    *("cut", "copy", "duplicate", "delete", "dissolve", None, "keep"),
]
_on_canvas = partial(Command, within="canvas")
_edit = partial(Command, within="canvas", edits=True)


def menus(canvas: Canvas, choose_group: Callable[[], Path | None]) -> Menus:
    document = canvas.document
    has_selection, has_group = lambda: document.selection, partial(operations.selected_group, document)
    can_bypass, can_convert = partial(operations.can_bypass, document), partial(operations.can_convert, document)
    can_embed, can_save = partial(operations.group_to_embed, document), partial(personal.can_save, document)

    def save() -> None:
        SaveDialog(canvas.window(), document).exec()

    return {
        "&Edit": [
            _edit("cut", "Cu&t", Key.Cut, canvas.cut, has_selection),
            _on_canvas("copy", "&Copy", Key.Copy, canvas.copy, has_selection),
            _edit("paste", "&Paste", Key.Paste, canvas.paste),
            _edit("duplicate", "Dup&licate", "Ctrl+D", canvas.duplicate, has_selection),
            _edit("delete", "&Delete", "Del Backspace", canvas.delete, has_selection),
            _edit("dissolve", "Delete and Reli&nk", "Ctrl+Del Ctrl+Backspace", canvas.dissolve, has_selection),
            _on_canvas("select_all", "Select A&ll", Key.SelectAll, canvas.select_all),
        ],
        "&Node": [
            _edit("add", "&Add Node…", "Tab", canvas.search, icon="add"),
            _edit("reroute", "Add Rero&ute", "R", canvas.add_reroute),
            _edit("note", "Add &Note", "N", lambda: canvas.add(CORE["note"])),
            _edit("backdrop", "Add Back&drop", "Ctrl+B", lambda: canvas.add(CORE["backdrop"])),
            _edit("link", "&Link Group from File…", "Ctrl+L", lambda: canvas.link_group(choose_group())),
            None,
            _edit("rename", "&Rename", "F2", canvas.rename, lambda: document.node),
            _edit("bypass", "&Bypass", "B", lambda: operations.bypass(document), can_bypass),
            _edit("convert", "Convert to &Kernel", "Ctrl+K", lambda: operations.convert(canvas.session), can_convert),
            _edit("arrange", "Lay Ou&t Nodes", "L", canvas.arrange, lambda: document.graph.nodes),
            None,
            _edit("group", "&Group", "Ctrl+G", lambda: operations.group(document), has_selection),
            _edit(
                "simulate", "Wrap in S&imulation Loop", "Ctrl+Alt+G", lambda: operations.loop(document), has_selection
            ),
            _edit("ungroup", "&Ungroup", "Ctrl+Shift+G", lambda: operations.ungroup(document), has_group),
            _on_canvas("enter", "&Open Group", "Return Enter", lambda: operations.enter(document), has_group),
            Command("leave", "L&eave Group", "Alt+Up", lambda: operations.leave(document), lambda: document.group),
            Command("embed", "&Make Editable Copy", "Ctrl+Shift+E", lambda: operations.embed(document), can_embed),
            None,
            Command("keep", "&Save to My Library…", "Ctrl+Shift+K", save, can_save),
            Command("my_library", "Show My Library's &Folder", "", lambda: personal.show_folder(document)),
        ],
        "&View": [_on_canvas("frame", "&Frame All Nodes", "F", canvas.frame_all, icon="frame")],
    }
