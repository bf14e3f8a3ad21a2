"""Warp's own examples, recorded as they are installed. They take minutes on a CPU, so they are left out by default."""

import os

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
from benchmarks import recorded
from kernelgraph.model.node import walk


@pytest.mark.skipif(not os.environ.get("KERNELGRAPH_TEST_WARP_EXAMPLES"), reason="set KERNELGRAPH_TEST_WARP_EXAMPLES=1")
@pytest.mark.parametrize("name", recorded.EXAMPLES)
def test_an_example_gives_a_small_graph_that_matches_it(name, tmp_path):
    graph = kg.load(recorded.record(name, tmp_path))
    assert len(list(walk(graph.nodes))) < 40
    got = kg.Runner(graph, "cpu").run()[recorded.EXAMPLES[name][2]]
    with wp.ScopedDevice("cpu"):
        step, result = recorded.script_of(name)
        for _ in range(graph.setting("frames")):
            step()
    np.testing.assert_allclose(got, result(), rtol=0, atol=1e-4 * abs(result()).max())
