"""A traced function does what it does on real arrays, or is refused: on later calls too, and as a graph or a model."""

import collections.abc
import copy
import dataclasses
import functools
import numbers
import pathlib
import random
import time
import types

import numpy as np
import pytest
import scipy.sparse

import kernelgraph as kg
from kernelgraph.export import onnx
from packages import build
from support import graph_of, output, typed
from traced import agree, check, in_onnxruntime, sample, session

GAIN = 2.0

# Each changes `y` or `s` through another name, if NumPy lets it.
ALIASES = """
z = y.astype(y.dtype, copy=False); z += 1
z = np.astype(y, y.dtype, copy=False); y[0] = 7; y = z
z = y.astype(float, copy=False); z += 1
z = y.astype(y.dtype); z += 1
z = np.real(y); z *= 2
z = np.diff(y, 0); z *= 2
z = np.round(y); z += 1
z = copy.copy(y[1:]); z += 1
z = copy.deepcopy(y); z += 1
z = y.flatten(); z += 1
z = y[0, 0, ...]; z += 1
z = y[0, 0]; z += 1
z = y[[0]]; z += 1
z = s; z += 1
z = s.copy(); z += 1
s = z = np.copy(s); z += 1
s = z = np.zeros_like(s); z += 1
s = z = np.where(s > 0, s, 1); np.add(z, 1, out=z)
"""


@pytest.mark.parametrize("line", ALIASES.strip().splitlines())
def test_a_change_reaches_the_same_names(line):
    exec(f"def f(x):\n y, s = x * 2, x.max()\n {line}\n return y, s", names := {"np": np, "copy": copy})
    check(names["f"], [sample(3, 2)], [sample(3, 2, dtype=np.int32)], ways=("onnx",))


def test_arrays_and_scalars_answer_as_numpys_do():
    kinds = (np.ndarray, np.generic, np.floating, np.integer, float, int, numbers.Real, tuple)
    kinds += (collections.abc.Iterable, collections.abc.Sized)

    def f(x, single):
        things = [x, single, x.sum(), x.argmax(), x[0], x[0, ...], single + 1, single.copy(), x.sum().copy(), x.shape]
        things += [x.sum(dtype=float), np.where(single, 1, 2), x[:1].squeeze(), x.sum().astype(int), 2, float]
        return [
            (
                [isinstance(thing, kind) for kind in (*kinds, type)],
                [hasattr(thing, name) for name in ("shape", "__len__", "__iter__", "__array_namespace__")],
                (np.isscalar(thing), np.iterable(thing), type(thing) is np.ndarray, type(thing).__name__),
            )
            for thing in things
        ]

    arguments = sample(3), sample()
    assert kg.jit(f)(*arguments) == f(*arguments)
    assert "type" not in globals()


def statement(line):
    exec(f"def f(x, more):\n y = x * 2\n {line}\n return y", names := {"np": np})
    return names["f"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("z = x.astype(x.dtype, copy=False); z += 1", "cannot change its arguments"),
        ("more['time'] += 1", "cannot change its arguments"),
        ("more['time'] = y", "cannot change its argument 'more'"),
        ("more['log'].append(y)", "cannot change its argument 'more'"),
        ("z = y[y.argmax() % 3]; z += 1", "use np.where"),
        ("z = np.transpose(a=y); z += 1", "view cannot be changed"),
        ("y.dtype = np.int32", "setting ndarray.dtype"),
        ("y.flat = 0", "setting ndarray.flat"),
        ("y = f'{y.sum():.2f}'", "text needs an array's values"),
        ("try: y = y * float(y.sum())\n except Exception: pass", r"float\(\)"),
        ("y = y + np.ma.masked_equal([1, 2], 2)", "MaskedArray"),
        ("y = np.stack([y[0], np.ma.masked_equal([1, 2], 2)])", "MaskedArray"),
        ("y[0] = [np.ma.masked, 1]", "MaskedConstant"),
        ("y = np.ma.masked_equal([1, 2], 2)", "MaskedArray"),
        ("y = y * np.eye(2).view(np.matrix)", "matrix"),
    ],
)
def test_what_would_differ_is_refused(line, words):
    with pytest.raises(kg.Error, match=words):
        kg.jit(statement(line))(sample(3, 2), {"time": np.asarray(1.0), "log": []})


def test_eager_changes_the_callers_lists_and_dicts():
    def f(state):
        state["x"] = state["x"][::-1]
        state["log"].append(state["x"])

    state = {"x": np.arange(3), "log": (log := [])}
    kg.jit(f, eager=True)(state)
    assert state["log"] is log and [x.tolist() for x in (state["x"], *log)] == [[2, 1, 0]] * 2
    assert type(state["x"]) is type(log[0]) is np.ndarray


class Model:
    __slots__ = ("__dict__", "offset")
    shared = 1.0

    def __init__(self):
        self.gain, self.offset, self.steps, self.history = 1.0, 0.0, 0, []

    @property
    def scale(self):
        return self.gain * self.shared

    def __call__(self, x):
        self.history.append(len(x))
        return x * (self.scale + self.offset)

    def step(self, x):
        self.steps += 1
        return x * self.steps


def helper(x, options):
    return x * (GAIN * options["gains"][0])


def test_a_change_to_what_it_reads_is_seen(monkeypatch):
    x, table, model, number = sample(3), np.ones(3, np.float32), Model(), 1.0
    options, settings = {"gains": [1.0]}, types.SimpleNamespace(gain=1.0)
    sparse = scipy.sparse.csr_array([[1.0]])
    functions = [
        lambda x: x * float(sparse.sum()),
        lambda x: x * float(table.sum() * number * settings.gain),
        functools.partial(helper, options=options),
        lambda x: kg.jit(helper)(x, options),
        lambda x: x * getattr(model, "ga" + "in"),
        model,
        model.__call__,
    ]
    jitted, by_argument = list(map(kg.jit, functions)), kg.jit(lambda x, model: model(x))

    def rebind():
        nonlocal number
        number = 7.0

    changes = [(setattr, model, "gain", 3.0), (setattr, model, "offset", 1.0), (setattr, settings, "gain", 4.0)]
    changes += [(sparse.data.fill, 2)]
    changes += [(monkeypatch.setattr, Model, "shared", 5.0), (monkeypatch.setitem, globals(), "GAIN", 3.0)]
    for change, *arguments in [(int,), *changes, (table.fill, 2), (options["gains"].insert, 0, 6.0), (rebind,)]:
        change(*arguments)
        agree([*(f(x) for f in jitted), by_argument(x, model)], [*(f(x) for f in functions), model(x)])
    assert {len(f.versions) for f in jitted} == {1}


@dataclasses.dataclass
class Settings:
    gain: float = 1.0
    folder: pathlib.Path = dataclasses.field(default_factory=pathlib.Path)


def test_state_that_it_only_writes_does_not_trace_it_again():
    count, counts, model, settings = 0, {"calls": 0}, Model(), Settings()

    @kg.jit
    def f(x):
        nonlocal count
        count += 1
        counts["calls"] += 1
        return np.add(model(x), settings.gain)

    for _ in range(3):
        f(sample(3))
    assert (count, counts["calls"], model.history) == (1, 1, [3])


def test_state_random_numbers_and_clocks_go_on():
    x, generator, counter = np.ones(3, np.float32), np.random.default_rng(0), iter(range(99))
    functions = [
        Model().step,
        lambda x: x * generator.random(),
        lambda x: x * np.random.rand(),
        lambda x: x * np.random.default_rng().random(),
        lambda x: x * random.random(),
        lambda x: x * next(counter),
        lambda x: x * (time.perf_counter_ns() % 1_000_003),
    ]
    for f in map(kg.jit, functions):
        assert len({f(x)[0] for _ in range(3)}) > 1
        with pytest.raises(kg.Error, match="other numbers on each call"):
            f.graph(x)
    seeded = kg.jit(lambda x: x * np.random.default_rng(1).random())
    agree(in_onnxruntime(seeded.to_onnx(x), x), x * np.random.default_rng(1).random())


def per_column(x):
    return x / x.shape[1]


def test_a_saved_graph_refuses_the_lengths_that_it_is_not_for(tmp_path):
    kg.jit(per_column).graph(sample(2, 3)).save(tmp_path / "f.kgraph")
    runner = kg.Runner(graph := kg.load(tmp_path / "f.kgraph"))
    runner.set("x", sample(5, 3))
    agree(runner.run()["result"], per_column(sample(5, 3)))
    (builder := kg.Builder(graph)).set("x", sample(2, 4))
    linked = {"type": "group", "file": str(tmp_path / "f.kgraph"), "links": {"x": "x.value"}}
    outer = graph_of(x=typed("float[,]", sample(2, 4).tolist()), g=linked, y=output("g.result"))
    for attempt in (
        lambda: runner.set("x", sample(2, 4)),
        kg.Runner(builder.graph).run,
        kg.Runner(outer).run,
        lambda: build(tmp_path / "f.kgpack", graph, {"x": sample(2, 4)}),
        lambda: build(tmp_path / "f.kgpack", outer),
        lambda: to_onnx(builder.graph),
    ):
        with pytest.raises(kg.Error, match=r"only for shape \[any, 3\], not \[2, 4\]"):
            attempt()
    for model in (kg.jit(per_column).to_onnx(sample(2, 3)), to_onnx(graph), to_onnx(outer)):
        agree(in_onnxruntime_with(model, sample(5, 3)), per_column(sample(5, 3)))
        with pytest.raises(Exception, match=r"invalid dimensions|cannot be reshaped"):
            in_onnxruntime_with(model, sample(2, 4))


@pytest.mark.parametrize("shape", [5, [5, 5], ["n"], [-1], [True]])
def test_a_shape_that_makes_no_sense_is_an_error(shape):
    with pytest.raises(kg.Error, match=r"node 'x'.*shape must have"):
        kg.Runner(graph_of(x=typed("float[]", [1.0]) | {"shape": shape}, y=output("x.value"))).run()


def test_a_model_rounds_no_large_integer():
    x = np.array([[2**61 + 1, 2**60 + 3, -7], [-(2**62) - 1, 3**20, 3**15]])
    check(lambda x: (x.sum(), x.sum(0), x[:, 2].prod(), x[:, 2:].prod(0)), [x], ways=("onnx",))
    with pytest.raises(Exception, match="may be rounded"):
        in_onnxruntime(kg.jit(lambda x: x[1, 1:].prod()).to_onnx(x), x)


def to_onnx(graph):
    return onnx.model(graph, onnx.OPSET, "f")


def in_onnxruntime_with(model, x):
    return session(model).run(None, {"x": x})
