"""SGD and Adam. Each is one kernel over a value's numbers, so that its element type and its rank do not matter."""

import math
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.model.optimizer import Optimizer
from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling import modules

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
        self.optimizer, self.steps = optimizer, 0
        dtype = np.dtype(np.float64 if start.dtype.itemsize > 4 or start.dtype.kind != "f" else np.float32)
        self.old, self.new = np.array(start, dtype, order="C"), np.array(start, dtype, order="C")
        self.gradient = np.zeros_like(self.old)
        self._moments = [np.zeros_like(self.old) for _ in range(2 if optimizer.optimizer == "adam" else 1)]
        self._rates = np.zeros(_OWN + 7, dtype)
        with np.errstate(over="ignore"):
            self._rates[:_OWN] = *limits, optimizer.weight_decay
        kernel, cpu = _KERNELS[optimizer.optimizer, dtype], wp.get_device("cpu")
        modules.load(kernel.module, cpu, 1)
        arrays = [
            wp.array(ptr=array.ctypes.data, dtype=wp.dtype_from_numpy(dtype), shape=array.size, device=cpu)
            for array in (self._rates, self.old, self.gradient, self.new, *self._moments)
        ]
        self._launch = wp.launch(kernel, start.size, arrays, device=cpu, record_cmd=True)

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
        self._launch.launch()

    def reset(self) -> None:
        """Forget the steps so far, but stay where they led."""
        self.steps = 0
        for moment in self._moments:
            moment[...] = 0

    def take_over(self, other: "Descent") -> None:
        """Go on with another's momentum, if it suits."""
        if (other.optimizer.optimizer, other.old.shape) == (self.optimizer.optimizer, self.old.shape):
            self.steps = other.steps
            for moment, theirs in zip(self._moments, other._moments, strict=True):
                moment[...] = theirs
