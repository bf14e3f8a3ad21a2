"""The one dark theme: its colours, icons and style sheet."""

from pathlib import Path
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPalette
from PySide6.QtWidgets import QApplication

import kernelgraph_resources
from kernelgraph.model.layout import palette
from kernelgraph.model.types import Type

_RESOURCES = Path(kernelgraph_resources.__file__).parent

COLORS = palette.COLORS


def color(name: str) -> QColor:
    return QColor(COLORS[name])


def header_color(node_type: str) -> QColor:
    return QColor(palette.header_color(node_type))


def type_color(type: Type) -> QColor:
    return QColor(palette.type_color(type))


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
    colors = QPalette(color("raised"), color("panel"))
    Role = QPalette.ColorRole
    for role, name in {
        Role.Base: "deep",
        Role.AlternateBase: "canvas",
        Role.Highlight: "selection",
        Role.PlaceholderText: "faint",
        Role.Link: "accent",
        Role.HighlightedText: "text",
    }.items():
        colors.setColor(role, color(name))
    for role in (Role.Text, Role.WindowText, Role.ButtonText):
        colors.setColor(role, color("text"))
        colors.setColor(QPalette.ColorGroup.Disabled, role, color("faint"))
    application.setPalette(colors)
    sheet = Template((_RESOURCES / "theme.qss").read_text(encoding="utf-8"))
    application.setStyleSheet(sheet.substitute(COLORS, icons=(_RESOURCES / "icons").as_posix()))
    application.setWindowIcon(icon("app"))
