"""Kernelgraph beside plain Warp, Numba and Taichi on the CPU, measured in one run. See docs/performance.md.

Needs the `bench` extra. The exit status is 1 if a target is missed or a result differs.
"""

import argparse
import contextlib
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import workloads
from peers import with_warp
from targets import Targets, print_row

import kernelgraph as kg
from kernelgraph.model import examples
from kernelgraph.runtime.devices import start_warp
from kernelgraph.runtime.launching.threads import cores

sys.path.append(str(Path(__file__).parents[1]))
from support import graph_of, kernel, output, random, typed

GRAPHS = Path(__file__).parent / "graphs"
SIX = {
    "ripple": lambda: {"points": random(2_000_000, 3) * 2 - 1},
    "chain": lambda: {"x": random(4_000_000)},
    "heat": lambda: {"start": random(2048, 2048)},
    "julia": lambda: {"size": 1024},
    "nbody": lambda: {"points": random(4096, 3)},
    "histogram": lambda: {"x": random(4_000_000)},
}
STYLES = {
    "life": lambda: {"x": np.int32(random(2048, 2048) < 0.3)},
    "guarded": lambda: {"x": random(2048, 2048)},
    "sharpen": lambda: {"x": random(1024, 1024, 4)},
    "volume": lambda: {"x": random(160, 160, 160)},
    "blur": lambda: {"x": random(1024, 1024)},
    "mandelbrot": lambda: {"size": 1024},
    "sum": lambda: {"x": random(4_000_000)},
    "neighbours": lambda: {"points": random(50_000, 3)},
    "library": SIX["chain"],
}
AS_KERNELS = {"library": "chain"}  # the graph that plain Warp runs instead
GALLERY = {"pond": 20, "coral": 10, "smoke": 5, "flock": 10, "splash": 2, "cloth": 5}  # frames
GALLERY |= {name: 2 for name in workloads.live_examples() if name not in (*GALLERY, *SIX, *STYLES)}
FOUR_TIMES = ("splash", "cloth", "flock", "smoke")  # as fast as they run as written
TINY_NODES, STENCILS, STENCIL_SIZE = 100, 20, 16_000_000
RUN = ("-m", "kernelgraph", "run", "--device", "cpu")


class Entrant(NamedTuple):
    run: Callable
    read: Callable
    prepare: Callable = lambda: None  # not timed


class Time(NamedTuple):
    best: float
    median: float

    def __str__(self):
        return f"{self.best * 1000:.2f} ({self.median * 1000:.2f})"


def ours(graph, values, frames=1, **options):
    runner, latest = kg.Runner(graph, device="cpu", **options), {}
    for name, value in values.items():
        runner.set(name, value)

    def forget():
        latest.clear()
        runner.invalidate()

    return Entrant(lambda: latest.update(runner.run(frames, copy=False)), lambda: latest, forget)


def race(entrants, rounds):
    """They take turns, so that a busy moment slows them all alike."""
    seconds = {name: [] for name in entrants}
    for _ in range(rounds + 1):  # the first compiles
        for name, entrant in entrants.items():
            # A short run follows an untimed one, by when the last entrant's threads have stopped spinning.
            for _ in range(2 if seconds[name] and min(seconds[name]) < 0.05 else 1):
                entrant.prepare()
                began = time.perf_counter()
                entrant.run()
                taken = time.perf_counter() - began
            seconds[name].append(taken)
    return {name: Time(min(taken[1:]), statistics.median(taken[1:])) for name, taken in seconds.items()}


def flattened(result):
    parts = map(flattened, result.values()) if isinstance(result, dict) else [np.float64(result).ravel()]
    return np.concatenate(list(parts))


def ratios(rows, others, ours="Checked"):
    """By case, how many times faster ours is than the fastest of the others."""
    return {case: min(row[other].best for other in others) / row[ours].best for case, row in rows.items()}


class Report(Targets):
    def __init__(self, options):
        super().__init__()
        self.options, self.differences = options, []

    def chosen(self, names):
        return [name for name in names if not self.options.cases or name in self.options.cases]

    def compare(self, case, name, result, expected, tolerance=1e-4, outliers=0.0):
        result, expected = flattened(result), flattened(expected)
        wrong = np.mean(~np.isclose(result, expected, rtol=0, atol=tolerance * abs(expected).max()))
        if wrong > outliers:
            self.differences.append(f"{case}: {wrong:.2%} of the results of {name} differ")

    def against_warp(self, case, values, peers=None):
        def load(name):
            substitute = self.options.graphs / f"{name}.kgraph"
            return kg.load(substitute if substitute.exists() else GRAPHS / substitute.name)

        entrants = {
            "Warp": Entrant(*with_warp.script(load(AS_KERNELS.get(case, case)), values)),
            **{name: Entrant(*peer(**values)) for name, peer in (peers or {}).items()},
            "Unchecked": ours(load(case), values, checked=False),
            "Checked": ours(load(case), values),
        }
        times = race(entrants, self.options.rounds)
        # Warp's serial sum of floats is itself far out.
        expected = np.sum(np.float64(values["x"]) ** 2) if case == "sum" else entrants["Warp"].read()
        for name in list(entrants)[1:]:
            is_chaotic = case == "julia" and name in (
                "Numba, fastmath",
                "Taichi",
            )  # fast maths moves the points near the set's edge
            self.compare(case, name, entrants[name].read(), expected, outliers=0.02 * is_chaotic)
        return times

    def six(self):
        if not (cases := self.chosen(SIX)):
            return
        from peers import with_numba, with_taichi  # slow, and the other tables do without them

        def measure(case):
            peers = {
                "Numba": partial(getattr(with_numba, case), jit=with_numba.EXACT),
                "Numba, fastmath": partial(getattr(with_numba, case), jit=with_numba.FAST_MATHS),
                "Taichi": getattr(with_taichi, case),
            }
            return self.against_warp(case, SIX[case](), peers)

        rows = table("Graph", cases, measure)
        title, over_peer = "The six against the better of Numba and Taichi", ratios(rows, ["Numba", "Taichi"])
        self.mean(title, over_peer, least=2.5 if len(cases) == len(SIX) else 0)
        self.worst(title, over_peer, least=0.9)
        self.mean("The same, with fastmath too", ratios(rows, ["Numba", "Numba, fastmath", "Taichi"]))
        self.mean("The six, checked time over unchecked", ratios(rows, ["Checked"], "Unchecked"))
        self.worst("The six against plain Warp", ratios(rows, ["Warp"]), least=1)

    def styles(self):
        if rows := table("Other styles", self.chosen(STYLES), lambda case: self.against_warp(case, STYLES[case]())):
            self.worst("Other styles against plain Warp", ratios(rows, ["Warp"]), least=1)

    def gallery(self):
        def simulate(case):
            entrant = partial(ours, kg.load(examples.paths()[case]), {}, GALLERY[case])
            entrants = {
                "As written": entrant(optimize=False, checked=False),
                "Unchecked": entrant(checked=False),
                "Checked": entrant(),
            }
            times = race(entrants, self.options.rounds)
            for name in ("Unchecked", "Checked"):
                self.compare(case, name, entrants[name].read(), entrants["As written"].read(), 1e-3, outliers=0.01)
            return {name: Time(*np.divide(taken, GALLERY[case])) for name, taken in times.items()}

        if gains := ratios(table("Example, a frame", self.chosen(GALLERY), simulate), ["As written"]):
            self.worst("The examples against running as written", gains, least=1)
        for case in self.chosen(FOUR_TIMES):
            self.target(f"{case} against running as written", gains[case], least=4)

    def tiny(self):
        if not self.chosen(["tiny"]):
            return
        values = {"x": random(16)}
        state = {"type": "feedback", "links": {"initial": "x.value", "next": f"k{TINY_NODES - 1}.y"}}
        graph = stencils(TINY_NODES, "state.value", x=typed("float[]"), state=state)
        runner = kg.Runner(graph, device="cpu")
        runner.set("x", values["x"])
        loop = Entrant(*with_warp.script(graph, values))
        loop.run()
        self.compare("tiny", "Checked", runner.run(), loop.read())
        runner.step()
        launches = runner.stats.launches
        runner.step()
        title = f"{TINY_NODES} tiny nodes, {runner.stats.launches - launches} launches"
        entrants = {
            "wp.launch": loop,
            "Steady frame": Entrant(partial(runner.step, copy=False), None),
            "After invalidate": ours(graph, values),
        }
        (row,) = table("Overhead", [title], lambda _: race(entrants, 10 * self.options.rounds)).values()
        ratio = row["Steady frame"].best / row["wp.launch"].best
        self.target("A steady frame of tiny nodes, time over a loop of wp.launch", ratio, most=1)

    def repeats(self):
        if not self.chosen(["repeats"]):
            return
        inner, values = stencils(2, "x.value", x=typed("float[]")), {"x": random(16)}
        nodes = inner.nodes | {"result": inner.nodes["result"] | {"name": "x"}}
        group = {"type": "group", "nodes": nodes, "repeat": TINY_NODES // 2, "links": {"x": "x.value"}}
        graph = graph_of(x=typed("float[]"), g=group, result=output("g.x"))
        loop = Entrant(*with_warp.script(stencils(TINY_NODES, "x.value", x=typed("float[]")), values))
        entrants = {"wp.launch": loop, "After invalidate": ours(graph, values)}
        title = f"A group of 2 tiny nodes, repeated {TINY_NODES // 2} times"
        (row,) = table("Overhead", [title], lambda _: race(entrants, 10 * self.options.rounds)).values()
        self.compare("repeats", "Checked", entrants["After invalidate"].read(), loop.read())
        ratio = row["After invalidate"].best / row["wp.launch"].best
        self.target("A repeated group of tiny nodes, time over a loop of wp.launch", ratio, most=1)

    def memory(self):
        if not self.chosen(["memory"]):
            return
        body = "i = wp.tid()\noutputs.y[i] = float(i % 7)"
        start = kernel(body, inputs={"size": "int"}, dim=["size"], links={"size": "size.value"})
        script = "import sys, kernelgraph as kg; r = kg.Runner(kg.load(sys.argv[1]), 'cpu'); "
        script += "r.set('size', int(sys.argv[2])); r.run()"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "stencils.kgraph"
            stencils(STENCILS, "start.y", size=typed("int"), start=start).save(path)
            commands = {
                "Runner": lambda size: ["-c", script, path, str(size)],
                "kernelgraph run": lambda size: [*RUN, path, "--set", f"size={size}", "--out", folder],
            }
            for name, command in commands.items():
                *_, empty, full = (
                    peak_memory(command(size)) for size in (1, STENCIL_SIZE) * 2
                )  # the first two compile
                arrays = (full - empty) / (4 * STENCIL_SIZE)
                self.target(f"Peak memory of {STENCILS} stencils in arrays, {name}", arrays, most=4)


def stencils(count, source, **nodes):
    """A row of nodes that cannot be fused, since each reads its neighbours' results."""
    body = """
    i = wp.tid()
    outputs.y[i] = 0.5 * (inputs.x[wp.max(i - 1, 0)] + inputs.x[wp.min(i + 1, inputs.x.shape[0] - 1)])
    """
    for k in range(count):
        nodes[f"k{k}"] = kernel(body, dim="x", links={"x": f"k{k - 1}.y" if k else source})
    return graph_of(**nodes, result=output(f"k{count - 1}.y"))


def peak_memory(arguments):
    """Of a Python process and its children together, in bytes, sampled every millisecond."""
    process, peak = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.001)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return peak


def table(title, cases, measure):
    """Prints each case's times as they come, and how many times faster than the first entrant the last two are."""
    rows = {}
    for case in cases:
        rows[case] = row = measure(case)
        first, *_ = row.values()
        gains = {f"{name}, gain": f"{first.best / row[name].best:.1f}×" for name in list(row)[-2:]}
        if len(rows) == 1:
            print_row(title, *row, *gains, is_heading=True)
        print_row(case, *row.values(), *gains.values())
    return rows


def main():
    cases = [*SIX, *STYLES, *GALLERY, "tiny", "repeats", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default all: {', '.join(cases)}")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--graphs", type=Path, default=GRAPHS, help="a folder of CASE.kgraph files to time instead")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"there is no case called {', '.join(unknown)}")
    start_warp()
    print(f"{cores()} cores, {platform.machine()}. Best time in ms of {options.rounds} rounds (and the median).")
    report = Report(options)
    for part in (report.six, report.styles, report.gallery, report.tiny, report.repeats, report.memory):
        part()
    missed = report.show()
    print("", *report.differences or ["All results agree."], sep="\n")
    return missed or bool(report.differences)


if __name__ == "__main__":
    sys.exit(main())
