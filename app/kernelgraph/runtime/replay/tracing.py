"""Evaluating a region on symbols, which records its launches and runs none."""

from collections.abc import Collection, Mapping

from kernelgraph.compiler.graph.fusion import Call, Stage
from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.graph.template import ID
from kernelgraph.compiler.translation import examine
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.evaluation import Evaluation
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.launching.buffers import size_of
from kernelgraph.runtime.launching.launcher import OutputSpec, by_port, carried, counter, outputs_of, target_for
from kernelgraph.runtime.launching.structures import Slot
from kernelgraph.runtime.replay.symbols import NeedsDataError, Trace
from kernelgraph.runtime.value import Value, unique_key


class Tracing(Evaluation):
    """Any failure is raised. The region is then evaluated in the ordinary way, which words it properly."""

    def __init__(self, engine: Engine, nodes: Collection[str], incoming: Mapping[Socket, Value]) -> None:
        super().__init__(engine, nodes, {}, strict=True)
        self.trace = Trace()
        self.unlinked: list[tuple[Step, str]] = []  # whose values follow the incoming ones in `trace.given`
        self._kernels = _Recorder(engine.kernels, self.trace)
        for (node, port), value in incoming.items():
            self.results.setdefault(node, Result()).values[port] = self.trace.accept(value)

    def follow(self, steps: list[Step]) -> int:
        """Gives how many of the steps could be traced."""
        for count, step in enumerate(steps):
            try:
                self.run([step])
            except NeedsDataError:
                return count
        return len(steps)

    def _evaluate(self, step: Step) -> Result:
        self.trace.node = step.node
        return super()._evaluate(step)

    def _unlinked(self, step: Step, port: str) -> Value:
        self.unlinked.append((step, port))
        return self.trace.accept(super()._unlinked(step, port))

    def _compute(self, step: Step, inputs: dict[str, Value]) -> Result:
        return self._kernels.run(step, inputs, self.engine.sources(step), self.engine.devices.choose(step.device), "")


class _Recorder(Kernels):
    def __init__(self, real: Kernels, trace: Trace) -> None:
        self.real, self.trace, self.builds, self.versions = real, trace, real.builds, real.versions

    def structure(self, slot: Slot, bundle: Value, device: Device) -> Value:
        real, kind, identifier = self.real, bundle.type, self.trace.blank(ID, ())

        def build(parts: Mapping[str, Value]) -> dict[str, Value]:
            return {"id": real.structure(slot, Value(kind, parts), device)}

        parts = {name: self.trace.var(part) for name, part in bundle.attributes.items()}
        self.trace.works.append(Call(self.trace.node, parts, {"id": identifier.var}, build, is_fleeting=True))
        return identifier

    def launch(self, kernel: Kernel, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        trace, values, count = self.trace, dict(inputs), kernel.iterations(inputs)
        for number in range(max(count, 1)):  # the shapes may change with each iteration
            values |= counter(kernel, number)
            kernel_key = self.builds.kernel_key(kernel, values, target_for(kernel, values, device))
            facts, dim = examine(kernel_key), tuple(size(values) for size in kernel.dim)
            blanks = outputs_of(kernel, facts, values, dim)
            outputs = {name: self._symbol(blank, device) for name, blank in blanks.items()}
            following = carried(kernel, outputs)
            is_settled = all(name in values and values[name].shape == v.shape for name, v in following.items())
            if number >= count - 1 or (is_settled and not kernel.iteration_input):
                break
            values |= following

        made = {name: value for name, value in outputs.items() if value is not inputs.get(name)}
        if count == 1 and all(dim) and not (kernel.block_dim or facts.escaped):
            starts = {
                f"outputs.{n}": trace.var(b.start) for n, b in blanks.items() if isinstance(b, OutputSpec) and b.start
            }
            taken, given = (
                {port: trace.var(value) for port, value in side.items()}
                for side in (by_port(values, {}), by_port({}, outputs))
            )
            passed = {port: given.pop(port) for port in list(given) if port.removeprefix("outputs.") not in made}
            trace.works.append(Stage(trace.node, taken | passed, given, starts, kernel_key, facts, dim, device))
        else:
            real, folder, notes, node = self.real, self.builds.folder, trace.notes, trace.node

            def run(arguments: Mapping[str, Value]) -> dict[str, Value]:
                real.builds.folder = folder
                result = real.launch(kernel, arguments, device, unique_key())
                notes[node] = result.note
                return result.values

            taken, given = ({name: trace.var(value) for name, value in side.items()} for side in (inputs, made))
            trace.works.append(Call(trace.node, taken, given, run, kernel_key))
        return Result(outputs)

    def _symbol(self, blank: OutputSpec | Value, device: Device) -> Value:
        if isinstance(blank, Value):
            return blank
        size_of(blank.type, blank.shape, device)
        return self.trace.blank(blank.type, blank.shape)
