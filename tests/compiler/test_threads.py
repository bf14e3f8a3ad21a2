"""Which launches are split, and that splitting never changes a result."""

import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelgraph as kg
from kernelgraph.runtime.launching import cpu_launches, stream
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
def test_a_scatter_is_split_whatever_the_size_of_its_output(body):
    node = node_for(body)
    assert run_both_ways(node, {"x": random(SIZE)}) == "up to 4 cores"
    assert run_both_ways(node, {"x": random(100)}).startswith("one core: each core would need its own copy")
    node["outputs"] = {"y": {"type": "float[]", "shape": [8]}, "m": {"type": "float[,]", "shape": [1, 2]}}
    assert run_both_ways(node, {"x": random(SIZE)}) == "up to 4 cores"


def test_a_scatter_into_a_large_output_has_the_bits_of_one_thread_and_no_copies(monkeypatch):
    monkeypatch.setattr(cpu_launches, "_LOGGING", 0)
    monkeypatch.setattr(stream, "_SHORTEST_SHARE", 1e-15)
    body = """
        i = wp.tid()
        k = int(inputs.x[i] * 3000.0) * 331
        wp.atomic_add(outputs.y, k, wp.vec3(inputs.x[i], 0.1, float(i)))
        if i % 3 == 0:
            wp.atomic_sub(outputs.y, k + 331, wp.vec3(1.0 / inputs.x[i]))
        wp.atomic_max(outputs.last, k % 5, i)
    """
    outputs = {"y": {"type": "vec3[]", "shape": [1_000_000]}, "last": {"type": "int[]", "shape": [5]}}
    node, values = kernel(textwrap.dedent(body), outputs=outputs), {"x": random(100_003) + np.float32(1e-3)}
    expected = run(node, values, optimize=False, device="cpu")
    for threads in (1, 2, 64):
        runner = runner_for(node, values, threads=threads, device="cpu")
        np.testing.assert_equal({name[2:]: array for name, array in runner.run(copy=False).items()}, expected)
        assert runner.stats.allocations == 1


def test_only_the_rows_that_a_chunk_touched_are_merged_and_none_is_left_over():
    body = "i = wp.tid()\nwp.atomic_add(outputs.y, int(inputs.x[i]), i % 7, 1.0)"
    runner = runner_for(kernel(body, outputs={"y": {"type": "float[,]", "shape": [3000, 7]}}), threads=3, device="cpu")
    rising = np.linspace(0, 2999, 200_000, dtype=np.float32)
    for x in (rising, rising[::-1], rising + 1, rising * 0 - 1, 2999 * random(200_000)):
        runner.set("k.x", x)
        if x.max() == 3000:
            with pytest.raises(kg.Error, match="index 3000"):
                runner.run()
            continue
        np.add.at(expected := np.zeros((3000, 7)), (np.int32(x), np.arange(len(x)) % 7), 1)
        np.testing.assert_array_equal(runner.run()["k.y"], expected)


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
