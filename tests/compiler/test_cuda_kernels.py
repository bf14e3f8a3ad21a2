"""The kernels that are made for CUDA. They are run on stand-ins for GPUs, and compiled to PTX."""

import numpy as np
import pytest
import warp as wp

import kernelgraph as kg
import pretend_gpu
from kernelgraph.runtime.compiling import binaries
from kernelgraph.runtime.compiling.builds import Target
from kernelgraph.runtime.cuda import kernels
from kernelgraph.runtime.gradients import optimizers
from support import failure, graph_of, kernel, output, random, runner_for, typed

ACCUMULATING = """
i, j = wp.tid()
x = inputs.x[i, j]
if x < inputs.least:
    return
wp.atomic_add(outputs.sums, 0, wp.vec2d(wp.float64(x), wp.float64(1.0)))
outputs.rows[i] += x
for _ in range(inputs.turns):
    wp.atomic_max(outputs.most, i, 1, x)
    wp.atomic_min(outputs.fewest, -1, j)
outputs.columns[j] += x
"""


@pytest.fixture
def gpu():
    with pretend_gpu.gpus(1) as (made,):
        yield made


def ptx_of(runner):
    builds = runner._evaluator.kernels.builds
    fusions = [build.translation.fusion for build in builds._known.values()]
    return [builds.get(fusion, Target(None)).module.code(None, 256)[1].decode() for fusion in fusions]


@pytest.mark.parametrize("in_blocks", [False, True])
def test_updates_are_combined_in_a_block_before_one_atomic(in_blocks, gpu, monkeypatch):
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", in_blocks)  # with which 256 fibers meet at the barriers
    outputs = {
        "sums": {"type": "vec2d[]", "shape": [1]},
        "rows": {"type": "float[]", "shape": [7]},
        "most": {"type": "float[,]", "shape": [7, 2], "fill": -9},
        "fewest": {"type": "int[]", "shape": [2], "fill": 999},
        "columns": {"type": "float[]", "shape": [101]},
    }
    inputs = {"x": "float[,]", "least": "float", "turns": "int"}
    x = np.random.default_rng(0).integers(-8, 9, (7, 101)).astype(np.float32)
    x[3], x[:, :5] = -8, -8
    node = kernel(ACCUMULATING, inputs=inputs, outputs=outputs)
    runner = runner_for(node, {"x": x, "least": -2, "turns": 2}, device="cuda")
    found, kept = runner.run(), np.where(x < -2, 0, x)
    assert found["k.sums"].tolist() == [[kept.sum(), (x >= -2).sum()]]
    assert (found["k.rows"].tolist(), found["k.columns"].tolist()) == (kept.sum(1).tolist(), kept.sum(0).tolist())
    assert found["k.most"].tolist() == [[-9, row.max() if row.max() >= -2 else -9] for row in x]
    assert found["k.fewest"].tolist() == [999, 5]
    if not in_blocks:
        (ptx,) = ptx_of(runner)
        assert ".shared" in ptx and "bar.sync" in ptx and "trap;" not in ptx


def test_the_librarys_reductions_use_blocks(gpu):
    nodes = {name: {"type": f"array.{name}", "links": {"x": "x.value"}} for name in ("sum", "max")}
    graph = graph_of(x=typed("float[]"), **nodes, total=output("sum.result"), most=output("max.result"))
    runner = kg.Runner(graph, device="cuda")
    runner.set("x", x := random(1000))
    found = runner.run()
    assert (found["total"], found["most"]) == (np.float32(x.sum(dtype=float)), x.max())
    builds = runner._evaluator.kernels.builds._known.values()
    assert sum(build.translation.is_padded for build in builds) == 2


def test_a_fault_ends_a_loop_that_seldom_looks_for_one(gpu):
    body = "k = wp.tid()\nwhile inputs.x[k] < inputs.limit:\n    k += 1\noutputs.y[wp.tid()] = float(k)"
    node = kernel(body, inputs={"x": "float[]", "limit": "float"})
    runner = runner_for(node, {"x": np.arange(600), "limit": 598.5}, device="cuda")
    assert (runner.run()["k.y"] == 599).all()
    assert "ld.volatile" in ptx_of(runner)[0]
    assert "index 3 is outside inputs.x" in str(failure(node, {"x": [1, 2, 3], "limit": 4}, device="cuda"))


@pytest.mark.parametrize("kernel", [kernels.repeat, optimizers.adam], ids=["copies and checks", "optimisers"])
def test_the_runtimes_own_kernels_compile_to_ptx(kernel, gpu):
    ptx = binaries.code(kernel.module, None, 256)[1].decode()
    assert f".entry {kernel.key}" in ptx and "trap;" not in ptx
