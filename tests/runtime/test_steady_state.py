"""A loop whose launches are replayed gives the bits of one whose nodes are evaluated in turn."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.runtime.launching.steady_state import SteadyState
from shell import Shell
from support import graph_of, kernel, output, random, typed

ONE = {"type": "float[]", "shape": [1]}
STEP = """i = wp.tid()
x = 0.5 * inputs.x[i - 1] + 0.25 * inputs.old[i] + 0.25 / (1.0 + inputs.total)
outputs.x[i] = x
wp.atomic_add(outputs.total, 0, x * 1e-6)"""
SHIFT = "i = wp.tid()\noutputs.y[i] = 0.5 * inputs.x[i - 1] + float(inputs.k)"
COUNT = """outputs.count[0] = inputs.count[0] + 1
outputs.done[0] = outputs.count[0] == inputs.last
assert outputs.count[0] != inputs.fails"""


def waves(ends):
    """It carries two time levels, whose memory goes round in three repeats, and a sum that it takes as one number."""
    carried = {"x": "step.x", "old": "x.value", "total": "step.total", "count": "counter.count"}
    nodes = {
        **{name: typed("float[]") for name in ("x", "old", "total")},
        "count": typed("int[]"),
        **{name: typed("int") for name in ("n", "last", "fails")},
        "step": kernel(
            STEP,
            inputs={"x": "float[]", "old": "float[]", "total": "float"},
            outputs={"x": "float[]", "total": ONE},
            links={name: f"{name}.value" for name in ("x", "old", "total")},
        ),
        "counter": kernel(
            COUNT,
            inputs={"count": "int[]", "last": "int", "fails": "int"},
            outputs={"count": "int[]", "done": "bool[]"},
            links={name: f"{name}.value" for name in ("count", "last", "fails")},
        ),
        **{f"next_{name}": output(source) | {"name": name} for name, source in carried.items()},
        "done": output("counter.done"),
    }
    values = {"total": [0.0], "count": [0], "fails": -1, "last": -1}
    group = {"type": "group", "repeat": "n", "nodes": nodes, "values": values} | ({"until": "done"} if ends else {})
    return graph_of(g=group, **{name: output(f"g.{name}") for name in carried})


def expected(x, count):
    old, total = x, 0.0
    for _ in range(count):
        x, old = 0.5 * np.roll(x, 1) + 0.25 * old + 0.25 / (1 + total), x
        total = 1e-6 * x.sum(dtype=float)
    return x, old, total


@pytest.fixture
def replayed(monkeypatch):
    counts, replay = [], SteadyState.replay
    monkeypatch.setattr(SteadyState, "replay", lambda *given: (counts.append(replay(*given)), counts[-1])[1])
    return counts


@pytest.mark.parametrize("size", [100, 1_100_000])
@pytest.mark.parametrize("ends", [False, True])
def test_every_count_of_repeats_gives_the_right_state(size, ends, replayed):
    runner, x = kg.Runner(waves(ends), device="cpu", threads=2), random(size)
    for count in range(14, 18):
        for name, value in {"x": x, "old": x, "n": 100 if ends else count, "last": count}.items():
            runner.set(f"g.{name}", value)
        before, results = runner.stats.launches, runner.run()
        for name, right in zip(("x", "old", "total"), expected(x, count), strict=True):
            np.testing.assert_allclose(results[name], right, rtol=1e-5)
        assert results["count"] == count and runner.stats.launches - before == 2 * count
    assert sum(replayed) >= 4 * 6


def test_a_fault_in_a_replay_is_reported_at_its_line(replayed):
    runner = kg.Runner(waves(False), device="cpu")
    for name, value in {"x": random(9), "old": random(9), "n": 30, "fails": 20}.items():
        runner.set(f"g.{name}", value)
    with pytest.raises(kg.Error) as caught:
        runner.run()
    assert (caught.value.node, caught.value.line) == ("g.counter", 5)
    runner.set("g.fails", -1)
    assert runner.run()["count"] == 30 and sum(replayed)


def counting(body):
    """Two kernels that take the repeat's index."""
    inputs, links = {"x": "float[]", "k": "int"}, {"k": "loop.index"}
    nodes = {
        "x": typed("float[]"),
        "loop": {"type": "loop"},
        "first": kernel(body, inputs=inputs, links=links | {"x": "x.value"}),
        "second": kernel(SHIFT, inputs=inputs, links=links | {"x": "first.y"}),
        "next": output("second.y") | {"name": "x"},
    }
    return graph_of(g={"type": "group", "repeat": 25, "nodes": nodes, "values": {"x": [1, 2, 3]}}, y=output("g.x"))


def test_each_replayed_repeat_has_its_own_index(replayed):
    x = np.float32([1, 2, 3])
    for k in range(25):
        x = np.roll(np.roll(x, 1) * 0.5 + k, 1) * 0.5 + k
    np.testing.assert_array_equal(kg.Runner(counting(SHIFT), device="cpu").run()["y"], x)
    assert sum(replayed) > 12


def test_a_crash_among_launches_that_have_waited_names_its_node(tmp_path):
    graph = counting("i = wp.tid()\noutputs.y[i] = inputs.x[i + 2000000000 * int(inputs.k == 20)]")
    assert "g.first" in Shell(tmp_path)("run g.kgraph --unchecked --device cpu", graph, status=1)
