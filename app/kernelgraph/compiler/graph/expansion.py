"""A library node written out as an ordinary Kernel node, for the types and shapes that it is given."""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kernelgraph.compiler.graph.source_closure import split_source, split_text
from kernelgraph.compiler.graph.template import Template
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.model import formula
from kernelgraph.model.errors import InputError
from kernelgraph.model.generics import Binding
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import FUNCTION, NodeSpec, spec_of
from kernelgraph.model.types import ALIASES, ELEMENTS, STRUCTURES, Type, element_named
from kernelgraph.model.values import plain

_INDICES = ("i", "j", "k", "m")
_WIDEST_CALL = 70
_PASS = "pass_number"


@dataclass(frozen=True)
class Layout:
    """How the inputs broadcast to the result's shape."""

    dim: str | tuple[str | int, ...]
    indices: tuple[tuple[str, str], ...] = ()  # for each array that broadcasts, what stands in its brackets


def broadcast(shapes: Mapping[str, tuple[int, ...]]) -> Layout:
    """As NumPy does: shapes line up at their ends, and an axis of length 1 repeats."""
    rank = max(map(len, shapes.values()), default=0)
    leaders: dict[int, str] = {}  # by axis, counted from the end
    for name, shape in shapes.items():
        for axis in range(-len(shape), 0):
            size = shapes[leader := leaders.setdefault(axis, name)][axis]
            if size == 1 != shape[axis]:
                leaders[axis] = name
            elif shape[axis] not in (1, size):
                raise InputError(
                    f"input '{leader}' has shape {shapes[leader]} and '{name}' has {shape}, which do not broadcast: "
                    "counted from the end, their sizes must be equal or 1"
                )
    indices = {
        name: ", ".join(
            _INDICES[rank + axis] if shape[axis] == shapes[leaders[axis]][axis] else "0"
            for axis in range(-len(shape), 0)
        )
        for name, shape in shapes.items()
        if shape
    }
    sizes = tuple(f"{name}.shape[{len(shapes[name]) + axis}]" for axis, name in sorted(leaders.items()))
    return Layout(leaders[-1] if len(set(leaders.values())) == 1 else sizes or (1,), tuple(indices.items()))


@functools.lru_cache(maxsize=512)
def expand(spec: NodeSpec, binding: Binding, layout: Layout, menus: tuple[tuple[str, str], ...]) -> Template:
    """`menus` gives the value of each text input. Those become constants."""
    types = {name: binding.inputs.get(name, port.type) for name, port in spec.inputs.items() if not port.type.is_text}
    rank = max(binding.rank(spec), 1)
    results = {name: Type(binding.element_of(port), rank) for name, port in spec.outputs.items()}
    node: Table = {
        "type": "kernel",
        "dim": layout.dim if isinstance(layout.dim, str) else list(layout.dim),
        "inputs": {name: _declaration(spec.inputs[name], kind) for name, kind in types.items()},
        "outputs": {name: {"type": str(kind), "shape": "kernel"} for name, kind in results.items()},
        "values": {name: _default(spec.inputs[name], kind) for name, kind in types.items()},
    }
    node["values"] = {name: value for name, value in node["values"].items() if value is not None}
    if spec.passes:
        node["inputs"][_PASS] = "int"
        node |= {"iterations": spec.passes, "iteration_input": _PASS}
    node["code"] = _code(spec, binding, types, dict(layout.indices), menus, rank)
    return Template(node, spec_of(node, {}), Sources(node["code"]))


def _declaration(port: PortSpec, kind: Type) -> str | Table:
    return {"type": str(kind)} | port.options if port.options else str(kind)


def _default(port: PortSpec, kind: Type) -> object:
    try:
        return None if port.default is None else plain(PortSpec(kind).accept(port.default))
    except InputError:
        return None  # it is linked, to something that the default could not be


def _code(
    spec: NodeSpec,
    binding: Binding,
    types: Mapping[str, Type],
    indices: Mapping[str, str],
    menus: tuple[tuple[str, str], ...],
    rank: int,
) -> str:
    if spec.function:
        name, (helpers, body) = spec.function.__name__, split_source(spec.function)
    elif spec.type == FUNCTION:
        helpers, name, body = split_text(spec.body)
    else:
        helpers, name, body = formula.helpers(spec.body), "formula", spec.body
    name += "_" * (name in ("compute", "inputs", "outputs", *_INDICES, *dict(menus)))
    element = binding.scalar if binding.by_component else binding.element
    thread = ", ".join(_INDICES[:rank])
    whole = _whole_types(binding)
    if whole:
        vector = whole[min(binding.vectors)]
        body, _ = formula.for_vectors(body, binding.vectors, ELEMENTS[vector].shape[0], _warp(vector))

    parameters = [f"{parameter}: int" for parameter in spec.supplied]
    parameters += [
        f"{port}: {_warp(whole[port]) if whole else _annotation(spec.inputs[port], kind, binding.by_component)}"
        for port, kind in types.items()
    ]

    def call(component: int | None = None) -> str:
        arguments = [*_INDICES[:rank], f"inputs.{_PASS}"][: len(spec.supplied)]
        for port, kind in types.items():
            text = f"inputs.{port}" + (f"[{indices[port]}]" if port in indices else "")
            taken = PortSpec(Type(whole[port])) if whole else spec.inputs[port]
            arguments.append(_cast(text, taken, kind, element, component))
        if component is None and len(", ".join(arguments)) > _WIDEST_CALL:
            return f"{name}(\n" + "".join(f"        {argument},\n" for argument in arguments) + "    )"
        return f"{name}({', '.join(arguments)})"

    if binding.by_component and not whole:
        components = "".join(f"        {call(k)},\n" for k in range(ELEMENTS[binding.element].shape[0]))
        lines = [f"outputs.{next(iter(spec.outputs))}[{thread}] = {_warp(binding.element)}(\n{components}    )"]
    elif len(spec.outputs) == 1:
        lines = [f"outputs.{next(iter(spec.outputs))}[{thread}] = {call()}"]
    else:
        lines = [f"{', '.join(f'new_{output}' for output in spec.outputs)} = {call()}"]
        lines += [f"outputs.{output}[{thread}] = new_{output}" for output in spec.outputs]

    parts = [
        helpers,
        f"@wp.func\ndef {name}({', '.join(parameters)}):\n{body}",
        "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n"
        + "".join(f"    {line}\n" for line in (f"{thread} = wp.tid()", *lines)),
    ]
    return with_unnamed_types("\n\n".join(filter(None, [preamble(element, dict(menus), "".join(parts)), *parts])))


def _whole_types(binding: Binding) -> dict[str, str]:
    """The element in which a formula gets each input, if it takes vectors whole."""
    dtype, inputs = ELEMENTS[binding.element].dtype, binding.inputs if binding.vectors else {}
    return {name: str(element_named(dtype, kind.element.shape)) for name, kind in inputs.items()}


def preamble(element: str, menus: Mapping[str, str], code: str) -> str:
    """Defines those of T, Scalar and the menus that the code names."""
    constants = {"T": f"wp.{ELEMENTS[element].warp}", "Scalar": f"wp.{ELEMENTS[element].dtype}"}
    constants |= {port: json.dumps(text) for port, text in menus.items()}
    used = set(re.findall(r"\w+", code))
    return "".join(f"{constant} = {value}\n" for constant, value in constants.items() if constant in used)


def with_unnamed_types(code: str) -> str:
    """Generated code may say `wp.vec9`, which Warp does not have. This defines `vec9` in its place."""
    for name in sorted(set(re.findall(r"\bwp\.((?:vec|mat)\d\w*)", code))):
        if name not in ALIASES and Type(name).is_numeric and not ELEMENTS[name].is_named:
            code = f"{name} = {ELEMENTS[name].source()}\n" + re.sub(rf"\bwp\.{name}\b", name, code)
    return code


def _warp(element: str) -> str:
    return element if element in ("bool", "int", "float") else f"wp.{ELEMENTS[element].warp}"


def _annotation(port: PortSpec, kind: Type, by_component: bool) -> str:
    if port.type.name in STRUCTURES:
        return "wp.uint64"
    element = port.variable or _warp(kind.name if port.type.name == "any" else port.type.name)
    if by_component and port.type.name == "any" and port.any_rank and not port.variable:
        element = f"wp.{kind.element.dtype}"
    return f"wp.array{f'{rank}d' * (rank > 1)}[{element}]" if (rank := port.type.rank) else element


def _cast(text: str, port: PortSpec, kind: Type, element: str, component: int | None) -> str:
    """An element of an input, as the function takes it when T is `element`."""
    if not kind.is_numeric or port.type.rank:
        return text
    if port.type.name == "any" and not port.variable:
        return f"{text}[{component}]" if component is not None and port.any_rank and kind.element.shape else text
    want = ELEMENTS[element if port.variable else port.type.name]
    dtype, shape = kind.element.dtype, kind.element.shape
    if component is not None and port.variable == "T" and shape:
        text, shape = f"{text}[{component}]", ()
    if port.variable == "T" and want.shape and not shape:  # one number for every component
        return f"T({text if dtype == want.dtype else f'Scalar({text})'})"
    return text if dtype == want.dtype else f"{port.variable or _warp(port.type.name)}({text})"
