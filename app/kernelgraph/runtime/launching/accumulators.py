"""Reductions on the CPU, where Warp's atomics race: each chunk of a launch gets accumulators of its own."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.value import Value

_MERGES = {
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_MOST_CHUNKS = 1024
_LINE = 128  # bytes. Threads that write to one cache line slow each other down (false sharing).


def count_chunks(dim: tuple[int, ...], outputs: Sequence[Value], has_loop: bool) -> int:
    """How many chunks a reduction is split into, keeping the merge cheap beside the launch.

    That decides how sums round, so it must not depend on the number of threads.
    """
    sizes = [math.prod((*output.shape, *output.type.element.shape)) for output in outputs]
    if not all(sizes):  # after a failed check, it would use an element that it lacks
        return 1
    size, numbers = math.prod(dim), sum(sizes)
    terms = size * (64 if has_loop else 1)
    worthwhile = max(terms // (64 * numbers), min(8, terms // (2 * numbers)))
    return max(1, min(worthwhile, terms // 4096, _MOST_CHUNKS, dim[0]))


class Accumulators:
    """`operations` says, by their positions among the arguments, how each output is merged."""

    def __init__(
        self, operations: Mapping[int, str], arguments: Sequence[Value], chunks: int, buffers: Buffers
    ) -> None:
        self.operations = operations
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

    def stand_in(self, position: int, output: Value) -> Value:
        """The first chunk's accumulator, which the kernel takes in place of the output."""
        return Value(output.type, self.parts[position][0].reshape(output.array.shape), "accumulator")

    def clear(self, arguments: Sequence[Value]) -> None:
        for position, operation in self.operations.items():
            self.parts[position][...] = 0 if operation in ("add", "xor") else arguments[position].array.reshape(-1)

    def merge(self, arguments: Sequence[Value]) -> None:
        for position, operation in self.operations.items():
            merge, total = _MERGES[operation], arguments[position].array.reshape(-1)
            exact = np.float64 if total.dtype.kind == "f" else total.dtype
            with np.errstate(all="ignore"):
                total[...] = merge(total, merge.reduce(self.parts[position], axis=0, dtype=exact))
