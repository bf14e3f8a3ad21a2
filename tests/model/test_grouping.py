"""Groups are made, unmade and edited, and the results stay as they were."""

import itertools
import re

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.editing import edits, embedding, grouping, inside
from kernelgraph.model.layout import annotations
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import DOUBLE, code, graph_of, kernel, output, typed


def formula(text, **links):
    return {"type": "math.expression", "formula": text, "links": links}


def wired(graph):
    return Wiring(graph, installed())


def results(graph):
    """After a save, so that the file is checked too."""
    saved = kg.loads(graph.moved_to(None, installed()).dumps())
    return {name: (array.tolist(), array.dtype) for name, array in kg.Runner(saved).run(frames=3).items()}


@pytest.fixture
def graph():
    return graph_of(
        start=typed("float[]", [1, 2]),
        gain=typed("float", 3),
        state={"type": "feedback", "links": {"initial": "start.value", "next": "k.y"}},
        clock={"type": "time"},
        f=formula("x * g + t", x="state.value", g="gain.value", t="clock.frame"),
        k=kernel(DOUBLE, links={"x": "f.result"}),
        x=formula("x * g + t", x="k.y", g="gain.value", t="f.result"),
        result=output("x.result"),
    )


def test_any_selection_is_grouped_and_ungrouped_or_else_refused(graph):
    expected, refused = results(graph), set()
    working = ["state", "clock", "f", "k", "x"]
    for names in (names for count in range(1, 6) for names in itertools.combinations(working, count)):
        try:
            grouped = grouping.group_nodes(wired(graph), [*names, "gain", "result"], "g")
        except kg.Error as error:
            assert "select it too" in error.message
            refused.add(names)
            continue
        assert set(grouped.nodes) == graph.nodes.keys() - set(names) | {"g"} and results(grouped) == expected
        restored = grouping.ungroup(wired(grouped), "g")
        assert {name: edits.merged(node, {"position": None}) for name, node in restored.nodes.items()} == graph.nodes
    assert {("f", "x"), ("state",), ("state", "f")} <= refused
    assert refused.isdisjoint([("f", "k"), ("state", "f", "k"), ("clock", "f")])


def test_ports_are_named_and_typed_so_that_a_group_can_be_repeated():
    step = kernel("outputs.u[0] = 2.0 * inputs.u[0]", inputs={"u": "float[]"}, outputs={"u": "float[]"})
    graph = graph_of(start=typed("float[]", [1]), k=step | {"links": {"u": "start.value"}})
    grouped = edits.set_keys(grouping.group_nodes(wired(graph), ["k"], "g"), "g", repeat=5)
    assert grouped.nodes["g"]["nodes"]["u"]["data"] == "float[]" and results(grouped)["g.u"][0] == [32]
    with pytest.raises(kg.Error, match="clear Repeat"):
        grouping.ungroup(wired(grouped), "g")
    with pytest.raises(kg.Error, match="nothing to group"):
        grouping.group_nodes(wired(graph), ["start"], "g")


def test_a_library_kernels_array_enters_as_an_array():
    graph = graph_of(c={"type": "array.coordinates"}, n={"type": "vector.length", "links": {"vector": "c.result"}})
    assert str(wired(grouping.group_nodes(wired(graph), ["n"], "g")).input_type(("g", "vector"))) == "vec2[,]"


def test_ungrouping_keeps_values_names_and_conversions():
    nodes = {"x": typed("double"), "g": typed("float", 9), "t": typed("float", 0.5)}
    nodes |= {"n": formula("x * g + t", x="x.value", g="g.value", t="t.value"), "y": output("n.result")}
    nodes |= {"c": {"type": "output", "values": {"value": 4}}}
    group = {"type": "group", "links": {"x": "n.value"}, "values": {"g": 2}, "nodes": nodes | {"z": output("x.value")}}
    graph = graph_of(n=typed("int", 7), g=group, y=output("g.y"), z=output("g.z"), c=output("g.c"))
    flat = grouping.ungroup(wired(graph), "g")
    assert results(flat) == results(graph) == {"y": (14.5, np.float64), "z": (7, np.float64), "c": (4, np.int64)}
    assert list(flat.nodes) == ["n", "y", "z", "c", "x", "g2", "t", "n2", "c2"]

    nested = graph_of(outer={"type": "group", "nodes": graph.nodes})
    flat = inside.edit(nested, "outer", lambda _: grouping.ungroup(wired(nested).inner["outer"], "g"))
    assert results(flat) == results(nested) and results(flat)["outer.z"] == (7, np.float64)
    assert "x" not in wired(flat).specs["outer"].inputs


def test_a_groups_links_values_and_repeats_follow_its_ports():
    nodes = {"n": typed("int"), "x": typed("float[]"), "y": output("x.value"), "done": output("x.value")}
    group = {"type": "group", "repeat": "n", "until": "done", "values": {"n": 7}, "links": {"x": "x.value"}}
    graph = graph_of(x=typed("float[]"), g=group | {"nodes": nodes}, result=output("g.y"))
    graph = graph_of(outer={"type": "group", "nodes": graph.nodes})

    def edited(*changes):
        result = graph
        for change in changes:
            result = inside.edit(result, "outer.g", change)
        nodes = result.inside("outer").nodes
        return edits.merged(nodes["g"], {"nodes": None, "type": None}), nodes["result"].get("links")

    assert edited(
        lambda inner: edits.rename_node(inner, "n", "steps"),
        lambda inner: edits.set_keys(inner, "steps", max=5),
        lambda inner: edits.rename_node(inner, "x", "u"),
        lambda inner: edits.set_keys(inner, "y", name="u"),
        lambda inner: edits.rename_node(inner, "done", "close"),
    ) == ({"repeat": "steps", "until": "close", "values": {"steps": 5}, "links": {"u": "x.value"}}, {"value": "g.u"})
    assert edited(lambda inner: edits.remove_nodes(inner, nodes)) == ({}, None)


def test_two_outputs_with_one_name_do_not_trade_links():
    nodes = {"x": typed("float", 1), "a": output("x.value"), "b": output("x.value")}
    graph = graph_of(g={"type": "group", "nodes": nodes}, first=output("g.a"), second=output("g.b"))
    with pytest.raises(kg.Error, match="'a' already"):
        inside.edit(graph, "g", lambda inner: edits.set_keys(inner, "b", name="a"))


@pytest.fixture
def linked(tmp_path):
    """A group in another folder, with graph code that clashes with its user's, a code file and a data file."""
    (parts := tmp_path / "parts").mkdir()
    np.save(parts / "x.npy", [1.0, 2.0])
    (parts / "k.py").write_text(code("outputs.y[wp.tid()] = scaled(inputs.x[wp.tid()])"))
    function = "GAIN = {}\n@wp.func\ndef scaled(x: float):\n    return GAIN * x\n"
    part = graph_of(
        {"code": function.format(10.0)},
        r={"type": "file.read_array", "values": {"path": "x.npy"}},
        k=kernel("", code=None, code_file="k.py", links={"x": "r.array"}),
        y=output("k.y"),
    )
    (parts / "part.kgraph").write_text(grouping.group_nodes(wired(part), ["k"], "inner").dumps())
    main = graph_of(
        {"code": function.format(2.0)},
        g={"type": "group", "file": "parts/part.kgraph"},
        k=kernel("outputs.y[wp.tid()] = scaled(inputs.x[wp.tid()])", links={"x": "g.y"}),
        y=output("k.y"),
    )
    (tmp_path / "main.kgraph").write_text(main.dumps())
    return kg.load(tmp_path / "main.kgraph")


def test_an_editable_copy_brings_its_code_and_its_paths(linked):
    assert inside.read_only_group(linked, "g.inner") == "g"
    with pytest.raises(kg.Error, match="make an editable copy"):
        inside.edit(linked, "g.inner", lambda inner: edits.remove_nodes(inner, ["k"]))
    copy = embedding.embed(linked, "g", installed())
    assert inside.read_only_group(copy, "g.inner") is None
    assert copy.inside("g").nodes["r"]["values"]["path"] == "parts/x.npy"
    for graph in (linked, copy, grouping.ungroup(wired(linked), "g")):
        assert results(graph)["y"][0] == [20, 40]


def test_a_copy_that_would_lose_a_module_is_refused(linked):
    (linked.folder / "parts/helpers.py").write_text("")
    (linked.folder / "parts/k.py").write_text("import helpers\n" + code(DOUBLE))
    with pytest.raises(kg.Error, match=r"helpers\.py; copy that beside this graph"):
        embedding.embed(linked, "g", installed())


@pytest.mark.parametrize("bad", [3, "x", [1], [1, "2"], [float("nan"), 1], {"a": 1}, True])
def test_an_annotation_makes_do_with_bad_keys(bad):
    node = {"type": "backdrop", "size": bad, "color": bad, "text": [bad]}
    assert (annotations.size(node), annotations.color(node), annotations.text(node)) == ((420, 260), "#4a6a96", "")


def test_an_annotations_size_is_bounded():
    assert annotations.resize(graph_of(n={"type": "note"}), "n", -5, 1e300).nodes["n"]["size"] == [60, 20_000]


def test_comments_go_with_their_nodes_into_a_group_and_out_again():
    text = """format = 1

# About all of it

# The wind
[nodes.wind]  # steady
type = "math.add"
# Measured on site
values = { a = 2.0, b = 1.0 }  # m/s

[nodes.twice]
type = "math.multiply"
links.a = "wind.result"  # dotted

# A table of its own
[nodes.twice.values]
b = 2.0  # both sides
"""
    grouped = grouping.group_nodes(Wiring(kg.loads(text), installed()), ["wind", "twice"], "g").dumps()
    ungrouped = grouping.ungroup(Wiring(kg.loads(grouped), installed()), "g").dumps()
    for written, header in ((grouped, "nodes.g.nodes.wind"), (ungrouped, "nodes.wind")):
        assert sorted(re.findall("#.*", written)) == sorted(re.findall("#.*", text))
        assert f"# The wind\n[{header}]  # steady\n" in written
        assert "# Measured on site\nvalues = { a = 2.0, b = 1.0 }  # m/s\n" in written
