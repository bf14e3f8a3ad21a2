"""One step of a 7-point stencil on 200 x 200 x 200 cells, whose border is zero. It is bound by memory."""

import numpy as np

tolerance = 1e-5


def inputs():
    return {"u": np.random.default_rng(6).random((200, 200, 200), np.float32), "rate": 0.1}


def result(runner):
    return runner.run(copy=False)["result"]
