"""Compiling the adjoint of a kernel, and launching it."""

import functools
import math
import weakref
from collections.abc import Callable, Collection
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
from kernelgraph.runtime.gradients.backward import Backward, no_gradient, size
from kernelgraph.runtime.launching.launcher import OutputSpec
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.operations import StructureId, Variables
from kernelgraph.runtime.options import Stats
from kernelgraph.runtime.value import Value

_MOST_KEPT = 1024  # adjoints, for each evaluator
_DOUBLES = Type("double", 1)
_TRUTHS = [Value(Type("bool"), np.asarray(truth)) for truth in (False, True)]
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
        if not self._builds:
            self._prepare(values, backward)
        arrays: dict[str, Any] = {
            p: gradients.pop(v).on(v.dtype, device) for p, v in call.targets.items() if v in gradients
        }
        given: dict[Argument, Value] = {}
        for argument, var, fresh in self._arguments:
            role, port = argument
            if role == "gradient":
                if port not in arrays:
                    dtype, gradient = var.dtype if var.type.rank else _DOUBLES.element.dtype, gradients[var]
                    if fresh:
                        given[fresh] = _TRUTHS[(dtype, device.alias) not in gradient.parts]
                    arrays[port] = gradient.part(size(var), dtype, device, launcher.buffers, is_cleared=not fresh)
                    if port in call.targets:
                        del gradients[var]
                given[argument] = _shaped(arrays[port], var)
            elif role == "value" and port in self._scratch:
                start = self._scratch[port]
                spec = OutputSpec(var.type, var.shape, values[start] if start else None)
                given[argument] = launcher.made(spec, device, "scratch")
            else:
                given[argument] = values[var].restored(backward.kernels) if port in self._structures else values[var]
        launcher.stats.launches += 1
        attached = {port: int(values[call.ports[port]].restored(backward.kernels)) for port in self._meshes}
        try:
            for port, mesh in attached.items():
                count = 2 * math.prod(values[var := call.ports[port]].bundle.attributes["points"].layout)
                meshes.attach(mesh, gradients[var].part(count, meshes.FLOAT, device, launcher.buffers), device)
            for number, (build, arguments) in enumerate(self._builds if all(call.dim) else ()):
                taken = [given[argument] for argument in arguments]
                if number not in self._launches:
                    self._launches[number] = RecordedLaunch(
                        build, Target(device), call.dim, taken, launcher.buffers, launcher.threads
                    )
                    note = launcher.note(build.translation, device, call.dim, taken)
                    backward.kernels.adjoints[call.node][build.translation.name] = build.translation, note
                self._launches[number].run(taken)
        finally:
            for mesh in attached.values():
                meshes.attach(mesh, None, device)
        for port, var in self._copied.items():  # what no thread overwrote is the gradient of what it was copied from
            if port in arrays:
                gradients[var].add(arrays[port])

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
        self._arguments = [
            (each, call.ports[each.port], fresh.get(each.port)) for each in taken if each.role != "fresh"
        ]
        started = {port for _, port in (*question.fusion.cleared, *dict(question.fusion.copies))}
        self._copied = {port: var for port, var in call.starts.items() if var in self.wanted and port not in started}
        # The arrays that it may write to, each with what it must hold first.
        self._scratch: dict[str, Var | None] = {port: call.starts.get(port) for port in call.targets}
        self._scratch |= {p: var for p, var in call.arguments.items() if p in call.facts.escaped and var.type.rank}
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
