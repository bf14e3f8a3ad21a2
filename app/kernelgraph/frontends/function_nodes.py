"""A function that is declared with `kg.node`, as a node that holds its source and so needs no pack."""

import typing

from kernelgraph.compiler.graph.source_closure import body_of
from kernelgraph.frontends.kernel_source import Writer, definition_of
from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import FUNCTION, NodeSpec


def function_table(spec: NodeSpec) -> Table:
    if spec.runs_as == "kernel":
        return _kernel(spec)
    if spec.runs_as != "host" or spec.writes or spec.supplied or spec.backward:
        raise InputError(
            f"{spec.type} writes files, is told its type or has a backward function, which only a node pack's "
            "nodes can; install it in one"
        )
    return _python(spec)


def _kernel(spec: NodeSpec) -> Table:
    assert spec.function
    found = definition_of(spec.function)
    if hasattr(result := typing.get_type_hints(spec.function).get("return"), "_fields"):
        found = found._replace(source=f"def f({_parameters(spec)}):\n{body_of(found.source, result)}")
    writer = Writer(name := spec.function.__name__, *spec.inputs, plain_decorator="wp.func")
    writer.define(found, name, parameters=_parameters(spec))
    inputs, outputs = (
        {key: _generic(port, spec) for key, port in side.items()} for side in (spec.inputs, spec.outputs)
    )
    options = {
        "dtypes": list(spec.dtypes) if spec.dtypes != ("float",) else None,
        "dim": spec.dim,
        "passes": spec.passes,
    }
    table = {"type": FUNCTION, "inputs": inputs, "outputs": outputs, **options, "code": writer.text()}
    return {key: value for key, value in table.items() if value is not None}


def _python(spec: NodeSpec) -> Table:
    assert spec.function
    name = spec.function.__name__ + "_" * (spec.function.__name__ in ("compute", "inputs", "outputs"))
    writer = Writer(name, "compute")
    writer.define(definition_of(spec.function), name, parameters=_parameters(spec))
    is_tuple = len(spec.outputs) > 1 or hasattr(typing.get_type_hints(spec.function).get("return"), "_fields")
    results = ", ".join(f"outputs.{key}" for key in spec.outputs) + "," * (is_tuple and len(spec.outputs) == 1)
    call = f"{name}({', '.join(f'inputs.{key}' for key in spec.inputs)})"
    writer.parts.append(f"def compute(inputs, outputs):\n    {results} = {call}")
    inputs, outputs = (
        {key: _declared(port, str(port.known)) for key, port in side.items()} for side in (spec.inputs, spec.outputs)
    )
    values = {key: port.default for key, port in spec.inputs.items() if port.default is not None}
    table = {"type": "python", "inputs": inputs, "outputs": outputs, "values": values, "code": writer.text()}
    return {key: value for key, value in table.items() if value}


def _parameters(spec: NodeSpec) -> str:
    return ", ".join([*spec.supplied, *["/"] * bool(spec.supplied), *spec.inputs])


def _generic(port: PortSpec, spec: NodeSpec) -> str | Table:
    """The reverse of `parse_generic_port`."""
    text = str(port.type).replace("any", port.variable or "any") + "[...]" * bool(port.any_rank and spec.dim)
    return _declared(port, "type" if port.variable == "type" else text, port.default)


def _declared(port: PortSpec, text: str, default: object = None) -> str | Table:
    options = port.options | ({} if default is None else {"default": default})
    if port.attributes:
        options["attributes"] = {key: _declared(each, str(each.type)) for key, each in port.attributes.items()}
    return {"type": text} | options if options else text
