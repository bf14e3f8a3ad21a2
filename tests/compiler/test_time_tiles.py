"""Iterations that go through the cache together give the bits of iterations that run in turn."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.runtime.launching import launches, time_tiles
from support import graph_of, kernel, output, random

HEAD = "i, j = wp.tid()\nu = inputs.u\nh = u.shape[0]\n"
NEAR = {
    "clamped": "outputs.u[i, j] = 0.5 * u[wp.max(i - 1, 0), j] + 0.25 * u[wp.min(i + 3, h - 1), j - 1]",
    "periodic": "outputs.u[i, j] = 0.5 * u[(i - 2 + h) % h, j] + 0.25 * u[(i + 1) % h, j] + u[i - 1, j] * 0.125",
    "a fixed border": "if i > 0 and i < h - 1:\n    outputs.u[i, j] = 0.5 * (u[i - 1, j] + u[i + 1, j])",
}
FAR = {
    "a fixed row": "outputs.u[i, j] = 0.5 * u[0, j] + 0.5 * u[i, j]",
    "mirrored": "outputs.u[i, j] = 0.5 * u[h - 1 - i, j] + 0.25 * u[i, j]",
    "clamped after a lap": "outputs.u[i, j] = 0.5 * u[wp.min(i + h, h - 1), j] + 0.25 * u[i, j]",
    "another period": "outputs.u[i, j] = 0.5 * u[(i + 1) % u.shape[1], j] + 0.25 * u[i, j]",
}


@pytest.fixture
def passes(monkeypatch):
    """The tilings that have run, of arrays as small as the tests'."""
    ran = []
    monkeypatch.setattr(time_tiles, "_CACHE", 2**12)
    monkeypatch.setattr(time_tiles, "_SHORTEST_BLOCK", 1)
    monkeypatch.setattr(launches, "run_tiles", lambda *given: (ran.append(given[0]), time_tiles.run_tiles(*given)))
    return ran


def runner_of(body, **options):
    node = kernel(HEAD + body, inputs={"u": "float[,]", "n": "int"}, outputs={"u": "float[,]"}, iterations="n")
    return kg.Runner(graph_of(k=node, u=output("k.u")), "cpu", **options)


@pytest.mark.parametrize("name", NEAR | FAR)
def test_the_results_are_those_of_one_iteration_at_a_time(name, passes):
    body = (NEAR | FAR)[name]
    plain, *tiled = runner_of(body, optimize=False), *(runner_of(body, threads=threads) for threads in (1, 3))
    for rows, count in [(301, 2), (302, 7), (400, 30)]:
        for runner in (plain, *tiled):
            runner.set("k.u", random(rows, 40))
            runner.set("k.n", count)
        for runner in tiled:
            np.testing.assert_array_equal(runner.run()["u"], plain.run()["u"])
    assert len(passes) == 6 * (name in NEAR)


def test_a_fault_is_reported_at_its_line(passes):
    (runner := runner_of("outputs.u[i, j] = u[i + 1, j]")).set("k.u", random(300, 40))
    runner.set("k.n", 9)
    with pytest.raises(kg.Error, match="index 300 on axis 0 is outside") as caught:
        runner.run()
    assert caught.value.line == 6 and passes
