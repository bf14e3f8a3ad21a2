"""30 conjugate-gradient iterations on a 1024 x 1024 Poisson problem, with the border held at zero."""

import numpy as np

tolerance = 1e-2  # As written, each dot product is one running float32 sum of a million terms.


def inputs():
    b = np.random.default_rng(7).normal(size=(1022, 1022))
    return {"b": np.pad(b, 1).astype(np.float32), "steps": 30}


def result(runner):
    return runner.run(copy=False)["result"]
