"""The nodes for learning, against the formulas of PyTorch's documentation, in NumPy and SciPy."""

import itertools

import numpy as np
from numpy.testing import assert_allclose
from scipy import signal, special, stats

from kernelgraph.model.library import installed
from kernelgraph.model.types import ELEMENTS
from oracles import Typed, oracle
from oracles.arrays import close, refused, same


@oracle("learn.parameter")
def parameter(case):
    stored, kind = ELEMENTS[case.element], {"type": case.element}
    value = case.sample(2, 3).array
    same(case.run(shape=[2, 3], value=value.tolist(), **kind), value)
    same(case.run(shape=[], value=value[0, 0], **kind), np.asarray(value[0, 0]))
    same(case.run(shape=case.size, init="ones", scale=3, **kind), np.full((case.size, *stored.shape), 3, stored.dtype))
    assert not case.run(shape=case.size, init="zeros", **kind).any()
    if case.size < 2:
        return
    for init, law in {
        "fan_in": stats.uniform(-0.1, 0.2),
        "uniform": stats.uniform(-2, 4),
        "normal": stats.norm(0, 2),
    }.items():
        drawn = case.run(shape=[5, 100, 2, 2], init=init, scale=2, seed=1, **kind)
        assert stats.kstest(drawn.ravel(), law.cdf).pvalue > 0.001
    same(case.run(shape=[5, 100, 2, 2], init="normal", scale=2, seed=1, **kind), drawn)
    assert (case.run(shape=[5, 100, 2, 2], init="normal", scale=2, seed=2, **kind) != drawn).all()
    refused(case, r"shape \(2, 3\), but .* \(3, 2\); clear it", shape=[3, 2], value=value)


ACTIVATIONS = {
    "learn.relu": (lambda x: np.maximum(x, 0), {}),
    "learn.leaky_relu": (lambda x, negative_slope=0.01: np.maximum(x, negative_slope * x), {"negative_slope": 0.3}),
    "learn.elu": (lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))), {"alpha": 1.3}),
    "learn.sigmoid": (special.expit, {}),
    "learn.softplus": (
        lambda x, beta=1, threshold=20: np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta),
        {"beta": 2.1, "threshold": 3.0},
    ),
}


@oracle(*ACTIVATIONS)
def activation(case):
    formula, options = ACTIVATIONS[case.id]
    x = case.sample(case.size, 3)
    close(case, case.run(input=x, **options), formula(x.array.astype(float), **options))
    extremes = np.array([[0, -1e-9, 1e-9, -30, 19, 21, -1000, 1000, -np.inf, np.inf, np.nan]], x.array.dtype)
    with np.errstate(invalid="ignore"):
        expected = formula(extremes.astype(float))
    assert_allclose(case.run(input=Typed(x.type, extremes)), expected, 1e-6 if case.element == "float" else 1e-14)


@oracle("learn.softmax", "learn.log_softmax")
def softmax(case):
    formula, x = getattr(special, case.id.removeprefix("learn.")), case.sample(2, case.size, 3)
    close(case, case.run(input=x, dim=1), formula(x.array.astype(float), 1) if case.size else x.array)
    if case.size > 1:
        far = np.array([1000, 999, -np.inf, -1000], x.array.dtype)
        close(case, case.run(input=Typed(f"{case.element}[]", far)), formula(far.astype(float)))
    refused(case, "'dim'.* no axis 3", input=x, dim=3)
    refused(case, "'input' is a single value", input=1.0)


@oracle("learn.linear")
def linear(case):
    x, weight, bias = case.sample(case.size, 2, 3), case.sample(4, 3), case.sample(4)
    close(case, case.run(input=x, weight=weight, bias=bias), x.array @ weight.array.T + bias.array)
    x, weight = case.sample(), case.sample(2, case.size)
    close(case, case.run(input=x, weight=weight), weight.array @ x.array)
    refused(case, "takes 3 features", input=x, weight=case.sample(2, 3))
    refused(case, "'bias' has 4 values", input=x, weight=weight, bias=bias)


def dilated(plane, gaps):
    spread = np.zeros((np.array(plane.shape) - 1) * gaps + 1)
    spread[:: gaps[0], :: gaps[1]] = plane
    return spread


def correlated(x, weight, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    """Of one sample."""
    sets = np.split(np.pad(x, [(0, 0), *zip(padding, padding, strict=True)]).astype(float), groups)
    planes = [
        sum(signal.correlate2d(plane, dilated(taps, dilation), "valid") for plane, taps in zip(part, own, strict=True))
        for part, weights in zip(sets, np.split(weight, groups), strict=True)
        for own in weights
    ]
    return np.array(planes)[:, :: stride[0], :: stride[1]]


def each_sample(formula, x):
    return np.array([formula(sample) for sample in [np.zeros(x.shape[1:]), *x]])[1:]


@oracle("learn.conv2d")
def conv2d(case):
    x, weight, bias = case.sample(min(case.size, 2), 4, 7, 6), case.sample(6, 2, 3, 2), case.sample(6)
    options = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 3), "groups": 2}
    expected = each_sample(lambda sample: correlated(sample, weight.array, **options), x.array)
    close(case, case.run(input=x, weight=weight, bias=bias, **options), expected + bias.array[:, None, None])
    alone = case.sample(2, 4, 5)
    close(case, case.run(input=alone, weight=weight), correlated(alone.array, weight.array))
    refused(case, "has 4 channels, but .* takes 2", input=x, weight=weight)
    refused(case, "4 does not divide", input=x, weight=weight, groups=4)
    refused(case, "leave no result", input=alone, weight=weight, dilation=2)
    refused(case, "'stride' has 3 numbers", input=alone, weight=weight, stride=[1, 1, 1])
    refused(case, "reshape it", input=case.sample(4, 5), weight=weight)


def spread(x, weight, stride=(1, 1), padding=(0, 0), output_padding=(0, 0), dilation=(1, 1), groups=1):
    """Of one sample."""
    planes = [
        sum(signal.convolve2d(dilated(p, stride), dilated(taps, dilation)) for p, taps in zip(part, own, strict=True))
        for part, weights in zip(np.split(x, groups), np.split(weight, groups), strict=True)
        for own in weights.swapaxes(0, 1)
    ]
    full = np.pad(planes, [(0, 0), (0, output_padding[0]), (0, output_padding[1])])
    return full[:, padding[0] : full.shape[1] - padding[0], padding[1] : full.shape[2] - padding[1]]


@oracle("learn.conv_transpose2d")
def conv_transpose2d(case):
    x, weight, bias = case.sample(min(case.size, 2), 4, 3, 4), case.sample(4, 3, 3, 2), case.sample(6)
    options = {"stride": (2, 3), "padding": (1, 2), "output_padding": (1, 0), "dilation": (1, 2), "groups": 2}
    expected = each_sample(lambda sample: spread(sample, weight.array, **options), x.array)
    close(case, case.run(input=x, weight=weight, bias=bias, **options), expected + bias.array[:, None, None])
    alone = case.sample(4, 2, 3)
    close(case, case.run(input=alone, weight=weight), spread(alone.array, weight.array))
    refused(case, "less than the stride", input=x, weight=weight, output_padding=1)
    refused(case, "leave no result", input=x, weight=weight, padding=3)


def windows(size, kernel_size, stride, padding, dilation, ceil_mode):
    """Along one axis, the positions of each one's taps that lie within the padding."""
    last = (size + 2 * padding - dilation * (kernel_size - 1) - 1) / stride
    starts = np.arange((np.ceil if ceil_mode else np.floor)(last) + 1, dtype=int) * stride - padding
    taps = [start + dilation * np.arange(kernel_size) for start in starts if start < size]
    return [positions[positions < size + padding] for positions in taps]


@oracle("learn.max_pool2d", "learn.avg_pool2d")
def pool(case):
    x, is_max = case.sample(min(case.size, 2), 2, 8, 5), case.id == "learn.max_pool2d"
    usual = {"kernel_size": (2, 2), "stride": (2, 2), "padding": (0, 0), "dilation": (1, 1), "ceil_mode": False}
    for options in (
        {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 1), "dilation": (1, 2), "ceil_mode": True},
        {"kernel_size": (3, 2), "stride": (3, 2), "padding": (1, 1), "ceil_mode": True},
        {},
    ):
        *pairs, ceil_mode = (usual | options).values()
        rows, columns = (windows(size, *numbers, ceil_mode) for size, *numbers in zip((8, 5), *pairs, strict=True))
        shape = (*x.array.shape[:2], len(rows), len(columns))
        largest, indices, mean, inner_mean = np.zeros((4, *shape))
        for place in np.ndindex(shape):
            taps = list(itertools.product(rows[place[2]], columns[place[3]]))
            values = {r * 5 + c: float(x.array[(*place[:2], r, c)]) for r, c in taps if 0 <= r < 8 and 0 <= c < 5}
            largest[place], indices[place] = max(values.values()), max(values, key=values.get)
            mean[place], inner_mean[place] = (sum(values.values()) / len(counted) for counted in (taps, values))
        outputs = case.run(input=x, **options)
        close(case, outputs["result"] if is_max else outputs, largest if is_max else mean)
        if is_max:
            same(outputs["indices"], indices.astype(np.int32))
        else:
            close(case, case.run(input=x, count_include_pad=False, **options), inner_mean)
    if is_max and case.size > 1:
        outputs = case.run(input=Typed(x.type, np.array([[[[-np.inf, -np.inf, 1, np.nan, 2, 2]] * 2]])))
        np.testing.assert_equal(outputs["result"].ravel(), [-np.inf, np.nan, 2])
        assert outputs["indices"].ravel().tolist()[::2] == [0, 4]
    refused(case, "at most half", input=x, padding=2)
    refused(case, "leave no result", input=x, kernel_size=6)


def reduced(case, losses, divisor, **inputs):
    """Each reduction compiles kernels, so not all are tried in every type."""
    with np.errstate(invalid="ignore"):
        close(case, case.run(**inputs), losses.sum() / np.float64(divisor))
    if case.element == ("vec3" if "vec3" in installed()[case.id].dtypes else "float"):
        close(case, case.run(**inputs, reduction="sum"), losses.sum())
        close(case, case.run(**inputs, reduction="none"), losses)


@oracle("learn.mse_loss", "learn.l1_loss", "learn.smooth_l1_loss")
def difference_loss(case):
    x, target = case.sample(case.size, 2, low=-1, high=1), case.sample(2, low=-1, high=1)
    error, options = np.abs(x.array.astype(float) - target.array), {"beta": 0.7} if "smooth" in case.id else {}
    losses = special.huber(0.7, error) / 0.7 if options else error**2 if "mse" in case.id else error
    reduced(case, losses, losses.size, input=x, target=target, **options)
    if options and case.size:
        close(case, case.run(input=x, target=target, beta=0), error.mean())
    refused(case, r"\(7, 1\) and 'target' has \(7,\)", input=case.sample(7, 1), target=case.sample(7))


@oracle("learn.cross_entropy")
def cross_entropy(case):
    x, weight = case.sample(case.size, 3, 2), case.sample(3, low=0.1, high=0.5)
    labels = case.sample(case.size, 2, low=0, high=3, element="int")
    logarithms = special.log_softmax(x.array.astype(float), 1) if case.size else x.array
    labels.array[:1, :1] = -100
    is_right = labels.array[:, None] == np.arange(3)[:, None]
    losses = -np.einsum("c,ncd->nd", weight.array, logarithms * (0.8 * is_right + 0.2 / 3)) * (labels.array >= 0)
    weights = np.einsum("c,ncd->", weight.array.astype(float), is_right)
    reduced(case, losses, weights, input=x, target=labels, weight=weight, label_smoothing=0.2)
    if case.size > 1:
        chances = case.sample(case.size, 3, 2, low=0, high=1)
        close(case, case.run(input=x, target=chances), -(chances.array * logarithms).sum(1).mean())
    if case.size > 1 and case.element == "float":
        assert_allclose(case.run(input=[1000.0, -np.inf, 0.0], target=2.0), 1000)
    refused(case, "a class must be a whole number", input=[1.0, 2.0, 3.0], target=3.0)
    refused(case, "a class must be a whole number", input=[1.0, 2.0, 3.0], target=0.5)
    refused(case, r"give classes in shape \(7, 2\)", input=x, target=[0, 1])
    refused(case, "'weight' has 2 values", input=x, target=labels, weight=[1, 1])
