"""The gradient of a mesh: one flat array of floats, with that of its points and then that of its velocities."""

# mypy: disable-error-code="empty-body, untyped-decorator"

from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.graph.ir import Adjoint, Build
from kernelgraph.runtime.cuda.kernels import recorded
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.gradients.backward import Backward
from kernelgraph.runtime.operations import Variables

wp.set_module_options({"enable_backward": False})

FLOAT = np.dtype(np.float32)


@wp.func_native("auto mesh = (wp::Mesh*)id; mesh->points.grad = (wp::vec3*)a, mesh->velocities.grad = (wp::vec3*)b;")
def _set_gradients(id: wp.uint64, a: wp.uint64, b: wp.uint64) -> None: ...


@wp.kernel
def _attach(id: wp.uint64, points: wp.uint64, velocities: wp.uint64) -> None:
    _set_gradients(id, points, velocities)


def attach(mesh: int, gradient: Any, device: Device) -> None:
    """Has adjoints add to this array, until it is called again with None."""
    addresses = [0, 0]
    if gradient is not None and gradient.size:
        first = gradient.ctypes.data if device.is_cpu else gradient.ptr
        addresses = [first, first + gradient.size // 2 * FLOAT.itemsize]
    recorded(_attach, 1, [mesh, *addresses], device).launch()


def split(op: Adjoint, values: Variables, backward: Backward) -> None:
    """The adjoint of building a mesh."""
    build = op.forward
    assert isinstance(build, Build)
    halves = np.split(backward.gradients.pop(build.target).total(FLOAT), 2)
    for name, half in zip(("points", "velocities"), halves, strict=True):
        if (part := build.parts.get(name)) and part in op.wanted and part.layout == build.parts["points"].layout:
            backward.gradients[part].add(half)
