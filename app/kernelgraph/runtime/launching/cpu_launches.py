"""A launch of our own C++, whose chunks the CPU's cores share."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.compiling.modules import CpuModule
from kernelgraph.runtime.launching.accumulators import Accumulators, Logs
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.chunks import split
from kernelgraph.runtime.launching.jobs import Job, Kernel, Operand, words
from kernelgraph.runtime.launching.threads import support
from kernelgraph.runtime.launching.tiling import footprint
from kernelgraph.runtime.value import Memory, Value
from kernelgraph.warp_private.arguments import array_bytes

_LOGGING = 5e-9  # seconds for each term
_HEADER = 64  # bytes of a `Kernel` in jobs.cpp, before its arguments


class CpuLaunch:
    def __init__(
        self,
        build: Build,
        dim: tuple[int, ...],
        arguments: Sequence[Value],
        buffers: Buffers,
        threads: int,
        name: str = "",
        is_exact: bool = False,
    ) -> None:
        """`name` is that of the node to blame if it crashes.

        One that `is_exact` uses one thread and no interior, so that it gives the first fault. Otherwise threads race to
        record their faults, and the interior only flags them.
        """
        schedule, module = build.translation.schedule, build.module
        assert schedule and isinstance(module, CpuModule)
        self.module, self.has_effects, self._logging = module, build.translation.has_effects, _LOGGING * schedule.terms
        self._chunks, rows, is_logged = split(schedule, dim, arguments, threads)
        self._threads = 1 if is_exact else min(threads, self._chunks)  # the most that can be used
        self._accumulators = self._logs = None
        if is_logged and self._threads > 1:
            self._logs = Logs(schedule.reductions, arguments, self._threads, name)
        elif schedule.reductions and self._chunks > 1 and not is_logged:
            self._accumulators = Accumulators(schedule.reductions, arguments, self._chunks, buffers, name)
        is_apart = not schedule.obstacle and bool(self._accumulators or not schedule.reductions)
        tiled = footprint(build.translation, dim, arguments, rows, threads) if is_apart else None

        self._fixed: dict[int, Array] = dict(self._accumulators.parts) if self._accumulators else {}
        packed, places = self._packed(arguments)
        packed += bytes(-len(packed) % 4) + struct.pack("4i", *dim, *[1] * (4 - len(dim)))
        chunks_at = len(packed)
        packed += struct.pack("2i?", self._chunks, rows, not is_exact)
        packed += bytes(-len(packed) % 8) + words(0, self._accumulators.stride if self._accumulators else 0)
        header = module.address, module.bounds, len(packed), chunks_at, len(packed) - 16
        self._positions, uses = list(places), tiled.uses if tiled else {}
        operands = [Operand(_HEADER + at, size, *uses.get(k, ())) for k, (at, size) in places.items()]
        chunk, kernel = support().address("chunk"), Kernel(module, math.prod(dim) / self._chunks, tiled)
        self._job = Job(chunk, words(*header, 0, 0, 0) + packed, operands, name, kernel, turns_round=True)
        self._jobs = [self._job, *(self._accumulators.jobs if self._accumulators else ())]
        if self._logs:
            record = words(*header, 0, self._logs.bins.ctypes.data, self._logs.bins.strides[0]) + packed
            operands, kernel = [*operands, Operand(8 * len(header))], kernel._replace(surcharge=self._logging / 2)
            self._logged = Job(chunk, record, operands, name, kernel)
            self._jobs += self._logged, *self._logs.jobs

    def _packed(self, arguments: Sequence[Value]) -> tuple[bytes, dict[int, tuple[int, int]]]:
        """The start of the kernel's `Arguments`, and the place of each that commands give, with its size if single."""
        packed, places = bytearray(), {}
        for position, value in enumerate(arguments):
            packed += bytes(-len(packed) % (8 if value.type.rank else value.dtype.itemsize))
            if not value.type.rank:
                places[position] = len(packed), value.array.nbytes
                packed += bytes(value.array.nbytes)
                continue
            element, shape = value.type.element, value.shape
            if not all(shape):  # a check that fails may give index 0, and rows are taken to be contiguous
                self._fixed[position] = np.zeros((shape[-1] or 1, *element.shape), element.dtype)
            if position not in self._fixed:
                places[position] = len(packed), 0
            size = math.prod(element.shape) * element.dtype.itemsize * all(shape)
            strides = tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            packed += array_bytes(self._fixed[position].ctypes.data if position in self._fixed else 0, shape, strides)
        return bytes(packed), places

    def commands(self, memory: Sequence[Memory]) -> list[int]:
        """For the arguments that are there."""
        operands, chunks, threads = [memory[k].address for k in self._positions], self._chunks, self._threads
        if self._logs and self.module.cost.value * (threads - 1) > self._logging:
            return list(self._logs.batches(self._logged, operands, chunks, threads))
        if self._accumulators:
            operands += self._accumulators.merges(memory, threads)
        return [self._job.address, chunks, 1 if self._logs else threads, *operands]

    def take_seconds(self) -> float:
        """That its commands have run for since this was last called."""
        total = 0.0
        for job in self._jobs:
            total, job.seconds.value = total + job.seconds.value, 0
        return total

    def abandon(self) -> list[int] | None:
        """After commands that were cut short. Gives its module's fault: the site, the index and the size."""
        if kept := self._accumulators or self._logs:
            kept.clear()
        return self.module.take_fault()
