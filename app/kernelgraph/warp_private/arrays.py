"""The C struct by which a recorded launch describes an array to its kernel."""

import copy
from typing import Any, Protocol


class Descriptor(Protocol):
    """Warp's `array_t`. Assigning a field changes what the next launch sees, with no call into Warp."""

    data: int  # the address of the first element
    grad: int  # the address of its gradient, or 0 for none


def bind(launch: Any, position: int, array: Any) -> Descriptor:
    """Pass `array` to a recorded launch through a descriptor of its own, which does not keep the memory alive."""
    descriptor: Descriptor = copy.copy(array.__ctype__())
    launch.set_param_at_index_from_ctype(position, descriptor)
    return descriptor
