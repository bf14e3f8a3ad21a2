"""The commands that span several panels, and the toolbar's contents."""

from kernelgraph.editor.code.panel import CodePanel
from kernelgraph.editor.commands.command import Callback, Command, Key, Menus
from kernelgraph.editor.docks import Docks
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import menu_text

TOOLBAR = ["add", "frame", None, "live", "run", "stop", "write", None, "palette"]
SHORT_TITLES = {
    "clear_recording": "Clear Recording",
    "add": "Add Node",
    "frame": "Frame All",
    "live": "Live",
    "write": "Write",
    "palette": "Commands",
}
_DOCKS = ("Code", "Viewer", "Inspector", "Problems", "Console", "Fit")
_PLACES = ("Canvas", "Code", "Viewer", "Inspector", "Problems", "Console", "Timeline", "Fit")  # from Ctrl+1 on


def history_menus(session: Session, code: CodePanel) -> Menus:
    document = session.document

    def undone() -> str | None:
        pending = "Record Pointer" if session.recorder.is_unsaved else "Typing" if code.is_pending else ""
        return pending or document.history.undo_label

    def command(title: str, keys: Key | str, run: Callback, edit: Callback) -> Command:
        def appearance() -> tuple[str, str]:
            return "&" + menu_text(f"{title} {edit() or ''}"), ""

        return Command(title.lower(), f"&{title}", keys, run, edit, appearance=appearance)

    undo = command("Undo", Key.Undo, document.undo, undone)
    return {"&Edit": [undo, command("Redo", "Ctrl+Shift+Z Ctrl+Y", document.redo, lambda: document.history.redo_label)]}


def panel_menus(docks: Docks, focus_canvas: Callback, focus_timeline: Callback) -> Menus:
    def switch(title: str) -> Command:
        def is_shown() -> bool:
            return not docks[title].isHidden()

        id = f"toggle_{title.lower()}"
        return Command(id, f"&Panels/{title}", "", lambda: docks[title].setVisible(not is_shown()), checked=is_shown)

    def go_to(number: int, title: str) -> Command:
        focus = {"Canvas": focus_canvas, "Timeline": focus_timeline}.get(title, lambda: docks.bring_forward(title))
        return Command(f"show_{title.lower()}", f"Go to {title}", f"Ctrl+{number}", focus)

    return {
        "&Window": [
            *(go_to(number, title) for number, title in enumerate(_PLACES, 1)),
            None,
            *map(switch, _DOCKS),
            Command("enlarge", "&Enlarge Canvas", "Ctrl+M", docks.enlarge_canvas),
            Command("reset_layout", "&Reset Layout", "", docks.reset),
        ]
    }
