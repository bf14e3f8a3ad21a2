"""Running one host node: a Python function from a node pack."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernelgraph.model.errors import Error, NodeError, describe
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import PATH, Type
from kernelgraph.model.values import coerce
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.value import Value, digest


def files_read(spec: NodeSpec, inputs: Mapping[str, Value]) -> list[Path]:
    return [Path(str(inputs[name].host)) for name, port in spec.inputs.items() if port.type == PATH]


def call(spec: NodeSpec, inputs: Mapping[str, Value], key: str) -> Result:
    assert spec.function
    began = time.perf_counter()
    arguments = {name: _argument(value, spec.inputs[name].type) for name, value in inputs.items()}
    try:
        returned = spec.function(**arguments)
        results = returned._asdict() if hasattr(returned, "_asdict") else dict.fromkeys(spec.outputs, returned)
    except Error as error:
        raise type(error)(str(error)) from None
    except Exception as error:
        raise NodeError(describe(error)) from error
    values = {}
    for name, port in spec.outputs.items():
        try:
            values[name] = Value(port.type, coerce(results.get(name), port.type), digest(key, name))
        except Error as error:
            raise NodeError(f"output '{name}': {error.message}") from None
    return Result(values, seconds=time.perf_counter() - began)


def _argument(value: Value, type: Type) -> Any:
    data = value.read_only()
    if isinstance(data, str):
        return (Path(data) if data else None) if type == PATH else data
    return data if data.ndim else data.item()
