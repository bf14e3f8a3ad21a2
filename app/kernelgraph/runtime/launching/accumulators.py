"""Reductions on the CPU, where Warp's atomics race.

Each chunk of a launch gets accumulators of its own or, if the outputs are too large for that, a log of its terms.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling.support import Support
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.threads import Job
from kernelgraph.runtime.value import Value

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
        self, operations: Mapping[int, str], arguments: Sequence[Value], chunks: int, buffers: Buffers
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
            fields = array.size, chunks, self.stride, _MERGED_AT_ONCE, part.ctypes.data, 0
            job = Job(support(operation, array.dtype), "merge", *fields)
            self._merges.append((position, job, -(-array.size // _MERGED_AT_ONCE), part.size // _SHORTEST_MERGE))
        self.is_clear = False

    def stand_in(self, position: int, output: Value) -> Value:
        """The first chunk's accumulator, which the kernel takes in place of the output."""
        return Value(output.type, self.parts[position][0].reshape(output.array.shape), "accumulator")

    def clear(self) -> None:
        """A merge leaves them so, unless the launch had a fault."""
        for array, first in () if self.is_clear else self._starts:
            array[...] = first
        self.is_clear = False

    def merge(self, arguments: Sequence[Value], threads: int) -> None:
        for position, job, items, shares in self._merges:
            job.fields[5] = arguments[position].address
            job.run(items, min(threads, shares))
        self.is_clear = True


class Logs:
    """They give the bits that one thread would. A batch of chunks runs, and then each thread applies some bins."""

    def __init__(self, operations: Mapping[int, str], arguments: Sequence[Value], threads: int) -> None:
        self._bins = np.zeros((2 * threads, len(operations), _BINS, 3), np.uint64)
        codes = [support(operations[position], arguments[position].dtype) for position in sorted(operations)]
        self._applies, self._releases = (
            [Job(code, name, *self._fields(k)) for k, code in enumerate(codes)] for name in ("apply", "release")
        )

    def _fields(self, output: int) -> tuple[int, ...]:
        return len(self._bins), self._bins.strides[0], self._bins[0, output].ctypes.data

    def run(self, kernel: Job, chunks: int, threads: int) -> None:
        try:
            for first in range(0, chunks, batch := len(self._bins)):
                kernel.fields[-3:] = [first, self._bins.ctypes.data, self._bins.strides[0]]
                kernel.run(min(batch, chunks - first), threads)
                for job in self._applies:
                    job.run(_BINS, threads)
        finally:
            for job in self._releases:
                job.run(_BINS, 1)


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
