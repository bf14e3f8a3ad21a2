"""Recording a node's launches, with its iterations as a loop."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kernelgraph.compiler.graph.fusion import Stage
from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.compiler.graph.template import ID
from kernelgraph.compiler.translation import examine
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.compiling.builds import Target
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.launching.buffers import size_of
from kernelgraph.runtime.launching.launcher import OutputSpec, by_port, carried, outputs_of, target_for
from kernelgraph.runtime.launching.structures import Slot
from kernelgraph.runtime.packaging.recording import PackageTrace, Values
from kernelgraph.runtime.value import Value


@dataclass(eq=False)
class TargetedStage(Stage):
    target: Target = field(kw_only=True)


class KernelRecorder(Kernels):
    def __init__(self, real: Kernels, trace: PackageTrace) -> None:
        self.trace, self.builds, self.versions = trace, real.builds, real.versions
        self._identifiers: dict[object, Value] = {}

    def structure(self, slot: Slot, bundle: Value, device: Device) -> Value:
        if (key := (slot.kind, slot.winding, bundle.key)) not in self._identifiers:
            self._identifiers[key] = identifier = self.trace.blank(ID, ())
            parts = {f".{name}": part for name, part in bundle.attributes.items()}
            self.trace.operate("structure", parts, {"target": identifier}, type=slot.kind, winding=slot.winding)
        return self._identifiers[key]

    def launch(self, kernel: Kernel, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        count, counter = kernel.iterations(inputs), kernel.iteration_input

        def iteration(changing: Values, number: Value) -> tuple[Values, Values]:
            outputs = self._once(
                kernel, {**inputs, **changing, **({counter: number} if counter else {})}, device, count
            )
            return outputs, carried(kernel, outputs)

        twins = {name: inputs[name] for name in kernel.carry if name in inputs}
        return Result(self.trace.repeat(max(count, 1), twins, iteration))

    def _once(self, kernel: Kernel, inputs: Values, device: Device, count: int) -> Values:
        trace, target = self.trace, target_for(kernel, inputs, device)
        kernel_key, dim = self.builds.kernel_key(kernel, inputs, target), tuple(size(inputs) for size in kernel.dim)
        facts, is_launched = examine(kernel_key), count and all(dim)
        taken = {port: trace.var(value) for port, value in by_port(inputs, {}).items()}
        outputs, made, starts = {}, {}, {}
        for name, blank in outputs_of(kernel, facts, inputs, dim if is_launched else None).items():
            port = f"outputs.{name}"
            if not isinstance(blank, OutputSpec):
                outputs[name], taken[port] = blank, trace.var(blank)
                continue
            size_of(blank.type, blank.shape, device)
            outputs[name] = trace.blank(blank.type, blank.shape)
            if blank.start:
                starts[port] = trace.var(blank.start)
            if not is_launched:
                outputs[name] = trace.copied(starts[port], outputs[name])
            made[port] = trace.var(outputs[name])
        if is_launched:
            for port in sorted(facts.escaped & taken.keys()):  # a write must not reach the array's other users
                if taken[port].type.rank:
                    taken[port] = trace.copied(taken[port], trace.forms[taken[port]], taken.values()).var
            solitary = "it launches in its own way" if kernel.block_dim or facts.escaped else None
            trace.add(
                TargetedStage(trace.node, taken, made, starts, kernel_key, facts, dim, device, solitary, target=target)
            )
        return outputs
