"""What the compiler makes of a graph, in words and as code. It traces the programs of a run."""

import contextlib
from collections.abc import Iterable, Iterator

from kernelgraph.compiler.graph.branches import as_run
from kernelgraph.compiler.graph.ir import Launch, Loop, Op
from kernelgraph.compiler.graph.passes.memory import needed_starts
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.graph.printer import listing
from kernelgraph.compiler.graph.regions import in_regions
from kernelgraph.compiler.kernel_keys import Fusion
from kernelgraph.compiler.translation import Translation, translate
from kernelgraph.model import fitting
from kernelgraph.model.errors import Error
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients.fitting import Fit
from kernelgraph.runtime.regions import CutError, FramePlan, Region
from kernelgraph.worker.protocol.explanations import Explanation


def explain(evaluator: Evaluator, node: str | None) -> list[Explanation]:
    """Each launch and host call of a headless run, or that of one node. The evaluator must hold every result."""
    plan = evaluator.plan
    frames = FramePlan(evaluator, plan.needed, [node for node, _ in plan.wiring.results.values()])
    found = list(_Explainer(evaluator, frames, node).steps(plan.outermost.values()))
    if not found and (step := plan.steps.get(node or "")):  # no result depends on it
        found = list(_Explainer(evaluator, FramePlan(evaluator, plan.steps, [step.node]), node).steps([step]))
    return found


def explain_backward(evaluator: Evaluator, node: str | None) -> Iterator[Explanation]:
    """The launches of the gradient that the graph's fit takes, if it has one. It changes the evaluator's inputs.

    Two frames show them all.
    """
    wiring, adjoints = evaluator.plan.wiring, evaluator.kernels.adjoints
    if not ((loss := fitting.chosen_loss(wiring)) and fitting.ticked(wiring, loss)):
        return
    try:
        Fit(evaluator, loss, None, min(int(wiring.graph.setting("frames")), 2)).step()
    except Error as error:
        yield Explanation(("The backward pass",), (f"It did not run: {error}.",))
    for name in [name for name in adjoints if node in (None, name)]:
        for translation, note in adjoints[name].values():
            yield Explanation((f"{name}, backwards",), (f"Runs on {note}.", *translation.remarks), _code(translation))


class _Explainer:
    def __init__(self, evaluator: Evaluator, frames: FramePlan, node: str | None) -> None:
        self.evaluator, self.frames, self.node = evaluator, frames, node

    def steps(self, steps: Iterable[Step]) -> Iterator[Explanation]:
        notes = {node: result.note for node, result in self.evaluator.results.items()}
        wanted = as_run([step for step in steps if step.node in self.frames.nodes], notes)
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
        results, fuser, program = self.evaluator.results, region.fuser(), None
        with contextlib.suppress(Error):
            if all(node in results and results[node].ok for node in region.nodes & self.frames.nodes):
                program = fuser.run(region.trace(self.evaluator, region.arriving(results) or []).program)
        if not program:
            failed = [step for step in region.steps if not (step.node in results and results[step.node].ok)]
            sound = [step for step in region.steps if failed and step not in failed]
            yield from self.part(Region(sound, self.frames.demand)) if sound else ()
            for step in failed or region.steps:
                yield from self.step(step)
            return
        for name, step in self.evaluator.plan.steps.items():
            if step.spec.runs_as == "view" and name in region.nodes and name in self.frames.nodes:
                yield from self.step(step)
        for op, loops in _launches(program.ops):
            nodes = tuple(call.node for call in op.calls)
            if isinstance(op.code, Fusion) and self.node in (None, *nodes):
                translation = translate(op.code)
                lines = [f"Runs on {results[op.node].note}.", *_described(op, translation), *loops]
                lines += [f"'{node}' is not fused with {why}." for node in nodes for why in fuser.refusals[node]]
                yield Explanation(nodes, tuple(lines), _code(translation))
        if not self.node and any(_launches(program.ops)):
            yield Explanation(("The program of those launches",), tuple(listing(program)))


def _launches(ops: Iterable[Op], loops: tuple[str, ...] = ()) -> Iterator[tuple[Launch, tuple[str, ...]]]:
    """Each with a line on every loop around it."""
    for op in ops:
        if isinstance(op, Loop):
            times = f"{'up to ' * bool(op.until)}{op.stop - op.start:,} times"
            yield from _launches(op.ops, (f"It is in the loop of '{op.node}', which repeats {times}.", *loops))
        elif isinstance(op, Launch):
            yield op, loops


def _described(op: Launch, translation: Translation) -> Iterator[str]:
    fused = f"{len(op.calls)} kernels are fused into one launch" if len(op.calls) > 1 else "One launch"
    yield f"{fused} of {' × '.join(f'{size:,}' if isinstance(size, int) else 'n' for size in op.dim)} threads."
    names = {var: f"{c.node}.{port.removeprefix('outputs.')}" for c in op.calls for port, var in c.targets.items()}
    sets = {
        "Never stored": [var for var in names if var not in op.targets],
        "Written over an input that is no longer needed": list(dict(op.reuses)),
        "Cleared or copied first, since the code may not write every element": list(
            dict(needed_starts(op, translation))
        ),
    }
    yield from (f"{title}: {', '.join(names[var] for var in found)}." for title, found in sets.items() if found)
    if translation.schedule and (reductions := [port for facts in translation.facts for port in facts.reductions]):
        yield f"Each chunk of the launch has its own accumulators for {', '.join(reductions)}."
    yield from translation.remarks


def _code(translation: Translation) -> str:
    if translation.cpp:
        return f"{translation.listing}\n{translation.cpp.text}"
    titled = len(translation.modules) > 1
    return "\n\n".join(f"# Module {name}\n" * titled + source for name, source in translation.modules.items())
