"""A launch that is recorded once and can be run again and again, with other arguments of the same shapes."""

import ctypes
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.passes.cuda import single_values
from kernelgraph.model.errors import Error, NodeError, describe
from kernelgraph.model.limits import MOST_THREADS
from kernelgraph.model.types import Type
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.cuda.faults import Faults
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import FOREIGN, explained, memory_errors_explained, wait_for
from kernelgraph.runtime.launching.accumulators import Accumulators, Logs
from kernelgraph.runtime.launching.buffers import Buffers, unleased
from kernelgraph.runtime.launching.chunks import split
from kernelgraph.runtime.launching.threads import Job, support
from kernelgraph.runtime.launching.time_tiles import Tiling, run_tiles
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.arguments import PackedLaunch

_SHORTEST_SHARE = 10e-6  # seconds. For less, another thread costs more than it saves.
_LOGGING = 5e-9  # seconds for each term
_CHUNKS, _ROWS, _HAS_INTERIOR, _COUNTER, _STRIDE = range(1, 6)  # among the arguments that follow the kernel's own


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
        self._chunks = 0  # unless it has a schedule
        self._bound = [value.serial for value in arguments]
        self._counter = ctypes.c_int()  # of the chunks that have run, where one thread takes them all
        self._accumulators: Accumulators | None = None
        self._logs: Logs | None = None
        self._job: Job | None = None
        given = list(arguments)
        extras: list[Any] = [wp.vec4i(*dim, *[1] * (4 - len(dim)))] if translation.is_driven else []
        if schedule := translation.schedule:
            operations = schedule.reductions
            self._chunks, rows, is_logged = split(schedule, dim, arguments, threads)
            self.threads, self._terms = min(threads, self._chunks), schedule.terms
            if is_logged and self.threads > 1:
                self._logs = Logs(operations, arguments, self.threads)
            elif operations and self._chunks > 1 and not is_logged:
                self._accumulators = Accumulators(operations, arguments, self._chunks, buffers)
                for position in operations:
                    given[position] = self._accumulators.stand_in(position, arguments[position])
            stride = self._accumulators.stride if self._accumulators else 0
            extras += [self._chunks, rows, True, ctypes.addressof(self._counter), stride]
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
        self._counter.value = 0
        try:
            self._bind(arguments)
            return self._checked(self._launch if self.threads == 1 else self._run_together, arguments)
        except (ValueError, *FOREIGN) as error:
            raise self._failure(error) from None

    def frozen(self, arguments: Sequence[Value]) -> Callable[[], list[int] | None] | None:
        """The run that has just ended, to be repeated on whatever its arguments' memory then holds."""
        if self._logs or not self._chunks:
            return None
        packed, kept = np.frombuffer(bytearray(self._packed.packed), np.uint8), list(map(unleased, arguments))
        views = (k for k in self._singles if arguments[k].array.base is not None)  # of an earlier launch's output
        singles = [(np.ndarray(kept[k].layout, kept[k].dtype, packed, self._packed.offsets[k]), kept[k]) for k in views]
        job, threads = self._chunk_job(packed.ctypes.data), self._worthwhile_threads()

        def launch(alive: object = packed) -> None:
            for field, value in singles:
                field[...] = value.host
            job.run(self._chunks, threads, turns_round=True)

        return functools.partial(self._checked, launch, kept)

    def _checked(self, launch: Callable[[], None], arguments: Sequence[Value]) -> list[int] | None:
        if accumulators := self._accumulators:
            accumulators.clear()
        with self.module.lock:
            try:
                launch()
            finally:  # an interrupted launch must not leave its fault to the next
                fault = self._faults.take()
        if accumulators and not fault:
            accumulators.merge(arguments, self.threads)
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
                joined = ctypes.create_string_buffer(b"".join(states))
                run_tiles(tiling, count, self._kernel(ctypes.addressof(joined)), self.threads)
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

    def _kernel(self, arguments: int) -> list[int]:
        """As jobs.cpp has it, with the arguments that are at some address."""
        packed = self._packed
        places = [packed.offsets[len(self._bound) + position] for position in (_CHUNKS, _COUNTER, _STRIDE)]
        return [*packed.addresses, arguments, ctypes.sizeof(packed.packed), *places]

    def _chunk_job(self, arguments: int) -> Job:
        """Its last three fields are for `Logs` to set."""
        return Job(support(), "chunk", *self._kernel(arguments), 0, 0, 0)

    def _worthwhile_threads(self) -> int:
        return int(min(self.threads, self.module.seconds_per_thread * self.size / _SHORTEST_SHARE))

    def _run_together(self) -> None:
        seconds, extra = self.module.seconds_per_thread, _LOGGING * self._terms if self._logs else 0
        threads = self._worthwhile_threads()
        if not self._job:
            self._job = self._chunk_job(ctypes.addressof(self._packed.packed))
        began = time.perf_counter()
        if seconds * (threads - 1) <= extra:
            threads, extra = 1, 0
            self._launch()
        elif self._logs:
            self._logs.run(self._job, self._chunks, threads)
        else:
            self._job.run(self._chunks, threads, turns_round=True)
        self.module.seconds_per_thread = max((time.perf_counter() - began) * threads / self.size - extra, 1e-12)

    def _argument(self, value: Value) -> Any:
        """A value as a launch argument that does not own its memory, which the recorded launch would keep alive."""
        argument = value.argument(device := self.device)
        if device.is_cuda and value.type.rank and argument.size:
            return wp.array(ptr=argument.ptr, dtype=argument.dtype, shape=argument.shape, device=device)
        return argument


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
