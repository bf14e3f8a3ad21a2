"""Which launches are split, and that splitting never changes a result."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import kernel, random, run, runner_for

HELPERS = """
import warp as other_name

@wp.func
def halve(k: wp.ref[int]):
    k = k // 2

@wp.func
def put(a: wp.array(dtype=float), k: int):
    a[k] = float(k)

@wp.func
def put_all(o: Outputs, k: int):
    o.y[k] = float(k)

@wp.struct
class Holder:
    a: wp.array(dtype=float)

@wp.func_native("a.data[0] += 1.0f;")
def native(a: wp.array(dtype=float)): ...
"""
SPLIT = [
    "outputs.y[i] = inputs.x[(i * 7) % 100]",
    "outputs.y[i] += outputs.y[i] + 1.0",
    "wp.atomic_add(outputs.y, i, 1.0)",
    "a = outputs.y\nk = i\na[k] = float(k)",
    "put(outputs.y, i)",
    "put_all(outputs, i)",
    "outputs.y[other_name.tid()] = float(i)",
    "outputs.y[2 * i] = 1.0\noutputs.y[i * 2 + 1] = float(i)",
    "state = wp.rand_init(1, i)\noutputs.y[i] = wp.randf(state)",
    "if i % 3 == 0:\n    return\noutputs.y[i + 1] = 1.0",
    "outputs.m[i, i % 2] = float(i)\nrow = outputs.m[i]\nrow[0] += 1.0",
    "k = i\ni = 2 * k\noutputs.y[i] = 1.0",
]
SCATTERS = [
    "wp.atomic_add(outputs.y, i % 4, 1.0)\noutputs.y[5] -= 2.0",
    "wp.atomic_max(outputs.y, i % 4, inputs.x[i])\noutputs.m[0, i % 2] += 1.0",
]
ONE_CORE = [
    "k = wp.atomic_add(outputs.y, 0, 1.0)\noutputs.m[i, 0] = k",
    "wp.atomic_add(outputs.y, 0, 1.0)\nwp.atomic_max(outputs.y, 0, 9.0)",
    "outputs.y[0] += 1.0\noutputs.m[i, 0] = outputs.y[0]",
    "outputs.y[0] *= 2.0",
    "outputs.y[i // 2] = float(i)",
    "outputs.y[i] = outputs.y[i + 1] + 1.0\noutputs.y[i + 1] = 1.0",
    "outputs.y[i] = outputs.y[i - 1] + 1.0",
    "outputs.y[i] = 1.0\noutputs.y[2 * i] = 2.0",
    "outputs.y[-i] = float(i)",
    "i = i // 2\noutputs.y[i] = inputs.x[i]",
    "k = i\nif k > 5:\n    k = 5\noutputs.y[k] = float(i)",
    "put(outputs.y, i)\nput(outputs.y, 3)",
    "tail = outputs.y[1:]\ntail[i] = 1.0\noutputs.y[i] += 1.0",
    "h = Holder()\nh.a = outputs.y\nh.a[0] += 1.0",
    "native(outputs.y)",
    "k = i\nhalve(k)\noutputs.y[k] = float(i)",
    "outputs.m[0, i % 2] = float(i)",
    "t = wp.tile_load(inputs.x, shape=4, offset=i, storage='shared')\noutputs.y[i] = wp.tile_sum(t)[0]",
]
SIZE = 20_011


def node_for(body):
    outputs = {"y": {"type": "float[]", "shape": [2 * SIZE + 2]}, "m": {"type": "float[,]", "shape": [SIZE, 2]}}
    return kernel(f"i = wp.tid()\n{body}", HELPERS, outputs=outputs)


def run_both_ways(node, values):
    """Asserts the same bits from four threads as from the code as written, and gives the node's note."""
    threaded = runner_for(node, values, threads=4, device="cpu")
    actual = threaded.run()
    for name, expected in run(node, values, checked=False, optimize=False, device="cpu").items():
        np.testing.assert_array_equal(actual[f"k.{name}"], expected)
    assert threaded.stats.launches == 1
    return threaded._evaluator.results["k"].note


@pytest.mark.parametrize("body", SPLIT)
def test_own_elements_are_split(body):
    assert run_both_ways(node_for(body), {"x": random(SIZE)}) == "up to 4 cores"


@pytest.mark.parametrize("body", SCATTERS)
def test_a_scatter_is_split_only_if_its_output_is_small_and_says_which(body):
    node = node_for(body)
    assert run_both_ways(node, {"x": random(SIZE)}).startswith("one core: each core would need its own copy")
    node["outputs"] = {"y": {"type": "float[]", "shape": [8]}, "m": {"type": "float[,]", "shape": [1, 2]}}
    assert run_both_ways(node, {"x": random(SIZE)}) == "up to 4 cores"


@pytest.mark.parametrize("body", ONE_CORE)
def test_anything_else_runs_on_one_core_and_says_why(body):
    assert run_both_ways(node_for(body), {"x": random(SIZE)}).startswith("one core: line ")


@pytest.mark.parametrize(
    ("body", "is_split"),
    [
        ("i, j = wp.tid()\noutputs.y[j, i] = float(i - j)", True),
        ("i, j = wp.tid()\noutputs.y[i, 0] += float(j)", True),
        ("i = wp.tid()\noutputs.y[i, 0] += 1.0", True),
        ("i, j = wp.tid()\noutputs.y[j, 0] = float(i)", False),
        ("_, _ = wp.tid()\nk = wp.tid()\noutputs.y[k, _] = float(k)", True),
        ("i, j = wp.tid()\noutputs.y[i, j] = float(i)\noutputs.y[j, i] = float(i)", False),
    ],
)
def test_two_dimensional_launches(body, is_split):
    node = kernel(body, inputs={}, outputs={"y": "float[,]"}, dim=[67, 67])
    assert (run_both_ways(node, {}) == "up to 4 cores") is is_split


INDEX = st.sampled_from(["i", "i + 1", "2 * i", "2 * i + 1", "i - 1", "k", "0", "i // 2"])
STATEMENT = st.builds(
    str.format,
    st.sampled_from(
        [
            "a[{0}] = a[{1}] + 1.0",
            "a[{0}] += float({1})",
            "put(a, {0})",
            "if i % 2 == 0: k = {0}",
            "a[{0}] = inputs.x[i]",
        ]
    ),
    INDEX,
    INDEX,
)


@settings(max_examples=25)
@given(st.lists(STATEMENT, min_size=1, max_size=3))
def test_generated_kernels(statements):
    run_both_ways(node_for("\n".join(["a = outputs.y", "k = i", *statements])), {"x": random(SIZE)})
