"""Looking through a Camera node: the viewer takes its view, shows its frame, and moves it as the user orbits."""

import contextlib
import math
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QRectF, QSizeF

from kernelgraph.editor.document import Document
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.viewer.handles import InputReader
from kernelgraph.model.cameras import FILM_WIDTH, angles_towards
from kernelgraph.model.editing import animation, inside
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.worker.protocol.scenes import Camera

_PLACE = ("position", "target")
_USUAL_ASPECT = 16 / 9
_FRAME_SHARE = 0.92  # of the viewer


def cameras(document: Document) -> list[str]:
    """The identities of the open group's camera nodes."""
    specs = document.wiring.specs.items()
    names = (
        name for name, spec in specs if "camera" in spec.outputs and spec.inputs.keys() >= {*_PLACE, "focal_length"}
    )
    return [document.root.identity(document.path(name)) for name in names]


class LookThrough:
    def __init__(self, session: Session) -> None:
        self.document, self.reader = session.document, InputReader(session)
        self.session = session
        self.node: str | None = None  # an identity
        self.aspect = _USUAL_ASPECT
        self.gesture = object()  # edits with the same one are undone together
        self._homes: list[tuple[str, str] | None] = []

    @property
    def path(self) -> str | None:
        """None if it looks through no camera, or while its node is deleted."""
        return self.document.root.name_of(self.node) if self.node else None

    def frame(self, size: QSizeF) -> QRectF:
        """The camera's picture, in a viewer of that size."""
        width = _FRAME_SHARE * min(size.width(), size.height() * self.aspect)
        return QRectF((size.width() - width) / 2, (size.height() - width / self.aspect) / 2, width, width / self.aspect)

    def read(self, size: QSizeF) -> Camera | None:
        """The camera on this frame, or None if its numbers are not known."""
        with self.reader.reading(), contextlib.suppress(Error, ValueError, KeyError):
            if not (path := self.path):
                return None
            self.aspect = self._aspect(path)
            position, target, focal_length = (self.reader.read(path, name) for name in (*_PLACE, "focal_length"))
            if position and target and focal_length and 0 < math.dist(position.numbers, target.numbers) < math.inf:
                self._homes, way = [position.home, target.home], target.value - position.value
                focal = focal_length.numbers[0] / FILM_WIDTH * self.frame(size).width() / max(size.height(), 1)
                return Camera(target.numbers, math.hypot(*way), *angles_towards(way), focal)
        return None

    def move(self, camera: Camera) -> None:
        """Edits the node's position and target, or their keys on this frame."""
        if not (self._homes and all(self._homes)):
            self.session.warned.emit(f"{self.path} cannot be moved here, since its position or its target is computed")
            return
        limit = math.pi / 2 - 1e-3  # straight down, its turn could not be told from its position
        camera, frame = replace(camera, tilt=min(max(camera.tilt, -limit), limit)), self.session.playback.playhead
        decimals = 6 - math.floor(math.log10(camera.distance))
        for (identity, port), value in zip(
            filter(None, self._homes), np.array([camera.eye, camera.center]), strict=True
        ):
            group, _, node = (self.document.root.name_of(identity) or "").rpartition(".")
            numbers = (np.round(value, decimals) + 0).tolist()

            def change(graph: Graph, node: str = node, port: str = port, numbers: list[float] = numbers) -> Graph:
                return animation.set_at(graph, node, port, numbers, frame)

            self.document.edit("Move Camera", change, self.gesture, group)

    def _aspect(self, path: str) -> float:
        """That of the first render that the camera is linked to."""
        wiring, name = inside.find(self.document.root_wiring, path) or (self.document.wiring, "")
        for user, links in wiring.links.items():
            if "camera" in links and wiring.origin(links["camera"])[0] == name and "width" in wiring.specs[user].inputs:
                user = inside.join(path.rpartition(".")[0], user)
                width, height = (self.reader.read(user, side) for side in ("width", "height"))
                if width and height and min(width.numbers[0], height.numbers[0]) > 0:
                    return width.numbers[0] / height.numbers[0]
        return _USUAL_ASPECT
