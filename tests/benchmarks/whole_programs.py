"""Whole programs in Kernelgraph, Numba and Taichi, each in a process of its own. See docs/performance.md.

Needs the `bench` extra. The exit status is 1 if a program fails, a result differs or a target is missed.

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
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from targets import Targets, print_row

PROGRAMS = Path(__file__).parent / "programs"
RUNNERS = {"As written": {"optimize": False, "checked": False}, "Unchecked": {"checked": False}, "Kernelgraph": {}}
PEERS = ("Numba", "Taichi")
ENTRANTS = ("As written", *PEERS, "Unchecked", "Kernelgraph")
SEVEN = ("cg", "diffsim", "kmeans", "lbm", "mpm", "raymarch", "sph")  # the targets against peers are for these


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


def measure(entrants, program):
    """Each one's best time, after a run that compiles, and its last result. They take turns."""
    os.environ["TI_ENABLE_PYBUF"] = "0"  # or it reports that its output is redirected
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):  # Taichi announces itself
        runs = {entrant: prepare(entrant, program) for entrant in entrants}
    results, laps = {entrant: run() for entrant, run in runs.items()}, {entrant: [] for entrant in entrants}
    while any(len(own) < 5 or (sum(own) < 2 and len(own) < 50) for own in laps.values()):
        for entrant, run in runs.items():
            for _ in range(5):  # so that it finds its own arrays in the cache
                start = time.perf_counter()
                results[entrant] = run()
                laps[entrant].append(time.perf_counter() - start)
    arrays = {entrant: np.array(last.to_numpy() if entrant == "Taichi" else last) for entrant, last in results.items()}
    return {entrant: (min(laps[entrant]), arrays[entrant]) for entrant in entrants}


def measure_all(program):
    """In new processes, so that no other's idle threads take a core.

    Checked and unchecked share one, since a process's luck varies by more than they differ.
    """
    for entrants in *([entrant] for entrant in ENTRANTS[:-2]), ENTRANTS[-2:]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured = pool.submit(measure, entrants, program).result()
        yield from measured.items()


def error(result, reference, outliers):
    """The largest difference, outliers aside, over the reference's largest magnitude."""
    if result.shape != reference.shape or not np.isfinite(result).all() or not reference.any():
        return np.inf
    return np.quantile(np.abs(result - reference), 1 - outliers) / np.abs(reference).max()


def race(title, programs, differences):
    """Prints each program's times. Gives the speed over the better peer's and as written, and the cost of checks."""
    print_row(f"{title}, best ms", *ENTRANTS, "Against the better peer", is_heading=True)
    over_peer, over_written, checks = {}, {}, {}
    for program in programs:
        case, seconds, results = load(program, "case"), {}, {}
        for entrant, measured in measure_all(program):
            seconds[entrant], results[entrant] = measured
            found = error(results[entrant], results["As written"], getattr(case, "outliers", 0))
            if not found <= case.tolerance:
                differences.append(f"{program}: {entrant} differs by {found:.1e}, over {case.tolerance:.0e}")
        ours = seconds["Kernelgraph"]
        over_peer[program] = min(seconds[peer] for peer in PEERS) / ours
        over_written[program], checks[program] = seconds["As written"] / ours, ours / seconds["Unchecked"]
        print_row(program, *(f"{1e3 * taken:.1f}" for taken in seconds.values()), f"{over_peer[program]:.2f}×")
    return over_peer, over_written, checks


def main():
    programs = sorted(path.parent.name for path in PROGRAMS.glob("*/case.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"by default all: {', '.join(programs)}")
    chosen = parser.parse_args().programs or programs
    if unknown := set(chosen) - set(programs):
        parser.error(f"there is no program called {', '.join(unknown)}")

    targets, differences = Targets(), []
    if seven := [program for program in chosen if program in SEVEN]:
        over_peer, over_written, checks = race("The seven", seven, differences)
        targets.mean("The seven against the better peer", over_peer, least=2 if len(seven) == len(SEVEN) else 0)
        targets.worst("The seven against the better peer", over_peer, least=0.9)
        targets.worst("The seven against running as written", over_written, least=1)
        targets.worst("The seven, checked time over unchecked", checks, most=1.1)
    if others := [program for program in chosen if program not in SEVEN]:
        over_peer, over_written, checks = race("Other styles", others, differences)
        targets.mean("The others against the better peer", over_peer)
        targets.worst("The others against the better peer", over_peer)
        targets.worst("The others against running as written", over_written, least=1)
        targets.mean("The others, checked time over unchecked", checks)
    missed = targets.show()
    print("", *differences or ["All results agree."], sep="\n")
    return missed or bool(differences)


if __name__ == "__main__":
    sys.exit(main())
