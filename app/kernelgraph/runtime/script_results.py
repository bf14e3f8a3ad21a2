"""The results of the Python nodes that do not run on every frame.

Such a node may draw random numbers, so a run that is resumed must get these back, rather than run it again.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.digests import digest
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.value import Value, content_hash


class ScriptCall(NamedTuple):
    definition: str
    inputs: Mapping[str, Value] | str  # of one from a checkpoint, only their hash
    outputs: dict[str, Value]

    @property
    def inputs_hash(self) -> str:
        return self.inputs if isinstance(self.inputs, str) else _hash(self.inputs)


class ScriptResults:
    def __init__(self) -> None:
        self.latest: dict[str, ScriptCall] = {}  # by the nodes' identities

    def keep_only(self, nodes: Collection[str]) -> None:
        self.latest = {identity: call for identity, call in self.latest.items() if identity in nodes}

    def call(self, step: Step, inputs: Mapping[str, Value], key: str) -> Result:
        if step.spec.writes:  # it has no result, and must write again
            return host.call(step, inputs, key)
        result = self._take_restored(step, inputs) or host.call(step, inputs, key)
        self.latest[step.identity] = ScriptCall(step.definition, inputs, result.values)
        return result

    def _take_restored(self, step: Step, inputs: Mapping[str, Value]) -> Result | None:
        old = self.latest.pop(step.identity, None)
        fits = old and isinstance(old.inputs, str) and (old.definition, old.inputs) == (step.definition, _hash(inputs))
        return Result(old.outputs) if old and fits else None


def _hash(inputs: Mapping[str, Value]) -> str:
    return digest({port: content_hash(value) for port, value in inputs.items()})
