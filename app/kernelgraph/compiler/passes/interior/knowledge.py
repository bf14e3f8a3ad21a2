"""What is known of a value in the interior of a row."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from kernelgraph.compiler.reading.bounds import Bounds
from kernelgraph.compiler.reading.calls import Calls
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.premises import Premises
from kernelgraph.compiler.reading.syntax import PREFIX


@dataclass(frozen=True)
class Array:
    """An attribute, or a row of one."""

    variable: str
    element: str  # Warp's name for it
    rank: int
    indexed: int = 0

    def size(self, axis: int) -> Bounds:
        axis += self.indexed
        return Bounds.exactly(f"{self.variable}.shape[{axis}]") if axis < self.rank else Bounds()


# A text is the source of a value that is the same all along a row.
Known: TypeAlias = "Bounds | Array | bool | str | tuple[Known, ...] | None"
Truth: TypeAlias = bool | str | None


class Interior(ABC):
    """What the copies of one kernel's functions share."""

    def __init__(
        self, names: Names, trees: Mapping[str, ast.Module], constants: Mapping[str, Known], checked: bool
    ) -> None:
        self.names, self.trees, self.constants, self.checked = names, trees, constants, checked
        self.calls, self.premises = Calls(names), Premises()
        self.flat: Function | None = None  # the kernel, if its launch has one axis, which may be cut into rows
        self.unproven: set[int] = set()  # the lines with an index that may be out of range
        self._copies: dict[object, tuple[str | None, Known]] = {}

    @abstractmethod
    def copy_of(self, function: Function, arguments: Mapping[str, Known], name: str = "") -> tuple[str | None, Known]:
        """Adds the copy to the function's module, unless it would be the same. Gives its name, and what it returns."""


def negated(truth: Truth) -> Truth:
    return f"not ({truth})" if isinstance(truth, str) else None if truth is None else not truth


def all_of(truths: Iterable[Truth]) -> Truth:
    rest = [truth for truth in truths if truth is not True]
    if False in rest or None in rest:
        return False if False in rest else None
    return " and ".join(f"({truth})" for truth in rest) or True


def chosen(test: Truth, a: Known, b: Known) -> Known:
    if isinstance(test, bool):
        return a if test else b
    if test and a != b and isinstance(a, Bounds) and isinstance(b, Bounds) and a.fixed and b.fixed:
        return Bounds.exactly(f"{PREFIX}wp.where({test}, {a.fixed.source()}, {b.fixed.source()})")
    return any_of([a, b])


def any_of(values: list[Known]) -> Known:
    if len(set(values)) < 2:
        return values[0] if values else None
    first, rest = values[0], any_of(values[1:])
    return first | rest if isinstance(first, Bounds) and isinstance(rest, Bounds) else None
