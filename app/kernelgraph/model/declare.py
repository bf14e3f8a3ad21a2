"""`kg.node` and `kg.group`: a node type from a typed function, or from a graph file."""

import inspect
import os
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

from kernelgraph.model.array_likes import as_array
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.graph import load
from kernelgraph.model.ports import PortSpec, parse_generic_port
from kernelgraph.model.specs import NodeSpec, with_group_ports
from kernelgraph.model.types import ALIASES, BUNDLES, ELEMENTS, Type, parse_type
from kernelgraph.model.values import plain

Function = TypeVar("Function", bound=Callable[..., Any])

# To a type checker these are Any, since what they stand for is known only from a node's links.
_variable: Any = typing.NewType
T: Any = _variable("T", object)
Scalar: Any = _variable("Scalar", object)

_TYPES = {
    "str": "string",
    "Path": "path",
    "ndarray": "any",
    "Any": "any",
    "dict": "bundle",
    "T": "T",
    "Scalar": "Scalar",
}
_TYPES |= {name: name for name in (*ELEMENTS, *ALIASES)} | {name.title(): name for name in BUNDLES}
_TYPES["HashGrid"] = "hashgrid"


@dataclass(frozen=True)
class Port:
    """Describes a parameter or a result of a node function, inside `Annotated`."""

    doc: str = ""
    _: KW_ONLY
    type: str | None = None  # as in a graph file, where the Python type does not say enough
    name: str | None = None  # of a result
    min: float | None = None
    max: float | None = None
    soft_min: float | None = None
    soft_max: float | None = None
    choices: Sequence[int | str] | None = None
    optional: bool = False
    handle: str | None = None  # how it is dragged in the viewer
    attributes: Mapping[str, Any] | None = None  # that a bundle must have
    sequence: Sequence[str] = ()  # on a path: a folder or `*.png` stands for its files of these suffixes, one a frame
    setting: str | None = None  # "start" or "fps": the graph's own is the default
    encoding: str | None = None  # of a result that does not follow its inputs': "linear", "srgb" or "data"
    instances: bool = False  # it takes a bundle's copies as they are; otherwise they become real points first


def node(
    id: str,
    *,
    host: bool = False,
    title: str | None = None,
    synonyms: Sequence[str] = (),
    dtypes: Sequence[str] | None = None,
    dim: str | list[int | str] | None = None,
    passes: int | str | None = None,
    writes: bool = False,
    backward: Callable[..., Mapping[str, Any]] | Literal[False] | None = None,
) -> Callable[[Function], Function]:
    """Declare a node type from a typed function. Its parameters are the inputs, and it returns the outputs.

    The function is Warp code for one element of the result or, with `host`, Python code for whole NumPy arrays.
    `backward(gradient, result, ...)` gives the inputs' gradients by name, and `False` says that there are none.
    """

    def declare(function: Function) -> Function:
        _check_id(id)
        if (host and (dim or passes)) or (writes and not host) or (passes and not dim):
            raise InputError(f"{id}: dim is for kernels, passes needs dim, and writes needs host=True")
        if backward and not callable(backward):
            raise InputError(f"{id}: backward must be a function, or False for a node that has no gradient")
        elements = tuple(parse_type(name).name for name in dtypes or (ELEMENTS if host else ["float"]))
        hints = typing.get_type_hints(function, include_extras=True)

        def port(label: str, hint: Any) -> PortSpec:
            with prefixed(f"{id}, {label}"):
                return _port(hint, elements, host, broadcasts=not (host or dim))

        parameters = inspect.signature(function).parameters.values()
        inputs = {
            p.name: replace(port(f"input '{p.name}'", hints.get(p.name)), default=_default(p))
            for p in parameters
            if p.kind != p.POSITIONAL_ONLY
        }
        results = {} if writes else _results(hints.get("return"))
        vars(function)["_node_spec"] = NodeSpec(
            id,
            title or id.rpartition(".")[2].replace("_", " ").title(),
            inspect.getdoc(function) or "",
            inputs,
            {name: port(f"output '{name}'", hint) for name, hint in results.items()},
            runs_as="host" if host else "kernel",
            function=function,
            dtypes=elements,
            supplied=tuple(p.name for p in parameters if p.kind == p.POSITIONAL_ONLY),
            dim=dim,
            passes=passes,
            writes=writes,
            backward=not host if backward is None else backward,
            synonyms=_words(synonyms),
        )
        return function

    return declare


def composite(id: str, **options: Any) -> Callable[[Function], Function]:
    """For the built-in library: a node whose function launches kernels that it writes to suit its inputs.

    Its ports are those of a host node. It takes a `runtime.composites.Composer`, and takes and gives Values.
    """
    return _taking_values("composite", id, options)


def matrix_free(argument: str, result: str) -> Callable[[Function], Function]:
    """For a composite whose `control.apply` evaluates the nodes that lie between two of its inputs."""

    def declare(function: Function) -> Function:
        vars(function)["_operator_ports"] = argument, result
        return function

    return declare


def operator_ports(spec: NodeSpec) -> tuple[str, str] | None:
    return getattr(spec.function, "_operator_ports", None)


def view(id: str, **options: Any) -> Callable[[Function], Function]:
    """For the built-in library: a composite that only regroups its inputs' arrays, which stay where they are."""
    return _taking_values("view", id, options)


def _taking_values(runs_as: str, id: str, options: Mapping[str, Any]) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        spec = vars(node(id, host=True, **options)(function))["_node_spec"]
        vars(function)["_node_spec"] = replace(spec, runs_as=runs_as, backward=options.get("backward", True))
        return function

    return declare


def group(id: str, file: str | os.PathLike[str], *, synonyms: Sequence[str] = ()) -> object:
    """Declare a node type that is a graph file, run as a group. Keep the result in a variable of the pack."""
    _check_id(id)
    graph = load(file)
    title, doc = graph.setting("title") or id, graph.setting("description")
    spec = NodeSpec(id, title, doc, runs_as="group", backward=True, file=graph.path, synonyms=_words(synonyms))
    return with_group_ports(spec, graph.nodes)


def _words(synonyms: Sequence[str]) -> tuple[str, ...]:
    return (synonyms,) if isinstance(synonyms, str) else tuple(map(str, synonyms))


def _check_id(id: str) -> None:
    if not re.fullmatch(r"\w+(\.\w+)+", id):
        raise InputError(f"{id!r} cannot be a node id; write it as 'family.name'")


def _default(parameter: inspect.Parameter) -> Any:
    """As a graph file would hold it, since the editor gets the spec without importing Warp."""
    value = parameter.default
    if value is parameter.empty or value is None:
        return None
    return os.fspath(value) if isinstance(value, str | os.PathLike) else plain(as_array(value))


def _options(hint: Any) -> Port:
    return next((extra for extra in reversed(getattr(hint, "__metadata__", ())) if isinstance(extra, Port)), Port())


def _results(hint: Any) -> dict[str, Any]:
    if hasattr(hint, "_fields"):
        return typing.get_type_hints(hint, include_extras=True)
    if typing.get_origin(hint) is tuple:
        return {_options(part).name or f"result{k}": part for k, part in enumerate(typing.get_args(hint), 1)}
    return {_options(hint).name or "result": hint}


def _type_text(hint: Any) -> str | None:
    """As a graph file would write a Python or a Warp type."""
    if not isinstance(hint, type) and isinstance(rank := getattr(hint, "ndim", None), int):
        return str(Type(_type_text(hint.dtype) or "any", rank))
    return _TYPES.get(getattr(typing.get_origin(hint) or hint, "__name__", ""))


def _port(hint: Any, dtypes: tuple[str, ...], host: bool, broadcasts: bool) -> PortSpec:
    base = hint.__origin__ if typing.get_origin(hint) is Annotated else hint
    table = {key: value for key, value in asdict(_options(hint)).items() if value is not None}
    text = "type" if base == type[T] else table.get("type") or _type_text(base)
    if not text:
        raise InputError(
            "annotate it as bool, int, float, str, Path, np.ndarray, T or a Warp type, or give Port(type=...)"
        )
    return parse_generic_port(table | {"type": text}, dtypes, host, broadcasts)
