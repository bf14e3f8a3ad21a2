"""Memory over many frames and edits, time over many nodes, and the examples' frame rates. See docs/performance.md.

    python tests/benchmarks/scaling.py [memory] [code_edits] [chain] [growth] [gallery]

The exit status is 1 if a target is missed.
"""

import gc
import sys
import time
import tracemalloc

import numpy as np
import psutil
import workloads

import kernelgraph as kg
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.playback.live import Live
from kernelgraph.worker.protocol.messages import Evaluate, Job
from kernelgraph.worker.protocol.views import View

FRAMES, EDITS = 10_000, 300
EDITED = """
format = 1
[nodes.clock]
type = "time"
[nodes.edited]
type = "kernel"
inputs = { a = "float[]", b = "float" }
outputs = { result = "float[]" }
values = { a = [0, 1] }
links = { b = "clock.time" }
code = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.result[wp.tid()] = inputs.a[wp.tid()] * FACTOR + inputs.b
'''
[nodes.last]
type = "math.add"
links = { a = "edited.result" }
"""
SIMULATION = """
format = 1
[nodes.grid]
type = "geometry.grid"
[nodes.grains]
type = "geometry.scatter"
links = { geometry = "grid.geometry" }
values = { count = 500 }
[nodes.pile]
type = "sim.particles"
links = { geometry = "grains.geometry" }
"""


def memory():
    """A particle simulation: a group, a loop, feedback, bundles, and a hash grid that is rebuilt in every substep."""
    runner, sizes = kg.Runner(kg.loads(SIMULATION), device="cpu"), []
    for frame in range(1, FRAMES + 1):
        runner.step()
        if frame % 1000 == 0:
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    growth = max(sizes) / sizes[0]
    print(
        f"memory: {sizes[0]:.1f} MiB at frame 1,000 and {sizes[-1]:.1f} MiB at frame {FRAMES:,}, at most "
        f"{growth:.3f}x (target 1.02x); {runner.stats.launches:,} launches, {runner.stats.built:,} structures built"
    )
    return growth <= 1.02


def code_edits():
    """The editor's evaluation: each edit runs as a draft, and then fused as it plays. Every fifth is broken."""
    graph, views, sizes = kg.loads(EDITED), ((View("last"), ""),), []
    live = Live(Job(graph), Evaluator(graph, Options("cpu"), 2**30))
    for edit in range(1, EDITS + 1):
        job = Job(kg.loads(EDITED.replace("FACTOR", f"{edit}.5" if edit % 5 else str(edit))))
        live.evaluate(Evaluate(job, views, reset=True))
        assert live.evaluator.results["last"].ok == bool(edit % 5)
        for frame in (1, 2, 3):
            live.evaluate(Evaluate(None, views, frame=frame, is_playing=True))
        if edit % 50 == 0:
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    growth = sizes[-1] / sizes[-3]
    print(
        f"code edits: {', '.join(f'{size:.0f}' for size in sizes)} MiB after each 50, {growth:.3f}x over the last 100 "
        f"(target 1.03x); {live.evaluator.stats.compiles} compiles"
    )
    return growth <= 1.03


def chain_seconds(length):
    text, began = workloads.chain(length), time.perf_counter()
    (result,) = kg.Runner(kg.loads(text), device="cpu").run().values()
    assert result.tolist() == [length, length + 1]
    return time.perf_counter() - began


def chain():
    lengths = np.array([100, 1000, 10_000])
    chain_seconds(2)  # compiles
    times = np.median([[chain_seconds(length) for length in lengths] for _ in range(5)], axis=0)
    ratios = times / lengths / (times[0] / lengths[0])
    for length, seconds, ratio in zip(lengths, times, ratios, strict=True):
        print(f"chain of {length:,}: {seconds * 1000:.0f} ms, {ratio:.2f}x the time a node of the shortest")
    return ratios[1] <= 1.5


def cost(action):
    """Its CPU seconds, and the peak of what it allocates."""
    gc.freeze()  # or a collection of all that the benchmark holds would be charged to it
    began = time.process_time()
    action()
    seconds = time.process_time() - began
    tracemalloc.start()
    action()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    gc.unfreeze()
    return seconds, peak


def growth():
    """Each action on each shape of graph, at 100 nodes, which is a large graph, and at ten times that."""
    worst = np.zeros(2)
    for shape in workloads.SHAPES:
        usual, tenfold = workloads.actions(shape(100)), workloads.actions(shape(1000))
        for name in usual:
            usual[name]()  # compiles, and fills caches
            small, large = cost(usual[name]), cost(tenfold[name])
            ratios = np.divide(large, np.maximum(small, (0.002, 2**16)))  # less than these is noise
            worst = np.maximum(worst, ratios)
            print(
                f"{shape.__name__}, {name}: {large[0] * 1000:.0f} ms ({ratios[0]:.1f}x), "
                f"{large[1] / 2**20:.1f} MiB ({ratios[1]:.1f}x)"
            )
    print(f"ten times the size: at most {worst[0]:.1f}x the time and {worst[1]:.1f}x the memory (target 20x)")
    return worst.max() <= 20


def gallery():
    """An example that does not move is computed afresh for each frame."""
    rates = {}
    for name, path in workloads.live_examples().items():
        runner = kg.Runner(kg.load(path), device="cpu", threads=2)
        runner.run(frames=2)
        before = runner.stats.evaluated
        runner.step()
        is_still, began = runner.stats.evaluated == before, time.perf_counter()
        for _ in range(frames := 30 if is_still else 300):
            if is_still:
                runner.invalidate()
            runner.step()
        rates[name] = frames / (time.perf_counter() - began)
        print(f"{name}: {rates[name]:.0f} frames a second (target 15)")
    return min(rates.values()) >= 15


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, code_edits, chain, growth, gallery)}
    met = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(0 if all(met) else 1)
