"""A kernel in structured SSA form. Every value is a number or a truth value, and every op has its source line.

There are two kinds of region. A `when` runs its ops if its condition holds. Later ops may use their values, which are
undefined if it did not hold, so a `select` does the work of a phi. A `loop` runs its ops at least once, and gives the
last values of what it carries. There are no jumps.

Besides the pure ops of `primitives`, there are these.

| Kind | Arguments | Data | |
|---|---|---|---|
| constant | | the number | |
| argument, size | | a parameter, and a component or an axis | |
| tid, dim | | an axis of the launch | |
| passed | a value | | Which no pass looks through, such as what one stage of a fused kernel gives the next |
| index | an index, a size | `Check` | The index, counted from the start |
| check | a condition | `Check` | Faults unless it holds |
| guard | an index, a size | | Unless it is in range, the vector's threads start again, one by one |
| load, store, update | indices, then values | `Access` | An update is an atomic operation |
| exchange | the same | `Access` | An atomic load and store of one number |
| call | | `Call` | C++ that has no vector form |
| noise | a seed, a position, any settings | a name, and a number of axes | Warp's function of that name |
| neighbour | a hash grid, x, y, z, a radius | | Whether any is left, its index, and whether it is this thread's |
| tape, push, recall | a tape, a position, a value | a capacity | A thread's own array |
| record, replay | a position, a value | | A thread's log of what it has read back |
| reduce, total | values | `Slot` | Partial sums in the launch's own memory |
| highest | a number | | The largest among the threads that run together |
| sorted | a hash grid, a thread | | The point at that place in the grid's order |
| anchor | | | The column at which a row's quotients are taken |
"""

import contextvars
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

BOOL, INT, LONG, FLOAT, DOUBLE, HALF = "bool", "int32", "int64", "float32", "float64", "float16"
FLOATS = (HALF, FLOAT, DOUBLE)
BITS = {f"{sign}int{bits}": bits for sign in ("", "u") for bits in (8, 16, 32, 64)}  # of the integers
NUMBERS = (BOOL, *BITS, *FLOATS)  # any other type is the name of a C++ class, which only calls look into
EFFECTS = ("store", "update", "exchange", "reduce")
WIDEST_STRIDE = 16  # numbers. Up to this, lanes' elements are loaded as one block and shuffled.

# What a value may depend on, as bits. The lower four are the thread's indices.
ROW, DATA = 16, 32

Line: TypeAlias = tuple[int, int]  # a stage of a fused kernel, and a line of its code
building = contextvars.ContextVar[Any]("building")  # the `Builder` to which operators add


class UnsupportedError(Exception):
    """The code has no form here. Unless it `is_sentence`, the message continues one whose subject is its line."""

    def __init__(self, message: str, line: Line | None = None, is_sentence: bool = False) -> None:
        super().__init__(message)
        self.line, self.is_sentence = line, is_sentence


class Op:
    """An op with one result is that value. One with several has `results`."""

    __slots__ = ("args", "body", "data", "depends", "is_open", "kind", "line", "parent", "results", "type")

    def __init__(self, kind: str, type: str, args: tuple["Op", ...], data: Any, parent: Any, line: Line) -> None:
        self.kind, self.type, self.args, self.data, self.line = kind, type, args, data, line
        self.parent: Op = parent  # the region that it is in
        self.body: list[Op] = []
        self.results: list[Op] = []
        self.depends, self.is_open = DATA, False

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant"

    def is_in(self, region: "Op") -> bool:
        op = self
        while op and op is not region:
            op = op.parent
        return op is region

    def enclosing_loop(self) -> "Op | None":
        region = self.parent
        while region and region.kind != "loop":
            region = region.parent
        return region

    def __repr__(self) -> str:
        return f"<{self.kind} {self.type}>"

    def __add__(self, other: Any) -> "Op":
        return apply("add", self, other)

    def __radd__(self, other: Any) -> "Op":
        return apply("add", other, self)

    def __sub__(self, other: Any) -> "Op":
        return apply("sub", self, other)

    def __rsub__(self, other: Any) -> "Op":
        return apply("sub", other, self)

    def __mul__(self, other: Any) -> "Op":
        return apply("mul", self, other)

    def __rmul__(self, other: Any) -> "Op":
        return apply("mul", other, self)

    def __truediv__(self, other: Any) -> "Op":
        return apply("div", self, other)

    def __rtruediv__(self, other: Any) -> "Op":
        return apply("div", other, self)

    def __neg__(self) -> "Op":
        return apply("neg", self) if self.type in FLOATS else 0 - self

    def __and__(self, other: Any) -> "Op":
        return apply("and", self, other)

    def __or__(self, other: Any) -> "Op":
        return apply("or", self, other)

    def __xor__(self, other: Any) -> "Op":
        return apply("xor", self, other)

    def __invert__(self) -> "Op":
        return apply("not", self) if self.type == BOOL else self ^ -1

    def __lt__(self, other: Any) -> "Op":
        return apply("lt", self, other)

    def __gt__(self, other: Any) -> "Op":
        return apply("lt", other, self)

    def __le__(self, other: Any) -> "Op":
        return apply("le", self, other) if self.type in FLOATS else ~(self > other)

    def __ge__(self, other: Any) -> "Op":
        return apply("le", other, self) if self.type in FLOATS else ~(self < other)


def apply(kind: str, *operands: Any) -> Op:
    """A primitive. Python's numbers take the type of the other operands."""
    if any(hasattr(operand, "ndim") for operand in operands):  # NumPy goes through the components
        return NotImplemented  # type: ignore[no-any-return]
    builder = building.get()
    kind_of_operands = next(operand.type for operand in operands if isinstance(operand, Op))
    args = tuple(a if isinstance(a, Op) else builder.constant(a, kind_of_operands) for a in operands)
    result: Op = builder.pure(kind, BOOL if kind in ("lt", "le", "eq") else kind_of_operands, args)
    return result


def constant(value: float, type: str) -> Op:
    result: Op = building.get().constant(value, type)
    return result


def select(condition: Op, a: Any, b: Any) -> Op:
    type = (a if isinstance(a, Op) else b).type
    branches = (value if isinstance(value, Op) else constant(value, type) for value in (a, b))
    result: Op = building.get().pure("select", type, (condition, *branches))
    return result


def cast(value: Op, type: str) -> Op:
    result: Op = ~apply("eq", value, 0) if type == BOOL != value.type else building.get().pure("cast", type, (value,))
    return result


class Loop(NamedTuple):
    """A loop's data. Its arguments are the first values of what it carries."""

    carried: list[Op]
    nexts: list[Op]
    again: Op


class Check(NamedTuple):
    site: int = 0  # of the fault that it reports, if any
    wraps: bool = True  # a negative index counts from the end


class Access(NamedTuple):
    array: int  # its position among the parameters
    components: tuple[int, ...]
    operation: str = ""  # of an update: add, min, max, and, or or xor


class Slot(NamedTuple):
    number: int
    operation: str
    type: str


class Call(NamedTuple):
    """In `code`, $0 is the first argument, and @3 is the fourth parameter's array."""

    name: str
    code: str
    outputs: tuple[str, ...]  # the expressions that hold its results afterwards
    has_effects: bool = False
    arrays: tuple[int, ...] = ()
    stage: int = 0  # in whose namespace it runs
    function: str = ""  # the helper whose C++ it needs
    adjoint: "Call | str | None" = None  # or why there is none. It also takes the adjoints of the float results.


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # of its components, as they are stored
    shape: tuple[int, ...]  # of an element
    rank: int
    is_written: bool = False
    is_private: bool = False  # no two threads use one element, by an argument that the indices here may not show
    is_reduction: bool = False  # threads only accumulate into it, and may do so in any order
    is_logged: bool = False  # a launch may ask for those terms to be written to a log

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Kernel:
    parameters: tuple[Parameter, ...]
    rank: int
    root: Op
    results: tuple[Op, ...] = ()  # values that its launcher uses

    @property
    def column(self) -> int:
        """The bit of `depends` for the index that differs between lanes."""
        return 1 << self.rank - 1

    def is_invariant(self, op: Op) -> bool:
        """Whether a value is the same all along a row, and can be had before it."""
        return not op.depends & (self.column | DATA)

    def indices(self, access: Op) -> tuple[Op, ...]:
        return access.args[: self.parameters[access.data.array].rank]

    def values(self, access: Op) -> tuple[Op, ...]:
        return access.args[self.parameters[access.data.array].rank :]

    def ops(self, *kinds: str) -> list[Op]:
        return [op for op in walk(self.root.body) if op.kind in kinds or not kinds]


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    stack = [iter(ops)]
    while stack:
        if op := next(stack[-1], None):
            yield op
            if op.body:
                stack.append(iter(op.body))
        else:
            stack.pop()


def uses(op: Op) -> tuple[Op, ...]:
    return (*op.args, *op.data.nexts, op.data.again) if op.kind == "loop" else op.args


def conjuncts(condition: Op, holds: bool = True) -> Iterator[tuple[Op, bool]]:
    """The conditions whose values follow from that of this one, itself among them."""
    stack, seen = [(condition, holds)], set[Op]()
    while stack:
        op, value = stack.pop()
        if op not in seen:
            seen.add(op)
            yield op, value
            if op.kind == "not" or op.kind == ("and" if value else "or"):
                stack += [(part, value != (op.kind == "not")) for part in op.args]


def given(value: Op, known: dict[Op, bool]) -> Op:
    """The value without the selects that known conditions decide."""
    while value.kind == "select" and value.args[0] in known:
        value = value.args[1 if known[value.args[0]] else 2]
    return value


def split_constant(value: Op) -> tuple[Op, int]:
    """`a + 3` as a and 3."""
    is_offset = value.kind == "add" and value.type in BITS and value.args[1].is_constant
    return (value.args[0], value.args[1].data) if is_offset and abs(value.args[1].data) <= 1024 else (value, 0)
