"""One input or output of a node: its declaration, and the values that it takes."""

import keyword
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kernelgraph.model.errors import Error, InputError, prefixed
from kernelgraph.model.handles import HANDLES
from kernelgraph.model.types import ANY, BUNDLE, INT, Type, parse_type
from kernelgraph.model.values import Data, coerce, empty, neutral, to_array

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
    handle: str = ""  # how it is dragged in the viewer
    default: Any = None
    shape: Any = None
    fill: Any = None
    attributes: "dict[str, PortSpec] | None" = None  # those of a bundle that the node uses
    encoding: str = ""  # of a library node's output, where it does not follow the inputs': "linear", "srgb" or "data"
    sequence: Sequence[str] = ()  # on a reader's path: a folder or a pattern lists its files with these suffixes
    start: int = 0  # the frame of the first of those
    setting: str = ""  # the one of the graph's that is its default
    instances: bool = False  # on a library node: it takes a bundle's copies as they are, and not as real points
    variable: str = ""  # on a library node: "T", "Scalar" or "Complex" for a type that follows T; "type" for T's menu
    any_rank: bool = False  # `type` is only that of its elements
    inferred: Type | None = None  # what a generic output comes to with the links that its node has

    @property
    def known(self) -> Type:
        """As much as can be said of the port's values before anything runs."""
        return self.inferred or (ANY if self.any_rank else self.type)

    @property
    def options(self) -> Table:
        """Its limits, its handle and its description, as a graph file declares them."""
        options = {key: getattr(self, key) for key in RANGES if getattr(self, key) is not None}
        others = {"choices": list(self.choices), "optional": self.optional, "handle": self.handle, "doc": self.doc}
        return options | {key: value for key, value in others.items() if value}

    def accept(self, value: Any) -> Data:
        """A value from outside in this port's type, within its limits."""
        if self.any_rank and not isinstance(value, str | dict):
            is_nothing = isinstance(value, list | tuple) and not value  # which NumPy would take for floats
            value = empty(Type(self.type.name, 1)) if is_nothing else to_array(value, ANY)
        data = coerce(value, self.type_of(value))
        self.check(data)
        return data

    def type_of(self, data: Any) -> Type:
        """The type that some data has on this port."""
        if isinstance(data, dict) and self.type == ANY:
            return BUNDLE
        if self.any_rank and self.type.is_numeric and isinstance(data, np.ndarray):
            return Type(self.type.name, min(max(data.ndim - len(self.type.element.shape), 0), 4))
        return self.type

    def check(self, data: Data) -> None:
        if self.choices and (chosen := np.asarray(data).tolist()) not in self.choices:
            raise InputError(f"{chosen!r} is not allowed; choose from {', '.join(map(repr, self.choices))}")
        if not isinstance(data, np.ndarray):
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
        if self.type.is_bundle:
            return {} if self.optional else None
        if self.type.rank or not self.type.is_numeric:
            return empty(self.type) if self.optional else None
        value = neutral(self.type)
        if self.min is None and self.max is None:
            return value
        low, high = -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max
        return np.asarray(np.clip(value.astype(float), low, high), value.dtype)


@dataclass(frozen=True)
class Signature:
    """How a plain Warp kernel takes its node's ports."""

    kernel: str = ""  # the function's name
    code: str = ""  # the node's text, with blank lines in place of the statements that the kernel does not need
    # Each parameter in order, or each member of a struct, with its port: ("x", "outputs.x"), ("a.b", "inputs.a.b").
    arguments: tuple[tuple[str, str], ...] = ()
    folder: Path = Path()  # that its imports come from: its file's or the graph's
    error: Error | None = None  # why the rest could not be read


def check_name(name: str, what: str) -> None:
    if not name.isidentifier() or (what != "node" and keyword.iskeyword(name)):
        raise InputError(
            f"{name!r} cannot be the name of {'a' if what == 'node' else 'an'} {what}: "
            "use letters, digits and _, with no digit first" + ("" if what == "node" else ", and no Python keyword")
        )


def int_inputs(inputs: Mapping[str, PortSpec]) -> list[str]:
    """Those that can count repeats or iterations."""
    return [name for name, port in inputs.items() if port.type == INT]


def repeats(node: Table) -> bool:
    """Whether a Kernel node's `iterations` can be above 1."""
    return node.get("iterations", 1) not in (0, 1)


def carry_of(node: Table) -> dict[str, str]:
    """A Kernel node's `carry`. TOML reads `geo.points = "y"` as a table in a table, unless the key is in quotes."""
    written, pairs = node.get("carry", {}), dict[str, Any]()
    for name, item in written.items() if isinstance(written, dict) else [("", None)]:
        pairs |= {f"{name}.{key}": part for key, part in item.items()} if isinstance(item, dict) else {name: item}
    if not all(isinstance(output, str) for output in pairs.values()):
        raise InputError(f'carry must be a table such as {{ input = "output" }}, not {written!r:.80}')
    return pairs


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
    if "handle" in table and table["handle"] not in tuple(HANDLES):
        raise InputError(f"handle must be one of {', '.join(HANDLES)}, not {table['handle']!r}")
    options = {key: table[key] for key in (*RANGES, "optional", "static", "handle", "shape", "fill") if key in table}
    kind = parse_type(table["type"])
    if kind == BUNDLE and "attributes" in table:
        options["attributes"] = _parse_attributes(table["attributes"])
    return PortSpec(kind, str(table.get("doc", "")), choices=tuple(choices), **options)


def parse_generic_port(table: Table, dtypes: tuple[str, ...], host: bool, broadcasts: bool) -> PortSpec:
    """A port of a node function. Its type may also be `T`, `Scalar` or T's menu, `type`, and have any rank: `[...]`."""
    if table.get("type") == "type":
        return replace(parse_port(table | {"type": "string", "choices": dtypes}), variable="type")
    element, bracket, axes = str(table.get("type")).partition("[")
    variable = element if element in ("T", "Scalar", "Complex") else ""
    rank_is_open = axes == "...]"
    port = parse_port(table | {"type": ("any" if variable else element) + ("" if rank_is_open else bracket + axes)})
    is_number = not (port.type.rank or port.type.is_text or port.type.is_bundle)
    any_rank = is_number and (rank_is_open or broadcasts or (host and bool(variable)))
    declared = {key: table[key] for key in ("instances", "encoding", "sequence", "setting") if key in table}
    return replace(port, variable=variable, any_rank=any_rank, **declared)


def _parse_attributes(declared: object) -> dict[str, PortSpec]:
    if not isinstance(declared, dict):
        raise InputError('attributes must be a table, as in attributes = { points = "vec3[]" }')
    attributes = {}
    for name, attribute in declared.items():
        with prefixed(f"attribute '{name}'"):
            attributes[name] = port = parse_port(attribute)
            if port.type.is_bundle or port.type.is_text:
                raise InputError(f"a bundle holds numbers and arrays, not a {port.type}")
    return attributes
