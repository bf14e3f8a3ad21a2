"""Compiling the adjoint of a kernel, and launching it."""

import functools
import math
import weakref
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph.compiler.adjoint.survey import NO_GRADIENT
from kernelgraph.compiler.adjoint.translation import OPTIONS, Adjoint, differentiate
from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.graph.ir import Call, Var
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.warp_types import warp_type
from kernelgraph.model.errors import NodeError, describe
from kernelgraph.runtime.compiling.builds import DEFAULT_BLOCK_DIM
from kernelgraph.runtime.compiling.modules import Module, module_for
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import explained, wait_for
from kernelgraph.runtime.gradients import meshes
from kernelgraph.runtime.gradients.backward import Backward, no_gradient, size
from kernelgraph.runtime.launching.launcher import OutputSpec
from kernelgraph.runtime.operations import StructureId, Variables
from kernelgraph.runtime.options import Stats
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.arguments import PackedLaunch

_LONGEST_PIECE = 256  # of a row. A single value's gradient is summed over one in its own precision.
_LARGEST_ELEMENT = 288  # bytes
_MOST_KEPT = 1024  # adjoints, for each evaluator
_DOUBLE = np.dtype(np.float64)
_compilers = weakref.WeakKeyDictionary[object, Callable[..., "_Build"]]()


class _Build(NamedTuple):
    adjoint: Adjoint
    module: Module


def _build(stats: Stats, kernel_key: KernelKey, wanted: frozenset[str], is_alone: bool, device: str) -> _Build:
    adjoint = differentiate(kernel_key, wanted, is_alone)
    try:
        module = module_for(adjoint.translation, kernel_key.folder)
        wp.set_module_options(OPTIONS, module.compute.module)
        module.load(wp.get_device(device), DEFAULT_BLOCK_DIM)
    except (Exception, SystemExit) as error:
        failure = explain(error, adjoint.translation)
        failure.message = f"{NO_GRADIENT}Warp cannot compile this backwards: {failure.message}"
        raise failure from None
    stats.compiles += 1
    return _Build(adjoint, module)


class CallAdjoint:
    """The backward pass of one call. It is compiled, or refused, only once a gradient reaches it."""

    def __init__(self, call: Call, wanted: Collection[Var]) -> None:
        self.call, self.device = call, wp.get_device(call.device)
        self.wanted = {
            port: var for port, var in call.arguments.items() if var in wanted and port in call.facts.touched
        }
        self.copied = {port: var for port, var in call.starts.items() if var in wanted}
        self.static = [a.name for a in call.kernel_key.attributes if a.constant and call.ports[a.port] in wanted]
        self.ports = [attribute.port for attribute in call.kernel_key.attributes if not attribute.constant]
        self._launch: _Launch | None = None

    def __call__(self, values: Variables, backward: Backward) -> None:
        call, device, gradients, launcher = self.call, self.device, backward.gradients, backward.kernels.launcher
        launch = self._launch or self._recorded(values, backward)
        for var in self._read_back:  # its other outputs may depend on what this one started as
            gradients[var].part(size(var), var.dtype, device, launcher.buffers)
        arrays = {port: gradients.pop(v).on(v.dtype, device) for port, v in call.targets.items() if v in gradients}
        for port, var in self._numbers.items():
            dtype = var.dtype if var.type.rank else _DOUBLE
            arrays[port] = gradients[var].part(size(var), dtype, device, launcher.buffers)
        given = {port: values[var] for port, var in call.arguments.items()}
        for port in self._structures:
            given[port] = given[port].restored(backward.kernels)
        for port, content in self._scratch.items():
            spec = OutputSpec(call.ports[port].type, call.ports[port].shape, values[content] if content else None)
            given[port] = launcher.made(spec, device, "scratch")
        launcher.stats.launches += 1
        try:
            for port in self._meshes:
                count = 2 * math.prod(given[port].bundle.attributes["points"].layout)
                gradient = gradients[self.wanted[port]].part(count, meshes.FLOAT, device, launcher.buffers)
                meshes.attach(int(given[port]), gradient, device)
            launch.run([given.get(port) for port in self.ports], [arrays.get(port) for port in self.ports])
        finally:
            for port in self._meshes:
                meshes.attach(int(given[port]), None, device)
        for port, var in self.copied.items():  # what no thread overwrote is the gradient of what it was copied from
            if port in arrays:
                gradients[var].add(arrays[port])

    def _recorded(self, values: Variables, backward: Backward) -> "_Launch":
        call, kernels = self.call, backward.kernels
        self._structures = [port for port, var in call.arguments.items() if isinstance(values[var], StructureId)]
        self._meshes = [p for p in self._structures if p in self.wanted and values[self.wanted[p]].slot.kind == "mesh"]
        self._numbers = {port: var for port, var in self.wanted.items() if port not in self._meshes}
        self._refuse(values, backward)
        floats = (port for port, var in call.ports.items() if port.startswith("outputs.") and var.dtype.kind == "f")
        if kernels not in _compilers:
            _compilers[kernels] = functools.lru_cache(_MOST_KEPT)(functools.partial(_build, kernels.launcher.stats))
        wanted = frozenset([*floats, *self.wanted])
        adjoint, module = _compilers[kernels](call.kernel_key, wanted, math.prod(call.dim) == 1, call.device)
        self._read_back = [call.targets[port] for port in self.copied if port in adjoint.read]
        # The arrays that it may write to, each with what it must hold first.
        first = call.arguments | call.starts
        self._scratch: dict[str, Var | None] = {p: first.get(p) if p in adjoint.read else None for p in adjoint.spoilt}
        self._scratch |= {p: var for p, var in call.arguments.items() if p in call.facts.escaped and var.type.rank}
        variables = [call.ports[port] for port in self.ports]
        widened = [k for k, port in enumerate(self.ports) if port in self._numbers and not variables[k].type.rank]
        singles = {k: values[var] for k, var in enumerate(variables) if not var.type.rank and k not in widened}
        try:
            self._launch = _Launch(module, call.dim, variables, singles, self.device)
        except (RuntimeError, ValueError) as error:
            raise _failure(error, self.device) from None
        return self._launch

    def _refuse(self, values: Variables, backward: Backward) -> None:
        step = backward.engine.plan.steps[self.call.node]
        if not (step.template or step.spec.backward):
            raise no_gradient(f"{step.spec.title} has none, and lies between a wanted value and the loss")
        for port in self._numbers.keys() & self._structures:
            raise no_gradient(
                f"input '{port.removeprefix('inputs.')}' is a {values[self.wanted[port]].slot.kind}, and gradients do "
                "not flow into what one is built from; link the arrays themselves, and read those"
            )
        for name in self.static:
            raise no_gradient(f"input '{name}' is static, and so a constant of the code; make it an ordinary input")
        if self.call.block_dim and not self.call.facts.uses_tiles:
            raise no_gradient("gradients do not flow through a launch in blocks; remove block_dim")


def _failure(error: Exception, device: Device) -> Exception:
    return explained(NodeError(f"the backward launch failed: {describe(error)}"), device)


class _Launch:
    """It holds only the addresses of arrays. Warp finds each gradient beside its array, which views of that need."""

    def __init__(
        self, module: Module, dim: tuple[int, ...], variables: list[Var], singles: dict[int, Value], device: Device
    ) -> None:
        """Any single value that is not among the `singles` has a gradient, and goes as an array of doubles."""
        self.module, self.device, self._is_cpu = module, device, device.is_cpu
        self._must_wait = device.is_cuda  # the first time, so that a crash belongs to its node
        self._wide = {
            k: np.zeros(var.layout) for k, var in enumerate(variables) if not var.type.rank and k not in singles
        }
        self._on_device = {
            k: wp.array(wide.reshape(-1), device=device, copy=device.is_cuda) for k, wide in self._wide.items()
        }
        self._spare = wp.zeros(_LARGEST_ELEMENT, dtype=wp.uint8, device=device)  # for arrays that are never touched
        self._bound = {position: value.serial for position, value in singles.items()}
        given: list[Any] = [self._on_device.get(position) for position in range(len(variables))]
        for position, var in enumerate(variables):
            if var.type.rank:
                dtype = warp_type(var.type.element)
                given[position] = wp.array(ptr=self._spare.ptr, dtype=dtype, shape=var.shape, device=device)
            elif position in singles:
                given[position] = singles[position].argument(device)
        length = _LONGEST_PIECE if self._is_cpu else 1
        pieces = math.prod(dim[:-1]) * -(-dim[-1] // length)
        given += [wp.vec4i(*dim, *[1] * (4 - len(dim))), length, pieces]
        seeds = [None if isinstance(argument, wp.array) else argument for argument in given]
        self._packed = packed = PackedLaunch(
            wp.launch(module.compute, pieces, given, adj_inputs=seeds, device=device, adjoint=True, record_cmd=True)
        )
        self._arrays = {k: packed.array(k) for k in range(len(variables)) if k not in singles}
        self._singles = self._wide | {k: packed.single(k, value.dtype, value.layout) for k, value in singles.items()}

    def run(self, arguments: list[Value | None], gradients: list[Any]) -> None:
        """It leaves the outputs' gradients as those of what the outputs started as."""
        for position, descriptor in self._arrays.items():
            if (array := gradients[position]) is None or not array.size:
                descriptor.grad = 0
            else:
                descriptor.grad = array.ctypes.data if self._is_cpu else array.ptr
        try:
            self._bind(arguments)
            self._packed.run()
            if self._must_wait:
                wait_for(self.device)
                self._must_wait = False
        except (RuntimeError, ValueError) as error:
            raise _failure(error, self.device) from None

    def _bind(self, arguments: list[Value | None]) -> None:
        is_cpu, device = self._is_cpu, self.device
        for position, value in enumerate(arguments):
            if not value or self._bound.get(position) == value.serial:
                continue
            self._bound[position] = -1  # in case this fails, or is interrupted
            if position in self._singles:
                self._singles[position][...] = value.array
                if not is_cpu and position in self._wide:
                    self._on_device[position].assign(self._wide[position].reshape(-1))
            elif all(value.shape):
                self._arrays[position].data = value.address if is_cpu else value.argument(device).ptr
            self._bound[position] = value.serial
