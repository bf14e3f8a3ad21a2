"""The array nodes, against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import kernelgraph as kg
from kernelgraph.model.types import ELEMENTS
from oracles import Typed, oracle


def same(result, expected):
    assert_array_equal(result, expected, strict=True)


def close(case, result, expected):
    dtype = ELEMENTS[case.element or "float"].dtype
    assert (result.dtype, result.shape) == (dtype, np.shape(expected))
    assert_allclose(result, expected, atol=1e-12 if dtype == np.float64 else 1e-5)


def refused(case, message, **inputs):
    """A guard does not depend on the element type, so it is tried once."""
    if case.size > 1 and case.element in ("float", None):
        with pytest.raises(kg.Error, match=message):
            case.run(**inputs)


def one(case, **limits):
    """A single value of type T."""
    return Typed(case.element, case.sample(1, **limits).array[0])


@oracle("array.fill")
def fill(case):
    value, row = one(case), case.sample(3)
    filled = case.run(shape=[case.size, 2], value=value, type=case.element)
    same(filled, np.full((case.size, 2, *value.array.shape), value.array))
    if case.element.startswith(("float", "int", "vec", "color")):
        same(case.run(shape=case.size, value=1, type=case.element), np.ones_like(filled[:, 0]))
    same(case.run(shape=[case.size, 3], value=row, type=case.element), np.repeat([row.array], case.size, 0))
    refused(case, "'shape'.* GiB", shape=[256000, 256000, 1000])
    refused(case, "up to 4", shape=[1] * 5)
    refused(case, "below the minimum", shape=[3, -1])
    refused(case, "'value'.* broadcast", shape=4, value=[1, 2, 3])


@oracle("array.random", "array.random_normal")
def random(case):
    a, b, stored = one(case, low=-9, high=-1), one(case, low=2, high=9), ELEMENTS[case.element]
    is_uniform = case.id == "array.random"
    inputs = ({"low": a, "high": b} if is_uniform else {"mean": a, "deviation": b}) | {"type": case.element}
    drawn = case.run(shape=[case.size, 500], seed=4, **inputs)
    assert (drawn.dtype, drawn.shape) == (stored.dtype, (case.size, 500, *stored.shape))
    assert case.run(shape=case.size, **inputs).shape == (case.size, *stored.shape)
    if not case.size:
        return
    same(case.run(shape=[case.size, 500], seed=4, **inputs), drawn)
    assert (case.run(shape=[case.size, 500], seed=5, **inputs) != drawn).mean() > 0.5
    if case.element == "int":
        same(np.unique(drawn), np.arange(a.array, b.array, dtype=np.int32))
        assert stats.chisquare(np.bincount(drawn.ravel() - a.array)).pvalue > 0.001
    else:
        standard = (drawn - a.array) / (b.array - a.array if is_uniform else b.array)
        assert stats.kstest(standard.ravel(), "uniform" if is_uniform else "norm").pvalue > 0.001
    if case.element == "float":  # saved graphs rely on the stream: this is how MT19937 starts from seed 0
        assert_allclose(case.run(shape=2), [0.5488135, 0.7151894] if is_uniform else [1.7640523, 0.4001572], 1e-6)
    if is_uniform and case.element in ("float", "int"):
        assert (case.run(shape=99, low=2**24 - 1, high=2**24, type=case.element) < 2**24).all()
        assert case.run(shape=2, low=3, high=3, type=case.element).tolist() == [3, 3]
        refused(case, "low must not be above high", low=2, high=1)


@oracle("array.linspace")
def linspace(case):
    start, stop = one(case), one(case)
    for endpoint in (True, False):
        result = case.run(start=start, stop=stop, count=case.size, endpoint=endpoint, type=case.element)
        close(case, result, np.linspace(start.array, stop.array, case.size, endpoint))


@oracle("array.coordinates", "array.coordinates_3d")
def coordinates(case):
    is_flat = case.id == "array.coordinates"
    sizes = {"columns": 3, "rows": case.size} if is_flat else {"size_x": 3, "size_y": case.size, "size_z": 2}
    start, stop = case.random.uniform(-2, 2, (2, len(sizes)))
    spans = list(zip(start, stop, sizes.values(), strict=True))
    corners, centers = [np.linspace(*span) for span in spans], [np.linspace(a, b, 2 * n + 1)[1::2] for a, b, n in spans]
    for centered, ticks in ((False, corners), (True, centers)):
        expected = np.stack(np.meshgrid(*ticks, indexing="xy" if is_flat else "ij"), -1)
        close(case, case.run(**sizes, start=start, stop=stop, centers=centered), expected)
