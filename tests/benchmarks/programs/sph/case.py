"""SPH: density, then pressure and viscous forces, for 39,304 shuffled particles in the unit cube."""

import numpy as np

tolerance = 1e-4


def inputs():
    side, random = 34, np.random.default_rng(2)
    lattice = random.permutation(np.indices((side,) * 3).reshape(3, -1).T)
    x = (lattice + random.uniform(0.2, 0.8, lattice.shape)) / side
    v = np.sin(7 * x[:, [1, 2, 0]]) + random.normal(0, 0.2, x.shape)
    return {"x": x.astype(np.float32), "v": v.astype(np.float32), "radius": 2 / side, "mass": 1000 / side**3}


def result(runner):
    return runner.run(copy=False)["result"]
