"""What a node takes and gives."""

import keyword
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.types import ANY, FLOAT, INT, Type, parse_type
from kernelgraph.model.values import Data, coerce, empty, neutral

Table: TypeAlias = dict[str, Any]
RANGES = ("min", "max", "soft_min", "soft_max")


@dataclass(frozen=True)
class PortSpec:
    type: Type
    doc: str = ""
    min: float | None = None
    max: float | None = None
    soft_min: float | None = None
    soft_max: float | None = None
    choices: tuple[int | str, ...] = ()
    optional: bool = False
    static: bool = False
    default: Any = None
    shape: Any = None
    fill: Any = None

    def accept(self, value: Any) -> Data:
        """A value from outside in this port's type, within its limits."""
        data = coerce(value, self.type)
        self.check(data)
        return data

    def check(self, data: Data) -> None:
        if self.choices and (chosen := np.asarray(data).tolist()) not in self.choices:
            raise InputError(f"{chosen!r} is not allowed; choose from {', '.join(map(repr, self.choices))}")
        if isinstance(data, str):
            return
        # NumPy compares in the data's own precision, so a float32 0.1 is within `max = 0.1`.
        with np.errstate(over="ignore"):
            if self.min is not None and not (within := data >= self.min).all():
                raise InputError(f"{data[~within][0]!s} is below the minimum, {self.min}")
            if self.max is not None and not (within := data <= self.max).all():
                raise InputError(f"{data[~within][0]!s} is above the maximum, {self.max}")

    def fallback(self) -> Data | None:
        """What the input holds with neither link nor value, or None if it needs one."""
        if self.default is not None:
            return self.accept(self.default)
        if self.choices:
            return self.accept(self.choices[0])
        if self.type.is_text:
            return "" if self.optional or self.type.name == "string" else None
        if self.type.rank or not self.type.is_numeric:
            return empty(self.type) if self.optional else None
        value = neutral(self.type)
        if self.min is None and self.max is None:
            return value
        low, high = -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max
        return np.asarray(np.clip(value.astype(float), low, high), value.dtype)


@dataclass(frozen=True)
class NodeSpec:
    type: str
    title: str
    doc: str = ""
    inputs: dict[str, PortSpec] = field(default_factory=dict)
    outputs: dict[str, PortSpec] = field(default_factory=dict)
    function: Callable[..., Any] | None = None  # what a host node calls
    problem: str | None = None  # why the node cannot run. It is still shown, edited and saved.


Library: TypeAlias = Mapping[str, NodeSpec]

CORE = {
    spec.type: spec
    for spec in (
        NodeSpec("kernel", "Kernel", "Your own Warp kernel, with the attributes that you give it."),
        NodeSpec("input", "Input", "A parameter of the graph, which a script or --set can change."),
        NodeSpec("output", "Output", "A result of the graph.", {"value": PortSpec(ANY)}),
        NodeSpec(
            "time",
            "Time",
            "The frame number and the time in seconds.",
            outputs={
                "time": PortSpec(FLOAT, "frame / fps, in seconds."),
                "frame": PortSpec(INT, "Counted from 0."),
                "dt": PortSpec(FLOAT, "1 / fps, in seconds."),
            },
        ),
        NodeSpec(
            "feedback",
            "Feedback",
            "Carries a value from one frame to the next: the state of a simulation.",
            {"initial": PortSpec(ANY, "The value on frame 0."), "next": PortSpec(ANY, "The value on the next frame.")},
            {"value": PortSpec(ANY)},
        ),
    )
}
ANNOTATIONS = ("note", "backdrop")


def check_name(name: str, what: str) -> None:
    if not name.isidentifier() or (what != "node" and keyword.iskeyword(name)):
        raise InputError(
            f"{name!r} cannot be the name of {'a' if what == 'node' else 'an'} {what}: "
            "use letters, digits and _, with no digit first" + ("" if what == "node" else ", and no Python keyword")
        )


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= 1e308


def port_table(declared: object) -> Table:
    """A port's declaration in its long form, `{ type = ..., ... }`."""
    return dict(declared) if isinstance(declared, dict) else {"type": declared}


def parse_port(declared: object) -> PortSpec:
    table = port_table(declared)
    if "type" not in table:
        raise InputError('it has no type; add one, such as type = "float[]"')
    for key in RANGES:
        if key in table and not is_number(table[key]) and table[key] not in (math.inf, -math.inf):
            raise InputError(f"{key} must be a number, not {table[key]!r}")
    for key in ("optional", "static"):
        if not isinstance(table.get(key, False), bool):
            raise InputError(f"{key} must be true or false, not {table[key]!r}")
    if table.get("min", -math.inf) > table.get("max", math.inf):
        raise InputError(f"min ({table['min']}) is above max ({table['max']})")
    choices = table.get("choices", ())
    if not isinstance(choices, list | tuple) or not all(isinstance(choice, int | str) for choice in choices):
        raise InputError("choices must be a list of integers or of strings")
    options = {key: table[key] for key in (*RANGES, "optional", "static", "shape", "fill") if key in table}
    return PortSpec(parse_type(table["type"]), str(table.get("doc", "")), choices=tuple(choices), **options)


def spec_of(node: Table, library: Library) -> NodeSpec:
    """The ports of one node. A fault in their declarations is the spec's `problem`, never an exception."""
    kind = node["type"]
    problems = []

    def port(label: str, declared: object) -> PortSpec:
        try:
            return parse_port(declared)
        except InputError as error:
            problems.append(f"{label}: {error.message}")
            return PortSpec(ANY)

    if kind == "kernel":
        inputs, outputs = (
            {name: port(f"{side} '{name}'", declared) for name, declared in node.get(f"{side}s", {}).items()}
            for side in ("input", "output")
        )
    elif kind == "input":
        value = port("data", node | {"type": node.get("data", "any")})
        inputs, outputs = {"value": value}, {"value": PortSpec(value.type, value.doc)}
    elif kind in ANNOTATIONS:
        return NodeSpec(kind, kind.title())
    elif spec := CORE.get(kind) or library.get(kind):
        return spec
    elif kind in ("group", "loop"):
        return NodeSpec(kind, kind.title(), problem=f"this release cannot run '{kind}' nodes")
    else:
        hint = suggest(kind, [*CORE, *library])
        return NodeSpec(kind, kind, problem=f"unknown node type '{kind}' (is its node pack installed?){hint}")
    return NodeSpec(kind, CORE[kind].title, CORE[kind].doc, inputs, outputs, problem=next(iter(problems), None))
