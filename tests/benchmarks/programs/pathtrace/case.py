"""A path tracer at 320 x 200: 25 matt or mirror spheres under a sky, with 4 paths a pixel of up to 5 rays each."""

import numpy as np

tolerance = 2e-3
outliers = 0.01


def inputs():
    random = np.random.default_rng(5)
    radius, (i, j) = random.uniform(0.25, 0.5, 24), np.divmod(np.arange(24), 6)
    spheres = [[0, -40, -4, 40], *np.stack([1.2 * j - 3, radius - 0.1, -2.5 - 1.2 * i, radius], axis=1)]
    surfaces = np.column_stack([random.uniform(0.3, 0.9, (25, 3)), np.arange(25) % 3 == 1])  # colour, and is a mirror
    return {"spheres": np.float32(spheres), "surfaces": np.float32(surfaces), "width": 320, "height": 200, "samples": 4}


def result(runner):
    return runner.run(copy=False)["result"]
