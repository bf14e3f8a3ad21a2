"""The array nodes whose kernels work in blocks or passes, at sizes that need several, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelgraph as kg
from packages import build
from support import graph_of, output, run, typed

RANDOM = np.random.default_rng(8)


def result(id, **inputs):
    return run({"type": f"array.{id}"}, inputs)["result"]


@pytest.mark.parametrize("seed", [0, 2**31 - 1])
def test_a_seed_gives_the_numbers_of_numpy(seed):
    def stream():
        return np.random.RandomState(seed)

    low, inputs = np.array([-1e9, 0.1, 3]), {"shape": [333, 3], "seed": seed}
    assert_array_equal(result("random", low=low, high=7, type="double", **inputs), stream().uniform(low, 7, (333, 3)))
    normal = result("random_normal", mean=low, deviation=0.3, type="double", **inputs)
    assert_array_equal(normal, stream().normal(low, 0.3, (333, 3)))
    low, high = np.int32([-(2**31), 5, -3]), np.int32([2**31 - 1, 6, 70])
    integers = result("random", low=low, high=high, type="int", **inputs)
    assert_array_equal(integers, stream().randint(low, high, (333, 3), np.int32))


def test_a_draw_that_rounds_up_to_high_becomes_the_float_below_it():
    high = np.float32([1, -1, 3, -0.1, 2**24, 1e-30, 0, 3e38])
    low = np.nextafter(high, np.float32(-np.inf))
    assert (result("random", shape=[50, 8], low=low, high=high) == low).all()


@pytest.mark.parametrize("length", [1, 63, 64, 65, 1000, 4099])
def test_sort_is_stable_across_blocks_and_rows(length):
    x = RANDOM.choice(np.float32([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *RANDOM.normal(size=40)]), (3, length))
    sorted_ = run({"type": "array.sort"}, {"x": x})
    assert_array_equal(sorted_["order"], order := np.argsort(x, stable=True))
    assert sorted_["result"].tobytes() == np.take_along_axis(x, order, 1).tobytes()
    descending = run({"type": "array.sort"}, {"x": x.T, "axis": 0, "descending": True})["order"]
    assert_array_equal(descending.T, np.lexsort((-x, ~np.isnan(x))))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_sort_keeps_all_64_bits(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.max, limits.max - 1, 0, limits.min + 1, limits.min, 2**63 - 1], dtype)
    assert_array_equal(result("sort", x=x), np.sort(x), strict=True)


@pytest.mark.parametrize("length", [256, 257, 70_001])
def test_scan_and_filter_across_blocks(length):
    x = RANDOM.integers(-9, 9, (2, length)).astype(np.float32)
    assert_array_equal(result("scan", x=x, axis=1), x.cumsum(1))
    assert_array_equal(result("filter", x=x, mask=x > 2), x[x > 2])
    assert result("filter", x=x, mask=x > 9).shape == (0,)


def test_values_on_the_edges_of_bins_fall_as_in_numpy():
    x = np.concatenate([edges := np.linspace(-0.3, 1.7, 1001), np.nextafter(edges, 9), np.nextafter(edges, -9)])
    found = run({"type": "array.histogram"}, {"x": x, "bins": 1000, "low": -0.3, "high": 1.7})
    assert_array_equal(found["edges"], edges)
    assert_array_equal(found["counts"], np.histogram(x, edges)[0])


@pytest.mark.parametrize("shape", [(1, 2), (128, 6), (11, 35), (2, 1009)])
def test_fourier_transforms_of_any_length(shape):
    x = RANDOM.normal(size=shape)
    assert_allclose(result("fft", x=x) @ [1, 1j], np.fft.fftn(x), atol=1e-11)
    assert_allclose(result("ifft", x=np.stack([x, 2 * x], -1)) @ [1, 1j], np.fft.ifftn(x + 2j * x), atol=1e-13)


def test_a_package_has_them_all(tmp_path):
    def node(id, values=None, /, **links):
        return {"type": id, "values": values, "links": links}

    graph = graph_of(
        x=typed("float[]"),
        seed=typed("int", 0),
        noise=node("array.random", {"shape": 300}, seed="seed.value"),
        both=node("array.concatenate", a="x.value", b="noise.result"),
        sort=node("array.sort", x="both.result"),
        taken=node("array.take", x="both.result", indices="sort.order"),
        totals=node("array.scan", x="taken.result"),
        bins=node("array.histogram", x="totals.result"),
        mask=node("math.greater", {"b": 1.0}, a="totals.result"),
        kept=node("array.filter", x="totals.result", mask="mask.result"),
        counts=output("bins.counts"),
        result=output("kept.result"),
    )
    package = kg.load_package(build(tmp_path / "a.kgpack", graph, {"x": np.zeros(5, np.float32)}))
    for seed in (1, 2):
        package.set("x", x := RANDOM.normal(size=5).astype(np.float32))
        package.set("seed", seed)
        noise = np.random.RandomState(seed).uniform(size=300).astype(np.float32)
        totals = np.sort(np.concatenate([x, noise])).cumsum(dtype=float).astype(np.float32)
        found = package.run()
        assert_allclose(found["result"], totals[totals > 1], 1e-6)
        assert_array_equal(found["counts"], np.histogram(totals, 32)[0])
