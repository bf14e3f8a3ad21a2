"""Scalar arithmetic and Warp's random numbers, with the rows dealt out in turn so that the threads have equal work."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

F, U = np.float32, np.uint32
func = njit(error_model="numpy", forceinline=True)


@func
def pcg(state):
    b = U(U(state) * U(747796405) + U(2891336453))
    c = U(((b >> ((b >> U(28)) + U(4))) ^ b) * U(277803737))
    return U((c >> U(22)) ^ c)


@func
def draw(state):
    state = pcg(state)
    return state, F(state >> U(8)) * F(2.0**-24)


@func
def unit(x, y, z):
    scale = F(1) / math.sqrt(x * x + y * y + z * z)
    return x * scale, y * scale, z * scale


@func
def closest_hit(ox, oy, oz, dx, dy, dz, spheres):
    distance, found = F(1e9), -1
    for s in range(len(spheres)):
        x, y, z = spheres[s, 0] - ox, spheres[s, 1] - oy, spheres[s, 2] - oz
        b = x * dx + y * dy + z * dz
        discriminant = b * b - (x * x + y * y + z * z) + spheres[s, 3] * spheres[s, 3]
        if discriminant > 0:
            t = b - math.sqrt(discriminant)
            if F(0.001) < t < distance:
                distance, found = t, s
    return distance, found


@func
def trace(state, dx, dy, dz, spheres, surfaces):
    ox, oy, oz, r, g, b = F(0), F(1.5), F(1), F(1), F(1), F(1)
    for _ in range(5):
        t, s = closest_hit(ox, oy, oz, dx, dy, dz, spheres)
        if s < 0:
            up = F(0.5) + F(0.5) * dy
            return state, r * (F(1) - F(0.5) * up), g * (F(1) - F(0.3) * up), b
        ox, oy, oz, k = ox + t * dx, oy + t * dy, oz + t * dz, F(1) / spheres[s, 3]
        nx, ny, nz = (ox - spheres[s, 0]) * k, (oy - spheres[s, 1]) * k, (oz - spheres[s, 2]) * k
        if surfaces[s, 3] > F(0.5):
            twice = F(2) * (dx * nx + dy * ny + dz * nz)
            dx, dy, dz = unit(dx - twice * nx, dy - twice * ny, dz - twice * nz)
        else:
            state, u = draw(state)
            state, v = draw(state)
            z, angle = F(2) * u - F(1), F(6.2831853) * v
            ring = F(0.99) * math.sqrt(F(1) - z * z)
            dx, dy, dz = unit(nx + ring * math.cos(angle), ny + ring * math.sin(angle), nz + F(0.99) * z)
        r, g, b = r * surfaces[s, 0], g * surfaces[s, 1], b * surfaces[s, 2]
    return state, F(0), F(0), F(0)


@njit(parallel=True, error_model="numpy")
def render(spheres, surfaces, samples, parts, image):
    h, w, _ = image.shape
    for part in prange(parts):
        for row in range(np.int64(part), h, parts):
            for column in range(w):
                state, red, green, blue = pcg(U(7) + pcg(row * w + column)), F(0), F(0), F(0)
                for _ in range(samples):
                    state, u = draw(state)
                    state, v = draw(state)
                    dx, dy, dz = unit((F(column) + u - F(0.5) * F(w)) / F(h), F(0.25) - (F(row) + v) / F(h), F(-1))
                    state, r, g, b = trace(state, dx, dy, dz, spheres, surfaces)
                    red, green, blue = red + r, green + g, blue + b
                k = F(1) / F(samples)
                image[row, column, 0], image[row, column, 1], image[row, column, 2] = red * k, green * k, blue * k


def prepare(inputs):
    image = np.zeros((inputs["height"], inputs["width"], 3), F)

    def run():
        render(inputs["spheres"], inputs["surfaces"], inputs["samples"], get_num_threads(), image)
        return image.reshape(-1, 3)

    return run
