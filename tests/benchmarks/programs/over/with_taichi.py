"""A plain loop along each row."""

import taichi as ti
from taichi.math import mix, vec4

ti.init(arch=ti.cpu, log_level=ti.ERROR)


def prepare(inputs):
    h, w, _ = inputs["top"].shape
    top, bottom, out = (vec4.field(shape=(h, w)) for _ in range(3))
    top.from_numpy(inputs["top"])
    bottom.from_numpy(inputs["bottom"])

    @ti.kernel
    def over(opacity: float):
        for y in range(h):
            for x in range(w):
                colour = top[y, x]
                out[y, x] = mix(bottom[y, x], vec4(colour.xyz, 1), colour.w * opacity)

    def run():
        over(inputs["opacity"])
        ti.sync()
        return out

    return run
