"""The CPU's elementary functions against float64."""

import itertools

import numpy as np
import pytest

from support import failure, kernel, run, runner_for

UNARY = {name: getattr(np, name) for name in ("sin", "cos", "tan", "atan", "exp", "log", "log2", "log10", "tanh")}
UNARY |= {name: getattr(np, name) for name in ("isnan", "isinf", "isfinite")}
UNARY |= {name: lambda x, name=name: getattr(np, name)(np.fmin(np.fmax(x, -1), 1)) for name in ("asin", "acos")}
ORACLES = {name: lambda x, y, f=f: f(x) for name, f in UNARY.items()}
ORACLES |= {"atan2": np.atan2, "pow": np.pow, "mod": np.fmod}
POWERS = (-31, -3, -1, 0, 0.5, 1, 2, 3, 6, 31)  # constants, which have code of their own
ORACLES |= {f"power{k}": lambda x, y, p=p: np.pow(x, np.full_like(x, p)) for k, p in enumerate(POWERS)}
LIMITS = np.finfo(np.float32)
SPECIAL = np.float32([0, 0.5, 1, 2, 3, 2**23 + 1, 2**24, LIMITS.smallest_subnormal, LIMITS.tiny, LIMITS.max, np.inf])
SPECIAL = np.float32([*SPECIAL, *-SPECIAL, np.nan])
# Found by trying every float32.
NEAREST_TO_QUARTER_TURNS = [float.fromhex(x) for x in ("1.f37c8ap95", "1.f37c8ap96", "1.47d0fep34", "1.47d0fep35")]
NEAREST_TO_QUARTER_TURNS += [float.fromhex(x) for x in ("1.f9cbe2p7", "1.32ede2p85")]


def called(name):
    if name.startswith("power"):
        return f"x ** {float(POWERS[int(name.removeprefix('power'))])}"
    return f"float(wp.{name}(x))" if name in UNARY else f"wp.{name}(x, y)"


@pytest.fixture(scope="module", params=["-march=native", ""], ids=["native", "portable"])
def apply(request):
    branches = (f"if inputs.which == {k}:\n    outputs.z[i, j] = {called(name)}" for k, name in enumerate(ORACLES))
    body = "\n".join(["i, j = wp.tid()\nx = inputs.x[i, j]\ny = inputs.y[i, j]", *branches])
    options = f"wp.set_module_options({{'cpu_compiler_flags': {request.param!r}}})"
    ports = {"inputs": {"x": "float[,]", "y": "float[,]", "which": "int"}, "outputs": {"z": "float[,]"}}
    runner = runner_for(kernel(body, options, **ports), device="cpu")

    def apply(name, x, y, shape=(1, -1)):
        runner.set("k.which", list(ORACLES).index(name))
        runner.set("k.x", np.float32(x).reshape(shape))
        runner.set("k.y", np.float32(y).reshape(shape))
        return runner.run()["k.z"].ravel()

    return apply


def around(values):
    """The values, their neighbours, and the negatives of both."""
    near = (np.float32(values).view(np.int32)[:, None] + np.arange(-3, 4, dtype=np.int32)).view(np.float32).ravel()
    return np.concatenate([near, -near])


@np.errstate(all="ignore")
def arguments(name, count=200_000):
    rng = np.random.default_rng(1)
    edges = [*2.0 ** np.arange(-146, 128), *np.sqrt(2.0) * 2.0 ** np.arange(-20, 20), *np.pi / 2 * np.arange(1, 3000)]
    edges += [*np.log([LIMITS.max, LIMITS.tiny, LIMITS.smallest_subnormal]), *NEAREST_TO_QUARTER_TURNS, 1e30]
    anything = rng.integers(2**32, size=count, dtype=np.uint32).view(np.float32)
    x = np.concatenate([anything, rng.normal(0, 1, count), rng.normal(0, 60, count), around(edges)], dtype=np.float32)
    y = rng.permutation(x)
    if name == "pow":  # two thirds with results all over the range of float32, and half of those whole
        y[::3] = rng.uniform(-155, 130, len(x))[::3] / np.log2(abs(x[::3]))
        y[1::3] = np.rint(rng.uniform(-155, 130, len(x))[1::3] / np.log2(abs(x[1::3])))
    pairs = np.float32(list(itertools.product(SPECIAL, SPECIAL)))
    return np.concatenate([x, pairs[:, 0]]), np.concatenate([y, pairs[:, 1]])


@np.errstate(all="ignore")
def ulps(result, exact):
    """Infinite where a NaN, an infinity or a sign is wrong."""
    rounded = np.float32(exact)
    spacing = np.spacing(np.minimum(abs(rounded), np.nextafter(LIMITS.max, 0)))
    error = np.where(np.isinf(rounded) & (result == rounded), 0, abs(result - exact) / spacing)
    is_right = (np.signbit(result) == np.signbit(exact)) & ~np.isnan(error)
    return np.where(np.isnan(exact) & np.isnan(result), 0, np.where(is_right, error, np.inf))


@pytest.mark.parametrize("name", ORACLES)
@np.errstate(all="ignore")
def test_within_one_ulp_and_the_same_bits_vectorised_or_not(apply, name):
    x, y = arguments(name)
    is_signalling = (np.isnan(x) & (x.view(np.uint32) & 2**22 == 0)) | (np.isnan(y) & (y.view(np.uint32) & 2**22 == 0))
    x, y = x[~is_signalling], y[~is_signalling]
    result = apply(name, x, y)
    error = ulps(result, np.float64(ORACLES[name](np.float64(x), np.float64(y))))
    worst = error.argmax()
    assert error[worst] < 1, (x[worst], y[worst], result[worst])
    np.testing.assert_array_equal(apply(name, x, y, shape=(-1, 1)), result)  # rows of one have no vectors


def test_results_that_a_float_can_hold_are_exact(apply):
    whole = np.arange(-149.0, 128)
    np.testing.assert_array_equal(apply("pow", np.full_like(whole, 2), whole), 2**whole)
    np.testing.assert_array_equal(apply("log2", 2**whole, whole), whole)
    np.testing.assert_array_equal(apply("log10", 10.0 ** np.arange(11), np.zeros(11)), np.arange(11))
    x, y = np.float64(list(itertools.product(range(-15, 16), range(7)))).T
    np.testing.assert_array_equal(apply("pow", x, y), x**y)
    np.testing.assert_array_equal(apply("cos", [0, 1e-5, np.pi], [0, 0, 0]), [1, 1, -1])


def test_other_types_still_reach_warps_functions():
    body = """
    i = wp.tid()
    x = inputs.x[i]
    outputs.wide[i] = wp.sin(wp.float64(x)) + wp.float64(x) ** wp.float64(1.5)
    outputs.half[i] = wp.exp(wp.float16(x))
    outputs.flag[i] = wp.isnan(wp.vec2(x, wp.log(x - 1.0))) or wp.isinf(wp.float64(1.0) / wp.float64(x - 3.0))
    """
    node = kernel(body, outputs={"wide": "double[]", "half": "float16[]", "flag": "bool[]"})
    x = np.array([0.5, 2, 3])
    outputs = run(node, {"x": x}, device="cpu")
    np.testing.assert_allclose(outputs["wide"], np.sin(x) + x**1.5, rtol=1e-14)
    np.testing.assert_allclose(outputs["half"], np.exp(x), rtol=1e-3)
    assert outputs["flag"].tolist() == [True, False, True]


@pytest.mark.parametrize("checked", [False, True])
def test_a_wrong_type_is_reported_as_if_nothing_were_rewritten(checked):
    node = kernel("i = wp.tid()\noutputs.y[i] = wp.sin(i)")
    errors = [failure(node, {"x": [1]}, checked=checked, optimize=optimize) for optimize in (False, True)]
    assert errors[1].line == 4
    assert str(errors[0]) == str(errors[1])
