"""Graphs exported as Warp scripts in the test's own process, and compared with what they give themselves."""

import itertools
import runpy

import numpy as np
import warp as wp

import kernelgraph as kg
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker import scripts, settings
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.scripts import ExportScript

_numbers = itertools.count()


def export(graph, path, values=None):
    def evaluator_for(job):
        settings.apply(evaluator := Evaluator(job.graph, Options(job.device, optimize=job.optimize)), job.settings)
        return evaluator

    scripts.export(
        ExportScript(Job(graph, tuple((values or {}).items())), path, graph.setting("frames")), evaluator_for
    )
    return path.read_text(encoding="utf-8")


def frames_of(path, count, values=None):
    """The results of each frame, with these values given as --set gives them."""
    script = runpy.run_path(str(path), run_name=f"script{next(_numbers)}")
    inputs = {name: script["in_form_of"](script["INPUTS"][name], value) for name, value in (values or {}).items()}
    with wp.ScopedDevice("cpu"):
        frames = itertools.islice(script["simulate"](script["INPUTS"] | inputs), count)
        return [flat(script["to_numpy"](results)) for results in frames]


def flat(results, path=""):
    if not isinstance(results, dict):
        return {path: np.array(results)}
    return {key: array for name, part in results.items() for key, array in flat(part, f"{path}/{name}").items()}


def assert_agree(actual, expected, tolerance=0.0):
    """`tolerance` is a share of each array's largest magnitude."""
    assert actual.keys() == expected.keys()
    for name, right in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (right.dtype, right.shape), name
        if right.dtype.kind == "f":
            allowed = tolerance * np.abs(right).max(initial=0, where=np.isfinite(right))
            np.testing.assert_allclose(actual[name], right, 0, allowed, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], right, name)


def exported_and_compared(graph, folder, samples=None, changes=None, frames=1, tolerance=0.0):
    """The script's text. It is exported with the samples, and run with the changes."""
    print(text := export(graph, path := folder / "sim.py", samples))
    runner = kg.Runner(graph, device="cpu", optimize=False)
    for name, value in ((samples or {}) | (changes or {})).items():
        runner.set(name, value)
    for results in frames_of(path, frames, changes):
        assert_agree(results, flat(runner.step()), tolerance)
    return text
