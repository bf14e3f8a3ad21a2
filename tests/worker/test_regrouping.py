"""Grouping, ungrouping and rerouting a simulation that is under way leave it as it was."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.model import examples
from kernelgraph.model.editing import edits, grouping, joining
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.playback.equivalence import matching_feedbacks
from kernelgraph.worker.playback.timeline import Timeline
from support import drift, drifted


def grouped(graph, *names):
    return grouping.group_nodes(Wiring(graph, installed()), names, edits.free_name("g", graph.nodes))


def ungrouped(graph, name):
    return grouping.ungroup(Wiring(graph, installed()), name)


def test_the_state_and_the_checkpoints_stay():
    timeline = Timeline(evaluator := Evaluator(graph := drift(), Options("cpu"), 2**30))

    def value_on(frame):
        timeline.jump_towards(frame)
        timeline.run_to(frame, frozenset(["result"]), np.inf)
        return evaluator.results["result"].values["value"].array[0]

    value_on(2)
    changes = [
        lambda: grouped(graph, "k"),
        lambda: joining.reroute(graph, ("state", "next"), (0, 0)),
        lambda: grouped(graph, "g", "state", "reroute", "clock", "mouse"),
        lambda: ungrouped(graph, "g2"),
        lambda: ungrouped(graph, "g"),
    ]
    for frame, change in enumerate(changes, 3):
        assert value_on(frame) == drifted([1] * (frame + 1))
        timeline.edit(graph := change())
        assert timeline.position.diverged is None and timeline.checkpoints.frames[0] == 2
        assert value_on(frame) == drifted([1] * (frame + 1)) and value_on(2) == drifted([1] * 3)
    value_on(5)
    timeline.edit(edits.set_value(grouped(graph, "k"), "gain", "value", 2.0))
    assert timeline.position.diverged == 5


@pytest.mark.parametrize("example", ["smoke", "splash", "flock", "aim"])
def test_any_node_of_an_example_or_all_of_them(example):
    graph = kg.load(examples.paths()[example])
    before = Plan(graph, installed())
    working = [n for n, node in graph.nodes.items() if not (node.kind.is_interface or node.kind.is_annotation)]
    for names in [working, *([name] for name in working if graph.nodes[name].type != "feedback")]:
        assert matching_feedbacks(before, Plan(grouped(graph, *names), installed())), names


def test_a_real_change_is_not_taken_for_a_regrouping():
    graph = kg.load(examples.paths()["smoke"])
    before = Plan(graph, installed())
    for changed in [
        edits.set_link(graph, ("carry_flow", "image"), ("smoke", "value")),
        edits.set_keys(graph, "stir", bypass=True),
        edits.set_keys(graph, "project", repeat=2),
        edits.set_value(graph, "project", "tolerance", 0.01),
    ]:
        assert matching_feedbacks(before, Plan(changed, installed())) is None
