"""The numbers of a Parameter node, which the node itself and the ONNX export both need."""

import math

import numpy as np

from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.values import Array


def start(sizes: tuple[int, ...], components: tuple[int, ...], init: str, seed: int) -> Array:
    """In 64 bits, and before it is scaled."""
    layout, stream = sizes + components, np.random.RandomState(seed)
    check_memory(24 * math.prod(layout), f"input 'shape': a result of shape {layout}")
    if init in ("zeros", "ones"):
        return np.full(layout, float(init == "ones"))
    if init == "normal":
        return stream.standard_normal(layout)
    bound = 1 / math.sqrt(math.prod(sizes[1:] or sizes) or 1) if init == "fan_in" else 1
    return stream.uniform(-bound, bound, layout)


def check_value(found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if found != wanted:
        raise InputError(
            f"input 'value' has numbers of shape {found}, but shape and type call for "
            f"{wanted}; clear it to start afresh, or change those back"
        )
