"""The part of a graph that affects its simulation state, and the type of that state."""

import contextlib

from kernelgraph.compiler.graph.plan import Plan, Step
from kernelgraph.model.errors import Error
from kernelgraph.model.generics import Loose
from kernelgraph.model.node import Kind
from kernelgraph.model.types import PATH
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.value import Value


class Simulation:
    """The feedback nodes and all that they depend on. A group counts as a whole."""

    def __init__(self, plan: Plan) -> None:
        self.feedbacks = [step for step in plan.steps.values() if step.spec.kind is Kind.FEEDBACK]
        holders = {step.node.partition(".")[0] for step in self.feedbacks}
        steps = [plan.steps[name] for name in plan.wiring.upstream(holders)]
        self.nodes = {part.node for step in steps for part in (step, *step.inside())}
        # Neither names nor positions are in it.
        self.rules = plan.graph.setting("fps"), {step.identity: _rule(step, plan) for step in steps}
        self.reads_files = any(
            port.type == PATH for step in steps for part in (step, *step.inside()) for port in part.spec.inputs.values()
        )

    def state_types(self, evaluator: Evaluator) -> dict[tuple[str, str], object]:
        """The state's types, by feedback node and input, after a full evaluation.

        Any that a fault hides is left out.
        """
        types: dict[tuple[str, str], object] = {}
        for step in self.feedbacks:
            with contextlib.suppress(KeyError, Error):
                link = step.links.get("initial")
                initial = (
                    evaluator.results[link[0]].values[link[1]] if link else evaluator.inputs.unlinked(step, "initial")
                )
                types[step.identity, "initial"] = _type(initial.at(evaluator.frame))
            with contextlib.suppress(KeyError):  # as declared, since a node that the old state does not fit has failed
                source, output = step.links["next"]
                if (declared := evaluator.plan.steps[source].spec.outputs[output].known).name != "any":
                    types[step.identity, "next"] = declared
        return types


def _rule(step: Step, plan: Plan) -> object:
    links = {port: (plan.steps[source].identity, output) for port, (source, output) in step.links.items()}
    values = step.fingerprints
    return step.definition, step.device, step.passes, [port.type for port in step.spec.inputs.values()], links, values


def _type(value: Value) -> object:
    """A value's type and shape, apart from its length, which may change from frame to frame."""
    if value.type.is_bundle:
        return {name: _type(attribute) for name, attribute in value.attributes.items()}
    form = value.form
    return (form.dtype, len(form.shape), form.shape[1:]) if isinstance(form, Loose) else value.type
