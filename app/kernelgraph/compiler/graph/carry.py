"""Which outputs of a Kernel node become which inputs in its next iteration."""

from collections.abc import Collection, Mapping

from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.ports import PortSpec, Table, carry_of, repeats
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import BUNDLE, Type


def check_carry(node: Table, spec: NodeSpec) -> None:
    """Check as much of `carry` as is possible before generic types and bundles' attributes are known."""
    carry = carry_of(node)
    for name, output in carry.items():
        taken, given = name.partition(".")[0], output.partition(".")[0]
        if taken not in spec.inputs and taken in spec.outputs and given in spec.inputs:
            raise InputError(f'carry: the input comes first; write carry = {{ {output} = "{name}" }}')
        if taken not in spec.inputs:
            raise InputError(f"carry: there is no input '{taken}'{suggest(taken, spec.inputs)}")
        if given not in spec.outputs and given in spec.inputs:
            raise InputError(f"carry: '{given}' is only an input; add an output of that name, which passes it on")
        if given not in spec.outputs:
            raise InputError(f"carry: there is no output '{given}'{suggest(given, spec.outputs)}")
    is_several = type(node.get("iterations")) is int and node["iterations"] > 1
    if is_several and not (carry or "iteration_input" in node or spec.inputs.keys() & spec.outputs.keys()):
        inputs, outputs = ({name: port.type for name, port in side.items()} for side in (spec.inputs, spec.outputs))
        raise nothing_carried(inputs, outputs)


def read_carry(
    node: Table, inputs: Mapping[str, PortSpec], outputs: Mapping[str, PortSpec], bundles: tuple[str, ...]
) -> dict[str, str]:
    """The output that feeds each input, with bundles taken apart. By default it is the output of the same name."""
    taken, given = (
        {name: port.type for name, port in ports.items()}
        | {bundle.removeprefix(side): BUNDLE for bundle in bundles if bundle.startswith(side)}
        for side, ports in (("inputs.", inputs), ("outputs.", outputs))
    )
    written = carry_of(node)
    # An attribute that an output bundle adds is not an input, but the next iteration starts from it.
    namesakes = [name for name in given if name in taken or taken.get(name.partition(".")[0]) == BUNDLE]
    pairs = {name: name for name in namesakes if repeats(node) and not written.keys() & {name, name.partition(".")[0]}}
    carry: dict[str, str] = {}
    for name, output in (pairs | dict(sorted(written.items()))).items():  # an attribute's own pair after its bundle's
        for side, port, ports in (("input", name, taken), ("output", output, given)):
            if name in written and port not in ports:
                raise InputError(f"carry: there is no {side} '{port}'{suggest(port, ports)}")
        if taken.get(name) == given[output] == BUNDLE:
            attributes = (key.removeprefix(output) for key in outputs if key.startswith(f"{output}."))
            carry |= {name + part: output + part for part in attributes if name in written and name + part in taken}
        else:
            carry[name] = output
    for name, output in carry.items():
        if name in taken and not given[output].stored_like(taken[name]):
            raise InputError(
                f"with iterations, output '{output}' ({given[output]}) becomes input '{name}' ({taken[name]}); "
                f"give them one type, or {'different names' if name == output else 'change carry'}"
            )
    return carry


def has_effect(carry: Mapping[str, str], facts: Facts, copied: Collection[str]) -> bool:
    """Whether one iteration hands the next anything new that it uses. `copied` outputs start as their namesakes."""
    return any(
        (name != output or f"outputs.{output}" in facts.written)
        and (f"inputs.{name}" in facts.touched or (name in copied and f"outputs.{name}" not in facts.overwritten))
        for name, output in carry.items()
    )


def nothing_carried(inputs: Mapping[str, Type], outputs: Mapping[str, Type]) -> InputError:
    alike = ((name, output) for output in outputs for name in inputs if inputs[name].stored_like(outputs[output]))
    name, output = next((pair for pair in alike if pair[0] != pair[1]), ("input", "output"))
    key = f'"{name}"' if "." in name else name
    return InputError(
        "all its iterations would give the same result, since nothing that it writes is carried to an input that it "
        f'reads; say what is, as in carry = {{ {key} = "{output}" }}, or remove iterations'
    )
