"""Linear, convolution and pooling layers. Images are [sample, channel, row, column], with or without the first."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, T
from kernelgraph.model.cpu_backward import CpuBackward
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import Element, Gradients
from kernelgraph_nodes.array.composing import at, threads_of
from kernelgraph_nodes.math.operands import FLOATS

Pair: TypeAlias = tuple[int, int]  # down the rows, and along them


def _pair(doc: str, low: int) -> Port:
    return Port(f"{doc} One number, or [down, across].", type="int[...]", min=low, max=2**15)


Images: TypeAlias = Annotated[T, Port("As [sample, channel, row, column], or as [channel, row, column].")]
Bias: TypeAlias = Annotated[wp.array[T], Port("A number to add to each output channel.", optional=True)]
Stride: TypeAlias = Annotated[Any, _pair("The step from one window to the next.", 1)]
Padding: TypeAlias = Annotated[Any, _pair("How far windows reach beyond each edge.", 0)]
Dilation: TypeAlias = Annotated[Any, _pair("The step between a window's taps.", 1)]
Groups: TypeAlias = Annotated[int, Port("Splits the channels into this many sets that do not mix.", min=1, soft_max=8)]
KernelSize: TypeAlias = Annotated[Any, _pair("How many taps a window has.", 1)]
PoolStride: TypeAlias = Annotated[Any, _pair("The step from one window to the next, or 0 for kernel_size.", 0)]
CeilMode: TypeAlias = Annotated[bool, Port("Keep a last window that the edge cuts short.")]


def _start(bias: Value, channel: str, count: int) -> str:
    if bias.shape[0] not in (0, count):
        raise InputError(f"input 'bias' has {bias.shape[0]} values, but 'weight' gives {count} outputs; give one each")
    return f"T(inputs.bias[{channel}])" if bias.shape[0] else "T(0.0)"


@CpuBackward
def _linear_back(gradient: Array, _: Array, element: Element, /, input: Array, weight: Array, bias: Array) -> Gradients:
    """NumPy's matrix products are many times quicker than the kernel run backwards."""
    samples = list(range(input.ndim - 1))
    return {
        "input": gradient @ weight,
        "weight": np.tensordot(gradient, input, (samples, samples)),
        "bias": gradient.sum(tuple(samples), np.float64)[: len(bias)],
    }


@composite("learn.linear", dtypes=FLOATS, synonyms=["dense", "fully connected", "layer"], backward=_linear_back)
def linear(
    kernels: Composer,
    /,
    input: Annotated[T, Port("An array of any rank, with the features on its last axis.")],
    weight: Annotated[wp.array2d[T], Port("As [output feature, input feature].")],
    bias: Annotated[wp.array[T], Port("A number to add to each output feature.", optional=True)],
) -> T:
    """A fully connected layer: input @ weightᵀ + bias."""
    count, features = weight.shape
    if input.shape[-1:] != (features,):
        raise InputError(
            f"input 'input' has shape {input.shape}, but 'weight', of shape {weight.shape}, takes {features} features; "
            "make the last size of each the same"
        )
    samples = threads_of(input.shape[:-1])
    body = f"""
        total = {_start(bias, "o", count)}
        for c in range(inputs.weight.shape[1]):
            total += {at("input", [*samples, "c"])} * inputs.weight[o, c]
        total
    """
    return kernels.map(body, samples | {"o": count}, input=input, weight=weight, bias=bias)


class _Windows:
    """Where the windows of a convolution or a pooling lie. Code has the result's indices in n, o, y and x."""

    def __init__(self, images: Value, **steps: Value | Pair) -> None:
        if len(images.shape) not in (3, 4):
            raise InputError(
                f"input 'input' has shape {images.shape}; reshape it to [sample, channel, row, column], "
                "or to [channel, row, column]"
            )
        *samples, self.channels, rows, columns = images.shape
        self.samples, self.size = dict(zip("n", samples, strict=False)), (rows, columns)
        self.pairs = {name: _read_pair(name, step) for name, step in steps.items()} | {"size": self.size}

    @property
    def taps(self) -> str:
        """Loops over those of a window's taps that fall on the image. Their body goes three levels in."""
        rows, columns = (f"inputs.input.shape[{len(self.samples) + axis}]" for axis in (1, 2))
        return f"""for u in range(inputs.taps_y):
            row = y * inputs.stride_y - inputs.padding_y + u * inputs.dilation_y
            for v in range(inputs.taps_x):
                column = x * inputs.stride_x - inputs.padding_x + v * inputs.dilation_x
                if row >= 0 and row < {rows} and column >= 0 and column < {columns}:"""

    def numbers(self, **more: Pair) -> dict[str, int]:
        """For a kernel, as stride_y, stride_x and so on."""
        return {f"{name}_{axis}": pair[k] for name, pair in (self.pairs | more).items() for k, axis in enumerate("yx")}

    def along(self, *names: str) -> list[tuple[int, ...]]:
        """Those numbers for the rows, and then for the columns."""
        return list(zip(*(self.pairs[name] for name in names), strict=True))

    def threads(self, channels: int, sizes: list[int]) -> dict[str, int]:
        if min(sizes) < 1 or min(*self.size, *self.pairs["taps"]) < 1:
            raise InputError(
                f"images of size {self.size} with a window of {self.pairs['taps']} taps and padding "
                f"{self.pairs['padding']} leave no result; change the window or the padding"
            )
        return self.samples | {"o": channels, "y": sizes[0], "x": sizes[1]}

    def fitting(self, channels: int, ceil_mode: bool = False) -> dict[str, int]:
        """A thread for each window."""
        counts = []
        for size, taps, stride, padding, dilation in self.along("size", "taps", "stride", "padding", "dilation"):
            count = (size + 2 * padding - dilation * (taps - 1) - 1 + (stride - 1) * ceil_mode) // stride + 1
            counts.append(count - (ceil_mode and (count - 1) * stride >= size + padding))
        return self.threads(channels, counts)

    def pixel(self, channel: str) -> str:
        return at("input", [*self.samples, channel, "row", "column"])


def _read_pair(name: str, step: Value | Pair) -> Pair:
    numbers = step if isinstance(step, tuple) else step.array.ravel().tolist()
    if len(numbers) not in (1, 2):
        raise InputError(f"input '{name}' has {len(numbers)} numbers; give one, or two as [down, across]")
    return numbers[0], numbers[-1]


def _check_groups(channels: int, weight: Value, groups: int, taken: int) -> None:
    if weight.shape[0] % groups:
        raise InputError(f"input 'groups': {groups} does not divide the first size of 'weight', {weight.shape[0]}")
    if channels != taken:
        raise InputError(
            f"input 'input' has {channels} channels, but 'weight', of shape {weight.shape}, takes {taken}; "
            "make them agree"
        )


@composite("learn.conv2d", title="Conv 2-D", dtypes=FLOATS, synonyms=["convolution", "layer", "cnn"])
def conv2d(
    kernels: Composer,
    /,
    input: Images,
    weight: Annotated[wp.array4d[T], Port("As [output channel, input channel of its group, row, column].")],
    bias: Bias,
    stride: Stride = 1,
    padding: Padding = 0,
    dilation: Dilation = 1,
    groups: Groups = 1,
) -> T:
    """A convolution layer. As in PyTorch the weights are not flipped, and the padding is zeros."""
    windows = _Windows(input, taps=weight.shape[2:], stride=stride, padding=padding, dilation=dilation)
    (count, depth), groups = weight.shape[:2], int(groups)
    _check_groups(windows.channels, weight, groups, depth * groups)
    body = f"""
        first = o // inputs.share * inputs.weight.shape[1]
        total = {_start(bias, "o", count)}
        {windows.taps}
                    for c in range(inputs.weight.shape[1]):
                        total += {windows.pixel("first + c" if groups > 1 else "c")} * inputs.weight[o, c, u, v]
        total
    """
    arrays = {"input": input, "weight": weight, "bias": bias}
    return kernels.map(body, windows.fitting(count), **arrays, **windows.numbers(), share=count // groups)


@composite(
    "learn.conv_transpose2d",
    title="Transposed Conv 2-D",
    dtypes=FLOATS,
    synonyms=["deconvolution", "upsample", "layer"],
)
def conv_transpose2d(
    kernels: Composer,
    /,
    input: Images,
    weight: Annotated[wp.array4d[T], Port("As [input channel, output channel of its group, row, column].")],
    bias: Bias,
    stride: Stride = 1,
    padding: Annotated[Any, _pair("How much to cut from each edge of the result.", 0)] = 0,
    output_padding: Annotated[Any, _pair("How much to add at the bottom and the right.", 0)] = 0,
    groups: Groups = 1,
    dilation: Dilation = 1,
) -> T:
    """The transpose of Conv 2-D, which enlarges: each pixel adds its multiple of the weights to a window."""
    steps = {"stride": stride, "padding": padding, "output_padding": output_padding, "dilation": dilation}
    windows = _Windows(input, taps=weight.shape[2:], **steps)
    (depth, share), groups = weight.shape[:2], int(groups)
    _check_groups(windows.channels, weight, groups, depth)
    sizes = []
    for size, taps, step, cut, extra, gap in windows.along("size", "taps", *steps):
        if extra >= max(step, gap):
            raise InputError(f"input 'output_padding' is {extra}; make it less than the stride or the dilation")
        sizes.append((size - 1) * step - 2 * cut + gap * (taps - 1) + extra + 1)
    body = f"""
        first = o // inputs.weight.shape[1] * inputs.depth
        total = {_start(bias, "o", share * groups)}
        for u in range(inputs.taps_y):
            down = y + inputs.padding_y - u * inputs.dilation_y
            row = down // inputs.stride_y
            if down >= 0 and row * inputs.stride_y == down and row < inputs.size_y:
                for v in range(inputs.taps_x):
                    across = x + inputs.padding_x - v * inputs.dilation_x
                    column = across // inputs.stride_x
                    if across >= 0 and column * inputs.stride_x == across and column < inputs.size_x:
                        for c in range(first, first + inputs.depth):
                            total += {windows.pixel("c")} * inputs.weight[c, o % inputs.weight.shape[1], u, v]
        total
    """
    arrays = {"input": input, "weight": weight, "bias": bias}
    return kernels.map(
        body, windows.threads(share * groups, sizes), **arrays, **windows.numbers(), depth=depth // groups
    )


def _pooling(images: Value, kernel_size: Value, stride: Value, padding: Value, dilation: Value) -> _Windows:
    taps, steps = _read_pair("kernel_size", kernel_size), _read_pair("stride", stride)
    steps = steps[0] or taps[0], steps[1] or taps[1]
    windows = _Windows(images, taps=taps, stride=steps, padding=padding, dilation=dilation)
    if any(2 * reach > count for reach, count in windows.along("padding", "taps")):
        raise InputError(f"input 'padding' is {windows.pairs['padding']}; make it at most half of kernel_size, {taps}")
    return windows


class Pooled(NamedTuple):
    result: T
    indices: Annotated[Any, Port("Where each came from in its channel, as row × columns + column.", type="int[...]")]


@composite("learn.max_pool2d", title="Max Pool 2-D", dtypes=FLOATS, synonyms=["pooling", "downsample"])
def max_pool2d(
    kernels: Composer,
    /,
    input: Images,
    kernel_size: KernelSize = 2,
    stride: PoolStride = 0,
    padding: Padding = 0,
    dilation: Dilation = 1,
    ceil_mode: CeilMode = False,
) -> Pooled:
    """The largest value in each window, or NaN if it has one. Of equal ones, the first. Padding never wins."""
    windows = _pooling(input, kernel_size, stride, padding, dilation)
    threads = windows.fitting(windows.channels, bool(int(ceil_mode)))
    body = f"""
        index, best = int(-1), T(0.0)
        {windows.taps}
                    value = {windows.pixel("o")}
                    if index < 0 or value > best or wp.isnan(value):
                        index = row * inputs.size_x + column
                        best = value
        index
    """
    indices = kernels.map(body, threads, (), "int", input=input, **windows.numbers())
    body = f"""
        index = {at("indices", threads)}
        row, column = wp.max(index, 0) // inputs.size_x, wp.max(index, 0) % inputs.size_x
        wp.where(index < 0, T(-wp.inf), {windows.pixel("o")})
    """
    return Pooled(kernels.map(body, threads, input=input, indices=indices, size_x=windows.size[1]), indices)


def taps_within(start: int, low: int, high: int, taps: int, dilation: int) -> int:
    """How many of a window's taps along one axis lie from low up to high."""
    first = (wp.max(low - start, 0) + dilation - 1) // dilation
    return wp.max(wp.min((wp.max(high - start, 0) + dilation - 1) // dilation, taps) - first, 0)


@composite("learn.avg_pool2d", title="Average Pool 2-D", dtypes=FLOATS, synonyms=["pooling", "downsample"])
def avg_pool2d(
    kernels: Composer,
    /,
    input: Images,
    kernel_size: KernelSize = 2,
    stride: PoolStride = 0,
    padding: Padding = 0,
    dilation: Dilation = 1,
    ceil_mode: CeilMode = False,
    count_include_pad: Annotated[bool, Port("Count the padding's zeros in the mean.")] = True,
) -> T:
    """The mean of each window."""
    windows = _pooling(input, kernel_size, stride, padding, dilation)
    counts = (
        f"taps_within({index} * inputs.stride_{index} - inputs.padding_{index}, -inputs.margin_{index}, "
        f"inputs.size_{index} + inputs.margin_{index}, inputs.taps_{index}, inputs.dilation_{index})"
        for index in "yx"
    )
    body = f"""
        total = T(0.0)
        {windows.taps}
                    total += {windows.pixel("o")}
        total / T({" * ".join(counts)})
    """
    threads = windows.fitting(windows.channels, bool(int(ceil_mode)))
    margin = windows.pairs["padding"] if int(count_include_pad) else (0, 0)
    return kernels.map(body, threads, [taps_within], input=input, **windows.numbers(margin=margin))
