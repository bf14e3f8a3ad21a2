"""Compiling the adjoint of a kernel, and launching it."""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.adjoint.survey import NO_GRADIENT
from kernelgraph.compiler.adjoint.translation import Argument, Question, differentiate
from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.graph.ir import Call, Var
from kernelgraph.compiler.kernel_keys import Fusion
from kernelgraph.model.types import Type, element_named
from kernelgraph.runtime.compiling.builds import DEFAULT_BLOCK_DIM, Build, Target
from kernelgraph.runtime.compiling.modules import module_for
from kernelgraph.runtime.gradients import meshes
from kernelgraph.runtime.gradients.backward import Backward, Gradient, no_gradient, size
from kernelgraph.runtime.launching.cpu_launches import CpuLaunch
from kernelgraph.runtime.launching.launcher import OutputSpec
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.operations import StructureId, Variables
from kernelgraph.runtime.options import Stats
from kernelgraph.runtime.value import Memory, Value

_MOST_KEPT = 1024  # adjoints, for each evaluator
_DOUBLES = Type("double", 1)
_TRUTHS = [Value(Type("bool"), np.asarray(truth)) for truth in (False, True)]
_NOTHING = contextlib.nullcontext()
_compilers = weakref.WeakKeyDictionary[object, Callable[..., list[tuple[Build, tuple[Argument, ...]]]]]()


def _build(stats: Stats, question: Question, device: str) -> list[tuple[Build, tuple[Argument, ...]]]:
    builds = []
    for launch in differentiate(question):
        try:
            module = module_for(launch.translation, launch.translation.kernel_key.folder)
            module.load(wp.get_device(device), DEFAULT_BLOCK_DIM)
        except (Exception, SystemExit) as error:
            failure = explain(error, launch.translation)
            failure.message = f"{NO_GRADIENT}Warp cannot compile this backwards: {failure.message}"
            raise failure from None
        builds.append((Build(launch.translation, module), launch.arguments))
    stats.compiles += 1
    return builds


def question_for(call: Call, wanted: Collection[Var], is_zero: Callable[[Var], bool]) -> Question:
    """`is_zero` says that of the element that an output is filled with."""
    constants = {attribute.port for attribute in call.kernel_key.attributes if attribute.constant}
    ports = {port: var for port, var in sorted(call.arguments.items()) if var in wanted and port not in constants}
    sized = frozenset(port for port, var in call.ports.items() if var.type.rank and var.shape == call.dim)
    copies, cleared = [], []
    needs_arrays = call.kernel_key.sources.mentions("func_grad")  # which reads the gradient of an array in memory
    for port in () if needs_arrays else sorted(sized & call.facts.own & call.targets.keys()):
        start, twin = call.starts.get(port), port.replace("outputs.", "inputs.", 1)
        if call.starts_as_input(port):
            copies.append(((0, port), (0, twin)))
        elif not start or (not start.type.rank and is_zero(start)):
            cleared.append((0, port))
    used = [port for port in ports if port in call.facts.touched or (0, port) in dict(copies).values()]
    firsts = {ports[port]: port for port in reversed(used)}
    links = tuple(((0, port), (0, firsts[ports[port]])) for port in used if firsts[ports[port]] != port)
    fusion = Fusion((call.kernel_key,), links, (), tuple(copies), tuple(cleared))
    return Question(fusion, frozenset(call.targets), frozenset(firsts.values()), sized)


class CallAdjoint:
    """The backward pass of one call. It is compiled, or refused, only once a gradient reaches it."""

    def __init__(self, call: Call, wanted: Collection[Var]) -> None:
        self.call, self.device, self.wanted = call, wp.get_device(call.device), wanted
        self._builds: list[tuple[Build, tuple[Argument, ...]]] = []
        self._launches: dict[int, RecordedLaunch] = {}

    def __call__(self, values: Variables, backward: Backward) -> None:
        call, device, gradients, launcher = self.call, self.device, backward.gradients, backward.kernels.launcher
        if not self._builds or self._structures or device.is_cuda:  # it reads arrays on the host
            launcher.stream.pause(call.node)
        if not self._builds:
            self._prepare(values, backward)
        arrays: dict[str, Any] = {
            p: gradients.pop(v).on(v.dtype, device) for p, v in call.targets.items() if v in gradients
        }
        given = {argument: values[var] for argument, var in self._values}
        for argument, var, dtype, count, fresh in self._gradients:
            if (port := argument.port) not in arrays:
                gradient = Gradient(launcher.stream) if port in call.targets else gradients[var]
                if fresh:
                    given[fresh] = _TRUTHS[(dtype, device.alias) not in gradient.parts]
                arrays[port] = gradient.part(count, dtype, device, launcher.buffers, is_cleared=not fresh)
            given[argument] = arrays[port]
        for argument, var, start in self._scratch:
            spec = OutputSpec(var.type, var.shape, values[start] if start else None)
            given[argument] = launcher.made(spec, device, "scratch")
        for argument in self._restored:
            given[argument] = given[argument].restored(backward.kernels)
        launcher.stats.launches += 1
        with self._attached(values, backward) if self._meshes else _NOTHING:
            for number in range(len(self._builds) if all(call.dim) else 0):
                self._launch(number, given, backward)
        for port, var in self._copied.items():  # what no thread overwrote is the gradient of what it was copied from
            if port in arrays:
                gradients[var].add(arrays[port])

    def _launch(self, number: int, given: dict[Argument, Any], backward: Backward) -> None:
        """A gradient is given as a flat array."""
        (build, arguments), launcher, call = self._builds[number], backward.kernels.launcher, self.call
        if isinstance(launch := self._launches.get(number), CpuLaunch):
            memory = [Memory.of(given[each]) if each.role == "gradient" else given[each].memory for each in arguments]
            launcher.stream.launch_on(launch, memory)
            return
        taken = [_shaped(given[a], call.ports[a.port]) if a.role == "gradient" else given[a] for a in arguments]
        if not launch:
            self._launches[number] = launch = launcher.record(build, Target(self.device), call.dim, taken, call.node)
            note = launcher.note(build.translation, self.device, call.dim, taken)
            backward.kernels.adjoints[call.node][build.translation.name] = build.translation, note
        launcher.stream.launch(launch, taken)

    @contextlib.contextmanager
    def _attached(self, values: Variables, backward: Backward) -> Iterator[None]:
        """Meanwhile each mesh has its gradient."""
        launcher, device, ports = backward.kernels.launcher, self.device, self.call.ports
        ids = {ports[port]: int(values[ports[port]].restored(backward.kernels)) for port in self._meshes}
        try:
            for var, mesh in ids.items():
                count = 2 * math.prod(values[var].bundle.attributes["points"].layout)
                meshes.attach(mesh, backward.gradients[var].part(count, meshes.FLOAT, device, launcher.buffers), device)
            yield
            launcher.stream.flush()
        finally:
            for mesh in ids.values():
                meshes.attach(mesh, None, device)

    def _prepare(self, values: Variables, backward: Backward) -> None:
        call, kernels = self.call, backward.kernels
        question = question_for(call, self.wanted, lambda var: not values[var].array.any())
        self._structures = {port for port, var in call.arguments.items() if isinstance(values[var], StructureId)}
        self._meshes = [p for p in self._structures & question.wanted if values[call.ports[p]].slot.kind == "mesh"]
        self._refuse(question, values, backward)
        if kernels not in _compilers:
            _compilers[kernels] = functools.lru_cache(_MOST_KEPT)(functools.partial(_build, kernels.launcher.stats))
        builds = _compilers[kernels](question, call.device)
        taken = dict.fromkeys(argument for _, arguments in builds for argument in arguments)
        fresh = {argument.port: argument for argument in taken if argument.role == "fresh"}
        started = {port for _, port in (*question.fusion.cleared, *dict(question.fusion.copies))}
        self._copied = {port: var for port, var in call.starts.items() if var in self.wanted and port not in started}
        # The arrays that it may write to, each with what it must hold first.
        scratch: dict[str, Var | None] = {port: call.starts.get(port) for port in call.targets}
        scratch |= {p: var for p, var in call.arguments.items() if p in call.facts.escaped and var.type.rank}
        plain = {each: call.ports[each.port] for each in taken if each.role in ("value", "final")}
        written = [each for each in plain if each.role == "value" and each.port in scratch]
        self._scratch = [(each, plain[each], scratch[each.port]) for each in written]
        self._values = [(each, var) for each, var in plain.items() if each not in written]
        self._restored = [each for each in plain if each.port in self._structures]
        self._gradients = [
            (each, var, var.dtype if var.type.rank else _DOUBLES.element.dtype, size(var), fresh.get(each.port))
            for each in taken
            if each.role == "gradient" and (var := call.ports[each.port])
        ]
        self._builds = builds

    def _refuse(self, question: Question, values: Variables, backward: Backward) -> None:
        call, step = self.call, backward.engine.plan.steps[self.call.node]
        if not (step.template or step.spec.backward):
            raise no_gradient(f"{step.spec.title} has none, and lies between a wanted value and the loss")
        for port in (self._structures & question.wanted).difference(self._meshes):
            raise no_gradient(
                f"input '{port.removeprefix('inputs.')}' is a {values[call.ports[port]].slot.kind}, and gradients do "
                "not flow into what one is built from; link the arrays themselves, and read those"
            )
        for name in (a.name for a in call.kernel_key.attributes if a.constant and call.ports[a.port] in self.wanted):
            raise no_gradient(f"input '{name}' is static, and so a constant of the code; make it an ordinary input")
        if call.block_dim and not call.facts.uses_tiles:
            raise no_gradient("gradients do not flow through a launch in blocks; remove block_dim")


def _shaped(flat: Any, var: Var) -> Value:
    """A gradient as its kernel takes it."""
    if not var.type.rank:
        return Value(_DOUBLES, flat, "gradient")
    if isinstance(flat, np.ndarray):
        return Value(var.type, flat.reshape(var.layout), "gradient")
    return Value(Type(str(element_named(var.dtype)), 1), flat, "gradient").viewed(var.type, var.layout)
