"""Two passes over rows in one kernel, each with one of the blurs."""

import taichi as ti
from taichi.math import clamp, vec2, vec4

ti.init(arch=ti.cpu, log_level=ti.ERROR)
WEIGHTS = [weight / 64 for weight in (1, 6, 15, 20, 15, 6, 1)]


def prepare(inputs):
    h, w, _ = inputs["image"].shape
    image, linear, across, out = (vec4.field(shape=(h, w)) for _ in range(4))
    image.from_numpy(inputs["image"])

    @ti.kernel
    def grade(amount: float):
        for y in range(h):
            for x in range(w):
                c = image[y, x]
                linear[y, x] = vec4(c.xyz * c.xyz * c.w, c.w)
            for x in range(w):
                total = vec4(0)
                for k in ti.static(range(7)):
                    total += WEIGHTS[k] * linear[y, clamp(x + k - 3, 0, w - 1)]
                across[y, x] = total
        for y in range(h):
            for x in range(w):
                c, blurred = linear[y, x], vec4(0)
                for k in ti.static(range(7)):
                    blurred += WEIGHTS[k] * across[clamp(y + k - 3, 0, h - 1), x]
                gain = 2 - 3 * vec2(x / w - 0.5, y / h - 0.5).norm_sqr()
                lit = ti.max(c + amount * (c - blurred), 0.01).xyz * gain
                out[y, x] = vec4(ti.sqrt(lit / (1 + lit)), c.w)

    def run():
        grade(inputs["amount"])
        ti.sync()
        return out

    return run
