"""A recorded launch's arguments as the C values that its kernel takes."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np


class Descriptor(Protocol):
    """Warp's `array_t`. It does not keep the memory alive."""

    data: int  # the address of the first element


class PackedLaunch:
    """Its arguments are changed in place, with no call into Warp.

    On the CPU, Warp would pack them into a new struct for every launch, which takes longer than a small kernel does.
    """

    def __init__(self, launch: Any) -> None:
        self._launch = launch  # which keeps the module loaded
        bounds, *given = launch.params
        packed = _packed(given)
        self.packed = packed
        self.offsets = offsets = [getattr(type(packed), name).offset for name, *_ in packed._fields_]
        self._arguments = [type(own).from_buffer(packed, offset) for own, offset in zip(given, offsets, strict=False)]
        self.run: Callable[[], None] = launch.launch
        if launch.device.is_cpu and launch.block_dim == 1:
            structs, entry = (bounds, packed), launch.hooks.forward
            self.run = functools.partial(entry, *map(ctypes.byref, structs))
            self.addresses = ctypes.cast(entry, ctypes.c_void_p).value or 0, ctypes.addressof(bounds)
        else:
            for position, argument in enumerate(self._arguments):
                launch.params[1 + position] = argument
                if launch.params_addr:
                    launch.params_addr[1 + position] = ctypes.addressof(argument)

    def array(self, position: int) -> Descriptor:
        descriptor: Descriptor = self._arguments[position]
        return descriptor

    def single(self, position: int, dtype: Any, shape: tuple[int, ...] = ()) -> np.ndarray[Any, Any]:
        """A view of a number, a vector or a matrix."""
        return np.frombuffer(self._arguments[position], dtype).reshape(shape)


def _packed(values: list[Any]) -> ctypes.Structure:
    packed = _struct(*map(type, values))()
    for k, value in enumerate(values):
        setattr(packed, f"argument{k}", value)
    return packed


@functools.lru_cache(maxsize=256)
def _struct(*types: Any) -> type[ctypes.Structure]:
    return type("Arguments", (ctypes.Structure,), {"_fields_": [(f"argument{k}", t) for k, t in enumerate(types)]})
