"""What the compiler makes of a graph, in words and as code. It traces the frame plan, and compiles nothing."""

import contextlib
from collections.abc import Iterable, Iterator

from kernelgraph.compiler.graph.fusion import Call, Merged
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.graph.regions import in_regions
from kernelgraph.compiler.translation import Translation, translate
from kernelgraph.model.errors import Error
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.replay.frames import CutError, FramePlan, Region
from kernelgraph.runtime.replay.schedule import arranged
from kernelgraph.worker.protocol.explanations import Explanation


def explain(evaluator: Evaluator, node: str | None) -> list[Explanation]:
    """Each launch and host call of a headless run, or that of one node. The evaluator must hold every result."""
    plan = evaluator.plan
    frames = FramePlan(evaluator, plan.needed, [node for node, _ in plan.wiring.results.values()])
    found = list(_Explainer(evaluator, frames, node).steps(plan.outermost.values()))
    if not found and (step := plan.steps.get(node or "")):  # no result depends on it
        found = list(_Explainer(evaluator, FramePlan(evaluator, plan.steps, [step.node]), node).steps([step]))
    return found


class _Explainer:
    def __init__(self, evaluator: Evaluator, frames: FramePlan, node: str | None) -> None:
        self.evaluator, self.frames, self.node = evaluator, frames, node

    def steps(self, steps: Iterable[Step]) -> Iterator[Explanation]:
        wanted = [step for step in steps if step.node in self.frames.nodes]
        for part in in_regions(wanted, self.frames.nodes, only_varying=False):
            yield from self.part(Region(part, self.frames.demand) if isinstance(part, list) else part)

    def part(self, part: Step | Region) -> Iterator[Explanation]:
        if isinstance(part, Step):
            yield from self.step(part)
        elif not self.node or self.node in part.nodes:
            try:
                yield from self.region(part)
            except CutError as cut:
                for piece in cut.parts:
                    yield from self.part(piece)

    def step(self, step: Step) -> Iterator[Explanation]:
        result = self.evaluator.results.get(step.node)
        if step.group:
            yield from self.steps(step.group.steps.values())
        elif self.node not in (None, step.node) or step.passes is not None:
            return
        elif not (result and result.ok):
            cause = result and (result.error.message if result.error else f"it waits for '{result.waits_for}'")
            yield Explanation((step.node,), (f"It did not run: {cause or 'its group did not'}.",))
        elif step.spec.runs_as == "view":
            yield Explanation((step.node,), ("Regroups its inputs' arrays, which stay where they are.",))
        elif step.is_kernel:
            yield Explanation((step.node,), (f"Runs on {result.note}.", "Not fused: it is sized by a whole array."))
        elif step.script or step.spec.runs_as:
            yield Explanation((step.node,), ("Runs on the host, in Python, so nothing is fused across it.",))

    def region(self, region: Region) -> Iterator[Explanation]:
        results, arrangement = self.evaluator.results, None
        with contextlib.suppress(Error):
            if all(node in results and results[node].ok for node in region.nodes & self.frames.nodes):
                tracing, _, wanted = region.trace(self.evaluator, region.arriving(results) or [])
                arrangement = arranged(tracing.trace, wanted, region.steps[0].varies)
        if not arrangement:
            failed = [step for step in region.steps if not (step.node in results and results[step.node].ok)]
            sound = [step for step in region.steps if failed and step not in failed]
            yield from self.part(Region(sound, self.frames.demand)) if sound else ()
            for step in failed or region.steps:
                yield from self.step(step)
            return
        for name, step in self.evaluator.plan.steps.items():
            if step.spec.runs_as == "view" and name in region.nodes and name in self.frames.nodes:
                yield from self.step(step)
        for work in arrangement.order:
            nodes = [stage.node for stage in work.stages] if isinstance(work, Merged) else [work.node]
            kernel_key = work.fusion if isinstance(work, Merged) else work.kernel_key
            if kernel_key and (not self.node or self.node in nodes):
                translation = translate(kernel_key)
                lines = [f"Runs on {results[nodes[-1]].note}.", *_described(work, translation)]
                lines += [f"'{node}' is not fused with {why}." for node in nodes for why in arrangement.refusals[node]]
                yield Explanation(tuple(nodes), tuple(lines), _code(translation))


def _described(work: Call | Merged, translation: Translation) -> Iterator[str]:
    if isinstance(work, Call):
        yield "It launches on its own, as a kernel does that has iterations, tiles or an array in unknown code."
    else:
        stages, fusion = work.stages, work.fusion
        fused = f"{len(stages)} kernels are fused into one launch" if len(stages) > 1 else "One launch"
        yield f"{fused} of {' × '.join(f'{size:,}' for size in stages[0].dim)} threads."
        names = {d: f"{s.node}.{port.removeprefix('outputs.')}" for s in stages for port, d in s.outputs.items()}
        sets = {
            "Never stored": [stages[k].outputs[port] for k, port in fusion.cells if port in stages[k].outputs],
            "Written over an input that is no longer needed": list(work.reuses),
            "Cleared or copied first, since the code may not write every element": list(work.starts),
        }
        yield from (f"{title}: {', '.join(names[d] for d in data)}." for title, data in sets.items() if data)
    if translation.has_rows and (reductions := [port for facts in translation.facts for port in facts.reductions]):
        yield f"Each chunk of the launch has its own accumulators for {', '.join(reductions)}."
    yield from translation.remarks


def _code(translation: Translation) -> str:
    titled = len(translation.modules) > 1
    return "\n\n".join(f"# Module {name}\n" * titled + source for name, source in translation.modules.items())
