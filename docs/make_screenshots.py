"""Remakes the pictures of the editor and of the gallery, and the manual's table of keys.

xvfb-run -s "-screen 0 1920x1080x24" python docs/make_screenshots.py [JOB ...]
"""

import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps
from PySide6.QtCore import QEventLoop, QPoint, QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget
from pytestqt.qt_compat import qt_api
from pytestqt.qtbot import QtBot

from kernelgraph.editor import application, theme
from kernelgraph.editor.commands import shortcuts
from kernelgraph.editor.files import storage
from kernelgraph.editor.welcome import THUMBNAIL_SIZE, THUMBNAILS
from kernelgraph.editor.window import Window

DOCS = Path(__file__).parent
THUMBNAIL = THUMBNAIL_SIZE.width(), THUMBNAIL_SIZE.height()


def keys() -> None:
    page, table = DOCS / "editor.md", shortcuts.markdown(Window(remember=False).commands.table)
    text = re.sub(r"\| Menu or panel \|.*\n(\|.*\n)*", lambda _: table, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def manual() -> None:
    window = open_window()
    show(window, "pond")
    save(photograph(window), "editor.png")

    window.show_welcome()
    window.show_palette()
    type_into(QApplication.activePopupWidget(), "view")
    save(photograph(window), "images/welcome.png")
    QApplication.activePopupWidget().close()

    show(window, "twist")
    window.commands["new_viewer"].trigger()
    window.docks["Code"].hide()
    window.document.select([kernels(window)[0]])
    settle(window)
    window.viewer.kinds.textActivated.emit("table")
    settle(window)
    save(photograph(window), "images/viewers.png")
    window.hide()

    window = open_window()
    show(window, "harmonics")
    window.document.select([kernels(window)[0]])
    window.commands["show_problems"].trigger()
    window.commands["show_code"].trigger()
    window.code.editor.moveCursor(window.code.editor.textCursor().MoveOperation.End)
    window.code.editor.insertPlainText("    outputs.soft[i] = inputs.gain * 0.5")
    settle(window)
    type_into(window.code.editor, " * wp.smooth")
    save(photograph(window), "images/code.png")
    window.hide()


def tutorial() -> None:
    sys.path.append(str(DOCS.parent / "tests"))
    qt_api.set_qt_api("pyside6")
    window = open_window()
    for name in import_module("tutorial").follow(import_module("driver").Driver(window, QtBot(None))):
        if name != "mistake":
            settle(window)
            save(photograph(window), f"images/tutorial-{name}.png")
    window.hide()


def fitting() -> None:
    window = open_window()
    show(window, "decay")
    save(photograph(window), "images/fitting.png")
    window.hide()


def new_examples() -> None:
    gallery(is_afresh=False)


def gallery(is_afresh: bool = True) -> None:
    names = re.findall(r"^\| `(\w+)`", (DOCS / "gallery.md").read_text(encoding="utf-8"), re.MULTILINE)
    window = open_window()
    window.viewer.scene.toggle_ground()
    window.docks["Code"].hide()
    cell, font = (THUMBNAIL[0] * 4 // 5 + 6, THUMBNAIL[1] * 4 // 5 + 28), ImageFont.load_default(15)
    sheet = Image.new("RGB", (cell[0] * 6 + 6, cell[1] * -(-len(names) // 6) + 6), theme.COLORS["panel"])
    for number, name in enumerate(names):
        if not (file := THUMBNAILS / f"{name}.jpg").exists() or is_afresh:
            show(window, name)
            thumbnail(window).save(file, quality=80, optimize=True)
        picture = Image.open(file)
        x, y = 6 + cell[0] * (number % 6), 6 + cell[1] * (number // 6)
        sheet.paste(picture.resize((cell[0] - 6, cell[1] - 28), Image.Resampling.LANCZOS), (x, y))
        ImageDraw.Draw(sheet).text((x + cell[0] // 2, y + cell[1] - 15), name, theme.COLORS["text"], font, "mm")
    sheet.save(DOCS / "gallery.jpg", quality=85, optimize=True)
    window.hide()


def thumbnail(window: Window) -> Image.Image:
    """An image fills it. Anything else is shown whole."""
    if window.viewer.display is window.viewer.curve:  # whose line is too thin to shrink
        numbers, picture = window.viewer.shown.data.ravel(), Image.new("RGB", (1280, 960), theme.COLORS["deep"])
        heights = np.interp(numbers, (numbers.min(), numbers.max()), (840, 120))
        line = list(zip(np.linspace(60, 1220, len(numbers)), heights, strict=True))
        ImageDraw.Draw(picture).line(line, theme.COLORS["accent"], 12, "curve")
        return picture.resize(THUMBNAIL, Image.Resampling.LANCZOS)
    picture = as_image(window.viewer.stack.grab())
    ground = picture.getpixel((0, 0))
    if window.viewer.display is window.viewer.scene:
        picture.paste(ground, (0, picture.height - 72, 72, picture.height))  # over the axes
    picture = picture.crop(ImageChops.difference(picture, Image.new("RGB", picture.size, ground)).getbbox())
    if window.viewer.display is window.viewer.image:
        return ImageOps.fit(picture, THUMBNAIL, Image.Resampling.LANCZOS)
    return ImageOps.pad(ImageOps.expand(picture, 12, ground), THUMBNAIL, Image.Resampling.LANCZOS, ground)


def open_window() -> Window:
    window = Window(remember=False)
    window.setGeometry(0, 0, 1440, 900)
    window.docks.reset()
    window.show()
    window.activateWindow()
    settle(window)
    return window


def show(window: Window, example: str) -> None:
    """On its last frame, and fitted if it is meant to be."""
    window.files.show_example(example)
    window.session.step(window.document.root.setting("frames") - 1)
    if "fit" in window.document.root.data:
        window.commands["fit"].trigger()
    settle(window)


def kernels(window: Window) -> list[str]:
    return [name for name, node in window.document.graph.nodes.items() if node["type"] == "kernel"]


def type_into(widget: QWidget, text: str) -> None:
    QTest.keyClicks(widget.focusWidget() or widget, text)


def settle(window: Window) -> None:
    session = window.session
    wait(300)
    while not session.is_ready or session.busy or session.fitting or window.viewer.busy or window.code.is_pending:
        wait(100)


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def photograph(window: Window) -> Image.Image:
    """From the screen, which has the pop-ups too."""
    wait(400)
    corner = window.mapToGlobal(QPoint())
    return as_image(window.screen().grabWindow(0, corner.x(), corner.y(), window.width(), window.height()))


def as_image(pixmap: QPixmap) -> Image.Image:
    return Image.fromqpixmap(pixmap).convert("RGB")


def save(picture: Image.Image, name: str) -> None:
    (DOCS / name).parent.mkdir(exist_ok=True)
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=4).save(DOCS / name, optimize=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (keys, manual, tutorial, fitting, gallery, new_examples)}
    with tempfile.TemporaryDirectory() as folder:
        storage.folder = lambda: Path(folder)  # not the user's own settings and recent files
        app = application.start()
        try:
            for name in sys.argv[1:] or jobs:
                jobs[name]()
        finally:
            for window in Window.windows:
                window.session.close()
