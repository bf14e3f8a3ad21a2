"""A sweep on a machine with GPUs. The coordinator sees stand-ins, and each case reports what its worker was given."""

import pytest

import pretend_gpu
from kernelgraph.model.variations import Grid, parse
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.sweeps import Sweep, Swept
from kernelgraph.worker.sweep import cluster
from kernelgraph.worker.sweep.coordinator import coordinate
from support import graph_of, kernel, output, typed

REPORT = """
import os
def compute(inputs, outputs):
    outputs.gpu, outputs.process = int(os.environ["CUDA_VISIBLE_DEVICES"].split(",")[-1]), os.getpid()
"""


@pytest.mark.parametrize(("device", "expected"), [("auto", [5, 7]), ("cuda:1", [7])])
@pytest.mark.sampled(every=2)
def test_there_is_one_worker_for_each_gpu(device, expected, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr(cluster, "CPU_COUNT", 8)
    report = {"type": "python", "code": REPORT, "inputs": {"y": "float[]"}, "links": {"y": "k.y"}}
    graph = graph_of(
        {"device": device},
        x=typed("float", 1.0),
        k=kernel("outputs.y[wp.tid()] = inputs.x", inputs={"x": "float"}, dim=[1], links={"x": "x.value"}),
        report=report | {"outputs": {"gpu": "int", "process": "int"}},
        gpu=output("report.gpu"),
        process=output("report.process"),
    )
    sent = []
    with pretend_gpu.gpus():
        coordinate(Sweep(Job(graph), Grid([parse("x=0:1:8")]), 1), sent.append)
    outcomes = [outcome for message in sent if isinstance(message, Swept) for outcome in message.outcomes]
    assert [outcome.status for outcome in outcomes] == ["ok"] * 8
    workers = {outcome.numbers["process"]: outcome.numbers["gpu"] for outcome in outcomes}
    assert sorted(workers.values()) == expected
