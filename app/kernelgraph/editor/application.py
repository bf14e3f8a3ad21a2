"""Starts the editor, and shuts it down cleanly."""

import gc
import signal
import sys
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from PySide6.QtCore import QBuffer, QCoreApplication, QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from kernelgraph.editor import system, theme
from kernelgraph.editor.window import Window
from kernelgraph.model import examples
from kernelgraph.model.editing import edits, inside
from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.graph import Graph, load
from kernelgraph.model.storage.disk import replacing
from kernelgraph.model.storage.picture_file import is_picture


def start() -> QApplication:
    application = QApplication.instance()
    if not isinstance(application, QApplication):
        QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_DontCreateNativeWidgetSiblings)
        with system.own_plugins():
            application = QApplication(["kernelgraph"])
            application.setLibraryPaths(application.libraryPaths())  # for the plugins that are loaded later
        gc.freeze()  # or each full collection stalls the window while it walks through all that was imported
    application.setApplicationName("Kernelgraph")
    application.setDesktopFileName("kernelgraph")
    theme.apply(application)
    return application


def run(
    graph: Graph | None,
    settings: tuple[tuple[str, Any], ...],
    device: str | None,
    frames: int | None,
    screenshot: Path | None,
) -> int:
    """Runs the editor, or takes its screenshot, and returns the exit status."""
    application = start()
    sys.excepthook = _report
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: _interrupt(128 + number))
    try:
        window = _screenshot_window(graph) if screenshot else first_window(graph)
        _configure(window, settings, device)
        if frames or screenshot:
            window.session.step((frames or window.document.root.setting("frames")) - 1)
        if screenshot:
            return _save_screenshot(window, screenshot)
        return application.exec()
    finally:
        for window in Window.windows:
            window.session.close()


def first_window(graph: Graph | None) -> Window:
    window = Window()
    window.show()
    if graph:
        while is_picture(graph.path) and not (window.session.is_ready or window.session.failure):
            _wait(20)  # or it would open only later, after the command line's settings
        window.files.show(graph)
    else:
        window.files.show_example(examples.FIRST)
        window.show_welcome()
    window.offer.look()
    return window


def _screenshot_window(graph: Graph | None) -> Window:
    window = Window(remember=False)
    window.show()
    window.document.open(graph or load(examples.paths()[examples.FIRST]), trusted=True)
    return window


def _configure(window: Window, settings: tuple[tuple[str, Any], ...], device: str | None) -> None:
    """Applies the command line's settings. Plain values become edits, which the inspector shows.

    A file's data, or a value in a linked or library group, cannot be an edit, so the session holds it.
    """
    for name, value in settings:
        path, port = window.document.root_wiring.address(name)
        group, _, node = path.rpartition(".")
        is_in_library = "." in port  # which the editor does not have yet
        if isinstance(value, Path) or is_in_library or inside.read_only_group(window.document.root, group):
            window.session.settings += ((name, value),)
        else:
            window.document.edit("Set Value", partial(edits.set_value, name=node, port=port, value=value), group=group)
    window.session.device = device
    window.session.reset()


def _save_screenshot(window: Window, path: Path) -> int:
    status, session = 0, window.session
    while not status and (session.busy or window.viewer.busy or not session.is_ready) and not session.failure:
        status = _wait(20)
    if session.failure:
        raise session.failure
    if status := status or _wait(200):  # for the views to lay out and paint
        return status
    buffer = QBuffer()
    if not window.grab().save(buffer, path.suffix[1:] or "png"):
        raise InputError("cannot save a picture of this kind; end its name in .png", file=str(path))
    with replacing(path) as file:
        file.write(buffer.data().data())
    return 0


def _wait(milliseconds: int) -> int:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop, loop.quit)
    return loop.exec()


def _interrupt(status: int) -> None:
    """Closes the windows after Ctrl+C in the terminal. Each first offers to save."""

    def close() -> None:
        if all(window.close() for window in list(Window.windows)):
            QApplication.exit(status)

    QTimer.singleShot(0, close)


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Reports an uncaught exception. The editor keeps running, so that the work can be saved."""
    sys.__excepthook__(kind, error, trace)
    for window in Window.windows:
        window.session.warned.emit(f"Kernelgraph itself failed ({describe(error)}). Your graph is intact; save it.")
