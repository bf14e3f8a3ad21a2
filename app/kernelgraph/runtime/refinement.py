"""Results that the editor first gets roughly, and that then improve between its other requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from kernelgraph.compiler.graph.plan import Plan, Step
from kernelgraph.model.errors import Error
from kernelgraph.model.node import Kind
from kernelgraph.model.types import PATH
from kernelgraph.runtime.cache import Cache
from kernelgraph.runtime.failures import FOREIGN, explained

Stage = TypeVar("Stage")


class Refinement:
    """One node's work for one set of inputs."""

    def __init__(self, node: str) -> None:
        self.node = node
        self.stages: Iterator[Any] | None = None
        self.is_finished = False
        self._latest: Any = None
        self._error: Error | None = None

    def latest(self, stages: Iterator[Stage | None]) -> Stage:
        """The best result so far. A node is called again for each better one, and only its first `stages` are run."""
        if self._error:
            raise self._error
        if not self.stages:
            self._latest, self.stages = next(stages), stages
        result: Stage = self._latest
        return result

    def advance(self) -> bool:
        """Does a moment's work. Returns whether the node has something new to give."""
        assert self.stages
        try:
            stage = next(self.stages)
        except StopIteration:
            self.is_finished = True
            return False
        except (Error, *FOREIGN) as error:
            self._error = explained(error).at()
            return True
        self._latest = stage or self._latest
        return stage is not None


current = ContextVar[Refinement | None]("refinement", default=None)  # of the node that is running, if it may be rough


class Refinements:
    """Those that are under way, by the keys of their results in the cache."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.under_way: dict[str, Refinement] = {}

    @contextmanager
    def offered(self, plan: Plan, step: Step, key: str) -> Iterator[None]:
        """Surrounds the computing of a node."""
        is_allowed = step.spec.runs_as == "composite" and not step.spec.backward and _may_be_rough(plan, step)
        refinement = self.under_way.pop(key, None) or Refinement(step.node)
        token = current.set(refinement if is_allowed else None)
        try:
            yield
        finally:
            current.reset(token)
        if is_allowed and refinement.stages:
            self.under_way[key] = refinement

    def prune(self) -> None:
        """A rough result that has gone out of use must not come back with an undo as if it were finished."""
        for key in [key for key in self.under_way if not self.cache.is_in_use(key)]:
            self._drop(key)

    def review(self, plan: Plan) -> None:
        """After an edit, which may have linked a rough result to a node that would keep it."""
        for key, refinement in list(self.under_way.items()):
            if refinement.node not in plan.steps or not _may_be_rough(plan, plan.steps[refinement.node]):
                self._drop(key)

    def advance(self) -> bool:
        """Does a moment's work on one. Returns whether the graph has to be evaluated again."""
        key, refinement = next(iter(self.under_way.items()))
        if has_changed := refinement.advance():
            self.cache.discard(key)
        elif refinement.is_finished:
            del self.under_way[key]
        return has_changed

    def _drop(self, key: str) -> None:
        self.cache.discard(key)
        del self.under_way[key]


def _may_be_rough(plan: Plan, step: Step) -> bool:
    """Not if its result could be kept for good: as a simulation's state, in a loop's result or in a file."""
    reached = {step.node.partition(".")[0]}
    for name, other in plan.outermost.items():
        if any(source in reached for source, _ in other.links.values()):
            reached.add(name)
    outer = [s for s in plan.outermost.values() if reached & {s.node, *(source for source, _ in s.links.values())}]
    return not any(_keeps_results(part) for other in outer for part in (other, *other.inside()))


def _keeps_results(step: Step) -> bool:
    """A writer does not count, since it waits for the finished result."""
    types = [port.type for port in step.spec.inputs.values()]
    has_files = PATH in types and bool(step.links) and not step.spec.writes and not step.group
    return step.spec.kind is Kind.FEEDBACK or bool(step.group and step.group.loop) or has_files
