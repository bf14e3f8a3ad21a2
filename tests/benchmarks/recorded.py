"""Warp's own examples, each beside the graph that `kernelgraph record` makes of it, on the CPU with checks on.

Both sides run the same frames from the same start, with nothing rendered, and the last recorded frame is compared.
Loading and the first frame are left out. The exit status is 1 if a graph is slower or gives another result.
"""

import argparse
import contextlib
import importlib
import io
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MOST_FRAMES = 300
NO_STAGE, HEADLESS = ["--stage-path", "None"], ["--headless"]
# The script's arguments, and the attribute of its Example that the graph's output of that name should equal.
EXAMPLES = {
    "wave": (NO_STAGE, "sim_verts", "vertices"),
    "fluid": (HEADLESS, "rho0", "rho"),
    "sph": (NO_STAGE, "x", "particle_x"),
    "dem": (NO_STAGE, "x", "particle_x"),
    "mesh": (NO_STAGE, "positions", "positions"),
    "nvdb": (NO_STAGE, "positions", "positions"),
    "raycast": (HEADLESS, "pixels", "pixels"),
    "raymarch": (HEADLESS, "pixels", "pixels"),
}


def module_of(name):
    return importlib.import_module(f"warp.examples.core.example_{name}")


def record(name, folder):
    """The graph's path. One that is already in the folder is used as it is."""
    if not (path := folder / f"{name}.kgraph").exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = ["kernelgraph", "record", module_of(name).__file__, "-o", path.name]
        arguments = ["--", "--device", "cpu", *EXAMPLES[name][0]]
        subprocess.run([sys.executable, "-m", *command, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return path


def script_of(name):
    """Functions that run a frame of the example, on the current device, and that give its result."""
    example = module_of(name).Example(**{"stage_path": None} if EXAMPLES[name][0] is NO_STAGE else {})
    return getattr(example, "step", None) or example.render, lambda: getattr(example, EXAMPLES[name][1]).numpy()


def graph_of(name, runner, camera):
    """A still picture is drawn again only if something changes, so its `camera` is moved a little."""
    outputs, moves = {}, itertools.count()

    def step():
        if camera:
            runner.set("draw.cam_pos", np.add(camera, 1e-5 * next(moves)))
        outputs.update(runner.step(copy=False) if outputs else runner.run(1, copy=False))

    return step, lambda: outputs[EXAMPLES[name][2]]


def timed(step, result, recorded, is_enough):
    """The time of each frame but the first, and the result of the last one that was recorded."""
    laps = []
    while len(laps) < max(recorded, 2) or not is_enough(laps[1:]):
        start = time.perf_counter()
        step()
        laps.append(time.perf_counter() - start)
        if len(laps) == recorded:
            kept = result().copy()
    return laps[1:], kept


def compare(name, folder, seconds):
    """The mean time of a frame of the script and of the graph, and the share of the numbers that differ."""
    import warp as wp

    import kernelgraph as kg

    graph = kg.load(record(name, folder))
    runner, frames = kg.Runner(graph, device="cpu"), graph.setting("frames")
    camera = graph.nodes["draw"]["values"]["cam_pos"] if frames == 1 else None
    with wp.ScopedDevice("cpu"), contextlib.redirect_stdout(io.StringIO()):
        theirs, expected = timed(*script_of(name), frames, lambda laps: sum(laps) > seconds or len(laps) == MOST_FRAMES)
    for _ in range(2 if sum(theirs) < 2 * seconds else 1):  # the second frame may still compile something
        ours, got = timed(*graph_of(name, runner, camera), frames, lambda laps: len(laps) >= len(theirs))
    return statistics.mean(theirs), statistics.mean(ours), np.mean(abs(got - expected) > 1e-4 * abs(expected).max())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(EXAMPLES), help=", ".join(EXAMPLES))
    parser.add_argument("--graphs", type=Path, help="A folder that keeps the recorded graphs from one run to the next.")
    parser.add_argument("--seconds", type=float, default=2.0, help="To run each script for, if its frames are short.")
    options = parser.parse_args()
    ratios, is_right = [], True
    print("| Example | Script, ms a frame | Graph, ms a frame | Speed-up |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.names:
            theirs, ours, differing = compare(name, options.graphs or Path(temporary), options.seconds)
            ratios.append(theirs / ours)
            is_right &= not differing
            remark = f" ({differing:.2%} of the numbers differ)" if differing else ""
            print(f"| {name} | {theirs * 1e3:.1f} | {ours * 1e3:.1f} | {ratios[-1]:.1f}×{remark} |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}×")
    sys.exit(0 if is_right and min(ratios) >= 1 else 1)


if __name__ == "__main__":
    main()
