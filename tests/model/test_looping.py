"""Wrapping kernels in a simulation loop, and the ports that grouping makes."""

import pytest

import kernelgraph as kg
from kernelgraph.model.editing import edits, grouping, looping
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import graph_of, output, typed


def wired(graph):
    return Wiring(graph, installed())


def step(body, inputs, outputs, **links):
    """A Python node, which needs no compiling."""
    code = f"def compute(inputs, outputs):\n    {body}\n"
    ports = {"inputs": dict.fromkeys(inputs.split(), "float"), "outputs": dict.fromkeys(outputs.split(), "float")}
    return {"type": "python", "code": code, "links": links} | ports


def wrapped(graph, names, substeps):
    graph = looping.wrap(wired(graph), names.split(), "g")
    return kg.loads(edits.set_value(graph, "g", "substeps", substeps).dumps())


@pytest.mark.parametrize("substeps", [1, 4])
def test_every_matching_name_is_carried_and_time_is_divided(substeps):
    pull = "outputs.v = inputs.v - inputs.dt * (inputs.x + inputs.rest)"
    move = "outputs.x = inputs.x + inputs.dt * inputs.v"
    graph = graph_of(
        {"fps": 10},
        start=typed("float", 1.0),
        clock={"type": "time"},
        v=step(pull, "x v rest dt", "v", x="start.value", rest="start.value", dt="clock.dt") | {"values": {"v": 0.5}},
        move=step(move, "x v dt", "x", x="start.value", v="v.v", dt="clock.dt"),
        y=output("move.x"),
    )
    x, v, dt = 1.0, 0.5, 0.1 / substeps
    for _ in range(5 * substeps):
        v -= dt * (x + 1.0)
        x += dt * v
    graph = wrapped(graph, "v move clock y", substeps)
    assert kg.Runner(graph).run(frames=5)["y"] == pytest.approx(x, rel=1e-5)
    assert [node.type for node in graph.nodes.values()].count("feedback") == 2 and "clock" not in graph.nodes


def test_feedback_that_is_there_is_used_whatever_the_names():
    def feedback(link):
        return {"type": "feedback", "links": {"initial": "one.value", "next": link}}

    graph = graph_of(
        one=typed("float", 1.0),
        now=feedback("add.sum"),
        before=feedback("now.value"),
        dot={"type": "reroute", "links": {"value": "now.value"}},
        add=step("outputs.sum = inputs.a + inputs.b", "a b", "sum", a="dot.value", b="before.value"),
        y=output("add.sum"),
    )
    assert kg.Runner(graph).run(frames=6)["y"] == 21
    looped = wrapped(graph, "add now", 3)
    assert kg.Runner(looped).run(frames=2)["y"] == 21 and looped.nodes.keys() == graph.nodes.keys() - {"add"} | {"g"}


def test_a_selection_with_nothing_to_carry_is_refused():
    graph = graph_of(x=typed("float"), k=step("pass", "a", "b", a="x.value"))
    for names in ("k", "x"):
        with pytest.raises(kg.Error, match="nothing to carry"):
            wrapped(graph, names, 1)


def test_a_groups_inputs_keep_their_types_ranges_and_values():
    ports = {"gain": "float", "tint": "color3", "count": {"type": "int", "min": 1, "max": 9, "doc": "How many."}}
    links = {"gain": "gain.value", "tint": "mixed.result", "count": "clock.frame"}
    graph = graph_of(
        gain=typed("float", 2.5) | {"soft_min": 0, "max": 4},
        mixed={"type": "math.add", "values": {"a": [1.0, 0.0, 0.0]}},
        clock={"type": "time"},
        k={"type": "python", "code": "", "inputs": ports, "links": links, "values": {"count": 3}},
    )
    inputs = wired(grouping.group_nodes(wired(graph), ["k"], "g")).specs["g"].inputs
    assert {name: (str(port.type), port.options, port.default) for name, port in inputs.items()} == {
        "gain": ("float", {"max": 4, "soft_min": 0}, 2.5),
        "tint": ("color3", {}, None),
        "count": ("int", {"min": 1, "max": 9, "doc": "How many."}, 3),
    }
