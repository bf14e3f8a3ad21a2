"""Arrays whose length is known only when the program runs, as Filter's is."""

import numpy as np
import pytest

import kernelgraph as kg
from packages import build
from support import graph_of, kernel, output, typed

SAMPLES = [[1.0, -1.0, 2.0], [-1.0, -2.0, -3.0], [3.0, -1.0, -1.0], [1.0, 2.0, 3.0]]
V = np.array([10.0, 20.0, 30.0])


def positive(x):
    return kernel("i = wp.tid()\noutputs.y[i] = inputs.x[i] > 0.0", outputs={"y": "bool[]"}, links={"x": x})


def library(kind, **links):
    return {"type": kind, "links": links}


def push(mask):
    """Adds the chosen `p` to a copy of the chosen `v`, which needs their lengths to be the same."""
    ports = {"inputs": {"p": "float[]", "v": "float[]"}, "outputs": {"v": {"type": "float[]", "shape": "kernel"}}}
    links = {"p": "some_p.result", "v": "some_v.result"}
    return graph_of(
        p=typed("float[]", SAMPLES[0]),
        v=typed("float[]", V.tolist()),
        mask=positive("p.value"),
        twin=positive("p.value"),
        some_p=library("array.filter", x="p.value", mask="mask.y"),
        some_v=library("array.filter", x="v.value", mask=f"{mask}.y"),
        k=kernel("i = wp.tid()\noutputs.v[i] += inputs.p[i]", dim="p", links=links, **ports),
        sum=library("math.add", a="some_p.result", b="k.v"),
        y=output("sum.result"),
    )


@pytest.mark.parametrize(("mask", "is_packaged"), [("mask", False), ("twin", False), ("mask", True)])
def test_lengths_that_turn_out_equal(mask, is_packaged, tmp_path):
    runner = kg.load_package(build(tmp_path / "p.kgpack", push(mask))) if is_packaged else kg.Runner(push(mask), "cpu")
    for p in map(np.array, SAMPLES):
        runner.set("p", p)
        np.testing.assert_array_equal(runner.run()["y"], (2 * p + V)[p > 0])


def test_a_length_that_turns_out_to_be_one():
    ports = {"inputs": {"v": "float[]"}, "outputs": {"v": {"type": "float[]", "shape": [1]}}}
    graph = graph_of(
        p=typed("float[]", SAMPLES[0]),
        mask=positive("p.value"),
        some=library("array.filter", x="p.value", mask="mask.y"),
        k=kernel("outputs.v[0] += 0.5", dim=[1], links={"v": "some.result"}, **ports),
        y=output("k.v"),
    )
    runner = kg.Runner(graph, "cpu")
    for p, expected in zip(SAMPLES, [0.5, 0.5, 3.5, 0.5], strict=True):
        runner.set("p", p)
        assert runner.run()["y"].tolist() == [expected]


def test_a_package_does_not_guess_whether_lengths_are_equal(tmp_path):
    with pytest.raises(kg.Error, match=r"node 'k': cannot be packaged: a size.* depends on input 'p'"):
        build(tmp_path / "p.kgpack", push("twin"))


def test_a_gradient_through_a_filter_in_a_repeated_group():
    nodes = {
        "x": typed("float[]"),
        "mask": positive("x.value"),
        "some": library("array.filter", x="x.value", mask="mask.y"),
        "sum": library("array.sum", x="some.result"),
        "more": library("math.add", a="x.value", b="sum.result"),
        "next": output("more.result") | {"name": "x"},
    }
    group = {"type": "group", "repeat": 2, "nodes": nodes, "links": {"x": "p.value"}}
    graph = graph_of(p=typed("float[]", [1.0, -5.0, 2.0]), g=group, y=output("g.x"))
    # The two positive numbers have the sum s, and then 3 s, so each element gains 4 s.
    assert kg.Runner(graph, "cpu").vjp({"y": [0, 1, 0]}, ["p"])["p"].tolist() == [4, 1, 4]
