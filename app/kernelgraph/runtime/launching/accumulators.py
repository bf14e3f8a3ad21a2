"""Reductions on the CPU, where Warp's atomics race: each chunk of a launch gets accumulators of its own."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.compiler.translation import Schedule
from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling.support import addresses
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.threads import Job, together
from kernelgraph.runtime.value import Value

_MERGED = {
    "add": "((a) + (b))",
    "min": "((a) <= (b) || (b) != (b) ? (a) : (b))",
    "max": "((a) >= (b) || (b) != (b) ? (a) : (b))",
    "and": "((a) & (b))",
    "or": "((a) | (b))",
    "xor": "((a) ^ (b))",
}
_SHORTEST_MERGE = 2**16  # numbers for each thread
_MOST_CHUNKS = 1024
_LINE = 128  # bytes. Threads that write to one cache line slow each other down (false sharing).


def count_chunks(dim: tuple[int, ...], outputs: Sequence[Value], schedule: Schedule) -> int:
    """How many chunks a reduction is split into, keeping the merge cheap beside the launch.

    That decides how sums round, so it must not depend on the number of threads.
    """
    sizes = [math.prod((*output.shape, *output.type.element.shape)) for output in outputs]
    if not all(sizes):  # after a failed check, it would use an element that it lacks
        return 1
    size, numbers = math.prod(dim), sum(sizes)
    terms = size * (64 if schedule.has_loop else schedule.terms)
    worthwhile = max(terms // (64 * numbers), min(8, terms // (2 * numbers)))
    return max(1, min(worthwhile, terms // 4096, _MOST_CHUNKS, dim[0]))


class Accumulators:
    """`operations` says, by their positions among the arguments, how each output is merged."""

    def __init__(
        self, operations: Mapping[int, str], arguments: Sequence[Value], chunks: int, buffers: Buffers
    ) -> None:
        arrays = {position: arguments[position].array for position in operations}
        sizes = [(array.nbytes // _LINE + 2) * _LINE for array in arrays.values()]
        self.stride = sum(sizes)  # from one chunk's to the next
        memory = buffers.empty((chunks, self.stride), np.dtype(np.uint8))
        self.parts: dict[int, Array] = {
            position: np.ndarray(
                (chunks, array.size), array.dtype, memory.data, sum(sizes[:k]), (self.stride, array.itemsize)
            )
            for k, (position, array) in enumerate(arrays.items())
        }
        self._identities = {k: _identity(operations[k], part.dtype) for k, part in self.parts.items()}
        self._merges = []
        for position, part in self.parts.items():
            record = (ctypes.c_int64 * 6)(0, part.shape[1], chunks, self.stride, part.ctypes.data)
            job = Job(_merge(operations[position], part.dtype), ctypes.addressof(record))
            self._merges.append((position, record, job, part.size // _SHORTEST_MERGE))
        self._is_clear = False

    def stand_in(self, position: int, output: Value) -> Value:
        """The first chunk's accumulator, which the kernel takes in place of the output."""
        return Value(output.type, self.parts[position][0].reshape(output.array.shape), "accumulator")

    def clear(self) -> None:
        """A merge leaves them so."""
        for position, identity in () if self._is_clear else self._identities.items():
            self.parts[position][...] = identity
        self._is_clear = False

    def merge(self, arguments: Sequence[Value], threads: int) -> None:
        for position, record, job, shares in self._merges:
            record[0], record[5] = 0, arguments[position].address
            together(job, min(threads, shares))
        self._is_clear = True


def _identity(operation: str, dtype: np.dtype[Any]) -> float:
    if operation not in ("min", "max"):
        return int(~dtype.type(0)) if operation == "and" else 0
    return math.nan if dtype.kind == "f" else np.iinfo(dtype).max if operation == "min" else np.iinfo(dtype).min


def _merge(operation: str, dtype: np.dtype[Any]) -> int:
    """Floats are summed in a wider type."""
    number = wide = f"__{dtype.name.upper()}_TYPE__"
    if dtype.kind == "f":
        number, wide = {2: ("_Float16", "float"), 4: ("float", "double"), 8: ("double", "double")}[dtype.itemsize]
    identity = _identity(operation, dtype)
    literal = '__builtin_nanf("")' if math.isnan(identity) else f"Number({identity % 2**64}ull)"
    defines = f"typedef {number} Number; typedef {wide} Wide;\n"
    defines += f"#define IDENTITY {literal}\n#define MERGED(a, b) {_MERGED[operation]}\n"
    return addresses(Path(__file__).with_suffix(".cpp"), defines, "merge")[0]
