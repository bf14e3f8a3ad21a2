"""Scenes drawn by OpenGL, off the screen and on a thread, so that a heavy one never holds up the editor."""

import atexit
import contextlib
import functools
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass

import shiboken6
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage, QOffscreenSurface, QOpenGLContext

from kernelgraph.worker.protocol.scenes import Camera, Scene


@dataclass(frozen=True)
class Shot:
    scene: Scene
    ground: Scene | None
    camera: Camera
    size: QSize
    deliver: Callable[[QImage | None], None]  # called on the thread, and with None if OpenGL turns out to be missing


class Renderer:
    def __init__(self) -> None:
        self.is_missing = False  # which shows on the first attempt to draw
        self._shots: queue.SimpleQueue[Shot | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="kernelgraph-opengl", daemon=True)

    def draw(self, shot: Shot) -> None:
        if not self._thread.ident:
            self._surface = QOffscreenSurface()
            self._surface.create()  # only the editor's thread may
            self._thread.start()
            atexit.register(self._close)
        self._shots.put(shot)

    def _serve(self) -> None:
        context, studio = QOpenGLContext(), None
        while shot := self._shots.get():
            try:
                if not studio:
                    if not (context.create() and context.makeCurrent(self._surface)):
                        raise OSError("there is no OpenGL context")
                    from kernelgraph.editor.viewer.shading import Studio  # PyOpenGL is slow to import, and may fail

                    studio = Studio()
                image = studio.draw(shot.scene, shot.ground, shot.camera, shot.size)
            except Exception:  # drivers fail in many ways, and the worker can draw the same picture
                self.is_missing, image = True, None
            with contextlib.suppress(RuntimeError):  # its view has been closed
                shot.deliver(image)
        del studio
        shiboken6.delete(context)  # type: ignore[no-untyped-call]

    def _close(self) -> None:
        """Qt crashes on whatever of OpenGL outlasts the application."""
        self._shots.put(None)
        self._thread.join()
        shiboken6.delete(self._surface)  # type: ignore[no-untyped-call]


@functools.cache
def renderer() -> Renderer:
    return Renderer()
