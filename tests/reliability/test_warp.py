"""What Kernelgraph assumes of Warp: a caller's scopes, and the host's side of the CUDA path, on stand-ins for GPUs."""

from dataclasses import replace

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
import pretend_gpu
from kernelgraph.compiler.adjoint.translation import Question, differentiate
from kernelgraph.compiler.kernel_keys import Fusion
from kernelgraph.runtime.compiling.modules import module_for
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.launching import accumulators
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.options import Options
from kernelgraph.worker.playback.live import Live
from kernelgraph.worker.protocol.messages import Evaluate, Job
from kernelgraph.worker.protocol.views import View
from packages import build
from shell import Shell
from support import ROOT, drift, drifted, graph_of, kernel, output, random, typed

TWICE = "i = wp.tid()\noutputs.y[i] = 2.0 * inputs.x[i]"
REVERSED = "i = wp.tid()\noutputs.y[i] = inputs.x[-1 - i]"
SQUARES = "i = wp.tid()\nwp.atomic_add(outputs.y, 0, inputs.x[i] * inputs.x[i])"
PRODUCT = "p = float(1.0)\nfor j in range(inputs.x.shape[0]):\n    p *= wp.sqrt(inputs.x[j])\noutputs.y[0] += p"
ONE = {"y": {"type": "float[]", "shape": [1]}}


def chain(*nodes, x=(1, 2, 3), **options):
    """A runner of kernels called k0, k1 and so on."""
    links = ["x.value", *(f"k{k}.y" for k in range(len(nodes)))]
    linked = {f"k{k}": node | {"links": {"x": links[k]}} for k, node in enumerate(nodes)}
    runner = kg.Runner(graph_of(x=typed("float[]"), **linked, out=output(links[-1])), **options)
    runner.set("x", x)
    return runner


@pytest.fixture
def gpus():
    with pretend_gpu.gpus() as made:
        yield made


def test_nothing_runs_under_a_capture_and_nothing_is_spoilt(tmp_path):
    runner = chain(kernel(TWICE), kernel(SQUARES, outputs=ONE), device="cpu")
    fit = runner.fit("out", ["x"], optimizer="sgd", lr=0.0625)
    package = kg.load_package(build(tmp_path / "a.kgpack", drift()))
    with wp.ScopedCapture(device="cpu"):
        for attempt in (runner.run, fit.step, package.run, lambda: runner.gradients("out", ["x"])):
            with pytest.raises(kg.Error, match="while Warp is capturing on cpu"):
                attempt()
    assert (runner.run()["out"], fit.run(1)) == (56, 14)


def test_a_callers_tape_and_device_are_left_alone(gpus):
    with wp.Tape() as tape, wp.ScopedDevice(gpus[1]):
        gpus[1].refusal = "full"
        runner = chain(kernel(TWICE), kernel(SQUARES, outputs=ONE), device="cpu")
        assert runner.fit("out", ["x"], optimizer="sgd", lr=0.0625).run(1) == 14
    assert not tape.launches


def test_warp_arrays_are_read_wherever_and_however_they_lie(gpus):
    runner, whole = chain(kernel(TWICE), device="cpu"), wp.array([1, 2, 3], dtype=float, device="cpu")
    picked = wp.indexedarray(whole, wp.array([2, 0], dtype=int, device="cpu"))
    for given, expected in ((whole.to(gpus[1]), [2, 4, 6]), (whole[::2], [2, 6]), (picked, [6, 2])):
        runner.set("x", given)
        assert runner.run()["out"].tolist() == expected


def test_values_and_gradients_cross_between_two_gpus_and_the_cpu(gpus):
    nodes = kernel(TWICE, device="cuda:1"), kernel(REVERSED, device="cpu"), kernel(SQUARES, outputs=ONE, device="cuda")
    runner = chain(*nodes)
    for x in (random(5), 2 * random(5), random(9), random(0)):
        runner.set("x", x)
        np.testing.assert_allclose(runner.run()["out"], 4 * x @ x, rtol=1e-5)
        np.testing.assert_allclose(runner.gradients("out", ["x"])["x"], 8 * x, rtol=1e-5)


@pytest.mark.parametrize("optimize", [False, True])
def test_a_crashed_gpu_is_blamed_on_its_node_and_reported_from_then_on(optimize, gpus):
    runner = chain(kernel(TWICE), kernel(REVERSED), device="cuda", optimize=optimize)
    with pretend_gpu.crashing(gpus[0], after=1), pytest.raises(kg.Error, match="cuda:0 has crashed") as caught:
        runner.run()
    assert caught.value.node == "k1"
    for later in (runner, chain(kernel(TWICE), device="cuda")):
        with pytest.raises(kg.Error, match="start Python again"):
            later.run()
    assert chain(kernel(TWICE), device="cpu").run()["out"].tolist() == [2, 4, 6]


def test_a_worker_ends_with_its_gpu_and_names_the_node(tmp_path):
    source = f"""
import contextlib, sys
def compute(inputs, outputs):
    sys.path.append({str(ROOT / "tests")!r})
    import pretend_gpu
    sys.scopes = contextlib.ExitStack()
    sys.scopes.enter_context(pretend_gpu.crashing(sys.scopes.enter_context(pretend_gpu.gpus())[0]))
    outputs.y = [1.0]
"""
    setup = {"type": "python", "code": source, "outputs": {"y": "float[]"}}
    graph = graph_of({"device": "cpu"}, setup=setup, k=kernel(TWICE, device="cuda", links={"x": "setup.y"}))
    complaint = Shell(tmp_path)("run g.kgraph", graph, status=1)
    assert "node 'k'" in complaint and "crashed on the GPU" in complaint


def test_playback_shows_and_restores_state_that_is_on_a_gpu(gpus):
    live = Live(job := Job(drift()), Evaluator(job.graph, Options("cuda"), 2**30))
    views = ((View("k"), ""),)
    live.evaluate(Evaluate(job, views))
    for frame in (20, 7, 21):
        while (answer := live.evaluate(Evaluate(None, views, frame=frame))).position.frame != frame:
            assert not answer.is_stuck
        result = live.evaluator.results["k"]
        assert result.note == "cuda:0" and result.values["y"].array[0] == drifted([1] * (frame + 1))
        assert all(answer.previews) and answer.previews


def test_a_full_gpu_is_an_error_that_passes(gpus):
    runner = chain(kernel(TWICE), kernel(SQUARES, outputs=ONE), device="cuda")
    assert runner.run()["out"] == 56
    for attempt in (runner.run, lambda: runner.gradients("out", ["x"])):
        runner.set("x", [1, 2, 4])
        gpus[0].refusal = "full"
        with pytest.raises(kg.Error, match=r"node 'k0'.*cuda:0") as caught:
            attempt()
        assert "crashed" not in str(caught.value)
        gpus[0].refusal = None
        assert runner.run()["out"] == 84


@pytest.mark.parametrize(
    "place", [(accumulators.Accumulators, "__init__"), (accumulators.Accumulators, "merges"), (Buffers, "empty")]
)
def test_memory_that_runs_out_is_an_error(place, monkeypatch):
    def refuse(*arguments):
        raise MemoryError

    runner = chain(kernel(SQUARES, outputs=ONE), x=np.ones(50_000), device="cpu")
    if place[0] is Buffers:  # so that only the copy of the output is left to do
        runner.run()
    with monkeypatch.context() as patch, pytest.raises(kg.Error, match="not enough memory"):
        patch.setattr(*place, refuse)
        runner.run()
    assert runner.run()["out"] == 50_000


def test_an_adjoint_with_a_loop_compiles_to_ptx(tmp_path):
    runner = chain(kernel(PRODUCT, outputs=ONE), device="cpu", optimize=False)
    runner.run()
    (build,) = runner._evaluator.kernels.builds._known.values()
    fusion = Fusion((replace(build.translation.kernel_key, cuda=True),))
    (adjoint,) = differentiate(Question(fusion, frozenset(["outputs.y"]), frozenset(["inputs.x"]), frozenset()))
    ptx = module_for(adjoint.translation, tmp_path).code(None, 256)[1].decode()
    assert "atom.global.add.f32" in ptx and "trap;" not in ptx
