"""Runs generated kernels, and compares them with `wp.launch` on the same text.

    python tests/fuzz.py --kernels 0:5000 --gradients 0:500 --table

It prints each failure with its source and goes on. After a crash, the file that it names at the start has the kernel.
"""

import argparse
import faulthandler
import importlib.util
import itertools
import os
import re
import sys
import tempfile
import time
import traceback
import zlib
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import warp as wp

import kernelgraph as kg
from generators.plain import kernels
from generators.plain.cases import RECORD_FAULT
from generators.plain.table import ROWS
from kernelgraph.compiler.kernel.builtins import BUILTINS
from kernelgraph.runtime import devices
from kernelgraph.runtime.compiling import builds
from kernelgraph.runtime.launching import chunks, cpu_launches, stream
from kernelgraph.runtime.launching.accumulators import Accumulators, Logs
from passes import watched_passes
from rubbish import rubbish_in_new_arrays
from support import graph_of

THREADS = (1, 2, 7)
BATCH = 20  # kernels in one of Warp's modules, and rows of the table in one kernel
REACHED = Counter()  # what the kernels so far have met, which the script prints at the end


def noted(owner, method, name, reached):
    original = getattr(owner, method)
    return mock.patch.object(owner, method, lambda *arguments: (reached.add(name), original(*arguments))[1])


@contextmanager
def settings(case):
    """Everything that is known here of the runtime's insides. Each case is compiled and run within it."""
    reached, width = set(), ("4", "8", "16")[zlib.crc32(case.name.encode()) // 3 % 3]
    with (
        rubbish_in_new_arrays(),
        mock.patch.object(stream, "_SHORTEST_SHARE", 1e-12),  # small launches are shared among threads too
        mock.patch.object(cpu_launches, "_LOGGING", 0),
        mock.patch.object(builds, "_LARGE", 400),
        mock.patch.multiple(chunks, _FEWEST_THREADS=64, _FEWEST_TERMS=128, _LOGGED_TERMS=128),
        mock.patch.object(chunks, "_MOST_COPIES", (1, 1024)[zlib.crc32(case.name.encode()) // 9 % 2]),  # or logs
        noted(Logs, "batches", "logged terms", reached),
        noted(Accumulators, "merges", "merged accumulators", reached),
        mock.patch.dict(os.environ, KERNELGRAPH_VECTOR_WIDTH=width),
        watched_passes(reached),
    ):
        yield
    # Some never reach the compiler by name, since they are written in Warp or are replaced with functions that are.
    reached |= {f"built-in {name}" for name in re.findall(r"wp\.(\w+)\(", case.source) if name in BUILTINS}
    REACHED.update([*reached, f"width {width}"])


def unreached():
    """The rows of the compiler's table of built-ins that no kernel so far has met."""
    return {name for name in BUILTINS if not REACHED[f"built-in {name}"]}


def compiled_by_warp(cases, folder):
    """The cases' kernels by name. They share a module, unoptimised, since compiling is what takes the time."""
    devices.available()  # starts Warp quietly
    source = "\n".join(["import warp as wp", RECORD_FAULT, *(case.source_for_warp for case in cases)])
    path = Path(folder, f"generated_{zlib.crc32(source.encode())}.py")
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    wp.set_module_options({"enable_backward": False, "optimization_level": 0}, module)
    return {case.name: getattr(module, case.name) for case in cases}


def launched(kernel, dim, values):
    """The arrays as `wp.launch` leaves them. `first` is the line, the number and the size of the first fault."""
    values, arguments, structures = values | {"first": np.zeros(3, np.int32)}, {}, []
    for parameter in kernel.adj.args:
        value, kind = values[name := parameter.label], parameter.type
        if isinstance(value, dict):
            structures.append(structure := _structure(value))
            arguments[name] = structure if "texels" in value else structure.id
        elif hasattr(kind, "ndim"):
            arguments[name] = wp.array(value, dtype=kind.dtype, ndim=kind.ndim, device="cpu")
        else:
            arguments[name] = kind(*value.ravel().tolist())
    wp.launch(kernel, dim, list(arguments.values()), device="cpu")
    arrays = {name: each for name, each in arguments.items() if isinstance(each, wp.array)}
    return {name: each.numpy().reshape(values[name].shape) for name, each in arrays.items()}


def _structure(parts):
    def arrays(**kinds):
        return {name: wp.array(parts[name], dtype=kind, device="cpu") for name, kind in kinds.items()}

    if "triangles" in parts:
        indices = wp.array(parts["triangles"].ravel(), dtype=int, device="cpu")
        return wp.Mesh(indices=indices, support_winding_number=True, **arrays(points=wp.vec3, velocities=wp.vec3))
    if "lowers" in parts:
        return wp.Bvh(**arrays(lowers=wp.vec3, uppers=wp.vec3, groups=int))
    if "texels" in parts:
        return wp.Texture2D(parts["texels"][0], filter_mode=1, address_mode=0, device="cpu")
    if "nanovdb" in parts:
        return wp.Volume.load_from_nvdb(parts["nanovdb"].tobytes(), "cpu")
    if "values" in parts:
        outside = float(parts["background"]) if parts["values"].ndim == 3 else (float(parts["background"]),) * 3
        return wp.Volume.load_from_numpy(parts["values"], (0, 0, 0), float(parts["voxel_size"]), outside, device="cpu")
    grid = wp.HashGrid(*parts["dimensions"].tolist(), device="cpu")
    grid.build(arrays(points=wp.vec3)["points"], float(parts["cell_size"]))
    return grid


def _give(runner, case, values):
    for name, value in values.items():
        if case.parameters[name].data != "absent":
            runner.set(f"k.{name}", value if isinstance(value, dict) else value.copy())


def _assert_same(actual, expected, label, tolerance=None):
    """To the bit, but for the bits of a NaN. A tolerance is a fraction of the largest magnitude, or of 1."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    same = actual == expected
    if actual.dtype.kind == "f":
        if tolerance is None:
            same &= np.signbit(actual) == np.signbit(expected)
        else:
            same |= np.isclose(actual, expected, 0, tolerance * np.abs(expected).max(initial=1).item())
        same |= np.isnan(actual) & np.isnan(expected)
    if not same.all():
        first = tuple(np.argwhere(~same)[0].tolist())
        wrong = f"{np.sum(~same)} of {same.size} differ, first {first}: {actual[first]!r} for {expected[first]!r}"
        raise AssertionError(f"{label}: {wrong}")


def _assert_reports(runner, line, number, size, label):
    try:
        runner.run()
    except kg.Error as error:
        assert error.line == line and (size < 0 or f"index {number} " in error.message), (
            f"{label}: the first fault is {number} on line {line}, not {error}"
        )
    else:
        raise AssertionError(f"{label}: the fault on line {line} was not reported")


def check_results(case, kernel, modes=(True, False)):
    """Each of `modes` is a value of `checked`, and costs a compile."""
    graph, rng = graph_of(k=case.node()), np.random.default_rng(zlib.crc32(case.name.encode()))
    ways = itertools.product(modes, THREADS)
    runners = {way: kg.Runner(graph, device="cpu", checked=way[0], threads=way[1]) for way in ways}
    for shape in case.shapes:
        dim, values = case.arguments(rng, shape)
        expected, earlier = launched(kernel, dim, values), None
        fault = expected.pop("first", [0])
        REACHED["launches that fault"] += bool(fault[0])
        for (checked, threads), runner in runners.items():
            label = f"{shape=}, count={values['count']}, {checked=}, {threads=}"
            _give(runner, case, values)
            if fault[0]:
                if checked:
                    _assert_reports(runner, *fault, label)
                continue
            results = values | {name.removeprefix("k."): array for name, array in runner.run().items()}
            for name, array in expected.items():
                if earlier:
                    _assert_same(results[name], earlier[name], f"{label}: {name}, against the first run")
                else:
                    _assert_same(results[name], array, f"{label}: {name}", case.tolerances.get(name))
            earlier = earlier or results


def check_gradients(case, kernel, modes=(True,)):
    """Compares the slope of a weighted sum of the outputs, along a random direction for each input."""
    graph, rng = graph_of(k=case.node()), np.random.default_rng(zlib.crc32(case.name.encode()))
    runners = [kg.Runner(graph, device="cpu", checked=mode, threads=threads) for mode in modes for threads in THREADS]
    wrt = [name for name, p in case.parameters.items() if p.element.scalar == "float64" and p.data != "absent"]
    for shape in case.shapes:
        dim, values = case.arguments(rng, shape)
        for runner in runners:
            _give(runner, case, values)
        outputs = runners[0].run()
        seeds = {name: rng.normal(size=array.shape) for name, array in outputs.items() if array.dtype == np.float64}
        found, *others = (runner.vjp(seeds, [f"k.{name}" for name in wrt]) for runner in runners)
        for other, name in itertools.product(others, found):
            _assert_same(np.asarray(other[name]), np.asarray(found[name]), f"{shape=}: {name}, against one thread")
        for name in wrt:
            direction = rng.normal(size=values[name].shape)
            terms, estimates = found[f"k.{name}"] * direction, []
            for step in (1e-6, 1e-7, 1e-5, 1e-8):  # a step may cross a branch, or be lost in rounding
                up, down = (launched(kernel, dim, values | {name: values[name] + h * direction}) for h in (step, -step))
                change = sum(np.vdot(seed, up[key[2:]] - down[key[2:]]) for key, seed in seeds.items())
                estimates.append(change / (2 * step))
                if abs(estimates[-1] - terms.sum()) < 1e-5 * max(np.linalg.norm(terms), 1):
                    break
            else:
                raise AssertionError(f"{shape=}: {name} has slope {terms.sum()}, but differences give {estimates}")


def table_kernels(rows=ROWS):
    return [kernels.table_kernel(f"table{k}", rows[k : k + BATCH]) for k in range(0, len(rows), BATCH)]


def quickest_modes(case):
    """One value of `checked`, which halves the time."""
    return [case.may_fault or zlib.crc32(case.name.encode()) % 3 > 0]


def _run(check, cases, folder, one_mode):
    """Gives the names of the cases that fail."""
    failed = []
    for start in range(0, len(cases), BATCH):
        batch = cases[start : start + BATCH]
        oracles = compiled_by_warp(batch, folder)
        try:
            oracles[batch[0].name].module.load("cpu")
        except Exception:  # one kernel that Warp refuses fails its whole module
            oracles = {}
        for case in batch:
            Path(folder, "current.py").write_text(case.source, encoding="utf-8")
            faulthandler.dump_traceback_later(300, exit=True)
            try:
                kernel = (oracles or compiled_by_warp([case], folder))[case.name]
                with settings(case):
                    check(case, kernel, **{"modes": quickest_modes(case)} if one_mode else {})
            except Exception as error:
                failed.append(case.name)
                is_plain = isinstance(error, AssertionError | kg.Error) and str(error)
                print(f"FAILED {case.name}: {error if is_plain else traceback.format_exc(-4)}\ndim = {case.dim}")
                print(case.source, flush=True)
        if oracles:
            oracles[batch[0].name].module.unload()
    return failed


def _seeds(text):
    return [
        seed for part in text.split(",") for seed in (range(*map(int, part.split(":"))) if ":" in part else [int(part)])
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernels", type=_seeds, default=[], metavar="A:B", help="seeds, such as 0:100 or 4,17")
    parser.add_argument("--gradients", type=_seeds, default=[], metavar="A:B")
    parser.add_argument("--table", action="store_true", help="also run every row of the table of built-ins")
    parser.add_argument("--one-mode", action="store_true", help="run each kernel either checked or unchecked")
    parser.add_argument("--quick", action="store_true", help="tell Clang not to optimise, which halves the time")
    options = parser.parse_args()
    wp.config.optimization_level = 0 if options.quick else None
    faulthandler.enable()
    jobs = {
        "kernels": (check_results, list(map(kernels.kernel, options.kernels))),
        "kernels of the table": (check_results, table_kernels() if options.table else []),
        "gradients": (check_gradients, list(map(kernels.smooth_kernel, options.gradients))),
    }
    summary, status = [], 0
    with tempfile.TemporaryDirectory() as folder:
        print(f"The kernel under way is in {Path(folder, 'current.py')}", flush=True)
        for title, (check, cases) in jobs.items():
            start = time.process_time()
            failed = _run(check, cases, folder, options.one_mode)
            counts = f"{len(cases)} {title} in {time.process_time() - start:.0f} s of CPU, {len(failed)} failed"
            summary += [" ".join([counts, *failed])] * bool(cases)
            status |= bool(failed)
    print(*(f"{count:8} {name}" for name, count in sorted(REACHED.items())), *summary, sep="\n")
    print(f"{len(BUILTINS) - len(missed := unreached())} of {len(BUILTINS)} built-ins; not", *sorted(missed))
    return status


if __name__ == "__main__":
    sys.exit(main())
