"""Playback on a GPU. Stand-ins count its waits, allocations and downloads, and really capture and replay."""

import contextlib

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
import pretend_gpu
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from support import graph_of, kernel, output, typed

WARM = 16  # frames, after which every combination of addresses has been captured
SMALL = {
    "coral": {"react.steps": 5},
    "cloth": {"sheet.rows": 6, "sheet.columns": 6, "ball.subdivisions": 1, "drape.substeps": 5},
    "splash": {},
}
FEWER = {"coral": ("seed", [24, 24]), "splash": ("blocks", [200])}


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def any_gpu(request):
    with pretend_gpu.gpus(1) if request.param == "stand-in" else contextlib.nullcontext():
        yield


@pytest.fixture
def gpu():
    with pretend_gpu.gpus(1) as (made,):
        yield made


def leaves(results):
    return [leaf for value in results.values() for leaf in (value.values() if isinstance(value, dict) else [value])]


def assert_alike(found, expected, tolerance=0):
    for one, other in zip(leaves(found), leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)


def runners(graph, values=None):
    """On the GPU, and on the CPU with each kernel as it is written."""
    both = kg.Runner(graph, device="cuda"), kg.Runner(graph, device="cpu", optimize=False)
    for runner in both:
        for name, value in (values or {}).items():
            runner.set(name, value)
    return both


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.sampled(every=2)
def test_a_steady_frame_waits_once_and_neither_allocates_nor_downloads(name, gpu):
    graph = kg.load(examples.paths()[name])
    graph = edits.set_keys(graph, FEWER[name][0], dim=FEWER[name][1]) if name in FEWER else graph
    runner, oracle = runners(graph, SMALL[name])
    runner.run(WARM)
    for _ in range(6):
        gpu.counts.clear()
        found = runner.step()
        counts, result = gpu.counts, leaves(found)
        assert (counts["waits"], counts["allocations"], counts["captures"]) == (1, 0, 0)
        assert counts["downloads"] <= 1 + len(result)  # the fault record, and the results
        assert counts["downloaded bytes"] <= 24 + sum(leaf.nbytes for leaf in result)
        assert counts["graphs"] and counts["launches"] == counts["builds"] == (4 if name == "splash" else 0)
    assert_alike(found, oracle.run(WARM + 6))

    gpu.counts.clear()
    runner.run(WARM)
    assert gpu.counts["downloaded bytes"] < WARM * sum(leaf.nbytes for leaf in result) / 2  # of no frame but the last


def simulation(**changes):
    """`step` iterates, with the frame, a slider and the last frame's sum. It reads `shift` past its own element."""
    inputs = {"x": "float[]", "gain": "float", "frame": "int", "turn": "int", "shift": "int", "mean": "float"}
    body = """
    i = wp.tid()
    if i % 3 != inputs.turn:
        outputs.x[i] = inputs.gain * (inputs.x[i + inputs.shift] - inputs.mean) + float(inputs.frame + inputs.turn + i)
    """
    links = {"x": "state.value", "gain": "gain.value", "frame": "clock.frame", "mean": "mean.result"}
    step = kernel(body, inputs=inputs, outputs={"x": "float[]"}, links=links, iterations=3, iteration_input="turn")
    nodes = {
        "start": typed("float[]", [1.0, 2.0, 3.0, 4.0, 5.0]),
        "gain": typed("float", 0.5),
        "clock": {"type": "time"},
        "state": {"type": "feedback", "links": {"initial": "start.value", "next": "step.x"}},
        "mean": {"type": "array.mean", "links": {"x": "state.value"}},
        "step": step | {"values": {"shift": -1}},
        "out": output("step.x"),
    }
    return graph_of(**nodes | changes)


def test_single_values_change_under_a_graph_and_earlier_results_do_not(any_gpu):
    runner, oracle = runners(simulation())
    found, expected = [], []
    for frame in range(24):
        for each, results in ((runner, found), (oracle, expected)):
            if frame in (10, 14, 15, 16):
                each.set("gain", frame / 20)
            results.append(each.step(copy=False))
    for one, other in zip(found, expected, strict=True):
        assert_alike(one, other, 1e-5)


def test_a_fault_in_a_graph_names_its_node_and_line_and_spoils_nothing(any_gpu):
    runner, oracle = runners(simulation())
    runner.run(WARM)
    runner.set("step.shift", 2)
    with pytest.raises(kg.Error, match=r"index [56] is outside inputs.x, of shape \(5,\)") as caught:
        runner.step()
    assert (caught.value.node, caught.value.line) == ("step", 5)
    runner.set("step.shift", -1)
    assert_alike(runner.step(), oracle.run(WARM + 1), 1e-5)


def test_a_crash_in_a_graph_is_an_error(gpu):
    runner, _ = runners(simulation())
    runner.run(WARM)
    gpu.refusal = "crashed"
    with pytest.raises(kg.Error, match="cuda:0 has crashed"):
        runner.step()


def test_no_python_node_sees_what_came_of_a_fault(gpu, capsys):
    code = "def compute(inputs, outputs):\n    print('seen')\n    outputs.y = inputs.x"
    look = {"type": "python", "code": code, "inputs": {"x": "float[]"}, "outputs": {"y": "float[]"}}
    runner, _ = runners(simulation(look=look | {"links": {"x": "step.x"}}, out=output("look.y")))
    runner.run(WARM)
    runner.set("step.shift", 2)
    with pytest.raises(kg.Error, match="is outside"):
        runner.step()
    assert capsys.readouterr().out.count("seen") == WARM


@pytest.mark.parametrize("refused", ["capture_begin", "capture_launch"])
def test_the_launches_run_directly_if_cuda_refuses_a_graph(refused, gpu, monkeypatch):
    def refuse(*arguments, **options):
        refusals.append(refused)
        raise RuntimeError("operation not permitted when stream is capturing")

    refusals, (runner, oracle) = [], runners(simulation())
    monkeypatch.setattr(wp, refused, refuse)
    assert_alike(runner.run(WARM), oracle.run(WARM))
    assert len(refusals) == 1


def moving_ball():
    """Asks whether two points are in a ball whose size is `radius` plus a little for each frame."""
    grow = "i = wp.tid()\noutputs.g.points[i] = inputs.g.points[i] * (inputs.radius + 0.001 * float(inputs.frame))"
    ask = "i = wp.tid()\noutputs.y[i] = wp.mesh_query_point(inputs.mesh, wp.vec3(3.0 * float(i)), 99.0).sign"
    inputs = {"g": {"type": "bundle", "attributes": {"points": "vec3[]"}}, "radius": "float", "frame": "int"}
    links = {"g": "ball.geometry", "frame": "clock.frame"}
    return graph_of(
        clock={"type": "time"},
        ball={"type": "geometry.sphere", "values": {"subdivisions": 1}},
        grow=kernel(grow, inputs=inputs, outputs={"g": "bundle"}, dim="g.points", links=links, values={"radius": 1.0}),
        ask=kernel(ask, inputs={"mesh": "mesh"}, dim=[2], links={"mesh": "grow.g"}),
        out=output("ask.y"),
    )


def test_a_moving_mesh_is_checked_without_a_download(gpu):
    runner, _ = runners(moving_ball())
    for radius in (1.0, -1.0):  # a mirror turns it inside out
        runner.set("grow.radius", radius)
        for _ in range(WARM):
            gpu.counts.clear()
            assert runner.step()["out"].tolist() == [-1, 1]
        assert [gpu.counts[event] for event in ("waits", "downloaded bytes", "allocations")] == [1, 24 + 8, 0]
    runner.set("grow.radius", np.inf)
    with pytest.raises(kg.Error, match="some points of the mesh are NaN or infinite") as caught:
        runner.step()
    assert caught.value.node == "ask"


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_fitted_array_and_its_gradient_stay_on_the_gpu(optimizer, gpu):
    body = "i = wp.tid()\nmiss = inputs.gain * inputs.x[i] - inputs.w[i][1]\nwp.atomic_add(outputs.y, 0, miss * miss)"
    inputs, links = {"x": "float[]", "w": "vec2[]", "gain": "float"}, {"x": "x.result"}
    graph = graph_of(
        x={"type": "learn.parameter", "values": {"shape": [300], "init": "uniform"}},
        k=kernel(body, inputs=inputs, outputs={"y": {"type": "float[]", "shape": [1]}}, links=links, dim="x"),
        loss=output("k.y"),
    )
    values, wrt = {"k.w": np.ones((300, 2)), "k.gain": 1.5}, ["x", "k.w", "k.gain"]
    fit, oracle = (runner.fit("loss", wrt, optimizer=optimizer, lr=1e-3) for runner in runners(graph, values))
    fit.run(3)
    gpu.counts.clear()
    fit.step()
    assert 0 < gpu.counts["downloaded bytes"] < 300
    assert fit.loss == pytest.approx(oracle.run(4), rel=1e-5) and fit.loss < fit.losses[0]
    assert_alike(fit.values, oracle.values, 1e-5)
    fit.reset()
    assert fit.run(4) == pytest.approx(oracle.loss, rel=1e-5)
