"""Kernels launched as usual, with a record from which their iterations are gone through backwards."""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.gradients.adjoints import AdjointKernel
from kernelgraph.runtime.gradients.noting import NotingLauncher
from kernelgraph.runtime.gradients.tape import Gradient, Tape, Tracked, is_float, no_gradient
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.launching.buffers import size_of
from kernelgraph.runtime.launching.launcher import Iteration, OutputSpec, skipped_to
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.launching.structures import Slot
from kernelgraph.runtime.value import Value, unique_key

_Kept = TypeVar("_Kept")
_MOST_KEPT = 1024  # adjoints and recorded launches
_ALL_ITERATIONS = 2**22  # bytes. Iterations that write more between them are run again, from a few that are kept.
_SHORTEST_RERUN = 16  # iterations
_DOUBLE = np.dtype(np.float64)


class _Id(Value):
    """Of a mesh, a hash grid or a volume, which a later frame may rebuild before the way back needs it."""

    slot: Slot
    bundle: Value

    def blocked(self) -> list[Tracked]:
        """A hash grid only chooses among points, so there is no gradient to lose in one."""
        used = {"mesh": ("points", "velocities"), "hashgrid": ()}.get(self.slot.kind, self.bundle.attributes)
        return [part for name in used if isinstance(part := self.bundle.attributes.get(name), Tracked)]


class RecordingKernels(Kernels):
    """It lasts as long as its evaluator, and keeps what is worth having for the next pass."""

    tape: Tape

    def __init__(self, real: Kernels) -> None:
        vars(self).update(vars(real))
        self._kept: OrderedDict[object, Any] = OrderedDict()

    def structure(self, slot: Slot, bundle: Value, device: Device) -> Value:
        plain = super().structure(slot, bundle, device)
        identifier = _Id(plain.type, plain.array)
        identifier.slot, identifier.bundle = slot, bundle
        return identifier

    def launch(self, kernel: Kernel, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        if device.is_cuda or any(isinstance(value, _Id) for value in inputs.values()):
            self.tape.journal.abandon()  # neither copies between devices nor the building of structures are in it
        run = _Run(self, kernel, inputs, device)
        result = run.forward(key)
        wanted = [value for name, value in inputs.items() if isinstance(value, Tracked) and run.uses(name)]
        wanted += [part for value in inputs.values() if isinstance(value, _Id) for part in value.blocked()]
        if not wanted:
            return result
        made = {name: value for name, value in result.values.items() if value is not inputs.get(name)}
        outputs = {name: self.tape.track(value) for name, value in made.items() if is_float(value)}
        if len(outputs) < len(made):  # integers are not tracked, so what is made from them would be cached
            self.tape.journal.abandon()
        gradients = {name: value.gradient for name, value in outputs.items()}
        held = (value for iteration in run.kept for value in iteration.inputs.values())
        self.tape.record(wanted, outputs.values(), lambda: run.backward(gradients), held)
        return Result(result.values | outputs, seconds=result.seconds, note=result.note)

    def keep(self, key: object, make: Callable[[], _Kept]) -> _Kept:
        if key not in self._kept:
            self._kept[key] = make()
            if len(self._kept) > _MOST_KEPT:
                self._kept.popitem(last=False)
        self._kept.move_to_end(key)
        kept: _Kept = self._kept[key]
        return kept


class _Run:
    """All the iterations of one kernel."""

    def __init__(self, kernels: RecordingKernels, kernel: Kernel, inputs: Mapping[str, Value], device: Device) -> None:
        self.kernels, self.kernel, self.inputs, self.device = kernels, kernel, inputs, device
        self.folder, self.buffers = kernels.builds.folder, kernels.launcher.buffers
        self.journal = kernels.tape.journal
        self.launcher = NotingLauncher(kernels.launcher, self.journal) if self.journal.is_whole else kernels.launcher
        self.count, self.stride = kernel.iterations(inputs), 1
        self.kept: list[Iteration] = []  # one in every `stride`
        self._launches: dict[object, RecordedLaunch] = kernels.keep((kernels.tape.node, id(kernel), device.alias), dict)

    def forward(self, key: str) -> Result:
        def keep(iteration: Iteration) -> None:
            if self.count > 1 and not iteration.number:
                made = (blank for blank in iteration.outputs.values() if isinstance(blank, OutputSpec))
                if self.count * sum(size_of(blank.type, blank.shape, self.device) for blank in made) > _ALL_ITERATIONS:
                    self.stride = max(_SHORTEST_RERUN, math.isqrt(self.count))
            if iteration.number % self.stride == 0:
                self.kept.append(iteration)

        return self.launcher.run(self.kernel, self.inputs, self.device, key, None, keep, self._launches)

    def uses(self, name: str) -> bool:
        return name in self.kernel.outputs or f"inputs.{name}" in self.kept[0].translation.facts[0].touched

    def backward(self, gradients: dict[str, Gradient]) -> None:
        """`gradients` are those of the outputs."""
        own = {name: v.gradient for name, v in self.inputs.items() if isinstance(v, Tracked) and self.uses(name)}
        structures = self._structures()
        for name in own:
            if self.kernel.inputs[name].static:
                raise no_gradient(f"input '{name}' is static, and so a constant of the code; make it an ordinary input")
        for iteration in self._reversed(structures):
            given = iteration.inputs
            carry = {
                name: output
                for name, output in self.kernel.carry.items()
                if name in given and given[name] is not self.inputs.get(name) and is_float(given[name])
            }
            earlier = {output: Gradient(math.prod(given[name].layout), self.journal) for name, output in carry.items()}
            self._go_back(iteration, structures, own | {n: earlier[output] for n, output in carry.items()}, gradients)
            gradients = earlier

    def _structures(self) -> dict[str, Value]:
        identifiers = {name: value for name, value in self.inputs.items() if isinstance(value, _Id)}
        for name, identifier in identifiers.items():
            if identifier.blocked():
                raise no_gradient(
                    f"input '{name}' is a {identifier.slot.kind}, and gradients do not flow into what one is built "
                    "from; link the arrays themselves, and read those"
                )
        return {name: self.kernels.structure(v.slot, v.bundle, self.device) for name, v in identifiers.items()}

    def _reversed(self, structures: dict[str, Value]) -> Iterator[Iteration]:
        while self.kept:
            first = self.kept.pop()
            stretch, numbers = [first], range(first.number, min(first.number + self.stride, self.count))
            if len(numbers) > 1:
                stretch, inputs, self.kernels.builds.folder = [], first.inputs | structures, self.folder
                self.launcher.run(
                    self.kernel, inputs, self.device, unique_key(), numbers, stretch.append, self._launches
                )
            while stretch:
                yield stretch.pop()

    def _go_back(
        self,
        iteration: Iteration,
        structures: dict[str, Value],
        inputs: dict[str, Gradient],
        outputs: dict[str, Gradient],
    ) -> None:
        device, blanks = self.device, iteration.outputs
        arrays = {
            f"outputs.{name}": gradient.take(blanks[name].type.element.dtype, device)
            for name, gradient in outputs.items()
            if gradient.parts
        }
        if arrays and self.count and math.prod(iteration.dim):
            self._launch(iteration, iteration.inputs | structures, inputs, arrays)
        sources = skipped_to(self.kernel, iteration.inputs)
        for name, blank in blanks.items():  # what no thread overwrote is the gradient of what it was copied from
            is_copy = not isinstance(blank, OutputSpec) or (blank.start and blank.start.type.rank)
            if is_copy and (source := sources.get(name, name)) in inputs and f"outputs.{name}" in arrays:
                inputs[source].add(arrays[f"outputs.{name}"])

    def _launch(
        self, iteration: Iteration, given: dict[str, Value], inputs: dict[str, Gradient], arrays: dict[str, Any]
    ) -> None:
        facts, adjoint = iteration.translation.facts[0], self._adjoint(iteration, inputs)
        values: dict[str, Value | OutputSpec] = {}
        for name, value in given.items():
            port, rank = f"inputs.{name}", value.type.rank
            values[port] = self._scratch(value, value) if rank and port in facts.escaped else value
            if name in inputs and port in facts.touched:
                arrays[port] = inputs[name].part(value.dtype if rank else _DOUBLE, self.device, self.buffers)
        for name, blank in iteration.outputs.items():
            port, first = f"outputs.{name}", blank.start if isinstance(blank, OutputSpec) else blank
            is_spoilt = port in adjoint.spoilt
            values[port] = self._scratch(blank, first if port in adjoint.read else None) if is_spoilt else blank
        self.launcher.stats.launches += 1
        with self.journal.accounting():
            (launch := adjoint.launch(iteration.dim, values, arrays))()
        self.journal.note_launch(launch, [value for value in values.values() if isinstance(value, Value)])

    def _adjoint(self, iteration: Iteration, inputs: Collection[str]) -> AdjointKernel:
        """So that every iteration uses one module, an input that any of them gets from an output is wanted."""
        translation, is_alone = iteration.translation, math.prod(iteration.dim) == 1
        carry = tuple(self.kernel.carry.items()) if self.count > 1 else ()

        def build() -> AdjointKernel:
            if self.kernel.block_dim and not translation.facts[0].uses_tiles:
                raise no_gradient("gradients do not flow through a launch in blocks; remove block_dim")
            floats = [name for name, blank in iteration.outputs.items() if blank.type.element.dtype.kind == "f"]
            carried = [name for name, output in carry if output in floats]
            wanted = frozenset([f"outputs.{n}" for n in floats] + [f"inputs.{n}" for n in (*inputs, *carried)])
            adjoint = AdjointKernel(translation, wanted, is_alone, self.device, self.folder)
            self.launcher.stats.compiles += 1
            return adjoint

        own = [name for name in inputs if self.count == 1 or name not in self.kernel.carry]
        key = translation.name, len(iteration.dim), carry, is_alone, self.device.alias, *own
        return self.kernels.keep(key, build)

    def _scratch(self, like: OutputSpec | Value, content: Value | None) -> Value:
        return self.launcher.made(OutputSpec(like.type, like.shape, content), self.device, "scratch")
