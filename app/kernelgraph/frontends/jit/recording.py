"""The graph that grows while a function is traced, and the line of the user's code behind each node."""

import linecache
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple, TypeAlias

from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import Table
from kernelgraph.model.values import Array

Axis: TypeAlias = tuple[str, int]  # an input node, and an axis of its array
_LIBRARIES = {"kernelgraph", "numpy", "scipy", *sys.stdlib_module_names}


class Length(NamedTuple):
    """Of one axis, in the call that is being traced."""

    value: int | None  # None if the data decides it, as after a mask
    axes: frozenset[Axis] = frozenset()  # whose lengths it follows from


def derived(function: Callable[[list[int]], int], lengths: Collection[Length]) -> Length:
    known = [length.value for length in lengths if length.value is not None]
    axes = frozenset(axis for length in lengths for axis in length.axes)
    return Length(function(known) if len(known) == len(lengths) else None, axes)


def product(lengths: Collection[Length]) -> Length:
    return derived(math.prod, lengths)


def broadcast(shapes: Collection[tuple[Length, ...]]) -> tuple[Length, ...]:
    def common(sizes: list[int]) -> int:
        if len(set(sizes) - {1}) > 1:
            listed = " and ".join(str(tuple(length.value for length in shape)) for shape in shapes if shape)
            raise ValueError(f"shapes {listed} do not broadcast")
        return min(set(sizes) - {1}, default=1)

    axes = range(-max(map(len, shapes)), 0)
    return tuple(derived(common, [shape[axis] for shape in shapes if -axis <= len(shape)]) for axis in axes)


def fits(part: tuple[Length, ...], whole: tuple[Length, ...]) -> bool:
    """Whether one shape broadcasts to another."""
    pairs = zip(part[::-1], whole[::-1], strict=False)
    return len(part) <= len(whole) and all(a.value in (1, b.value) or None in (a.value, b.value) for a, b in pairs)


class Place(NamedTuple):
    file: str
    line: int

    def error(self, message: str) -> InputError:
        return InputError(message, file=self.file, line=self.line, source=linecache.getline(*self))


def users_place() -> Place:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


def refusal(message: str) -> InputError:
    error = users_place().error(message)
    if under_way := UNDER_WAY.get():
        under_way.refused = error
    return error


class GraphTrace:
    def __init__(self) -> None:
        self.nodes: dict[str, Table] = {}
        self.places: dict[str, Place] = {}
        self.constants: dict[str, Array] = {}  # by their input nodes
        self.read: set[Axis] = set()  # the graph holds only for the lengths that these have now
        self.refused: InputError | None = None  # a function that caught it went another way than on real arrays
        self._known: dict[object, str] = {}
        self._counts: Counter[str] = Counter()

    def add(self, wanted: str, node: Table, key: object = None) -> str:
        """Add a node and return its name. If an earlier node has the same `key`, that one is reused."""
        if key in self._known:
            return self._known[key]
        name = stem = re.sub(r"\W+|^(?=\d)|^$", "_", wanted)
        while name in self.nodes:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem] + 1}"
        self.nodes[name], self.places[name] = node, users_place()
        if key is not None:
            self._known[key] = name
        return name

    def reveal(self, lengths: Iterable[Length]) -> tuple[int, ...]:
        """Lengths as integers. The trace then holds only for calls with the same lengths."""
        values = []
        for length in lengths:
            if length.value is None:
                raise refusal(
                    "this needs a length that depends on the data, and so is not known while tracing; "
                    "count with mask.sum(), or use kg.jit(f, eager=True)"
                )
            self.read |= length.axes
            values.append(length.value)
        return tuple(values)


UNDER_WAY: ContextVar[GraphTrace | None] = ContextVar("recording", default=None)
