"""Vector-Jacobian products, and a loss that comes with its gradients."""

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
from kernelgraph.runtime.gradients import passes
from support import graph_of, kernel, output, typed

STEP = """
i = wp.tid()
outputs.y[i] = inputs.a * inputs.x[i]
outputs.wave[i] = wp.vec2d(wp.sin(inputs.x[i]), inputs.a * inputs.x[(i + 1) % inputs.x.shape[0]])
outputs.index[i] = i
wp.atomic_add(outputs.total, 0, inputs.x[i] * inputs.x[i])
"""
START, A = np.array([0.5, -1.0, 2.0]), 0.9
SEEDS = {"y": np.array([1.0, -2.0, 0.5]), "wave": np.arange(6.0).reshape(3, 2) - 2, "total": np.array([0.3])}


@pytest.fixture
def runner():
    outputs = {"y": "double[]", "wave": "vec2d[]", "index": "int[]", "total": {"type": "double[]", "shape": [1]}}
    links = {"x": "state.value", "a": "a.value"}
    graph = graph_of(
        {"frames": 4},
        start=typed("double[]", START.tolist()),
        a=typed("double", A),
        geo=typed("bundle", {"mass": [1.0, 2.0], "ids": [4, 5]}),
        state={"type": "feedback", "links": {"initial": "start.value", "next": "k.y"}},
        k=kernel(STEP, inputs={"x": "double[]", "a": "double"}, outputs=outputs, links=links),
        **{name: output(f"k.{name}") for name in outputs},
        same=output("k.y"),
        bundle=output("geo.value"),
    )
    return kg.Runner(graph)


@pytest.mark.parametrize("stretch", [0, 2**25])
@pytest.mark.parametrize("frames", [1, 2, 9])
def test_several_outputs_against_finite_differences(runner, monkeypatch, frames, stretch):
    def weighted(start, a):
        runner.set("start", start)
        runner.set("a", a)
        outputs = runner.run(frames)
        return sum((outputs[name] * seed).sum() for name, seed in SEEDS.items())

    monkeypatch.setattr(passes, "_SHORTEST_STRETCH", stretch)
    seeds = {name: seed.copy() for name, seed in SEEDS.items()}
    found, h = runner.vjp(seeds, ["start", "a"], frames), 1e-6
    np.testing.assert_equal(seeds, SEEDS)
    by_start = [(weighted(START + step, A) - weighted(START - step, A)) / (2 * h) for step in np.eye(3) * h]
    np.testing.assert_allclose(found["start"], by_start, rtol=1e-6)
    np.testing.assert_allclose(found["a"], (weighted(START, A + h) - weighted(START, A - h)) / (2 * h), rtol=1e-6)


def test_closed_forms(runner):
    seed = SEEDS["y"]
    found = runner.vjp({"y": seed}, ["start", "a", "geo"])  # y = a⁴ start
    np.testing.assert_allclose(found["start"], A**4 * seed)
    np.testing.assert_allclose(found["a"], 4 * A**3 * seed @ START)
    np.testing.assert_equal(found["geo"], {"mass": [0, 0]})

    # Seeds of one array add up, however it is named and however they are given.
    seeds = {"y": [1, 0, 0], "same": wp.array(seed, device="cpu"), "state.value": seed[::-1], "start.value": seed}
    expected = A**4 * (seed + np.array([1, 0, 0])) + A**3 * seed[::-1] + seed
    np.testing.assert_allclose(runner.vjp(seeds, "start")["start"], expected)
    np.testing.assert_equal(runner.vjp({"bundle": {"mass": [3, 4]}}, ["geo"]), {"geo": {"mass": [3, 4]}})
    np.testing.assert_equal(runner.vjp({"total": 1}, ["start", "a"]), runner.gradients("total", ["start", "a"]))


def test_an_infinite_output_counts_only_where_it_has_a_seed(runner):
    runner.set("start", [1.0, np.inf, 3.0])
    np.testing.assert_equal(runner.vjp({"start.value": [2, 0, 5]}, ["start"])["start"], [2, 0, 5])
    assert np.isnan(runner.vjp({"start.value": [2, 1, 5]}, ["start"])["start"]).all()


def test_the_value_comes_from_the_same_forward_pass(runner):
    expected = runner.run()["total"].item()
    before = runner.stats.evaluated
    value, found = runner.value_and_gradients("total", ["start", "a"])
    assert runner.stats.evaluated - before == 4  # one kernel, on four frames
    assert type(value) is float and value == expected == pytest.approx(A**6 * START @ START)
    np.testing.assert_allclose(found["start"], 2 * A**6 * START)
    np.testing.assert_allclose(found["a"], 6 * A**5 * START @ START)
    np.testing.assert_allclose(runner.step()["y"], A**5 * START)


def test_bad_seeds(runner):
    runner.step()
    for seeds, expected in [
        ("y", "give a seed for one output or more"),
        ({}, "give a seed for one output or more"),
        ([np.ones(3)], "give a seed for one output or more"),
        ({"wav": 1}, "no output 'wav' to seed; did you mean 'wave'"),
        ({"wave": np.ones(3)}, r"seed of 'wave'.*\(3, 2\), got shape \(3,\)"),
        ({"wave": np.ones((2, 3))}, r"\(3, 2\), got shape \(2, 3\)"),
        ({"y": 1.0}, r"\(3,\), got shape \(\)"),
        ({"y": None}, "seed of 'y'.*None"),
        ({"y": "ones"}, "got text"),
        ({"y": {"x": [1]}}, "got a dict"),
        ({"y": np.ones(3, complex)}, "complex"),
        ({"y": [1, np.nan, 0]}, "NaN"),
        ({"index": [1, 1, 1]}, r"is int\[\], and only floating-point"),
        ({"bundle": [1, 1]}, "is a bundle"),
        ({"bundle": {"mas": [1, 1]}}, "did you mean 'mass'"),
        ({"bundle": {"ids": [1, 1]}}, "attribute 'ids'.*only floating-point"),
    ]:
        with pytest.raises(kg.Error, match=expected):
            runner.vjp(seeds, ["start"])
    with pytest.raises(kg.Error, match="name the values"):
        runner.vjp(SEEDS, None)
    with pytest.raises(kg.Error, match="one floating-point number"):
        runner.value_and_gradients("y", ["start"])
    np.testing.assert_allclose(runner.step()["y"], A**2 * START)
