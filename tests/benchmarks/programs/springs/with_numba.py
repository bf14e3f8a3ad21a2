"""Each thread scatters into forces of its own, which the integration sums and clears."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

F = np.float32
STIFFNESS, DAMPING, GRAVITY, DT = F(40000), F(20), F(-9.8), F(0.001)
jit = njit(parallel=True, error_model="numpy")


@jit
def springs(x, v, edges, rest, forces):
    parts = len(forces)
    for t in prange(parts):
        force, part = forces[t], np.int64(t)
        for e in range(np.uint64(len(rest) * part // parts), np.uint64(len(rest) * (part + 1) // parts)):
            a, b = np.uint32(edges[e, 0]), np.uint32(edges[e, 1])
            gx, gy, gz = x[b, 0] - x[a, 0], x[b, 1] - x[a, 1], x[b, 2] - x[a, 2]
            length = math.sqrt(gx * gx + gy * gy + gz * gz)
            if length < F(1e-9):
                continue
            inverse = F(1) / length
            closing = (v[b, 0] - v[a, 0]) * gx + (v[b, 1] - v[a, 1]) * gy + (v[b, 2] - v[a, 2]) * gz
            pull = (STIFFNESS * (length - rest[e]) + DAMPING * closing * inverse) * inverse
            force[a, 0] += pull * gx
            force[a, 1] += pull * gy
            force[a, 2] += pull * gz
            force[b, 0] -= pull * gx
            force[b, 1] -= pull * gy
            force[b, 2] -= pull * gz


@jit
def integrate(x, v, forces, inverse_mass):
    for p in prange(len(x)):
        fx = fy = fz = F(0)
        for t in range(len(forces)):
            fx, fy, fz = fx + forces[t, p, 0], fy + forces[t, p, 1], fz + forces[t, p, 2]
            forces[t, p, 0] = forces[t, p, 1] = forces[t, p, 2] = 0
        w = inverse_mass[p]
        if w > 0:
            vx, vy, vz = v[p, 0] + fx * w * DT, v[p, 1] + (fy * w + GRAVITY) * DT, v[p, 2] + fz * w * DT
            v[p, 0], v[p, 1], v[p, 2] = vx, vy, vz
            x[p, 0], x[p, 1], x[p, 2] = x[p, 0] + vx * DT, x[p, 1] + vy * DT, x[p, 2] + vz * DT


def prepare(inputs):
    x, v = np.empty_like(inputs["x"]), np.empty_like(inputs["v"])
    forces = np.zeros((get_num_threads(), *x.shape), F)

    def run():
        x[:], v[:] = inputs["x"], inputs["v"]
        for _ in range(inputs["substeps"]):
            springs(x, v, inputs["edges"], inputs["rest"], forces)
            integrate(x, v, forces, inputs["inverse_mass"])
        return v

    return run
