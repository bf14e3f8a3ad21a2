"""D2Q9 lattice Boltzmann: periodic flow past a cylinder on 1024 x 400 cells, with BGK collisions, 10 steps."""

import numpy as np

tolerance = 1e-5


def inputs():
    i, j = np.indices((1024, 400))
    ui, uj = 0.08 + 0.02 * np.sin(j * np.pi / 20), 0.02 * np.cos(i * np.pi / 32)
    ci, cj = np.array([[0, 1, 0, -1, 0, 1, -1, -1, 1], [0, 0, 1, 0, -1, 1, 1, -1, -1]])[..., None, None]
    weight, cu = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1])[:, None, None] / 36, ci * ui + cj * uj
    f = weight * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ui**2 + uj**2))
    solid = np.hypot(i - 250, j - 200) < 50
    return {"f": f.astype(np.float32), "solid": solid.astype(np.int32), "omega": 1.6, "steps": 10}


def result(runner):
    return runner.run(copy=False)["result"]
