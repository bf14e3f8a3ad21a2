"""A plain loop along each row, over whole pixels."""

import taichi as ti
from taichi.math import vec4

ti.init(arch=ti.cpu, log_level=ti.ERROR)


def prepare(inputs):
    h, w, _ = inputs["image"].shape
    image, out = (vec4.field(shape=(h, w)) for _ in range(2))
    image.from_numpy(inputs["image"])

    @ti.kernel
    def sharpen(amount: float):
        for y in range(h):
            for x in range(w):
                around = image[max(y - 1, 0), x] + image[min(y + 1, h - 1), x]
                around += image[y, max(x - 1, 0)] + image[y, min(x + 1, w - 1)]
                out[y, x] = image[y, x] + amount * (4.0 * image[y, x] - around)

    def run():
        sharpen(inputs["amount"])
        ti.sync()
        return out

    return run
