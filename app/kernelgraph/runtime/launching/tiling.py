"""Which launches can be tiled together, so that their arrays go through the cache once. stream.cpp does it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kernelgraph.compiler.translation import Translation
from kernelgraph.runtime.value import Value

CACHE = 2**19  # bytes that a core can count on having to itself
_SHORTEST_BLOCK = 2**14  # bytes. Each block of rows is a call of the kernel.


class Use(NamedTuple):
    form: int  # how many runs of rows the array is, which is 1 if they are its first axis
    is_written: bool


class Footprint(NamedTuple):
    """Of a launch whose threads write only to their own rows."""

    length: int  # in rows
    block: int  # rows
    reach: int  # rows on each side of its own that a thread may read
    row_bytes: int  # of all its arrays
    uses: dict[int, Use]  # by position. A thread may read any part of another argument.


def footprint(
    translation: Translation, dim: tuple[int, ...], arguments: Sequence[Value], chunk: int, threads: int
) -> Footprint | None:
    """None if it cannot be tiled, or if its arrays stay in the cache anyway. `chunk` is the rows of each."""
    assert translation.schedule
    length = dim[0]
    reaches = {
        position: reach
        for position, reach in translation.reaches.items()
        if all(arguments[k].shape[axis] == length for k, axis in reach.sizes)
    }
    total = sum(arguments[position].array.nbytes for position in reaches)
    if total < 2 * CACHE * threads or length < 16 * threads:
        return None
    if any(reach.is_written and position not in reaches for position, reach in translation.reaches.items()):
        return None
    block = math.ceil(_SHORTEST_BLOCK * length / total)
    block += -block % 64 * (len(dim) == 1)  # whole vectors
    uses = {k: Use(math.prod(arguments[k].shape[: reach.axis]), reach.is_written) for k, reach in reaches.items()}
    farthest = max(reach.rows for reach in reaches.values())
    return Footprint(length, chunk if translation.schedule.reductions else block, farthest, total // length, uses)
