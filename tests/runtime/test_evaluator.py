"""What an edit costs, and what a failure affects."""

import copyreg

import pytest
from tblib.pickling_support import pickle_exception

import kernelgraph as kg
from kernelgraph.model.editing import attributes, edits
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from support import code, graph_of, kernel


def adder(constant, source=None):
    node = kernel(f"outputs.y[0] = inputs.x[0] + inputs.a + {constant}", inputs={"x": "float[]", "a": "float"})
    return node | ({"links": {"x": source}} if source else {"values": {"x": [0.0]}})


@pytest.fixture
def graph():
    return graph_of(a=adder(1.0), b=adder(2.0, "a.y"), c=adder(3.0, "b.y"), side=adder(4.0, "a.y"))


@pytest.fixture
def evaluator(graph):
    evaluator = Evaluator(graph, Options(), budget=2**28)
    assert cost(evaluator, graph) == (4, 4)
    return evaluator


def cost(evaluator, graph):
    """Compiles and launches."""
    compiles, launches = evaluator.stats.compiles, evaluator.stats.launches
    evaluator.update(graph)
    evaluator.evaluate(graph.nodes)
    return evaluator.stats.compiles - compiles, evaluator.stats.launches - launches


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda g: edits.set_value(g, "b", "a", 5.0), (0, 2)),
        (lambda g: edits.set_keys(g, "b", code=adder(9.0)["code"]), (1, 2)),
        (lambda g: edits.set_keys(g, "b", code="# Only a comment.\n" + g.nodes["b"]["code"]), (0, 2)),
        (lambda g: attributes.add_attribute(g, "b", "inputs", "n", "int"), (1, 2)),
        (lambda g: attributes.change_attribute(g, "b", "inputs", "a", soft_max=3, doc="A"), (0, 0)),
        (lambda g: attributes.move_attribute(g, "b", "inputs", "a", -1), (0, 0)),
        (lambda g: edits.move_nodes(g, {"a": (5, 5)}), (0, 0)),
        (lambda g: edits.rename_node(g, "a", "first"), (0, 0)),
        (lambda g: edits.set_settings(g, code="UNUSED = 1"), (0, 4)),
    ],
)
def test_an_edit_costs_only_what_it_changes_and_its_undo_nothing(evaluator, graph, edit, expected):
    assert cost(evaluator, edit(graph)) == expected
    assert cost(evaluator, graph) == (0, 0)
    assert evaluator.results["c"].values["y"].array == 6


@pytest.mark.parametrize("body", ["outputs.y[0] = oops", "outputs.y[0] = 1.0\noutputs.y[1] = 1.0"])
def test_a_failure_passes_nothing_on_and_spares_other_branches(evaluator, graph, body):
    broken = edits.set_value(edits.set_keys(graph, "b", code=code(body)), "side", "a", 10.0)
    cost(evaluator, broken)
    results = evaluator.results
    assert (results["b"].error.node, results["b"].values) == ("b", {})
    assert (results["c"].waits_for, results["c"].values) == ("b", {})
    assert results["side"].values["y"].array == 15
    assert cost(evaluator, edits.rename_node(broken, "b", "renamed")) == (0, 0)
    assert evaluator.results["renamed"].error.node == "renamed"


def test_a_simulation_waits_for_a_broken_kernel_and_survives_a_rename():
    state = {"type": "feedback", "links": {"initial": "seed.y", "next": "k.y"}}
    graph = graph_of(seed=adder(0.0), state=state, k=adder(1.0, "state.value"))
    evaluator = Evaluator(graph, Options(), budget=2**28)
    for _ in range(20):
        cost(evaluator, graph)
        assert evaluator.advance()
    assert len(evaluator.cache) == 2  # earlier frames are not hoarded
    for name in ("k", "seed"):
        cost(evaluator, edits.set_keys(graph, name, code="oops"))
        assert not evaluator.advance()
    cost(evaluator, edits.rename_node(graph, "state", "memory"))
    assert (evaluator.frame, evaluator.results["k"].values["y"].array) == (20, 21)


def test_earlier_results_stay_within_the_budget():
    graph = graph_of(k=kernel("pass", inputs={"a": "float"}, dim=[2**20]))
    evaluator = Evaluator(graph, Options(), budget=10 * 2**20)
    for a in range(6):
        cost(evaluator, edits.set_value(graph, "k", "a", a))
    assert [cost(evaluator, edits.set_value(graph, "k", "a", a))[1] for a in (4, 3, 2)] == [0, 0, 1]


def test_results_that_are_kept_for_an_undo_cost_later_evaluations_nothing(evaluator, graph, monkeypatch):
    for a in range(50):
        cost(evaluator, edits.set_value(graph, "c", "a", a))
    weighed = []
    monkeypatch.setattr(Result, "nbytes", property(lambda result: weighed.append(result) or 0))
    assert [cost(evaluator, graph) for _ in range(5)] == [(0, 0)] * 5
    assert len(weighed) == 1  # the last edit's, as it goes out of use


def test_an_undo_on_the_same_frame_runs_nothing_and_the_next_frame_drops_what_was_kept():
    graph = graph_of(clock={"type": "time"}, k=adder(1.0) | {"links": {"a": "clock.time"}})
    evaluator = Evaluator(graph, Options(), budget=2**28)
    cost(evaluator, graph)
    held, edited = len(evaluator.cache), edits.set_value(graph, "k", "x", [5.0])
    assert [cost(evaluator, each)[1] for each in (edited, graph)] == [1, 0]
    assert evaluator.advance() and cost(evaluator, graph) == (0, 1) and len(evaluator.cache) == held


def test_an_edit_from_an_integer_to_the_equal_float_takes_effect():
    graph = graph_of(k={"type": "math.multiply", "values": {"a": 100_000, "b": 100_000}})
    evaluator = Evaluator(graph, Options())
    cost(evaluator, graph_of(k={"type": "math.multiply", "values": {"a": 100_000.0, "b": 100_000}}))
    assert evaluator.results["k"].values["result"].array == 1e10


def test_a_failed_run_keeps_the_results_that_it_did_not_reach():
    first = kernel("assert inputs.x[0] > 0.0", values={"x": [1.0]})
    runner = kg.Runner(graph_of(first=first, second=adder(1.0)), optimize=False)
    runner.run()
    runner.set("first.x", [0.0])
    with pytest.raises(kg.Error):
        runner.run()
    runner.set("first.x", [2.0])
    runner.run()
    assert runner.stats.launches == 4


def test_naming_a_cached_error_leaves_it_alone_however_exceptions_are_pickled(monkeypatch):
    monkeypatch.setitem(copyreg.dispatch_table, kg.Error, pickle_exception)  # as Dask has it
    error = kg.Error("wrong", line=2)
    assert (str(error.at("n", "f")), str(error)) == ("f: node 'n', line 2: wrong", "line 2: wrong")
