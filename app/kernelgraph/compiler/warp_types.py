"""Warp's type for each element."""

import functools
from typing import Any

import warp as wp

from kernelgraph.model.types import Element


@functools.cache
def warp_type(element: Element) -> Any:
    if element.is_named:
        return getattr(wp, element.warp)
    scalar, shape = getattr(wp, element.dtype.name), element.shape
    return wp.types.matrix(shape, scalar) if shape[1:] else wp.types.vector(shape[0], scalar)
