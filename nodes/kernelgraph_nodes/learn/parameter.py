"""Numbers for a fit to change."""

import math
from typing import Annotated, Any

import numpy as np

from kernelgraph import Port, T, node
from kernelgraph.model.errors import InputError
from kernelgraph.model.specs import PARAMETER
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Element, Gradients, check_room, listed_sizes
from kernelgraph_nodes.array.sources import REALS, Kind, Seed


def _start(element: Element, sizes: tuple[int, ...], init: str, seed: int) -> Array:
    check_room(sizes + element.shape, 24, "shape")
    layout, stream = sizes + element.shape, np.random.RandomState(seed)
    if init in ("zeros", "ones"):
        return np.full(layout, float(init == "ones"))
    if init == "normal":
        return stream.standard_normal(layout)
    bound = 1 / math.sqrt(math.prod(sizes[1:] or sizes) or 1) if init == "fan_in" else 1
    return stream.uniform(-bound, bound, layout)


def _parameter_back(
    gradient: Array, result: Array, element: Element, /, shape: Array, init: str, seed: int, value: Array, **_: Any
) -> Gradients:
    if np.size(value):
        return {"value": gradient, "scale": 0.0}
    return {"scale": np.vdot(gradient, _start(element, listed_sizes(shape), init, seed))}


@node(PARAMETER, host=True, dtypes=REALS, synonyms=["weights", "bias", "trainable"], backward=_parameter_back)
def parameter(
    element: Element,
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
    scale: Annotated[float, Port("Multiplies the starting values.", type="double", soft_min=0, soft_max=4)] = 1.0,
    seed: Seed = 0,
    *,
    type: Kind,
    value: Annotated[np.ndarray, Port("What a fit has found. Clear it to start afresh.", optional=True)],
) -> T:
    """An array that a fit trains, such as a layer's weights. It gives `value` or, while that is empty, its start.

    Give each Parameter a seed of its own.
    """
    sizes = listed_sizes(shape)
    if isinstance(value, dict | str):
        raise InputError("input 'value' takes numbers; clear it")
    if not np.size(value):
        return scale * _start(element, sizes, init, seed)
    if np.shape(value) != sizes + element.shape:
        raise InputError(
            f"input 'value' has numbers of shape {np.shape(value)}, but shape and type call for "
            f"{sizes + element.shape}; clear it to start afresh, or change those back"
        )
    return value
