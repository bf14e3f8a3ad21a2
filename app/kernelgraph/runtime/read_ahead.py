"""Finding the paths that a run will compute, before its early frames replace files that its later ones read."""

from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.storage.sequences import numbered
from kernelgraph.model.types import PATH
from kernelgraph.runtime import file_checks
from kernelgraph.runtime.evaluator import Evaluator


def declare_computed_reads(evaluator: Evaluator, use: FileUse, frames: int, writes_more: bool = False) -> None:
    """Plays the nodes that those paths come from, if the run could replace a file before its last frame.

    `writes_more` says that early frames write files whose names `use` may not have yet.
    """
    plan, is_at_risk = evaluator.plan, writes_more or use.replaces_a_sequence()
    if frames < 2 or not (is_at_risk or plan.wiring.writers):
        return
    computed = [step for step, path in file_checks.named_paths(evaluator, plan.needed) if not path]
    readers = [step for step in computed if not step.spec.writes]
    if not readers or not (is_at_risk or len(readers) < len(computed)):  # a computed destination could be any file
        return
    # A reader in a group may have another path on each repeat, which only running the group shows.
    groups = {step.node.partition(".")[0] for step in readers if "." in step.node}
    outermost = [step for step in readers if "." not in step.node]
    links = [
        (step, link) for step in outermost for port, link in step.links.items() if step.spec.inputs[port].type == PATH
    ]
    nodes = plan.with_insides(plan.wiring.needed({*groups, *(source for _, (source, _) in links)}))
    with evaluator.excursion(), evaluator.rehearsal():
        while evaluator.frame < plan.graph.start + frames:
            evaluator.evaluate(nodes, wanted=[source for _, (source, _) in links])
            use.read(evaluator.files, "this run")
            for step, (source, output) in links:
                if (value := evaluator.results[source].values.get(output)) and isinstance(text := value.host, str):
                    files = [step.graph.locate(numbered(text, evaluator.frame))] if text else []
                    use.read(files, f"node '{step.node}'")
            if not evaluator.advance():
                break
