"""The code editor's rows of the action table, and its docks."""

from typing import TYPE_CHECKING

from kernelgraph.editor.code import external
from kernelgraph.editor.code.console import Console
from kernelgraph.editor.code.problems import Problems
from kernelgraph.editor.commands.command import Command, Dock, Menus, OfWindow
from kernelgraph.model.editing.starters import STARTERS, Starter

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window


def _is_editable(window: "Window") -> bool:
    return not window.code.editor.isReadOnly()


def _can_fix(window: "Window") -> bool:
    """Also where the code is in a file."""
    return not window.document.read_only


def _in_code(id: str, title: str, keys: str, run: OfWindow, enabled: OfWindow = lambda w: True) -> Command:
    return Command(id, title, keys, run, enabled, within="code")


def _template(title: str, starter: Starter) -> Command:
    return Command(
        f"template_{starter.name}",
        f"&Template/{title}",
        "",
        lambda w: w.code.start_from(starter),
        lambda w: not w.code.templates.isHidden(),
    )


MENUS: Menus = {
    "&Code": [
        _in_code("fix", "Create &Missing Attributes", "Alt+Return Alt+Enter", lambda w: w.code.fix(), _can_fix),
        _in_code("complete", "C&omplete", "Ctrl+Space", lambda w: w.code.assistant.complete(), _is_editable),
        _in_code("comment", "Toggle &Comment", "Ctrl+/", lambda w: w.code.editor.toggle_comment(), _is_editable),
        *(_template(title, starter) for title, starter in STARTERS.items()),
        None,
        _in_code("find", "&Find…", "Ctrl+F", lambda w: w.code.finder.open()),
        _in_code("replace", "&Replace…", "Ctrl+H", lambda w: w.code.finder.open(replacing=True), _is_editable),
        _in_code("find_next", "Find &Next", "F3", lambda w: w.code.finder.step()),
        _in_code("find_previous", "Find &Previous", "Shift+F3", lambda w: w.code.finder.step(backwards=True)),
        None,
        Command(
            "external",
            "Open in &External Editor",
            "Ctrl+Shift+O",
            lambda w: w.code.open_externally(),
            lambda w: w.document.trusted and not w.code.elsewhere.isHidden(),
        ),
        Command("choose_editor", "C&hoose External Editor…", "", external.choose_editor),
        None,
        _in_code("larger", "&Larger Text", "Ctrl+= Ctrl++", lambda w: w.code.editor.zoom(1)),
        _in_code("smaller", "&Smaller Text", "Ctrl+-", lambda w: w.code.editor.zoom(-1)),
        _in_code("usual_size", "&Usual Text Size", "Ctrl+0", lambda w: w.code.editor.zoom(None)),
    ]
}
DOCKS = [
    Dock("Problems", lambda w: Problems(w.document, w.session, w.code), behind="Inspector", keys="Ctrl+5"),
    Dock("Console", lambda w: Console(w.document, w.session), behind="Inspector", keys="Ctrl+6"),
]
