"""Runs the tests that need a GPU, and then times frames beside hand-written Warp with graph capture. See docs/gpu.md.

Both sides wait for the GPU once a frame, and download only the last frame's result. The exit status is 1 if a test
fails, a result differs, or Kernelgraph is the slower.
"""

import argparse
import contextlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import warp as wp

import kernelgraph as kg
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from kernelgraph.runtime import devices

TESTS = Path(__file__).parents[1]
NOISE = 1.05


def coral(size):
    graph = edits.set_keys(kg.load(examples.paths()["coral"]), "seed", dim=[size, size])

    def by_hand():
        from peers.with_capture import coral

        return coral(size)

    return graph, by_hand


def splash():
    graph = edits.set_link(kg.load(examples.paths()["splash"]), ("water", "value"), ("solver", "water"))

    def by_hand():
        from peers.with_capture import splash

        start = edits.set_link(graph, ("water", "value"), ("blocks", "water"))
        return splash(kg.Runner(start, device="cpu").run(1)["water"]["points"])

    return graph, by_hand


def seconds_a_frame(run, frames, laps):
    """A run of `frames` is taken from one twice as long, so that neither the first frames nor the download count."""

    def best(count):
        times = []
        for _ in range(laps):
            began = time.perf_counter()
            run(count)
            times.append(time.perf_counter() - began)
        return min(times)

    return (best(2 * frames) - best(frames)) / frames


def compare(name, graph, by_hand, frames, laps):
    """Whether the results agree and Kernelgraph is no slower."""
    runner, theirs = kg.Runner(graph, device="cuda:0"), by_hand()

    def ours(count):
        (result,) = runner.run(count).values()
        return result["points"] if isinstance(result, dict) else result

    difference = np.abs(ours(2) - theirs(2)).max()  # of few frames, since water is chaotic
    own, other = (seconds_a_frame(run, frames, laps) for run in (ours, theirs))
    print(f"{name:14}{1e6 * other:14.0f}{1e6 * own:14.0f}{own / other:8.2f}{difference:12.1e}", flush=True)
    return difference < 1e-3 and own <= NOISE * other


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-tests", action="store_true", help="only the benchmark")
    parser.add_argument("--pretend", action="store_true", help="on a stand-in, at a tiny size: the times mean nothing")
    options = parser.parse_args()
    if not (options.pretend or "cuda:0" in devices.available()):
        return "There is no GPU that Warp can use. To see that this script works, add --pretend."
    plugin = ["-p", "pretend_gpu"] * options.pretend
    passes = [
        options.no_tests
        or not subprocess.call([sys.executable, "-m", "pytest", "-m", "gpu", *plugin], cwd=TESTS.parent)
    ]

    cases = {"coral 200²": coral(200), "coral 2048²": coral(2048), "splash": splash()}
    with contextlib.ExitStack() as stack:
        if options.pretend:
            sys.path.append(str(TESTS))
            import pretend_gpu

            stack.enter_context(pretend_gpu.gpus())
            cases = {"coral 16²": coral(16), "splash": splash()}
        print(wp.get_device("cuda:0").name)
        print(f"{'µs a frame':14}{'By hand':>14}{'Kernelgraph':>14}{'Ratio':>8}{'Difference':>12}")
        frames, laps = (2, 1) if options.pretend else (200, 5)
        passes += [compare(name, *case, frames, laps) for name, case in cases.items()]
    return not all(passes)


if __name__ == "__main__":
    sys.exit(main())
