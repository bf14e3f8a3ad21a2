"""Node packs: `kg.node` declares a node type, and an entry point makes it known."""

import functools
import inspect
import logging
import re
import typing
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.specs import Library, NodeSpec, PortSpec, parse_port

Function = TypeVar("Function", bound=Callable[..., Any])

_TYPES = {bool: "bool", int: "int", float: "float", str: "string", Path: "path", np.ndarray: "any"}


@dataclass(frozen=True)
class Port:
    """Describes a parameter or a result of a node function, inside `Annotated`."""

    doc: str = ""
    _: KW_ONLY
    type: str | None = None  # as in a graph file, where the Python type does not say enough
    name: str | None = None  # of a single result
    min: float | None = None
    max: float | None = None
    soft_min: float | None = None
    soft_max: float | None = None
    choices: Sequence[int | str] | None = None
    optional: bool = False


def node(id: str, *, host: Literal[True], title: str | None = None) -> Callable[[Function], Function]:
    """Declare a node type from a typed function that runs on the host, on NumPy arrays.

    Its parameters are the inputs. It returns one output, or a `NamedTuple` of several.
    """

    def declare(function: Function) -> Function:
        if not re.fullmatch(r"\w+(\.\w+)+", id):
            raise InputError(f"{id!r} cannot be a node id; write it as 'family.name'")
        if not host:
            raise InputError(f"{id}: only host nodes can be declared; pass host=True")
        hints = typing.get_type_hints(function, include_extras=True)
        inputs = {}
        for name, parameter in inspect.signature(function).parameters.items():
            default = None if parameter.default is parameter.empty else parameter.default
            inputs[name] = replace(_port(f"{id}, input '{name}'", hints.get(name)), default=default)
        result: Any = hints.get("return")
        if hasattr(result, "_fields"):
            results = typing.get_type_hints(result, include_extras=True)
        else:
            results = {_options(result).name or "result": result}
        outputs = {name: _port(f"{id}, output '{name}'", hint) for name, hint in results.items()}
        label = title or id.rpartition(".")[2].replace("_", " ").title()
        vars(function)["_node_spec"] = NodeSpec(id, label, inspect.getdoc(function) or "", inputs, outputs, function)
        return function

    return declare


def _options(hint: Any) -> Port:
    return next((extra for extra in getattr(hint, "__metadata__", ()) if isinstance(extra, Port)), Port())


def _port(label: str, hint: Any) -> PortSpec:
    base = hint.__origin__ if typing.get_origin(hint) is Annotated else hint
    table = {key: value for key, value in asdict(_options(hint)).items() if value is not None}
    table.setdefault("type", _TYPES.get(typing.get_origin(base) or base))
    if not table["type"]:
        raise InputError(f"{label}: annotate it as bool, int, float, str, Path or np.ndarray, or give Port(type=...)")
    try:
        return parse_port(table)
    except InputError as error:
        raise InputError(f"{label}: {error.message}") from None


@functools.cache
def installed() -> Library:
    """The node types of every installed pack. One that fails to load is reported and left out."""
    library: dict[str, NodeSpec] = {}
    for entry in entry_points(group="kernelgraph.nodes"):
        try:
            members = list(vars(entry.load()).values())
        except Exception as error:
            logging.getLogger("kernelgraph").warning("node pack '%s' did not load: %s", entry.value, describe(error))
            continue
        specs = [vars(member).get("_node_spec") for member in members if inspect.isfunction(member)]
        library |= {spec.type: spec for spec in specs if spec}
    return library
