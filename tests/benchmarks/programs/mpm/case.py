"""2-D MLS-MPM: a neo-Hookean block of 102,400 particles meets the floor of a 256 x 256 grid, for 10 substeps."""

import numpy as np

tolerance = 1e-4


def inputs():
    lattice = np.indices((320, 320)).reshape(2, -1).T
    x = (lattice + np.random.default_rng(1).random(lattice.shape)) / 512 + [0.2, 0.01]
    v = np.stack([np.sin(12 * x[:, 1]), 0.5 * np.cos(9 * x[:, 0]) - 1], axis=1)
    return {"x": x.astype(np.float32), "v": v.astype(np.float32), "cells": 256, "substeps": 10}


def result(runner):
    return runner.run(copy=False)["result"]
