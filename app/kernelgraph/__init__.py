"""Kernelgraph: graphs of NVIDIA Warp kernels. The names in `__all__` are the whole public API."""

import importlib
from typing import TYPE_CHECKING, Any

from kernelgraph.export import diagram
from kernelgraph.frontends.builder import Builder
from kernelgraph.model.declare import Port, Scalar, T, group, node
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, load, loads

if TYPE_CHECKING:
    from kernelgraph.export.frameworks import jax_function, torch_function
    from kernelgraph.export.package.package import load_package
    from kernelgraph.frontends.jit.function import jit
    from kernelgraph.frontends.record.recording import record
    from kernelgraph.runner import Runner

__all__ = [
    "Builder",
    "Error",
    "Graph",
    "Port",
    "Runner",
    "Scalar",
    "T",
    "group",
    "jax_function",
    "jit",
    "load",
    "load_package",
    "loads",
    "node",
    "record",
    "torch_function",
]

# How a notebook shows them. The diagram is drawn from a graph's wiring, so `Graph` itself cannot import it.
Graph._repr_svg_ = diagram.svg  # type: ignore[attr-defined]
Builder._repr_svg_ = lambda builder: diagram.svg(builder.graph)  # type: ignore[attr-defined]

# Warp is slow to import, and the editor and command line leave it to their worker.
_ON_FIRST_USE = {
    "Runner": "runner",
    "jax_function": "export.frameworks",
    "jit": "frontends.jit.function",
    "load_package": "export.package.package",
    "record": "frontends.record.recording",
    "torch_function": "export.frameworks",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'kernelgraph' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kernelgraph.{_ON_FIRST_USE[name]}"), name)
