"""A scene drawn by Warp on the CPU, with no display.

Each triangle is tested against the rays of just those pixels that it may cover. Geometry that changes on every frame
then needs no tree built for it. A launch runs on one thread, so its primitives share the depths safely.
"""

import numpy as np
import warp as wp

from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.devices import start_warp
from kernelgraph.worker.protocol.scenes import FOCAL_LENGTH, GROUND_BIAS, NEAREST, Camera, Scene

wp.set_module_options({"enable_backward": False})
_TESTS = 400  # for each pixel, at most. A kernel that scrambles a mesh makes every triangle fill the picture.


@wp.struct
class _Film:
    pixels: wp.array2d[wp.vec4ub]
    depths: wp.array2d[float]
    tests: wp.array[wp.int64]  # the budget of ray tests that remains
    eye: wp.vec3
    axes: wp.mat33  # scaled, so that the camera's centre is at a distance of 1
    middle: wp.vec2
    focal: float  # in pixels


@wp.func
def _projected(film: _Film, seen: wp.vec3) -> wp.vec2:
    return film.middle + wp.vec2(-seen[0], seen[1]) * (film.focal / seen[2])


@wp.func
def _ray(film: _Film, row: int, column: int) -> wp.vec3:
    x, y = float(column) + 0.5 - film.middle[0], film.middle[1] - float(row) - 0.5
    return wp.vec3(x / film.focal, y / film.focal, -1.0)


@wp.func
def _covered(film: _Film, low: wp.vec2, high: wp.vec2) -> wp.vec4i:
    """The left, top, right and bottom of the pixels whose centres are in a box."""
    size, half = 2.0 * film.middle, wp.vec2(0.499)
    first = wp.min(wp.max(low + half, wp.vec2()), size)
    last = wp.min(wp.max(high - half + wp.vec2(1.0), wp.vec2()), size)
    box = wp.vec4i(int(first[0]), int(first[1]), int(last[0]), int(last[1]))
    film.tests[0] = film.tests[0] - wp.int64((box[2] - box[0]) * (box[3] - box[1]))
    return wp.where(film.tests[0] > wp.int64(0), box, wp.vec4i())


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
def _bytes(color: wp.vec4) -> wp.vec4ub:
    return wp.vec4ub(wp.min(color + wp.vec4(0.5), wp.vec4(255.0)))


@wp.kernel
def _triangles(
    film: _Film,
    points: wp.array[wp.vec3],
    colors: wp.array[wp.vec4ub],
    triangles: wp.array[wp.vec3i],
    normals: wp.array[wp.vec3],
) -> None:
    corners = triangles[wp.tid()]
    i, j, k = corners[0], corners[1], corners[2]
    a = film.axes * (points[i] - film.eye)
    b = film.axes * (points[j] - film.eye)
    c = film.axes * (points[k] - film.eye)
    if not wp.isfinite(a + b + c) or wp.min(wp.vec3(a[2], b[2], c[2])) > -NEAREST:
        return
    low, high = wp.vec2(), 2.0 * film.middle
    if wp.max(wp.vec3(a[2], b[2], c[2])) < -NEAREST:
        p, q, r = _projected(film, a), _projected(film, b), _projected(film, c)
        low, high = wp.min(wp.min(p, q), r), wp.max(wp.max(p, q), r)
    box = _covered(film, low, high)
    # The planes through the eye and each edge. Written so, they are exact opposites for two triangles that share it.
    across_a, across_b, across_c = wp.cross(b + c, c - b), wp.cross(c + a, a - c), wp.cross(a + b, b - a)
    face = wp.cross(b - a, c - a)
    for row in range(box[1], box[3]):
        for column in range(box[0], box[2]):
            ray = _ray(film, row, column)
            shares = wp.vec3(wp.dot(ray, across_a), wp.dot(ray, across_b), wp.dot(ray, across_c))
            if wp.min(shares) >= 0.0 or wp.max(shares) <= 0.0:
                depth = wp.dot(a, face) / wp.dot(ray, face)
                if depth > NEAREST and depth < film.depths[row, column]:
                    u = shares / (shares[0] + shares[1] + shares[2])
                    normal = wp.normalize(face * -wp.sign(wp.dot(ray, face)))
                    if normals.shape[0] > 0:
                        smooth = film.axes * (normals[i] * u[0] + normals[j] * u[1] + normals[k] * u[2])
                        if wp.length_sq(smooth) > 0.0:
                            normal = wp.normalize(smooth * wp.sign(wp.dot(smooth, normal)))
                    color = wp.vec4(colors[i]) * u[0] + wp.vec4(colors[j]) * u[1] + wp.vec4(colors[k]) * u[2]
                    film.depths[row, column] = depth
                    film.pixels[row, column] = _bytes(_lit(color, normal, ray))


@wp.kernel
def _dots(
    film: _Film,
    points: wp.array[wp.vec3],
    colors: wp.array[wp.vec4ub],
    dots: wp.array[int],
    radii: wp.array[float],
    dot_size: float,
) -> None:
    i = dots[wp.tid()]
    seen = film.axes * (points[i] - film.eye)
    if not wp.isfinite(seen) or seen[2] > -NEAREST:
        return
    ball, reach = 0.0, 0.5 * dot_size
    if radii.shape[0] > 0:  # noqa: SIM102 (Warp may evaluate both sides of an `and`)
        if radii[i] > 0.0:
            ball = radii[i] * wp.length(film.axes[0])
            reach = wp.clamp(ball * film.focal / -seen[2], 0.75, 1.0e6)
    center = _projected(film, seen)
    box = _covered(film, center - wp.vec2(reach), center + wp.vec2(reach))
    for row in range(box[1], box[3]):
        for column in range(box[0], box[2]):
            at = (wp.vec2(float(column) + 0.5, float(row) + 0.5) - center) / reach
            if wp.length_sq(at) <= 1.0:
                bulge = wp.sqrt(1.0 - wp.length_sq(at))
                depth = -seen[2] - ball * bulge
                if depth < film.depths[row, column]:
                    color = wp.vec4(colors[i])
                    if ball > 0.0:
                        color = _lit(color, wp.vec3(at[0], -at[1], bulge), seen)
                    film.depths[row, column] = depth
                    film.pixels[row, column] = _bytes(color)


@wp.kernel
def _lines(
    film: _Film, points: wp.array[wp.vec3], colors: wp.array[wp.vec4ub], lines: wp.array[wp.vec2i], bias: float
) -> None:
    ends = lines[wp.tid()]
    a, b = film.axes * (points[ends[0]] - film.eye), film.axes * (points[ends[1]] - film.eye)
    if not wp.isfinite(a + b) or wp.min(a[2], b[2]) > -NEAREST or film.tests[0] <= wp.int64(0):
        return
    if a[2] > -NEAREST:
        a = wp.lerp(a, b, (-NEAREST - a[2]) / (b[2] - a[2]))
    if b[2] > -NEAREST:
        b = wp.lerp(b, a, (-NEAREST - b[2]) / (a[2] - b[2]))
    p, q, size = _projected(film, a), _projected(film, b), 2.0 * film.middle
    along = wp.where(wp.abs(q[0] - p[0]) > wp.abs(q[1] - p[1]), 0, 1)
    first = int(wp.clamp(wp.min(p[along], q[along]) + 0.5, 0.0, size[along]))
    last = int(wp.clamp(wp.max(p[along], q[along]) + 0.5, 0.0, size[along]))
    film.tests[0] = film.tests[0] - wp.int64(last - first)
    for half_step in range(2 * first, 2 * last):  # each step is shared between the two nearest pixels
        step = half_step // 2
        t = (float(step) + 0.5 - p[along]) / (q[along] - p[along])
        side = wp.lerp(p[1 - along], q[1 - along], t) - 0.5
        place = wp.floor(side) + float(half_step % 2)
        if place >= 0.0 and place < size[1 - along]:
            row, column = wp.where(along == 0, int(place), step), wp.where(along == 0, step, int(place))
            depth = -bias / wp.lerp(1.0 / a[2], 1.0 / b[2], t)
            color = wp.lerp(wp.vec4(colors[ends[0]]), wp.vec4(colors[ends[1]]), t)
            cover = (1.0 - wp.abs(place - side)) * color[3]
            if depth < film.depths[row, column] and cover > 0.5:
                under = wp.vec4(film.pixels[row, column])
                alpha = cover + under[3] * (1.0 - cover / 255.0)
                mixed = wp.lerp(under, color, cover / alpha)
                film.pixels[row, column] = _bytes(wp.vec4(mixed[0], mixed[1], mixed[2], alpha))
                if cover > 127.0:
                    film.depths[row, column] = depth


def cast(scene: Scene, ground: Scene | None, camera: Camera, size: tuple[int, int]) -> tuple[Array, Array, bool]:
    """RGBA bytes, clear where there is nothing; their depths; and whether all of the scene is in them."""
    start_warp()
    modules.load(wp.get_module(__name__), wp.get_device("cpu"), 1)
    width, height = size
    pixels = np.zeros((height, width, 4), np.uint8)
    depths, tests = np.full((height, width), np.inf, np.float32), np.array([_TESTS * width * height + 20_000_000])
    film = _Film()
    film.pixels, film.depths = _shared(pixels, wp.vec4ub), _shared(depths, wp.float32)
    film.tests = _shared(tests, wp.int64)
    film.eye, film.axes = wp.vec3(*camera.eye), wp.mat33(*(camera.axes / camera.distance).flat)
    film.middle, film.focal = wp.vec2(width / 2, height / 2), FOCAL_LENGTH * height

    def draw(kernel: wp.Kernel, part: Scene, indices: Array, *more: object) -> None:
        if len(indices):
            arguments = [film, part.points, part.colors, np.ascontiguousarray(indices), *more]
            wp.launch(kernel, len(indices), arguments, device="cpu", record_tape=False)

    draw(_triangles, scene, scene.triangles, scene.normals)
    draw(_dots, scene, scene.dots, scene.radii, scene.dot_size(height))
    draw(_lines, scene, scene.lines, 1 / GROUND_BIAS)
    if ground:
        draw(_lines, ground, ground.lines, GROUND_BIAS)
    return pixels, depths, bool(tests[0] > 0)


def _shared(array: Array, element: type) -> wp.array:
    return wp.array(array, dtype=element, device="cpu", copy=False)
