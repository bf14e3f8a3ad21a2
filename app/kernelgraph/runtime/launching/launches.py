"""A launch that is recorded once and can be run again and again, with other arguments of the same shapes."""

import ctypes
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.passes.cuda import single_values
from kernelgraph.compiler.translation import Schedule
from kernelgraph.model.errors import Error, NodeError, describe
from kernelgraph.model.limits import MOST_THREADS
from kernelgraph.model.types import Type
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.cuda.faults import Faults
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import FOREIGN, explained, memory_errors_explained, wait_for
from kernelgraph.runtime.launching.accumulators import Accumulators, count_chunks
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.threads import Job, together
from kernelgraph.runtime.launching.time_tiles import Tiling, run_tiles
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.arguments import PackedLaunch

_SHORTEST_SHARE = 10e-6  # seconds. For less, another thread costs more than it saves.
_CHUNKS_PER_THREAD = 8, 32  # without a loop and with one, when rows may differ in cost
_CHUNKS, _ROWS, _HAS_INTERIOR, _COUNTER = 1, 2, 3, 4  # their positions among the arguments that follow the kernel's own
_SHORTEST_CHUNK = 256  # elements, unless each has a loop


class RecordedLaunch:
    @memory_errors_explained()
    def __init__(
        self,
        build: Build,
        target: Target,
        dim: tuple[int, ...],
        arguments: Sequence[Value],
        buffers: Buffers,
        threads: int,
    ) -> None:
        translation = build.translation
        self.module, self.size = build.module, math.prod(dim)
        if self.size > MOST_THREADS:
            raise NodeError(f"launch shape {dim} has {self.size:,} threads; check dim, as {MOST_THREADS:,} is the most")
        self.device: Device = target.device
        self.threads = 1  # the most that can be used
        self._bound = [value.serial for value in arguments]
        self._counter = np.zeros(1, np.int32)  # of the chunks that threads have taken
        self._accumulators: Accumulators | None = None
        given = list(arguments)
        extras: list[Any] = [wp.vec4i(*dim, *[1] * (4 - len(dim)))] if translation.is_driven else []
        if schedule := translation.schedule:
            operations = schedule.reductions
            chunks, rows = _split(schedule, dim, [arguments[position] for position in operations], threads)
            if operations and chunks > 1:
                self._accumulators = Accumulators(operations, arguments, chunks, buffers)
                for position in operations:
                    given[position] = self._accumulators.stand_in(position, arguments[position])
            self.threads = min(threads, chunks)
            extras += [
                chunks,
                rows,
                True,
                self._counter.ctypes.data,
                self._accumulators.stride if self._accumulators else 0,
            ]
        # On CUDA a single value may be given as an array of one. These are the positions of the arguments for that.
        singles = single_values(translation.fusion) if translation.kernel_key.cuda else []
        self._addresses = {position: len(given) + len(extras) + k for k, position in enumerate(singles)}
        for position in singles:
            if (kind := given[position].type).rank:
                given[position] = Value(Type(kind.name), np.zeros(kind.element.shape, kind.element.dtype))
                self._bound[position] = -1
        if translation.is_padded:
            dim = -(-self.size // target.block_dim), target.block_dim
        try:
            if translation.kernel_key.cuda:
                extras += [*[0] * len(singles), buffers.faults.address(self.device)]
            self._recorded = (wp.launch_tiled if target.is_tiled else wp.launch)(
                self.module.compute,
                dim=1 if schedule else dim,
                inputs=[*map(self._argument, given), *extras],
                device=target.device,
                block_dim=target.block_dim,
                record_cmd=True,
            )
            on_gpu = target.device and target.device.is_cuda
            self._faults = _GpuFaults(buffers.faults, self.device) if on_gpu else _CpuFaults(build, target)
        except (ValueError, *FOREIGN) as error:
            raise self._failure(error) from None
        self._launch, self._arrays, self._singles = self._recorded.launch, {}, {}
        if not on_gpu:  # another array of the same shape is only another address
            self._packed = packed = PackedLaunch(self._recorded)
            self._launch = packed.run
            self._arrays = {k: packed.array(k) for k, value in enumerate(given) if value.type.rank and all(value.shape)}
            self._singles = {k: packed.single(k, v.dtype, v.layout) for k, v in enumerate(given) if not v.type.rank}

    def make_exact(self) -> None:
        """Use one thread and no interior from now on, so that `run` gives the first fault.

        Otherwise threads race to record their faults, and the interior only flags them.
        """
        self.threads = 1
        self._packed.single(len(self._bound) + _HAS_INTERIOR, bool)[...] = False

    def run(self, arguments: Sequence[Value]) -> list[int] | None:
        """Gives the fault, if there was one: its site, index and size."""
        accumulators = self._accumulators
        if accumulators:
            accumulators.clear()
        self._counter[0] = 0
        try:
            with self.module.lock:
                self._bind(arguments)
                try:
                    self._launch() if self.threads == 1 else self._run_together()
                finally:  # an interrupted launch must not leave its fault to the next
                    fault = self._faults.take()
            if accumulators:
                accumulators.merge(arguments, self.threads)
        except (ValueError, *FOREIGN) as error:
            raise self._failure(error) from None
        return fault

    def run_tiled(self, tiling: Tiling, count: int, sets: Sequence[Sequence[Value]]) -> list[int] | None:
        """Many iterations at once. `sets` are the arguments of the first, of the odd ones and of the even ones."""
        packed, extras, states = self._packed, len(self._bound), []
        rows = packed.single(extras + _ROWS, np.int32)
        with self.module.lock:
            own, rows[...] = int(rows), tiling.rows
            try:
                for arguments in sets:
                    self._bind(arguments)
                    states.append(bytes(packed.packed))
                places = [packed.offsets[extras + position] for position in (_CHUNKS, _COUNTER)]
                run_tiles(tiling, count, Job(*packed.addresses), states, places, self.threads)
            finally:
                rows[...], fault = own, self._faults.take()
        return fault

    def bound(self, arguments: Sequence[Value]) -> Any:
        """Warp's launch, for a caller that puts it in a CUDA graph and sees to faults."""
        self._bind(arguments)
        return self._recorded

    def _failure(self, error: Exception) -> Error:
        return explained(NodeError(f"the launch failed: {describe(error)}"), self.device)

    def _bind(self, arguments: Sequence[Value]) -> None:
        replaced = self._accumulators.parts if self._accumulators else ()
        for position, value in enumerate(arguments):
            if value.serial != self._bound[position] and position not in replaced:
                self._bound[position] = -1  # in case this fails, or is interrupted
                if position in self._arrays:
                    self._arrays[position].data = value.address
                elif position in self._singles:
                    self._singles[position][...] = value.array
                elif position in self._addresses and value.type.rank:
                    self._recorded.set_param_at_index(self._addresses[position], value.argument(self.device).ptr)
                elif self.device.is_cuda:
                    self._recorded.set_param_at_index(position, self._argument(value))
                self._bound[position] = value.serial

    def _run_together(self) -> None:
        threads = int(min(self.threads, max(self.module.seconds_per_thread * self.size / _SHORTEST_SHARE, 1)))
        began = time.perf_counter()
        together(Job(*self._packed.addresses), threads) if threads > 1 else self._launch()
        self.module.seconds_per_thread = (time.perf_counter() - began) * threads / self.size

    def _argument(self, value: Value) -> Any:
        """A value as a launch argument that does not own its memory, which the recorded launch would keep alive."""
        argument = value.argument(device := self.device)
        if device.is_cuda and value.type.rank and argument.size:
            return wp.array(ptr=argument.ptr, dtype=argument.dtype, shape=argument.shape, device=device)
        return argument


def obstacle(schedule: Schedule, dim: tuple[int, ...], arguments: Sequence[Value]) -> str | None:
    """Why a launch on the CPU has one core, however many there are."""
    accumulated = [arguments[position] for position in schedule.reductions]
    if accumulated and not schedule.obstacle and count_chunks(dim, accumulated, schedule) == 1:
        return "each core would need its own copy of what it accumulates into, and it has too few threads to repay that"
    return schedule.obstacle


def _split(schedule: Schedule, dim: tuple[int, ...], accumulated: Sequence[Value], threads: int) -> tuple[int, int]:
    """How many chunks the first axis is cut into, and how many rows each has."""
    has_loop, size = schedule.has_loop, math.prod(dim)
    if schedule.obstacle or (threads == 1 and not accumulated):
        chunks = 1
    elif accumulated:
        chunks = count_chunks(dim, accumulated, schedule)
    else:
        chunks = max(1, min(size if has_loop else size // _SHORTEST_CHUNK, threads * _CHUNKS_PER_THREAD[has_loop]))
    rows = -(-dim[0] // chunks)
    if len(dim) == 1 and rows < 2**30:  # whole vectors
        rows += -rows % (64 if dim[0] >= 128 else 1)
    return -(-dim[0] // rows), rows


class _CpuFaults:
    """A module's fault record."""

    def __init__(self, build: Build, target: Target) -> None:
        self._site: ctypes.c_int64 | None = None  # the record's first field
        self._fetch = None
        if build.module.report:
            self._copy = wp.empty(4, dtype=wp.int64, device=target.device)
            # With another block_dim, Warp would load a second copy of the module, with a record of its own.
            self._fetch = wp.launch(
                build.module.report,
                1,
                [self._copy.ptr],
                device=target.device,
                block_dim=target.block_dim,
                record_cmd=True,
            )

    def take(self) -> list[int] | None:
        """Also clears the record."""
        if not self._fetch or (self._site is not None and not self._site.value):
            return None
        self._fetch.launch()
        *fault, address = self._copy.numpy().tolist()
        self._site = ctypes.c_int64.from_address(address)
        return fault if fault[0] else None


class _GpuFaults:
    def __init__(self, faults: Faults, device: Device) -> None:
        self.faults, self.device, self._has_run = faults, device, False

    def take(self) -> list[int] | None:
        """Even if faults are deferred, a launch is waited for the first time, so that a crash belongs to its node."""
        self.faults.expect(self.device)
        if not self.faults.is_deferred:
            return self.faults.take(self.device)
        if not self._has_run:
            wait_for(self.device)
            self._has_run = True
        return None
