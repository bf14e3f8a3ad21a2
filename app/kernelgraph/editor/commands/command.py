"""What a part of the editor brings to the window: rows of the action table, and docks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window

Key = QKeySequence.StandardKey
OfWindow: TypeAlias = Callable[["Window"], object]


@dataclass(frozen=True)
class Command:
    id: str
    title: str  # a slash puts it in a submenu: "&Template/&Stencil"
    keys: Key | str  # several are separated by spaces
    run: OfWindow
    enabled: OfWindow = lambda window: True  # asked often, so it must be quick
    icon: str = ""
    within: str = ""  # its keys work only while this panel has the focus: "canvas", "code" or "viewer"
    edits: bool = False  # it is off in a read-only group
    checked: OfWindow | None = None  # makes it a switch, which `run` must flip

    @property
    def name(self) -> str:
        """As prose has it."""
        return self.title.replace("&", "").replace("/", ": ").removesuffix("…")

    @property
    def shortcuts(self) -> list[QKeySequence]:
        keys = self.keys
        return [QKeySequence(key) for key in keys.split()] if isinstance(keys, str) else QKeySequence.keyBindings(keys)


Menus: TypeAlias = dict[str, list[Command | None]]  # None is a separator


@dataclass(frozen=True)
class Dock:
    title: str
    make: Callable[["Window"], QWidget]
    behind: str  # it starts as a tab behind this dock: "Inspector", "Code" or "Viewer"
    keys: str = ""  # bring it forward
    is_tall: bool = False  # it stays a tab, even where the others behind the inspector have room under it


def is_trusted(window: "Window") -> bool:
    return window.document.trusted
