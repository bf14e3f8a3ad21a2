"""Rows of plain floats, so that a pixel's stride is a constant."""

import numpy as np
from numba import njit, prange

F = np.float32
G, B, A = np.uint64([1, 2, 3])  # unsigned, so that Numba does not test for negative indices


@njit(parallel=True, error_model="numpy")
def over(top, bottom, opacity, out):
    for y in prange(len(top)):
        above, below, result = top[y], bottom[y], out[y]
        for x in range(top.shape[1] // 4):
            k = np.uint64(4 * x)
            cover = above[k + A] * opacity
            rest = F(1) - cover
            r, g = below[k] * rest + above[k] * cover, below[k + G] * rest + above[k + G] * cover
            b, a = below[k + B] * rest + above[k + B] * cover, below[k + A] * rest + cover
            result[k], result[k + G], result[k + B], result[k + A] = r, g, b, a


def prepare(inputs):
    out = np.zeros_like(inputs["top"])
    top, bottom, rows = (image.reshape(len(image), -1) for image in (inputs["top"], inputs["bottom"], out))

    def run():
        over(top, bottom, F(inputs["opacity"]), rows)
        return out

    return run
