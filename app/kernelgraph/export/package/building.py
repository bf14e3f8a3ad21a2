"""A graph traced, fused, compiled and written out as a function of a package."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from kernelgraph.compiler.graph.ir import Call, Frames, Launch, Loop, Op, variables
from kernelgraph.compiler.graph.passes.fuse import Fuser
from kernelgraph.compiler.graph.passes.memory import needed_starts
from kernelgraph.compiler.passes.checks import ASSERTION, Site
from kernelgraph.compiler.translation import translate
from kernelgraph.export.package import code
from kernelgraph.export.package.manifest import Encoder
from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import Table
from kernelgraph.model.types import ANY, DOUBLE, FLOAT, PATH
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.keyed import Keyed
from kernelgraph.runtime.lowering import lower
from kernelgraph.runtime.operations import var_like
from kernelgraph.runtime.tracing.loops import RefusedError
from kernelgraph.runtime.tracing.whole import GraphInput, trace_graph
from kernelgraph.runtime.value import Value, leaves


class Builder:
    """A package's manifest and members."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        self.manifest: Table = {"kernelgraph": version("kernelgraph"), "target": code.target()}
        self.manifest |= {"modules": {}, "functions": {}}

    def add(self, name: str, evaluator: Evaluator, inputs: Collection[str], frames: int) -> None:
        """The evaluator holds the samples. `inputs` names any that are not input nodes."""
        try:
            function = _Function(self, evaluator, inputs)
        except RefusedError as error:
            raise InputError(f"cannot be packaged: {error.message}", node=error.node, file=error.file) from None
        if not function.table["outputs"]:
            raise InputError("the graph has no results; add an output node", file=evaluator.plan.graph.label)
        self.manifest["functions"][name] = {"start": evaluator.plan.graph.start, "frames": frames} | function.table

    def module(self, build: Build) -> str:
        if (name := build.translation.name) not in self.manifest["modules"]:
            self.manifest["modules"][name], self.members[f"code/{name}.o"] = code.export(build)
            for needed in code.supports(self.manifest["modules"][name]):
                if (member := f"code/{needed.name}.o") not in self.members:
                    self.members[member] = needed.code(self.manifest["target"]["flags"])
        return name


class _Function:
    def __init__(self, builder: Builder, evaluator: Evaluator, inputs: Collection[str]) -> None:
        self.builder, self.engine, self.encoder = builder, evaluator, Encoder(builder.members)
        traced = trace_graph(evaluator, inputs)
        # Nothing is updated in place, so that a launch that fails can be repeated to find its fault.
        program, self.builds = lower(traced.program, evaluator, Fuser(reuses=False))
        last = program.ops[-1]
        assert isinstance(last, Frames)
        self.table = {
            "title": evaluator.plan.graph.setting("title"),
            "checked": evaluator.kernels.builds.options.checked,
            "inputs": {name: self._input(given) for name, given in traced.inputs.items()},
            "outputs": self.encoder.encoded(last.results),
            "ops": self.encoder.encoded(tuple(self._compiled(program.ops))),
            "variables": self.encoder.variables,
        }

    def _input(self, given: GraphInput) -> Table:
        port, sample = given.port, given.sample
        if sample.type == PATH:  # its folders may name the user, and nothing reads them
            sample = Value(PATH, PurePath(str(sample.host)).name)
        own = variables(given.tree) if given.tree else map(var_like, leaves(sample))
        numbers = [self.encoder.stored(var, leaf.array) for var, leaf in zip(own, leaves(sample), strict=True)]
        options = {key: value for key, value in port.options.items() if value not in (math.inf, -math.inf)}
        form = dict(zip(sample.attributes, numbers, strict=True)) if sample.type.is_bundle else numbers[0]
        kind = (
            DOUBLE if port.type == FLOAT and sample.at(0).type == ANY else sample.at(0).type
        )  # on its way to a double
        options |= {"keyed": True} if isinstance(sample, Keyed) else {}
        return options | {"type": str(kind), "variables": form, "fixed": given.fixed}

    def _compiled(self, ops: Iterable[Op]) -> Iterator[Op]:
        """With the name of a module, and the messages of its faults, in place of each launch's source."""
        for op in ops:
            if isinstance(op, Loop):
                op = replace(op, ops=tuple(self._compiled(op.ops)))
            elif isinstance(op, Launch):
                if code.has_own_target(build := self.builds[op]):
                    reason = "its code sets cpu_compiler_flags; remove that"
                    raise RefusedError(reason, node=op.node, file=self.engine.plan.graph.label)
                owners = [call for call in op.calls[:-1] for _ in translate(call.kernel_key).sites]
                checks = map(self._check, sites := build.translation.sites, owners + [op.calls[-1]] * len(sites))
                starts = needed_starts(op, build.translation)
                op = replace(op, code=self.builder.module(build), checks=tuple(checks), calls=(), starts=starts)
            yield op

    def _check(self, site: Site, call: Call) -> Table:
        """Its message for each size that it may report. The code's own words stay out, unless they are a message."""
        shapes = {port: var.shape for port, var in call.ports.items()}
        sources, said = call.kernel_key.sources, site.message.removeprefix(ASSERTION)
        place, texts = sources.error("", site.line), (sources.own, sources.shared, *dict(sources.modules).values())
        table = {"node": call.node, "line": place.line, "origin": place.origin}
        if said != site.message:
            if not self.engine.plan.steps[call.node].template:  # a library node's way to refuse its inputs
                return {"node": call.node, "message": said}
            is_quoted = any(f"{mark}{said}{mark}" in text for mark in "'\"" for text in texts)
            return table | {"message": site.message if is_quoted else ASSERTION.rstrip(": ")}
        index: Any = "{index}"
        unknown: Any = "{size}"
        sizes = sorted({size for view in site.views for size in shapes[view.port] if isinstance(size, int)})
        by_size = {str(size): site.describe(index, size, shapes) for size in sizes}
        return table | {"message": site.describe(index, unknown, shapes), "by_size": by_size}
