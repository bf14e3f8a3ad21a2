"""The lengths that a traced graph relies on are still checked once its group has gone."""

import pytest

import kernelgraph as kg
from kernelgraph.model.editing import grouping
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import graph_of, output, typed


def test_an_input_keeps_its_shape():
    nodes = {"x": typed("float[]") | {"shape": [2]}, "y": output("x.value")}
    group = {"type": "group", "nodes": nodes, "links": {"x": "given.value"}}
    graph = graph_of(given=typed("float[]", [1.0, 2.0]), g=group, result=output("g.y"))
    runner = kg.Runner(grouping.ungroup(Wiring(graph, installed()), "g"))
    assert runner.run()["result"].tolist() == [1, 2]
    runner.set("given", [1.0, 2.0, 3.0])
    with pytest.raises(kg.Error, match=r"only for shape \[2\]"):
        runner.run()
