"""Every command of the editor, as data. The menus and the toolbar are made from this one table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QApplication

from kernelgraph.editor.canvas.canvas import Canvas
from kernelgraph.editor.document import Document
from kernelgraph.editor.files import Files
from kernelgraph.editor.session import Session

Key = QKeySequence.StandardKey


class Editor(Protocol):
    document: Document
    session: Session
    canvas: Canvas
    files: Files

    def close(self) -> bool: ...
    def new_window(self) -> object: ...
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


def _has_selection(editor: Editor) -> object:
    return editor.document.selection


def _is_trusted(editor: Editor) -> bool:
    return editor.document.trusted


# None is a separator.
MENUS: dict[str, list[Command | None]] = {
    "&File": [
        Command("new", "&New", Key.New, lambda e: e.files.new()),
        Command("new_window", "New &Window", "Ctrl+Shift+N", lambda e: e.new_window()),
        Command("open", "&Open…", Key.Open, lambda e: e.files.open()),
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
        Command("add", "&Add Node…", "Tab", lambda e: e.canvas.search(), icon="add", on_canvas=True),
        Command("cut", "Cu&t", Key.Cut, lambda e: e.canvas.cut(), _has_selection, on_canvas=True),
        Command("copy", "&Copy", Key.Copy, lambda e: e.canvas.copy(), _has_selection, on_canvas=True),
        Command("paste", "&Paste", Key.Paste, lambda e: e.canvas.paste(), on_canvas=True),
        Command("delete", "&Delete", "Del Backspace", lambda e: e.canvas.delete(), _has_selection, on_canvas=True),
        Command("select_all", "Select A&ll", Key.SelectAll, lambda e: e.canvas.select_all(), on_canvas=True),
    ],
    "&Run": [
        Command("run", "&Run", "Ctrl+Return Ctrl+Enter", lambda e: e.session.run(), _is_trusted, "run"),
        Command(
            "stop",
            "&Stop",
            "Ctrl+.",
            lambda e: e.session.stop(),
            lambda e: e.session.running or e.session.playing,
            "stop",
        ),
        None,
        Command("reset", "R&eset to Frame 0", "Ctrl+R", lambda e: e.session.reset(), _is_trusted, "reset"),
        Command("play", "&Play", "Space", lambda e: e.session.play(not e.session.playing), _is_trusted, "play"),
        Command("step", "S&tep One Frame", "Ctrl+Right", lambda e: e.session.step(), _is_trusted, "step"),
    ],
    "&View": [
        Command("frame", "&Frame All Nodes", "F", lambda e: e.canvas.frame_all(), icon="frame", on_canvas=True),
        Command("reset_layout", "&Reset Layout", "", lambda e: e.reset_layout()),
        None,
    ],
    "&Help": [Command("about", "&About Kernelgraph", "", lambda e: e.about())],
}
COMMANDS = {command.id: command for commands in MENUS.values() for command in commands if command}
TOOLBAR = ["add", "frame", None, "run", "stop", None, "reset", "play", "step"]
CANVAS_MENU = ["add", None, "cut", "copy", "paste", "delete", None, "frame"]
