"""Curves, and shapes that are made of rings: a line, a circle, a torus, a cylinder and a tube along any curve."""

import math
from typing import Annotated

import numpy as np
import warp as wp

from kernelgraph import Port
from kernelgraph.formats.parts import corner_list, domain
from kernelgraph.formats.polygons import SAME_FACE
from kernelgraph.model.declare import composite
from kernelgraph.model.types import BUNDLE, Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Argument, Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import check_room, outline
from kernelgraph_nodes.geometry.composing import (
    Attributes,
    as_attribute,
    as_numbers,
    checked,
    direction,
    outlines,
    turning,
)
from kernelgraph_nodes.geometry.meshes import Bundle, Made, geometry_port
from kernelgraph_nodes.geometry.shapes import Center

Radius = Annotated[float, Port("From its axis to its points.", min=0, soft_max=5, handle="radius")]
Sides = Annotated[int, Port("How many points there are around it.", min=3, max=4096, soft_max=128)]
Caps = Annotated[bool, Port("Close its ends. Each cap has points of its own, so that its edge is sharp.")]

_UP = np.array([0, 1, 0])


def _around(sides: int) -> Array:
    """Points of the unit circle in the XZ plane, anticlockwise from above."""
    angles = np.arange(sides) * (2 * np.pi / sides)
    return np.column_stack([np.cos(angles), 0 * angles, -np.sin(angles)])


def _faces(sides: int, bands: Array, heights: Array, facing: Array) -> Bundle:
    """The faces on rings of points. Each band joins two rings by quads, and has two `heights` for its `uvs`.

    A ring whose `facing` is 1 or -1 is a cap, which faces along the tube or back.
    """
    check_room((len(facing), sides), 200, "sides")
    across, along = np.arange(sides)[:, None] + [0, 1, 1, 0, 1, 0], [0, 0, 1, 0, 1, 1]
    quads = bands[:, None, along] * sides + across % sides
    quad_uvs = np.stack(np.broadcast_arrays(across / sides, heights[:, None, along]), axis=-1)
    fan, caps = np.arange(sides - 2)[:, None] * [0, 1, 1] + [0, 1, 2], np.flatnonzero(facing)[:, None, None]
    fans = np.where(facing[caps] > 0, fan, fan[:, ::-1])
    cap_uvs = 0.5 + _around(sides)[:, ::2][fans] * [0.5, -0.5]
    uvs = np.concatenate([quad_uvs.reshape(-1, 3, 2), cap_uvs.reshape(-1, 3, 2)], dtype=np.float32)
    return {
        "triangles": np.concatenate([quads.reshape(-1, 3), (caps * sides + fans).reshape(-1, 3)], dtype=np.int32),
        "uvs": corner_list(uvs, outline((len(facing) * sides,))),
        SAME_FACE: np.r_[np.tile([False, True], len(bands) * sides), np.tile(fan[:, 1] > 1, len(caps))],
    }


def _pairs(count: int) -> Array:
    """Each of the first numbers, with the next."""
    return np.arange(count, dtype=np.int32)[:, None] + np.array([0, 1], np.int32)


def _constant(array: Array, element: str) -> Value:
    kind = Type(element, 1)
    return Value(kind, np.ascontiguousarray(array, kind.element.dtype).reshape(-1, *kind.element.shape))


def _shape(
    kernels: Composer, center: Argument, normals: Array, rest: Bundle, *terms: tuple[Argument, Array]
) -> Attributes:
    """Its points are its centre, plus each term's size times that term's vectors."""
    body = " + ".join(["inputs.center", *(f"inputs.size{k} * inputs.along{k}[i]" for k in range(len(terms)))])
    inputs, facing = {"center": center}, _constant(normals, "vec3")
    for k, (size, vectors) in enumerate(terms):
        inputs |= {f"size{k}": size, f"along{k}": _constant(np.broadcast_to(vectors, normals.shape), "vec3")}
    points = kernels.map(body, {"i": facing.shape[0]}, (), "vec3", **inputs)
    return Value(BUNDLE, {"points": points, "normals": facing} | rest).attributes


@composite("geometry.line", synonyms=["segment", "curve", "row"])
def line(
    kernels: Composer,
    /,
    start: Annotated[wp.vec3, Port("Its first point.", soft_min=-5, soft_max=5, handle="point")] = (-1.0, 0.0, 0.0),
    end: Annotated[wp.vec3, Port("Its last point.", soft_min=-5, soft_max=5, handle="point")] = (1.0, 0.0, 0.0),
    count: Annotated[int, Port("How many points.", min=2, max=10_000_000, soft_max=256)] = 32,
) -> Made:
    """Evenly spaced points, joined by `lines`."""
    body, size = "wp.lerp(inputs.start, inputs.end, float(i) / float(inputs.last))", int(count)
    points = kernels.map(body, {"i": size}, (), "vec3", start=start, end=end, last=size - 1)
    return {"points": points, "lines": _constant(_pairs(size - 1), "vec2i")}


@composite("geometry.circle", synonyms=["ring", "disc", "disk", "curve", "polygon"])
def circle(
    kernels: Composer,
    /,
    radius: Radius = 1.0,
    sides: Sides = 64,
    fill: Annotated[bool, Port("Make it a disc that faces up, with `uvs`.")] = False,
    center: Center = (0.0, 0.0, 0.0),
) -> Made:
    """A closed curve in the XZ plane, whose normals point outwards, or a disc."""
    around = _around(count := int(sides))
    if not int(fill):
        return _shape(kernels, center, around, {"lines": _pairs(count) % count}, (radius, around))
    return _shape(kernels, center, 0 * around + _UP, _faces(count, _pairs(0), _pairs(0), np.ones(1)), (radius, around))


@composite("geometry.torus", synonyms=["ring", "doughnut", "donut"])
def torus(
    kernels: Composer,
    /,
    radius: Annotated[float, Port("From its axis to the tube's middle.", min=0, soft_max=5, handle="radius")] = 1.0,
    tube_radius: Annotated[float, Port("Half the tube's thickness.", min=0, soft_max=2)] = 0.3,
    sides: Sides = 64,
    tube_sides: Annotated[int, Port("How many points there are around the tube.", min=3, max=4096, soft_max=64)] = 24,
    center: Center = (0.0, 0.0, 0.0),
) -> Made:
    """A closed ring of quads around the Y axis, with `uvs`."""
    around, rings = _around(int(sides)), int(tube_sides)
    faces = _faces(len(around), _pairs(rings) % rings, _pairs(rings) / rings, np.zeros(rings))
    outwards, _, down = _around(rings).T[:, :, None, None]
    normals = outwards * around - down * _UP
    return _shape(kernels, center, normals, faces, (radius, around), (tube_radius, normals))


@composite("geometry.cylinder", synonyms=["tube", "pipe", "prism", "rod"])
def cylinder(
    kernels: Composer,
    /,
    radius: Radius = 1.0,
    height: Annotated[float, Port("Its extent along Y.", min=0, soft_max=10)] = 2.0,
    sides: Sides = 48,
    segments: Annotated[int, Port("How many parts its height is cut into.", min=1, max=4096, soft_max=64)] = 1,
    caps: Caps = True,
    center: Center = (0.0, 0.0, 0.0),
) -> Made:
    """An upright cylinder of quads, with `uvs`."""
    around, count, ends = _around(int(sides)), int(segments), [-1, 1] * int(caps)
    facing = np.r_[np.zeros(count + 1), ends]
    faces = _faces(len(around), _pairs(count), _pairs(count) / count, facing)
    heights = np.r_[np.linspace(-1, 1, count + 1), ends][:, None, None] * _UP / 2
    normals = np.where(facing[:, None, None], facing[:, None, None] * _UP, around)
    return _shape(kernels, center, normals, faces, (radius, around), (height, heights))


class _Paths:
    """Runs of lines, each starting where the last ended. A closed path has its first point again at its end."""

    def __init__(self, lines: Array) -> None:
        starts = np.flatnonzero(lines[:, 0] != np.r_[-1, lines[:, 1]][:-1])
        self.points = np.insert(lines[:, 1], starts, lines[starts, 0])
        sizes = np.diff(np.r_[starts, len(lines)]) + 1
        # The rest have a value for each place in `points`.
        self.places = places = np.arange(len(self.points))
        self.first, self.last = (np.cumsum(sizes) - sizes).repeat(sizes), (np.cumsum(sizes) - 1).repeat(sizes)
        self.is_closed = (self.points[self.first] == self.points[self.last]) & (self.last - self.first > 2)
        self.before = np.where(places > self.first, places - 1, np.where(self.is_closed, self.last - 1, places))
        self.after = np.where(places < self.last, places + 1, np.where(self.is_closed, self.first + 1, places))
        self.progress = (places - self.first) / (self.last - self.first)


def _untwisted(kernels: Composer, points: Value, paths: _Paths) -> Value:
    """For each place, the rotation from Y to the path's direction, by parallel transport."""
    threads, first = {"i": len(paths.points)}, _constant(paths.first, "int")
    near = _constant(paths.points[np.column_stack([paths.before, paths.places, paths.after])], "vec3i")
    body = """
        near = inputs.near[i]
        behind = wp.vec3(inputs.x[near[1]] - inputs.x[near[0]])
        ahead = wp.vec3(inputs.x[near[2]] - inputs.x[near[1]])
        direction(wp.normalize(behind) + wp.normalize(ahead))
    """
    tangents = kernels.map(body, threads, [direction], "vec3", x=points, near=near)
    body = "turning(wp.where(i > inputs.first[i], inputs.t[wp.max(i - 1, 0)], wp.vec3(0.0, 1.0, 0.0)), inputs.t[i])"
    turns = kernels.map(body, threads, [turning], "quat", t=tangents, first=first)
    # A running product, whose reach doubles with each launch.
    body = """
        earlier = i - inputs.reach
        inputs.q[i] * wp.where(earlier >= inputs.first[i], inputs.q[wp.max(earlier, 0)], wp.quat_identity())
    """
    for step in range(int((paths.last - paths.first).max(initial=0)).bit_length()):
        turns = kernels.map(body, threads, (), "quat", q=turns, first=first, reach=2**step)
    # A closed path comes back turned about its own direction, so that turn is undone evenly along it.
    body = """
        start = wp.quat_rotate(inputs.q[inputs.first[i]], wp.vec3(1.0, 0.0, 0.0))
        gap = wp.quat_rotate_inv(inputs.q[inputs.last[i]], start)
        half = float(0.0)
        if inputs.share[i] > 0.0:
            half = 0.5 * inputs.share[i] * wp.atan2(-gap[2], gap[0])
        wp.normalize(inputs.q[i] * wp.quat(0.0, wp.sin(half), 0.0, wp.cos(half)))
    """
    last, share = _constant(paths.last, "int"), _constant(paths.progress * paths.is_closed, "float")
    return kernels.map(body, threads, (), "quat", q=turns, first=first, last=last, share=share)


@composite("geometry.sweep", title="Sweep Tube", synonyms=["curve to mesh", "polywire", "pipe", "thicken", "extrude"])
def sweep(
    kernels: Composer,
    /,
    curve: Annotated[Bundle, geometry_port("Points with `lines`. With none, the points are joined in order.")],
    radius: Annotated[float, Port("Half its thickness, unless the curve has `radii`.", min=0, soft_max=1)] = 0.05,
    sides: Sides = 12,
    caps: Caps = True,
) -> Made:
    """A tube of quads around each curve, with `uvs` whose v runs along it.

    Lines make one curve while each starts where the last ended. The tube does not twist, and a closed curve gives a
    closed tube. It carries the colours and other attributes of the curve's points.
    """
    curve = checked(curve, "curve")
    points, count, shapes = curve["points"], int(sides), outlines(curve)
    paths = _Paths(curve["lines"].array if len(shapes.get("lines", ())) else _pairs(points.shape[0] - 1))
    is_first, is_last = paths.places == paths.first, paths.places == paths.last
    has_ring, ends = (
        ~(is_last & paths.is_closed),
        np.flatnonzero((is_first | is_last) & ~paths.is_closed & bool(int(caps))),
    )
    rings = np.r_[paths.places[has_ring], ends]
    facing = np.r_[np.zeros(has_ring.sum()), np.where(is_last[ends], 1, -1)]
    numbers, bands = np.cumsum(has_ring) - 1, paths.places[~is_last, None] + [0, 1]
    faces = _faces(count, np.where(has_ring, numbers, numbers[paths.first])[bands], paths.progress[bands], facing)

    source, threads = _constant(paths.points[rings], "int"), {"i": len(rings), "j": count}
    radii, element = curve.get("radii"), points.type.name
    body = f"""
        turn = inputs.turns[inputs.rings[i]]
        outwards = wp.quat_rotate(turn, inputs.around[j])
        along = wp.quat_rotate(turn, wp.vec3(0.0, inputs.facing[i], 0.0))
        offset = outwards * inputs.radius{"[inputs.source[i]]" if radii else ""}
        outputs.points[i, j] = inputs.x[inputs.source[i]] + wp.{element}(offset)
        outputs.normals[i, j] = wp.where(inputs.facing[i] == 0.0, outwards, along)
    """
    outputs = {"points": Output(element, (len(rings), count)), "normals": Output("vec3", (len(rings), count))}
    made = kernels.launch(
        body,
        threads,
        outputs,
        x=points,
        radius=radii or radius,
        source=source,
        turns=_untwisted(kernels, points, paths),
        rings=_constant(rings, "int"),
        facing=_constant(facing, "float"),
        around=_constant(_around(count), "vec3"),
    )
    tube = {name: as_attribute(name, x, (len(rings) * count, 3)) for name, x in made.items()}
    for name, x in curve.items():
        if name not in (*tube, *faces, "radii") and domain(name, shapes) == "points":
            table = as_numbers(x, x.layout[0], width := math.prod(x.layout[1:]))
            body, places = "inputs.x[inputs.source[i], k]", threads | {"k": width}
            carried = kernels.map(body, places, (), table.type.name, x=table, source=source)
            tube[name] = as_attribute(name, carried, (len(rings) * count, *x.layout[1:]))
    return Value(BUNDLE, tube | faces).attributes
