"""Numbers for a fit to change."""

import math
from typing import Annotated, Any

import numpy as np

from kernelgraph import Port, T
from kernelgraph.model.declare import view
from kernelgraph.model.errors import InputError
from kernelgraph.model.parameter import check_value, start
from kernelgraph.model.specs import PARAMETER
from kernelgraph.model.types import ANY, ELEMENTS, Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import Element, Gradients, listed_sizes, reshaped
from kernelgraph_nodes.array.sources import REALS, Kind, Seed


def _start_back(
    gradient: Array, result: Array, element: Element, /, shape: Array, init: str, seed: int, **_: Any
) -> Gradients:
    """A `value` is handed on, and so keeps its gradient."""
    return {"scale": np.vdot(gradient, start(listed_sizes(shape), element.shape, init, seed))}


@view(PARAMETER, dtypes=REALS, synonyms=["weights", "bias", "trainable"], backward=_start_back)
def parameter(
    kernels: Composer,
    /,
    shape: Annotated[Any, Port("A length, or up to four sizes. [] is a single value.", type="int[...]", min=0)] = (
        8,
        8,
    ),
    init: Annotated[
        str,
        Port(
            "How it starts. Uniform is within ±1, and fan_in within ±1 / √n, as PyTorch starts a layer's weights: "
            "n is the product of the sizes after the first, or the length.",
            choices=["fan_in", "uniform", "normal", "zeros", "ones"],
        ),
    ] = "fan_in",
    scale: Annotated[Any, Port("Multiplies the starting values.", type="double", soft_min=0, soft_max=4)] = 1.0,
    seed: Seed = 0,
    *,
    type: Kind,
    value: Annotated[Any, Port("What a fit has found. Clear it to start afresh.", optional=True)],
) -> T:
    """An array that a fit trains, such as a layer's weights. It gives `value` or, while that is empty, its start.

    Give each Parameter a seed of its own.
    """
    sizes, components = listed_sizes(shape.array), ELEMENTS[kernels.element].shape
    if value.type.is_bundle or isinstance(value.form, str):
        raise InputError("input 'value' takes numbers; clear it")
    if not math.prod(value.layout):
        value = Value(ANY, np.asarray(scale.array * start(sizes, components, init, int(seed))))
    check_value(value.layout, sizes + components)
    return reshaped(value.cast(Type(kernels.element, len(sizes))), kernels.element, sizes)
