"""Rows of plain floats, with the first and last pixels apart, so that the rest is one contiguous loop."""

import numpy as np
from numba import njit, prange

F = np.float32


@njit(parallel=True, error_model="numpy")
def sharpen(image, amount, out):
    height, width = image.shape
    for row in prange(height):
        y = np.int64(row)
        up, own, down, result = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)], out[y]
        for k in range(width - 8):
            around = up[k + 4] + down[k + 4] + own[k] + own[k + 8]
            result[k + 4] = own[k + 4] + amount * (F(4) * own[k + 4] - around)
        for c in range(4):
            for k, other in (c, c + 4), (width - 4 + c, width - 8 + c):
                result[k] = own[k] + amount * (F(4) * own[k] - (up[k] + down[k] + own[k] + own[other]))


def prepare(inputs):
    out = np.zeros_like(inputs["image"])
    image, rows = (picture.reshape(len(picture), -1) for picture in (inputs["image"], out))

    def run():
        sharpen(image, F(inputs["amount"]), rows)
        return out

    return run
