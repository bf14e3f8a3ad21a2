"""Switch and Reroute nodes, in every way that a graph runs."""

import numpy as np
import pytest

import kernelgraph as kg
import packages
import scripts
from kernelgraph.export.onnx import model
from kernelgraph.model.editing import edits
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from support import graph_of, output, typed
from traced import session

X = np.array([1, 2], np.float32)
BROKEN = {"type": "python", "outputs": {"y": "float[]"}, "code": "def compute(inputs, outputs):\n    1 / 0\n"}


def times(link, b):
    return {"type": "math.multiply", "links": {"a": link}, "values": {"b": b}}


def switch(index, *branches):
    links = {f"in{number}": link for number, link in enumerate(branches)}
    if isinstance(index, str):
        return {"type": "switch", "links": links | {"index": index}}
    return {"type": "switch", "links": links, "values": {"index": index}}


def reroute(link):
    return {"type": "reroute", "links": {"value": link}}


def parity(link):
    return {"type": "math.remainder", "links": {"a": link}, "values": {"b": 2}}


def choice(index, **others):
    """2x or 3x."""
    nodes = {"x": typed("float[]", X.tolist()), "two": times("x.value", 2.0), "three": times("x.value", 3.0)}
    nodes |= {"dot": reroute("three.result"), "s": switch(index, "two.result", "dot.value"), "y": output("s.value")}
    return graph_of(**nodes | others)


def growth(index, **others):
    """Each frame doubles or trebles the state."""
    state = {"type": "feedback", "links": {"initial": "x.value", "next": "s.value"}}
    return choice(index, state=state, two=times("state.value", 2.0), three=times("state.value", 3.0), **others)


ALTERNATING = {"clock": {"type": "time"}, "odd": parity("clock.frame")}


def repeated(index, **others):
    inner = choice(index, y=output("s.value") | {"name": "x"}, **others).nodes
    return graph_of(g={"type": "group", "repeat": 5, "nodes": inner}, y=output("g.x"))


@pytest.mark.parametrize("optimize", [True, False])
def test_only_the_chosen_branch_runs_whatever_its_type(optimize):
    branches = switch("which.value", "text.value", "ball.geometry", "bad.y", "unlinked.image")
    others = {"text": typed("string", "a"), "ball": {"type": "geometry.sphere"}, "bad": BROKEN}
    graph = graph_of(which=typed("int"), **others, unlinked={"type": "image.blur"}, s=branches, y=output("s.value"))
    runner = kg.Runner(graph, optimize=optimize)
    assert runner.run()["y"] == "a" and runner.stats.launches == 0
    runner.set("which", 1)
    assert runner.run()["y"]["points"].shape[1] == 3
    for index, node, words in [
        (2, "bad", "Zero"),
        (3, "unlinked", "nothing yet"),
        (4, "s", "'in4'"),
        (-1, "s", "is -1"),
    ]:
        runner.set("which", index)
        with pytest.raises(kg.Error, match=words) as caught:
            runner.run()
        assert caught.value.node == node


def test_kernels_fuse_across_a_switch_and_a_reroute():
    runner = kg.Runner(choice(1, after=times("s.value", 5.0), y=output("after.result")))
    assert np.array_equal(runner.run()["y"], 15 * X) and runner.stats.launches == 1
    assert "dot" not in runner._evaluator.results
    runner.set("s.index", 0)
    assert np.array_equal(runner.run()["y"], 10 * X) and runner.stats.launches == 2


@pytest.mark.parametrize(
    ("graph", "factor"),
    [
        (growth(1), 3**4),
        (growth("odd.result", **ALTERNATING), 2 * 3 * 2 * 3),
        (repeated(1), 3**5),
        (repeated("odd.result", loop={"type": "loop"}, odd=parity("loop.index")), 2**3 * 3**2),
    ],
)
def test_frames_repeats_and_their_gradients(graph, factor):
    for optimize in (True, False):
        assert np.array_equal(kg.Runner(graph, optimize=optimize).run(frames=4)["y"], factor * X)
    name = "g.x" if "g" in graph.nodes else "x"
    assert kg.Runner(graph).vjp({"y": np.ones(2)}, [name], frames=4)[name].tolist() == [factor] * 2


def test_a_value_in_another_branch_has_no_gradient():
    runner = kg.Runner(choice("which.value", which=typed("int")))
    for index, expected in enumerate([(3, 0), (0, 3)]):
        runner.set("which", index)
        assert tuple(runner.vjp({"y": np.ones(2)}, ["two.b", "three.b"]).values()) == expected
    assert runner.vjp({"two.result": np.ones(2)}, ["two.b"])["two.b"] == 3


def test_a_simulation_in_a_branch_runs_only_if_it_may_be_chosen():
    state = {"type": "feedback", "links": {"initial": "x.value", "next": "three.result"}}
    nodes = {"state": state, "three": times("state.value", 3.0), "dot": reroute("state.value")}
    assert np.array_equal(kg.Runner(choice("odd.result", **nodes, **ALTERNATING)).run(frames=4)["y"], 27 * X)
    assert np.array_equal(kg.Runner(choice(1, **nodes)).run(frames=4)["y"], 27 * X)
    nodes |= {"state": state | {"links": {"initial": "bad.y"}}, "bad": BROKEN}
    assert np.array_equal(kg.Runner(choice(0, **nodes)).run(frames=4)["y"], 2 * X)


def test_a_viewed_node_runs_and_its_failure_stays_out_of_its_group():
    inner = choice(0, bad=BROKEN, dot=reroute("bad.y")).nodes
    evaluator = Evaluator(graph_of(g={"type": "group", "nodes": inner}, y=output("g.y")), Options("cpu"))
    evaluator.evaluate(evaluator.plan.steps)
    assert "g.bad" not in evaluator.results
    evaluator.evaluate(evaluator.plan.steps, wanted=["g.bad"])
    assert evaluator.results["g.bad"].error and evaluator.results["y"].ok


def test_cycles_and_loose_ends_are_errors():
    for nodes, words in [
        ({"dot": reroute("other.value"), "other": reroute("dot.value")}, "cycle"),
        ({"s": switch("s.value", "two.result")}, "cycle"),
        ({"dot": {"type": "reroute"}}, "node 'dot'.*nothing yet"),
        ({"s": switch("x.value", "two.result")}, "expected one int|takes int"),
    ]:
        with pytest.raises(kg.Error, match=words):
            kg.Runner(choice(1, **nodes)).run()


def test_a_package_and_a_script_hold_the_chosen_branch(tmp_path):
    graph = growth("which.value", which=typed("int", 1), bad=BROKEN)
    graph = edits.set_link(graph, ("s", "in0"), ("bad", "y"))
    package = kg.load_package(packages.build(tmp_path / "a.kgpack", graph))
    assert np.array_equal(package.run(frames=2)["y"], 9 * X)
    with pytest.raises(kg.Error, match="chooses the branch of node 's'"):
        package.set("which", 0)
        package.run()
    scripts.export(graph, tmp_path / "a.py")
    assert np.array_equal(scripts.frames_of(tmp_path / "a.py", 2)[1]["/y"], 9 * X)
    with pytest.raises(kg.Error, match=r"node 's': .*its index depends on time"):
        packages.build(tmp_path / "b.kgpack", growth("odd.result", **ALTERNATING))


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_package_and_a_script_follow_the_keys_of_an_index(is_linked, tmp_path):
    cuts = [{"frame": frame, "value": index, "ease": "hold"} for frame, index in [(11, 0), (13, 1), (16, 0)]]
    if is_linked:
        keys = {"value": [key | {"value": bool(key["value"])} for key in cuts]}
        graph = growth("which.value", which=typed("bool") | {"keys": keys})
    else:
        graph = edits.set_keys(growth(0), "s", keys={"index": [{"frame": 11, "value": 0, "ease": "linear"}, *cuts[1:]]})
    graph = edits.set_settings(graph, start=10)
    expected = np.cumprod([2, 2, 2, 3, 3, 3, 2, 2])[:, None] * X
    for runner in (kg.Runner(graph), kg.load_package(packages.build(tmp_path / "a.kgpack", graph))):
        assert np.array_equal([runner.step()["y"] for _ in expected], expected)
    scripts.export(graph, tmp_path / "a.py")
    assert np.array_equal([frame["/y"] for frame in scripts.frames_of(tmp_path / "a.py", 8)], expected)


def test_onnx_has_each_branch_inside_an_if():
    graph = choice("which.value", which=typed("int", 0), s=switch("which.value", "two.result", "dot.value", "x.value"))
    written = model(graph, 18, "g")
    assert "Mul" not in [node.op_type for node in written.graph.node]
    run = session(written).run
    for index, factor in enumerate([2, 3, 1]):
        assert np.array_equal(run(None, {"which": np.array(index, np.int32)})[0], factor * X)
    with pytest.raises(Exception, match="Reshape"):
        run(None, {"which": np.array(3, np.int32)})
    assert np.array_equal(
        session(model(choice(1, two=BROKEN, s=switch(1, "two.y", "dot.value")), 12, "g")).run(None, {})[0], 3 * X
    )
    with pytest.raises(kg.Error, match="one type and rank"):
        model(edits.set_link(graph, ("s", "in2"), ("which", "value")), 18, "g")
