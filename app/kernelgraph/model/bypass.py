"""What a bypassed node gives: for each output, one of its inputs."""

from collections.abc import Mapping

from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import ANY, Type, can_link


def arriving(port: PortSpec, linked: Type | None) -> Type:
    """The type of an input's value, as far as it is known."""
    return linked or port.known if port.known.name == "any" else port.type


def passes(spec: NodeSpec, linked: Mapping[str, Type]) -> dict[str, str]:
    """Each output takes the input of its name, else the first of its type, else a generic one. Linked ones go first."""
    if spec.kind is Kind.FEEDBACK:
        return {"value": "initial"}
    if spec.kind is Kind.SWITCH:
        return {"value": next((name for name in spec.inputs if name in linked and name != "index"), "in0")}
    inputs = sorted(spec.inputs, key=lambda name: name not in linked)
    types = {name: arriving(spec.inputs[name], linked.get(name)) for name in inputs}
    found = {}
    for output, port in spec.outputs.items():
        want = port.known
        named = [output] if output in inputs and can_link(spec.inputs[output].type, port.type) else []
        alike = [name for name in inputs if want != ANY and types[name].stored_like(want)]
        if port.variable == "T":
            generic = [name for name in inputs if spec.inputs[name].variable == "T"]
            generic = generic or [name for name in inputs if spec.inputs[name].type == ANY]
        else:
            is_open = want.name == port.type.name == "any" and not port.variable
            generic = [name for name in inputs if is_open and name in linked and can_link(types[name], want)]
        generic.sort(key=lambda name: (name not in linked, types[name].is_numeric and not types[name].rank))
        if matches := named + alike + generic:
            found[output] = matches[0]
    return found
