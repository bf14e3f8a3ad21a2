"""Ten times the graph takes ten times the calls. `benchmarks/scaling.py growth` measures time and memory."""

import cProfile
import random
from graphlib import TopologicalSorter

import pytest

import kernelgraph as kg
from benchmarks import workloads
from kernelgraph.model.cycles import cycles
from kernelgraph.model.layout import arranging
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring


def calls(action):
    with cProfile.Profile() as profile:
        action()
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("shape", workloads.SHAPES)
@pytest.mark.sampled(every=3)
def test_calls_grow_linearly(shape):
    small, large = workloads.actions(shape(20)), workloads.actions(shape(200))
    for name, action in small.items():
        if name == "run":  # compiles
            action(), large[name]()
        assert calls(large[name]) < 12 * calls(action), name


def test_a_chain_may_be_longer_than_pythons_stack():
    links = "".join(f'n{k + 1} = {{ type = "input", links.value = "n{k}.value" }}\n' for k in range(1500))
    graph = kg.loads(f'{workloads.START}[nodes]\n{links}y = {{ type = "output", links.value = "n1500.value" }}')
    assert kg.Runner(graph).run()["y"].tolist() == [0, 1]
    assert len({x for x, _ in arranging.positions(Wiring(graph, installed())).values()}) == len(graph.nodes)


def test_cycles_are_real_and_leave_none():
    stream = random.Random(1)
    for _ in range(300):
        names = list("abcdefghij")
        needs = {name: stream.sample(names, stream.randint(0, 2)) for name in names}
        found = cycles(needs)
        assert all(cycle[k - 1] in needs[name] for cycle in found for k, name in enumerate(cycle))
        members = [name for cycle in found for name in cycle]
        assert len(members) == len(set(members))
        TopologicalSorter({name: needs[name] for name in names if name not in members}).prepare()
