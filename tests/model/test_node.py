import pickle
from dataclasses import replace

import kernelgraph as kg
from kernelgraph.model.editing import edits, inside
from kernelgraph.model.node import Kind, Node, walk
from kernelgraph.model.specs import CORE, EXPRESSION

TEXT = """format = 1

[nodes.g]
type = "group"
meta = { author = "me" }

[nodes.g.nodes.add]
type = "math.add"
position = [0, 0]
bypass = true
values = { b = 2 }
links = { a = "x.value" }

[nodes.g.nodes.x]
type = "input"

[nodes.other]
type = "pack.missing"
nodes = 3
"""


def test_fields_read_the_file_and_unknown_keys_are_saved():
    graph = kg.loads(TEXT)
    nodes = dict(walk(graph.nodes))
    assert [(path, node.kind) for path, node in nodes.items()] == [
        ("g", Kind.GROUP),
        ("g.add", Kind.LIBRARY),
        ("g.x", Kind.INPUT),
        ("other", Kind.LIBRARY),
    ]
    fields = [(node.links, node.input_values, node.bypass, node.position) for node in (nodes["g.add"], nodes["g.x"])]
    assert fields == [({"a": "x.value"}, {"b": 2}, True, [0, 0]), ({}, {}, False, None)]
    edited = inside.edit(graph, "g", lambda inner: edits.set_value(inner, "add", "b", 5))
    assert edited.dumps() == TEXT.replace("b = 2", "b = 5")


def test_every_graph_holds_records_and_an_edit_keeps_those_that_it_leaves_alone():
    graph = kg.loads(TEXT)
    edited = inside.edit(graph, "g", lambda inner: edits.set_value(inner, "add", "b", 5))
    tables = kg.Builder(graph).nodes
    assert type(tables["g"]) is type(tables["g"]["nodes"]["x"]) is dict
    for each in (edited, pickle.loads(pickle.dumps(graph)), replace(graph, data={"nodes": tables})):
        assert [type(node) for _, node in walk(each.nodes)] == [Node] * 4
    before = dict(walk(graph.nodes))
    assert [path for path, node in walk(edited.nodes) if node is before[path]] == ["g.x", "other"]


def test_each_built_in_type_has_a_kind():
    expected = {kind: kind for kind in Kind if kind is not Kind.CACHE}  # which is in the library
    assert {spec.kind: spec.type for spec in CORE.values()} == expected | {Kind.LIBRARY: EXPRESSION}
