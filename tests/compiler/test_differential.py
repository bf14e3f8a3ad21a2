"""Optimised runs against `optimize=False, checked=False`, on generated graphs and on the examples.

Compiling is what takes the time, so each case is by default either checked or unchecked. For a long run, with both
and on other seeds: KERNELGRAPH_TEST_SEEDS=100:300 pytest tests/compiler/test_differential.py
"""

import itertools
import os
from copy import deepcopy

import numpy as np
import pytest

import kernelgraph as kg
import pretend_gpu
from generators import graphs
from generators.writes import FAULTS, WRITES
from kernelgraph.compiler.graph.passes import memory
from kernelgraph.model import examples
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from rubbish import rubbish_in_new_arrays
from sampling import is_sampled
from support import graph_of, kernel, random, typed

LONG_RUN = os.environ.get("KERNELGRAPH_TEST_SEEDS")
TOLERANCE = 1e-4  # of the largest magnitude in the array, or of 1 if that is more
SHAPES = {  # the first is large enough to be split between threads
    1: [(100_003,), (0,), (1,), (2,), (3,), (17,), (64,), (1001,)],
    2: [(211, 301), (0, 3), (3, 0), (1, 1), (1, 37), (37, 1), (2, 2), (8, 64), (21, 19)],
    3: [(31, 23, 67), (2, 0, 2), (1, 1, 1), (1, 2, 35), (35, 2, 1), (3, 3, 3), (9, 8, 17), (2, 3, 290)],
}


def seeds(count):
    return pytest.mark.parametrize("seed", range(*map(int, LONG_RUN.split(":"))) if LONG_RUN else range(count))


@pytest.fixture(autouse=True)
def modest_arrays_count_as_large(monkeypatch):
    """So that they are updated in place, and given back to the pool."""
    monkeypatch.setattr(memory, "LARGE", 2**11)


@pytest.fixture(autouse=True)
def new_memory_holds_rubbish():
    with rubbish_in_new_arrays():
        yield


class Editor:
    """A `Runner` that evaluates as the editor does: every node, with every result kept."""

    def __init__(self, graph, **options):
        self.evaluator = Evaluator(graph, Options(**options))
        self.set, self.invalidate = self.evaluator.set, self.evaluator.invalidate

    def run(self, frames):
        self.evaluator.reset()
        outputs = self.evaluate()
        for _ in range(frames - 1):
            outputs = self.step()
        return outputs

    def step(self):
        assert self.evaluator.advance()
        return self.evaluate()

    def evaluate(self):
        plan = self.evaluator.plan
        self.evaluator.evaluate(plan.steps, strict=True)
        results = self.evaluator.results
        return deepcopy({name: results[n].values[port].read_only() for name, (n, port) in plan.wiring.results.items()})


def arrays_in(results, path=""):
    """Nested dicts of arrays as one flat dict."""
    if not isinstance(results, dict):
        return {path: np.asarray(results)}
    return {key: array for name, part in results.items() for key, array in arrays_in(part, f"{path}/{name}").items()}


def assert_close(actual, expected, label, outliers=0.0):
    assert actual.keys() == expected.keys(), label
    for name, right in expected.items():
        array, where = actual[name], f"{label}: {name}"
        assert (array.dtype, array.shape) == (right.dtype, right.shape), where
        if right.dtype.kind != "f":
            np.testing.assert_array_equal(array, right, where)
            continue
        allowed = TOLERANCE * np.abs(right).max(initial=1, where=np.isfinite(right))
        if np.sum(~np.isclose(array, right, 0, allowed, equal_nan=True)) > outliers * right.size:
            np.testing.assert_allclose(array, right, 0, allowed, err_msg=where)


def assert_same_bits(actual, expected, label):
    assert actual.keys() == expected.keys(), label
    for name, right in expected.items():
        np.testing.assert_array_equal(actual[name], right, f"{label}: {name}", strict=True)


def compare(graph, play, usually_checked=True, outliers=0.0):
    """`play` takes a runner through some runs, and gives their results."""

    def results(kind=kg.Runner, **options):
        return arrays_in(play(kind(graph, device="cpu", **options)))

    expected = results(optimize=False, checked=False)
    for checked in (False, True) if LONG_RUN else (usually_checked,):
        threaded = results(checked=checked, threads=3)
        assert_close(threaded, expected, f"{checked=}", outliers)
        assert_same_bits(results(checked=checked, threads=1), threaded, f"{checked=}, 1 thread against 3")
        assert_same_bits(results(Editor, checked=checked, threads=3), threaded, f"{checked=}, edit plan against frame")


def set_inputs(runner, rng, shape):
    values = {
        "x": np.float32(rng.uniform(-2, 2, shape)),
        "n": np.int32(rng.integers(64, size=shape)),
        "v": np.float32(rng.uniform(-1, 1, (*shape, 3))),
        "geo": {"a": np.float32(rng.random(shape)), "untouched": np.int32([1, 2, 3])},
        "other": np.float32(rng.random([max(1, size + rng.integers(-3, 4)) for size in shape])),
        "weights": np.float32(rng.random(rng.choice([0, 1, 5]))),
        "gain": rng.random(),
        "count": int(rng.integers(4)),
        "reach": 0,
    }
    for name, value in values.items():
        runner.set(name, value)
    return values


def compare_on_every_shape(graph, rank, seed):
    print(graph.dumps())

    def play(runner):
        rng, results = np.random.default_rng(seed), {}
        for shape in SHAPES[rank]:
            given = set_inputs(runner, rng, shape)
            before = deepcopy(given)
            results[f"{shape}, three frames"] = runner.run(frames=3)
            for name, value in {"gain": 0.3, "count": (given["count"] + 1) % 4, "x": -given["x"]}.items():
                runner.set(name, value)
                results[f"{shape}, a step with another {name}"] = runner.step()
            runner.invalidate()
            results[f"{shape}, from the start again"] = runner.run(frames=1)
            assert_same_bits(arrays_in(given), arrays_in(before), "an array that was given")
        return results

    compare(graph, play, usually_checked=seed % 3 > 0)


@seeds(len(WRITES))
@pytest.mark.sampled(every=4)
def test_a_generated_kernel(seed):
    compare_on_every_shape(*graphs.one_kernel(seed), seed)


@seeds(5)
@pytest.mark.sampled(every=3)
def test_a_generated_graph(seed):
    compare_on_every_shape(*graphs.many_nodes(seed), seed)


@seeds(2)
@pytest.mark.sampled(every=2)
def test_a_generated_graph_replayed_on_a_gpu(seed):
    """Each input in turn changes on several frames running, so that its launches are captured."""
    graph, rank = graphs.many_nodes(seed)
    print(graph.dumps())

    def play(**options):
        runner, rng, results = kg.Runner(graph, **options), np.random.default_rng(seed), {}
        for shape in (SHAPES[rank][-1], SHAPES[rank][1]):
            given = set_inputs(runner, rng, shape)
            results[f"{shape}"] = runner.run(frames=6)
            for name, step in itertools.product(["gain", "x"], range(8)):
                runner.set(name, given[name] * (1 - step / 16))
                results[f"{shape}, {name}, {step}"] = runner.run(frames=1) if step == 4 else runner.step()
        return arrays_in(results)

    with pretend_gpu.gpus(1) as (gpu,):
        assert_close(play(device="cuda"), play(device="cpu", optimize=False, checked=False), "on a stand-in")
    assert gpu.counts["graphs"]


@seeds(len(FAULTS))
@pytest.mark.sampled(every=4)
def test_a_fault_is_reported_as_it_is_without_optimising(seed):
    graph, rank = graphs.faulty(seed)
    print(graph.dumps())

    def play(**options):
        runner, rng = kg.Runner(graph, device="cpu", **options), np.random.default_rng(seed)
        errors, results = {}, {}
        for shape in SHAPES[rank]:
            set_inputs(runner, rng, shape)
            for reach in (0, 1, 0, 3):
                runner.set("reach", reach)
                try:
                    results[shape, reach, len(errors)] = runner.run()
                except kg.Error as error:
                    assert reach and error.line, error
                    errors[shape, reach] = error.node, error.line, str(error)
        return errors, arrays_in(results)

    expected_errors, expected = play(optimize=False)
    assert expected_errors
    for threads in (1, 3):
        errors, results = play(threads=threads)
        assert errors == expected_errors
        assert_close(results, expected, f"{threads=}")


@pytest.mark.parametrize("checked", [False, True])
def test_a_large_sum_is_close_to_that_in_float64(checked):
    body = "i = wp.tid()\nwp.atomic_add(outputs.total, 0, inputs.x[i])\noutputs.halves[i % 2] += inputs.x[i]"
    outputs = {"total": {"type": "float[]", "shape": [1]}, "halves": {"type": "float[]", "shape": [2]}}
    graph = graph_of(x=typed("float[]"), k=kernel(body, outputs=outputs, links={"x": "x.value"}))
    x, results = random(10_000_001) + np.float32(1), []
    for threads in (1, 3):
        runner = kg.Runner(graph, device="cpu", checked=checked, threads=threads)
        runner.set("x", x)
        results.append(runner.run())
    assert_same_bits(*results, "1 thread against 3")
    np.testing.assert_allclose(results[0]["k.total"], x.sum(dtype=float), rtol=1e-5)
    np.testing.assert_allclose(results[0]["k.halves"], [x[k::2].sum(dtype=float) for k in (0, 1)], rtol=1e-5)


def is_path_traced(name):
    """Such a picture takes minutes in plain Warp, and one rounding sends a path elsewhere."""
    return any(node["type"] == "render.scene" for node in kg.load(examples.paths()[name]).nodes.values())


@pytest.mark.parametrize("name", [n for n in examples.paths() if is_sampled(n, one_in=3) and not is_path_traced(n)])
@pytest.mark.sampled(every=3)
def test_an_example(name):
    # A pixel on an edge can fall on its other side when a sine is rounded the other way, and chaos magnifies that.
    outliers = 0.01 if name == "attractor" else 0.001
    compare(kg.load(examples.paths()[name]), lambda runner: runner.run(frames=2), outliers=outliers)
