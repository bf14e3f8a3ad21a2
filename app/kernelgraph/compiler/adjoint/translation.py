"""A kernel's backward launches, from its SSA form. They have no checks, since they visit the forward pass's indices."""

import ast
import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernelgraph.compiler.adjoint.meshes import differentiate_meshes
from kernelgraph.compiler.adjoint.survey import Survey, refusal
from kernelgraph.compiler.kernel import emit_launch, pipeline
from kernelgraph.compiler.kernel.analysis.access import accesses, rows_keep_apart, threads_keep_apart
from kernelgraph.compiler.kernel.analysis.reach import find_reaches
from kernelgraph.compiler.kernel.ir import DOUBLE, FLOATS, Kernel, Line, Parameter, UnsupportedError
from kernelgraph.compiler.kernel.passes import reverse_mode
from kernelgraph.compiler.kernel.passes.gather_adjoints import gather_adjoints
from kernelgraph.compiler.kernel.passes.specialize_channels import Channels
from kernelgraph.compiler.kernel.printer import listing
from kernelgraph.compiler.kernel_keys import Fusion
from kernelgraph.compiler.native import Stages
from kernelgraph.compiler.passes import derivatives
from kernelgraph.compiler.passes.builtins import called
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.translation import Schedule, Translation


class Argument(NamedTuple):
    """The role is `value`, `gradient`, `final` for an output's last contents, or `fresh` for a truth value.

    The gradient of a single value is an array of doubles, so that the threads' sum is accurate.
    """

    role: str
    port: str


@dataclass(frozen=True)
class Backward:
    translation: Translation
    arguments: tuple[Argument, ...]  # A gradient that has a `fresh` is stored in full, and need hold nothing if so.


class Question(NamedTuple):
    """Everything that a backward pass depends on. Ports are named as in `inputs.x`."""

    fusion: Fusion  # of one kernel. Its links join ports that are one array, and it may start its own outputs.
    targets: frozenset[str]  # the outputs that it makes. Those of floats have gradients.
    wanted: frozenset[str]  # the other ports that have
    launch_sized: frozenset[str]


@functools.lru_cache(maxsize=256)
def differentiate(question: Question) -> tuple[Backward, ...]:
    """The launches, in their order."""
    (key,) = question.fusion.stages
    try:
        return _Differentiation(question).launches()
    except UnsupportedError as error:
        advice = "write it with plain arrays, vectors and functions"
        reason = str(error) if error.is_sentence else f"this line {error}; {advice}"
        raise refusal(key.sources, reason, error.line[1] if error.line else 0) from None


class _Differentiation:
    def __init__(self, question: Question) -> None:
        self.question, self.fusion, (self.key,) = question, question.fusion, question.fusion.stages
        self.unit = Unit(replace(self.key, checked=False))
        attributes = {port: attribute for (_, port), attribute in self.fusion.attributes.items()}
        self.meshes = {port for port in question.wanted if attributes[port].element == "uint64"}
        self.ports = [port for _, port in self.fusion.parameters]
        self.arguments = [Argument("value", port) for port in self.ports]
        self.annotations = [attributes[port].annotation for port in self.ports]
        self.stages = self._stages()
        self.forward, self.obstacle = self.stages.joined(), self.unit.facts.obstacle
        read_back = (ops for ops in accesses(self.forward).values() if any(op.kind == "load" for op in ops))
        self.in_one_thread = not all(threads_keep_apart(self.forward, ops) for ops in read_back)
        if self.in_one_thread:  # so that one log holds what they all read
            self.forward, self.obstacle = (
                self.stages.joined(in_one_thread=True),
                "threads read what others have written",
            )
        self.parameters = list(self.forward.parameters)

    def _stages(self) -> Stages:
        unit, question = self.unit, self.question
        if unit.facts.uses_tiles:
            calls = ((node, f) for f in unit.names.functions for node in ast.walk(f.tree) if isinstance(node, ast.Call))
            line = min((node.lineno for node, f in calls if "tile" in called(node, f, unit.names)), default=0)
            raise refusal(
                self.key.sources,
                "gradients do not flow through tiles; write this kernel with one thread an element",
                line,
            )
        aliases = {port for (_, port), (_, other) in self.fusion.links if other in question.wanted}
        survey = Survey(unit, question.wanted | question.targets | aliases)
        for function in survey.active:
            derivatives.supply(function, unit.names, survey.is_active)
        unit.lower([], is_stage=True)
        for function in survey.active if self.meshes else ():
            differentiate_meshes(function, unit.names)
        return Stages(self.fusion, [unit], is_differentiated=True)

    def add(self, role: str, position: int, is_written: bool = False) -> int:
        like, annotation = self.parameters[position], self.annotations[position]
        parameter = Parameter(f"the {role} of {like.name}", like.type, like.shape, like.rank, is_written)
        if role == "fresh":
            parameter, annotation = Parameter(role, "uint8", (), 0), "bool"
        elif not like.rank:
            parameter, annotation = replace(parameter, type=DOUBLE, shape=(), rank=1), "wp.array(dtype=wp.float64)"
        self.parameters.append(parameter)
        self.annotations.append(annotation)
        self.arguments.append(Argument(role, self.ports[position]))
        return len(self.parameters) - 1

    def launches(self) -> tuple[Backward, ...]:
        forward, question = self.forward, self.question
        written, gradients, finals = accesses(forward), {}, {}
        started = {port for _, port in (*self.fusion.cleared, *dict(self.fusion.copies))}
        handed_on = {array for op in forward.ops("call") for array in op.data.arrays}
        for k, port in enumerate(self.ports):
            if self.parameters[k].type in FLOATS and port in question.wanted | question.targets:
                kinds = {op.data.operation or op.kind for op in written.get(k, ())}
                is_read_only = port in question.targets and (port in started or kinds <= {"add"}) and k not in handed_on
                gradients[k] = self.add("gradient", k, not is_read_only)
                if extremes := [op for op in written.get(k, ()) if op.data.operation in ("min", "max")]:
                    if len(kinds) > 1:
                        reason = f"{self.parameters[k].name} takes a minimum or a maximum, and is also used otherwise"
                        raise refusal(self.key.sources, f"{reason}; use two nodes", extremes[0].line[1])
                    finals[k] = self.add("final", k)
        sized = [k for k, port in enumerate(self.ports) if port in question.launch_sized]
        own = (k for k in sized if k in gradients and self.ports[k] in question.wanted)
        fresh = {gradients[k]: self.add("fresh", k) for k in own if not self.key.cuda}
        is_reversed = bool(self.obstacle) and not (self.key.cuda or self.in_one_thread)
        meshes, stored_once = (
            [k for k, port in enumerate(self.ports) if port in some] for some in (self.meshes, started)
        )
        request = reverse_mode.Request(self.parameters, gradients, finals, meshes, stored_once, sized, is_reversed)
        kernel, rest, whole = gather_adjoints(
            reverse_mode.differentiate(forward, request), {} if self.obstacle else fresh
        )
        remarks = [f"Each thread gathers its own element of {self.parameters[k].name}." for k in whole]
        launches = [self._launch(kernel, self.obstacle, remarks)]
        if rest:
            launches.append(self._launch(rest, "it adds only what is clamped or wrapped, at the borders", []))
        return tuple(launches)

    def _launch(self, kernel: Kernel, obstacle: str | None, remarks: list[str]) -> Backward:
        key = self.key
        kernel, clash = self._classified(kernel, bool(obstacle))
        used = {op.data[0] for op in kernel.ops("argument", "size", "load", "store", "update", "exchange")}
        positions = sorted(used.union(*(op.data.arrays for op in kernel.ops("call"))))
        schedule, modules, reaches = None, {}, {}
        if key.cuda:
            cpp, printed = emit_launch.for_cuda(kernel, self.stages.helpers, positions), listing(kernel, self._place)
            modules[NODE_MODULE] = emit_launch.cuda_entry({k: self.annotations[k] for k in positions}, key.rank, cpp)
        else:
            known, ports = (
                dict(key.channels),
                {k: self.arguments[k].port for k in positions if kernel.parameters[k].rank},
            )
            channels = Channels(key.axes, {k: known[port] for k, port in ports.items() if port in known})
            versions = pipeline.optimise(kernel, not (obstacle or clash), in_any_order=True, channels=channels)
            cpp = emit_launch.for_cpu(versions, self.stages.helpers, positions)
            printed = pipeline.printed(versions, self._place)
            remarks = [*remarks, *pipeline.remarks(versions, self._place)]
            schedule = Schedule.of(kernel, versions, obstacle or clash, bool(kernel.ops("loop")))
            schedule = schedule._replace(reductions={positions.index(k): how for k, how in schedule.reductions.items()})
            for k, reach in () if versions.order else find_reaches(kernel).items():
                sizes = frozenset((positions.index(array), axis) for array, axis in reach.sizes)
                reaches[positions.index(k)] = reach._replace(sizes=sizes)
        fusion = Fusion((replace(key, cuda=False),))  # its single values are passed as they are
        translation = Translation(
            fusion,
            modules,
            {},
            [],
            [self.unit.facts],
            True,
            schedule,
            cpp=cpp,
            listing=printed,
            options=self.stages.options,
            remarks=remarks,
            reaches=reaches,
        )
        return Backward(translation, tuple(self.arguments[k] for k in positions))

    def _place(self, line: Line) -> str:
        return self.key.sources.error("", line[1]).place or "the kernel"

    def _classified(self, kernel: Kernel, is_serial: bool) -> tuple[Kernel, str | None]:
        """With what is known of each gradient's threads, and why they must run in turn if that is a reason."""
        parameters = [replace(parameter, is_reduction=False) for parameter in kernel.parameters]
        calls = (op for op in kernel.ops("call") if op.data.has_effects)
        clash = next((f"the adjoint of {op.data.name} adds to any element" for op in calls), None)
        shared = []
        for array, ops in accesses(kernel).items():
            is_output = self.arguments[array].port in self.question.targets
            is_apart = is_output and self.arguments[array].port not in self.unit.facts.reductions
            if rows_keep_apart(kernel, ops) or (is_apart and not is_serial):
                parameters[array] = replace(parameters[array], is_private=kernel.rank == 1)
            elif all(op.kind == "update" for op in ops):
                shared.append(array)
            else:
                clash = clash or f"only one of the threads that tie for {self.arguments[array].port} gets its gradient"
        for array in () if is_serial or clash else shared:
            parameters[array] = replace(parameters[array], is_reduction=True)
        return replace(kernel, parameters=tuple(parameters)), clash
