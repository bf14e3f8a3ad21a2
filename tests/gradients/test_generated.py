"""Seeded random kernels against finite differences. KERNELGRAPH_TEST_SEEDS=a:b tries other seeds."""

import os

import numpy as np
import pytest

from differences import assert_agrees, with_loss
from generators.smooth import Smooth
from support import kernel

SEEDS = range(*map(int, os.environ.get("KERNELGRAPH_TEST_SEEDS", "1:3").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled(every=2)
def test_a_generated_kernel(seed):
    code = Smooth(seed)
    node = kernel(code.body, code.before, inputs={"x": "double[]", "k": "double"}, outputs={"x": "double[]"})
    runner = with_loss("k.x", options={"checked": False, "optimize": False}, k=node)
    random = np.random.default_rng(seed)
    for _ in range(3):
        values = {"k.x": random.uniform(-1, 1, 5), "k.k": random.uniform(0.2, 0.9)}
        assert_agrees(runner, values, step=1e-7, tolerance=1e-5, note=node["code"])
