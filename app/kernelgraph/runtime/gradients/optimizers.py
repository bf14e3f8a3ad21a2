"""SGD and Adam. Each is one kernel over a value's numbers, so that its element type and its rank do not matter."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.model.optimizer import Optimizer
from kernelgraph.model.types import Type, element_named
from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.cuda import kernels
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.value import Value
from kernelgraph.warp_private.arguments import PackedLaunch

wp.set_module_options({"enable_backward": False})

# The rates come in an array, since a recorded launch is several times quicker than one with new arguments.
_LOW, _HIGH, _DECAY, _OWN = range(4)


@wp.func
def _limited(x: Any, rates: wp.array[Any]) -> Any:
    """Unlike `wp.clamp`, it lets a NaN show."""
    return wp.where(x < rates[_LOW], rates[_LOW], wp.where(x > rates[_HIGH], rates[_HIGH], x))


@wp.kernel
def sgd(
    rates: wp.array[Any], old: wp.array[Any], gradient: wp.array[Any], moved: wp.array[Any], velocity: wp.array[Any]
) -> None:
    i = wp.tid()
    lr, momentum, share, nesterov = rates[_OWN], rates[_OWN + 1], rates[_OWN + 2], rates[_OWN + 3]
    slope = gradient[i] + rates[_DECAY] * old[i]
    heading = momentum * velocity[i] + share * slope
    velocity[i] = heading
    if nesterov > rates.dtype(0.0):
        heading = slope + momentum * heading
    moved[i] = _limited(old[i] - lr * heading, rates)


@wp.kernel
def adam(
    rates: wp.array[Any],
    old: wp.array[Any],
    gradient: wp.array[Any],
    moved: wp.array[Any],
    means: wp.array[Any],
    squares: wp.array[Any],
) -> None:
    i = wp.tid()
    lr, eps, unbias = rates[_OWN], rates[_OWN + 1], rates[_OWN + 2]
    slope = gradient[i] + rates[_DECAY] * old[i]
    mean = rates[_OWN + 3] * means[i] + rates[_OWN + 4] * slope
    square = rates[_OWN + 5] * squares[i] + rates[_OWN + 6] * slope * slope
    means[i] = mean
    squares[i] = square
    moved[i] = _limited(old[i] - lr * mean / (wp.sqrt(square) * unbias + eps), rates)


_KERNELS = {
    (name, np.dtype(wp.dtype_to_numpy(dtype))): wp.overload(kernel, [wp.array[dtype]] * arguments)
    for name, kernel, arguments in (("sgd", sgd, 5), ("adam", adam, 6))
    for dtype in (wp.float32, wp.float64)
}


class Descent:
    """One value on its way down. `step` makes `new` from `old` and `gradient`, all of which are changed in place."""

    def __init__(self, optimizer: Optimizer, start: Array, limits: tuple[float, float]) -> None:
        self.optimizer, self.limits, self.shape, self.steps = optimizer, limits, start.shape, 0
        self.dtype = np.dtype(np.float64 if start.dtype.itemsize > 4 or start.dtype.kind != "f" else np.float32)
        self.old, self.new = (self._stored(np.array(start, self.dtype, order="C")) for _ in range(2))
        count = 3 if optimizer.optimizer == "adam" else 2
        self.gradient, *self._moments = (self._stored(np.zeros(self.shape, self.dtype)) for _ in range(count))
        self._rates = np.zeros(_OWN + 7, self.dtype)
        with np.errstate(over="ignore"):
            self._rates[:_OWN] = *limits, optimizer.weight_decay
        self._launch = self._recorded(_KERNELS[optimizer.optimizer, self.dtype])

    def accept(self, gradient: Value) -> None:
        """Go on from `new`, whose gradient this is."""
        self.old[...] = self.new
        self.gradient[...] = gradient.array.reshape(self.shape)

    def step(self) -> None:
        self.steps += 1
        how = self.optimizer
        if how.optimizer == "sgd":
            share = 1 - how.dampening if how.momentum and self.steps > 1 else 1
            self._rates[_OWN : _OWN + 4] = how.lr, how.momentum, share, how.nesterov
        else:
            first, second = how.betas
            lr, unbias = how.lr / (1 - first**self.steps), 1 / math.sqrt(1 - second**self.steps)
            self._rates[_OWN:] = lr, how.eps, unbias, first, 1 - first, second, 1 - second
        self._launch()

    def result(self) -> Array | Value:
        """`new`, for a `Parameter`."""
        return self.new

    def reset(self) -> None:
        """Forget the steps so far, but stay where they led."""
        self.steps = 0
        for moment in self._moments:
            self.write(moment, np.zeros(self.shape))

    def take_over(self, other: "Descent") -> None:
        """Go on with another's momentum, if it suits."""
        if (other.optimizer.optimizer, other.shape) == (self.optimizer.optimizer, self.shape):
            self.steps = other.steps
            for moment, theirs in zip(self._moments, other._moments, strict=True):
                self.write(moment, other.read(theirs))

    def read(self, array: Any) -> Array:
        """A copy of one of its arrays."""
        return array.copy()

    def write(self, array: Any, numbers: Array) -> None:
        array[...] = numbers

    def _stored(self, array: Array) -> Any:
        return array

    def _recorded(self, kernel: Any) -> Callable[[], None]:
        modules.load(kernel.module, wp.get_device("cpu"), 1)
        arrays = [_flat(array) for array in (self._rates, self.old, self.gradient, self.new, *self._moments)]
        self._packed = PackedLaunch(wp.launch(kernel, self.old.size, arrays, device="cpu", record_cmd=True))
        return self._packed.run


class GpuDescent(Descent):
    """Its arrays are flat Warp arrays. A step uploads only its rates."""

    def __init__(self, like: Descent, device: Device, buffers: Buffers) -> None:
        self._device, self._buffers = device, buffers
        super().__init__(like.optimizer, like.new, like.limits)
        self.take_over(like)

    def accept(self, gradient: Value) -> None:
        wp.copy(self.old, self.new)
        wp.copy(self.gradient, gradient.viewed(self._type, self.new.shape).argument(self._device))

    def result(self) -> Value:
        value = self._buffers.allocate(self._type, self.new.shape, self._device)
        wp.copy(value.argument(self._device), self.new)
        return value

    def read(self, array: Any) -> Array:
        return Value(self._type, array).array.reshape(self.shape)

    def write(self, array: Any, numbers: Array) -> None:
        array.assign(np.asarray(numbers, self.dtype).ravel())

    @property
    def _type(self) -> Type:
        return Type(str(element_named(self.dtype)), 1)

    def _stored(self, array: Array) -> Any:
        return wp.array(array.ravel(), device=self._device)

    def _recorded(self, kernel: Any) -> Callable[[], None]:
        staged, rates = _flat(self._rates), self._stored(self._rates)
        arrays = [rates, self.old, self.gradient, self.new, *self._moments]
        launch = kernels.recorded(kernel, self.old.size, arrays, self._device)

        def upload_and_launch() -> None:
            wp.copy(rates, staged)
            launch.launch()

        return upload_and_launch


def _flat(array: Array) -> Any:
    return wp.array(ptr=array.ctypes.data, dtype=wp.dtype_from_numpy(array.dtype), shape=array.size, device="cpu")
