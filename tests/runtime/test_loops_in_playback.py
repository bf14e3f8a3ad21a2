"""Repeated groups as the editor and `Runner` play them."""

import kernelgraph as kg
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from support import graph_of, kernel, output, typed


def each(expression, x, **keys):
    return kernel(f"i = wp.tid()\noutputs.y[i] = {expression}", links={"x": x}, **keys)


def counting(**keys):
    """Doubles `x`, adds 1 on each repeat, and doubles that. `done` is true from 4 on."""
    nodes = {
        "x": typed("float[]"),
        "n": typed("int"),
        "add": each("inputs.x[i] + 1.0", "x.value"),
        "test": each("inputs.x[i] >= 4.0", "add.y", outputs={"y": "bool[]"}),
        "next": output("add.y") | {"name": "x"},
        "done": output("test.y"),
    }
    return graph_of(
        x=typed("float[]", [1.0]),
        n=typed("int", 5),
        first=each("2.0 * inputs.x[i]", "x.value"),
        g={"type": "group", "nodes": nodes, "repeat": "n", "links": {"x": "first.y", "n": "n.value"}} | keys,
        last=each("2.0 * inputs.x[i]", "g.x"),
        y=output("last.y"),
    )


def test_another_count_of_repeats_compiles_nothing():
    runner = kg.Runner(counting(), "cpu")
    runner.run()
    compiles = runner.stats.compiles
    for count in (2, 1, 0, 9):
        runner.set("n", count)
        assert (runner.run()["y"].tolist(), runner.stats.compiles) == ([2 * (2 + count)], compiles)


def test_the_note_counts_the_repeats_of_each_run():
    evaluator = Evaluator(counting(until="done"), Options("cpu"))
    for x, note, last in [(1, "2 repeats", 4), (-10, "5 repeats", -15), (9, "1 repeat", 19)]:
        evaluator.set("x", [x])
        evaluator.evaluate(evaluator.plan.steps, keep=["g.add"])
        assert (evaluator.results["g"].note, evaluator.results["g.add"].values["y"].array.tolist()) == (note, [last])
