"""Ports and checks that the array nodes share. Axes are those of the array, never of an element's components."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

import numpy as np

from kernelgraph import Port, T
from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.types import ELEMENTS, Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.value import Value

Element: TypeAlias = np.dtype[Any]  # T, as a host node is told it
Gradients: TypeAlias = dict[str, Any]  # what a backward gives: by input, and for a bundle by attribute
Values: TypeAlias = Annotated[T, Port("An array of any rank.")]
Axis: TypeAlias = Annotated[int, Port("Counted from 0, or back from -1 for the last.", min=-4, max=3)]


def shape_of(x: Array, element: Element) -> tuple[int, ...]:
    return x.shape[: x.ndim - element.ndim]


def reshaped(x: Value, element: str, shape: tuple[int, ...]) -> Value:
    return x.viewed(Type(element, len(shape)), shape + ELEMENTS[element].shape)


def outline(shape: tuple[int, ...]) -> Array:
    """An array that takes no memory, for code that only looks at shapes."""
    return np.broadcast_to(False, shape)


def checked_axis(axis: int, shape: tuple[int, ...], port: str = "axis") -> int:
    """Counted from 0, so that it means the same with components after it."""
    if not shape:
        raise InputError("input 'x' is a single value, which has no axes; link an array")
    if not -len(shape) <= axis < len(shape):
        raise InputError(f"input '{port}': shape {shape} has no axis {axis}; choose from 0 to {len(shape) - 1}")
    return axis % len(shape)


def checked_axes(axes: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    """All of them, if none is listed."""
    chosen = tuple(checked_axis(axis, shape, "axes") for axis in axes.tolist())
    if len(set(chosen)) < len(chosen):
        raise InputError(f"input 'axes': {axes.tolist()} names an axis twice; list each once")
    return chosen or tuple(range(len(shape)))


def listed_sizes(shape: Array) -> tuple[int, ...]:
    if shape.ndim > 1 or shape.size > 4:
        raise InputError(f"input 'shape': expected one size or a list of up to 4, got shape {shape.shape}")
    return tuple(shape.ravel().tolist())


def check_room(shape: Iterable[int], bytes_each: int, port: str) -> None:
    """For a result that can be far larger than the inputs. `bytes_each` allows for what it is made from."""
    check_memory(math.prod(shape) * bytes_each, f"input '{port}': a result of shape {shape}")
