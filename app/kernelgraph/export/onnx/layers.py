"""The ONNX forms of the `learn.` layers and activations. Each takes its node's inputs by name."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelgraph.export.onnx.arrays import fixed, lengths, one_axis, reduced
from kernelgraph.export.onnx.maths import exp, log
from kernelgraph.export.onnx.tensors import INT64, Tensor
from kernelgraph.model.errors import InputError


def _softplus(input: Tensor, beta: Tensor, threshold: Tensor) -> Tensor:
    scaled = beta * input
    rounded = 1 + (small := exp(-abs(scaled)))
    logarithm = log(rounded) + (small - (rounded - 1)) / rounded  # with what the rounding lost
    return (scaled > threshold).where(input, ((scaled > 0).where(scaled, 0) + logarithm) / beta)


def _softmax(kind: str, input: Tensor, dim: Tensor) -> Tensor:
    axis = one_axis(dim, input.rank, "dim")
    if input.writer.opset < 13 and axis < input.rank - 1:  # which would take the later axes in too
        raise InputError(f"ONNX has {kind} along this axis only from opset 13; choose that or a later one")
    return input.apply(kind, axis=axis)


def _given(bias: Tensor) -> list[Tensor]:
    return [] if bias.constant is not None and not bias.constant.size else [bias]


def _linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return sum(_given(bias), input.apply("MatMul", weight.apply("Transpose"), rank=input.rank))


def _pair(tensor: Tensor, port: str) -> list[int]:
    numbers = np.ravel(fixed(tensor, port)).tolist()
    if len(numbers) not in (1, 2):
        raise InputError(f"input '{port}' has {len(numbers)} numbers; give one, or two as [down, across]")
    return [numbers[0], numbers[-1]]


def _windowed(count: int, kind: str, images: Tensor, *others: Tensor, **keys: Any) -> list[Tensor]:
    """Apply a convolution or pooling operator. ONNX needs a batch axis, so one is added if the images lack it."""
    if images.rank not in (3, 4):
        raise InputError("reshape input 'input' to [sample, channel, row, column], or to [channel, row, column]")
    keys["pads"] = _pair(keys.pop("padding"), "padding") * 2
    if (dilations := _pair(keys.pop("dilation"), "dilation")) != [1, 1]:
        keys["dilations"] = dilations
    results = images.with_axes(*range(4 - images.rank)).apply_for(count, kind, *others, **keys)
    for indices in results[1:]:
        indices.dtype = INT64
    return results if images.rank == 4 else [result.apply("Squeeze", rank=3, axes=[0]) for result in results]


def _convolved(kind: str, input: Tensor, weight: Tensor, bias: Tensor, **steps: Tensor) -> Tensor:
    keys: dict[str, Any] = {"group": fixed(steps.pop("groups"), "groups")}
    keys |= {key: _pair(steps.pop(port), port) for port, key in _KEYS.items() if port in steps}
    return _windowed(1, kind, input, weight, *_given(bias), **keys, **steps)[0]


def _pooled(count: int, kind: str, input: Tensor, **steps: Tensor) -> list[Tensor]:
    keys: dict[str, Any] = {key: _pair(steps.pop(port), port) for port, key in _KEYS.items() if port in steps}
    keys["strides"] = [step or taps for step, taps in zip(keys["strides"], keys["kernel_shape"], strict=True)]
    keys |= {port: int(fixed(steps.pop(port), port)) for port in ("ceil_mode", "count_include_pad") if port in steps}
    return _windowed(count, kind, input, **keys, **steps)


def _max_pool(input: Tensor, **steps: Tensor) -> tuple[Tensor, Tensor]:
    result, indices = _pooled(2, "MaxPool", input, **steps)
    pixels = reduced("ReduceProd", lengths(input, [-2, -1]), [0])
    return result, indices.apply("Mod", pixels)  # ONNX counts on from one channel to the next


_KEYS = {"stride": "strides", "output_padding": "output_padding", "kernel_size": "kernel_shape"}
FORMS: dict[str, Callable[..., Any]] = {
    "relu": lambda input: input.apply("Relu"),
    "sigmoid": lambda input: input.apply("Sigmoid"),
    "leaky_relu": lambda input, negative_slope: (input > 0).where(input, negative_slope * input),
    "elu": lambda input, alpha: (input > 0).where(input, alpha * (input / 2).apply("Tanh") * (exp(input) + 1)),
    "softplus": _softplus,
    "softmax": functools.partial(_softmax, "Softmax"),
    "log_softmax": functools.partial(_softmax, "LogSoftmax"),
    "linear": _linear,
    "conv2d": functools.partial(_convolved, "Conv"),
    "conv_transpose2d": functools.partial(_convolved, "ConvTranspose"),
    "max_pool2d": _max_pool,
    "avg_pool2d": lambda input, **steps: _pooled(1, "AveragePool", input, **steps)[0],
}
