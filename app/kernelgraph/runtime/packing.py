"""Values as the contents of a file, for checkpoints and the Cache node."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import Table
from kernelgraph.model.types import PATH, parse_type
from kernelgraph.model.values import Array
from kernelgraph.runtime import provenance
from kernelgraph.runtime.value import Value


class Packer:
    """Values as tables that refer to arrays, and back. An array that several values share is stored once."""

    def __init__(self, graph: Graph, arrays: list[Array]) -> None:
        self.graph, self.arrays = graph, arrays
        self._numbers: dict[int, int] = {}

    def array(self, array: Array) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]

    def packed(self, values: Mapping[str, Value]) -> Table:
        return {name: self._table(value) for name, value in values.items()}

    def _table(self, value: Value) -> Table:
        table: Table = {"type": str(value.type)}
        if value.type.is_bundle:
            return table | {"attributes": self.packed(value.attributes)}
        if value.type == PATH and value.host:
            return table | {"path": provenance.stored_name(self.graph, Path(str(value.host)))}
        if isinstance(value.host, str):
            return table | {"text": value.host}
        table |= {"array": self.array(value.array), "written": value.is_written}
        return table | ({"unrounded": self._table(value.unrounded)} if value.unrounded else {})

    def unpacked(self, tables: Table) -> dict[str, Value]:
        return {name: self._value(table) for name, table in tables.items()}

    def _value(self, table: Table) -> Value:
        kind = parse_type(table["type"])
        if kind.is_bundle:
            return Value(kind, self.unpacked(table["attributes"]))
        if "array" not in table:
            return Value(kind, str(self.graph.folder / table["path"] if "path" in table else table["text"]))
        array = self.arrays[table["array"]]
        if kind.is_numeric:  # a kernel is given its address, and trusts its type
            element = kind.element
            if (array.dtype, array.shape[kind.rank :]) != (element.dtype, element.shape) or array.ndim < kind.rank:
                raise ValueError(f"an array of {array.dtype} with shape {array.shape} is not {kind}")
            array = np.asarray(array, order="C")
        value = Value(kind, array, written=() if table["written"] else None)
        value.unrounded = self._value(table["unrounded"]) if "unrounded" in table else None
        return value
