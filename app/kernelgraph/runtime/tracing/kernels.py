"""Lowering a node's launches to ops."""

from collections.abc import Mapping

from kernelgraph.compiler.graph.ir import Build, Call, Copy, Length, Slot, Var
from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.compiler.graph.template import ID
from kernelgraph.compiler.translation import examine
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.launching.buffers import size_of
from kernelgraph.runtime.launching.launcher import OutputSpec, by_port, carried, outputs_of, target_for
from kernelgraph.runtime.tracing.control import TracedControl
from kernelgraph.runtime.tracing.loops import Repetition, Values
from kernelgraph.runtime.tracing.symbols import Symbol, Trace
from kernelgraph.runtime.value import Value


class TracedKernels(Kernels):
    def __init__(self, trace: Trace, most_peeled: float) -> None:
        real = trace.engine.kernels
        self.trace, self.most_peeled, self.builds, self.versions = trace, most_peeled, real.builds, real.versions
        self.control = TracedControl(trace)

    def structure(self, slot: Slot, bundle: Value, device: Device) -> Value:
        trace = self.trace

        def build() -> Value:
            parts = {name: trace.var(part) for name, part in bundle.attributes.items()}
            trace.add(op := Build(trace.node, Var.of(ID), parts, slot))
            return Symbol(trace, op.target)

        return trace.memoized((slot, bundle.key), trace.depth(bundle), build)

    def launch(self, kernel: Kernel, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        count, counter = kernel.iterations(inputs), kernel.iteration_input

        def iteration(changing: Values, number: Value) -> tuple[Values, Values]:
            outputs = self._call(
                kernel, {**inputs, **changing, **({counter: number} if counter else {})}, device, count
            )
            return outputs, carried(kernel, outputs)

        changing = {name: inputs[name] for name in kernel.carry if name in inputs}
        return Result(Repetition(iteration, max(count, 1)).traced(self.trace, changing, self.most_peeled))

    def _call(self, kernel: Kernel, inputs: Values, device: Device, count: int) -> Values:
        trace, target = self.trace, target_for(kernel, inputs, device)
        kernel_key, dim = self.builds.kernel_key(kernel, inputs, target), tuple(size(inputs) for size in kernel.dim)
        facts, is_launched = examine(kernel_key), count and 0 not in dim
        arguments = {port: trace.var(value) for port, value in by_port(inputs, {}).items()}
        outputs, targets, starts = {}, {}, {}
        for name, spec in outputs_of(kernel, facts, inputs, dim if is_launched else None).items():
            port = f"outputs.{name}"
            if not isinstance(spec, OutputSpec):
                outputs[name], arguments[port] = spec, trace.var(spec)
                continue
            size_of(spec.type, tuple(1 if isinstance(size, Length) else size for size in spec.shape), device)
            targets[port] = Var.of(spec.type, spec.shape)
            outputs[name] = Symbol(trace, targets[port])
            if spec.start:
                starts[port] = trace.var(spec.start)
            if not is_launched:
                trace.add(Copy(trace.node, targets[port], starts[port], device.alias))
        if is_launched:
            block_dim = target.block_dim if target.is_tiled else None
            trace.add(Call(trace.node, targets, arguments, starts, kernel_key, facts, dim, device.alias, block_dim))
        return outputs
