"""An RGBA image of 1280 x 720 is linearised, blurred with 7 taps each way, sharpened, vignetted and tone mapped."""

import numpy as np

tolerance = 1e-4


def inputs():
    return {"image": np.random.default_rng(4).uniform(0.1, 1, (720, 1280, 4)).astype(np.float32), "amount": 0.3}


def result(runner):
    return runner.run(copy=False)["result"]
