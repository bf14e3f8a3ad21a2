"""Keys and `start` give the same results in every way of running a graph."""

import numpy as np
import pytest

import kernelgraph as kg
import packages
import scripts
from kernelgraph.export import onnx
from kernelgraph.model.editing import animation, edits
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.playback.timeline import Timeline
from support import graph_of, kernel, output, typed

START, FRAMES = 1001, 9
PUSH = """
i = wp.tid()
turned = wp.quat_rotate(inputs.turn, wp.vec3d(wp.float64(1.0), wp.float64(2.0), wp.float64(0.5)))
outputs.y[i] = inputs.x[i] * inputs.keep + inputs.push[i] + turned[i] + wp.float64(inputs.frame)
"""


def keys(*pairs, **more):
    return [{"frame": START + frame, "value": value} | more for frame, value in pairs]


def simulation(**changes):
    """Keys on a kernel's inputs, on an input node, on a library node in a repeated group, and on a first state."""
    inputs = {"x": "double[]", "keep": "double", "push": "vec3d", "turn": "quatd", "frame": "int"}
    turns = (0, [0, 0, 0, 1]), (3, [0, 0.6, 0, 0.8]), (5, [0.36, 0.8, 0, 0.48]), (9, [-0.8, -0.6, 0, 0])
    curves = {"push": keys((1, [0, 1, 2]), (4, [3, 0.5, 4]), (6, [4, 2, 9]), (12, [9, 0, 10])), "turn": keys(*turns)}
    inner = {
        "x": typed("double[]"),
        "scale": {"type": "math.multiply", "links": {"a": "x.value"}, "keys": {"b": keys((0, 1), (8, 0))}},
        "out": output("scale.result") | {"name": "x"},
    }
    nodes = {
        "keep": {"type": "input", "data": "double", "keys": {"value": keys((2, 0.5), (6, 1), ease="linear")}},
        "clock": {"type": "time"},
        "state": {"type": "feedback", "links": {"initial": "first.value", "next": "k.y"}},
        "first": {"type": "input", "data": "double[]", "keys": {"value": keys((-1, [0, 0, 0]), (1, [2, 4, 6]))}},
        "k": kernel(PUSH, inputs=inputs, outputs={"y": "double[]"}, keys=curves)
        | {"links": {"x": "state.value", "keep": "keep.value", "frame": "clock.frame"}},
        "twice": {"type": "group", "repeat": 2, "nodes": inner, "links": {"x": "k.y"}},
        "y": output("k.y"),
        "faded": output("twice.x"),
    }
    return graph_of({"start": START, "frames": FRAMES}, **nodes | changes)


def stepped(runner, count=FRAMES):
    return [scripts.flat(runner.step()) for _ in range(count)]


def test_a_run_gives_what_the_keys_say():
    constant = {"push": keys((0, [1, 2, 3])), "turn": keys((0, [0, 0, 0, 1]))}
    runner, state = kg.Runner(edits.set_keys(simulation(), "k", keys=constant)), np.array([1.0, 2.0, 3.0])
    for frame in range(FRAMES):
        state = state * np.interp(frame, [2, 6], [0.5, 1]) + [2, 4, 3.5] + START + frame
        t, results = frame / 8, runner.step()
        np.testing.assert_allclose(results["y"], state, rtol=1e-14)
        np.testing.assert_allclose(results["faded"], state * (1 - 3 * t**2 + 2 * t**3) ** 2, rtol=1e-14)


def test_the_interpreter_playback_a_package_a_script_and_a_checkpoint_agree(tmp_path):
    graph = simulation()
    expected = stepped(kg.Runner(graph, optimize=False))
    package = kg.load_package(packages.build(tmp_path / "g.kgpack", graph))
    scripts.export(graph, tmp_path / "g.py")
    (first := kg.Runner(graph)).run(4)
    first.save_state(tmp_path / "state")
    (second := kg.Runner(graph)).load_state(tmp_path / "state")
    runs = stepped(kg.Runner(graph)), stepped(package), scripts.frames_of(tmp_path / "g.py", FRAMES), stepped(second, 5)
    for run in runs:
        for found, right in zip(run, expected[-len(run) :], strict=True):
            scripts.assert_agree(found, right)

    for other in (edits.set_settings(graph, start=1000), animation.set_at(graph, "keep", "value", 0.5, START)):
        with pytest.raises(kg.Error, match="another graph"):
            kg.Runner(other).load_state(tmp_path / "state")

    # A value that is set takes the place of the keys, even after they have been played.
    for runner in (first, package):
        runner.set("keep", 0.25)
        right = kg.Runner(edits.set_value(graph, "keep", "value", 0.25)).run()
        scripts.assert_agree(scripts.flat(runner.run()), scripts.flat(right))


def test_scrubbing_gives_the_same_and_a_changed_key_compiles_nothing():
    evaluator = Evaluator(first := simulation(), Options(), budget=2**26)
    timeline = Timeline(evaluator)

    def seek(frame):
        timeline.jump_towards(START + frame)
        timeline.run_to(START + frame, frozenset(["faded"]), deadline=np.inf)
        return evaluator.results["faded"].values["value"].array

    compiles = []
    for graph in (first, animation.set_at(first, "k", "push", [7, 7, 7], START + 2)):
        timeline.edit(graph)
        timeline.reset()
        expected = stepped(kg.Runner(graph))
        for frame in (6, 2, 0, 7):
            assert (seek(frame) == expected[frame]["/faded"]).all()
        compiles.append(evaluator.stats.compiles)
    assert compiles[0] == compiles[1] and timeline.position.diverged is None


@pytest.mark.parametrize("frames", [1, 8])
def test_the_gradient_of_an_input_with_keys_is_for_their_values(frames):
    graph, weights = simulation(), np.array([1.0, -2.0, 0.5])
    sockets = {"keep": ("keep", "value"), "first": ("first", "value"), "k.push": ("k", "push"), "k.turn": ("k", "turn")}
    found = kg.Runner(graph).vjp({"faded": weights}, sockets, frames)
    evaluator = Evaluator(graph, Options(optimize=False))

    def loss(node, port, values):
        changed = [
            key | {"value": row} for key, row in zip(graph.nodes[node]["keys"][port], values.tolist(), strict=True)
        ]
        evaluator.update(animation.set_curve(graph, node, port, changed))
        evaluator.reset()
        for _ in range(frames):
            total = evaluator.outputs()["faded"] @ weights
            evaluator.advance()
        return total

    for name, (node, port) in sockets.items():
        values = np.array([key["value"] for key in graph.nodes[node]["keys"][port]], float)
        for way in 1e-6 * np.random.default_rng(0).normal(size=(2, *values.shape)):
            slope = (loss(node, port, values + way) - loss(node, port, values - way)) / 2
            assert np.sum(found[name] * way) == pytest.approx(slope, rel=1e-4, abs=1e-11), name


def test_a_fit_changes_the_keys_that_a_group_has_from_its_input_node():
    inner = {"x": {"type": "input", "data": "float", "keys": {"value": keys((0, 0), (4, 1), ease="linear")}}}
    group = {"type": "group", "nodes": inner | {"y": output("x.value")}}
    miss = {"type": "learn.mse_loss", "links": {"input": "g.y"}, "values": {"target": 2.0}}
    graph = graph_of({"start": START, "frames": 2}, g=group, miss=miss, loss=output("miss.result"))
    fit = kg.Runner(graph).fit("loss", ["g.x"], optimizer="sgd", lr=0.8)
    assert fit.run(1) < 1e-10 and kg.Runner(fit.graph).run()["loss"] < 1e-10
    assert fit.graph.nodes["g"]["keys"]["x"] == keys((0, pytest.approx(2.1)), (4, pytest.approx(1.7)), ease="linear")


def test_a_static_input_and_a_model_refuse_keys():
    node = kernel("pass", inputs={"n": {"type": "int", "static": True}}, dim=[1], keys={"n": keys((0, 1))})
    with pytest.raises(kg.Error, match="input 'n': a static input cannot have keys"):
        kg.Runner(graph_of(k=node)).run()
    graph = graph_of(x=typed("float[]"), m={"type": "math.add", "links": {"a": "x.value"}, "keys": {"b": keys((0, 1))}})
    with pytest.raises(kg.Error, match="input 'b' has keys"):
        onnx.model(graph, onnx.OPSET, "m")
