"""Graphs of array nodes as ONNX models. Nothing of a graph is executed."""

import importlib.util
from collections.abc import Mapping
from typing import TYPE_CHECKING

from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.values import Array

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 18


def model(
    graph: Graph, opset: int, name: str, constants: Mapping[str, Array] = {}, defaults: Mapping[str, Array] = {}
) -> "ModelProto":
    """Export a graph.

    `constants` fix the values of input nodes, and `defaults` give values that a caller can override.
    """
    if not importlib.util.find_spec("onnx"):
        raise InputError("writing ONNX needs the extra 'onnx'; run: pip install 'kernelgraph[onnx]'")
    from kernelgraph.export.onnx.export import Export

    return Export(graph, opset, constants, defaults).model(name)
