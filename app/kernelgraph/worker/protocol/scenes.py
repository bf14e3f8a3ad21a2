"""Geometry ready to draw, and the camera that looks at it. OpenGL and the ray-caster both start from these. y is up."""

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from kernelgraph.model.values import Array

FOCAL_LENGTH = 0.5 / math.tan(math.radians(15))  # in heights of the picture
NEAREST = 0.01  # what is nearer than this part of the camera's distance is not drawn
GROUND_BIAS = 1.005  # the ground counts as this much further away, so that it hides behind a sheet that lies on it
GHOST_BIAS = 1.002  # likewise a ghost, so that it hides behind the same surface in view
GHOST_OPACITY = 0.5
_TURN, _TILT = math.radians(30), math.radians(25)
_GROUND_CELLS = 24  # at most, each way from its middle
AXIS_COLORS = (235, 90, 90), (110, 200, 120), (80, 150, 245)


@dataclass(frozen=True)
class Scene:
    points: Array  # float32
    colors: Array  # RGBA bytes
    triangles: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    lines: Array = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    dots: Array = field(default_factory=lambda: np.zeros(0, np.int32))  # the points that are drawn by themselves
    normals: Array | None = None
    radii: Array | None = None  # which make balls of the dots
    uvs: Array | None = None  # which put a checker on the triangles
    copies: "tuple[SceneCopies, ...]" = ()

    @property
    def size(self) -> int:
        """How many triangles, lines and dots it draws."""
        own = len(self.triangles) + len(self.lines) + len(self.dots)
        return own + sum(len(copies.matrices) * copies.scene.size for copies in self.copies)

    def within(self, most: int, camera: "Camera") -> "Scene":
        """A scene of about that size at most. It has balls in place of the copies that are farthest away."""
        if not self.copies or self.size <= most:
            return self
        return replace(self, copies=tuple(part for c in self.copies for part in c.nearest(most / self.size, camera)))

    def dot_size(self, height: int) -> float:
        """Across, in pixels."""
        return max(1.5, height * min(max(0.8 / math.sqrt(len(self.dots) + 1), 0.004), 0.018))


@dataclass(frozen=True)
class SceneCopies:
    """Instances of a scene that has none of its own."""

    scene: Scene
    matrices: Array  # float32, by [copy, 3, 4]
    colors: Array | None = None  # RGBA bytes for each copy, in place of the scene's

    def nearest(self, share: float, camera: "Camera") -> "list[SceneCopies]":
        """That share of them, and one copy of a scene with a ball for each of the rest."""
        middle = self.scene.points.mean(axis=0)
        centers = self.matrices @ np.append(middle, np.float32(1))
        order = np.argsort(np.linalg.norm(centers - camera.eye, axis=1))
        near, far = np.split(order, [max(int(share * len(order)), 1)])
        colors = self.scene.colors[0 * order] if self.colors is None else self.colors
        radius = np.linalg.norm(self.scene.points - middle, axis=1).mean()
        radii = radius * np.cbrt(abs(np.linalg.det(self.matrices[far, :, :3])))
        balls = Scene(centers[far], colors[far], dots=np.flatnonzero(radii > 0).astype(np.int32), radii=radii)
        kept = SceneCopies(self.scene, self.matrices[near], None if self.colors is None else colors[near])
        return [kept, SceneCopies(balls, np.eye(3, 4, dtype=np.float32)[None])]


@dataclass(frozen=True)
class Bounds:
    low: tuple[float, ...]
    high: tuple[float, ...]
    radius: float  # of a sphere with the same middle
    is_flat: bool  # the points have only x and y
    origin: tuple[float, ...] = (0, 0, 0)  # what was taken from the points, if they were too far away to draw

    def joined(self, *others: "Bounds") -> "Bounds":
        """Bounds that hold the others too, from the same origin as these."""
        parts = [self, *others]
        lows, highs = np.array(
            [np.add([part.low, part.high], np.subtract(part.origin, self.origin)) for part in parts]
        ).swapaxes(0, 1)
        low, high = lows.min(axis=0), highs.max(axis=0)
        radius = max(np.linalg.norm(lows + highs - low - high, axis=1) / 2 + [part.radius for part in parts])
        return replace(self, low=tuple(low.tolist()), high=tuple(high.tolist()), radius=float(radius))


@dataclass(frozen=True)
class Camera:
    """Orbits a centre. Picture coordinates start at the middle, in units of the picture's height, with y up."""

    center: tuple[float, ...] = (0, 0, 0)
    distance: float = 1
    turn: float = _TURN
    tilt: float = _TILT
    focal: float = FOCAL_LENGTH

    @staticmethod
    def facing(bounds: Bounds) -> "Camera":
        return Camera(turn=0, tilt=0) if bounds.is_flat else Camera()

    @property
    def axes(self) -> Array:
        """The camera's right, up and back vectors, as rows."""
        x, z, level, rise = math.cos(self.turn), math.sin(self.turn), math.cos(self.tilt), math.sin(self.tilt)
        return np.array([[x, 0, z], [z * rise, level, -x * rise], [-z * level, rise, x * level]])

    @property
    def eye(self) -> Array:
        return np.asarray(self.center + self.distance * self.axes[2])

    def point_at(self, x: float, y: float) -> Array:
        """The world position under a point of the picture, at the depth of the centre."""
        return np.asarray(self.center + np.array([x, y, 0]) @ self.axes * self.distance / self.focal)

    @property
    def projection(self) -> Array:
        """The 3 × 4 matrix that takes a homogeneous world position to a homogeneous one in the picture."""
        return np.asarray(np.c_[self.axes, -self.axes @ self.eye] * [[self.focal], [self.focal], [-1]])

    def shifted(self, by: Array | tuple[float, ...]) -> "Camera":
        return replace(self, center=tuple(np.add(self.center, by).tolist()))

    def framing(self, bounds: Bounds, aspect: float) -> "Camera":
        """A camera that looks in the same direction, from just far enough away to see all of `bounds`."""
        center = np.add(bounds.low, bounds.high) / 2
        corners = np.array(list(itertools.product(*zip(bounds.low, bounds.high, strict=True))))
        x, y, z = self.axes @ (corners - center).T
        distance = float(np.max(z + 2.2 * self.focal * np.maximum(abs(x) / aspect, abs(y))))
        distance = min(distance, 1.25 * bounds.radius * math.hypot(1, 2 * self.focal / min(aspect, 1)))
        return replace(self, center=tuple(center.tolist()), distance=min(distance, 1e18) if distance > 1e-18 else 1)

    def orbited(self, x: float, y: float) -> "Camera":
        tilt = min(max(self.tilt - math.pi * y, -math.pi / 2), math.pi / 2)
        return replace(self, turn=self.turn + math.pi * x, tilt=tilt)

    def panned(self, x: float, y: float) -> "Camera":
        return replace(self, center=tuple(self.point_at(-x, -y).tolist()))

    def zoomed(self, factor: float) -> "Camera":
        return replace(self, distance=min(max(self.distance / factor, 1e-18), 1e18))


def ground(camera: Camera, is_flat: bool, boldness: int = 1) -> Scene:
    """A grid at round numbers on y = 0, or behind flat points, that fades with distance."""
    reach = 0.75 * camera.distance
    decade = 10 ** math.floor(math.log10(reach / _GROUND_CELLS))
    spacing = next(decade * times for times in (1, 2, 5, 10) if decade * times * _GROUND_CELLS >= reach)
    plane = [0, 1] if is_flat else [0, 2]
    middle, side = np.take(camera.center, plane), 2 * _GROUND_CELLS + 1
    cells = np.moveaxis(np.indices((side, side)), 0, -1) - _GROUND_CELLS + np.round(middle / spacing)
    fade = np.clip(1 - (np.linalg.norm(cells * spacing - middle, axis=-1) / reach) ** 2, 0, 1)
    points, colors = np.zeros((2, side, side, 3), np.float32), np.full((2, side, side, 4), 150, np.uint8)
    points[..., plane] = cells * spacing
    for along, axis in enumerate(plane):  # each direction has its own copy of the points, and so its own colours
        is_axis = cells[..., 1 - along] == 0
        colors[along, is_axis, :3] = AXIS_COLORS[axis]
        colors[along, ..., 3] = np.minimum(np.where(is_axis, 170, 60) * boldness * fade, 255)
    first, second = np.arange(2 * side * side, dtype=np.int32).reshape(2, side, side)
    pairs = np.stack([first[:-1], first[1:]], axis=-1), np.stack([second[:, :-1], second[:, 1:]], axis=-1)
    lines = np.concatenate([pair.reshape(-1, 2) for pair in pairs])
    return Scene(points.reshape(-1, 3), colors.reshape(-1, 4), lines=lines)
