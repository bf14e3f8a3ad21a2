"""The selected node's handles in one viewer: it reads their values, draws them, and turns drags into edits."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from kernelgraph.editor.session.session import Session
from kernelgraph.editor.viewer.display import Navigable, Tool
from kernelgraph.editor.viewer.grips import GRIPS, Anchor, Grip, turned
from kernelgraph.model.curves import curve_of
from kernelgraph.model.editing import animation, inside
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.handles import suits
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.values import Array, plain
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker.protocol.views import View

_NEAR = 5  # pixels from a grip, within which the mouse takes it
_POINTS = ("point", "pixel")
_TIPS: dict[str, list[tuple[float, float]]] = {
    "square": [(-4, -4), (4, -4), (4, 4), (-4, 4)],
    "diamond": [(-4.5, 0), (0, -4.5), (4.5, 0), (0, 4.5)],
    "arrow": [(-6, -5), (7, 0), (-6, 5)],
}


@dataclass(frozen=True)
class Handle:
    name: str  # of the input
    port: PortSpec
    numbers: tuple[float, ...]
    home: tuple[str, str] | None  # the identity and the input of the node that holds the value, if it can be edited
    has_keys: bool = False

    @property
    def value(self) -> Array:
        return np.reshape(self.numbers, self.port.type.element.shape)


@dataclass
class _Gesture:
    handle: Handle
    grip: Grip
    path: list[tuple[float, float]] = field(default_factory=list)
    value: Array | None = None
    frame: int | None = None  # on which that was last set


class InputReader:
    """Reads nodes' inputs on the current frame, from the graph or, if they are computed, from the worker."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._asked: set[tuple[str, str]] = set()  # the outputs whose values come from the worker

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Afterwards, the worker no longer sends what was not read."""
        before, self._asked = self._asked, set()
        yield
        for socket in before - self._asked:
            self.session.look_at((self, socket), None)

    def read(self, path: str, name: str) -> Handle | None:
        root, wiring = self.session.document.root, self.session.document.root_wiring
        owner, node = _find(wiring, path)
        port = owner.specs[node].inputs[name]
        path, input, is_computed = _source(wiring, path, name)
        if is_computed:
            self._asked.add(socket := (root.identity(path), input))
            self.session.look_at((self, socket), View(*socket, "table"))
            table = self.session.preview((self, socket))
            return Handle(name, port, tuple(table.data.astype(float).flat), None) if table else None
        wiring, node = _find(wiring, path)
        spec, keys = wiring.specs[node], wiring.keys_of(node, input)
        value = wiring.graph.nodes[node].input_values.get(input)
        if keys:
            value = curve_of(keys, spec, spec.inputs[input]).at(self.session.playback.playhead)
        value = plain(port.accept(spec.inputs[input].fallback() if value is None else value))
        home = None if inside.read_only_group(root, path.rpartition(".")[0]) else (root.identity(path), input)
        return Handle(name, port, tuple(np.array(value, float).flat), home, bool(keys))


class Handles(Tool):
    def __init__(self, session: Session) -> None:
        self.session, self.document = session, session.document
        self._display: Navigable | None = None
        self._handles: list[Handle] = []
        self._placed: tuple[object, list[tuple[Handle, Grip]]] = None, []  # the grips, and what they were made for
        self._reader = InputReader(session)
        self._hovered: tuple[str, str] | None = None
        self._gesture: _Gesture | None = None

    @property
    def is_hovered(self) -> bool:
        return self._hovered is not None

    def refresh(self, display: Navigable | None) -> None:
        """Reads the values again. With no display, there are no handles."""
        with self._reader.reading():
            handles = list(self._read()) if display else []
        if (shown := display or self._display) and handles != self._handles:
            shown.update()
        self._display, self._handles = display, handles
        if (gesture := self._gesture) and gesture.handle.has_keys and gesture.frame != self.session.playback.playhead:
            self._write(gesture)  # or, during playback, the value would leave a mouse that is held still

    def grips(self) -> list[tuple[Handle, Grip]]:
        if not (self._display and self._handles):
            return []
        spaces = (self._display.space(in_pixels, has_depth=False) for in_pixels in (False, True))
        key = self._handles, [space and (space.projection.tolist(), space.is_flat) for space in spaces]
        if key != self._placed[0]:  # playback repaints them on every frame
            self._placed = key, list(self._place())
        return self._placed[1]

    def hover(self, at: QPointF | None) -> bool:
        found = self._under(at) if at is not None else None
        if self._display and self._hovered != (hovered := (found[0].name, found[1].name) if found else None):
            self._hovered = hovered
            self._display.hovered.emit(" ".join(hovered or ()))
            self._display.update()
        return bool(found)

    def press(self, at: QPointF) -> bool:
        if found := self._under(at):
            self._gesture = _Gesture(*found, [(at.x(), at.y())])
        return bool(found)

    def move(self, at: QPointF, snaps: bool) -> None:
        if gesture := self._gesture:
            gesture.path.append((at.x(), at.y()))
            if (value := gesture.grip.drag(np.array(gesture.path), snaps)) is not None:
                gesture.value = value
                self._write(gesture)

    def release(self, cancels: bool) -> None:
        gesture, self._gesture, self._hovered = self._gesture, None, None
        if gesture and cancels:
            self.document.abandon(gesture)
        if self._display:
            self._display.hovered.emit("")
            self._display.update()

    def paint(self, painter: QPainter) -> None:
        for handle, grip in sorted(self.grips(), key=lambda pair: not len(pair[1].lines)):
            is_hovered = (handle.name, grip.name) == self._hovered
            color, dark = QColor(*grip.color).lighter(150 if is_hovered else 100), QColor(0, 0, 0, 150)
            lines = [QLineF(*line) for line in grip.lines.reshape(-1, 4).tolist()]
            for pen, width in ((dark, 3.5), (color, 1.8)):  # the dark edge sets it off from any picture
                painter.setPen(QPen(pen, width + is_hovered, c=Qt.PenCapStyle.FlatCap))
                painter.drawLines(lines)
            if grip.tip is not None:
                painter.setPen(QPen(dark, 1))
                painter.setBrush(color)
                _paint_tip(painter, grip, 1.3 if is_hovered else 1)

    def _under(self, at: QPointF) -> tuple[Handle, Grip] | None:
        place = np.array([at.x(), at.y()])
        found = min(self.grips(), key=lambda pair: pair[1].distance(place), default=None)
        return found if found and found[1].distance(place) <= _NEAR else None

    def _place(self) -> Iterator[tuple[Handle, Grip]]:
        """A handle sits at the last point before it among the inputs, or else at the first."""
        points = [handle for handle in self._handles if handle.port.handle in _POINTS]
        point = points[0] if points else None
        for handle in self._handles:
            point = handle if handle.port.handle in _POINTS else point
            if handle.home and handle.port.handle in GRIPS and (anchor := self._anchor(handle, point)):
                yield from ((handle, grip) for grip in GRIPS[handle.port.handle](anchor, handle.value))

    def _anchor(self, handle: Handle, point: Handle | None) -> Anchor | None:
        assert self._display
        size = max(handle.value.size, point.value.size if point else 1)
        unit = point.port.handle if point else "point"
        if not (space := self._display.space(in_pixels=unit == "pixel", has_depth=size > 2)):
            return None
        firsts = {other.port.handle: other.value for other in reversed(self._handles)}
        place = np.resize([*point.value, 0], 3) if point else space.middle
        is_flat = space.is_flat or 2 in (size, handle.value.size)
        with np.errstate(all="ignore"):
            projection = space.projection @ firsts.get("matrix", np.eye(4))
            anchor = Anchor(projection, place, is_flat, turned(firsts.get("rotation", np.zeros(3))))
            return anchor if anchor.is_visible else None

    def _read(self) -> Iterator[Handle]:
        document = self.document
        if not (node := document.node) or document.graph.nodes[node].bypass:
            return
        for name, port in document.wiring.specs[node].inputs.items():
            if port.handle and suits(port.handle, port.type):
                with contextlib.suppress(Error, ValueError):  # its node says what is wrong with the value
                    if (handle := self._reader.read(document.path(node), name)) and np.isfinite(handle.value).all():
                        yield handle

    def _write(self, gesture: _Gesture) -> None:
        assert gesture.handle.home
        identity, input = gesture.handle.home
        path = self.document.root.name_of(identity) or ""
        if gesture.value is None or not ((spec := self.document.spec(path)) and input in spec.inputs):
            return
        value = gesture.value
        for port in (gesture.handle.port, spec.inputs[input]):
            value = np.clip(value, port.min, port.max)
            if port.type.is_numeric and port.type.element.dtype.kind != "f":
                value = np.rint(value).astype(int)
        group, _, node = path.rpartition(".")
        gesture.frame = frame = self.session.playback.playhead
        keys = _find(self.document.root_wiring, path)[0].keys_of(node, input)  # which a group may only inherit

        def change(graph: Graph) -> Graph:
            spec.inputs[input].accept(plain(value))
            graph = animation.set_curve(graph, node, input, keys) if keys else graph
            return animation.set_at(graph, node, input, plain(value), frame)

        self.document.edit(f"Change {gesture.handle.name}", change, gesture, group)
        if self._display:
            self._display.hovered.emit(f"{gesture.handle.name} = {plain(value)}")


def _find(root: Wiring, path: str) -> tuple[Wiring, str]:
    found = inside.find(root, path)
    assert found
    return found


def _source(root: Wiring, path: str, port: str) -> tuple[str, str, bool]:
    """Follows links through reroutes and Input nodes to the input that holds a value, or the output that gives it."""
    (wiring, name), group = _find(root, path), path.rpartition(".")[0]
    if group and wiring.specs[name].kind is Kind.INPUT:
        return _source(root, group, name)
    if not (link := wiring.links[name].get(port)):
        return path, port, False
    link = wiring.origin(link)
    source = inside.join(group, link[0])
    holds_it = wiring.specs[link[0]].kind is Kind.INPUT and link[0] not in wiring.problems
    return _source(root, source, "value") if holds_it else (source, link[1], True)


def _paint_tip(painter: QPainter, grip: Grip, size: float) -> None:
    assert grip.tip is not None
    painter.save()
    painter.translate(*grip.tip.tolist())
    painter.scale(size, size)
    if grip.shape == "arrow":
        x, y = np.subtract(grip.tip, grip.lines[0, 0])
        painter.rotate(math.degrees(math.atan2(y, x)))
    if grip.shape == "dot":
        painter.drawEllipse(QPointF(), 5, 5)
    else:
        painter.drawPolygon(QPolygonF([QPointF(*corner) for corner in _TIPS[grip.shape]]))
    painter.restore()
