"""Laying nodes out, and linking them without naming their ports."""

import itertools
import random
from functools import partial

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.editing import attributes, edits, inside, joining
from kernelgraph.model.layout import arranging
from kernelgraph.model.library import installed
from kernelgraph.model.types import parse_type
from kernelgraph.model.wiring import Wiring
from support import DOUBLE, graph_of, kernel, output, typed


def wired(graph):
    return Wiring(graph, installed())


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_is_laid_out_from_left_to_right_with_its_backdrops(seed):
    chance, nodes = random.Random(seed), {"n0": typed("float[]"), "note": {"type": "note"}}
    for k in range(1, 25):
        links = {port: f"n{chance.randrange(k)}.result" for port in "ab" if chance.random() < 0.6}
        nodes[f"n{k}"] = {
            "type": "math.add",
            "links": {p: s.replace("n0.result", "n0.value") for p, s in links.items()},
        }
    unplaced = wired(graph_of(**nodes))
    places = arranging.boxes(unplaced)
    assert all(places[s].right < places[n].x for n in nodes for s in unplaced.sources(n))

    frames = {f"b{k}": {"type": "backdrop", "size": [900 - 200 * k] * 2} for k in range(3)}
    spots = {name: (chance.randrange(1200), chance.randrange(1200)) for name in nodes | frames}
    scattered = wired(edits.move_nodes(graph_of(**nodes, **frames), spots))
    before = arranging.boxes(scattered)
    after = arranging.boxes(wired(arranging.arrange(scattered, before, set(before))))
    for boxes in (places, after):
        assert not any(boxes[a].meets(boxes[b]) for a, b in itertools.combinations(nodes, 2))
    for name in nodes:
        was_on, is_on = ({b for b in frames if boxes[b].carries(boxes[name], False)} for boxes in (before, after))
        assert bool(was_on) == bool(is_on) and min(was_on, key=lambda b: before[b].width, default=None) in {
            *is_on,
            None,
        }


@pytest.mark.parametrize(
    ("kind", "node", "port"),
    [
        ("float[,]", "image.blur", "image"),
        ("float", "image.blur", "sigma"),
        ("float[]", "image.blur", None),
        ("int[]", "array.sum", "x"),
        ("vec3", "geometry.transform", "translation"),
        ("bundle", "math.add", None),
        ("float[]", "vector.cross", None),
        ("vec3[]", "spatial.hash_grid", "points"),
    ],
)
def test_a_wire_finds_the_input_that_is_meant_for_it(kind, node, port):
    assert next(iter(joining.inputs_for(installed()[node], parse_type(kind))), None) == port


@pytest.mark.parametrize(
    ("kind", "node", "port"),
    [
        ("color3[,]", "file.read_image", "rgb"),
        ("vec2[,]", "array.coordinates", "result"),
        ("vec3[]", "math.add", "result"),
        ("float[]", "image.blur", None),
        ("float[]", "math.less", None),
        ("mesh", "geometry.sphere", "geometry"),
        ("bundle", "math.add", None),
    ],
)
def test_a_wire_finds_the_output_that_can_feed_it(kind, node, port):
    target = wired(graph_of(k=kernel("", inputs={"x": kind}))).specs["k"]
    assert next(iter(joining.outputs_for(installed()[node], target, "x")), None) == port


def test_a_new_kernel_in_a_wire_hands_its_data_on():
    graph = graph_of(ball={"type": "geometry.sphere"}, y=output("ball.geometry"), k=attributes.STARTER)
    joined = joining.insert(wired(graph), "k", ("y", "value"))
    before, after = (kg.Runner(each).run()["y"] for each in (graph, joined))
    assert joined.nodes["y"]["links"] == {"value": "k.geometry"}
    assert all(np.array_equal(before[key], after[key]) for key in before)


def test_spare_sockets_make_an_output_for_one_number_and_an_input_of_a_group():
    group = {"type": "group", "nodes": {"gain": typed("float"), "y": output("gain.value")}}
    graph = graph_of(k=kernel("outputs.gain[0] = 7.0", values={"x": [1, 2]}), g=group, y=output("g.y"))
    graph = joining.link(wired(graph), ("k", "+"), ("g", "gain"))
    graph = joining.link(wired(graph), ("k", "y"), ("g", "+"))
    assert kg.Runner(graph).run()["y"] == 7 and str(wired(graph).input_type(("g", "y2"))) == "float[]"
    with pytest.raises(kg.Error, match="other end"):
        joining.link(wired(graph), ("k", "+"), ("g", "+"))


def test_a_value_is_rewired_cheaply_unless_it_changes_a_type():
    add = {"type": "math.add", "links": {"a": "x.value"}}
    wiring = wired(graph_of(x=typed("int[]"), n=add | {"values": {"b": 1}}, k=kernel(DOUBLE)))
    for port, value, is_reused in (("b", 2, True), ("b", 2.5, False), ("c", 2, False)):
        graph = edits.set_value(wiring.graph, "n", port, value)
        rewired, fresh = wiring.rewired(graph, installed()), wired(graph)
        assert (rewired.specs is wiring.specs) == is_reused
        assert (rewired.graph, rewired.specs, rewired.problems) == (graph, fresh.specs, fresh.problems)


def test_so_is_a_value_inside_a_group():
    def group(**nodes):
        return {"type": "group", "links": {"x": "x.value"}, "nodes": {"x": typed("int[]"), **nodes}}

    inner = group(n={"type": "math.add", "links": {"a": "x.value"}, "values": {"b": 1}}, y=output("n.result"))
    wiring = wired(graph_of(x=typed("int[]"), g=group(h=inner, y=output("h.y"))))
    for path, change, is_reused in (
        ("g.h", partial(edits.set_value, name="n", port="b", value=2), True),
        ("g.h", partial(edits.set_value, name="n", port="b", value=2.5), False),
        ("g.h", partial(edits.add_node, name="clock", node={"type": "time"}), False),
        ("g", partial(edits.set_value, name="x", port="value", value=[3]), False),
    ):
        graph = inside.edit(wiring.graph, path, change)
        rewired, fresh = wiring.rewired(graph, installed()), wired(graph)
        assert (rewired.specs is wiring.specs) == is_reused and rewired.kinds == fresh.kinds
        for level in ("", "g", "g.h"):
            ours, theirs = inside.wiring_in(rewired, level), inside.wiring_in(fresh, level)
            assert (ours.graph, ours.specs, ours.links) == (theirs.graph, theirs.specs, theirs.links)
    assert wiring.inner["g"].inner["h"].graph.nodes["n"]["values"] == {"b": 1}
