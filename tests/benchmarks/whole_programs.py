"""Whole programs in Kernelgraph, Numba and Taichi, each in a process of its own. See docs/performance.md.

Needs the `bench` extra. The exit status is 1 if a program fails or a result differs.

Each folder of `programs` holds graph.kgraph, with_numba.py and with_taichi.py (each `prepare(inputs) -> run`), and
case.py, which has:

    inputs()         the values of the graph's input nodes, which the peers are given too
    result(runner)   runs the graph, and gives the array to compare
    tolerance        the error allowed, as a fraction of the result's largest magnitude
    outliers         optional: the fraction of the values that may miss it, as where a ray grazes an edge
"""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

PROGRAMS = Path(__file__).parent / "programs"
RUNNERS = {"As written": {"optimize": False, "checked": False}, "Kernelgraph": {}}
PEERS = ("Numba", "Taichi")
ENTRANTS = ("As written", *PEERS, "Kernelgraph")


def load(program, module):
    return importlib.import_module(f"programs.{program}.{module}")


def prepare(entrant, program):
    """A function that runs the whole program, from its inputs."""
    case = load(program, "case")
    if entrant in PEERS:
        return load(program, f"with_{entrant.lower()}").prepare(case.inputs())
    import kernelgraph as kg

    runner = kg.Runner(kg.load(PROGRAMS / program / "graph.kgraph"), device="cpu", **RUNNERS[entrant])
    for name, value in case.inputs().items():
        runner.set(name, value)

    def run():
        runner.invalidate()
        return case.result(runner)

    return run


def measure(entrant, program):
    """The best time, after a run that compiles, and the last result."""
    os.environ["TI_ENABLE_PYBUF"] = "0"  # or it reports that its output is redirected
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):  # Taichi announces itself
        run = prepare(entrant, program)
    run()
    laps = []
    while len(laps) < 5 or (sum(laps) < 2 and len(laps) < 50):
        start = time.perf_counter()
        result = run()
        laps.append(time.perf_counter() - start)
    return min(laps), np.array(result.to_numpy() if entrant == "Taichi" else result)


def measure_alone(entrant, program):
    """In a new process, so that no other entrant's idle threads take a core."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, entrant, program).result()


def error(result, reference, outliers):
    """The largest difference, outliers aside, over the reference's largest magnitude."""
    if result.shape != reference.shape or not np.isfinite(result).all() or not reference.any():
        return np.inf
    return np.quantile(np.abs(result - reference), 1 - outliers) / np.abs(reference).max()


def main():
    programs = sorted(path.parent.name for path in PROGRAMS.glob("*/case.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"by default all: {', '.join(programs)}")
    chosen = parser.parse_args().programs or programs
    if unknown := set(chosen) - set(programs):
        parser.error(f"there is no program called {', '.join(unknown)}")

    print(f"{'Best ms':10}", *(f"{heading:>12}" for heading in (*ENTRANTS, "Better peer")))
    over_peer, over_written, differences = [], [], []
    for program in chosen:
        case, seconds, results = load(program, "case"), {}, {}
        for entrant in ENTRANTS:
            seconds[entrant], results[entrant] = measure_alone(entrant, program)
            found = error(results[entrant], results["As written"], getattr(case, "outliers", 0))
            if not found <= case.tolerance:
                differences.append(f"{program}: {entrant} differs by {found:.1e}, and may by {case.tolerance:.0e}")
        over_peer.append(min(seconds[peer] for peer in PEERS) / seconds["Kernelgraph"])
        over_written.append(seconds["As written"] / seconds["Kernelgraph"])
        print(f"{program:10}", *(f"{1e3 * s:12.1f}" for s in seconds.values()), f"{over_peer[-1]:11.2f}×", flush=True)
    print(f"\nAgainst the better peer, geometric mean: {statistics.geometric_mean(over_peer):.2f}×")
    print(f"Against the graph as written, geometric mean: {statistics.geometric_mean(over_written):.2f}×")
    print("", *differences or ["All results agree."], sep="\n")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
