"""Warp code that finds what a ray hits in a `Tree`."""

# mypy: disable-error-code="call-arg"
# (Warp gives its structs their constructors.)
import warp as wp

wp.set_module_options({"enable_backward": False})
NOWHERE = 1.0e30  # the distance of what a ray does not hit


@wp.struct
class Hit:
    distance: float  # in lengths of the ray's direction
    primitive: int  # -1 for none
    copy: int
    shares: wp.vec3  # of the primitive's corners
    steps: int  # that the search had left


@wp.func
def xyz(v: wp.vec4) -> wp.vec3:
    return wp.vec3(v[0], v[1], v[2])


@wp.func
def inverse_of(m: wp.mat44) -> wp.mat33:
    """The matrix of a placement, which takes directions from the world to the copy."""
    return wp.mat33(m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2], m[2, 0], m[2, 1], m[2, 2])


@wp.func
def in_copy(m: wp.mat44, position: wp.vec3, time: float) -> wp.vec3:
    return inverse_of(m) * (position - wp.vec3(m[0, 3], m[1, 3], m[2, 3]) - wp.vec3(m[3, 0], m[3, 1], m[3, 2]) * time)


@wp.func
def point_at(points: wp.array[wp.vec4], moves: wp.array[wp.vec3], number: int, time: float) -> wp.vec3:
    point = xyz(points[number])
    if moves.shape[0] > 0:
        point = point + moves[number] * time
    return point


@wp.func
def reciprocal(v: wp.vec3) -> wp.vec3:
    """Finite, so that a ray in the plane of a box's side gives no NaN."""
    x = wp.where(wp.abs(v[0]) > 1.0e-20, v[0], 1.0e-20)
    y = wp.where(wp.abs(v[1]) > 1.0e-20, v[1], 1.0e-20)
    z = wp.where(wp.abs(v[2]) > 1.0e-20, v[2], 1.0e-20)
    return wp.vec3(1.0 / x, 1.0 / y, 1.0 / z)


@wp.func
def lesser(a: float, b: float) -> float:
    """One instruction, whereas `wp.min` also looks for NaN."""
    return wp.where(a < b, a, b)


@wp.func
def greater(a: float, b: float) -> float:
    return wp.where(a > b, a, b)


@wp.func
def span_in_box(low: wp.vec3, high: wp.vec3, origin: wp.vec3, slopes: wp.vec3, far: float) -> wp.vec2:
    """Where a ray enters and leaves. `slopes` is the reciprocal of its direction."""
    a, b = wp.cw_mul(low - origin, slopes), wp.cw_mul(high - origin, slopes)
    enters = greater(greater(lesser(a[0], b[0]), lesser(a[1], b[1])), greater(lesser(a[2], b[2]), 0.0))
    leaves = lesser(lesser(greater(a[0], b[0]), greater(a[1], b[1])), lesser(greater(a[2], b[2]), far))
    return wp.vec2(enters, leaves * 1.000001)


@wp.func
def hit_triangle(a: wp.vec3, b: wp.vec3, c: wp.vec3, way: wp.vec3) -> wp.vec4:
    """The corners' shares and the distance, for a ray from the origin."""
    # Written so, an edge gives exact opposites for the two triangles that share it, and no ray slips between them.
    u = wp.dot(way, wp.cross(b + c, c - b))
    v = wp.dot(way, wp.cross(c + a, a - c))
    w = wp.dot(way, wp.cross(a + b, b - a))
    total = u + v + w
    if total == 0.0 or (lesser(u, lesser(v, w)) < 0.0 and greater(u, greater(v, w)) > 0.0):
        return wp.vec4(0.0, 0.0, 0.0, NOWHERE)
    face = wp.cross(b - a, c - a)
    return wp.vec4(u / total, v / total, w / total, wp.dot(a, face) / wp.dot(way, face))


@wp.func
def hit_capsule(a: wp.vec3, b: wp.vec3, radii: wp.vec2, way: wp.vec3) -> wp.vec4:
    """Likewise, for the spheres along a line, which may have no length. Only their outsides are seen."""
    square = wp.dot(way, way)
    axis = b - a
    start, across = a - way * (wp.dot(a, way) / square), axis - way * (wp.dot(axis, way) / square)
    along, width = wp.dot(axis, way), wp.dot(across, across)
    share = wp.where(along < 0.0, 1.0, 0.0)
    if width > 1.0e-10 * wp.dot(axis, axis):
        nearest = -wp.dot(start, across) / width
        radius = wp.lerp(radii[0], radii[1], wp.clamp(nearest, 0.0, 1.0))
        room = greater(radius * radius - wp.length_sq(start + across * nearest), 0.0)
        share = wp.clamp(nearest - along * wp.sqrt(room / (width * square * wp.dot(axis, axis))), 0.0, 1.0)
    size = wp.lerp(radii[0], radii[1], share)
    inside = size * size - wp.length_sq(start + across * share)
    if inside <= 0.0:
        return wp.vec4(0.0, 0.0, 0.0, NOWHERE)
    return wp.vec4(1.0 - share, share, 0.0, wp.dot(a + axis * share, way) / square - wp.sqrt(inside / square))


@wp.func
def trace(
    boxes: wp.array[wp.vec3],
    links: wp.array[wp.vec2i],
    corners: wp.array[wp.vec3i],
    points: wp.array[wp.vec4],
    moves: wp.array[wp.vec3],
    placements: wp.array[wp.mat44],
    roots: wp.array[int],
    origin: wp.vec3,
    direction: wp.vec3,
    far: float,
    time: float,
    takes_any: bool,
    steps: int,
) -> Hit:
    """The nearest hit before `far`, or with `takes_any` the first to be found. `time` is from -0.5 to 0.5.

    In place of a stack, a trail has a bit for each level, which is set while the node's sibling is still to be visited.
    """
    hit = Hit(far, -1, 0, wp.vec3(), steps)
    one, world_slopes = wp.uint64(1), reciprocal(direction)
    start, way, slopes = wp.vec3(origin), wp.vec3(direction), wp.vec3(world_slopes)
    node, trail, copy = int(0), wp.uint64(1), int(-1)
    outer_node, outer_trail = int(0), wp.uint64(1)
    while hit.steps > 0:
        hit.steps = hit.steps - 1
        child = links[node][0]
        if child >= 0:
            left = span_in_box(boxes[2 * child], boxes[2 * child + 1], start, slopes, hit.distance)
            right = span_in_box(boxes[2 * child + 2], boxes[2 * child + 3], start, slopes, hit.distance)
            to_left = wp.where(left[0] <= left[1], left[0], NOWHERE)
            to_right = wp.where(right[0] <= right[1], right[0], NOWHERE)
            if lesser(to_left, to_right) < NOWHERE:
                node = child + wp.where(to_right < to_left, 1, 0)
                trail = (trail << one) | wp.where(greater(to_left, to_right) < NOWHERE, one, wp.uint64(0))
                continue
        elif copy < 0:
            copy = -1 - child
            outer_node = node
            outer_trail = trail
            placement = placements[copy]
            start = in_copy(placement, origin, time)
            way = inverse_of(placement) * direction
            slopes = reciprocal(way)
            node = roots[copy]
            trail = one
            continue
        else:
            ends = corners[-1 - child]
            second = wp.where(ends[1] < 0, ends[0], ends[1])
            a, b = point_at(points, moves, ends[0], time) - start, point_at(points, moves, second, time) - start
            if ends[2] >= 0:
                found = hit_triangle(a, b, point_at(points, moves, ends[2], time) - start, way)
            else:
                found = hit_capsule(a, b, wp.vec2(points[ends[0]][3], points[second][3]), way)
            if found[3] > 0.0 and found[3] < hit.distance:
                hit = Hit(found[3], -1 - child, copy, xyz(found), hit.steps)
                if takes_any:
                    break

        if copy >= 0 and (trail & (trail - one)) == wp.uint64(0):  # nothing is left in this copy
            copy = -1
            node = outer_node
            trail = outer_trail
            start = origin
            slopes = world_slopes
        if (trail & (trail - one)) == wp.uint64(0):
            break
        while (trail & one) == wp.uint64(0):
            node = links[node][1]
            trail = trail >> one
        node = node ^ 1
        trail = trail ^ one
    return hit


@wp.func
def filled(ends: wp.vec3i) -> wp.vec3i:
    """A primitive's corners, with the first in place of those that it lacks."""
    return wp.vec3i(ends[0], wp.where(ends[1] < 0, ends[0], ends[1]), wp.where(ends[2] < 0, ends[0], ends[2]))


@wp.func
def normal_at(
    ends: wp.vec3i,
    points: wp.array[wp.vec4],
    moves: wp.array[wp.vec3],
    placement: wp.mat44,
    shares: wp.vec3,
    position: wp.vec3,
    time: float,
) -> wp.vec3:
    """That of the primitive itself, in the world. A triangle's may face either way."""
    all_ends = filled(ends)
    a, b = point_at(points, moves, ends[0], time), point_at(points, moves, all_ends[1], time)
    normal = in_copy(placement, position, time) - a * shares[0] - b * shares[1]
    if ends[2] >= 0:
        normal = wp.cross(b - a, point_at(points, moves, ends[2], time) - a)
    return wp.normalize(normal * inverse_of(placement))


@wp.func
def sampled(field: wp.array3d[float], at: wp.vec3) -> float:
    """Between the eight nearest voxels of a field that has at least two along each axis."""
    i = wp.clamp(int(at[0]), 0, field.shape[0] - 2)
    j = wp.clamp(int(at[1]), 0, field.shape[1] - 2)
    k = wp.clamp(int(at[2]), 0, field.shape[2] - 2)
    x, y, z = at[0] - float(i), at[1] - float(j), at[2] - float(k)
    near = wp.lerp(
        wp.lerp(field[i, j, k], field[i, j, k + 1], z), wp.lerp(field[i, j + 1, k], field[i, j + 1, k + 1], z), y
    )
    far = wp.lerp(
        wp.lerp(field[i + 1, j, k], field[i + 1, j, k + 1], z),
        wp.lerp(field[i + 1, j + 1, k], field[i + 1, j + 1, k + 1], z),
        y,
    )
    return greater(wp.lerp(near, far, x), 0.0)


@wp.func
def span_in_field(field: wp.array3d[float], start: wp.vec3, way: wp.vec3, far: float) -> wp.vec2:
    last = wp.vec3(float(field.shape[0] - 1), float(field.shape[1] - 1), float(field.shape[2] - 1))
    return span_in_box(wp.vec3(), last, start, reciprocal(way), far)
