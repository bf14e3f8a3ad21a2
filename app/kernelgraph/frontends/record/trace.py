"""What a script did, in SSA form. An array's contents are a value, so copies and swaps leave nothing behind."""

import functools
import linecache
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernelgraph.frontends.record.kernels import COPY_RANGE, Definition
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.ports import Table
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array


class Site(NamedTuple):
    """A line of the script."""

    file: str
    line: int
    functions: tuple[str, ...] = ()  # that were under way, the outermost first

    def error(self, message: str, kind: type[Error] = InputError) -> Error:
        source = linecache.getline(self.file, self.line)
        return kind(message, file=os.path.basename(self.file), line=self.line, source=source)

    def seen_from(self, other: "Site") -> str:
        return f"line {self.line}" + ("" if self.file == other.file else f" of {os.path.basename(self.file)}")


class Change(NamedTuple):
    """Something that was not watched, such as NumPy, changed an array."""

    after: Site  # its last use before that
    before: Site  # where the change was noticed
    exposed: Site | None  # where `numpy()` was called in between
    writer: int  # the serial number of the op whose result was changed, or -1
    frame: int


@dataclass(frozen=True, eq=False)
class Constant:
    """Data that no launch computed: an array, or the bytes of a volume's file."""

    type: Type
    data: Array
    is_fill: bool = False
    change: Change | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[: self.type.rank])

    @functools.cached_property
    def element(self) -> Array | None:
        """What every element is, if they are all the same."""
        if not (self.type.rank and self.data.size):
            return None
        first = np.asarray(self.data[(0,) * self.type.rank])
        bits = f"u{first.itemsize}"  # NaN equals itself, and -0 differs from 0
        return first if self.is_fill or (self.data.view(bits) == first.view(bits)).all() else None

    def equals(self, other: object) -> bool:
        if not (isinstance(other, Constant) and (self.type, self.data.shape) == (other.type, other.data.shape)):
            return False
        mine, theirs = (each.data if each.element is None else each.element for each in (self, other))
        return mine is theirs or mine.tobytes() == theirs.tobytes()


@dataclass(frozen=True)
class Number:
    """A single value, with all the digits that the script gave it."""

    type: Type
    components: tuple[float, ...]
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Output:
    op: "Op"
    port: str

    @property
    def type(self) -> Type:
        return self.op.outputs[self.port][0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.op.outputs[self.port][1]


@dataclass(frozen=True)
class Derived:
    """Other values regrouped by a library node, as a mesh is its points and triangles. It is made where it is used."""

    type: Type
    node: str  # the node's type. A "bundle" has no node of its own.
    output: str
    inputs: tuple[tuple[str, "Value"], ...]
    values: tuple[tuple[str, Any], ...] = ()
    shape: tuple[int, ...] = ()


Value: TypeAlias = Constant | Number | Output | Derived


@dataclass(eq=False)
class Op:
    """A launch, or the build of a hash grid."""

    name: str
    table: Table  # the node's keys, without its values and links
    inputs: dict[str, Value]
    outputs: dict[str, tuple[Type, tuple[int, ...]]]  # with their shapes
    site: Site
    definition: Definition | None = None  # of a launch
    serial: int = -1
    position: int = -1  # among the ops that the results need
    precedes_reset: bool = False  # whether a fill or a copy comes next, which a loop should not be folded across

    @property
    def is_own(self) -> bool:
        """Whether it launches one of the script's kernels, whose parameters give the arrays their names."""
        return bool(self.definition and self.table["code"] != COPY_RANGE)

    @functools.cached_property
    def key(self) -> tuple[object, ...]:
        """Equal for ops that one node can stand for."""
        sizes = tuple(self.table.get("dim", ())), self.table.get("block_dim"), str(self.table.get("values"))
        inputs = tuple((port, str(value.type), value.shape) for port, value in self.inputs.items())
        return self.definition, sizes, inputs


class Result(NamedTuple):
    """An array at the end of a frame."""

    value: Value
    data: Array | None  # kept only for some frames
    shown: int = 0  # how recently the script called its `numpy()`, or 0 if it never has


@dataclass
class Frame:
    end: int  # how many ops there had been
    site: Site
    named: dict[str, Result]
    held: list[Result]  # if none are named: all that launches have written


@dataclass
class Trace:
    ops: list[Op] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    start: int | None = None  # the serial number of the first frame's first op, if that is known
    device: str = "cpu"
    is_upside_down: bool = False  # whether the script shows a picture's first row at the bottom


def leaves(value: Value) -> Iterator[Constant | Number | Output]:
    if isinstance(value, Derived):
        for _, part in value.inputs:
            yield from leaves(part)
    else:
        yield value


def sources(value: Value) -> list[Op]:
    return [leaf.op for leaf in leaves(value) if isinstance(leaf, Output)]
