"""Running a Kernel node, or a library node that is a kernel, in the version that its inputs call for."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from kernelgraph.compiler.graph.expansion import Layout, broadcast, expand
from kernelgraph.compiler.graph.ir import Slot
from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.graph.template import ID, Template
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.passes.builtins import asks_for_sign
from kernelgraph.compiler.passes.checks import ASSERTION
from kernelgraph.compiler.translation import Translation
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import InputError, NodeError
from kernelgraph.model.generics import Binding
from kernelgraph.model.types import BUNDLE, GEOMETRY, INT, STRUCTURES, Type
from kernelgraph.runtime import typed
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.composites import compose, rehearse
from kernelgraph.runtime.control import Control
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.inputs import about
from kernelgraph.runtime.launching.builders import texture_type
from kernelgraph.runtime.launching.launcher import Launcher, target_for
from kernelgraph.runtime.launching.structures import Structures
from kernelgraph.runtime.options import Options, Stats
from kernelgraph.runtime.value import Value

_NO_ID = Value(ID, np.zeros((), np.uint64))


@dataclass(frozen=True)
class _Version:
    template: Template
    kernel: Kernel
    arguments: dict[str, Value]  # with each bundle taken apart, and no structure's id yet
    label: str
    binding: Binding | None  # of a library node


class Kernels:
    control = Control()

    def __init__(self, options: Options, stats: Stats) -> None:
        self.launcher = Launcher(options, stats)
        self.builds = self.launcher.builds
        self.structures = Structures(stats, self.launcher.buffers.faults)
        self.versions: dict[str, dict[str, None]] = defaultdict(dict)  # the labels in order, by steps' definitions
        self.adjoints: dict[str, dict[str, tuple[Translation, str]]] = defaultdict(dict)  # that ran, and on what

    def run(
        self, step: Step, inputs: Mapping[str, Value], sources: Mapping[str, tuple[str, str]], device: Device, key: str
    ) -> Result:
        self.builds.folder = step.graph.folder
        if step.spec.takes_values:
            return self._run_composite(step, inputs, device, key)
        version = _version(step, inputs)
        template, arguments, binding = version.template, version.arguments, version.binding
        for name, port in template.spec.inputs.items():
            if port.type.name in STRUCTURES:
                source = sources.get(name, (step.identity, name))
                signed = port.type.name == "mesh" and asks_for_sign(template.sources)
                slot = Slot(*source, port.type.name, device.alias, template.asks_for_winding, signed)
                with about(step, name):
                    arguments[name] = self.structure(slot, inputs[name], device)
        with _refusing() if binding else contextlib.nullcontext():
            result = self.launch(version.kernel, arguments, device, key)
        if version.label:
            self.versions[step.definition][version.label] = None
        values = _reassembled(version, inputs, result.values)
        if binding and not binding.rank(step.spec):
            values = {name: value.cast(Type(value.type.name)) for name, value in values.items()}
        if binding and binding.loose:
            values = {
                name: value.loosened(binding.written) if binding.loosens(step.spec.outputs[name]) else value
                for name, value in values.items()
            }
        as_kernel = template.node if binding else None
        return Result(values, seconds=result.seconds, note=result.note, version=version.label, as_kernel=as_kernel)

    def structure(self, slot: Slot, bundle: Value, device: Device) -> Value:
        return Value(ID, np.asarray(self.structures.id(slot, bundle, device), np.uint64))

    def launch(self, kernel: Kernel, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        return self.launcher.run(kernel, inputs, device, key)

    def compile(self, step: Step, inputs: Mapping[str, Value], device: Device | None) -> None:
        def build(kernel: Kernel, arguments: dict[str, Value]) -> None:
            target = target_for(kernel, arguments, device)
            translation = self.builds.get(self.builds.kernel_key(kernel, arguments, target), target).translation
            kernel.check_iterations(translation.facts[0], arguments)

        self.builds.folder = step.graph.folder
        if step.spec.takes_values:
            rehearse(step, inputs, build)
        else:
            version = _version(step, inputs)
            build(version.kernel, version.arguments)

    def kernel_key(self, step: Step, inputs: Mapping[str, Value], device: Device) -> KernelKey:
        """That of a Kernel node, for these inputs."""
        self.builds.folder, version = step.graph.folder, _version(step, inputs)
        target = target_for(version.kernel, version.arguments, device)
        return self.builds.kernel_key(version.kernel, version.arguments, target)

    def _run_composite(self, step: Step, inputs: Mapping[str, Value], device: Device, key: str) -> Result:
        notes, seconds = list[str](), list[float]()

        def launch(kernel: Kernel, arguments: dict[str, Value]) -> dict[str, Value]:
            with _refusing():
                result = self.launch(kernel, arguments, device, digest(key, len(notes)))
            notes.append(result.note)
            seconds.append(result.seconds or 0)
            return result.values

        binding, values = compose(step, inputs, launch, self.control)
        if label := _label(binding):
            self.versions[step.definition][label] = None
        return Result(values, seconds=sum(seconds), note=next(iter(notes), ""), version=label)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """An assertion is a library node's way to refuse its inputs."""
    try:
        yield
    except NodeError as error:
        if error.message.startswith(ASSERTION):
            raise NodeError(error.message.removeprefix(ASSERTION)) from None
        raise


def _label(binding: Binding) -> str:
    return ", ".join(f"{name}: {kind}" for name, kind in binding.inputs.items())


def _version(step: Step, inputs: Mapping[str, Value]) -> _Version:
    template, binding, spec = step.template, None, step.spec
    if not template:
        binding, inputs = typed.bind(step, inputs)
        shapes = {name: value.shape for name, value in inputs.items() if spec.inputs[name].any_rank}
        layout = Layout(spec.dim if isinstance(spec.dim, str) else tuple(spec.dim)) if spec.dim else broadcast(shapes)
        menus = tuple((name, str(inputs[name].host)) for name, port in spec.inputs.items() if port.type.is_text)
        template = expand(spec, binding, layout, menus)
    else:
        inputs = typed.in_common_precision(spec, inputs)
    arguments = {}
    for name, port in template.spec.inputs.items():
        with about(step, name):
            if port.type.name in STRUCTURES:
                arguments[name] = _NO_ID
            elif port.type == BUNDLE:
                arguments |= {
                    f"{name}.{key}": value for key, value in _attributes(template, name, inputs[name]).items()
                }
            elif name not in inputs:  # the number of a library node's pass
                arguments[name] = Value(INT, np.zeros((), np.int32))
            else:
                arguments[name] = typed.definite(inputs[name], port.type)
    types = {name: value.type for name, value in arguments.items()}
    types |= {name: texture_type(inputs[name]) for name, p in template.spec.inputs.items() if p.type.name == "texture"}
    label = _label(binding) if binding else template.version(types)
    return _Version(template, template.kernel(types), arguments, label, binding)


def _attributes(template: Template, port: str, bundle: Value) -> dict[str, Value]:
    """Those that the port lists, and those that the code mentions. The kernel never sees the rest."""
    values = typed.declared_attributes(bundle, template.spec.inputs[port])
    output = template.spec.outputs.get(port)
    hints = GEOMETRY | {name: listed.type for name, listed in ((output and output.attributes) or {}).items()}
    for name in sorted(bundle.attributes.keys() & template.words - values.keys()):
        value = bundle.attributes[name]
        guesses = [*([hints[name]] if name in hints else []), *(Type("any", rank) for rank in (1, 2, 3, 4, 0))]
        for guess in [value.type] if value.type.is_numeric else guesses:
            with contextlib.suppress(InputError):
                values[name] = typed.definite(value, guess)
                break
    return values


def _reassembled(version: _Version, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> dict[str, Value]:
    values = {}
    for name, port in version.template.spec.outputs.items():
        if port.type != BUNDLE:
            values[name] = outputs[name]
            continue
        attributes = dict(inputs[name].attributes) if name in inputs else {}
        for key, value in outputs.items():
            bundle, _, attribute = key.partition(".")
            is_changed = attribute in attributes and value is not version.arguments.get(key)
            if bundle == name and (is_changed or attribute in (port.attributes or {})):
                attributes[attribute] = value
        values[name] = Value(BUNDLE, attributes)
    return values
