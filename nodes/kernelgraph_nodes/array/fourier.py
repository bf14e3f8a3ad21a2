"""Fourier transforms: Stockham's algorithm, with one launch for each factor of a length, or else Bluestein's."""

import functools
import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
import warp as wp

from kernelgraph import Port, Scalar, T
from kernelgraph.model.declare import composite
from kernelgraph.model.types import ELEMENTS, Type, element_named
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import check_room, checked_axes, reshaped
from kernelgraph_nodes.array.composing import at, threads_of

Axes: TypeAlias = Annotated[wp.array[int], Port("The axes to transform. If empty, all of them.", optional=True)]

_RADICES = 7, 5, 4, 3, 2  # each is a kernel


def complex_product(a: Any, b: Any) -> Any:
    return type(a)(a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0])


def _table(numbers: Array, element: str) -> Value:
    return Value(Type(element, 1), np.stack([numbers.real, numbers.imag], 1).astype(ELEMENTS[element].dtype))


@functools.lru_cache(maxsize=16)
def _twiddles(length: int, sign: int, element: str) -> Value:
    return _table(np.exp(sign * 2j * np.pi * np.arange(length) / length), element)


@functools.lru_cache(maxsize=8)
def _chirp(length: int, sign: int, element: str) -> tuple[Value, Value]:
    """Bluestein's chirp, and the spectrum of its conjugate, padded so that a convolution with it does not wrap."""
    chirp = np.exp(sign * 1j * np.pi * (np.arange(length) ** 2 % (2 * length)) / length)
    size = 1 << (2 * length - 2).bit_length()
    wrapped = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]]).conj()
    return _table(chirp, element), _table(np.fft.fft(wrapped) / size, element)


def _radices(length: int) -> list[int]:
    """Those of its factors that have a kernel, smallest first."""
    radix = next((radix for radix in _RADICES if length % radix == 0), None)
    return [*_radices(length // radix), radix] if radix else []


@functools.cache
def _butterfly(radix: int) -> str:
    """Joins frequency `k` of `radix` interleaved transforms. Each `u` is its `t`, turned by a right angle."""
    lines = ["t0 = inputs.x[i, k, 0, j]"]
    for p in range(1, radix):
        lines.append(f"t{p} = complex_product(inputs.x[i, k, {p}, j], inputs.twiddles[{p} * k * inputs.step])")
        lines.append(f"u{p} = Scalar(inputs.sign) * type(t0)(-t{p}[1], t{p}[0])")
    for q in range(radix):
        terms = ["t0"]
        for p in range(1, radix):
            angle = math.tau * (p * q % radix) / radix
            weights = {f"t{p}": math.cos(angle), f"u{p}": math.sin(angle)}
            terms += [f"Scalar({weight}) * {name}" for name, weight in weights.items() if abs(weight) > 1e-9]
        lines.append(f"outputs.y[i, {q}, k, j] = {' + '.join(terms)}")
    return "\n".join(lines)


def _weighted(kernels: Composer, x: Value, weights: Value, length: int) -> Value:
    """Times the weights along the middle axis, which is cut or padded with zeros to a length."""
    body = f"""
        product = wp.{x.type.name}()
        if k < inputs.weights.shape[0]:
            product = complex_product(inputs.x[i, k, j], inputs.weights[k])
        product
    """
    threads = {"i": x.shape[0], "k": length, "j": x.shape[2]}
    return kernels.map(body, threads, [complex_product], x.type.name, x=x, weights=weights)


def _along_middle(kernels: Composer, x: Value, sign: int) -> Value:
    """The unscaled transform along the second of three axes. `sign` is that of the exponent."""
    (before, length, after), element = x.shape, x.type.name
    if math.prod(radices := _radices(length)) < length:
        chirp, spectrum = _chirp(length, sign, element)
        check_room((before, size := spectrum.shape[0], after), 4 * x.dtype.itemsize, "x")
        x = _along_middle(kernels, _weighted(kernels, x, chirp, size), -1)
        return _weighted(kernels, _along_middle(kernels, _weighted(kernels, x, spectrum, size), 1), chirp, length)
    done, twiddles = 1, _twiddles(length, sign, element)
    for radix in radices:
        step = length // (done * radix)
        threads = {"i": before, "k": done, "j": step * after}
        x = reshaped(x, element, (before, done, radix, step * after))
        outputs = {"y": Output(element, (before, radix, done, step * after))}
        inputs: dict[str, Value | int] = {"x": x, "twiddles": twiddles, "step": step, "sign": sign}
        x = kernels.launch(_butterfly(radix), threads, outputs, [complex_product], **inputs)["y"]
        done *= radix
    return reshaped(x, element, (before, length, after))


def _transformed(kernels: Composer, x: Value, axes: tuple[int, ...], sign: int) -> Value:
    shape, element = x.shape, x.type.name
    check_room(shape, 4 * x.dtype.itemsize, "x")
    for axis in axes if all(shape) else ():
        sizes = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        x = _along_middle(kernels, reshaped(x, element, sizes), sign)
    return reshaped(x, element, shape)


@composite("array.fft", title="FFT", dtypes=["float", "double", "vec2", "vec2d"], synonyms=["spectrum", "fourier"])
def fft(
    kernels: Composer, /, x: Annotated[T, Port("Real numbers, or complex ones as vec2 (real, imaginary).")], axes: Axes
) -> Annotated[Value, Port("Complex numbers, as vec2 or vec2d.", type="Complex[...]")]:
    """The discrete Fourier transform, unscaled and with frequency 0 first, as numpy.fft.fftn gives it."""
    chosen = checked_axes(axes.array, x.shape)
    if not x.type.element.shape:
        pair, threads = element_named(x.dtype, (2,)), threads_of(x.shape)
        x = kernels.map(f"wp.{pair}({at('x', threads)}, Scalar(0.0))", threads, (), pair, x=x)
    return _transformed(kernels, x, chosen, -1)


class Signal(NamedTuple):
    result: Annotated[T, Port("Complex numbers.")]
    real: Annotated[Scalar, Port("Their real parts.")]


@composite("array.ifft", title="Inverse FFT", dtypes=["vec2", "vec2d"], synonyms=["inverse fourier"])
def ifft(
    kernels: Composer, /, x: Annotated[T, Port("Complex numbers, as vec2 (real, imaginary).")], axes: Axes
) -> Signal:
    """The inverse of array.fft. It divides by the number of elements transformed, as numpy.fft.ifftn does."""
    chosen, threads = checked_axes(axes.array, x.shape), threads_of(x.shape)
    x, count = _transformed(kernels, x, chosen, 1), math.prod(x.shape[axis] for axis in chosen)
    result = kernels.map(f"{at('x', threads)} / Scalar(inputs.count)", threads, x=x, count=count)
    return Signal(result, kernels.map(f"{at('x', threads)}[0]", threads, (), element_named(x.dtype), x=result))
