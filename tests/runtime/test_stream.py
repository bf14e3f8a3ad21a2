"""Launches that wait in the stream: Ctrl+C among them, their memory, and their faults."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model import limits
from kernelgraph.runtime.launching import stream, threads
from packages import build
from support import graph_of, kernel, output, random, typed

SUMMING = kernel(
    "i = wp.tid()\noutputs.u[i] = 0.5 * inputs.u[i - 1]\nwp.atomic_add(outputs.total, 0, inputs.u[i])",
    inputs={"u": "float[]"},
    outputs={"u": "float[]", "total": {"type": "float[]", "shape": [1]}},
    iterations=2,
)


def test_ctrl_c_at_any_line_leaves_no_lock_held_and_no_command_waiting():
    runner = kg.Runner(graph_of(k=SUMMING, u=output("k.u"), total=output("k.total")), "cpu", threads=2)
    runner.set("k.u", x := random(20_000))
    expected, traced = runner.run(), sys.gettrace()

    def interrupt(frame, event, _):
        if frame.f_code.co_filename == stream.__file__ and frame.f_code.co_name != "deferring":
            if event == "line" and next(lines) == last:
                raise KeyboardInterrupt
            return interrupt

    for last in itertools.count():  # noqa: B007
        lines = itertools.count()
        runner.set("k.u", x + 1)
        sys.settrace(interrupt)
        try:
            runner.run()
            break
        except KeyboardInterrupt:
            runner.set("k.u", x)
        finally:
            sys.settrace(traced)
        other = ThreadPoolExecutor(1)
        np.testing.assert_equal(other.submit(runner.run).result(60), expected)
        lock = threads.pool_of(os.getpid()).lock
        assert other.submit(lambda lock=lock: lock.acquire(blocking=False) and not lock.release()).result()
    assert last > 30


def test_the_memory_of_launches_that_wait_counts_against_the_limit(monkeypatch):
    node = kernel("i = wp.tid()\noutputs.u[i] = wp.sin(inputs.u[i])", inputs={"u": "float[]"}, outputs={"u": "float[]"})
    runner = kg.Runner(graph_of(k=node | {"iterations": 200}, u=output("k.u")), "cpu")
    runner.set("k.u", x := random(2**20))
    runner.run()
    buffers = runner._evaluator.kernels.launcher.buffers
    monkeypatch.setattr(limits, "free_memory", lambda: 10 * x.nbytes)  # as if no block were ever written to
    monkeypatch.setattr(limits, "UNCHECKED_BYTES", x.nbytes)
    with pytest.raises(kg.Error, match="more than is free"):
        runner.vjp({"u": x}, ["k.u"])
    assert buffers.stats.allocations < 20


def test_a_package_is_tiled_and_names_the_line_of_a_fault(tmp_path):
    body = "i, j = wp.tid()\nassert inputs.u[i, j] < 9.0\noutputs.u[i, j] = inputs.u[i - 1, j] + 1.0"
    node = kernel(body, inputs={"u": "float[,]"}, outputs={"u": "float[,]"}, iterations=8, links={"u": "x.value"})
    graph, x = graph_of(x=typed("float[,]"), k=node, u=output("k.u")), np.floor(2 * random(1024, 512))
    package = kg.load_package(build(tmp_path / "a.kgpack", graph, {"x": x}), threads=1)
    package.set("x", x)
    np.testing.assert_array_equal(package.run()["u"], np.roll(x, 8, axis=0) + 8)
    assert package.kernels.launcher.stream.tiles
    package.set("x", x + 4)
    with pytest.raises(kg.Error) as caught:
        package.run()
    assert (caught.value.node, caught.value.line) == ("k", 4)
