"""One row of the command table. Each folder's `commands.py` builds its rows from the objects that they act on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from PySide6.QtGui import QKeySequence

Key = QKeySequence.StandardKey
Callback: TypeAlias = Callable[[], object]


@dataclass(frozen=True)
class Command:
    id: str
    title: str  # a slash puts it in a submenu: "&Template/&Stencil"
    keys: Key | str  # several are separated by spaces
    run: Callback
    enabled: Callback = lambda: True  # called often, so it must be quick
    icon: str = ""
    within: str = ""  # its keys work only while this panel has the focus: "canvas", "code" or "viewer"
    edits: bool = False  # it is disabled in a read-only group
    runs: bool = False  # it is disabled until the graph is trusted
    checked: Callback | None = None  # makes it a switch, which `run` must flip
    appearance: Callable[[], tuple[str, str]] | None = None  # the current title and icon, if those vary

    @property
    def name(self) -> str:
        """The title with no menu markup."""
        return self.title.replace("&", "").replace("/", ": ").removesuffix("…")

    @property
    def shortcuts(self) -> list[QKeySequence]:
        keys = self.keys
        return [QKeySequence(key) for key in keys.split()] if isinstance(keys, str) else QKeySequence.keyBindings(keys)


Menus: TypeAlias = dict[str, list[Command | None]]  # by menu title. None is a separator.
