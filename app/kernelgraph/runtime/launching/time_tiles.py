"""Time tiling: the iterations of a stencil on large arrays go through the cache together. No result changes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kernelgraph.compiler.graph.ir import Launch, Loop
from kernelgraph.compiler.graph.passes.memory import needed_starts
from kernelgraph.compiler.translation import Translation
from kernelgraph.runtime.launching.threads import Job, support

_CACHE = 2**19  # bytes that a core can count on having to itself
_SHORTEST_BLOCK = 2**14  # bytes. Each block is a call of the kernel.


class Tiling(NamedTuple):
    rows: int  # of a block
    blocks: int
    steps: int  # the most iterations in one pass
    carried: dict[int, int]  # the position of each argument that is the last iteration's result, and of that result


def plan_tiles(loop: Loop, launch: Launch, translation: Translation, threads: int) -> Tiling | None:
    """For a loop that is just this launch. None if its threads may reach too far, or if it would gain nothing."""
    schedule, arguments, dim = translation.schedule, launch.arguments, launch.dim
    is_plain = not (loop.until or loop.endless or loop.history or launch.reuses or launch.copied)
    if not (schedule and is_plain) or schedule.obstacle or schedule.reductions or needed_starts(launch, translation):
        return None
    if loop.index in arguments or not all(var.has_fixed_size for var in arguments) or loop.stop - loop.start < 2:
        return None
    pairs = [(carry.variable, carry.following) for carry in loop.carried]
    if not all(arguments.count(old) == 1 and new in launch.targets and old.layout == new.layout for old, new in pairs):
        return None
    carried = {arguments.index(old): arguments.index(new) for old, new in pairs}
    results = [arguments.index(var) for var in launch.targets]
    if len(set(carried.values())) < len(carried) or not set(loop.targets) <= set(launch.targets):
        return None
    reaches = [translation.reaches.get(position) for position in (*carried, *results)]
    sizes = {arguments[k].shape[axis] for reach in filter(None, reaches) for k, axis in reach.sizes}
    if not all(reaches) or sizes != {dim[0]} or not isinstance(length := dim[0], int):
        return None
    axes = {position: reach.axis for position, reach in translation.reaches.items()}
    if any(translation.reaches[k].rows for k in results) or any(axes[old] != axes[new] for old, new in carried.items()):
        return None
    total, farthest = sum(var.nbytes for var in arguments), max(reach.rows for reach in filter(None, reaches))
    if total < 4 * _CACHE * threads:
        return None
    least = max(farthest, math.ceil(_SHORTEST_BLOCK * length / total))
    rows = next(rows for rows in range(least, least + length + 1) if not 0 < length % rows < farthest or rows >= length)
    blocks = -(-length // rows)
    steps = min(max(_CACHE * blocks // total - 2, 4), blocks // (4 * threads))
    return Tiling(rows, blocks, steps, carried) if steps > 1 else None


def run_tiles(tiling: Tiling, count: int, kernel: Sequence[int], threads: int) -> None:
    """`kernel` is as jobs.cpp has it."""
    slabs, passes = threads if threads == 1 else 2 * threads, -(-count // tiling.steps)
    for first, last in ((count * k // passes, count * (k + 1) // passes) for k in range(passes)):
        for is_between in (False, True):
            Job(support(), "tile", *kernel, is_between, slabs, tiling.blocks, first, last - first).run(slabs, threads)
