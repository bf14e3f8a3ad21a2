"""One RGBA image of 1920 x 1080 laid over another. It is bound by memory."""

import numpy as np

tolerance = 1e-5


def inputs():
    top, bottom = np.random.default_rng(7).random((2, 1080, 1920, 4), np.float32)
    return {"top": top, "bottom": bottom, "opacity": 0.8}


def result(runner):
    return runner.run(copy=False)["result"]
