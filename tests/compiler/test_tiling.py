"""Launches that go through the cache together give the bits of launches that run in turn."""

import random as choosing

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.runtime import executor
from kernelgraph.runtime.gradients import replay
from kernelgraph.runtime.launching import stream, tiling
from sampling import seeds
from support import graph_of, kernel, output, random, typed

HEAD = "i, j = wp.tid()\nu = inputs.u\nh = u.shape[0]\n"
NEAR = {
    "clamped": "outputs.u[i, j] = 0.5 * u[wp.max(i - 1, 0), j] + 0.25 * u[wp.min(i + 3, h - 1), j - 1]",
    "periodic": "outputs.u[i, j] = 0.5 * u[(i - 2 + h) % h, j] + 0.25 * u[(i + 1) % h, j] + u[i - 1, j] * 0.125",
    "a fixed border": "if i > 0 and i < h - 1:\n    outputs.u[i, j] = 0.5 * (u[i - 1, j] + u[i + 1, j])",
    "its own element": "outputs.u[i, j] = 0.25 + 0.5 * u[i, j] * u[i, j]",
}
FAR = {
    "a fixed row": "outputs.u[i, j] = 0.5 * u[0, j] + 0.5 * u[i, j]",
    "mirrored": "outputs.u[i, j] = 0.5 * u[h - 1 - i, j] + 0.25 * u[i, j]",
    "clamped after a lap": "outputs.u[i, j] = 0.5 * u[wp.min(i + h, h - 1), j] + 0.25 * u[i, j]",
    "another period": "outputs.u[i, j] = 0.5 * u[(i + 1) % u.shape[1], j] + 0.25 * u[i, j]",
    "transposed": "outputs.u[i, j] = 0.5 * u[j % h, i % u.shape[1]] + 0.25 * u[i, j]",
}
GRIDS = {"u": "float[,]", "v": "float[,]"}
# Each takes two grids. The second is read near the thread's row, anywhere, or to be summed.
MIXED = [
    "outputs.u[i, j] = 0.5 * u[i, j] + 0.25 * (inputs.v[(i + 2) % h, j] + inputs.v[i - 1, j])",
    "outputs.u[i, j] = 0.5 * u[wp.min(i + 1, h - 1), j] - 0.25 * inputs.v[i, j]",
    "if i > 1 and j > 0:\n    outputs.u[i, j] = 0.5 * u[i, j] * inputs.v[i - 2, j - 1]",
    "outputs.u[i, j] = 0.5 * u[i - 1, j] + 0.25 * inputs.v[(7 * i) % h, j]",
    "outputs.u[i, j] = 0.5 * u[i - 1, j]\nwp.atomic_add(outputs.total, 0, inputs.v[i - 3, j])",
]


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    monkeypatch.setattr(tiling, "CACHE", 2**12)
    monkeypatch.setattr(tiling, "_SHORTEST_BLOCK", 700)
    monkeypatch.setattr(stream, "_SHORTEST_SHARE", 1e-12)


def tiles(runner):
    return runner._evaluator.kernels.launcher.stream.tiles


def runner_of(body, **options):
    node = kernel(HEAD + body, inputs={"u": "float[,]", "n": "int"}, outputs={"u": "float[,]"}, iterations="n")
    return kg.Runner(graph_of(k=node, u=output("k.u")), "cpu", **options)


@pytest.mark.parametrize("name", NEAR | FAR)
def test_the_results_are_those_of_one_iteration_at_a_time(name):
    body = (NEAR | FAR)[name]
    plain, *tiled = runner_of(body, optimize=False), *(runner_of(body, threads=threads) for threads in (1, 3))
    for rows, count in [(301, 2), (302, 7), (450, 30)]:
        for runner in (plain, *tiled):
            runner.set("k.u", random(rows, 40))
            runner.set("k.n", count)
        for runner in tiled:
            np.testing.assert_array_equal(runner.run()["u"], plain.run()["u"])
    assert [tiles(runner) > 0 for runner in tiled] == [name in NEAR] * 2


def mixed_loop(rng):
    """A group whose kernels each read two earlier grids."""
    nodes, grids, totals = {name: typed(kind) for name, kind in GRIDS.items()}, ["u.value", "v.value"], ["total.value"]
    for k in range(rng.randint(2, 5)):
        body = rng.choice(MIXED[:3] * 2 + MIXED)
        outputs = {"u": "float[,]"} | ({"total": {"type": "float[]", "shape": [1]}} if "total" in body else {})
        links = {"u": grids[-1], "v": rng.choice(grids) if k else "u.value"}
        nodes[f"k{k}"] = kernel(HEAD + body, inputs=GRIDS, outputs=outputs, links=links)
        grids, totals = [*grids, f"k{k}.u"], totals + [f"k{k}.total"] * ("total" in body)
    following = {"u": grids[-1], "v": rng.choice(grids[:-1]), "total": totals[-1]}
    nodes |= {f"next_{name}": output(source) | {"name": name} for name, source in following.items()}
    nodes |= {"n": typed("int"), "total": typed("float[]")}
    group = {"type": "group", "repeat": "n", "nodes": nodes, "values": {"total": [0.0]}}
    return graph_of(g=group, **{name: output(f"g.{name}") for name in following})


@pytest.mark.parametrize("seed", seeds(6))
def test_several_kernels_and_their_gradients_have_the_bits_of_untiled_ones(seed, monkeypatch):
    graph, shape = mixed_loop(rng := choosing.Random(seed)), (rng.randint(420, 700), rng.randint(40, 70))
    values, found = {"u": random(*shape), "v": random(*shape)[::-1], "n": rng.randint(3, 20)}, []
    for threads, cache in [(2, 2**40), (1, 2**12), (2, 2**14), (3, 2**13)]:
        monkeypatch.setattr(tiling, "CACHE", cache)
        monkeypatch.setattr(replay, "_MOST_TRIES", 4 * bool(found))
        monkeypatch.setattr(executor, "_SHORTEST_STRETCH", 2**26 if threads < 3 else 1)  # it then runs stretches again
        runner = kg.Runner(graph, "cpu", threads=threads)
        for name, value in values.items():
            runner.set(f"g.{name}", value)
        found.append([runner.run(), runner.vjp({"u": values["v"], "v": values["u"]}, ["g.u", "g.v"])])
        np.testing.assert_equal(found[-1], found[0])
        assert cache < 2**40 or not tiles(runner)


def test_a_backward_pass_is_replayed_and_tiled(monkeypatch):
    replays, own = [], replay.AdjointReplay.replay
    monkeypatch.setattr(replay.AdjointReplay, "replay", lambda *given: (replays.append(own(*given)), replays[-1])[1])
    (runner := runner_of(NEAR["a fixed border"], threads=2)).set("k.u", random(300, 40))
    runner.set("k.n", 6)
    runner.run()
    before, gradient, expected = tiles(runner), runner.vjp({"u": random(300, 40)}, ["k.u"])["k.u"], random(300, 40)
    for _ in range(6):
        inner, expected[1:-1] = 0.5 * expected[1:-1], 0
        expected[:-2] += inner
        expected[2:] += inner
    np.testing.assert_allclose(gradient, expected, rtol=1e-5)
    assert tiles(runner) >= before + 2 and sum(replays) == 4


def test_a_fault_is_reported_at_its_line():
    (runner := runner_of("outputs.u[i, j] = u[i + inputs.n // 9, j] + u[i - 1, j]")).set("k.u", random(300, 40))
    runner.set("k.n", 9)
    with pytest.raises(kg.Error, match="index 300 on axis 0 is outside") as caught:
        runner.run()
    assert caught.value.line == 6


def test_a_fault_in_a_later_stage_of_a_tile_is_reported_at_its_line():
    (runner := runner_of("outputs.u[i, j] = u[i - 1, j] + 1.0\nassert u[i, j] < 4.5")).set("k.u", np.zeros((300, 40)))
    runner.set("k.n", 7)
    with pytest.raises(kg.Error) as caught:
        runner.run()
    assert caught.value.line == 7 and tiles(runner)
    runner.set("k.n", 5)
    assert (runner.run()["u"] == 5).all()
