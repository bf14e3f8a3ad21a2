"""The code editor's commands."""

from functools import partial

from kernelgraph.editor.code import external
from kernelgraph.editor.code.panel import CodePanel
from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.model.editing.starters import STARTERS, Starter

_in_code = partial(Command, within="code")


def menus(code: CodePanel) -> Menus:
    editor, finder = code.editor, code.finder
    is_editable, can_fix = lambda: not editor.isReadOnly(), lambda: not code.document.read_only
    has_templates, can_open = lambda: not code.templates.isHidden(), lambda: not code.elsewhere.isHidden()

    def template(title: str, starter: Starter) -> Command:
        id = f"template_{starter.name}"
        return Command(id, f"&Template/{title}", "", lambda: code.start_from(starter), has_templates)

    return {
        "&Code": [
            _in_code("fix", "Quick Fi&x", "Alt+Return Alt+Enter", code.fix, can_fix),
            _in_code(
                "create", "Create &Missing Attributes", "Alt+Shift+Return Alt+Shift+Enter", code.create_missing, can_fix
            ),
            _in_code("complete", "C&omplete", "Ctrl+Space", code.assistant.complete, is_editable),
            _in_code("comment", "Toggle &Comment", "Ctrl+/", editor.toggle_comment, is_editable),
            *(template(title, starter) for title, starter in STARTERS.items()),
            None,
            _in_code("find", "&Find…", "Ctrl+F", finder.open),
            _in_code("replace", "&Replace…", "Ctrl+H", lambda: finder.open(replacing=True), is_editable),
            _in_code("find_next", "Find &Next", "F3", finder.step),
            _in_code("find_previous", "Find &Previous", "Shift+F3", lambda: finder.step(backwards=True)),
            None,
            Command("external", "Open in &External Editor", "Ctrl+Shift+O", code.open_externally, can_open, runs=True),
            Command("choose_editor", "C&hoose External Editor…", "", lambda: external.choose_editor(code)),
            None,
            _in_code("larger", "&Larger Text", "Ctrl+= Ctrl++", lambda: editor.zoom(1)),
            _in_code("smaller", "&Smaller Text", "Ctrl+-", lambda: editor.zoom(-1)),
            _in_code("usual_size", "&Usual Text Size", "Ctrl+0", lambda: editor.zoom(None)),
        ]
    }
