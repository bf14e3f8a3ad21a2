"""One kernel, with Warp's random numbers. The rows are shuffled to give the threads equal work."""

import taichi as ti
from taichi.math import mix, reflect, vec3, vec4

ti.init(arch=ti.cpu, log_level=ti.ERROR)


@ti.func
def pcg(state):
    b = ti.u32(state) * ti.u32(747796405) + ti.u32(2891336453)
    c = ((b >> ((b >> 28) + 4)) ^ b) * ti.u32(277803737)
    return (c >> 22) ^ c


@ti.func
def draw(state: ti.template()):
    state = pcg(state)
    return float(state >> 8) * 2.0**-24


def prepare(inputs):
    h, w, count = inputs["height"], inputs["width"], len(inputs["spheres"])
    spheres, surfaces, pixels = vec4.field(shape=count), vec4.field(shape=count), vec3.field(shape=h * w)
    spheres.from_numpy(inputs["spheres"])
    surfaces.from_numpy(inputs["surfaces"])

    @ti.func
    def closest_hit(origin, direction):
        distance, found = 1e9, -1
        for s in range(count):
            to_centre = spheres[s].xyz - origin
            b = to_centre.dot(direction)
            discriminant = b * b - to_centre.norm_sqr() + spheres[s].w * spheres[s].w
            if discriminant > 0:
                t = b - ti.sqrt(discriminant)
                if 0.001 < t < distance:
                    distance, found = t, s
        return distance, found

    @ti.kernel
    def render(samples: int):
        for turn, column in ti.ndrange(h, w):
            row = turn * 1009 % h
            state, total = pcg(7 + pcg(row * w + column)), vec3(0)
            for _ in range(samples):
                x = (column + draw(state) - 0.5 * w) / h
                y = 0.25 - (row + draw(state)) / h
                origin, direction, throughput = vec3(0, 1.5, 1), vec3(x, y, -1).normalized(), vec3(1)
                for _depth in range(5):
                    t, s = closest_hit(origin, direction)
                    if s < 0:
                        total += throughput * mix(vec3(1), vec3(0.5, 0.7, 1), 0.5 + 0.5 * direction.y)
                        break
                    origin += t * direction
                    normal = (origin - spheres[s].xyz) / spheres[s].w
                    if surfaces[s].w > 0.5:
                        direction = reflect(direction, normal).normalized()
                    else:
                        z = 2 * draw(state) - 1
                        angle, r = 6.2831853 * draw(state), ti.sqrt(1 - z * z)
                        direction = (normal + 0.99 * vec3(r * ti.cos(angle), r * ti.sin(angle), z)).normalized()
                    throughput *= surfaces[s].xyz
            pixels[row * w + column] = total / samples

    def run():
        render(inputs["samples"])
        ti.sync()
        return pixels

    return run
