"""Keys in a graph file, the curves that they give, and the edits to them."""

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator
from scipy.spatial.transform import Rotation, Slerp

import kernelgraph as kg
from kernelgraph.model import curves
from kernelgraph.model.editing import animation, attributes, clock, conversions, corrections, edits, grouping, inside
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import graph_of, kernel, output

RISE = [{"frame": 0, "value": 0, "ease": "linear"}, {"frame": 4, "value": 2}]


def wired(graph):
    return Wiring(graph, installed())


def played(graph, frames=5):
    runner = kg.Runner(graph)
    return [runner.step()["y"].tolist() for _ in range(frames)]


def keyed_input(kind, keys, **options):
    return graph_of(x={"type": "input", "data": kind, "keys": {"value": keys}} | options, y=output("x.value"))


def test_a_smooth_curve_is_scipys_monotone_cubic_at_rest_at_both_ends():
    random = np.random.default_rng(1)
    for count in (2, 3, 7):
        frames, values = np.cumsum(random.integers(1, 12, count)), random.normal(size=(count, 3)).cumsum(axis=0)
        slopes = PchipInterpolator(frames, values).derivative()(frames)
        slopes[[0, -1]] = 0
        times = np.arange(-3, frames[-1] + 4, 0.5)
        curve = Curve(frames.tolist(), values, ["smooth"] * count)
        found = np.array([curve.at(time) for time in times])
        expected = CubicHermiteSpline(frames, values, slopes)(times.clip(frames[0], frames[-1]))
        np.testing.assert_allclose(found, expected, atol=1e-12)
        assert (found >= values.min(axis=0)).all() and (found <= values.max(axis=0)).all()


def test_a_rotation_turns_evenly_by_the_shortest_way():
    turns = Rotation.random(4, rng=2)
    signed = turns.as_quat() * [[1], [-1], [-1], [1]]
    curve, expected = Curve([0, 5, 12, 20], signed, ["linear"] * 4, rotates=True), Slerp([0, 5, 12, 20], turns)
    for frame in range(21):
        assert np.linalg.norm(curve.at(frame)) == pytest.approx(1)
        assert (Rotation.from_quat(curve.at(frame)) * expected(frame).inv()).magnitude() < 1e-12


def test_each_ease_and_each_kind_of_value():
    def keys(*values, **more):
        return [{"frame": 1 + 4 * k, "value": value} | more for k, value in enumerate(values)]

    assert played(keyed_input("float", keys(0, 4, ease="linear")), 7) == [0, 0, 1, 2, 3, 4, 4]
    assert played(keyed_input("float", keys(0, 4, ease="hold")), 7) == [0, 0, 0, 0, 0, 4, 4]
    assert played(keyed_input("any", keys(0, 1)[::-1]), 6) == [0, 0, 0.15625, 0.5, 0.84375, 1]
    assert played(keyed_input("int", keys(0, 3, ease="linear")), 6) == [0, 0, 1, 2, 2, 3]
    assert played(keyed_input("bool", keys(False, True)), 6) == [False] * 5 + [True]
    assert played(keyed_input("int", keys(2, 8), choices=[2, 8]), 6) == [2] * 5 + [8]
    assert played(keyed_input("color3", keys([0, 1, 0], [1, 0, 0])), 4)[3] == [0.5, 0.5, 0]
    half = played(keyed_input("transform", keys([0, 0, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 1, 0])), 4)[3]
    assert half == pytest.approx([1, 0, 0, 0, 0, 0.5**0.5, 0.5**0.5])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ([], "keys are a list"),
        (3, "keys are a list"),
        ([{"frame": 1}], "each with a frame and a value"),
        ([{"frame": "1", "value": 0}], "must be a frame's number"),
        ([{"frame": 1, "value": 0, "ease": "linaer"}], "did you mean 'linear'"),
        ([{"frame": 1, "value": 0, "easing": "hold"}], "did you mean 'ease'"),
        ([{"frame": 1, "value": 0}, {"frame": 1.0, "value": 1}], "two keys on frame 1"),
        ([{"frame": 1, "value": 0}, {"frame": 7, "value": 9}], "the key on frame 7: 9.0 is above the maximum"),
        ([{"frame": 1, "value": [0, 1]}], "the key on frame 1: expected float"),
        ([{"frame": 1, "value": float("-inf")}], "finite numbers"),
    ],
)
def test_keys_that_cannot_be_used_are_named_and_still_saved(keys, said):
    graph = kg.loads(keyed_input("float", keys, max=5).dumps())
    assert graph.nodes["x"]["keys"] == {"value": keys}
    with pytest.raises(kg.Error, match=said) as caught:
        played(graph)
    assert caught.value.node == "x"


def test_mistyped_keys_are_corrected():
    keys = [{"frame": 0, "value": 0, "eas": "linear"}, RISE[1]]
    graph = graph_of(
        x={"type": "input", "data": "float", "keys": {"vaule": RISE}}, z={"type": "input", "keys": {"value": keys}}
    )
    mended = corrections.corrected(wired(graph))
    assert [mended.nodes[name]["keys"] for name in "xz"] == [{"value": RISE}] * 2


def test_keys_written_as_an_array_of_tables_are_saved_when_edited():
    text = 'format = 1\n[nodes.m]\ntype = "math.add"\n'
    text += "".join(f"# {port}\n[[nodes.m.keys.{port}]]\nframe = {k}\nvalue = 1\n" for k, port in enumerate("aab"))
    graph = kg.loads(text)
    assert graph.dumps() == text
    for port in "ab":
        graph = animation.set_at(graph, "m", port, 5, 1)
        assert kg.loads(graph.dumps()).data == graph.data and graph.dumps().count("#") == 3


def test_setting_a_value_keys_it_only_if_it_has_keys():
    graph = animation.set_at(graph_of(m={"type": "math.add"}), "m", "b", 3, 7)
    assert graph.nodes["m"] == {"type": "math.add", "values": {"b": 3}}
    graph = animation.set_at(animation.set_curve(graph, "m", "b", RISE), "m", "b", 9, 2)
    assert graph.nodes["m"]["keys"] == {"b": [RISE[0], {"frame": 2, "value": 9, "ease": "linear"}, RISE[1]]}
    assert curves.values_at(graph.nodes["m"], installed()["math.add"], 1) == {"b": 4.5}
    assert edits.set_value(graph, "m", "b", 1).nodes["m"] == {"type": "math.add", "values": {"b": 1}}


def test_keys_follow_their_input():
    node = {"type": "python", "inputs": {"a": "float"}, "outputs": {"y": "float"}, "keys": {"a": RISE}}
    graph = graph_of(k=node | {"code": "def compute(inputs, outputs):\n    outputs.y = inputs.a\n"}, y=output("k.y"))
    steps = (
        lambda graph: attributes.rename_attribute(graph, "k", "inputs", "a", "b"),
        lambda graph: grouping.group_nodes(wired(graph), ["k"], "g"),
        lambda graph: inside.edit(graph, "g", lambda _: conversions.expose(wired(graph).inner["g"], "k", "b")),
        lambda graph: inside.edit(graph, "g", lambda inner: edits.rename_node(inner, "b", "c")),
        lambda graph: conversions.expose(wired(graph), "g", "c"),
        lambda graph: grouping.ungroup(wired(graph), "g"),
    )
    changed = graph
    for step in steps:
        assert played(changed := kg.loads(step(changed).dumps())) == [0, 0.5, 1, 1.5, 2]
    assert played(attributes.change_attribute(graph, "k", "inputs", "a", max=1.0)) == [0, 0.25, 0.5, 0.75, 1]
    assert "keys" not in attributes.remove_attribute(graph, "k", "inputs", "a").nodes["k"]


def test_inputs_named_like_the_clocks_outputs_are_linked_to_it():
    ports = {"time": "float", "dt": "float", "frame": "vec3", "gain": "float"}
    graph = graph_of(k=kernel("pass", inputs=ports), j=kernel("pass", inputs=ports, values={"dt": 0.1}))
    for name in "kj":
        graph = clock.link_to_clock(graph, name, list(ports), installed())
    assert list(graph.nodes) == ["k", "j", "clock"] and graph.nodes["j"].links == {"time": "clock.time"}
    assert graph.nodes["k"].links == {"time": "clock.time", "dt": "clock.dt"}
