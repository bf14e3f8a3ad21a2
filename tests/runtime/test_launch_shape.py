"""A launch shape that comes from an array must suit the code."""

import numpy as np
import pytest

from support import failure, kernel, run

ROWS = "i = wp.tid()\nfor j in range(inputs.x.shape[1]):\n    outputs.y[i] += inputs.x[i, j]"
SUMS = {"inputs": {"x": "float[,]"}, "outputs": {"y": {"type": "float[]", "shape": ["x.shape[0]"]}}}
GRID = {"x": [[1.0, 2, 3], [4, 5, 6]]}


@pytest.mark.parametrize("dim", [None, "x"])
def test_too_few_indices_are_refused_with_the_dim_that_works(dim):
    error = failure(kernel(ROWS, **SUMS, dim=dim), GRID)
    assert error.line == 3 and 'write i, j = wp.tid(), or set dim = ["x.shape[0]"]' in error.message
    assert run(kernel(ROWS, **SUMS, dim=["x.shape[0]"]), GRID)["y"].tolist() == [6, 15]


@pytest.mark.parametrize(
    ("node", "values", "line"),
    [
        (kernel("i, j = wp.tid()\noutputs.y[i] += inputs.x[j]"), {"x": [1.0]}, 3),
        (kernel("i, j = wp.tid()\nstate = wp.rand_init(1, wp.tid())", **SUMS), GRID, 4),
        (kernel("outputs.y[tid()] += 1.0", "from warp import tid", **SUMS), GRID, 4),
        (kernel("i, j = wp.tid()", inputs={"geo": "bundle"}, dim="geo.points"), {"geo": {"points": [[0.0, 0, 0]]}}, 3),
    ],
)
def test_every_call_must_agree(node, values, line):
    error = failure(node, values)
    assert error.line == line and "wp.tid()" in error.message


SCALE = "i = wp.tid()\noutputs.y[i] = inputs.w[0] * inputs.x[i]"
WEIGHTS = {"w": [2.0], "x": [1.0, 2.0, 3.0]}


@pytest.mark.parametrize("shape", ["kernel", "x"])
def test_a_default_that_leaves_elements_out_is_refused(shape):
    ports = {"inputs": {"w": "float[]", "x": "float[]"}, "outputs": {"y": {"type": "float[]", "shape": shape}}}
    assert "'x' (3,); set dim = \"x\"" in failure(kernel(SCALE, **ports), WEIGHTS).message
    np.testing.assert_array_equal(run(kernel(SCALE, **ports, dim="x"), WEIGHTS)["y"], [2, 4, 6])
    assert run(kernel(SCALE, **ports, dim="w"), WEIGHTS)["y"][0] == 2


def test_an_output_may_be_longer_than_the_launch():
    node = kernel("i = wp.tid()\noutputs.y[i] = inputs.x[i]", outputs={"y": {"type": "float[]", "shape": [2]}})
    assert run(node, {"x": [1.0]})["y"].tolist() == [1, 0]
