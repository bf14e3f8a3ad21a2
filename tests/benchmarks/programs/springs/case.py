"""A hanging cloth: 65,536 particles and a list of 260,610 springs, for 10 substeps."""

import numpy as np

tolerance = 1e-3


def inputs():
    side, random = 256, np.random.default_rng(3)
    ids = np.arange(side * side, dtype=np.int32).reshape(side, side)
    ends = [(ids[1:], ids[:-1]), (ids[:, 1:], ids[:, :-1]), (ids[1:, 1:], ids[:-1, :-1]), (ids[1:, :-1], ids[:-1, 1:])]
    edges = np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in ends])
    edges = edges[np.argsort(edges[:, 0], kind="stable")]
    flat = np.stack([ids.ravel() % side, np.zeros(ids.size), ids.ravel() // side], axis=1) / side
    rest = np.linalg.norm(flat[edges[:, 0]] - flat[edges[:, 1]], axis=1)
    x = flat + random.normal(0, 0.1 / side, flat.shape)
    arrays = {"x": x, "v": np.zeros_like(x), "rest": rest, "inverse_mass": ids.ravel() >= side}
    return {name: np.float32(array) for name, array in arrays.items()} | {"edges": edges, "substeps": 10}


def result(runner):
    return runner.run(copy=False)["result"]
