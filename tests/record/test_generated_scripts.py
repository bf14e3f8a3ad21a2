"""Generated scripts of launches, swaps, copies, fills and loops, recorded and then run on beside their graphs."""

import os
import random

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
from kernelgraph.frontends.record import recording
from kernelgraph.runtime.devices import start_warp

SEEDS = range(*map(int, os.environ.get("KERNELGRAPH_TEST_SEEDS", "0:6").split(":")))
NAMES = "abcd"


@wp.kernel
def mix(x: wp.array[int], y: wp.array[int], k: int):
    i = wp.tid()
    y[i] = (3 * y[i] + x[(i + 1) % 5] + k) % 1009


@wp.kernel
def replace(x: wp.array[int], y: wp.array[int], k: int):
    i = wp.tid()
    y[i] = (7 * x[4 - i] + k) % 1009


def statements(draw, depth):
    for _ in range(draw.randint(1, 4)):
        a, b = draw.sample(NAMES, 2)
        number = draw.choice(["1", "2", "frame", f"3 * frame + i{depth}", f"i{depth} * i{depth}"])
        launch = f"wp.launch({draw.choice(['mix', 'replace'])}, 5, [{a}, {b}, {number}])"
        others = [f"{a}, {b} = {b}, {a}", f"wp.copy({a}, {b})", f"{a}.fill_(4)", f"{a} = wp.zeros(5, dtype=int)"]
        if depth < 2 and draw.random() < 0.35:
            yield f"for i{depth + 1} in range({draw.randint(2, 4)}):"
            yield from (f"    {line}" for line in statements(draw, depth + 1))
        else:
            yield from [launch, *draw.sample(others, draw.randint(0, 1))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled(every=3)
def test_the_graph_runs_on_as_the_script_does(seed, monkeypatch, caplog):
    start_warp()
    monkeypatch.setattr(recording, "check", lambda *_: [])  # which would compile fused kernels for each seed
    draw, random_array = random.Random(seed), np.random.default_rng(seed).integers
    text = "\n".join(statements(draw, 0))
    code, names = compile(text, "<script>", "exec"), globals() | {"i0": 0}
    with wp.ScopedDevice("cpu"):
        with kg.record() as made:
            names |= {name: wp.array(random_array(9, size=5) * draw.randint(0, 1), dtype=int) for name in NAMES}
            for names["frame"] in range(5):
                exec(code, names)
                made.frame(**{name: names[name] for name in NAMES})
        graph = made.graph
        frames = 5 if caplog.messages else 9  # a number that is only held would now differ
        for names["frame"] in range(5, frames):
            exec(code, names)
    outputs = kg.Runner(graph, "cpu", optimize=False).run(frames)
    assert {name: outputs[name].tolist() for name in NAMES} == {n: names[n].numpy().tolist() for n in NAMES}, text
