"""What is traced has NumPy's values, shapes and dtypes.

The wide tables run in ONNX Runtime, which compiles nothing; each node has its own oracle. KERNELGRAPH_TEST_JIT=1 runs
them through the compiler too.
"""

import itertools
import os

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.frontends.jit.tracer import RULES
from traced import check, sample

WAYS = ("onnx", "jit") if os.environ.get("KERNELGRAPH_TEST_JIT") else ("onnx",)
kg.jit  # noqa: B018 (registers the rules)
UFUNCS = [f for f in RULES if isinstance(f, np.ufunc) and f is not np.matmul]


def awkward(dtype):
    if np.dtype(dtype).kind == "f":
        return np.array([0.0, -0.0, 0.1, 0.5, 1, -1, 1.5, -2.5, 3, 40, 1e-4, np.inf, -np.inf, np.nan], dtype)
    limits = [] if dtype is bool else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return np.array([0, 1, -1, 2, -3, 7, 33, *limits]).astype(dtype)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufuncs(ufunc):
    alone = [(dtype,) * ufunc.nin for dtype in (np.float32, np.float64, np.int32, np.int64, np.uint8, bool)]
    mixed = [(np.int32, np.float32), (np.uint8, np.int8), (bool, np.float16)] if ufunc.nin == 2 else []
    tried = 0
    for dtypes in alone + mixed:
        arrays = [np.ravel(grid) for grid in np.meshgrid(*map(awkward, dtypes))]
        if ufunc is np.power and arrays[1].dtype.kind == "i":
            arrays[1] = np.maximum(arrays[1], 0)
        if ufunc is np.reciprocal and arrays[0].dtype.kind != "f":
            arrays[0] = arrays[0][arrays[0] != 0]  # which NumPy leaves undefined
        try:
            with np.errstate(all="ignore"):
                ufunc(*arrays)
        except TypeError:
            with pytest.raises(kg.Error, match=ufunc.__name__):
                kg.jit(ufunc)(*arrays)
        else:
            check(ufunc, arrays, ways=WAYS, about=str(dtypes))
            tried += 1
    assert tried


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint8, bool])
def test_python_numbers_are_weak_and_numpys_are_not(dtype):
    def f(x):
        mixed = [x + number for number in (2, 0.1, True, np.float32(0.1), np.float64(0.1), np.int64(2**40))]
        return *mixed, 1 / (x + 20), x < 2**40, x == -1, np.where(x, 1, 0.1), np.where(x, x, 2), np.clip(x, 0, 300)

    check(f, [sample(5, dtype=dtype)], [sample(dtype=dtype)], ways=WAYS)


TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
# With x of shape (n, 4, 3), none of these may read n.
ANY_LENGTH = """
x.sum(); x.sum(1); x.sum((0, -1), keepdims=True); x.sum(()); (x > 0).sum(0); x.sum(1, np.float64); x.sum().sum()
x.mean(); x.mean(-1); x.min(1); np.max(x, axis=(1, 2)); np.ptp(x, 2); x[:, 0].prod(-1); np.add.reduce(x)
x.var(); x.std(1, ddof=1); x.var(0, keepdims=True); np.linalg.norm(x, axis=-1); np.linalg.norm(x[0, 0], 1)
(x > 2).any(1); (x > -2).all(); np.count_nonzero(x > 0, 0); x.argmax(); x.argmin(1, keepdims=True)
x.cumsum(); np.cumsum(x, 1); np.sort(x); np.sort(x, None); np.argsort(x, 0, stable=True); np.diff(x, 2, 1)
x[0]; x[-1, 2]; x[0, 1, -2]; x[1:]; x[:-1, ::2]; x[::-1]; x[:, 3:0:-2]; x[..., -2::-1]; x[99:]; x[-99:99]; x[()]
x[:, None]; x[..., None, 0]; x[None, 0, :, 1:]; x[:, [0, -1, 0]]; x[:, np.array([[0], [2]])]; x[0, :, [1, 2]]
x[x > 0]; x[:, x[0, :, 0] > 0]; x[x[..., 0] > 0]; x[:, TABLE > 4]; x[:, []]; np.take(x, x.argmax(-1)); x.take(5)
x.T; x.mT; x.transpose(1, 0, 2); np.moveaxis(x, 0, -1); x.swapaxes(0, 2); np.flip(x); np.flip(x, 1); np.roll(x, 1, 0)
x.ravel(); x.flatten(); x.reshape(-1, 6); x.reshape((2, -1, 2)); x.sum().reshape(1, 1); x[:, None].squeeze(1)
np.concatenate([x, x[:1], x * 2.5]); np.concatenate([x, TABLE], None); np.stack([x, -x], -1)
np.roll(x, (2, -5), (1, 2)); np.vstack([x[0, 0], TABLE]); np.hstack([x[0, 0], 1, x.max()])
x.sum().max(0, keepdims=True); x.sum().cumsum(-1); np.broadcast_to(x[0, 0], (2, 5, 3))
x[:, 0] @ TABLE.T; TABLE @ x[0, 0]; x[0, :, 0] @ TABLE; x[:, 0, 0] @ x[:, 1, 1]; x[:, 0].T.dot(x[:, 1]); x @ x.mT
np.outer(x[:, 0], [1, 2]); x / x.shape[-1]; x * x.ndim; np.zeros_like(x); np.ones_like(x, bool); np.full_like(x, 3)
x.round(1); np.round(x); x.clip(-1, 2); np.clip(x, None, 1); x.clip(min=TABLE); x ** 2; abs(x) ** 0.5; x ** 3
x.astype(np.int16); x.astype(bool); divmod(x, 5); np.nan_to_num(x / (x > 0)); np.add(x, 1, dtype=np.float64); +x
"""
ONE_LENGTH = """
x / len(x); x / x.size; x.reshape(x.shape[0], -1); x + np.zeros(x.shape); x @ TABLE.T; x @ TABLE[0]; sum(x)
np.roll(x, 7); x[:1].squeeze(); x[1:] * x[1:].shape[0]; x.ravel() * len(x.ravel()); x.reshape(x.shape[:1] + (12,))
"""


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        (t.strip(), n)
        for n, table in enumerate((ANY_LENGTH, ONE_LENGTH), 1)
        for t in table.replace("\n", ";").split(";")
        if t
    ],
)
def test_functions(text, versions):
    function = eval(f"lambda x: ({text})")
    for dtype in (np.float32, np.int32):
        calls = [[sample(n, 4, 3, dtype=dtype)] for n in (5, 1)]
        assert len(check(function, *calls, ways=WAYS).versions) == versions


def test_nan_in_reductions():
    x = np.array([[1, np.nan, 3, -np.inf], [np.nan, 0, np.inf, np.nan], [2, 2, -1, -1]], np.float32)
    check(lambda x: (x.max(1), x.min(0), x.argmax(1), x.argmin(1), np.sort(x), x.argsort(stable=True)), [x], ways=WAYS)


def test_every_slice():
    ends = (None, -7, -5, -2, -1, 0, 1, 4, 5, 9)
    parts = [slice(*bounds) for bounds in itertools.product(ends, ends, (None, 2, -1, -3))]
    check(lambda x: [x[part] for part in parts], [sample(5)], [sample(0)], ways=("onnx",))


def test_what_fitted_at_one_length_broadcasts_at_another():
    def f(x, y):
        z = x[1:] * 2
        z[...] = x[:1]
        z += y
        z[z > 1] = 1
        return z

    assert len(check(f, [sample(2), sample(1)], [sample(5), sample(4)], ways=WAYS).versions) == 1


def test_changes_in_place():
    def f(x):
        y = alias = x * 2
        y += 1
        y[y < 0] = 0
        y[1:-1, 1:] += x[2:, :-1]
        y[0] = y[-1]
        y[-1, -1] = 7
        row = y[1]
        row *= 2
        z = np.zeros_like(x, np.float64)
        z[...] = x[0]
        z[5:2] = 9
        total = before = x.sum()
        total += 1
        return alias, row, z, total, before

    check(f, [sample(4, 3)], [sample(2, 3)], ways=(*WAYS, "eager"))
