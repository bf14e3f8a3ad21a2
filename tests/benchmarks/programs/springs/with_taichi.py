"""One kernel a substep, with an atomic scatter. The integration clears the forces for the next."""

import taichi as ti
from taichi.math import ivec2, vec3

ti.init(arch=ti.cpu, log_level=ti.ERROR)
STIFFNESS, DAMPING, GRAVITY, DT = 40000.0, 20.0, vec3(0, -9.8, 0), 0.001


def prepare(inputs):
    particles, springs = len(inputs["x"]), len(inputs["rest"])
    x0, v0, x, v, force = (vec3.field(shape=particles) for _ in range(5))
    inverse_mass, rest, edges = ti.field(float, particles), ti.field(float, springs), ivec2.field(shape=springs)
    for name, field in {"x": x0, "v": v0, "inverse_mass": inverse_mass, "rest": rest, "edges": edges}.items():
        field.from_numpy(inputs[name])

    @ti.kernel
    def start():
        for p in x:
            x[p], v[p] = x0[p], v0[p]

    @ti.kernel
    def substep():
        for e in edges:
            a, b = edges[e]
            gap = x[b] - x[a]
            length = gap.norm()
            if length >= 1e-9:
                along = gap / length
                pull = along * (STIFFNESS * (length - rest[e]) + DAMPING * (v[b] - v[a]).dot(along))
                force[a] += pull
                force[b] -= pull
        for p in x:
            if inverse_mass[p] > 0:
                v[p] = v[p] + (force[p] * inverse_mass[p] + GRAVITY) * DT
                x[p] = x[p] + v[p] * DT
            force[p] = vec3(0)

    def run():
        start()
        for _ in range(inputs["substeps"]):
            substep()
        ti.sync()
        return v

    return run
