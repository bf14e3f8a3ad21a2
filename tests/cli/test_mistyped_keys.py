"""The commands refuse what would be dropped."""

import pytest

import kernelgraph as kg
from shell import Shell
from support import DOUBLE, graph_of, kernel, output, typed


def test_a_key_is_refused_even_on_a_node_that_nothing_needs(tmp_path):
    graph = graph_of(x=typed("float", 1.0), y=output("x.value"), n={"type": "note", "txet": "Hello"})
    with pytest.raises(kg.Error, match="did you mean 'text'"):
        kg.Runner(graph)
    assert "g.kgraph: node 'n': 'txet' is not a key" in Shell(tmp_path)("run g.kgraph", graph, status=2)


def test_check_finds_iterations_that_carry_nothing(tmp_path):
    node = kernel(DOUBLE, inputs={"x": "float[]", "n": "int"}, iterations="n", values={"n": 3})
    assert 'carry = { x = "y" }' in Shell(tmp_path)("check g.kgraph", graph_of(k=node), status=2)
