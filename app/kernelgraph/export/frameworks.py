"""`kg.torch_function` and `kg.jax_function`, which import their framework only when they are called."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from kernelgraph.export.function import Function
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.runtime.options import Options


def torch_function(
    graph: Graph, inputs: Sequence[str], outputs: Sequence[str], frames: int | None = None, **options: Any
) -> Callable[..., Any]:
    """A differentiable PyTorch function of `inputs`, in order, which returns one tensor or a tuple of several.

    The outputs are those of the last frame, and the options are those of `Runner`.
    """
    _require("torch")
    from kernelgraph.export.torch_function import TorchFunction

    return TorchFunction(Function(graph, inputs, outputs, frames, Options(**options)))


def jax_function(
    graph: Graph, inputs: Sequence[str], outputs: Sequence[str], frames: int | None = None, **options: Any
) -> Callable[..., Any]:
    """As `torch_function`, for JAX. It works under `grad`, `jit` and `vmap`."""
    _require("jax")
    from kernelgraph.export.jax_function import JaxFunction

    return JaxFunction(Function(graph, inputs, outputs, frames, Options(**options)))


def _require(extra: str) -> None:
    if not importlib.util.find_spec(extra):
        raise InputError(f"kg.{extra}_function needs the extra '{extra}'; run: pip install 'kernelgraph[{extra}]'")
