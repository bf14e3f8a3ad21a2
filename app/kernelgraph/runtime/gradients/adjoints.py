"""Compiling the adjoint of a kernel, and launching it."""

import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.adjoint.survey import NO_GRADIENT
from kernelgraph.compiler.adjoint.translation import OPTIONS, differentiate
from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.translation import Translation
from kernelgraph.model.errors import Error, NodeError, describe
from kernelgraph.runtime.compiling.builds import DEFAULT_BLOCK_DIM
from kernelgraph.runtime.compiling.modules import module_for
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import explained
from kernelgraph.runtime.launching.launcher import OutputSpec
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.arrays import bind

_LONGEST_PIECE = 256  # of a row. A single value's gradient is summed over one in its own precision.
_LARGEST_ELEMENT = 288  # bytes
_MOST_SHAPES = 16


class AdjointKernel:
    """For one version of a kernel, and one set of attributes that need gradients."""

    def __init__(
        self, forward: Translation, wanted: frozenset[str], is_alone: bool, device: Device, folder: Path
    ) -> None:
        adjoint = differentiate(forward.kernel_key, wanted, is_alone)
        self.read, self.spoilt, self.device = adjoint.read, adjoint.spoilt, device
        parameters = [attribute for attribute in forward.kernel_key.attributes if not attribute.constant]
        self._ports = [attribute.port for attribute in parameters]
        self._widened = [k for k, a in enumerate(parameters) if not a.rank and a.port in wanted]
        self._launches: dict[object, _Launch] = {}
        try:
            self.module = module_for(adjoint.translation, folder)
            wp.set_module_options(OPTIONS, self.module.compute.module)
            self.module.load(device, DEFAULT_BLOCK_DIM)
        except (Exception, SystemExit) as error:
            failure = explain(error, adjoint.translation)
            failure.message = f"{NO_GRADIENT}Warp cannot compile this backwards: {failure.message}"
            raise failure from None

    def launch(
        self, dim: tuple[int, ...], values: Mapping[str, Value | OutputSpec], gradients: Mapping[str, Any]
    ) -> Callable[[], None]:
        """Both are by attribute. The call leaves the outputs' gradients as those of what the outputs started as."""
        arguments = [values[port] for port in self._ports]
        try:
            if (form := (dim, *[value.shape for value in arguments])) not in self._launches:
                self._launches = dict(list(self._launches.items())[-_MOST_SHAPES:])
                self._launches[form] = _Launch(self.module.compute, dim, arguments, self._widened, self.device)
        except (RuntimeError, ValueError) as error:
            raise _failure(error, self.device) from None
        arrays = [gradients.get(port) for port in self._ports]
        placed = [(array, _address(array)) for array in arrays]
        return functools.partial(self._launches[form].run, arguments, placed)


def _address(array: Any) -> int:
    if array is None or not array.size:
        return 0
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.ptr)


def _failure(error: Exception, device: Device) -> Error:
    return explained(NodeError(f"the backward launch failed: {describe(error)}"), device)


class _Launch:
    """It holds only the addresses of arrays. Warp finds each gradient beside its array, which views of that need."""

    def __init__(
        self, kernel: Any, dim: tuple[int, ...], arguments: list[Value | OutputSpec], widened: list[int], device: Device
    ) -> None:
        self.device, self._is_cpu = device, device.is_cpu
        self._wide = {k: np.zeros(arguments[k].type.element.shape or 1).ravel() for k in widened}
        self._on_device = {k: wp.array(wide, device=device, copy=device.is_cuda) for k, wide in self._wide.items()}
        self._spare = wp.zeros(_LARGEST_ELEMENT, dtype=wp.uint8, device=device)  # for arrays that are never touched
        arrays = dict(self._on_device)
        self._bound: dict[int, int] = {}
        singles: list[Any] = [None] * len(arguments)
        for position, value in enumerate(arguments):
            if value.type.rank:
                dtype = getattr(wp, value.type.element.warp)
                arrays[position] = wp.array(ptr=self._spare.ptr, dtype=dtype, shape=value.shape, device=device)
            elif isinstance(value, Value) and position not in widened:
                singles[position], self._bound[position] = value.argument(device), value.serial
        length = _LONGEST_PIECE if self._is_cpu else 1
        pieces = math.prod(dim[:-1]) * -(-dim[-1] // length)
        singles += [wp.vec4i(*dim, *[1] * (4 - len(dim))), length, pieces]
        self._recorded = wp.launch(
            kernel, pieces, singles, adj_inputs=singles, device=device, adjoint=True, record_cmd=True
        )
        self._arrays = {position: bind(self._recorded, position, array) for position, array in arrays.items()}

    def run(self, arguments: list[Value | OutputSpec], gradients: list[tuple[Any, int]]) -> None:
        """Each gradient comes with its address."""
        for position, array in self._arrays.items():
            array.grad = gradients[position][1]
        try:
            self._bind(arguments)
            self._recorded.launch()
            if not self._is_cpu:
                wp.synchronize_device(self.device)
        except (RuntimeError, ValueError) as error:
            raise _failure(error, self.device) from None

    def _bind(self, arguments: list[Value | OutputSpec]) -> None:
        is_cpu, device = self._is_cpu, self.device
        for position, value in enumerate(arguments):
            if isinstance(value, OutputSpec) or self._bound.get(position) == value.serial:
                continue
            self._bound[position] = -1  # in case this fails, or is interrupted
            if position in self._wide:
                self._wide[position][:] = value.array.ravel()
                if not is_cpu:
                    self._on_device[position].assign(self._wide[position])
            elif not value.type.rank:
                self._recorded.set_param_at_index(position, value.argument(device))
            elif all(value.shape):
                self._arrays[position].data = value.address if is_cpu else value.argument(device).ptr
            self._bound[position] = value.serial
