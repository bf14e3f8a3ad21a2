"""Warp's values, taken apart into numbers (scalar replacement of aggregates).

A vector or a matrix is a NumPy array of ops, and a struct, a tuple or a range is a dict. An array is a `View`.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.ir import INT, NUMBERS, Op, UnsupportedError, apply, constant, select
from kernelgraph.compiler.kernel.rewriting import undefined
from kernelgraph.warp_private.statements import SLICE_BEGIN, SLICE_END, Kind

_FIELDS = {".x": 0, ".y": 1, ".z": 2, ".w": 3, ".p": slice(0, 3), ".q": slice(3, 7)}


class Axis(NamedTuple):
    """An axis of a view that is yet to be indexed."""

    size: Op
    start: Op | int = 0
    step: Op | int = 1


class Slice(NamedTuple):
    start: Op
    stop: Op
    step: Op

    def over(self, size: Op) -> Axis:
        """As Warp takes it."""
        is_falling = self.step < 0
        ends = []
        for end, left_out, forwards, backwards in (
            (self.start, SLICE_BEGIN, 0, size - 1),
            (self.stop, SLICE_END, size, constant(-1, INT)),
        ):
            inside = apply("min", apply("max", end, -size), size)
            given = select(inside < 0, inside + size, inside)
            ends.append(select(apply("eq", end, left_out), select(is_falling, backwards, forwards), given))
        return Axis(count_steps(ends[0], ends[1], self.step), ends[0], self.step)


def count_steps(start: Op, stop: Op, step: Op) -> Op:
    distance, stride = select(step < 0, start - stop, stop - start), select(step < 0, -step, step)
    return select((distance > 0) & (stride > 0), (distance - 1) / stride + 1, 0)


@dataclass(frozen=True)
class View:
    """An array, or a part of one. Each of its base's axes is fixed at an index, or is still open."""

    element: Kind
    axes: tuple[Op | Axis, ...]
    array: int | None = None  # the parameter that it is in, or else
    variable: Hashable = None  # the variable that holds its elements
    is_cell: bool = False  # that holds only the thread's own element

    @property
    def shape(self) -> list[Op]:
        return [axis.size for axis in self.axes if isinstance(axis, Axis)]

    def indexed(self, indices: list[Any]) -> "View":
        """With its first open axes fixed or sliced."""
        axes, waiting = list(self.axes), list(indices)
        for k, axis in enumerate(self.axes):
            if isinstance(axis, Axis) and waiting:
                if isinstance(index := waiting.pop(0), Slice):
                    part = index.over(axis.size)
                    axes[k] = Axis(part.size, axis.start + axis.step * part.start, axis.step * part.step)
                else:
                    axes[k] = axis.start + axis.step * ir.building.get().index(ir.cast(index, INT), axis.size)
        return replace(self, axes=tuple(axes))


@dataclass(frozen=True)
class Choice:
    """One of two values that `select` cannot choose between, such as arrays."""

    condition: Op
    first: Any
    second: Any


def filled(kind: Kind, leaf: Callable[[str], Any]) -> Any:
    """A value whose numbers come from `leaf`, which is given the type of each. Its arrays are None."""
    if kind.family in ("struct", "tuple"):
        return {name: filled(field, leaf) for name, field in kind.fields}
    if kind.family in ("array", "local", "shape") or kind.cpp in ("wp::range_t", "wp::slice_t", "wp::str"):
        return None
    if kind.scalar and kind.scalar not in NUMBERS:
        raise UnsupportedError(f"uses {kind.scalar}")
    if not kind.shape:
        return leaf(kind.scalar or kind.cpp)
    return vector([leaf(kind.scalar) for _ in range(int(np.prod(kind.shape)))]).reshape(kind.shape)


def zero(kind: Kind) -> Any:
    return filled(kind, lambda type: undefined(ir.building.get(), type))


def from_constant(kind: Kind, value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {name: from_constant(field, value[name]) for name, field in kind.fields}
    if not (kind.scalar and isinstance(value, list | int | float)):
        raise UnsupportedError(f"uses a constant of the type {kind.cpp}")
    numbers = iter(value if isinstance(value, list) else [value])
    return filled(kind, lambda type: constant(next(numbers), type))


def vector(items: Any) -> Any:
    result = np.empty(len(items := list(items)), object)
    result[:] = items
    return result


def leaves(value: Any) -> Iterator[Op]:
    if isinstance(value, Op):
        yield value
    elif isinstance(value, np.ndarray | dict):
        for part in value.values() if isinstance(value, dict) else value.flat:
            yield from leaves(part)


def others(value: Any) -> Iterator[Any]:
    """The parts that `leaves` skips."""
    if isinstance(value, dict):
        for part in value.values():
            yield from others(part)
    elif not isinstance(value, Op | np.ndarray):
        yield value


def mapped(value: Any, change: Callable[[Op], Op]) -> Any:
    if isinstance(value, dict):
        return {name: mapped(part, change) for name, part in value.items()}
    if isinstance(value, np.ndarray):
        return vector(map(change, value.flat)).reshape(value.shape)
    return change(value) if isinstance(value, Op) else value


def choose(condition: Op, a: Any, b: Any) -> Any:
    """A value that only one branch has set is that branch's."""
    if a is b or a is None or b is None:
        return b if a is None else a
    if isinstance(a, Op):
        return select(condition, a, b)
    if isinstance(a, np.ndarray):
        return vector(select(condition, *pair) for pair in zip(a.flat, b.flat, strict=True)).reshape(a.shape)
    if isinstance(a, dict):
        return {name: choose(condition, a[name], b[name]) for name in a}
    return a if a == b else Choice(condition, a, b)


def _key(whole: Any, step: Any) -> Any:
    """How Python would index it, or the op that holds an index which is not constant."""
    if isinstance(step, str):
        return step[1:] if isinstance(whole, dict) else _FIELDS[step]
    if isinstance(step, Slice):
        part = step.over(constant(len(whole), INT))
        numbers = [number.data for number in (part.start, part.step, part.size) if isinstance(number, Op)]
        if not all(isinstance(number, int) for number in numbers):
            raise UnsupportedError("takes a slice of a vector that is not constant")
        return [numbers[0] + numbers[1] * k for k in range(numbers[2])]
    index = ir.building.get().index(ir.cast(step, INT), constant(len(whole), INT))
    return index.data if index.is_constant else index


def part_of(whole: Any, steps: tuple[Any, ...]) -> Any:
    if not steps:
        return whole
    if not isinstance(whole, np.ndarray | dict):
        raise UnsupportedError("uses a part of a value that only Warp can look into")
    if isinstance(key := _key(whole, steps[0]), list):
        return np.array([part_of(whole[k], steps[1:]) for k in key], object)
    if not isinstance(key, Op):
        return part_of(whole[key], steps[1:])
    result = whole[0]
    for k in range(1, len(whole)):
        result = choose(apply("eq", key, k), whole[k], result)
    return part_of(result, steps[1:])


def with_part(whole: Any, steps: tuple[Any, ...], value: Any) -> Any:
    if not steps:
        return value
    if not isinstance(whole, np.ndarray | dict):
        raise UnsupportedError("sets a part of a value that only Warp can look into")
    result, key = whole.copy(), _key(whole, steps[0])
    if isinstance(key, list):
        for number, k in enumerate(key):
            result[k] = with_part(whole[k], steps[1:], value if isinstance(value, Op) else value[number])
    elif isinstance(key, Op):
        for k in range(len(whole)):
            result[k] = choose(apply("eq", key, k), with_part(whole[k], steps[1:], value), whole[k])
    else:
        result[key] = with_part(whole[key], steps[1:], value)
    return result


def positions(numbers: Any, steps: tuple[Any, ...]) -> Iterator[tuple[Op, list[int]]]:
    """The components that some steps may lead to, each set with its condition. `numbers` has an element's shape."""
    if not steps:
        yield constant(True, ir.BOOL), np.ravel(numbers).tolist()
    elif isinstance(key := _key(numbers, steps[0]), Op):
        for k in range(len(numbers)):
            yield from ((apply("eq", key, k) & test, found) for test, found in positions(numbers[k], steps[1:]))
    elif isinstance(key, list) and steps[1:]:
        raise UnsupportedError("stores to a column of an array's element")
    else:
        yield from positions(numbers[key], steps[1:])
