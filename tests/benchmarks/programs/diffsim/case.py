"""The gradient, with respect to the medium, of a squared misfit after 50 steps of a wave on 512 x 512 cells."""

import numpy as np

tolerance = 2e-4


def inputs():
    i, j = np.indices((510, 510))
    fields = {
        "u": np.sin(i / 4) * np.cos(j / 5 + i / 30),
        "courant2": 0.25 + 0.1 * np.sin(i / 50) * np.sin(j / 70),
        "target": 0.5 * np.cos(i / 6 + j / 9),
    }
    return {name: np.pad(field, 1).astype(np.float32) for name, field in fields.items()} | {"steps": 50}


def result(runner):
    return runner.gradients("result", wrt=["courant2"])["courant2"]
