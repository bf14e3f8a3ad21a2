"""Building and editing graphs from Python."""

import random

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.editing import edits
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import graph_of, typed

TEXT = """\
format = 1

# How far to go.
[nodes.x]
type = "input"
data = "float[]"
values = { value = [1.0, 2.0] }

[nodes.scale]
type = "math.multiply"
values = { b = 2.0 }  # twice
links = { a = "x.value" }
"""


def test_edits_keep_the_rest_of_the_file_and_the_original():
    builder = kg.Builder(original := kg.loads(TEXT))
    builder.set("scale.b", np.float32(0.1))
    builder.rename("x", "reach")
    builder.nodes["scale"].clear()
    assert builder.graph.dumps() == TEXT.replace("b = 2.0", "b = 0.1").replace(".x]", ".reach]").replace(
        '"x.', '"reach.'
    )
    assert original.dumps() == TEXT
    builder.remove("reach")
    assert builder.nodes == {"scale": {"type": "math.multiply", "values": {"b": 0.1}}}


def test_a_repeated_group_built_from_nothing():
    builder = kg.Builder()
    builder.configure(title="Powers")
    builder.add("start", "input", data="float[]")
    builder.set("start", np.array([1, 3]))
    builder.add("loop", "group", repeat=2)
    builder.add("loop.x", "input", data="float[]")
    builder.add("loop.twice", "math.multiply", links={"a": "x.value", "b": "x.value"})
    builder.add("loop.out", "output", name="x")
    builder.link("loop.twice.result", "loop.out.value")
    builder.link("start.value", "loop.x")
    builder.unlink("loop.twice.b")
    builder.set("loop.twice.b", 2.0)
    builder.change("loop", repeat=3)
    builder.arrange()
    graph = kg.loads(builder.graph.dumps())
    assert kg.Runner(graph).run()["loop.x"].tolist() == [8, 24]
    assert graph.setting("title") == "Powers" and graph.nodes["start"]["position"] < graph.nodes["loop"]["position"]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda b: b.add("x", "math.sin"), "'x' already"),
        (lambda b: b.add("a b", "math.sin"), "cannot be the name"),
        (lambda b: b.add("s", "math.sine"), "did you mean 'math.sin'"),
        (lambda b: b.add("s", "math.sin", links={"x": "y.value"}), "no node 'y'"),
        (lambda b: b.add("s", "math.sin", values={"x": None}), "None"),
        (lambda b: b.add("g.s", "math.sin"), "no group 'g'"),
        (lambda b: b.add("s", "math.sin", position=object()), "cannot hold"),
        (lambda b: b.set("x", "far"), r"expected float\[\]"),
        (lambda b: b.set("scale.c", 1), "no input 'c'"),
        (lambda b: b.link("scale.result", "scale.b"), "cycle"),
        (lambda b: b.link("x", "scale.b"), "node.output"),
        (lambda b: b.change("x", data="flot"), "did you mean 'float'"),
        (lambda b: b.remove("scal"), "did you mean 'scale'"),
        (lambda b: b.configure(frames=0), "1 or more"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, words):
    builder = kg.Builder(kg.loads(TEXT))
    with pytest.raises(kg.Error, match=words):
        edit(builder)
    assert builder.graph.dumps() == TEXT


def test_a_chain_wires_each_node_once_an_edit(monkeypatch):
    wired, resolve = [], Wiring._resolve_links
    monkeypatch.setattr(Wiring, "_resolve_links", lambda self, name: wired.append(name) or resolve(self, name))
    builder = kg.Builder()
    builder.add("n0", "math.add")
    for n in range(1, 30):
        builder.add(f"n{n}", "math.add", values={"b": 1.0})
        builder.link(f"n{n - 1}.result", f"n{n}.a")
    assert len(wired) == 59 and kg.Runner(builder.graph).run()["n29.result"] == 29


KINDS = [
    typed("int[]"),
    typed("vec3"),
    {"type": "math.add"},
    {"type": "math.add", "values": {"b": 0.5}},
    {"type": "math.add", "bypass": True},
    {"type": "feedback"},
    {"type": "output", "name": "y"},
    {"type": "geometry.grid"},
    {"type": "sim.particles"},
    {"type": "group", "nodes": {"a": typed("any[]"), "result": {"type": "output", "links": {"value": "a.value"}}}},
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.sampled(every=3)
def test_a_grown_wiring_is_that_of_a_fresh_one(seed):
    rng, wiring = random.Random(seed), Wiring(graph_of(x=typed("float[]")), installed())
    for step in range(300):
        graph, recent = wiring.graph, list(wiring.specs)[-4:]
        source, target = rng.choice(recent), rng.choice(recent)
        outputs, inputs = list(wiring.specs[source].outputs), list(wiring.specs[target].inputs)
        if (choice := rng.random()) < 0.6 and outputs and inputs:
            graph = edits.set_link(graph, (target, rng.choice(inputs)), (source, rng.choice(outputs)))
        elif choice < 0.8 and len(wiring.specs) > 8:
            graph = edits.remove_nodes(graph, [rng.choice(list(wiring.specs))])
        elif choice < 0.85:
            graph = edits.toggle_bypass(graph, [target], installed())
        else:
            graph = edits.add_node(graph, f"n{step}", rng.choice(KINDS))
        grown, fresh = wiring.grown(graph), Wiring(graph, installed())
        for part in ("specs", "links", "problems", "passes", "results", "roots", "kinds"):
            assert getattr(grown, part) == getattr(fresh, part), (step, part)
        if not grown.problems:
            assert sorted(grown.order) == sorted(fresh.order)
            assert all(grown.order.index(a) < grown.order.index(b) for b in grown.order for a in grown.sources(b))
            wiring = grown
