"""How long compiling takes: as a kernel grows, and beside an earlier checkout. See docs/performance.md.

    git worktree add ../earlier 14e6f40
    python tests/benchmarks/compile_time.py [--against ../earlier] [EXAMPLE ...]

The exit status is 1 if a target is missed.
"""

import argparse
import os
import queue
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
from targets import Targets, print_row

import kernelgraph as kg
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from kernelgraph.model.graph import blank

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = ["julia", "pond", "flock", "cloth"]
SHORT = 5  # times that a step is written out
STEPS = {
    "arithmetic": ["a = a * {c} + wp.sqrt(wp.abs(a - x[i, j]))", "v = wp.cross(v, wp.vec3(a, {c}, 1.0))"],
    "a stencil": ["a = a * {c} + x[wp.clamp(i + {k} % 3 - 1, 0, x.shape[0] - 1), (j + {k}) % x.shape[1]]"],
    "branches": ["if a > {c}:", "    a = a * 0.5 - x[i, j]", "else:", "    v[{k} % 3] += a"],
    "loops": ["for t{k} in range(j % 3):", "    if a > {c}:", "        break", "    a += x[i, t{k}]"],
}


def long_kernel(step, length, version):
    lines = ["i, j = wp.tid()", f"a = x[i, j] + {version}.0", "v = wp.vec3(a)"]
    lines += [line.format(k=k, c=0.5 + k / 1024) for k in range(length) for line in step]
    lines += ["y[i, j] = a + wp.length(v)"]
    code = "\n    ".join(["@wp.kernel\ndef long(x: wp.array2d[float], y: wp.array2d[float]):", *lines])
    return edits.add_node(blank(), "k", {"type": "kernel", "code": code})


def first_run(graph):
    runner = kg.Runner(graph, device="cpu")
    runner.set("k.x", np.ones((8, 64), np.float32))
    began = time.perf_counter()
    runner.run()
    return time.perf_counter() - began


def growth(targets, rounds):
    first_run(long_kernel([], 0, 0))  # a process's first compile also prepares Warp's headers
    print_row("Seconds to compile", f"{SHORT} steps", f"{10 * SHORT} steps", is_heading=True)
    ratios = {}
    for name, step in STEPS.items():
        short, long = (min(first_run(long_kernel(step, n, k)) for k in range(rounds)) for n in (SHORT, 10 * SHORT))
        print_row(name, f"{short:.2f}", f"{long:.2f}")
        ratios[name] = long / short
    targets.worst("Compile time of a kernel ten times as long", ratios, most=15)


def time_edits(path):
    """Prints the median seconds from an edit of each kernel to its preview, through the editor's worker."""
    from kernelgraph.worker.client import Worker
    from kernelgraph.worker.protocol.messages import Died, Evaluate, Evaluated, Job
    from kernelgraph.worker.protocol.views import View

    answers, graph = queue.SimpleQueue(), kg.load(path)
    worker = Worker(answers.put)
    shown = next(name for name, node in graph.nodes.items() if node["type"] == "output")

    def evaluate(graph):
        worker.send(Evaluate(Job(graph, device="cpu"), ((View(shown), ""),)))
        while not isinstance(answer := answers.get(), Evaluated):
            assert not isinstance(answer, Died), answer
        assert answer.previews[0] and not any(status and status.error for status in answer.statuses.values())
        return answer.compiles

    try:
        text, compiles, laps = graph.dumps(), evaluate(graph), []
        for kernel in re.finditer(r"^@wp\.kernel\ndef .*?:\n", text, re.MULTILINE | re.DOTALL):
            # The edit is a line that has no effect.
            edited = kg.loads(f"{text[: kernel.end()]}    assert wp.abs({len(laps)}) >= 0\n{text[kernel.end() :]}")
            began = time.perf_counter()
            before, compiles = compiles, evaluate(edited)
            laps += [time.perf_counter() - began] * (compiles > before)
    finally:
        worker.close()
    print(statistics.median(laps))


def in_checkout(checkout, *arguments):
    """Runs Python with that checkout's packages and an empty kernel cache. Gives its seconds and its output."""
    packs = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["entry-points"]["kernelgraph.nodes"]
    with tempfile.TemporaryDirectory() as folder:
        # This hides the installed project's list of node packs, which may be another.
        (metadata := Path(folder, "kernelgraph-0.dist-info")).mkdir()
        (metadata / "METADATA").write_text("Name: kernelgraph\nVersion: 0\n")
        (metadata / "entry_points.txt").write_text("\n".join(["[kernelgraph.nodes]", *map(" = ".join, packs.items())]))
        path = os.pathsep.join([folder, *(str(checkout.resolve() / part) for part in ("app", "nodes", "resources"))])
        environment, began = os.environ | {"PYTHONPATH": path, "WARP_CACHE_PATH": folder}, time.perf_counter()
        printed = subprocess.check_output([sys.executable, *map(str, arguments)], env=environment, cwd=folder)
        return time.perf_counter() - began, printed


def against(targets, earlier, names, rounds):
    run = "-m", "kernelgraph", "run", "--frames", 1, "--device", "cpu", "--out", "out"
    measures = {
        "From an edit to the preview": lambda at, path: float(in_checkout(at, __file__, "--edit", path)[1]),
        "The first result on an empty cache": lambda at, path: in_checkout(at, *run, path)[0],
    }
    for title, measure in measures.items():
        print_row(f"{title}, seconds", "Earlier", "Now", is_heading=True)
        ratios = {}
        for name in names:
            # Both take the earlier file, and they take turns.
            (path,) = earlier.resolve().glob(f"resources/**/{examples.paths()[name].name}")
            then, now = np.min([[measure(at, path) for at in (earlier, CHECKOUT)] for _ in range(rounds)], axis=0)
            print_row(name, f"{then:.2f}", f"{now:.2f}")
            ratios[name] = now / then
        targets.worst(f"{title}, time over the earlier checkout's", ratios, most=1.25)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("examples", nargs="*", metavar="EXAMPLE", help=f"by default {', '.join(EXAMPLES)}")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="compare with it, instead of timing growth")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--edit", type=Path, help=argparse.SUPPRESS)
    options, targets = parser.parse_args(), Targets()
    if options.edit:
        return time_edits(options.edit)
    if options.against:
        against(targets, options.against, options.examples or EXAMPLES, options.rounds)
    else:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["WARP_CACHE_PATH"] = cache
            growth(targets, options.rounds)
    return targets.show()


if __name__ == "__main__":
    sys.exit(main())
