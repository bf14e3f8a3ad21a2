"""Only the interior is written, with a plain loop along each row."""

import taichi as ti

ti.init(arch=ti.cpu, log_level=ti.ERROR)


def prepare(inputs):
    depth, height, width = shape = inputs["u"].shape
    u, out = ti.field(float, shape), ti.field(float, shape)
    u.from_numpy(inputs["u"])

    @ti.kernel
    def step(rate: float):
        for i, j in ti.ndrange((1, depth - 1), (1, height - 1)):
            for k in range(1, width - 1):
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                around += u[i, j, k - 1] + u[i, j, k + 1]
                out[i, j, k] = u[i, j, k] + rate * (around - 6 * u[i, j, k])

    def run():
        step(inputs["rate"])
        ti.sync()
        return out

    return run
