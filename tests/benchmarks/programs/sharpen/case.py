"""Sharpening a picture of 1920 x 1080 whose channels are its last axis, with a thread for each number, x first."""

import numpy as np

tolerance = 1e-5


def inputs():
    return {"image": np.random.default_rng(8).random((1080, 1920, 4), np.float32), "amount": 0.4}


def result(runner):
    return runner.run(copy=False)["result"]
