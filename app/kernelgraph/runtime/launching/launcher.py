"""Launching one version of a kernel on its own: its outputs, its iterations and its faults."""

import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import warp as wp

from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.compiler.graph.launch_shape import check_default_dim
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.translation import Translation
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import Type
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.compiling.builds import Build, Builds, Target
from kernelgraph.runtime.compiling.drafts import Drafts
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.chunks import obstacle
from kernelgraph.runtime.launching.launches import RecordedLaunch, record
from kernelgraph.runtime.launching.stream import Stream
from kernelgraph.runtime.launching.threads import cores
from kernelgraph.runtime.options import Options, Stats
from kernelgraph.runtime.value import Value, int_value


class OutputSpec(NamedTuple):
    """An output that is yet to be made."""

    type: Type
    shape: tuple[int, ...]
    start: Value | None  # an array to copy, or an element to fill with. None if every element gets written.


class Launcher:
    def __init__(self, options: Options, stats: Stats) -> None:
        self.stats, self.optimize = stats, options.optimize
        self.builds = Builds(options, stats)
        self.drafts: Drafts | None = None  # the editor's
        self.threads = options.threads or cores()
        self.stream = stream = Stream(self.threads)
        self.buffers = Buffers(stats, lambda: stream.runs)

    def run(self, kernel: Kernel, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        values, launches = dict(inputs), dict[object, RecordedLaunch]()
        count, number, seconds = kernel.iterations(values), 0, 0.0
        while number < max(count, 1):
            values |= counter(kernel, number)
            target = target_for(kernel, values, device)
            if not number or kernel.iteration_input:
                build = (self.drafts or self.builds).get(self.builds.kernel_key(kernel, values, target), target)
                translation, facts = build.translation, build.translation.facts[0]
            began = time.perf_counter()
            dim = tuple(size(values) for size in kernel.dim)
            specs = outputs_of(kernel, facts, values, dim if count and self.optimize else None)
            specs = _without_needless_starts(specs, translation, dim) if count and math.prod(dim) else specs
            outputs = {name: self.made(spec, device, f"{key}.{name}") for name, spec in specs.items()}
            starts = {name: s.start for name, s in specs.items() if isinstance(s, OutputSpec) and s.start}
            number += 1
            if count and math.prod(dim):
                ports = by_port(values, outputs)
                launch = self._launch(kernel, build, target, dim, ports, starts, launches)
                # From the second iteration on, the arrays that it read are its own, and may be written again.
                if number > 1 and not (starts or kernel.iteration_input or facts.escaped):
                    number += self._alternate(launch, translation, ports, kernel.carry, count - number)
                    outputs = {name: ports[f"outputs.{name}"] for name in outputs}
                del ports
            del specs, starts
            values |= carried(kernel, outputs)
            seconds += time.perf_counter() - began
        if self.drafts:
            self.drafts.note(build, seconds)
        note = self.note(translation, device, dim, in_order(translation, by_port(values, outputs)))
        return Result(outputs, seconds=seconds, note=note)

    def note(self, translation: Translation, device: Device, dim: tuple[int, ...], arguments: Sequence[Value]) -> str:
        if device.is_cuda:
            return str(device)
        schedule = translation.schedule
        if reason := obstacle(schedule, dim, arguments) if schedule else translation.facts[0].obstacle:
            return f"one core: {reason}"
        return f"up to {self.threads} cores" if schedule and self.threads > 1 else "one core"

    def _launch(
        self,
        kernel: Kernel,
        build: Build,
        target: Target,
        dim: tuple[int, ...],
        ports: dict[str, Value],
        starts: Mapping[str, Value],
        launches: dict[object, RecordedLaunch],
    ) -> RecordedLaunch:
        translation, device = build.translation, target.device
        self.stats.launches += 1
        for port in translation.facts[0].escaped:
            if port.startswith("inputs.") and (value := ports[port]).type.rank:  # a write must not reach the cache
                ports[port] = self.made(OutputSpec(value.type, value.shape, value), device, value.key)
        arguments = in_order(translation, ports)
        if (form := (build.module, target.block_dim, dim, *(value.shape for value in arguments))) not in launches:
            launches.clear()
            launches[form] = self.record(build, target, dim, arguments)
        launch = launches[form]
        if (fault := self.stream.launch(launch, arguments)) and translation.schedule:
            for name, first in starts.items():
                self.start(ports[f"outputs.{name}"], first, device)
            fault = self.stream.launch(self.record(build, target, dim, arguments, is_exact=True), arguments)
        if fault:
            check = translation.sites[fault[0] - 1]
            shapes = {port: value.shape for port, value in ports.items()}
            raise kernel.sources.error(check.describe(fault[1], fault[2], shapes), check.line)
        return launch

    def _alternate(
        self,
        launch: RecordedLaunch,
        translation: Translation,
        ports: dict[str, Value],
        carry: Mapping[str, str],
        count: int,
    ) -> int:
        """More iterations, in which inputs and outputs only change places. Gives how many ran without a fault."""
        twins = {f"inputs.{name}": f"outputs.{output}" for name, output in carry.items()}
        twins |= {after: before for before, after in twins.items()}
        is_shared = len(twins) < 2 * len(carry)  # one output feeds two inputs
        if is_shared or any(ports[port].shape != ports[twin].shape for port, twin in twins.items()):
            return 0
        for done in range(count):
            swapped = {port: ports[twins.get(port, port)] for port in ports}
            if self.stream.launch(launch, in_order(translation, swapped)):
                return done
            ports |= swapped
            self.stats.launches += 1
        return count

    def made(self, spec: OutputSpec | Value, device: Device, key: str) -> Value:
        if isinstance(spec, Value):
            return spec
        array = self.buffers.allocate(spec.type, spec.shape, device, key)
        if spec.start:
            self.start(array, spec.start, device)
        return array

    def start(self, array: Value, content: Value, device: Device) -> None:
        """Initialise a new array, as a copy of another or by filling it with one element."""
        if device.is_cpu or not math.prod(array.shape):
            self.stream.start(array, content)
        elif content.type.rank:
            wp.copy(array.argument(device), content.argument(device))
        else:
            array.argument(device).fill_(content.argument(device))

    def record(
        self,
        build: Build,
        target: Target,
        dim: tuple[int, ...],
        arguments: Sequence[Value],
        name: str = "",
        is_exact: bool = False,
    ) -> RecordedLaunch:
        self.stream.flush()  # its accumulators may get memory that those commands use
        return record(build, target, dim, arguments, self.buffers, self.threads, name, is_exact)


def target_for(kernel: Kernel, values: Mapping[str, Value], device: Device | None) -> Target:
    if not kernel.block_dim:
        return Target(device)
    if not 1 <= (block_dim := kernel.block_dim(values)) <= 1024:
        raise InputError(f"block_dim must be from 1 to 1024, not {block_dim}")
    return Target(device, block_dim, is_tiled=True)


def by_port(inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> dict[str, Value]:
    sides = {"inputs": inputs, "outputs": outputs}
    return {f"{side}.{name}": value for side, values in sides.items() for name, value in values.items()}


def in_order(translation: Translation, ports: Mapping[str, Value]) -> list[Value]:
    """As its kernel takes them."""
    return [ports[port] for _, port in translation.fusion.parameters]


def counter(kernel: Kernel, number: int) -> dict[str, Value]:
    return {kernel.iteration_input: int_value(number)} if kernel.iteration_input else {}


def carried(kernel: Kernel, outputs: Mapping[str, Value]) -> dict[str, Value]:
    """The inputs that the next iteration takes from these outputs."""
    return {name: outputs[output] for name, output in kernel.carry.items()}


def skipped_to(kernel: Kernel, inputs: Mapping[str, Value]) -> dict[str, str]:
    """With zero iterations, the input that an output passes on: the one of another name that it is carried to."""
    pairs = {output: name for name, output in kernel.carry.items() if kernel.carry.get(output) != output}
    return pairs if pairs and not kernel.iterations(inputs) else {}


def outputs_of(
    kernel: Kernel, facts: Facts, inputs: Mapping[str, Value], dim: tuple[int, ...] | None
) -> dict[str, OutputSpec | Value]:
    """One that the code leaves alone is its input. Without the launch shape, every other gets its start."""
    kernel.check_iterations(facts, inputs)
    outputs: dict[str, OutputSpec | Value] = {}
    sources = skipped_to(kernel, inputs)
    for name, output in kernel.outputs.items():
        shape, port = tuple(size(inputs) for size in output.shape), f"outputs.{name}"
        twin = inputs.get(sources.get(name, name))
        if output.fill is not None:
            first = Value(Type(output.type.name), output.fill)
        else:
            is_alike = twin and twin.type.stored_like(output.type) and _is_same_shape(twin.shape, shape)
            first = twin if twin and is_alike else zero(output.type)
        # An input that is carried from elsewhere is copied, so that no output is ever the memory of another port.
        is_own = kernel.carry.get(name, name) == name and name not in sources
        if first.type == output.type and port not in facts.written and is_own:
            outputs[name] = first
        else:
            is_overwritten = port in facts.overwritten and shape == dim and not kernel.block_dim
            outputs[name] = OutputSpec(output.type, shape, None if is_overwritten else first)
    if kernel.default_dim:
        check_default_dim(kernel.default_dim, facts, inputs)
    return outputs


def _without_needless_starts(
    specs: dict[str, OutputSpec | Value], translation: Translation, dim: tuple[int, ...]
) -> dict[str, OutputSpec | Value]:
    for position in translation.covered:
        spec = specs.get(name := translation.fusion.parameters[position][1].removeprefix("outputs."))
        if isinstance(spec, OutputSpec) and translation.overwrites(position, spec.shape, dim):
            specs[name] = spec._replace(start=None)
    return specs


def _is_same_shape(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """A size that the data decides is taken to differ from 1, unless its number is asked for."""
    sizes = zip(one, other, strict=False)
    return len(one) == len(other) and all(int(a) == int(b) if 1 in (a, b) else a == b for a, b in sizes)


@functools.cache
def zero(array: Type) -> Value:
    return Value(Type(array.name), np.zeros(array.element.shape, array.element.dtype))
