"""Only the interior is written, by a loop that is vectorised."""

import numpy as np
from numba import njit, prange

F = np.float32


@njit(parallel=True, error_model="numpy")
def step(u, rate, out):
    for plane in prange(u.shape[0] - 2):
        i = np.int64(plane)
        for j in range(u.shape[1] - 2):
            below, above, before, after = u[i, j + 1], u[i + 2, j + 1], u[i + 1, j], u[i + 1, j + 2]
            row, result = u[i + 1, j + 1], out[i + 1, j + 1]
            for k in range(u.shape[2] - 2):
                around = below[k + 1] + above[k + 1] + before[k + 1] + after[k + 1] + row[k] + row[k + 2]
                result[k + 1] = row[k + 1] + rate * (around - F(6) * row[k + 1])


def prepare(inputs):
    out = np.zeros_like(inputs["u"])

    def run():
        step(inputs["u"], F(inputs["rate"]), out)
        return out

    return run
