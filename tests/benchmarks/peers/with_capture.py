"""Two of the examples as a Warp programmer would write them: fixed buffers, and one CUDA graph for a frame.

Each function gives another, which runs so many frames from the start and downloads the result.
"""

import warp as wp

DEVICE = "cuda:0"
LOW, HIGH = wp.vec3(-0.85, 0.0, -0.45), wp.vec3(0.85, 1.2, 0.45)
REACH, DT = 0.09, 1 / 240


def replaying(begin, frame, result):
    begin()
    frame()  # which loads the kernels, and lets a grid allocate
    with wp.ScopedCapture(DEVICE) as capture:
        frame()

    def run(frames):
        begin()
        for _ in range(frames):
            wp.capture_launch(capture.graph)
            wp.synchronize_device(DEVICE)
        return result.numpy()

    return run


@wp.kernel
def seed(mix: wp.array2d[wp.vec2]):
    i, j = wp.tid()
    patches = wp.noise(wp.rand_init(3), wp.vec2(float(i), float(j)) * 0.06)
    mix[i, j] = wp.where(patches > 0.36, wp.vec2(0.5, 0.3), wp.vec2(1.0, 0.0))


@wp.kernel
def react(m: wp.array2d[wp.vec2], feed: float, kill: float, following: wp.array2d[wp.vec2]):
    i, j = wp.tid()
    here = m[i, j]
    spread = m[i - 1, j] + m[i + 1 - m.shape[0], j] + m[i, j - 1] + m[i, j + 1 - m.shape[1]] - 4.0 * here
    eaten = here[0] * here[1] * here[1]
    change = wp.vec2(
        0.2 * spread[0] - eaten + feed * (1.0 - here[0]), 0.1 * spread[1] + eaten - (feed + kill) * here[1]
    )
    following[i, j] = here + change


@wp.func
def density(m: wp.array2d[wp.vec2], i: int, j: int):
    top, bottom, left, right = (i - 1) // 2, i // 2, (j - 1) // 2, j // 2
    return 0.25 * (m[top, left] + m[top, right] + m[bottom, left] + m[bottom, right])[1]


@wp.kernel
def paint(mix: wp.array2d[wp.vec2], picture: wp.array2d[wp.vec3]):
    i, j = wp.tid()
    here = density(mix, i, j)
    light = 1.0 + 5.0 * (here - density(mix, i - 1, j - 1))
    picture[i, j] = wp.lerp(wp.vec3(0.03, 0.1, 0.2), wp.vec3(1.0, 0.47, 0.36) * light, wp.smoothstep(0.1, 0.32, here))


def coral(size):
    mixes = [wp.empty((size, size), wp.vec2, device=DEVICE) for _ in range(2)]
    picture = wp.empty((2 * size, 2 * size), wp.vec3, device=DEVICE)

    def frame():
        for step in range(16):
            wp.launch(react, (size, size), [mixes[step % 2], 0.0545, 0.062, mixes[1 - step % 2]], device=DEVICE)
        wp.launch(paint, picture.shape, [mixes[0], picture], device=DEVICE)

    return replaying(lambda: wp.launch(seed, (size, size), [mixes[0]], device=DEVICE), frame, picture)


@wp.func
def closeness(offset: wp.vec3):
    return wp.max(1.0 - wp.length(offset) / REACH, 0.0)


@wp.kernel
def squeeze(grid: wp.uint64, points: wp.array[wp.vec3], pressure: wp.array[float]):
    i = wp.tid()
    crowding = wp.float32(0.0)
    for j in wp.hash_grid_query(grid, points[i], REACH):
        q = closeness(points[j] - points[i])
        crowding += q * q
    pressure[i] = 60.0 * wp.max(crowding - 2.7, 0.0)


@wp.kernel
def push(
    grid: wp.uint64,
    frame: wp.array[int],
    substep: int,
    pressure: wp.array[float],
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    new_points: wp.array[wp.vec3],
    new_velocities: wp.array[wp.vec3],
):
    i = wp.tid()
    p = points[i]
    v = velocities[i]
    tilt = wp.radians(22.0) * wp.sin(3.0 * float(4 * frame[0] + substep) * DT)
    force = 9.8 * wp.vec3(wp.sin(tilt), -wp.cos(tilt), 0.0) + 2.0e4 * (wp.min(wp.max(p, LOW), HIGH) - p)
    for j in wp.hash_grid_query(grid, p, REACH):
        offset = points[j] - p
        q = closeness(offset)
        if q > 0.0:
            force -= (pressure[i] + pressure[j] + 40.0 * q * q) * q * wp.normalize(offset)
            force += 8.0 * q * (velocities[j] - v)
    v += force * DT
    new_velocities[i] = v
    new_points[i] = p + v * DT


@wp.kernel
def tick(frame: wp.array[int]):
    frame[0] += 1


def splash(start):
    count, grid = len(start), wp.HashGrid(128, 128, 128, device=DEVICE)
    states = [[wp.empty(count, wp.vec3, device=DEVICE) for _ in range(2)] for _ in range(2)]
    pressure, number = wp.empty(count, float, device=DEVICE), wp.empty(1, int, device=DEVICE)

    def begin():
        states[0][0].assign(start)
        states[0][1].zero_()
        number.zero_()
        grid.build(states[0][0], REACH)  # a captured build reads a variable that any other grid's build overwrites

    def frame():
        for substep in range(4):
            old, new = states[substep % 2], states[1 - substep % 2]
            grid.build(old[0], REACH)
            wp.launch(squeeze, count, [grid.id, old[0], pressure], device=DEVICE)
            wp.launch(push, count, [grid.id, number, substep, pressure, *old, *new], device=DEVICE)
        wp.launch(tick, 1, [number], device=DEVICE)

    return replaying(begin, frame, states[0][0])
