"""Numbers for a fit to change."""

import math
from typing import Annotated, Any

from kernelgraph import Port, T
from kernelgraph.model.declare import view
from kernelgraph.model.errors import InputError
from kernelgraph.model.parameter import check_value, start
from kernelgraph.model.specs import PARAMETER
from kernelgraph.model.types import ELEMENTS, Type, element_named
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import listed_sizes, reshaped
from kernelgraph_nodes.array.draws import Seed
from kernelgraph_nodes.array.sources import REALS, Kind


@view(PARAMETER, dtypes=REALS, synonyms=["weights", "bias", "trainable"])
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
        numbers = Value(Type("double", 1), start(sizes, components, init, int(seed)).ravel())
        scalar, threads = element_named(ELEMENTS[kernels.element].dtype), {"i": numbers.shape[0]}
        scaled = kernels.map("Scalar(inputs.scale * inputs.start[i])", threads, (), scalar, scale=scale, start=numbers)
        return reshaped(scaled, kernels.element, sizes)
    check_value(value.layout, sizes + components)
    return reshaped(value.cast(Type(kernels.element, len(sizes))), kernels.element, sizes)
