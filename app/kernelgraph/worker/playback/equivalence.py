"""Whether two plans simulate the same thing, however their nodes are grouped and their wires rerouted."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from kernelgraph.compiler.graph.plan import Plan, Step
from kernelgraph.model.digests import digest
from kernelgraph.model.node import Kind
from kernelgraph.model.types import ANY, Type
from kernelgraph.model.wiring import Socket


def matching_feedbacks(old: Plan, new: Plan) -> dict[str, str] | None:
    """The identity in `new` of each feedback node of `old`, or None unless all of them compute what they did."""
    before, after = (
        {step.identity: step for step in sorted(plan.steps.values(), key=lambda step: step.name) if _is_feedback(step)}
        for plan in (old, new)
    )
    if len(before) != len(after) or any(old.graph.setting(key) != new.graph.setting(key) for key in ("fps", "start")):
        return None
    # A node that moves into a group or out of one gets another identity, so those are paired by name.
    moved = zip((key for key in before if key not in after), (key for key in after if key not in before), strict=True)
    pairs = {key: key for key in before} | dict(moved)
    return pairs if _Hashes(old, pairs).rules == _Hashes(new, {key: key for key in after}).rules else None


class _Value(NamedTuple):
    hash: str
    type: Type

    def converted(self, type: Type) -> "_Value":
        return self if type in (ANY, self.type) else _Value(digest(self.hash, type), type)


class _Hashes:
    """Each value is hashed from what computes it. The ports of a group that is not repeated leave no trace."""

    def __init__(self, plan: Plan, labels: Mapping[str, str]) -> None:
        self.steps, self.labels, self.values = plan.steps, labels, dict[Socket, _Value]()
        for step in plan.steps.values():  # a group's nodes come after its sources, and before it
            self.values |= {(step.node, port): value for port, value in self._outputs(step).items()}
        self.rules = {
            labels[step.identity]: (self._inputs(step), step.passes, self._loops_around(step))
            for step in plan.steps.values()
            if _is_feedback(step)
        }

    def _input(self, step: Step, port: str) -> _Value:
        declared = step.spec.inputs[port].type
        if link := step.links.get(port):
            value = self.values.get(link, _Value("missing", ANY))
        elif step.spec.kind is Kind.INPUT and (group := self.steps.get(step.node.rpartition(".")[0])):
            value = self._input(group, step.name)
            if group.group and group.group.loop and step.name in group.group.outputs:
                value = _Value(digest("carried", step.name, value.hash), value.type)
        else:
            value = _Value(digest(step.fingerprints.get(port)), declared)
        return value.converted(ANY if _is_feedback(step) else declared)

    def _inputs(self, step: Step) -> dict[str, str]:
        return {port: self._input(step, port).hash for port in step.spec.inputs}

    def _outputs(self, step: Step) -> dict[str, _Value]:
        if step.passes is not None:
            return {output: self._input(step, port) for output, port in step.passes.items()}
        if step.group and not step.group.loop:
            return self._results(step)
        if step.group:
            whole = self._loop(step)
        elif _is_feedback(step):
            whole = self.labels[step.identity]
        else:
            recording = step.graph.nodes[step.name].get("recording")
            whole = digest(step.definition, step.device, self._inputs(step), recording, bool(step.error))
        return {name: _Value(digest(whole, name), port.known) for name, port in step.spec.outputs.items()}

    def _results(self, step: Step) -> dict[str, _Value]:
        assert step.group
        return {
            name: self.values.get((node, "value"), _Value("missing", ANY)) for name, node in step.group.outputs.items()
        }

    def _loop(self, step: Step) -> str:
        assert step.group
        return digest(step.group.loop, self._inputs(step), self._results(step))

    def _loops_around(self, step: Step) -> list[str]:
        groups = (self.steps[path] for path in accumulate(step.node.split(".")[:-1], "{}.{}".format))
        return [self._loop(group) for group in groups if group.group and group.group.loop]


def _is_feedback(step: Step) -> bool:
    return step.spec.kind is Kind.FEEDBACK
