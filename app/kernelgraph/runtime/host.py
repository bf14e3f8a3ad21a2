"""Running one node on the host: a Python function from a node pack, or a Python node."""

import contextlib
import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.digests import digest
from kernelgraph.model.errors import Error, InputError, NodeError, describe
from kernelgraph.model.generics import Binding
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.storage.sequences import is_numbered, numbered
from kernelgraph.model.types import ANY, ELEMENTS, PATH, Type
from kernelgraph.model.values import coerce, to_array
from kernelgraph.runtime import script, typed
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.inputs import about
from kernelgraph.runtime.value import Value


def on_frame(inputs: Mapping[str, Value], frame: int) -> dict[str, Value]:
    """With the frame's number in place of each `{frame}` or `{frame:04}` in a path."""
    return {
        name: Value(PATH, numbered(value.host, frame)) if value.type == PATH else value
        for name, value in inputs.items()
    }


def files(inputs: Mapping[str, Value]) -> list[Path]:
    return [Path(str(value.host)) for value in inputs.values() if value.type == PATH and value.host]


def is_sequence(inputs: Mapping[str, Value]) -> bool:
    return any(map(is_numbered, files(inputs)))


def call(step: Step, inputs: Mapping[str, Value], key: str) -> Result:
    began, spec, lent = time.perf_counter(), step.spec, _Lent()
    binding, inputs = typed.bind(step, inputs)
    arguments = {}
    for name, value in inputs.items():
        with about(step, name):
            arguments[name] = lent.argument(value, spec.inputs[name])
    if step.script and "at" in step.script.members:  # `np.add.at` and its like write even to a read-only array
        arguments = deepcopy(arguments)
    for file in files(inputs) if step.script and spec.writes else ():
        with contextlib.suppress(OSError):  # which the code then meets, at a line of its own
            file.parent.mkdir(parents=True, exist_ok=True)
    supplied = _supplied(step, binding, inputs)
    results = script.run(step, arguments) if step.script else _call_function(step, supplied, arguments)
    values = {}
    for name, port in spec.outputs.items():
        try:
            values[name] = lent.result(results.get(name), port, binding, digest(key, name))
        except Error as error:
            raise NodeError(f"output '{name}': {error.message}") from None
    return Result(values, seconds=time.perf_counter() - began)


def arguments_of(step: Step, binding: Binding, inputs: Mapping[str, Value]) -> tuple[list[Any], dict[str, Any]]:
    """The positional and the named arguments of a node's function."""
    named = {name: _Lent().argument(value, step.spec.inputs[name]) for name, value in inputs.items()}
    return _supplied(step, binding, inputs), named


def _supplied(step: Step, binding: Binding, inputs: Mapping[str, Value]) -> list[Any]:
    element = ELEMENTS[binding.element]
    return [
        _ranks(inputs) if name == "ranks" else np.dtype((element.dtype, element.shape)) for name in step.spec.supplied
    ]


def _ranks(values: Mapping[str, Value]) -> dict[str, Any]:
    """Of those that have a type. In NumPy, `vec3[,]` and `float[,,]` look the same."""
    known = {name: value for name, value in values.items() if value.type != ANY}
    return {
        name: _ranks(value.attributes) if value.type.is_bundle else value.type.rank for name, value in known.items()
    }


def _call_function(step: Step, supplied: list[Any], arguments: dict[str, Any]) -> dict[str, Any]:
    spec = step.spec
    assert spec.function
    try:
        returned = spec.function(*supplied, **arguments)
        several = len(spec.outputs) > 1 or hasattr(returned, "_fields")
        return dict(zip(spec.outputs, returned, strict=True)) if several else dict.fromkeys(spec.outputs, returned)
    except Error as error:
        raise type(error)(str(error)) from None
    except Exception as error:
        raise NodeError(describe(error)) from error


class _Lent:
    """The arrays that a function was given. One that it hands back keeps its type, its key and its device copies."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[Any, Value]] = {}

    def argument(self, value: Value, port: PortSpec) -> Any:
        if value.type.is_bundle:
            return {name: self._view(item) for name, item in typed.with_declared_types(value, port).items()}
        data = self._view(value)
        if isinstance(data, str):
            return (Path(data) if data else None) if port.type == PATH else data
        return data if data.ndim or port.any_rank else data.item()

    def result(self, data: Any, port: PortSpec, binding: Binding, key: str) -> Value:
        if data is None:
            raise InputError("it was given no value")
        if isinstance(data, Mapping) and (port.type.is_bundle or port.type == ANY):
            data = {str(name): item for name, item in data.items()}
            kept = {name: self._values[id(item)][1] for name, item in data.items() if id(item) in self._values}
            fresh = coerce({name: item for name, item in data.items() if name not in kept}, port.type)
            assert isinstance(fresh, dict)
            bundle = Value(port.type_of(fresh), data | kept | fresh, key)
            return Value(bundle.type, typed.with_declared_types(bundle, port))
        if port.type == ANY and not port.variable and id(data) in self._values:
            return self._values[id(data)][1]
        port = replace(port, type=Type(binding.element_of(port), port.type.rank))
        kind = port.type_of(to_array(data, ANY)) if port.any_rank else port.type
        value = Value(kind, coerce(data, kind), key)
        return value.loosened(binding.written) if binding.loosens(port) else value

    def _view(self, value: Value) -> Any:
        view = value.read_only()
        self._values[id(view)] = view, value
        return view
