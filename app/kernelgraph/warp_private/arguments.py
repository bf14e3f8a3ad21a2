"""A launch's arguments as the C values that its kernel takes."""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from warp._src.types import launch_bounds_t

ENTRY = "{}_cpu_forward"  # the C function of a kernel. It takes the addresses of its bounds and of its arguments.
_ARRAY = struct.Struct("2Q8i2H0Q")


def array_bytes(address: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> bytes:
    """An `array_t`. Its first field is the address."""
    padding = (0,) * (4 - len(shape))
    return _ARRAY.pack(address, 0, *shape, *padding, *strides, *padding, len(shape), 0)


@functools.cache
def one_thread(rank: int) -> ctypes.Structure:
    """The bounds for a kernel that takes so many indices."""
    bounds: ctypes.Structure = launch_bounds_t((1,) * rank)
    return bounds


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
        offsets = [getattr(type(packed), name).offset for name, *_ in packed._fields_]
        self._arguments = [type(own).from_buffer(packed, offset) for own, offset in zip(given, offsets, strict=False)]
        self.run: Callable[[], None] = launch.launch
        if launch.device.is_cpu and launch.block_dim == 1:
            self.run = functools.partial(launch.hooks.forward, ctypes.byref(bounds), ctypes.byref(packed))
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
