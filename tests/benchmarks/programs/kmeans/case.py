"""Five of Lloyd's iterations on 160,000 points with 16 features, in 32 overlapping clusters."""

import numpy as np

tolerance = 1e-3  # A point that is all but equally near two centres may go to either.


def inputs():
    random = np.random.default_rng(10)
    means = random.normal(size=(32, 16))
    points = means[random.integers(32, size=160_000)] + random.normal(0, 1.2, (160_000, 16))
    centres = means + random.normal(0, 0.8, means.shape)
    return {"points": points.astype(np.float32), "centres": centres.astype(np.float32), "steps": 5}


def result(runner):
    return runner.run(copy=False)["result"]
