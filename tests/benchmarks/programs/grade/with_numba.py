"""Two passes over rows of plain floats, so that each loop is vectorised. The blurs go through a row in the cache."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

F = np.float32
A, B, C, D = F(1 / 64), F(6 / 64), F(15 / 64), F(20 / 64)
jit = njit(parallel=True, error_model="numpy")


@jit
def linear_and_across(image, linear, across, rows):
    h, size = image.shape
    for t in prange(len(rows)):
        row, part = rows[t], np.int64(t)  # with three more pixels at each end
        for y in range(h * part // len(rows), h * (part + 1) // len(rows)):
            source, light, out = image[y], linear[y], across[y]
            for x in range(size // 4):
                r, g, b, a = source[4 * x], source[4 * x + 1], source[4 * x + 2], source[4 * x + 3]
                light[4 * x], light[4 * x + 1], light[4 * x + 2], light[4 * x + 3] = r * r * a, g * g * a, b * b * a, a
            for k in range(size):
                row[k + 12] = light[k]
            for k in range(12):
                row[k], row[size + 12 + k] = light[k % 4], light[size - 4 + k % 4]
            for k in range(size):
                outer = A * (row[k] + row[k + 24]) + B * (row[k + 4] + row[k + 20])
                out[k] = outer + C * (row[k + 8] + row[k + 16]) + D * row[k + 12]


@jit
def down_and_finish(linear, across, amount, out):
    h, size = linear.shape
    for row in prange(h):
        y = np.int64(row)
        a, b, c = across[max(y - 3, 0)], across[max(y - 2, 0)], across[max(y - 1, 0)]
        e, f, g = across[min(y + 1, h - 1)], across[min(y + 2, h - 1)], across[min(y + 3, h - 1)]
        d, light, result, dy, scale = across[y], linear[y], out[y], F(y) / F(h) - F(0.5), F(4 / size)
        for k in range(size):
            blurred = A * (a[k] + g[k]) + B * (b[k] + f[k]) + C * (c[k] + e[k]) + D * d[k]
            dx = F(np.int32(k >> 2)) * scale - F(0.5)
            lit = max(light[k] + amount * (light[k] - blurred), F(0.01)) * (F(2) - F(3) * (dx * dx + dy * dy))
            alpha, toned = light[k], math.sqrt(lit / (F(1) + lit))
            result[k] = alpha if k & 3 == 3 else toned


def prepare(inputs):
    image = inputs["image"].reshape(len(inputs["image"]), -1)
    linear, across, out = (np.zeros_like(image) for _ in range(3))
    rows = np.zeros((get_num_threads(), image.shape[1] + 24), F)

    def run():
        linear_and_across(image, linear, across, rows)
        down_and_finish(linear, across, F(inputs["amount"]), out)
        return out.reshape(inputs["image"].shape)

    return run
