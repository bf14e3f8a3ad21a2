"""The state of one backward pass: the gradient of each variable that has one so far."""

import functools
import math
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any, TypeAlias

import numpy as np
import warp as wp

from kernelgraph.compiler.adjoint.survey import NO_GRADIENT
from kernelgraph.compiler.graph.ir import Var
from kernelgraph.model.errors import NodeError
from kernelgraph.model.types import ANY, Type, element_named
from kernelgraph.model.values import Array
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.stream import Stream
from kernelgraph.runtime.value import Value, unique_key

Part: TypeAlias = tuple[np.dtype[Any], str]  # a precision and a device

_NO_BITS = Value(ANY, np.zeros((), np.uint8))


class NotFiniteError(NodeError):
    """The loss is finite, but its gradient is not."""


def no_gradient(reason: str) -> NodeError:
    return NodeError(NO_GRADIENT + reason)


class Gradient:
    """A sum of flat arrays: one for each precision and device in which something has added to it."""

    def __init__(self, stream: Stream) -> None:
        self.parts: dict[Part, Any] = {}
        self._stream = stream

    def part(self, size: int, dtype: np.dtype[Any], device: Device, buffers: Buffers, is_cleared: bool = True) -> Any:
        """For a kernel to add to."""
        if (key := (dtype, device.alias)) not in self.parts:
            if device.is_cuda:
                self.parts[key] = wp.zeros(size, dtype=wp.dtype_from_numpy(dtype), device=device)
            else:
                self.parts[key] = buffers.empty((size,), dtype)
                if is_cleared:
                    self._stream.start(Value(ANY, self.parts[key], "gradient"), _NO_BITS)
        return self.parts[key]

    def add(self, array: Any) -> None:
        """Takes over a flat array."""
        if isinstance(array, np.ndarray):
            key = array.dtype, "cpu"
        else:
            key = np.dtype(wp.dtype_to_numpy(array.dtype)), array.device.alias
        if key in self.parts:
            self._stream.pause()
            self.parts[key] += array
        else:
            self.parts[key] = array

    def total(self, dtype: np.dtype[Any]) -> Array:
        """On the host. It may be the gradient's own memory."""
        self._stream.pause()
        total = None
        for part in self.parts.values():
            part = part if isinstance(part, np.ndarray) else part.numpy()
            total = part if total is None else total + part
        return np.asarray(total, dtype)

    def on(self, dtype: np.dtype[Any], device: Device) -> Any:
        """All of it as one array."""
        if len(self.parts) == 1 and (key := (dtype, device.alias)) in self.parts:
            return self.parts[key]
        return wp.array(self.total(dtype), device=device) if device.is_cuda else self.total(dtype)


class Backward:
    """The context in which adjoints run."""

    def __init__(self, engine: Engine, is_wary: bool = False) -> None:
        """If it `is_wary`, it stops at the first node that gives a gradient which is not finite."""
        self.engine, self.kernels, self.announce, self.is_wary = engine, engine.kernels, engine.announce, is_wary
        self.stream = engine.kernels.launcher.stream
        self.gradients = defaultdict[Var, Gradient](functools.partial(Gradient, self.stream))
        self.tapped: dict[Var, Array] = {}

    def seed(self, var: Var, seed: Value | Array, active: Container[Var]) -> None:
        if var in active:  # it is copied, since adjoints overwrite the gradients of their outputs
            self.gradients[var].add(
                np.array(seed.array if isinstance(seed, Value) else seed, var.dtype, order="C").ravel()
            )

    def move(self, pairs: Iterable[tuple[Var, Var]], wanted: Container[Var]) -> bool:
        """Adds the gradient of each first variable to that of the second, all at once. Says whether there was any."""
        taken = [(self.gradients.pop(source, None), target) for source, target in pairs]
        moved = [(gradient, target) for gradient, target in taken if gradient and target in wanted]
        for gradient, target in moved:
            for part in () if self.gradients.setdefault(target, gradient) is gradient else gradient.parts.values():
                self.gradients[target].add(part)
        return bool(moved)

    def result(self, var: Var) -> Value:
        """The gradient of an input, in its form. That of an array stays on its device."""
        if not (gradient := self.gradients.pop(var, None)):
            return Value(var.type, np.zeros(var.layout, var.dtype), unique_key())
        (dtype, alias), *others = gradient.parts
        if alias == "cpu" or others or dtype != var.dtype or not var.nbytes:
            return Value(var.type, gradient.total(var.dtype).reshape(var.layout), unique_key())
        return Value(Type(str(element_named(dtype)), 1), gradient.parts[dtype, alias]).viewed(var.type, var.layout)


def size(var: Var) -> int:
    return int(math.prod(var.layout))
