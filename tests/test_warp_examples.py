"""Every kernel in the installed Warp's core, optim and tile examples, as a node that is linked to its own file.

Each script is run where it lies. Its launches are watched, and the node is given the same arguments. Only a sample is
run unless KERNELGRAPH_TEST_WARP_EXAMPLES is set.
"""

import ast
import collections
import contextlib
import functools
import inspect
import os
import re
import sys
import types
import warnings
from pathlib import Path

import numpy as np
import pytest
import warp as wp
import warp.examples
from warp._src import context

import kernelgraph as kg
from kernelgraph.model.signature.top_level import is_kernel, kernels_in
from kernelgraph.model.types import STRUCTURES

FOLDER = Path(warp.examples.__file__).parent
FILES = [file for part in ("core", "optim", "tile") for file in sorted((FOLDER / part).glob("example_*.py"))]
SAMPLE = ["example_wave", "example_tile_matmul"]
SMALL = {"--headless": None, "--stage-path": "None", "--device": "cuda", "--width": "96", "--height": "48"}
SMALL |= dict.fromkeys(["--num-frames", "--train-iters", "--num-steps", "--spin-up-steps", "--lead-steps"], "4")
SMALL |= {"--sim-substeps": "1", "--pressure-iterations": "4", "--segment-size": "2", "--slices": "2"}
COMPARED = (0, 2)  # the launches of each kernel. The first is often on zeros, and later ones are left out.
# The kernels whose nodes stop or differ, and why.
FAULTS = {
    ("example_work_queue", "process_queue"): "the script writes past the end of its queue's buffer",
    ("example_tile_mlp", "compute"): "it needs blocks of 32 threads, so Warp cannot compile it for the CPU either",
}


def defined_in(file):
    return [node for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))) if is_kernel(node)]


def builder_for(file, kernel, **keys):
    """`kernel` is a name, or a kernel that a factory has made."""
    builder = kg.Builder()
    if isinstance(kernel, str):
        builder.add("k", "kernel", code_file=file, kernel=kernel, **keys)
    else:
        builder.add("k", kernel, **keys)
    return builder


def test_nearly_every_kernel_has_its_ports_read():
    names = [(file, name) for file in FILES for name in kernels_in(file.read_text(encoding="utf-8"))]
    for file, name in names:
        assert builder_for(file, name).graph.spec("k", {}).outputs, (file.name, name)
    assert len(names) - len(FAULTS) >= 0.95 * sum(len(defined_in(file)) for file in FILES) > 90


class Watcher:
    def __init__(self, file, monkeypatch):
        self.file, self.launch, self.is_busy = file, context.launch, False
        self.counts, self.faults, self.bundles, self.captured = collections.Counter(), {}, {}, None
        for owner in (wp, context):
            monkeypatch.setattr(owner, "launch", self.watch)
        monkeypatch.setattr(wp, "ScopedCapture", self.capture)
        monkeypatch.setattr(wp, "capture_launch", lambda graph: [launch() for launch in graph])
        monkeypatch.setattr(wp, "clear_kernel_cache", lambda: None)
        monkeypatch.setattr(wp.config, "track_memory", False)  # so that it is put back
        for alias in ("cuda", "cuda:0"):  # scripts that ask for a GPU get the CPU
            monkeypatch.setitem(context.runtime.device_map, alias, wp.get_device("cpu"))
        monkeypatch.setattr(wp.config, "enable_backward", False)
        monkeypatch.setattr(wp.Mesh, "__init__", self.noting(wp.Mesh.__init__, self.mesh))
        monkeypatch.setattr(wp.HashGrid, "__init__", self.noting(wp.HashGrid.__init__, self.new_grid))
        monkeypatch.setattr(wp.HashGrid, "build", self.noting(wp.HashGrid.build, self.grid))
        load = wp.Volume.load_from_nvdb
        monkeypatch.setattr(wp.Volume, "load_from_nvdb", lambda file, device=None: self.volume(load, file, device))

    @contextlib.contextmanager
    def capture(self, *_, **__):
        self.captured = []
        yield types.SimpleNamespace(graph=self.captured)
        self.captured = None

    def noting(self, method, note):
        def noted(*arguments, **named):
            method(*arguments, **named)
            if not self.is_busy:
                note(*inspect.signature(method).bind(*arguments, **named).args)

        return noted

    def mesh(self, mesh, *_):
        def bundle():
            velocities = {"velocities": mesh.velocities.numpy()} if mesh.velocities else {}
            return {"points": mesh.points.numpy(), "triangles": mesh.indices.numpy().reshape(-1, 3)} | velocities

        self.bundles[mesh.id] = bundle

    def new_grid(self, grid, *sizes):
        grid.sizes = sizes[:3]

    def grid(self, grid, points, radius, *_):
        self.bundles[grid.id] = {"points": points.numpy().copy(), "cell_size": radius, "dimensions": grid.sizes}.copy

    def volume(self, load, file, device):
        volume = load(data := file.read() if hasattr(file, "read") else file, device)
        self.bundles.setdefault(volume.id, {"nanovdb": np.frombuffer(data, np.uint8)}.copy)
        return volume

    def watch(self, kernel, dim, inputs=(), outputs=(), *rest, **options):
        launch = functools.partial(self.launch, kernel, dim, inputs, outputs, *rest, **options)
        if self.is_busy or FOLDER not in Path(kernel.func.__code__.co_filename).parents:
            return launch()
        if self.captured is not None:
            return self.captured.append(functools.partial(self.watch, *launch.args, **options))
        name = kernel.func.__name__
        if options.get("adjoint") or self.counts[name] > max(COMPARED):
            return None
        self.counts[name] += 1
        if self.counts[name] - 1 not in COMPARED:
            return launch()
        given = dict(zip(inspect.signature(kernel.func).parameters, [*inputs, *outputs], strict=True))
        keys = {"dim": np.ravel(dim).tolist()}
        if keys["dim"][1:] and options.get("block_dim") == keys["dim"][-1]:  # as `wp.launch_tiled` has it
            keys |= {"block_dim": keys["dim"].pop()}
        self.is_busy = True
        try:
            results = self.run_node(kernel if "<locals>" in kernel.func.__qualname__ else name, keys, given)
        except kg.Error as error:
            self.faults[name] = str(error)
            return None  # with no checks, the launch might write anywhere
        finally:
            self.is_busy = False
        before = {path: array.numpy().copy() for path, array in arrays_in(given)}
        launch()
        for path, array in arrays_in(given):
            if difference := differs(results.get(path, before[path]), array.numpy()):
                self.faults[name] = f"{path}: {difference}"
        return None

    def run_node(self, kernel, keys, given):
        graph = builder_for(self.file, kernel, **keys).graph
        spec, values = graph.spec("k", {}), collections.defaultdict(dict)
        runner = kg.Runner(graph, device="cpu")
        for path, port in spec.signature.arguments:
            parameter, *members = path.split(".")
            value = functools.reduce(getattr, members, given[parameter])
            name, _, attribute = port.partition(".")[2].partition(".")
            if spec.inputs[name].type.name in STRUCTURES:
                value = self.bundles[int(getattr(value, "value", value))]()
            else:
                value = value.numpy() if isinstance(value, wp.array) else np.array(getattr(value, "value", value))
            values[name] = values[name] | {attribute: value} if attribute else value
        for name, value in values.items():
            runner.set(f"k.{name}", value)
        found = {name.removeprefix("k."): value for name, value in runner.run().items()}
        members = {f"{n}.{m}": a for n, bundle in found.items() if isinstance(bundle, dict) for m, a in bundle.items()}
        return found | members


def arrays_in(values, prefix=""):
    for name, value in values.items():
        if isinstance(value, wp.array):
            yield prefix + name, value
        elif wp.types.is_struct(value):
            yield from arrays_in({member: getattr(value, member) for member in value._cls.vars}, f"{prefix}{name}.")


def differs(found, expected):
    """By more than the manual allows: not at all for integers, and by 1e-4 of the largest magnitude for floats."""
    largest = np.abs(expected[np.isfinite(expected)], dtype=float).max(initial=0)
    close = np.isclose(found, expected, rtol=0, atol=1e-4 * largest * (expected.dtype.kind == "f"), equal_nan=True)
    worst = np.nanmax(np.abs(found.astype(float) - expected), initial=0)
    return "" if close.all() else f"{np.sum(~close)} of {close.size} differ, by up to {worst:.3g} of {largest:.3g}"


def run_script(file, monkeypatch):
    """Under a name of its own, since Warp keeps a module for each name."""
    text, module = file.read_text(encoding="utf-8"), types.ModuleType(file.stem)
    words = [word for key, value in SMALL.items() if f'"{key}"' in text for word in (key, value) if word]
    monkeypatch.setattr(sys, "argv", [str(file), *words])
    monkeypatch.setitem(sys.modules, module.__name__, module)
    module.__file__ = str(file)
    with warnings.catch_warnings(action="ignore"):
        exec(compile(text.replace('"__main__"', repr(module.__name__)), str(file), "exec"), vars(module))


def compile_alone(file, tree):
    """With empty arrays and no threads."""
    indices = re.search(r"([\w, ]+) = wp.tid", ast.unparse(tree))
    builder = builder_for(file, tree.name, dim=[0] * (indices[1].count(",") + 1 if indices else 1))
    spec = builder.graph.spec("k", {})
    builder.change(
        "k",
        inputs={name: {"optional": True} for name, port in spec.inputs.items() if port.type.rank},
        outputs={name: {"shape": [0] * port.type.rank} for name, port in spec.outputs.items()},
    )
    kg.Runner(builder.graph, device="cpu").run()


@pytest.mark.parametrize("file", [file for file in FILES if defined_in(file)], ids=lambda file: file.stem)
def test_each_node_gives_what_its_launch_gives(file, monkeypatch, tmp_path):
    if file.stem not in SAMPLE and not os.environ.get("KERNELGRAPH_TEST_WARP_EXAMPLES"):
        pytest.skip("KERNELGRAPH_TEST_WARP_EXAMPLES is not set")
    monkeypatch.chdir(tmp_path)
    wp.init()
    watcher, ending = Watcher(file, monkeypatch), ""
    try:
        run_script(file, monkeypatch)
    except (Exception, SystemExit) as error:  # it needs a GPU or a package, or it checks the launches left out
        ending = f"; the script ended with {error!r:.200}"
    watcher.is_busy, unlaunched = True, [tree for tree in defined_in(file) if tree.name not in watcher.counts]
    for tree in unlaunched:
        try:
            compile_alone(file, tree)
        except kg.Error as error:
            watcher.faults[tree.name] = str(error)
    print(f"\n{file.stem}: {len(watcher.counts)} compared; only compiled: {[t.name for t in unlaunched]}{ending}")
    print(*watcher.faults.values(), sep="\n")
    assert watcher.faults.keys() == {name for stem, name in FAULTS if stem == file.stem}, watcher.faults
    assert file.stem not in SAMPLE or not (unlaunched or ending)
