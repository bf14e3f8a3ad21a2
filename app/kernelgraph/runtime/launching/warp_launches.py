"""A launch that Warp makes: on CUDA, with tiles, or of a kernel as it is written."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.passes.cuda import single_values
from kernelgraph.model.errors import Error, NodeError, describe
from kernelgraph.model.types import Type
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.compiling.modules import WarpModule
from kernelgraph.runtime.cuda.faults import Faults
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import FOREIGN, explained, wait_for
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.arguments import PackedLaunch


class WarpLaunch:
    def __init__(
        self, build: Build, target: Target, dim: tuple[int, ...], arguments: Sequence[Value], faults: Faults
    ) -> None:
        assert isinstance(build.module, WarpModule)
        translation, self.module = build.translation, build.module
        self.device: Device = target.device
        self._bound = [value.serial for value in arguments]
        given = list(arguments)
        extras: list[Any] = [wp.vec4i(*dim, *[1] * (4 - len(dim)))] if translation.is_driven else []
        # On CUDA a single value may be given as an array of one. These are the positions of the arguments for that.
        singles = single_values(translation.fusion) if translation.kernel_key.cuda else []
        self._addresses = {position: len(given) + len(extras) + k for k, position in enumerate(singles)}
        for position in singles:
            if (kind := given[position].type).rank:
                given[position] = Value(Type(kind.name), np.zeros(kind.element.shape, kind.element.dtype))
                self._bound[position] = -1
        if translation.is_padded:
            dim = -(-math.prod(dim) // target.block_dim), target.block_dim
        try:
            if translation.kernel_key.cuda:
                extras += [*[0] * len(singles), faults.address(self.device)]
            self._recorded = (wp.launch_tiled if target.is_tiled else wp.launch)(
                self.module.compute,
                dim=dim,
                inputs=[*map(self._argument, given), *extras],
                device=target.device,
                block_dim=target.block_dim,
                record_cmd=True,
            )
            on_gpu = target.device and target.device.is_cuda
            self._faults = _GpuFaults(faults, self.device) if on_gpu else _CpuFaults(self.module, target)
        except (ValueError, *FOREIGN) as error:
            raise self._failure(error) from None
        self._launch, self._arrays, self._singles = self._recorded.launch, {}, {}
        if not on_gpu:  # another array of the same shape is only another address
            self._packed = packed = PackedLaunch(self._recorded)
            self._launch = packed.run
            self._arrays = {k: packed.array(k) for k, value in enumerate(given) if value.type.rank and all(value.shape)}
            self._singles = {k: packed.single(k, v.dtype, v.layout) for k, v in enumerate(given) if not v.type.rank}

    def run(self, arguments: Sequence[Value]) -> list[int] | None:
        """Gives the fault, if there was one: its site, index and size."""
        try:
            self._bind(arguments)
            with self.module.lock:
                try:
                    self._launch()
                finally:  # an interrupted launch must not leave its fault to the next
                    fault = self._faults.take()
        except (ValueError, *FOREIGN) as error:
            raise self._failure(error) from None
        return fault

    def bound(self, arguments: Sequence[Value]) -> Any:
        """Warp's launch, for a caller that puts it in a CUDA graph and sees to faults."""
        self._bind(arguments)
        return self._recorded

    def _failure(self, error: Exception) -> Error:
        return explained(NodeError(f"the launch failed: {describe(error)}"), self.device)

    def _bind(self, arguments: Sequence[Value]) -> None:
        for position, value in enumerate(arguments):
            if value.serial != self._bound[position]:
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

    def _argument(self, value: Value) -> Any:
        """A value as a launch argument that does not own its memory, which the recorded launch would keep alive."""
        argument = value.argument(device := self.device)
        if device.is_cuda and value.type.rank and argument.size:
            return wp.array(ptr=argument.ptr, dtype=argument.dtype, shape=argument.shape, device=device)
        return argument


class _CpuFaults:
    """A module's fault record."""

    def __init__(self, module: WarpModule, target: Target) -> None:
        self._site: ctypes.c_int64 | None = None  # the record's first field
        self._fetch = None
        if module.report:
            self._copy = wp.empty(4, dtype=wp.int64, device=target.device)
            # With another block_dim, Warp would load a second copy of the module, with a record of its own.
            self._fetch = wp.launch(
                module.report,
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
