"""Presets are saved in the file, and follow their nodes and ports."""

import pytest

import kernelgraph as kg
from kernelgraph.model.editing import attributes, edits, grouping, inside, presets
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import graph_of, kernel, typed


def wired(graph):
    return Wiring(kg.loads(graph.dumps()), installed())


@pytest.fixture
def graph():
    inputs = {"gain": {"type": "float", "max": 10}, "x": "float"}
    graph = graph_of(
        x=typed("float", 1.0),
        k=kernel("", inputs=inputs, links={"x": "x.value"}, values={"gain": 2.0}),
        add={"type": "math.add"},
        read={"type": "file.read_array", "values": {"path": "a.npy"}},
    )
    graph = presets.save(wired(graph), "", 'a "calm" sea')
    for name, port, value in [("x", "value", 5.0), ("k", "gain", 6.0), ("add", "b", 7.0), ("read", "path", "b.npy")]:
        graph = edits.set_value(graph, name, port, value)
    return presets.save(wired(graph), "", "storm")


def test_a_graphs_preset_sets_every_node_and_a_nodes_only_that(graph):
    assert presets.names(wired(graph), "") == ['a "calm" sea', "storm"] and presets.current(wired(graph), "") == "storm"
    calm = presets.apply(wired(graph), "", 'a "calm" sea')
    values = [{"value": 1.0}, {"gain": 2.0}, {"b": 0.0}, {"path": "b.npy"}]
    assert [node.input_values for node in calm.nodes.values()] == values
    mixed = wired(presets.apply(wired(calm), "k", "storm"))
    assert [presets.current(mixed, subject) for subject in ("", "k", "x")] == [None, "storm", 'a "calm" sea']
    for name in ('a "calm" sea', "storm"):
        graph = presets.remove(wired(graph), "", name)
    assert "presets" not in graph.dumps()


def test_presets_follow_renames_and_grouping(graph):
    graph = attributes.rename_attribute(edits.rename_node(graph, "k", "scale"), "scale", "inputs", "gain", "factor")
    graph = grouping.group_nodes(wired(graph), ["scale"], "g")
    assert presets.apply(wired(graph), "", 'a "calm" sea').inside("g").nodes["scale"].input_values == {"factor": 2.0}
    graph = presets.save(wired(edits.set_link(graph, ("g", "x"), None)), "g", "own")
    graph = inside.edit(graph, "g", lambda inner: edits.rename_node(inner, "x", "height"))
    assert graph.nodes["g"]["presets"] == {"own": {"height": 5.0}}
    assert grouping.ungroup(wired(graph), "g").nodes["height"]["presets"] == {"own": {"value": 5.0}}


def test_a_preset_that_is_missing_or_no_longer_fits_is_refused(graph):
    with pytest.raises(kg.Error, match="did you mean 'storm'"):
        presets.apply(wired(graph), "", "strom")
    narrowed = attributes.change_attribute(graph, "k", "inputs", "gain", max=3)
    with pytest.raises(kg.Error, match=r"'storm' no longer suits k.gain: 6.0 is above"):
        presets.apply(wired(narrowed), "", "storm")
    other = Wiring(kg.loads('format = 1\n[nodes.a]\ntype = "math.add"\npresets = { b = 1.0 }'), installed())
    assert [key.is_error for _, key in other.bad_keys()] == [False] and not presets.names(other, "")
    with pytest.raises(kg.Error, match="holds something else"):
        presets.save(other, "", "calm")
