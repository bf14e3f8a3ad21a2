"""Writing ONNX operators as expressions, in the form that the chosen opset has for each."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array

DType: TypeAlias = np.dtype[Any]
BOOL, FLOAT, DOUBLE, INT64 = map(np.dtype, ("bool", "float32", "float64", "int64"))
_TESTS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "IsNaN")
_FLOATS = {"float32": "float", "float64": "double"}


class Writer:
    def __init__(self, opset: int, taken: Collection[str]) -> None:
        self.opset, self.subject = opset, ""  # the node being written, after which its operators are named
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}
        self._taken = set(taken)

    def name(self, wanted: str) -> str:
        while (name := f"{self.subject}/{wanted}_{len(self._taken)}") in self._taken:
            wanted += "_"
        self._taken.add(name)
        return name

    def constant(self, value: Any, dtype: DType | None = None) -> "Tensor":
        self.constants[name := self.name("constant")] = array = np.asarray(value, dtype)
        return Tensor(self, name, array.dtype, array.ndim)

    def initializers(self, used: Collection[str]) -> list[onnx.TensorProto]:
        return [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in used]


def _operator(kind: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda a, b: a.like(b).apply(kind, a) if reflected else a.apply(kind, b)


class Tensor:
    """`rank` counts a vector's components as an axis."""

    __array_ufunc__ = None

    def __init__(self, writer: Writer, name: str, dtype: DType, rank: int) -> None:
        self.writer, self.name, self.dtype, self.rank = writer, name, dtype, rank

    @property
    def constant(self) -> Array | None:
        return self.writer.constants.get(self.name)

    def like(self, value: Any) -> "Tensor":
        return value if isinstance(value, Tensor) else self.writer.constant(value, self.dtype)

    def apply(self, kind: str, *others: Any, **keys: Any) -> "Tensor":
        return self.apply_for(1, kind, *others, **keys)[0]

    def apply_for(
        self, count: int, kind: str, *others: Any, dtype: DType | None = None, rank: int | None = None, **keys: Any
    ) -> "list[Tensor]":
        """By default the results have this tensor's type, and the rank that broadcasting gives."""
        writer, inputs = self.writer, [self, *map(self.like, others)]
        rank = max(tensor.rank for tensor in inputs) if rank is None else rank
        schema = _schema(kind, writer.opset, self.dtype)
        if "axes" in keys and "axes" not in schema.attributes:
            inputs.append(writer.constant(keys.pop("axes"), INT64))
        names = [writer.name(kind) for _ in range(count)]
        writer.nodes.append(helper.make_node(kind, [tensor.name for tensor in inputs], names, names[0], **keys))
        return [Tensor(writer, name, dtype or (BOOL if kind in _TESTS else self.dtype), rank) for name in names]

    def cast(self, dtype: DType) -> "Tensor":
        if dtype == self.dtype:
            return self
        if self.constant is not None and self.constant.size <= 16:
            with np.errstate(all="ignore"):
                return self.writer.constant(self.constant.astype(dtype))
        return self.apply("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))

    def with_axes(self, *axes: int) -> "Tensor":
        return self.apply("Unsqueeze", rank=self.rank + len(axes), axes=list(axes)) if axes else self

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        """One of the two must be a tensor."""
        model = if_true if isinstance(if_true, Tensor) else if_false
        if model.dtype == BOOL:  # which ONNX Runtime lacks
            return self.apply("And", if_true).apply("Or", ~self & if_false)
        return self.apply("Where", model.like(if_true), model.like(if_false), dtype=model.dtype)

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    __lt__, __gt__, equals = _operator("Less"), _operator("Greater"), _operator("Equal")
    __le__, __ge__ = _operator("LessOrEqual"), _operator("GreaterOrEqual")

    def __neg__(self) -> "Tensor":
        return self.apply("Neg")

    def __abs__(self) -> "Tensor":
        return self.apply("Abs")

    def __invert__(self) -> "Tensor":
        return self.apply("Not")


def _schema(kind: str, opset: int, dtype: DType) -> Any:
    """Raises unless the opset has the operator, for this type."""
    wanted = f"tensor({_FLOATS.get(dtype.name, dtype.name)})"
    for version in range(opset, onnx.defs.onnx_opset_version() + 1):
        if onnx.defs.has(kind, version):
            schema = onnx.defs.get_schema(kind, version)
            if wanted in schema.inputs[0].types and version == opset:
                return schema
            if wanted in schema.inputs[0].types:
                raise InputError(f"ONNX has {kind} for {dtype} only from opset {version}; choose that or a later one")
    raise InputError(f"ONNX has no {kind} for {dtype}; cast it to another type first")
