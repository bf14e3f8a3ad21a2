"""The ray tracer at its quickest, for a scene with no display: one ray a pixel, shaded as OpenGL shades it."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import warp as wp

from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.launching.threads import cores
from kernelgraph.runtime.rendering import tree
from kernelgraph.runtime.rendering.rays import NOWHERE, filled, inverse_of, normal_at, trace
from kernelgraph.worker.protocol.scenes import GROUND_BIAS, NEAREST, Camera, Scene, SceneCopies

wp.set_module_options({"enable_backward": False})
_STEPS = 300  # for each pixel of a row, at most. A kernel that scrambles a mesh makes every triangle fill the picture.
_SPARE_STEPS = 100_000  # for each row
_ALL, _LATTICE, _BETWEEN = 0, 1, 2  # which pixels a launch draws
_BAND = 2**15  # pixels
_LINE_RADIUS, _GROUND_RADIUS = 0.6, 1.0  # in pixels


@wp.struct
class Film:
    """The eye is at the origin, and the camera's centre at a distance of 1."""

    axes: wp.mat33
    middle: wp.vec2
    focal: float  # in pixels


def film_of(camera: Camera, size: tuple[int, int]) -> Film:
    film = Film()
    film.axes, film.middle = wp.mat33(*camera.axes.flat), wp.vec2(size[0] / 2, size[1] / 2)
    film.focal = camera.focal * size[1]
    return film


@wp.func
def ray_through(film: Film, row: int, column: int) -> wp.vec3:
    x, y = float(column) + 0.5 - film.middle[0], film.middle[1] - float(row) - 0.5
    return wp.vec3(x / film.focal, y / film.focal, -1.0) * film.axes


def launch_rows(kernel: wp.Kernel, size: tuple[int, int], arguments: Sequence[object]) -> None:
    """A thread for each row, on every core. The kernel's first parameter is added to the thread's number."""
    modules.load(kernel.module, wp.get_device("cpu"), 1)
    width, height = size
    rows = _BAND // width + 1

    def launch(top: int) -> None:
        wp.launch(kernel, min(rows, height - top), [top, *arguments], device="cpu", record_tape=False)

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(launch, range(0, height, rows)))


@wp.func
def _lit(color: wp.vec4, normal: wp.vec3, ray: wp.vec3) -> wp.vec4:
    """Shade a colour with lights that move with the camera, as the editor's shader does."""
    key, fill = wp.vec3(-0.41, 0.66, 0.63), wp.vec3(0.8, -0.1, 0.59)
    diffuse = 0.26 + 0.08 * normal[1] + 0.66 * wp.max(wp.dot(normal, key), 0.0)
    diffuse += 0.16 * wp.max(wp.dot(normal, fill), 0.0)
    gloss = wp.dot(normal, wp.normalize(key - wp.normalize(ray)))
    shine = 0.0
    if gloss > 0.85:
        shine = 56.0 * wp.pow(gloss, 48.0)
    return color * diffuse + wp.vec4(shine, shine, shine, 255.0)


@wp.func
def _interpolate(pixels: wp.array2d[wp.vec4ub], depths: wp.array2d[float], row: int, column: int) -> bool:
    """Fills a pixel from its neighbours in the even rows and columns, if those are alike."""
    top, bottom, left, right = row - row % 2, row + row % 2, column - column % 2, column + column % 2
    if bottom == pixels.shape[0] or right == pixels.shape[1]:
        return False
    around = wp.vec4(depths[top, left], depths[top, right], depths[bottom, left], depths[bottom, right])
    if wp.min(around) == wp.inf:
        return False  # something thin may lie between them, and a ray that misses costs little
    a, b = wp.vec4(pixels[top, left]), wp.vec4(pixels[top, right])
    c, d = wp.vec4(pixels[bottom, left]), wp.vec4(pixels[bottom, right])
    if wp.max(around) > 1.01 * wp.min(around) or wp.length_sq(a - d) + wp.length_sq(b - c) > 300.0:
        return False
    pixels[row, column] = wp.vec4ub(0.25 * (a + b + c + d) + wp.vec4(0.5))
    depths[row, column] = wp.dot(around, wp.vec4(0.25))
    return True


@wp.kernel
def _draw(
    top: int,
    film: Film,
    boxes: wp.array[wp.vec3],
    links: wp.array[wp.vec2i],
    corners: wp.array[wp.vec3i],
    points: wp.array[wp.vec4],
    moves: wp.array[wp.vec3],
    placements: wp.array[wp.mat44],
    roots: wp.array[int],
    colors: wp.array[wp.vec4ub],
    copy_colors: wp.array[wp.vec4ub],
    normals: wp.array[wp.vec3],
    are_balls: wp.array[wp.bool],
    uvs: wp.array[wp.vec2],
    has_soft_lines: bool,
    stage: int,
    pixels: wp.array2d[wp.vec4ub],
    depths: wp.array2d[float],
    spare_steps: wp.array[int],
) -> None:
    row = top + wp.tid()
    for column in range(pixels.shape[1]):
        is_on_lattice = row % 2 == 0 and column % 2 == 0
        if stage != _ALL and is_on_lattice != (stage == _LATTICE):
            continue
        if stage == _BETWEEN:  # noqa: SIM102 (Warp may evaluate both sides of an `and`)
            if _interpolate(pixels, depths, row, column):
                continue
        way = ray_through(film, row, column)
        start, steps = way * NEAREST, spare_steps[row] + _STEPS
        hit = trace(boxes, links, corners, points, moves, placements, roots, start, way, NOWHERE, 0.0, False, steps)
        spare_steps[row] = hit.steps
        if hit.steps == 0:
            depths[row, column] = -1.0
        if hit.primitive < 0:
            continue
        ends, placement = corners[hit.primitive], placements[hit.copy]
        color, smooth, uv = wp.vec4(), wp.vec3(), wp.vec2()
        for k in range(3):
            end = filled(ends)[k]
            color += wp.vec4(colors[end]) * hit.shares[k]
            smooth += normals[end] * hit.shares[k]
            if uvs.shape[0] > 0:
                uv += uvs[end] * hit.shares[k]
        if copy_colors[hit.copy][3] > wp.uint8(0):
            color = wp.vec4(copy_colors[hit.copy])
        normal = normal_at(ends, points, moves, placement, hit.shares, start + way * hit.distance, 0.0)
        facing = -wp.dot(normal, wp.normalize(way))
        if ends[2] >= 0:
            normal = normal * wp.sign(facing)
            smooth = smooth * inverse_of(placement)
            if wp.length_sq(smooth) > 0.0:
                normal = wp.normalize(smooth * wp.sign(wp.dot(smooth, normal)))
            if int(wp.floor(8.0 * uv[0]) + wp.floor(8.0 * uv[1])) % 2 != 0:
                color = color * 0.6
        if ends[2] >= 0 or (ends[1] < 0 and are_balls[ends[0]]):
            color = _lit(color, film.axes * normal, film.axes * way)
        elif has_soft_lines:
            color[3] = color[3] * (1.0 - wp.sqrt(wp.max(1.0 - facing * facing, 0.0)))
        pixels[row, column] = wp.vec4ub(wp.min(color + wp.vec4(0.5), wp.vec4(255.0)))
        if hit.steps > 0:
            depths[row, column] = hit.distance + NEAREST


@wp.kernel
def _blend(
    top: int,
    ground: wp.array2d[wp.vec4ub],
    ground_depths: wp.array2d[float],
    pixels: wp.array2d[wp.vec4ub],
    depths: wp.array2d[float],
) -> None:
    row = top + wp.tid()
    for column in range(pixels.shape[1]):
        over, under = wp.vec4(ground[row, column]), wp.vec4(pixels[row, column])
        if over[3] > 0.0 and GROUND_BIAS * ground_depths[row, column] < depths[row, column]:
            alpha = over[3] + under[3] * (1.0 - over[3] / 255.0)
            mixed = wp.lerp(under, over, over[3] / alpha)
            pixels[row, column] = wp.vec4ub(wp.vec4(mixed[0], mixed[1], mixed[2], alpha))


def cast(scene: Scene, ground: Scene | None, camera: Camera, size: tuple[int, int]) -> tuple[Array, Array, bool]:
    """RGBA bytes, clear where there is nothing; their depths; and whether all of the scene is in them."""
    pixels, depths = _traced(scene, camera, size, _LINE_RADIUS)
    if ground:
        lines = ground.lines[ground.colors[ground.lines, 3].min(axis=1) > 4]  # faded ones would hide those behind
        key = ground.points.tobytes(), ground.colors.tobytes(), lines.tobytes()
        launch_rows(_blend, size, [*_ground(*key, camera, size), pixels, depths])
    return pixels, depths, bool(depths.min() >= 0)


@functools.lru_cache(maxsize=1)  # it is the same on every frame of a movie
def _ground(points: bytes, colors: bytes, lines: bytes, camera: Camera, size: tuple[int, int]) -> tuple[Array, Array]:
    arrays = np.frombuffer(points, "3f"), np.frombuffer(colors, "4B")
    return _traced(Scene(*arrays, lines=np.frombuffer(lines, "2i")), camera, size, _GROUND_RADIUS)


def _traced(scene: Scene, camera: Camera, size: tuple[int, int], line_radius: float) -> tuple[Array, Array]:
    """A depth is negative where the search for a hit was cut short."""
    width, height = size
    shapes, parts = [], []
    for copies in (SceneCopies(scene, np.eye(3, 4)[np.newaxis]), *scene.copies):
        with np.errstate(all="ignore"):
            shape, are_balls = _shape(copies, camera, height, line_radius)
        shapes.append(shape)
        own, count = copies.scene, len(are_balls)
        tints = np.zeros((len(copies.matrices), 4), np.uint8) if copies.colors is None else copies.colors
        normals = np.zeros((count, 3), np.float32) if own.normals is None else own.normals
        uvs = np.zeros((count * (scene.uvs is not None), 2), np.float32) if own.uvs is None else own.uvs
        parts.append((own.colors.astype(np.uint8, copy=False), tints, normals, are_balls, uvs))
    pixels, depths = np.zeros((height, width, 4), np.uint8), np.full((height, width), np.inf, np.float32)
    arguments = [*tree.build(shapes), *map(np.concatenate, zip(*parts, strict=True)), line_radius == _GROUND_RADIUS]
    spare_steps = np.full(height, _SPARE_STEPS, np.int32)
    has_only_faces = all(shape.corners[-1:, 2].min(initial=0) >= 0 for shape in shapes)
    for stage in (_LATTICE, _BETWEEN) if has_only_faces and width * height > _BAND else (_ALL,):
        launch_rows(_draw, size, [film_of(camera, size), *arguments, stage, pixels, depths, spare_steps])
    return pixels, depths


def _shape(copies: SceneCopies, camera: Camera, height: int, line_radius: float) -> tuple[tree.Shape, Array]:
    """As the film sees it, with radii that give dots and lines their size in pixels, and which points are balls."""
    scene, matrices = copies.scene, (copies.matrices - np.c_[np.zeros((3, 3)), camera.eye]) / camera.distance
    # The points take on the copies' usual scale, so that no unit of length overflows.
    scale = float(np.median(np.cbrt(abs(np.linalg.det(matrices[:999, :, :3]))))) if len(matrices) else 1
    scale = scale if 0 < scale < np.inf else 1
    points, matrices = scene.points * scale, matrices / [scale, scale, scale, 1]
    radii, are_balls = np.zeros(len(points)), np.zeros(len(points), bool)
    if len(scene.lines) or len(scene.dots):
        depths = radii + 1
        if len(matrices) == 1:
            back = camera.axes[2] @ matrices[0]
            depths = np.maximum(-np.vecdot(points, back[:3]) - back[3], NEAREST)
        pixel = depths / (camera.focal * height)
        radii = pixel * line_radius
        radii[scene.dots] = pixel[scene.dots] * scene.dot_size(height) / 2
        if scene.radii is not None:
            are_balls[scene.dots] = scene.radii[scene.dots] > 0
            radii[are_balls] = np.maximum(scene.radii * scale, 0.75 * pixel)[are_balls]
    corners = tree.corners_of(scene.triangles, scene.lines, scene.dots)
    return tree.Shape(points, radii, corners, matrices=matrices), are_balls
