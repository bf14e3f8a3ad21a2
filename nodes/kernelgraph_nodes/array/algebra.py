"""Matrix products and Fourier transforms of whole arrays."""

import math
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, Scalar, T, node
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Element, Gradients, check_room, checked_axes, shape_of

Matrix: TypeAlias = Annotated[wp.array2d[T], Port("A 2-D array, as [row, column].")]
Axes: TypeAlias = Annotated[wp.array[int], Port("The axes to transform. If empty, all of them.", optional=True)]


def _matmul_back(gradient: Array, _: Array, /, a: Array, b: Array) -> Gradients:
    """NumPy's matrix products are many times quicker than the kernel run backwards."""
    return {"a": gradient @ b.T, "b": a.T @ gradient}


@node(
    "array.matmul",
    title="Matrix Product",
    dtypes=["float", "double", "int", "int64"],
    dim=["a.shape[0]", "b.shape[1]"],
    synonyms=["matrix product", "gemm"],
    backward=_matmul_back,
)
def matmul(row: int, column: int, /, a: Matrix, b: Matrix) -> T:
    """The product a @ b of two 2-D arrays."""
    assert a.shape[1] == b.shape[0], "'a' must have as many columns as 'b' has rows; transpose or swap them"
    total = T(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, column]
    return total


@node("array.matvec", title="Matrix-Vector Product", dtypes=["float", "double", "int", "int64"], dim=["a.shape[0]"])
def matvec(row: int, /, a: Matrix, b: Annotated[wp.array[T], Port("A 1-D array.")]) -> T:
    """The product a @ b of a 2-D and a 1-D array."""
    assert a.shape[1] == b.shape[0], "'a' must have as many columns as 'b' has elements; transpose it"
    total = T(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k]
    return total


def _transformed(x: Array, element: Element, axes: Array, inverse: bool) -> Array:
    """With the real and imaginary parts on a last axis."""
    from scipy.fft import fftn, ifftn

    chosen = checked_axes(axes, shape_of(x, element))
    complex_type = np.result_type(x, np.complex64)
    check_room(shape_of(x, element), 2 * complex_type.itemsize, "x")
    numbers = x.view(complex_type)[..., 0] if element.shape else x
    result = (ifftn if inverse else fftn)(numbers, axes=chosen) if x.size else numbers
    return np.asarray(result, complex_type, order="C")[..., np.newaxis].view(x.dtype)


def _count(x: Array, element: Element, axes: Array) -> int:
    return math.prod(x.shape[axis] for axis in checked_axes(axes, shape_of(x, element))) or 1


def _fft_back(gradient: Array, _: Array, element: Element, /, x: Array, axes: Array) -> Gradients:
    pairs = np.dtype((gradient.dtype, (2,)))
    numbers = _transformed(np.ascontiguousarray(gradient), pairs, axes, inverse=True) * _count(x, element, axes)
    return {"x": numbers if element.shape else numbers[..., 0]}


@node(
    "array.fft",
    host=True,
    title="FFT",
    dtypes=["float", "double", "vec2", "vec2d"],
    synonyms=["spectrum", "fourier"],
    backward=_fft_back,
)
def fft(
    element: Element, /, x: Annotated[T, Port("Real numbers, or complex ones as vec2 (real, imaginary).")], axes: Axes
) -> Annotated[Array, Port("Complex numbers, as vec2 or vec2d.", type="Complex[...]")]:
    """The discrete Fourier transform, unscaled and with frequency 0 first, as numpy.fft.fftn gives it."""
    return _transformed(x, element, axes, inverse=False)


class Signal(NamedTuple):
    result: Annotated[T, Port("Complex numbers.")]
    real: Annotated[Scalar, Port("Their real parts.")]


def _ifft_back(gradient: tuple[Array, Array], _: Signal, element: Element, /, x: Array, axes: Array) -> Gradients:
    numbers = np.array(gradient[0], order="C")
    numbers[..., 0] += gradient[1]
    return {"x": _transformed(numbers, element, axes, inverse=False) / _count(x, element, axes)}


@node(
    "array.ifft",
    host=True,
    title="Inverse FFT",
    dtypes=["vec2", "vec2d"],
    synonyms=["inverse fourier"],
    backward=_ifft_back,
)
def ifft(
    element: Element, /, x: Annotated[T, Port("Complex numbers, as vec2 (real, imaginary).")], axes: Axes
) -> Signal:
    """The inverse of array.fft. It divides by the number of elements transformed, as numpy.fft.ifftn does."""
    result = _transformed(x, element, axes, inverse=True)
    return Signal(result, result[..., 0])
