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
    assert_allclose(result, expected, *((1e-14, 1e-14) if dtype == np.float64 else (1e-7, 1e-5)))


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


def block(case):
    """Of rank 3, and with no two sizes alike."""
    return case.sample(case.size, 2, 5, low=-99, high=99) if case.size != 1 else case.sample(1, 1, 1, low=-99, high=99)


@oracle("array.shape")
def shape(case):
    sizes = case.run(x=case.sample(case.size, 5), axis=-1)
    assert (sizes["shape"].tolist(), sizes["length"], sizes["size"]) == ([case.size, 5], 5, case.size * 5)
    refused(case, "no axis 1", x=case.sample(element="vec3"), axis=1)
    refused(case, "single value", x=1.0)


@oracle("array.reshape")
def reshape(case):
    x = block(case)
    last, components = x.array.shape[2], x.array.shape[3:]
    same(case.run(x=x, shape=[last, -1]), x.array.reshape(last, -1, *components))
    if case.size > 1:
        same(case.run(x=x), x.array.reshape(70, *components))
    refused(case, r"70 elements do not make shape \(3, -1\)", x=x, shape=[3, -1])


@oracle("array.transpose")
def transpose(case):
    x = block(case)
    same(case.run(x=x, axes=[1, -1, 0]), np.einsum("ijk...->jki...", x.array))
    if case.size > 1 and case.element == "float":
        same(case.run(x=x), x.array.swapaxes(0, 2))
    refused(case, "list them all", x=x, axes=[1, 0])
    refused(case, "names an axis twice", x=x, axes=[0, 2, -1])


@oracle("array.slice")
def slice_(case):
    x = block(case)
    same(case.run(x=x, start=-6, step=2), x.array[-6::2])
    if case.size > 1 and case.element == "float":
        same(case.run(x=x, axis=-1, start=1, stop=-1, reverse=True), x.array[:, :, 3:0:-1])


@oracle("array.concatenate")
def concatenate(case):
    a, b = case.sample(2, case.size), case.sample(2, 1)
    same(case.run(a=a, b=b, axis=-1), np.concatenate([a.array, b.array], 1))
    if case.size > 1 and case.element == "vec3":
        row, last = case.sample(), one(case)
        same(case.run(a=row, b=last), np.concatenate([row.array, [last.array]]))
    refused(case, r"\(2, 7\) and 'b' has \(2, 1\)", a=a, b=b)


@oracle("array.gather")
def gather(case):
    x = case.sample(low=-99, high=99)
    indices = case.sample(case.size, 3, low=-case.size, high=case.size, element="int")
    same(case.run(x=x, indices=indices), x.array[indices.array])
    refused(case, "index 7 is outside", x=x, indices=[0, 7])
    refused(case, "index 0 is outside", x=case.sample(0), indices=[0])


@oracle("array.take")
def take(case):
    x, indices = block(case), case.sample(case.size, 2, low=-case.size, high=case.size, element="int")
    same(case.run(x=x, indices=indices), x.array[indices.array])
    if case.size > 1 and case.element == "float":
        same(case.run(x=x, indices=-2, axis=-1), x.array[:, :, -2])
    refused(case, "index -8 on axis 0 is outside", x=x, indices=[0, -8])
    refused(case, "4 axes is the most", x=x, indices=[[[0]]])
    refused(case, "GiB", x=case.sample(1, 10**6), indices=np.zeros(10**7, np.int32))


@oracle("array.filter")
def filter_(case):
    x = block(case)
    for rank in (1, 3) if case.element == "float" else (3,):
        mask = case.sample(*x.array.shape[:rank], element="bool")
        same(case.run(x=x, mask=mask), x.array[np.nonzero(mask.array)])
    refused(case, r"'mask' has \(2,\)", x=x, mask=[True, False])


@oracle("array.sort")
def sort(case):
    x = case.sample(3, case.size)
    x.array = x.array.round().astype(x.array.dtype)  # so that some are equal
    for descending in (False, True):
        outputs = case.run(x=x, descending=descending)
        order = [sorted(range(case.size), key=row.__getitem__, reverse=descending) for row in x.array]
        same(outputs["order"], np.array(order, np.int32))
        same(outputs["result"], np.sort(x.array)[:, :: -1 if descending else 1])
    if case.element == "float":
        same(case.run(x=x, axis=0)["result"], np.sort(x.array, 0))
    refused(case, "not vec3", x=case.sample(element="vec3"))


@oracle("array.sum", "array.mean", "array.min", "array.max")
def reduction(case):
    x, name = block(case), case.id.removeprefix("array.")
    exact = x.array.astype(float)
    if case.element == "float":
        assert_allclose(case.run(x=x, axes=[-1]), getattr(np, name)(exact, 2), 1e-6)
    if case.size > 1 and x.array.dtype.kind == "f":
        x.array.flat[5] = exact.flat[5] = np.nan
    if case.size or name == "sum":
        total = case.run(x=x)
        assert (total.dtype, total.shape) == (x.array.dtype, x.array.shape[3:])
        assert_allclose(total, getattr(np, name)(exact, (0, 1, 2)), 1e-6)
    elif name == "mean":
        assert np.isnan(case.run(x=x)).all()
    else:
        with pytest.raises(kg.Error, match="'x' is empty"):
            case.run(x=x)
    refused(case, "no axis 3", x=x, axes=[3])


@oracle("array.scan")
def scan(case):
    x = case.sample(2, case.size, low=-9, high=9)
    totals = np.add.accumulate(x.array.astype(float), 1)
    close(case, case.run(x=x, axis=-1), totals)
    close(case, case.run(x=x, axis=1, inclusive=False), totals - x.array)


@oracle("array.histogram")
def histogram(case):
    x = case.sample(case.size, case.size)
    for limits in ({}, {"low": -1, "high": 1.5}):
        counts, edges = np.histogram(x.array, 5, tuple(limits.values()) or None)
        outputs = case.run(x=x, bins=5, **limits)
        assert outputs["counts"].tolist() == counts.tolist()
        if case.size or limits:
            close(case, outputs["edges"], edges)
    nearly_flat = Typed(f"{case.element}[]", np.array([1, 1 + 2**-23, np.nan, np.inf]))
    assert case.run(x=nearly_flat, bins=4)["counts"].tolist() == [1, 0, 0, 1]
    refused(case, "put 'high' above 'low'", x=x, low=1, high=0)


@oracle("array.matmul", "array.matvec")
def product(case):
    columns = (4,) if case.id == "array.matmul" else ()
    for rows, inner in ((case.size, 3), (2, case.size)):
        a, b = case.sample(rows, inner, high=4), case.sample(inner, *columns, high=4)
        close(case, case.run(a=a, b=b), a.array @ b.array)
    refused(case, "as many columns", a=case.sample(2, 3), b=case.sample(4, *columns))


@oracle("array.fft", "array.ifft")
def fourier(case):
    x, is_forward = block(case), case.id == "array.fft"
    numbers = x.array @ [1, 1j] if x.array.ndim == 4 else x.array.astype(complex)
    for axes in ([], [-1], [2, 0]):
        outputs = case.run(x=x, axes=axes)
        result = outputs if is_forward else outputs["result"]
        expected = (np.fft.fftn if is_forward else np.fft.ifftn)(numbers, axes=axes or None) if case.size else numbers
        assert (result.dtype, result.shape) == (x.array.dtype, (*numbers.shape, 2))
        assert_allclose(result @ [1, 1j], expected, atol=1e-3 if result.dtype == np.float32 else 1e-10)
        if not is_forward:
            same(outputs["real"], result[..., 0])
