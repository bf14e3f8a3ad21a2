"""A recorded graph fused, compiled and written out as a function of a package."""

import math
from collections.abc import Collection, Sequence
from importlib.metadata import version
from typing import Any

from kernelgraph.compiler.graph.fusion import ZERO, Call, Merged, Stage, Var, Work, arrange
from kernelgraph.compiler.passes.checks import ASSERTION, Site
from kernelgraph.compiler.translation import translate
from kernelgraph.model.errors import InputError, NodeError
from kernelgraph.model.ports import Table
from kernelgraph.model.types import ANY, DOUBLE, FLOAT
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.launching.launcher import zero
from kernelgraph.runtime.packaging import code
from kernelgraph.runtime.packaging.kernels import TargetedStage
from kernelgraph.runtime.packaging.memory import MemoryPlan
from kernelgraph.runtime.packaging.recording import Operation, Pairs, Repeat, refusal
from kernelgraph.runtime.packaging.tracing import Phase, record
from kernelgraph.runtime.replay.symbols import leaves
from kernelgraph.runtime.value import Value

_NEVER = 2**63  # bytes. Nothing is updated in place, so that a launch that fails can be repeated to find its fault.


class Builder:
    """A package's manifest and members."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        self.manifest: Table = {"kernelgraph": version("kernelgraph"), "target": code.target()}
        self.manifest |= {"modules": {}, "functions": {}}

    def add(self, name: str, evaluator: Evaluator, inputs: Collection[str], frames: int) -> None:
        """The evaluator holds the samples. `inputs` names any that are not input nodes."""
        function = _Function(self, evaluator, inputs)
        if not function.table["outputs"]:
            raise InputError("the graph has no results; add an output node", file=evaluator.plan.graph.label)
        self.manifest["functions"][name] = {"frames": frames} | function.table

    def module(self, build: Build) -> str:
        if (name := build.translation.name) not in self.manifest["modules"]:
            self.manifest["modules"][name], self.members[f"code/{name}.o"] = code.export(build)
        return name


class _Function:
    def __init__(self, builder: Builder, evaluator: Evaluator, inputs: Collection[str]) -> None:
        self.builder, self.engine, self.tracing = builder, evaluator, record(evaluator, inputs)
        self.trace, self.memory = self.tracing.trace, MemoryPlan(self.tracing.trace, builder.members)
        self._needed: set[Var] = set()
        self._bodies: dict[Repeat, list[Call | Merged]] = {}
        self._builds: dict[Stage, Build] = {}  # by the last stage of each launch

        for phase in self.tracing.phases:
            self._needed |= {self.trace.var(leaf) for value in phase.outputs.values() for leaf in leaves(value)}
            self._needed |= {source for _, source in phase.carry}
        orders = [self._arranged(phase.works) for phase in self.tracing.phases]
        setup = self._operations(self._arranged(self.trace.sections[0]))
        phases = list(map(self._phase, self.tracing.phases, orders))
        self.table = {
            "title": evaluator.plan.graph.setting("title"),
            "checked": evaluator.kernels.builds.options.checked,
            "inputs": {name: self._input(name, *socket) for socket, name in self.tracing.sockets.items()},
            "outputs": phases[-1]["outputs"],
            "setup": setup,
            "phases": phases,
        } | self.memory.tables()

    def _arranged(self, works: list[Work]) -> list[Call | Merged]:
        """Without what nothing needs, fused and compiled. Sections come here in reverse order."""
        wanted, live = set(self._needed), list[Work]()
        for work in reversed(works):
            if isinstance(work, Stage) or not work.outputs or not self._needed.isdisjoint(work.outputs.values()):
                if isinstance(work, Repeat):
                    self._needed |= {*work.counters.values(), *(source for _, source in work.carry)}
                    self._bodies[work] = self._arranged(work.body)
                self._needed.update(work.inputs.values())
                live.append(work)
        while True:
            order = arrange(live[::-1], wanted, _NEVER, in_place=False).order
            if all(self._compile(work) for work in order if isinstance(work, Merged)):
                return order

    def _compile(self, work: Merged) -> bool:
        """False if its stages would not compile together, and have been marked to go alone."""
        last, builds, label = work.stages[-1], self.engine.kernels.builds, self.engine.plan.graph.label
        assert isinstance(last, TargetedStage)
        self.engine.announce(last.node)
        builds.folder = self.engine.plan.steps[last.node].graph.folder
        try:
            self._builds[last] = builds.get(last.kernel_key if work.fusion.is_plain else work.fusion, last.target)
        except NodeError as error:
            if work.fusion.is_plain:
                raise error.at(last.node, label) from None
            for stage in work.stages:
                stage.solitary = "the code could be compiled only on its own"
            return False
        if code.has_own_target(self._builds[last]):
            raise refusal("its code sets cpu_compiler_flags; remove that", last.node).at(file=label)
        return True

    def _input(self, name: str, node: str, port: str) -> Table:
        sample, given, declared = self.tracing.samples[name], self.tracing.inputs[name], self.engine.port(name)
        slots = [self.memory.input(self.trace.var(a), b) for a, b in zip(leaves(given), leaves(sample), strict=True)]
        options = {key: value for key, value in declared.options.items() if value not in (math.inf, -math.inf)}
        form = dict(zip(sample.attributes, slots, strict=True)) if sample.type.is_bundle else slots[0]
        kind = DOUBLE if declared.type == FLOAT and sample.type == ANY else sample.type  # on its way to a double
        return options | {"type": str(kind), "slots": form, "fixed": self.tracing.fixed.get(name)}

    def _phase(self, phase: Phase, order: list[Call | Merged]) -> Table:
        self.memory.begin_section()
        return {
            "number": self.memory.slot(phase.number),
            "operations": self._operations(order),
            "outputs": {name: self._form(value) for name, value in phase.outputs.items()},
            "carry": self._pairs(phase.carry),
        }

    def _form(self, value: Value) -> Any:
        if value.type.is_bundle:
            return {name: self._form(item) for name, item in value.attributes.items()}
        return self.memory.slot(self.trace.var(value))

    def _pairs(self, pairs: Pairs) -> list[list[int]]:
        return [list(map(self.memory.slot, pair)) for pair in pairs]

    def _operations(self, order: Sequence[Call | Merged]) -> list[Table]:
        tables = []
        for work in order:
            self.memory.now += 1
            if isinstance(work, Merged):
                tables.append(self._launch(work))
            elif isinstance(work, Repeat):
                tables.append(self._repeat(work))
            elif isinstance(work, Operation) and work.kind != "view":
                slots = {key: self.memory.slot(d) for key, d in (work.inputs | work.outputs).items() if key != "after"}
                tables.append({"kind": work.kind, "node": work.node, "slots": slots} | work.details)
        self.memory.now += 1
        return tables

    def _repeat(self, loop: Repeat) -> Table:
        table = {"kind": "repeat", "node": loop.node, "enter": self._pairs(loop.enter)} | loop.details
        self.memory.slot(loop.counters["index"])
        with self.memory.loop():
            table["body"], table["carry"] = self._operations(self._bodies[loop]), self._pairs(loop.carry)
            return table | {"slots": {name: self.memory.slot(var) for name, var in loop.counters.items()}}

    def _launch(self, work: Merged) -> Table:
        last = work.stages[-1]
        assert isinstance(last, TargetedStage)
        build, arguments = self._builds[last], work.arguments
        arguments = [self.trace.var(zero(var.type)) if var.number == ZERO else var for var in arguments]
        counts = [len(translate(stage.kernel_key).sites) for stage in work.stages[:-1]]
        owners = [stage for stage, count in zip(work.stages, counts, strict=False) for _ in range(count)]
        sites = build.translation.sites
        return {
            "kind": "launch",
            "node": last.node,
            "nodes": list(dict.fromkeys(stage.node for stage in work.stages)),
            "module": self.builder.module(build),
            "dim": last.dim,
            "block_dim": last.target.block_dim if last.target.is_tiled else None,
            "starts": self._pairs(list(work.starts.items())),
            "arguments": list(map(self.memory.slot, arguments)),
            "checks": list(map(self._check, sites, owners + [last] * len(sites))),
        }

    def _check(self, site: Site, stage: Stage) -> Table:
        """Its message for each size that it may report. The code's own words stay out, unless they are a message."""
        shapes = {port: var.shape for port, var in (stage.inputs | stage.outputs).items()}
        sources, said = stage.kernel_key.sources, site.message.removeprefix(ASSERTION)
        place, texts = sources.error("", site.line), (sources.own, sources.shared, *dict(sources.modules).values())
        table = {"node": stage.node, "line": place.line, "origin": place.origin}
        if said != site.message:
            if not self.engine.plan.steps[stage.node].template:  # a library node's way to refuse its inputs
                return {"node": stage.node, "message": said}
            is_quoted = any(f"{mark}{said}{mark}" in text for mark in "'\"" for text in texts)
            return table | {"message": site.message if is_quoted else ASSERTION.rstrip(": ")}
        index: Any = "{index}"
        unknown: Any = "{size}"
        sizes = sorted({size for view in site.views for size in shapes[view.port]})
        by_size = {str(size): site.describe(index, size, shapes) for size in sizes}
        return table | {"message": site.describe(index, unknown, shapes), "by_size": by_size}
