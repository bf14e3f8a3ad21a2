"""Lists the command table's keys, as a sheet in the editor and as a table in the manual."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QFormLayout, QScrollArea, QWidget

from kernelgraph.editor.commands.command import Menus
from kernelgraph.editor.widgets import box, label

_COLUMNS = 3
_WITHIN = {"canvas": "On the canvas", "code": "In the code", "viewer": "In a viewer"}
Format = QKeySequence.SequenceFormat


def sections(menus: Menus, format: Format) -> dict[str, list[tuple[str, str]]]:
    """Groups keys and names by menu if they work everywhere, and otherwise by the panel that needs the focus."""
    by_menu: dict[str, list[tuple[str, str]]] = {}
    by_panel: dict[str, list[tuple[str, str]]] = {}
    for menu, commands in menus.items():
        for command in commands:
            if command and command.shortcuts:
                table, title = (by_panel, _WITHIN[command.within]) if command.within else (by_menu, menu)
                name = command.name.rpartition(": ")[2] if command.within else command.name
                row = command.shortcuts[0].toString(format), name
                table.setdefault(title.replace("&", ""), []).append(row)
    return by_menu | by_panel


def markdown(menus: Menus) -> str:
    rows = [
        f"| {title} | {' · '.join(f'`{keys}` {name}' for keys, name in rows)} |"
        for title, rows in sections(menus, Format.PortableText).items()
    ]
    return "\n".join(["| Menu or panel | Keys |", "|---|---|", *rows, ""])


class Sheet(QDialog):
    def __init__(self, window: QWidget, menus: Menus) -> None:
        super().__init__(window, windowTitle="Keyboard Shortcuts")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        columns = [QWidget() for _ in range(_COLUMNS)]
        forms = [QFormLayout(column, horizontalSpacing=14, verticalSpacing=3) for column in columns]
        parts = sections(menus, Format.NativeText)
        total, done = sum(len(rows) + 1 for rows in parts.values()), 0
        for title, rows in parts.items():
            form = forms[(done + len(rows) // 2) * _COLUMNS // total]
            form.addRow(label(title, "heading"))
            for keys, name in rows:
                form.addRow(label(keys, "key"), label(name))
            done += len(rows) + 1
        page = box(*columns, across=True, margin=10, spacing=12)
        scroller = QScrollArea(widgetResizable=True)
        scroller.setWidget(page)
        box(scroller, into=self)
        self.resize(page.sizeHint().boundedTo(self.screen().availableSize() * 0.95))
