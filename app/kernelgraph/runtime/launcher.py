"""Launching one version of a kernel: its outputs, its iterations and its faults."""

import math
import time
from collections.abc import Mapping

import numpy as np
import warp as wp

from kernelgraph.compiler.kernel import Kernel
from kernelgraph.compiler.program import Program
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import InputError, NodeError, describe
from kernelgraph.model.types import INT
from kernelgraph.runtime.builds import Build, Builds, Target
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.options import Options, Stats
from kernelgraph.runtime.threads import cores, launch_split
from kernelgraph.runtime.value import Value, allocate


class Launcher:
    def __init__(self, options: Options, stats: Stats) -> None:
        self.stats = stats
        self.builds = Builds(options, stats)
        self.threads = options.threads or cores()

    def run(self, kernel: Kernel, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        values = dict(inputs)
        count = kernel.iterations(values)
        seconds = 0.0
        for number in range(max(count, 1)):
            if kernel.iteration_input:
                values[kernel.iteration_input] = Value(INT, np.asarray(number, np.int32))
            target = target_for(kernel, values, device)
            build = self.builds.get(kernel, values, target)
            began = time.perf_counter()
            dim = tuple(size(values) for size in kernel.dim)
            try:
                outputs = _starting_outputs(kernel, build.program, values, device, key)
                if count and math.prod(dim):
                    self.stats.launches += 1
                    self._launch(kernel, build, target, dim, values, outputs)
            except (RuntimeError, ValueError) as error:  # Warp's, such as a CUDA device out of memory
                raise NodeError(f"the launch failed: {describe(error)}") from None
            carried = (
                name for name in outputs if name in inputs or f"inputs.{name.partition('.')[0]}" in kernel.bundles
            )
            values |= {name: outputs[name] for name in carried}
            seconds += time.perf_counter() - began
        return Result(outputs, seconds=seconds, note=self._note(build, device))

    def _launch(
        self,
        kernel: Kernel,
        build: Build,
        target: Target,
        dim: tuple[int, ...],
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
    ) -> None:
        program, module, device = build.program, build.module, target.device
        values = _by_port(inputs, outputs)
        for port in program.escaped:
            if port.startswith("inputs.") and (value := values[port]).type.rank:  # a write must not reach the cache
                values[port] = allocate(value.type, value.shape, value, device, value.key)

        def attempt(threads: int) -> list[int]:
            arguments = [values[a.port].argument(device) for a in program.recipe.attributes if not a.constant]
            try:
                if program.is_split:
                    launch_split(module, dim, arguments, threads)
                else:
                    launch = wp.launch_tiled if kernel.block_dim else wp.launch
                    launch(module.compute, dim=dim, inputs=arguments, device=device, block_dim=target.block_dim)
            finally:  # an interrupted launch must not leave its fault to the next
                fault = _take_fault(build, target)
            return fault

        with module.lock:
            site, index, size = attempt(self.threads)
            if site and program.is_split and self.threads > 1:
                # Threads race to record their faults. Run alone, the kernel gives the first one, every time.
                values |= _by_port({}, _starting_outputs(kernel, program, inputs, device, ""))
                site, index, size = attempt(1)
        if site:
            check = program.sites[site - 1]
            shapes = {port: value.shape for port, value in values.items()}
            raise kernel.sources.error(check.describe(index, size, shapes), check.line)

    def _note(self, build: Build, device: Device) -> str:
        program = build.program
        if device.is_cuda:
            note = str(device)
        elif program.obstacle:
            note = f"one core: {program.obstacle}"
        else:
            note = f"up to {self.threads} cores" if program.is_split and self.threads > 1 else "one core"
        return note if program.recipe.guess else f"{note}; only array indices and assertions could be checked"


def target_for(kernel: Kernel, values: Mapping[str, Value], device: Device | None) -> Target:
    if not kernel.block_dim:
        return Target(device)
    if not 1 <= (block_dim := kernel.block_dim(values)) <= 1024:
        raise InputError(f"block_dim must be from 1 to 1024, not {block_dim}")
    return Target(device, block_dim)


def _by_port(inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> dict[str, Value]:
    sides = {"inputs": inputs, "outputs": outputs}
    return {f"{side}.{name}": value for side, values in sides.items() for name, value in values.items()}


def _starting_outputs(
    kernel: Kernel, program: Program, inputs: Mapping[str, Value], device: Device, key: str
) -> dict[str, Value]:
    outputs = {}
    for name, output in kernel.outputs.items():
        shape = tuple(size(inputs) for size in output.shape)
        twin = inputs.get(name)
        agrees = twin and twin.type.stored_like(output.type) and twin.shape == shape
        start = twin if agrees and output.fill is None else output.fill
        is_touched = f"outputs.{name}" in program.written
        if isinstance(start, Value) and start.type == output.type and not is_touched:
            outputs[name] = start
        else:
            outputs[name] = allocate(output.type, shape, start, device, digest(key, name))
    return outputs


def _take_fault(build: Build, target: Target) -> list[int]:
    """Waits for the launch, so that its time and any CUDA error belong to this node, and clears the fault record."""
    if not build.module.report:
        wp.synchronize_device(target.device)
        return [0, 0, 0]
    record = wp.empty(3, dtype=wp.int64, device=target.device)
    # With another block_dim, Warp would load a second copy of the module, with a record of its own.
    wp.launch(build.module.report, 1, [record.ptr], device=target.device, block_dim=target.block_dim)
    return [int(field) for field in record.numpy()]
