"""Runs a recorded graph, and compares it with what its script computed."""

from collections.abc import Mapping

import numpy as np

from kernelgraph.frontends.record.frames import Frames
from kernelgraph.frontends.record.trace import Site
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.values import Array
from kernelgraph.runtime.runner import Runner

_TOLERANCE = 1e-4  # of an array's largest magnitude, as for any kernel against plain Warp


def check(graph: Graph, frames: Frames, sites: Mapping[str, Site], device: str) -> list[str]:
    """Gives warnings, and raises if the graph is wrong. `sites` has the line that each node came from.

    A simulation can magnify the last digits of a sum or a sine. So a graph that differs is tried as plain Warp too.
    """
    try:
        if not (difference := _first_difference(Runner(graph, device), frames)):
            return []
        wrong = _first_difference(Runner(graph, device, optimize=False), frames)
    except Error as error:
        site = sites.get(error.node or "") or next(iter(frames.results.values())).site
        raise site.error(f"the recorded graph fails: {error.in_file}", type(error)) from None
    if wrong:
        raise frames.results[wrong[0]].site.error(
            f"{wrong[1]}; look for an array that is passed twice to a launch, or a mesh or BVH that is not refitted"
        )
    return [f"{difference[1]}, because the script magnifies rounding; with --no-optimize they agree"]


def _first_difference(runner: Runner, frames: Frames) -> tuple[str, str] | None:
    for frame in range(frames.count):
        outputs = runner.step(copy=False)
        for name, series in frames.results.items():
            if (expected := series.data[frame]) is not None and (how := _difference(outputs[name], expected)):
                return name, f"on frame {frame}, the graph's array '{name}' differs from the script's {how}"
    return None


def _difference(got: Array, expected: Array) -> str | None:
    if got.size != expected.size:
        return f"in its shape, which is {got.shape} for {expected.shape}"
    got, expected = got.ravel(), expected.ravel()
    if expected.dtype.kind == "f":
        scale = float(abs(expected[np.isfinite(expected)]).max(initial=0))
        is_same = np.isclose(got, expected, rtol=0, atol=_TOLERANCE * scale, equal_nan=True)
    else:
        is_same = got == expected
    if is_same.all():
        return None
    first = is_same.argmin()
    return f"in {np.count_nonzero(~is_same):,} of {got.size:,} numbers, such as {got[first]!s} for {expected[first]!s}"
