import pytest

import kernelgraph as kg
from kernelgraph.model.editing import attributes, edits, embedding
from kernelgraph.model.editing.history import History
from kernelgraph.model.layout import arranging
from kernelgraph.model.wiring import Wiring
from support import DOUBLE, graph_of, kernel, output


@pytest.fixture
def graph():
    node = kernel(
        "outputs.y[0] = inputs.x[inputs.n] + inputs.xx[0]",
        inputs={"x": "float[]", "xx": "float[]", "n": "int"},
        outputs={"y": {"type": "float[]", "shape": ["min(x.shape[0], n)"]}},
        links={"x": "x.value"},
        values={"n": 3},
    )
    return graph_of(x={"type": "input", "data": "float[]"}, k=node, result=output("k.y"))


def test_renaming_an_attribute_follows_it_everywhere(graph):
    for side, old, new in (("inputs", "x", "p"), ("inputs", "n", "min"), ("inputs", "min", "m"), ("outputs", "y", "z")):
        graph = attributes.rename_attribute(graph, "k", side, old, new)
    node = graph.nodes["k"]
    assert list(node["inputs"]) == ["p", "xx", "m"]
    assert (node["links"], node["values"]) == ({"p": "x.value"}, {"m": 3})
    assert node["outputs"]["z"]["shape"] == ["min(p.shape[0], m)"]
    assert "outputs.z[0] = inputs.p[inputs.m] + inputs.xx[0]" in node["code"]
    assert graph.nodes["result"]["links"] == {"value": "k.z"}


def test_reordering_never_changes_the_launch_shape(graph):
    node = attributes.move_attribute(graph, "k", "inputs", "x", 1).nodes["k"]
    assert (list(node["inputs"]), node["dim"]) == (["xx", "x", "n"], "x")


def test_a_new_kernel_launches_over_its_first_array():
    graph = attributes.add_attribute(graph_of(k=attributes.STARTER), "k", "inputs", "photo", "float")
    assert graph.nodes["k"]["dim"] == [256, 256]
    graph = attributes.change_attribute(graph, "k", "inputs", "photo", type="color3[,]")
    assert graph.nodes["k"]["dim"] == "photo"
    assert attributes.remove_attribute(graph, "k", "inputs", "photo").nodes["k"]["dim"] == [256, 256]


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (3, {"type": "float"}, 3),
        (2.6, {"type": "int"}, 3),
        (0.5, {"type": "vec3"}, [0.5, 0.5, 0.5]),
        ([0.1, 0.2, 0.3], {"type": "color4"}, [0.1, 0.2, 0.3, 1.0]),
        ([0.1, 0.2, 0.3], {"type": "float"}, 0.1),
        (9, {"max": 4}, 4),
        (2, {"type": "bool"}, True),
    ],
)
def test_retyping_keeps_the_value_as_nearly_as_it_can(graph, value, options, expected):
    graph = attributes.change_attribute(edits.set_value(graph, "k", "n", value), "k", "inputs", "n", **options)
    assert graph.nodes["k"]["values"]["n"] == expected


def test_retyping_keeps_a_link_that_no_longer_fits(graph):
    wiring = Wiring(attributes.change_attribute(graph, "k", "inputs", "x", type="vec3[]"), {})
    assert wiring.links["k"] == {"x": ("x", "value")}
    assert wiring.problems == {"k": "input 'x' takes vec3[], but x.value gives float[]"}


def test_removing_takes_links_along(graph):
    assert "links" not in attributes.remove_attribute(graph, "k", "outputs", "y").nodes["result"]
    assert "links" not in edits.remove_nodes(graph, ["x"]).nodes["k"]


@pytest.mark.parametrize("name", ["xx", "2x", "for", "a b", ""])
def test_bad_names_are_refused(graph, name):
    with pytest.raises(kg.Error, match=f"'{name}'"):
        attributes.rename_attribute(graph, "k", "inputs", "x", name)


def test_copied_nodes_bring_the_graph_code_that_they_need():
    nodes = {"scaled": kernel(DOUBLE.replace("2.0", "GAIN")), "plain": kernel(DOUBLE)}
    source = graph_of({"code": "GAIN = 3.0"}, **nodes)
    for name, target, is_inlined in (
        ("scaled", graph_of(), True),
        ("plain", graph_of(), False),
        ("scaled", source, False),
    ):
        part = embedding.with_code_for(kg.loads(edits.copy_nodes(source, [name], {})), target)
        *_, pasted = edits.paste_nodes(target, part, {}).nodes.values()
        assert pasted["code"] == "GAIN = 3.0\n\n\n" * is_inlined + nodes[name]["code"]


def test_paste_keeps_ports_and_inner_links_only(graph):
    pasted = edits.paste_nodes(graph, kg.loads(edits.copy_nodes(graph, ["k", "result"], {})), {})
    assert list(pasted.nodes)[3:] == ["k2", "result2"]
    assert pasted.nodes["k2"] == edits.merged(graph.nodes["k"], {"links": None})
    assert pasted.nodes["result2"]["links"] == {"value": "k2.y"}


def test_only_a_feedback_closes_a_cycle():
    graph = graph_of(
        f={"type": "feedback"}, a=kernel(DOUBLE, links={"x": "f.value"}), b=kernel(DOUBLE, links={"x": "a.y"})
    )
    wiring = Wiring(graph, {})
    assert wiring.refusal(("b", "y"), ("f", "next")) is None
    assert "cycle" in wiring.refusal(("b", "y"), ("f", "initial"))
    assert "cycle" in wiring.refusal(("a", "y"), ("a", "x"))
    assert set(Wiring(edits.set_link(graph, ("a", "x"), ("b", "y")), {}).problems) == {"a", "b"}


def test_a_gesture_is_one_undo_step_and_a_save_ends_it(graph):
    history, drag = History(graph), object()
    for value in (4, 5, 6):
        history.push(edits.set_value(history.graph, "k", "n", value), "Drag", drag)
    history.mark_saved(lambda graph: graph)
    history.push(edits.set_value(history.graph, "k", "n", 7), "Drag", drag)
    assert history.modified
    history.undo()
    assert (history.graph.nodes["k"]["values"]["n"], history.modified) == (6, False)
    history.undo()
    assert history.graph is graph and history.undo_label is None
    history.push(edits.set_value(graph, "k", "n", 3), "Nothing")
    assert history.redo_label == "Drag"


def test_nodes_without_a_position_are_laid_out_in_order(graph):
    places = arranging.positions(Wiring(graph, {}))
    assert places["x"][0] < places["k"][0] < places["result"][0]


def test_a_bundles_attributes_are_edited_like_any_others():
    graph = attributes.add_attribute(graph_of(k=attributes.STARTER), "k", "inputs", "geo", "bundle")
    assert graph.nodes["k"]["dim"] == "geo.points"
    graph = attributes.add_attribute(graph, "k", "outputs", "geo", "bundle")
    graph = edits.set_keys(graph, "k", code="outputs.geo.points[0] = inputs.geo.points[0] * inputs.geo.radii[0]")
    for name in ("geo.points", "geo.radii"):
        graph = attributes.add_attribute(graph, "k", "inputs", name, "float[]")
    graph = attributes.change_attribute(graph, "k", "inputs", "geo.points", type="vec3[]", optional=True)
    graph = attributes.rename_attribute(graph, "k", "inputs", "geo.points", "p")
    graph = attributes.move_attribute(graph, "k", "inputs", "geo.radii", -1)
    node = graph.nodes["k"]
    listed = [("radii", "float[]"), ("p", {"type": "vec3[]", "optional": True})]
    assert (list(node["inputs"]["geo"]["attributes"].items()), node["dim"]) == (listed, "geo.p")
    assert node["code"] == "outputs.geo.p[0] = inputs.geo.p[0] * inputs.geo.radii[0]"
    assert attributes.remove_attribute(graph, "k", "inputs", "geo.p").nodes["k"]["dim"] == "geo.radii"
    assert attributes.change_attribute(graph, "k", "inputs", "geo", type="mesh").nodes["k"]["inputs"] == {"geo": "mesh"}


def test_a_python_node_gets_no_launch_shape():
    graph = attributes.add_attribute(graph_of(p=attributes.PYTHON_STARTER), "p", "inputs", "x", "float[]")
    assert "dim" not in graph.nodes["p"]


def test_history_knows_where_each_edit_was_made_and_abandons_a_gesture(graph):
    history, pick = History(graph, saved=False), object()
    assert history.modified and history.undo() is None
    history.push(edits.set_value(graph, "k", "n", 4), "Type", place="g")
    history.push(edits.set_value(graph, "k", "n", 5), "Pick", pick)
    history.abandon(pick)
    history.abandon(pick)
    assert (history.redo(), history.undo(), history.redo()) == (None, "g", "g")
