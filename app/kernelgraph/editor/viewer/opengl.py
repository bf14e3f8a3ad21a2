"""Renders scenes with OpenGL, off screen and on a thread, so that a heavy scene never blocks the editor."""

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
class DrawRequest:
    scene: Scene
    ground: Scene | None
    camera: Camera
    size: QSize
    deliver: Callable[[QImage | None], None]  # called on the thread, and with None if OpenGL turns out to be missing
    ghosts: tuple[tuple[Scene, Camera], ...] = ()


class Renderer:
    def __init__(self) -> None:
        self.is_missing = False  # which shows on the first attempt to draw
        self._requests: queue.SimpleQueue[DrawRequest | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="kernelgraph-opengl", daemon=True)

    def draw(self, request: DrawRequest) -> None:
        if not self._thread.ident:
            self._surface = QOffscreenSurface()
            self._surface.create()  # only the editor's thread may
            self._thread.start()
            atexit.register(self._close)
        self._requests.put(request)

    def _serve(self) -> None:
        context, rasterizer = QOpenGLContext(), None
        while request := self._requests.get():
            try:
                if not rasterizer:
                    if not (context.create() and context.makeCurrent(self._surface)):
                        raise OSError("there is no OpenGL context")
                    from kernelgraph.editor.viewer.shading import Rasterizer  # PyOpenGL is slow to import, and may fail

                    rasterizer = Rasterizer()
                image = rasterizer.draw(request.scene, request.ground, request.camera, request.size, request.ghosts)
            except Exception:  # drivers fail in many ways, and the worker can draw the same picture
                self.is_missing, image = True, None
            with contextlib.suppress(RuntimeError):  # its view has been closed
                request.deliver(image)
        del rasterizer
        shiboken6.delete(context)  # type: ignore[no-untyped-call]

    def _close(self) -> None:
        """Stops the thread and deletes the surface. Qt crashes if OpenGL objects outlive the application."""
        self._requests.put(None)
        self._thread.join()
        shiboken6.delete(self._surface)  # type: ignore[no-untyped-call]


@functools.cache
def renderer() -> Renderer:
    return Renderer()
