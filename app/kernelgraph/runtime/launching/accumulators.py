"""Reductions on the CPU, where Warp's atomics race.

Each chunk of a launch gets accumulators of its own or, if the outputs are too large for that, a log of its terms.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling.support import Support
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.jobs import Job, Operand, words
from kernelgraph.runtime.value import Memory, Value

_MERGED = {
    "add": "((a) + (b))",
    "min": "((a) <= (b) || (b) != (b) ? (a) : (b))",
    "max": "((a) >= (b) || (b) != (b) ? (a) : (b))",
    "and": "((a) & (b))",
    "or": "((a) | (b))",
    "xor": "((a) ^ (b))",
}
_MERGED_AT_ONCE = 2**13  # numbers of an output
_SHORTEST_MERGE = 2**16  # numbers for each thread
_LINE = 128  # bytes. Threads that write to one cache line slow each other down (false sharing).
_BINS = 64  # of a log, as the kernels' header has it


class Accumulators:
    """`operations` says, by their positions among the arguments, how each output is merged."""

    def __init__(
        self, operations: Mapping[int, str], arguments: Sequence[Value], chunks: int, buffers: Buffers, name: str
    ) -> None:
        arrays = {position: arguments[position].array for position in operations}
        sizes = [(array.nbytes // _LINE + 2) * _LINE for array in arrays.values()]
        self.stride = sum(sizes)  # from one chunk's to the next
        memory = buffers.empty((chunks, self.stride), np.dtype(np.uint8))
        self.parts: dict[int, Array] = {}
        self._starts: list[tuple[Array, Any]] = []
        self._merges = []
        for k, (position, array) in enumerate(arrays.items()):
            at, operation = sum(sizes[:k]) + _LINE, operations[position]
            self.parts[position] = part = memory[:, at : at + array.nbytes].view(array.dtype)
            # The kernel narrows this to the numbers that each chunk has touched, if it can tell.
            touched = memory[:, at - 16 : at].view(np.int64)
            self._starts += (part, _identity(operation, array.dtype)), (touched, (0, array.size))
            record = words(array.size, chunks, self.stride, _MERGED_AT_ONCE, part.ctypes.data, 0)
            job = Job(support(operation, array.dtype).address("merge"), record, [Operand(len(record) - 8)], name)
            self._merges.append((position, job, -(-array.size // _MERGED_AT_ONCE), part.size // _SHORTEST_MERGE))
        self.jobs = [job for _, job, _, _ in self._merges]
        self.clear()

    def clear(self) -> None:
        """A merge leaves them so."""
        for array, first in self._starts:
            array[...] = first

    def merges(self, arguments: Sequence[Memory], threads: int) -> Iterator[int]:
        """The commands."""
        for position, job, items, shares in self._merges:
            yield from (job.address, items, min(threads, shares), arguments[position].address)


class Logs:
    """They give the bits that one thread would. A batch of chunks runs, and then each thread applies some bins."""

    def __init__(self, operations: Mapping[int, str], arguments: Sequence[Value], threads: int, name: str) -> None:
        self.bins = bins = np.zeros((2 * threads, len(operations), _BINS, 3), np.uint64)
        codes = [support(operations[position], arguments[position].dtype) for position in sorted(operations)]
        records = [words(len(bins), bins.strides[0], output.ctypes.data, _BINS) for output in bins[0]]
        self.jobs, self._releases = (
            [Job(code.address(function), record, name=name) for code, record in zip(codes, records, strict=True)]
            for function in ("apply", "release")
        )

    def clear(self) -> None:
        for job in self._releases:
            job.run_here()

    def batches(self, kernel: Job, operands: Sequence[int], chunks: int, threads: int) -> Iterator[int]:
        """The commands. The kernel's last operand is its first chunk."""
        for first in range(0, chunks, batch := len(self.bins)):
            yield from (kernel.address, min(batch, chunks - first), threads, *operands, first)
            yield from (word for job in self.jobs for word in (job.address, _BINS, threads))
        yield from (word for job in self._releases for word in (job.address, 1, 1))


def _identity(operation: str, dtype: np.dtype[Any]) -> float:
    if operation not in ("min", "max"):
        return int(~dtype.type(0)) if operation == "and" else 0
    return math.nan if dtype.kind == "f" else np.iinfo(dtype).max if operation == "min" else np.iinfo(dtype).min


@functools.cache
def support(operation: str, dtype: np.dtype[Any]) -> Support:
    """Accumulators of floats are summed in a wider type."""
    number = wide = f"__{dtype.name.upper()}_TYPE__"
    if dtype.kind == "f":
        number, wide = {2: ("_Float16", "float"), 4: ("float", "double"), 8: ("double", "double")}[dtype.itemsize]
    identity = _identity(operation, dtype)
    literal = '__builtin_nanf("")' if math.isnan(identity) else f"Number({identity % 2**64}ull)"
    defines = f"typedef {number} Number; typedef {wide} Wide;\n"
    defines += f"#define IDENTITY {literal}\n#define MERGED(a, b) {_MERGED[operation]}\n"
    return Support([Path(__file__).with_suffix(".cpp")], defines)
