"""`kg.jit`: its versions, its errors, its memory, and the graphs that it gives."""

import gc
import logging
import pickle
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
from kernelgraph.model.layout import arranging
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from manual import run_commands
from support import blocks
from traced import agree, check, sample

Pair = namedtuple("Pair", "low high")


def wave(x, gain=2.0):
    return np.sqrt(np.abs(np.sin(x) * gain))


@kg.jit
def doubled(x):
    return x * 2


def stats(function):
    return function._kernels.builds.stats


def test_one_version_for_each_key(caplog):
    f, x = kg.jit(wave), sample(9)
    with caplog.at_level(logging.DEBUG, "kernelgraph"):
        for args in ([x], [x, 2.0], [sample(100)], [sample(1)], [sample(0)], [x[::2]], [x.astype(">f4")]):
            agree(f(*args), wave(*args))
    assert f.versions == ("wave(x: float32[:], gain=2.0)",)
    assert [record.message.split()[0] for record in caplog.records] == ["tracing", *["cache"] * 6]
    compiles = stats(f).compiles
    for gain in (3.0, 2, np.float32(2), np.nan, float("nan")):
        agree(f(x, gain=gain), wave(x, gain))
    assert (len(f.versions), stats(f).compiles) == (5, compiles)
    agree([f(sample(2, 3)), f(x.astype(float))], [wave(sample(2, 3)), wave(x.astype(float))])
    assert len(f.versions) == 7


def test_only_a_length_that_was_read_makes_a_version():
    def f(x):
        return x * x.shape[1], x.shape[1:]

    jitted = kg.jit(f)
    for shape in ((2, 3), (5, 3), (5, 4), (7, 3)):
        agree(jitted(sample(*shape)), f(sample(*shape)))
    assert jitted.versions == tuple(f"f(x: float32[:, :]) where x.shape[1] == {n}" for n in (3, 4))


def test_element_wise_operations_are_one_launch():
    def f(x, y):
        return np.where(x > 0, np.sqrt(x * x + y * y), np.exp(x) - 1) * 0.5 + y

    jitted = check(f, [sample(1000), sample(1000, seed=1)], [sample(77), sample(77, seed=2)])
    assert (stats(jitted).launches, stats(jitted).compiles) == (2, 1)


def test_reductions_products_slices_and_rare_types_run():
    def f(x, w, picture):
        hidden = np.maximum(x @ w, 0)[:, ::-1]
        weights = np.exp(hidden - hidden.max(1, keepdims=True))
        counts = (picture + 200) >> 1
        return weights / weights.sum(1)[:, None], hidden.argmax(1), x[x > 0].mean(), counts, counts.sum(), picture / 255

    check(f, *([sample(n, 3), sample(3, 4), sample(n, dtype=np.uint8)] for n in (6, 1)), ways=("jit", "eager", "onnx"))


def test_arguments_are_borrowed_and_results_are_the_callers():
    f, x = kg.jit(lambda x: (doubled(x), doubled(x), x, x.reshape(1, -1), np.ones(3))), sample(2**15)
    x.flags.writeable = False
    first = f(x)
    for result in first:
        result += 1
    agree(first, [x * 2 + 1, x * 2 + 1, x + 1, x[None] + 1, np.full(3, 2.0)])
    x = x * 3
    agree(f(x), [x * 2, x * 2, x, x[None], np.ones(3)])
    agree(first[0], sample(2**15) * 2 + 1)
    x[:] = 1
    assert (f(x)[0] == 2).all()
    gone = weakref.ref(x)
    del x
    gc.collect()
    assert gone() is None

    doubled(x := sample(2**15))
    before = stats(doubled).allocations
    for _ in range(3):
        doubled(x)
    assert stats(doubled).allocations == before


def test_other_arrays_nests_methods_and_threads():
    class Foreign:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    class Scaler:
        @kg.jit
        def apply(self, arrays, *more):
            return {"pair": Pair(arrays["a"] * 2, more[0] * 2), "rest": [None, "text", more[0][0, 0]]}

    x = sample(4, 3)
    results = Scaler().apply({"a": wp.array(x, dtype=wp.vec3, device="cpu")}, Foreign())
    agree([results["pair"].low, results["pair"].high], [x * 2, x * 2])
    assert results["rest"] == [None, "text", x[0, 0]] and type(results["rest"][2]) is np.float32
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    inputs = [sample(50, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        agree(list(pool.map(doubled, inputs)), [x * 2 for x in inputs])


def test_eager_sees_real_values(capsys, caplog):
    def f(x):
        while (x := x * 2).max() < 10:
            print(x)
        x[0] = np.median(x)
        x += 1
        return x

    with caplog.at_level(logging.DEBUG, "kernelgraph"):
        result = kg.jit(eager=True)(f)(np.array([1, 2, 3], np.float32))
    assert capsys.readouterr().out == "[2. 4. 6.]\n"
    assert type(result) is np.ndarray and result.tolist() == [9, 9, 13]
    assert caplog.messages.count("eager: multiply ran as nodes") == 2


def branches(x):
    if x.sum() > 0:
        return x


def changes_its_argument(x):
    x[0] += 1


def adds_to_a_constant(x):
    total = np.zeros(4); total += x  # fmt: skip  # noqa: E702


def uses_a_stale_view(x):
    y = x + 1; view = y[1:]; y += 1; return view + 1  # fmt: skip  # noqa: E702


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (branches, "a branch on an array's values.*eager=True"),
        (changes_its_argument, "cannot change its arguments"),
        (adds_to_a_constant, "into an ordinary array"),
        (uses_a_stale_view, "changed in place since"),
        (lambda x: np.fft.fft(x), "np.fft.fft cannot be traced"),
        (lambda x: np.nextafter(x, 1), "np.nextafter cannot be traced"),
        (lambda x: x.nonzero(), "ndarray.nonzero cannot be traced"),
        (lambda x: x.sum(where=x > 0), "with where= cannot be traced"),
        (lambda x: float(x[0]), r"float\(\)"),
        (lambda x: np.asarray(x), "np.asarray"),
        (lambda x: len(x[x > 0]), "depends on the data"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x.reshape(1, 1, 1, 1, 4), "4 axes at most"),
        (lambda x: x.astype(np.uint64) // 2, "uint64"),
        (lambda x: x.astype(np.uint8) + 300, "300"),
        (lambda x: x + x[1:], "do not broadcast"),
        (lambda x: x[4], "index 4 is outside"),
        (lambda x: x.sum(1), "axis 1 is out of bounds"),
    ],
)
def test_an_error_names_the_line(function, words):
    with pytest.raises(kg.Error, match=words) as caught:
        kg.jit(function)(sample(4))
    assert caught.value.line == function.__code__.co_firstlineno + (function.__name__ != "<lambda>")
    assert __file__ in str(caught.value) and "x" in caught.value.source


def test_a_later_call_fails_at_the_line_too():
    def f(x, y):
        return x + y

    jitted = check(f, [sample(3), sample(3)])
    with pytest.raises(kg.Error, match=r"do not broadcast[\s\S]*return x \+ y") as caught:
        jitted(sample(3), sample(4))
    assert caught.value.line == f.__code__.co_firstlineno + 1
    agree(jitted(sample(4), sample(4)), 2 * sample(4))


def test_what_cannot_come_in_or_go_out():
    kept = []
    kg.jit(kept.append)(sample(2))
    for call, words in [
        (lambda: kept[0] + 1, "outlived its trace"),
        (lambda: doubled({1}), "'x' is a set"),
        (lambda: doubled(np.ma.zeros(2)), "MaskedArray"),
        (lambda: doubled(np.array(["a"])), "not <U1"),
        (lambda: kg.jit(lambda x: iter([x]))(sample(2)), "cannot return a list_iterator"),
        (lambda: kg.jit(True), "takes a function"),
    ]:
        with pytest.raises(kg.Error, match=words):
            call()


def test_its_graph_is_an_ordinary_one(tmp_path):
    offsets = sample(3, seed=4)

    def f(x):
        np.cos(x)
        return {"x": wave(x) + offsets, "same": wave(x)}

    kg.jit(f).graph(sample(3)).save(tmp_path / "f.kgraph")
    graph = kg.load(tmp_path / "f.kgraph")
    assert [node["type"] for node in graph.nodes.values()] == [
        *("input", "math.sin", "math.multiply", "math.abs", "math.sqrt", "input", "math.add", "output", "output")
    ]
    wiring = Wiring(graph, installed())
    boxes = arranging.boxes(wiring)
    assert not wiring.problems and all("position" in node for node in graph.nodes.values())
    assert all(boxes[source].right < boxes[name].x for name in boxes for source in wiring.sources(name))
    runner = kg.Runner(graph)
    agree(list(runner.run().values()), list(f(sample(3)).values()))
    runner.set("x", sample(1))
    agree(list(runner.run().values()), list(f(sample(1)).values()))


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks("docs/from-python.md", "python")[:3]:  # tests/interop runs the others
        exec(block, names)
    assert names["wave"].versions == ("wave(x: float32[:], gain=2.0)",)
    agree(names["result"], np.sin(np.array([0, 0.5, 1], np.float32)) * 3)
    assert {path.name for path in tmp_path.iterdir()} == {"wave.kgraph", "wave.onnx", "swing.kgraph"}
    (tmp_path / "wave.onnx").unlink()
    run_commands("docs/from-python.md", tmp_path)
    assert (tmp_path / "wave.onnx").exists()
