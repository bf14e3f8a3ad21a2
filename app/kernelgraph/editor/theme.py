"""The one dark theme: its colours, icons and style sheet."""

from pathlib import Path
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPalette
from PySide6.QtWidgets import QApplication

import kernelgraph_resources
from kernelgraph.model.types import Type
from kernelgraph.worker.protocol.views import BACKGROUND

_RESOURCES = Path(kernelgraph_resources.__file__).parent

COLORS = {
    "deep": BACKGROUND,
    "canvas": "#1b1d23",
    "panel": "#23262e",
    "raised": "#2c303a",
    "line": "#3b404d",
    "selection": "#2f4f7a",
    "faint": "#5d6472",
    "dim": "#949bab",
    "text": "#d7dae0",
    "accent": "#5aa9ff",
    "good": "#7fd18b",
    "warning": "#f0c05a",
    "warning_ground": "#40371f",
    "error": "#ff6b6b",
    "error_text": "#ffb4b4",
    "error_ground": "#43252a",
    "note": "#34322a",
    "note_line": "#5c5640",
    "note_text": "#e2dcc3",
}
_HEADERS = {
    **dict.fromkeys(["kernel", "python"], "#35598c"),
    **dict.fromkeys(["time", "feedback", "loop", "pointer"], "#5d4a8a"),
    **{"input": "#35694d", "output": "#7d5230", "group": "#7a4266"},
}


def color(name: str) -> QColor:
    return QColor(COLORS[name])


def header_color(node_type: str) -> QColor:
    return QColor(_HEADERS.get(node_type, "#2f6570"))


def type_color(type: Type) -> QColor:
    """Returns a type's colour. Types that can be linked to each other mostly share one."""
    if type.is_bundle:
        return QColor("#5fd4c4")
    if not type.is_numeric:
        return QColor("#e58fb1" if type.is_text else "#9aa1b0")
    if type.name.startswith("color"):
        return QColor("#f0c05a")
    if type.element.shape:
        return QColor("#b195f5" if type.name.startswith("vec") else "#f09a6b")
    return QColor({"f": "#6cb8f5", "b": "#f08080"}.get(type.element.dtype.kind, "#7fd18b"))


def icon(name: str) -> QIcon:
    return QIcon(str(_RESOURCES / "icons" / f"{name}.svg"))


def command_icon(name: str) -> QIcon:
    """Returns an icon with its own disabled look, since the Fusion style barely dims a light icon."""
    found = icon(name)
    faint = found.pixmap(16, 16)
    with QPainter(faint) as painter:
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceIn)
        painter.fillRect(faint.rect(), color("faint"))
    found.addPixmap(faint, QIcon.Mode.Disabled)
    return found


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setStyleHint(QFont.StyleHint.Monospace)
    font.setPointSizeF(QApplication.font().pointSizeF() + 0.5)
    return font


def apply(application: QApplication) -> None:
    application.setStyle("Fusion")
    application.styleHints().setColorScheme(Qt.ColorScheme.Dark)
    palette = QPalette(color("raised"), color("panel"))
    Role = QPalette.ColorRole
    for role, name in {
        Role.Base: "deep",
        Role.AlternateBase: "canvas",
        Role.Highlight: "selection",
        Role.PlaceholderText: "faint",
        Role.Link: "accent",
        Role.HighlightedText: "text",
    }.items():
        palette.setColor(role, color(name))
    for role in (Role.Text, Role.WindowText, Role.ButtonText):
        palette.setColor(role, color("text"))
        palette.setColor(QPalette.ColorGroup.Disabled, role, color("faint"))
    application.setPalette(palette)
    sheet = Template((_RESOURCES / "theme.qss").read_text(encoding="utf-8"))
    application.setStyleSheet(sheet.substitute(COLORS, icons=(_RESOURCES / "icons").as_posix()))
    application.setWindowIcon(icon("app"))
