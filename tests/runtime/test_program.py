"""The program: its loops against the interpreter, what its passes do to them, and its verifier.

For a long run on other generated graphs: KERNELGRAPH_TEST_SEEDS=100:400 pytest tests/runtime/test_program.py
"""

import os
from dataclasses import replace

import numpy as np
import pytest

import kernelgraph as kg
from generators.control import control_flow
from kernelgraph.compiler.graph.ir import Loop
from kernelgraph.compiler.graph.passes import memory
from kernelgraph.compiler.graph.passes.fuse import Fuser
from kernelgraph.compiler.graph.printer import listing
from kernelgraph.compiler.graph.verify import MalformedError, verify
from kernelgraph.runtime import executor
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients import passes
from kernelgraph.runtime.options import Options
from kernelgraph.runtime.tracing.whole import trace_graph
from packages import build
from support import graph_of, kernel, output, random, typed

LONG_RUN = os.environ.get("KERNELGRAPH_TEST_SEEDS")
LARGE = 2**20 + 3  # floats


@pytest.mark.parametrize("seed", range(*map(int, LONG_RUN.split(":"))) if LONG_RUN else range(24))
@pytest.mark.sampled(every=3)
def test_generated_control_flow(seed, tmp_path, monkeypatch):
    """Playback and packages give the interpreter's bits, and gradients agree with its finite differences."""
    graph, rng = control_flow(seed), np.random.default_rng(seed)
    print(graph.dumps())
    if seed % 2:
        monkeypatch.setattr(memory, "LARGE", 0)
        monkeypatch.setattr(passes, "_SHORTEST_STRETCH", 0)
        monkeypatch.setattr(executor, "_SHORTEST_STRETCH", 0)
    interpreter, runner, frames = Evaluator(graph, Options("cpu")), kg.Runner(graph, "cpu"), 1 + seed % 4

    def interpreted(values):
        interpreter.reset()
        for name, value in values.items():
            interpreter.set(name, value)
        for _ in range(frames):
            interpreter.evaluate(interpreter.plan.needed, strict=True)
            interpreter.advance()
        return interpreter.last_outputs()

    def draw():
        return {"a": rng.uniform(-1, 1, 4), "b": rng.uniform(-1, 1, 4), "k": rng.uniform(0.2, 0.9)}

    package = kg.load_package(build(tmp_path / "p.kgpack", graph, values := draw()))
    for name in ("a", "k", "b"):
        values[name], seeds, direction = draw()[name], {"y": draw()["a"], "z": draw()["a"]}, draw()
        for subject in (runner, package):
            for key in values if name == "a" else [name]:
                subject.set(key, values[key])
            np.testing.assert_equal(subject.run(frames), interpreted(values))
        wrt = ["a", "k"] if seed % 3 else list(values)
        gradients = runner.vjp(seeds, wrt, frames)
        up, down = (interpreted(values | {n: values[n] + h * direction[n] for n in wrt}) for h in (1e-6, -1e-6))
        slope = sum(seeds[n] @ (up[n] - down[n]) for n in seeds) / 2e-6
        assert sum(np.sum(gradients[n] * direction[n]) for n in wrt) == pytest.approx(slope, rel=1e-5, abs=1e-7)


def each(expression, **links):
    return kernel(f"i = wp.tid()\noutputs.y[i] = {expression}", inputs=dict.fromkeys(links, "float[]"), links=links)


def relaxation(repeat=10):
    """Each repeat makes x into (x + 2 w) / 2, in three kernels, of which the first does not change."""
    nodes = {
        "x": typed("float[]"),
        "w": typed("float[]"),
        "twice": each("2.0 * inputs.w[i]", w="w.value"),
        "sum": each("inputs.x[i] + inputs.t[i]", x="x.value", t="twice.y"),
        "half": each("0.5 * inputs.s[i]", s="sum.y"),
        "new": output("half.y") | {"name": "x"},
    }
    group = {"type": "group", "nodes": nodes, "repeat": repeat, "links": {"x": "x.value", "w": "w.value"}}
    return graph_of(x=typed("float[]"), w=typed("float[]"), g=group, out=output("g.x"))


def relaxed(x, w, repeat=10):
    for _ in range(repeat):
        x = np.float32(0.5) * (x + 2 * w)
    return x


@pytest.mark.parametrize(("size", "allocations"), [(30_000, 3), (LARGE, 2)])
def test_a_loop_hoists_fuses_and_swaps_or_updates_in_place(size, allocations):
    """Besides the hoisted array, a small loop has two that change places, and a large one has one."""
    runner, x, w = kg.Runner(relaxation(), "cpu"), random(size), random(size)[::-1]
    runner.set("x", x)
    runner.set("w", w)
    np.testing.assert_array_equal(runner.run(copy=False)["out"], relaxed(x, w))
    assert (runner.stats.launches, runner.stats.allocations) == (1 + 10, allocations)


def traced(graph):
    evaluator = Evaluator(graph, Options("cpu"))
    for name in "xw":
        evaluator.set(name, random(4))
    return trace_graph(evaluator, ()).program


def test_a_program_is_printed():
    assert listing(Fuser().run(traced(relaxation(1000)))) == [
        "program(%0: float[4], %1: float[4]):",
        "    %2: float[4] = launch 'g.twice'(%0)",
        "    loop 'g' %4 in range(0, 1000), %3 = %1:",
        "        %5: float = constant 'g.half'()",
        "        %6: float[4] = launch 'g.sum + g.half'(%2, %3, %5)",
        "        carry %6",
        "    frames '' %7 in range(0, 2147483647):",
        "    return",
    ]


def test_the_verifier_finds_each_kind_of_fault():
    verify(program := traced(relaxation()))
    first, loop, frames = program.ops
    assert isinstance(loop, Loop)
    (carry,) = loop.carried
    for ops, words in [
        ((loop, first, frames), "loop of node 'g' reads a variable before it is defined"),
        ((first, first, loop, frames), "call of node 'g.twice' defines a variable again"),
        ((first, replace(loop, ops=loop.ops[::-1]), frames), "call of node 'g.half' reads a variable before"),
        ((first, replace(loop, carried=(carry._replace(following=loop.index),)), frames), "different forms"),
    ]:
        with pytest.raises(MalformedError, match=words):
            verify(replace(program, ops=ops))
