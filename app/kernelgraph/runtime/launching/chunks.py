"""How the first axis of a launch on the CPU is cut into chunks, for the cores to share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kernelgraph.compiler.translation import Schedule
from kernelgraph.runtime.value import Value

_FOR_EACH_THREAD = 32  # so that uneven rows are balanced, and a chunk's rows fit in the cache
_FEWEST_THREADS = 256  # in a chunk, unless each has a loop
_FEWEST_TERMS, _LOGGED_TERMS = 2**12, 2**14  # in a chunk
_MOST_COPIES = 1024


class Split(NamedTuple):
    chunks: int
    rows: int  # in each
    is_logged: bool  # its chunks have no accumulators, so they run in turn or log their terms


def split(schedule: Schedule, dim: tuple[int, ...], arguments: Sequence[Value], threads: int) -> Split:
    """That of a reduction decides how its sums round, so it must not depend on the number of threads."""
    size, is_logged = max(math.prod(dim), 1), False
    sizes = [math.prod(arguments[position].layout) for position in schedule.reductions]
    if schedule.obstacle or not all(sizes):  # after a failed check, it would use an element that it lacks
        chunks = 1
    elif sizes:
        chunks = _copies(size * (64 if schedule.has_loop else schedule.terms), sum(sizes))
        if is_logged := chunks == 1 and schedule.can_log:
            chunks = size * schedule.terms // _LOGGED_TERMS
    else:
        chunks = min(size if schedule.has_loop else size // _FEWEST_THREADS, _FOR_EACH_THREAD * threads * (threads > 1))
    rows = max(-(-dim[0] // max(chunks, 1)), 1)
    if len(dim) == 1 and rows < 2**30:  # whole vectors
        rows += -rows % (64 if dim[0] >= 128 else 1)
    return Split(-(-dim[0] // rows), rows, is_logged)


def _copies(terms: int, numbers: int) -> int:
    """As many as keep the merge cheap beside the launch."""
    few = min(8, 1 << max(terms // numbers, 1).bit_length() - 1)
    return max(1, min(max(terms // (64 * numbers), few), terms // _FEWEST_TERMS, _MOST_COPIES))


def obstacle(schedule: Schedule, dim: tuple[int, ...], arguments: Sequence[Value]) -> str | None:
    """Why a launch has one core, however many there are."""
    if schedule.reductions and not schedule.obstacle and split(schedule, dim, arguments, 1).chunks == 1:
        return "each core would need its own copy of what it accumulates into, and it has too few threads to repay that"
    return schedule.obstacle
