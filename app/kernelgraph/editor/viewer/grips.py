"""The parts of each handle: where they are on the screen, and what dragging them does to a value. It imports no Qt."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.worker.protocol.scenes import AXIS_COLORS

# From the mouse's path so far, and whether to snap, to the new value. None where the mouse has no such place.
Drag: TypeAlias = Callable[[Array, bool], Array | None]

_REACH = 90  # in pixels: the length of an arrow. The other parts are fractions of it.
_SCALE, _RING, _PLANE, _POINTER = 0.5, 0.75, 0.27, 1.3
_EDGE_ON = 0.15  # a part that is foreshortened to less than this cannot be aimed
_WHITE, _YELLOW = (235, 235, 235), (240, 192, 90)
_AXES = np.eye(3)
_ANGLES = np.linspace(0, 2 * math.pi, 65)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)


@dataclass(frozen=True)
class Grip:
    name: str  # the axes that it acts on, if not all
    color: tuple[int, int, int]
    drag: Drag
    tip: Array | None = None
    shape: Literal["dot", "square", "diamond", "arrow"] = "dot"  # of the tip
    lines: Array = field(default_factory=lambda: np.zeros((0, 2, 2)))

    def distance(self, at: Array) -> float:
        """In pixels. A tip counts as nearer than the lines that pass under it."""
        starts, ways = self.lines[:, 0], self.lines[:, 1] - self.lines[:, 0]
        shares = np.clip(np.vecdot(at - starts, ways) / np.maximum(np.vecdot(ways, ways), 1e-9), 0, 1)
        nearest = np.linalg.norm(starts + shares[:, np.newaxis] * ways - at, axis=1).min(initial=math.inf)
        return float(min(nearest, math.inf if self.tip is None else math.dist(at, self.tip) - 6))


class Anchor:
    """A point, and how small steps from it look on the screen."""

    def __init__(self, projection: Array, point: Array, is_flat: bool, turn: Array = _AXES) -> None:
        """`projection` gives homogeneous pixels. Flat steps have only x and y. `turn` has the axes of a scale."""
        self.projection, self.point, self.is_flat, self.turn = projection, point, is_flat, turn
        *place, self.depth = projection @ [*point, 1]
        self.center = np.array(place) / self.depth
        self.jacobian = (projection[:2, :3] - np.outer(self.center, projection[2, :3])) / self.depth
        self.towards = -_unit(projection[2, :3])  # the camera
        right = _unit(self.jacobian[0] - self.towards * (self.towards @ self.jacobian[0]))
        self.plane = _AXES[:2] if is_flat else np.array([right, np.cross(self.towards, right)])
        self.pixel = 1 / np.linalg.norm(self.jacobian @ self.plane.T, axis=0).max()  # its length

    @property
    def is_visible(self) -> bool:
        return bool(self.depth > 0 and np.isfinite(self.pixel * self.center).all() and abs(self.center).max() < 1e5)

    def place(self, steps: Array) -> Array:
        """Where on the screen steps lead, whose unit is the length of an arrow."""
        return np.asarray(self.center + steps @ self.jacobian.T * (_REACH * self.pixel))

    def faces(self, plane: Array) -> bool:
        return bool(abs(np.linalg.det(self.jacobian @ plane.T * self.pixel)) > (0.01 if self.is_flat else _EDGE_ON))

    def within(self, plane: Array, places: Array) -> Array:
        """The coordinates in a plane through the point, of places on the screen."""
        return np.asarray((places - self.center) @ np.linalg.pinv(self.jacobian @ plane.T).T)

    def axes(self, directions: Array) -> Iterator[tuple[int, Array]]:
        """The numbers and directions of those axes that do not point at the camera."""
        for axis, direction in enumerate(directions):
            if math.dist(self.place(direction), self.center) > _EDGE_ON * _REACH:
                yield axis, direction

    def step(self, snaps: bool) -> float:
        """What lengths are rounded to."""
        return _decade(self.pixel) * (100 if snaps else 1)


def point(anchor: Anchor, value: Array) -> Iterator[Grip]:
    def move(directions: Array, path: Array, snaps: bool) -> Array | None:
        by, projection = path[-1] - path[0], anchor.projection
        if len(directions) == 1:
            along = _unit(anchor.jacobian @ directions[0])
            by = along * (along @ by)
        rows = projection[:2] - np.outer(anchor.center + by, projection[2])  # which are 0 for all that is seen there
        shift = np.linalg.lstsq(rows[:, :3] @ directions.T, -rows @ [*anchor.point, 1])[0] @ directions
        is_in_front = projection[2] @ [*anchor.point + shift, 1] > 0
        return _rounded(value, value + shift[: len(value)], anchor.step(snaps)) if is_in_front else None

    if len(value) == 3:
        for axis, direction in anchor.axes(_AXES):
            line = anchor.place(np.outer([0.12, 1], direction))
            yield Grip(
                "xyz"[axis], AXIS_COLORS[axis], partial(move, direction[np.newaxis]), line[1], "arrow", line[np.newaxis]
            )
        for axis in range(3):
            if anchor.faces(plane := np.delete(_AXES, axis, 0)):
                tip, name = anchor.place(_PLANE * plane.sum(axis=0)), "xyz".replace("xyz"[axis], "")
                yield Grip(name, AXIS_COLORS[axis], partial(move, plane), tip, "diamond")
    yield Grip("", _WHITE, partial(move, anchor.plane), anchor.center)


def radius(anchor: Anchor, value: Array) -> Iterator[Grip]:
    def resize(path: Array, snaps: bool) -> Array:
        before, now = np.linalg.norm(anchor.within(anchor.plane, path[[0, -1]]), axis=1)
        return np.asarray(np.maximum(_rounded(value, value + now - before, anchor.step(snaps)), 0))

    size = min(abs(value) / (_REACH * anchor.pixel), 1000)
    tip = anchor.place(max(size, 0.25) * _unit(np.array([-1, 1]) @ anchor.plane))  # clear of the point
    yield Grip("", _YELLOW, resize, tip, lines=_segments(anchor.place(size * _CIRCLE @ anchor.plane)))


def direction(anchor: Anchor, value: Array) -> Iterator[Grip]:
    """Its tip stays on a sphere, on the side that it is on, and the value keeps its length."""
    length = float(np.linalg.norm(value)) or 1
    unit = np.resize([*value, 0], 3) / length if value.any() else _AXES[0]
    line = anchor.place(np.outer([0, _POINTER], unit))

    def aim(path: Array, snaps: bool) -> Array:
        across = anchor.within(anchor.plane, line[1] + path[-1] - path[0]) / (_POINTER * _REACH * anchor.pixel)
        depth = 0 if anchor.is_flat else math.copysign(max(1 - across @ across, 0) ** 0.5, unit @ anchor.towards + 1e-3)
        aimed = _unit(across @ anchor.plane + depth * anchor.towards)
        aimed = _unit(np.round(aimed)) if snaps else aimed
        return _rounded(value, aimed[: len(value)] * length, _decade(length) / 1e5)

    yield Grip("", _YELLOW, aim, line[1], "arrow", line[np.newaxis])


def rotation(anchor: Anchor, value: Array) -> Iterator[Grip]:
    """Each ring changes one of three angles, and so lies as the later ones have turned it."""

    def turn(axis: int, plane: Array, path: Array, snaps: bool) -> Array:
        x, y = anchor.within(plane, path).T
        angles, step = np.unwrap(np.arctan2(y, x)), 15 if snaps else 0.1
        degrees = math.degrees(angles[-1] - angles[0])
        if value.size < 4:
            return _rounded(value, value + degrees * (_AXES[axis] if value.ndim else 1), step)
        half, (*vector, w) = math.radians(round(degrees / step) * step) / 2, value
        sine, cosine = math.sin(half) * _AXES[axis], math.cos(half)
        return np.round([*cosine * np.array(vector) + w * sine + np.cross(sine, vector), cosine * w - sine @ vector], 7)

    for axis in range(3) if value.ndim else [2]:
        axes = turned(value * (np.arange(3) > axis)) if value.size == 3 else _AXES
        if anchor.faces(plane := np.roll(axes, -1 - axis, 0)[:2]):
            steps = _RING * _CIRCLE @ plane
            lines = _segments(anchor.place(steps))
            color, drag = AXIS_COLORS[axis], partial(turn, axis, plane)
            if value.ndim:  # the far side is left out
                yield Grip("xyz"[axis], color, drag, lines=lines[steps[1:] @ anchor.towards > -0.12])
            else:
                yield Grip("", color, drag, anchor.place(_RING * turned(value)[0]), lines=lines)


def scale(anchor: Anchor, value: Array) -> Iterator[Grip]:
    def stretch(which: Array | int, tip: Array, path: Array, snaps: bool) -> Array:
        arm, size = tip - anchor.center, np.where(value, value, 1)
        growth = arm @ (path[-1] - path[0]) / np.linalg.norm(arm) / _REACH
        return _rounded(value, value + size * growth * which, _decade(abs(size).min()) / (10 if snaps else 1000))

    for axis, way in anchor.axes(anchor.turn[: value.size if value.ndim else 0]):
        tip = anchor.place(_SCALE * way)
        yield Grip("xyz"[axis], AXIS_COLORS[axis], partial(stretch, _AXES[axis, : value.size], tip), tip, "square")
    corner = anchor.center + np.array([0.7, -0.7]) * _REACH
    yield Grip("", _WHITE, partial(stretch, 1, corner), corner, "square")


GRIPS = {"point": point, "pixel": point, "radius": radius, "direction": direction, "rotation": rotation, "scale": scale}


def turned(rotation: Array) -> Array:
    """The axes, as rows, after a quaternion, degrees about x, then y, then z, or degrees about z."""
    if rotation.size == 4:
        *vector, w = _unit(rotation)
        return np.asarray(_AXES + 2 * np.cross(vector, np.cross(vector, _AXES) + w * _AXES))
    angles = np.radians(rotation if rotation.ndim else _AXES[2] * rotation)
    (cx, cy, cz), (sx, sy, sz) = np.cos(angles).tolist(), np.sin(angles).tolist()
    about_x, about_y = [[1, 0, 0], [0, cx, sx], [0, -sx, cx]], [[cy, 0, -sy], [0, 1, 0], [sy, 0, cy]]
    return np.asarray(np.array(about_x) @ about_y @ [[cz, sz, 0], [-sz, cz, 0], [0, 0, 1]])


def _unit(vector: Array) -> Array:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))


def _decade(number: float) -> float:
    return float(10.0 ** math.floor(math.log10(number)))


def _rounded(before: Array, after: Array, step: float) -> Array:
    """A component that has not changed keeps all its digits."""
    rounded = np.round(np.round(after / step) * step, max(0, -math.floor(math.log10(step)))) + 0.0  # not -0.0
    return np.where(abs(after - before) < step * 1e-6, before, rounded)


def _segments(places: Array) -> Array:
    return np.stack([places[:-1], places[1:]], axis=1)
