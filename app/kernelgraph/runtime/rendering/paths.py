"""Warp code that follows one path of light back from the camera. `passes` names the inputs, and launches it."""

# mypy: disable-error-code="call-arg"
# (Warp gives its structs their constructors.)
import warp as wp

from kernelgraph.runtime.rendering import Inputs
from kernelgraph.runtime.rendering.rays import (
    NOWHERE,
    Hit,
    filled,
    inverse_of,
    normal_at,
    sampled,
    span_in_field,
    trace,
    xyz,
)
from kernelgraph.runtime.rendering.sampling import (
    Material,
    at_height,
    balanced,
    basis,
    bounced,
    draw,
    material_of,
    on_disk,
    reflected,
)

SMOOTH = 0.766  # the cosine of 40°. A normal that is further from its face is that of a sharp edge.
ISOTROPIC = 0.07957747  # 1 / 4π


@wp.struct
class Surface:
    face: wp.vec3  # both normals are on the side that is seen
    normal: wp.vec3
    color: wp.vec3
    finish: wp.vec4  # roughness, metal, emission, and 1 if it has the texture


@wp.struct
class Lighting:
    """The light that comes from one direction."""

    way: wp.vec3
    distance: float
    radiance: wp.vec3
    density: float  # with which that direction is sampled


def cast(inputs: Inputs, origin: wp.vec3, way: wp.vec3, far: float, time: float, takes_any: bool) -> Hit:
    """The floor is a hit on no primitive."""
    reach = far
    if origin[1] > inputs.floor and way[1] < 0.0:
        reach = wp.min(far, (inputs.floor - origin[1]) / way[1])
    return trace(
        inputs.boxes,
        inputs.links,
        inputs.corners,
        inputs.points,
        inputs.moves,
        inputs.placements,
        inputs.roots,
        origin,
        way,
        reach,
        time,
        takes_any,
        2147483647,
    )


def texel(image: wp.array2d[wp.vec3], u: float, v: float, wraps: bool) -> wp.vec3:
    """Between the four nearest pixels, with v down. It always wraps around in u."""
    rows, columns = image.shape[0], image.shape[1]
    x = (u - wp.floor(u)) * float(columns) + float(columns) - 0.5
    y = wp.where(wraps, (v - wp.floor(v)) * float(rows) + float(rows) - 0.5, wp.max(v * float(rows) - 0.5, 0.0))
    column, row = wp.max(int(x), 0), wp.max(int(y), 0)
    left, right = column % columns, (column + 1) % columns
    top, bottom = row % rows, wp.where(wraps, (row + 1) % rows, wp.min(row + 1, rows - 1))
    across = x - float(column)
    above = wp.lerp(image[top, left], image[top, right], across)
    return wp.lerp(above, wp.lerp(image[bottom, left], image[bottom, right], across), y - float(row))


def surface_at(inputs: Inputs, hit: Hit, position: wp.vec3, way: wp.vec3, time: float) -> Surface:
    if hit.primitive < 0:
        up = wp.vec3(0.0, 1.0, 0.0)
        return Surface(up, up, inputs.floor_color, wp.vec4(0.8, 0.0, 0.0, 0.0))
    placement, shares = inputs.placements[hit.copy], hit.shares
    face = normal_at(inputs.corners[hit.primitive], inputs.points, inputs.moves, placement, shares, position, time)
    face = face * wp.where(wp.dot(face, way) > 0.0, -1.0, 1.0)
    ends, is_triangle = filled(inputs.corners[hit.primitive]), inputs.corners[hit.primitive][2] >= 0
    smooth, color, finish = wp.vec3(), wp.vec3(), wp.vec4()
    for k in range(3):
        normal = wp.normalize(inputs.normals[ends[k]] * inverse_of(placement))
        along = wp.dot(normal, face)
        smooth += wp.where(is_triangle and wp.abs(along) > SMOOTH, normal * wp.sign(along), face) * shares[k]
        color += inputs.colors[ends[k]] * shares[k]
        finish += inputs.finishes[ends[k]] * shares[k]
    # A copy's own values win, unless they are negative.
    own, own_color = inputs.copy_finishes[hit.copy], inputs.copy_colors[hit.copy]
    color = wp.where(own_color[0] < 0.0, color, own_color)
    finish = wp.vec4(
        wp.where(own[0] < 0.0, finish[0], own[0]),
        wp.where(own[1] < 0.0, finish[1], own[1]),
        wp.where(own[2] < 0.0, finish[2], own[2]),
        finish[3],
    )
    if finish[3] > 0.5:
        first = 3 * hit.primitive
        uv = inputs.uvs[first] * shares[0] + inputs.uvs[first + 1] * shares[1] + inputs.uvs[first + 2] * shares[2]
        color = wp.cw_mul(color, texel(inputs.texture, uv[0], 1.0 - uv[1], True))
    smooth = wp.normalize(smooth)
    # Near an outline, the smooth normal may face away from the viewer.
    smooth = wp.normalize(smooth - way * wp.max(wp.dot(smooth, way) + 0.02, 0.0))
    return Surface(face, smooth, color, finish)


def through_fog(inputs: Inputs, origin: wp.vec3, way: wp.vec3, far: float, most: float, step: wp.vec2) -> wp.vec2:
    """How far a ray goes before its optical depth is `most`, and the depth that it has by then.

    `step` is the number of voxels between samples, and where in its step each is taken.
    """
    if inputs.fog.shape[0] == 0:
        return wp.vec2(far, 0.0)
    start, along = (origin - inputs.fog_origin) * inputs.fog_axes, way * inputs.fog_axes
    span = span_in_field(inputs.fog, start, along, far)
    depth = float(0.0)
    if span[0] < span[1]:
        count = int((span[1] - span[0]) * wp.length(along) / step[0]) + 1
        length = (span[1] - span[0]) / float(count)
        for k in range(count):
            more = sampled(inputs.fog, start + along * (span[0] + (float(k) + step[1]) * length)) * length
            if depth + more > most:
                return wp.vec2(span[0] + (float(k) + (most - depth) / more) * length, most)
            depth += more
    return wp.vec2(far, depth)


def sky_towards(inputs: Inputs, way: wp.vec3) -> Lighting:
    """The middle of its picture is towards -z."""
    u, v = 0.5 + wp.atan2(way[0], -way[2]) / wp.tau, wp.acos(wp.clamp(way[1], -1.0, 1.0)) / wp.pi
    rows, columns, density = inputs.sky_cells[0], inputs.sky_cells[1], float(0.0)
    if rows > 0:
        cell = wp.clamp(int(v * float(rows)), 0, rows - 1) * columns + wp.clamp(int(u * float(columns)), 0, columns - 1)
        area = 2.0 * wp.pi * wp.pi * wp.sqrt(wp.max(1.0 - way[1] * way[1], 1.0e-8)) / float(rows * columns)
        density = (inputs.sky_totals[cell + 1] - inputs.sky_totals[cell]) / area
    return Lighting(way, NOWHERE, texel(inputs.sky, u, v, False), density)


def sky_sample(inputs: Inputs, random: wp.vec2) -> Lighting:
    """From a cell that is chosen by its brightness."""
    rows, columns = inputs.sky_cells[0], inputs.sky_cells[1]
    cell, end = int(0), rows * columns
    while end - cell > 1:
        middle = (cell + end) // 2
        if inputs.sky_totals[middle] <= random[0]:
            cell = middle
        else:
            end = middle
    within = (random[0] - inputs.sky_totals[cell]) / (inputs.sky_totals[cell + 1] - inputs.sky_totals[cell])
    turn = (float(cell % columns) + within) / float(columns) - 0.5
    point = at_height(wp.cos(wp.pi * (float(cell // columns) + random[1]) / float(rows)), turn)
    return sky_towards(inputs, wp.vec3(point[1], point[2], -point[0]))


def lamp_offset(inputs: Inputs, lamp: int, origin: wp.vec3) -> wp.vec3:
    """To its middle. Every lamp is a disk, and a sun's is at the same offset from everywhere."""
    return wp.where(inputs.is_sun[lamp], -inputs.lamp_ways[lamp], inputs.lamp_positions[lamp] - origin)


def lamp_towards(inputs: Inputs, lamp: int, to_disk: wp.vec3) -> Lighting:
    distance, radius = wp.length(to_disk), inputs.lamp_radii[lamp]
    way = to_disk / distance
    density = distance * distance / (wp.pi * radius * radius * -wp.dot(way, inputs.lamp_ways[lamp]))
    return Lighting(way, wp.where(inputs.is_sun[lamp], NOWHERE, distance), inputs.lamp_radiances[lamp], density)


def lamps_along(inputs: Inputs, origin: wp.vec3, way: wp.vec3, far: float, density: float) -> wp.vec3:
    """The light of those that a bounced ray happens to pass through."""
    total = wp.vec3()
    for lamp in range(inputs.is_sun.shape[0]):
        offset, facing = lamp_offset(inputs, lamp, origin), inputs.lamp_ways[lamp]
        if wp.dot(way, facing) < 0.0 and wp.dot(offset, facing) < 0.0:
            to_disk = way * (wp.dot(offset, facing) / wp.dot(way, facing))
            if wp.length(to_disk - offset) < inputs.lamp_radii[lamp]:
                light = lamp_towards(inputs, lamp, to_disk)
                if light.distance <= far:
                    total += light.radiance * balanced(density, light.density)
    return total


def light_sample(inputs: Inputs, lamp: int, origin: wp.vec3, random: wp.vec2) -> Lighting:
    """After the last lamp comes the sky."""
    if lamp == inputs.is_sun.shape[0]:
        return sky_sample(inputs, random)
    on_lamp = on_disk(random) * basis(inputs.lamp_ways[lamp]) * inputs.lamp_radii[lamp]
    return lamp_towards(inputs, lamp, lamp_offset(inputs, lamp, origin) + on_lamp)


def scattered(inputs: Inputs, is_fog: bool, material: Material, way: wp.vec3) -> wp.vec4:
    if is_fog:
        return wp.vec4(inputs.fog_color[0], inputs.fog_color[1], inputs.fog_color[2], 1.0) * ISOTROPIC
    return reflected(material, way)


def film_point(inputs: Inputs, row: int, column: int, within: wp.vec2) -> wp.vec3:
    """In the camera's axes, at a depth of 1."""
    width, height = float(inputs.width), float(inputs.height)
    x, y = float(column) + within[0] - 0.5 * width, 0.5 * height - float(row) - within[1]
    return wp.vec3(x / (inputs.focal * width), y / (inputs.focal * width), -1.0)


def depth_at(inputs: Inputs, row: int, column: int) -> float:
    way = film_point(inputs, row, column, wp.vec2(0.5)) * inputs.axes
    distance = cast(inputs, inputs.eye, way, NOWHERE, 0.0, False).distance
    return wp.where(distance < NOWHERE, distance, 0.0)


def path(inputs: Inputs, row: int, column: int, sample: int) -> wp.vec4:
    """The light of one sample of a pixel, and its coverage."""
    pixel = row * inputs.width + column
    lens = wp.vec3()
    if inputs.lens_radius > 0.0:
        lens = on_disk(draw(pixel, sample, 0)) * inputs.lens_radius
    way = wp.normalize((film_point(inputs, row, column, draw(pixel, sample, 1)) - lens / inputs.focus) * inputs.axes)
    origin = inputs.eye + lens * inputs.axes
    time = float(0.0)
    if inputs.is_moving:
        time = draw(pixel, sample, 2)[0] - 0.5
    light_count = inputs.is_sun.shape[0] + wp.min(inputs.sky_cells[0], 1)
    total, weight = wp.vec3(), wp.vec3(1.0)
    coverage, density, least_roughness = float(1.0), float(0.0), float(0.0)

    for bounce in range(inputs.bounces + 2):
        use = 3 + bounce * (2 + light_count)
        hit = cast(inputs, origin, way, NOWHERE, time, False)
        escapes = hit.distance >= NOWHERE
        random = wp.vec2()
        if inputs.fog.shape[0] > 0:
            random = draw(pixel, sample, use)
        step, opacity = wp.vec2(wp.where(bounce == 0, 1.0, 2.0), random[1]), float(1.0)
        if bounce == 0 and hit.primitive < 0 and hit.distance > inputs.haze:
            # The background's share is exact, so that neither thin smoke nor a distant floor is noisy.
            floor = wp.where(escapes, 0.0, wp.smoothstep(0.0, 1.0, inputs.haze / hit.distance))
            opacity = 1.0 - wp.exp(-through_fog(inputs, origin, way, hit.distance, 20.0, step)[1]) * (1.0 - floor)
            if inputs.shows_sky:
                total = sky_towards(inputs, way).radiance * (1.0 - opacity)
            else:
                coverage = opacity
            if opacity <= 0.0:
                break
            weight = wp.vec3(opacity)
        distance = through_fog(inputs, origin, way, hit.distance, -wp.log(1.0 - random[0] * opacity), step)[0]
        is_fog = distance < hit.distance
        if bounce > 0:
            total += wp.cw_mul(weight, lamps_along(inputs, origin, way, distance, density))
        if escapes and not is_fog:
            sky = sky_towards(inputs, way)
            total += wp.cw_mul(weight, sky.radiance) * wp.where(bounce == 0, 1.0, balanced(density, sky.density))
            break

        origin = origin + way * distance
        face, axes, material = wp.vec3(), wp.identity(3, float), Material()
        if not is_fog:
            surface = surface_at(inputs, hit, origin, way, time)
            total += wp.cw_mul(weight, surface.color) * surface.finish[2]
            face = surface.face
            axes = basis(surface.normal)
            roughness = wp.clamp(surface.finish[0], least_roughness, 1.0)
            material = material_of(wp.min(surface.color, wp.vec3(1.0)), roughness, surface.finish[1], axes * -way)
            origin = origin + face * (1.0e-5 * (wp.max(wp.abs(origin)) + distance))
        if bounce > inputs.bounces:
            break

        for lamp in range(light_count):
            light = light_sample(inputs, lamp, origin, draw(pixel, sample, use + 2 + lamp))
            share = scattered(inputs, is_fog, material, axes * light.way)
            if light.density > 0.0 and share[3] > 0.0 and wp.dot(light.way, face) >= 0.0:  # noqa: SIM102
                if cast(inputs, origin, light.way, light.distance, time, True).distance >= light.distance:
                    depth = through_fog(inputs, origin, light.way, light.distance, 12.0, wp.vec2(2.0, random[1]))[1]
                    scale = wp.exp(-depth) * balanced(light.density, share[3]) / light.density
                    total += wp.cw_mul(wp.cw_mul(weight, xyz(share)), light.radiance) * scale

        random = draw(pixel, sample, use + 1)
        onward = at_height(1.0 - 2.0 * random[0], random[1]) if is_fog else bounced(material, random)
        kept = scattered(inputs, is_fog, material, onward)
        if wp.max(xyz(kept)) <= 0.0:
            break
        density = kept[3]
        weight = wp.cw_mul(weight, xyz(kept)) / density
        way = onward * axes
        way = wp.normalize(way - face * (2.0 * wp.min(wp.dot(way, face), 0.0)))  # never into the face itself
        if density < 4.0:  # after a wide bounce, a sharp highlight would show only as specks
            least_roughness = 0.5
    total = wp.where(wp.isfinite(total), total, wp.vec3())
    return wp.vec4(total[0], total[1], total[2], coverage)
