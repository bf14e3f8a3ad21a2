"""The runtime's own small kernels for a GPU. They are in one module, so that they cost one compile."""

# mypy: disable-error-code="empty-body, untyped-decorator"

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.compiling.builds import DEFAULT_BLOCK_DIM
from kernelgraph.runtime.cuda.faults import Faults
from kernelgraph.runtime.devices import Device

wp.set_module_options({"enable_backward": False})

TRIANGLES_PER_THREAD = 32


def recorded(kernel: Any, dim: int, arguments: Sequence[object], device: Device) -> Any:
    """Unlike an immediate launch, it goes on no caller's tape."""
    modules.load(kernel.module, device, DEFAULT_BLOCK_DIM)
    return wp.launch(kernel, dim, arguments, device=device, block_dim=DEFAULT_BLOCK_DIM, record_cmd=True)


@wp.func_native("*(wp::int64*)record = -1;")
def _flag(record: wp.uint64) -> None: ...


@wp.func_native(
    "if (width == 4) ((int*)target)[i] = ((int*)source)[j]; else ((char*)target)[i] = ((char*)source)[j];",
)
def _assign(target: wp.uint64, i: int, source: wp.uint64, j: int, width: int) -> None: ...


@wp.kernel
def repeat(target: wp.uint64, source: wp.uint64, period: int, width: int) -> None:
    """Copies or fills, in units of `width` bytes, which is 1 or 4. The source has `period` of them."""
    i = wp.tid()
    _assign(target, i, source, i % period, width)


@wp.func_native(
    """
    if (width == 2) return wp::isfinite(((wp::float16*)numbers)[i]);
    return width == 4 ? wp::isfinite(((float*)numbers)[i]) : wp::isfinite(((double*)numbers)[i]);
    """
)
def _is_finite(numbers: wp.uint64, i: int, width: int) -> bool: ...


@wp.kernel
def _flag_infinite(numbers: wp.uint64, width: int, record: wp.uint64) -> None:
    if not _is_finite(numbers, wp.tid(), width):
        _flag(record)


def expect_finite(array: Any, faults: Faults) -> None:
    """Have the fault record set if any number of a contiguous array of floats is NaN or infinite."""
    if count := array.size * wp.types.type_size(array.dtype):
        width = wp.types.type_size_in_bytes(array.dtype) // wp.types.type_size(array.dtype)
        recorded(_flag_infinite, count, [array.ptr, width, faults.expect(array.device)], array.device).launch()


def are_finite(arrays: Iterable[Any], faults: Faults) -> bool:
    """Of NumPy arrays, and of Warp arrays on a GPU, which are not downloaded."""
    is_finite = True
    for array in arrays:
        if not isinstance(array, np.ndarray):
            expect_finite(array, faults)
        elif not (math.isfinite(array.item()) if array.size == 1 else np.isfinite(array).all()):  # slow for one number
            is_finite = False
    return faults.is_clear() and is_finite


@wp.kernel
def add_volumes(points: wp.array[wp.vec3], triangles: wp.array[wp.vec4i], volumes: wp.array[wp.float64]) -> None:
    """Six times each shell's volume. The triangles are sorted by their fourth number, which is their shell."""
    first = wp.tid() * TRIANGLES_PER_THREAD
    end = wp.min(first + TRIANGLES_PER_THREAD, len(triangles))
    origin, total = wp.vec3d(points[0]), wp.float64(0.0)
    for k in range(first, end):
        t = triangles[k]
        a, b, c = wp.vec3d(points[t[0]]) - origin, wp.vec3d(points[t[1]]) - origin, wp.vec3d(points[t[2]]) - origin
        total += wp.dot(a, wp.cross(b, c))
        if k == end - 1 or triangles[wp.min(k + 1, end - 1)][3] != t[3]:
            wp.atomic_add(volumes, t[3], total)
            total = wp.float64(0.0)


@wp.kernel
def flag_negative(volumes: wp.array[wp.float64], record: wp.uint64) -> None:
    if volumes[wp.tid()] < wp.float64(0.0):
        _flag(record)
