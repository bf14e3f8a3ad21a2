"""Lazy evaluation of a graph with Switch nodes: which steps have to run, found as each index becomes known."""

from collections.abc import Callable, Collection, Iterable, Mapping

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.node import Kind


class Schedule:
    """Runs the steps of one graph or group on demand, in as few batches as can be, so that their kernels can fuse.

    `choose` reads a Switch's index, and gives the step that takes its place, or None if that has failed.
    """

    def __init__(
        self, steps: Iterable[Step], choose: Callable[[Step], Step | None], run: Callable[[list[Step]], None]
    ) -> None:
        self.steps, self.choose, self.run = {step.node: step for step in steps}, choose, run
        self.done: set[str] = set()
        self._places = {node: place for place, node in enumerate(self.steps)}

    def demand(self, nodes: Iterable[str], later: list[str] | None = None) -> None:
        """Runs these nodes and what they need. With `later`, what they do not read on this frame is only put there."""
        found, waiting = set[str](), list(nodes)
        later = waiting if later is None else later
        while waiting:
            if (node := waiting.pop()) in found or node in self.done or node not in self.steps:
                continue
            if (step := self.steps[node]).branches:
                later += self._simulations(step)
                self.demand([step.links["index"][0]] if "index" in step.links else [], later)
                if not (chosen := self.choose(step)):
                    self.done.add(node)
                    continue
                step = self.steps[node] = chosen
            found.add(node)
            for port, (source, _) in step.links.items():
                if port in step.needs and not step.error:  # an error may be a cycle
                    waiting.append(source)
                elif step.error or step.spec.kind is Kind.FEEDBACK:
                    later.append(source)
        if batch := sorted(found - self.done, key=self._places.__getitem__):
            self.done.update(batch)
            self.run([self.steps[node] for node in batch])

    def _simulations(self, switch: Step) -> list[str]:
        """Those in its branches, if another may be chosen on the next frame. They must not fall behind."""
        link = switch.links.get("index")
        if not (self.steps[link[0]].varies if link else "index" in switch.curves):
            return []
        steps = (self.steps[node] for node in _upstream(self.steps, _branch_sources(switch)))
        return sorted(step.node for step in steps if any(s.spec.kind is Kind.FEEDBACK for s in (step, *step.inside())))


def in_branches(steps: Collection[Step]) -> set[str]:
    """The nodes among these that feed a branch of a Switch, and so may not have to run."""
    sources = [source for step in steps if step.branches for source in _branch_sources(step)]
    return _upstream({step.node: step for step in steps}, sources) if sources else set()


def as_run(steps: list[Step], notes: Mapping[str, str]) -> list[Step]:
    """The steps as they were last evaluated. `notes` are those of the results, where a Switch names its choice."""
    skipped = in_branches(steps) - notes.keys()
    return [step.branches.get(notes.get(step.node, ""), step) for step in steps if step.node not in skipped]


def _branch_sources(switch: Step) -> list[str]:
    return [source for port, (source, _) in switch.links.items() if port != "index"]


def _upstream(steps: Mapping[str, Step], waiting: list[str]) -> set[str]:
    found = set()
    while waiting:
        if (node := waiting.pop()) in steps and node not in found:
            found.add(node)
            waiting += (source for source, _ in steps[node].links.values())
    return found
