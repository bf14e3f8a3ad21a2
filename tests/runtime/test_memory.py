"""Memory that is taken over, shared between threads or let go of: nothing stale shows, and nothing stays behind."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.editing import edits
from kernelgraph.runtime.compiling.builds import Builds, Target
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from support import drift, drifted, failure, graph_of, kernel, output, random, runner_for, typed

LARGE = 2**20 + 3  # floats: enough to be updated in place


def reversal(source, **keys):
    """It cannot be fused, and differs on every frame."""
    body = "i = wp.tid()\noutputs.y[len(inputs.x) - 1 - i] = inputs.x[i] + float(inputs.frame)"
    inputs, links = {"x": "float[]", "frame": "int"}, {"x": source, "frame": "clock.frame"}
    return kernel(body, inputs=inputs, links=links, **keys)


def reversals(*devices):
    nodes = {f"n{k}": reversal(f"n{k - 1}.y" if k else "x.value", device=device) for k, device in enumerate(devices)}
    return graph_of(x=typed("float[]"), clock={"type": "time"}, **nodes, out=output(f"n{len(devices) - 1}.y"))


def in_place_beside_a_copy():
    """`z` takes the memory of the input `y`, while the output `y` starts as that input and has no memory."""
    return graph_of(
        x=typed("float[]"),
        clock={"type": "time"},
        a=reversal("x.value"),
        b=kernel(
            "i = wp.tid()\noutputs.y[i] += 1.0\noutputs.z[i] = 2.0 * inputs.y[i]",
            inputs={"y": "float[]"},
            outputs={"y": "float[]", "z": "float[]"},
            links={"y": "a.y"},
        ),
        c=kernel("i = wp.tid()\noutputs.y[i] = 3.0 * inputs.x[i]", links={"x": "b.y"}),
        y=output("c.y"),
        z=output("b.z"),
    )


def assert_is_right(runner):
    runner.set("x", x := random(LARGE))
    results = runner.run()
    np.testing.assert_array_equal(results["z"], 2 * x[::-1])
    np.testing.assert_array_equal(results["y"], 3 * (x[::-1] + 1))


def test_an_output_starts_as_its_input_though_another_takes_that_memory(device):
    assert_is_right(kg.Runner(in_place_beside_a_copy(), device=device))


def test_an_output_that_a_fused_kernel_reads_does_not_hide_the_input_whose_memory_it_takes(device):
    double = "i = wp.tid()\noutputs.y[i] = 2.0 * inputs.x[i]"
    nodes = {name: kernel(double, links={"x": f"{source}.y"}) for source, name in ("ab", "bc")}
    ends = {"b_out": output("b.y"), "c_out": output("c.y")}
    graph = graph_of(x=typed("float[]"), clock={"type": "time"}, a=reversal("x.value"), **nodes, **ends)
    (runner := kg.Runner(graph, device=device)).set("x", x := random(LARGE))
    np.testing.assert_equal(runner.run(), {"b_out": 2 * x[::-1], "c_out": 4 * x[::-1]})


def test_no_output_takes_the_memory_of_an_input_that_another_starts_as(device):
    body, ports = "i = wp.tid()\noutputs.z[i] = 7.0\noutputs.y[i] += 1.0", {"z": "float[]", "y": "float[]"}
    node = kernel(body, inputs={"y": "float[]"}, outputs=ports, links={"y": "a.y"})
    nodes = {"a": reversal("x.value"), "b": node, "y": output("b.y"), "z": output("b.z")}
    runner = kg.Runner(graph_of(x=typed("float[]"), clock={"type": "time"}, **nodes), device=device)
    runner.set("x", x := random(LARGE))
    np.testing.assert_equal(runner.run(), {"y": x[::-1] + 1, "z": np.full(LARGE, 7)})


def test_a_fused_output_can_be_two_inputs_of_a_kernel_that_is_compiled_as_written():
    body = "i = wp.tid()\nwp.atomic_cas(outputs.y, i, 0.0, inputs.p[i] + inputs.q[i])"
    both = kernel(body, inputs={"p": "float[]", "q": "float[]"}, links={"p": "a.y", "q": "a.y"})
    first = kernel("i = wp.tid()\noutputs.y[i] = 2.0 * inputs.x[i]", values={"x": [1.0, 2.0]})
    assert kg.Runner(graph_of(a=first, b=both, y=output("b.y")), device="cpu").run()["y"].tolist() == [4, 8]


def test_kernels_fused_as_for_cuda_are_right_and_compile_to_sound_ptx(monkeypatch):
    kernel_key = Builds.kernel_key
    monkeypatch.setattr(Builds, "kernel_key", lambda *arguments: replace(kernel_key(*arguments), threaded=False))
    runner = kg.Runner(in_place_beside_a_copy(), device="cpu")
    assert_is_right(runner)
    builds = runner._evaluator.kernels.builds
    (program,) = (build.translation for build in builds._known.values() if build.translation.fusion.links)
    ptx = builds.get(program.fusion, Target(None)).module.code(None, 256)[1].decode()
    assert program.fusion.cells and "atom.global.add.f32" in ptx and "trap;" not in ptx


def test_an_undocumented_builtin_writes_to_no_input():
    node = kernel("wp.array_store(outputs.x, wp.tid(), 7.0)", outputs={"x": "float[]"}, links={"x": "x.value"})
    results = kg.Runner(graph_of(x=typed("float[]", [1.0]), k=node, a=output("x.value"), b=output("k.x"))).run()
    assert (results["a"].tolist(), results["b"].tolist()) == ([1.0], [7.0])


@pytest.mark.gpu
@pytest.mark.parametrize("size", [50, LARGE])
def test_a_copy_on_another_device_is_never_stale(size):
    runner = kg.Runner(reversals("cpu", "cuda", "cpu", "cuda"))
    runner.set("x", x := np.arange(size, dtype=np.float32))
    for frame in range(3):
        np.testing.assert_array_equal(runner.step()["out"], x + 4 * frame)


@pytest.mark.parametrize(
    ("body", "made"),
    [
        ("outputs.y[0, 64 * wp.tid()] = 1.0", {"type": "float[,]", "shape": [0, "64 * x.shape[0]"]}),
        ("outputs.y[int(inputs.x[wp.tid()])] += 1.0", {"type": "float[]", "shape": [0]}),
    ],
    ids=["row", "accumulator"],
)
def test_a_fault_in_an_empty_array_touches_no_other_memory(body, made, device):
    error = failure(kernel(body, outputs={"y": made}), {"x": np.zeros(2**22, np.float32)}, device=device)
    assert "is outside outputs.y" in str(error)


@pytest.fixture
def no_collector():
    """It may not come round for minutes, and takes no account of the arrays' sizes."""
    gc.disable()
    yield
    gc.enable()


def test_an_edit_frees_the_arrays_of_the_plan_before_it(no_collector):
    evaluator = Evaluator(reversals("cpu", "cpu"), Options("cpu"))
    evaluator.set("x", random(LARGE))
    for fps in range(1, 9):
        evaluator.update(edits.set_settings(evaluator.plan.graph, fps=fps))
        evaluator.outputs()
    assert evaluator.stats.allocations == 2


def test_a_result_keeps_nothing_else_of_its_runner(no_collector):
    runner = kg.Runner(reversals("cpu", "cpu"))
    runner.set("x", x := np.arange(LARGE, dtype=np.float32))
    result = runner.run()["out"]
    runner.run(2)
    evaluator = runner._evaluator
    given, spare = evaluator.results["x"].values["value"].array, evaluator.kernels.launcher.buffers._free
    arrays = list(map(weakref.ref, [given, *spare]))
    del runner, evaluator, given, spare
    assert len(arrays) > 1 and not any(array() is not None for array in arrays)
    np.testing.assert_array_equal(result, x)


def test_a_simulation_goes_on_after_its_results_are_forgotten():
    runner = kg.Runner(drift())
    for _ in range(3):
        result = runner.step()["result"]
        runner.invalidate()
        runner.invalidate()
    assert result[0] == drifted([1.0] * 3)


def test_runners_in_two_threads_keep_their_faults_apart():
    node = kernel("i = wp.tid()\noutputs.y[i] = inputs.x[i + inputs.by]", inputs={"x": "float[]", "by": "int"})

    def failures(by):
        runner, count = runner_for(node, {"x": (x := random(100_000)), "by": by}, device="cpu", threads=2), 0
        for _ in range(40):
            runner.invalidate()
            try:
                np.testing.assert_array_equal(runner.run()["k.y"], np.roll(x, -by))
            except kg.Error as error:
                count += "index 100000 is outside inputs.x" in str(error)
        return count

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(failures, [-1, 1])) == [0, 40]
