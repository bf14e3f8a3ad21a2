"""The program: what is launched and in what order, as plain data in static single-assignment form.

An op defines the variables in its `target` or `targets`, and reads all the others that it mentions.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from kernelgraph.compiler.kernel_keys import Fusion, KernelKey
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.model.ports import Table
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array

Shape: TypeAlias = tuple[Any, ...]  # of ints and Lengths
IS_TRACING = ContextVar("IS_TRACING", default=False)


@dataclass(frozen=True, eq=False)
class Var:
    """A single value, an array or a text, of which only the form is known until the program runs."""

    type: Type
    dtype: np.dtype[Any]
    layout: Shape  # in NumPy, with the element's own axes
    is_written: bool = False  # see `Value`

    @classmethod
    def of(cls, type: Type, shape: Shape = ()) -> "Var":
        return cls(type, type.element.dtype, shape + type.element.shape)

    @functools.cached_property
    def shape(self) -> Shape:
        return self.layout[: self.type.rank or None] if self.type.rank or not self.type.is_numeric else ()

    @property
    def has_fixed_size(self) -> bool:
        return not any(isinstance(size, Length) for size in self.layout)

    @functools.cached_property
    def nbytes(self) -> int:
        """A `Length` counts as 1."""
        return int(math.prod(size for size in self.layout if isinstance(size, int)) * self.dtype.itemsize)


class NeedsDataError(Exception):
    """What a node launches depends on the numbers in these variables, which tracing does not have."""

    node = ""

    def __init__(self, *variables: Var) -> None:
        self.variables = variables
        self.blocks: list[list[Op]] = []  # that were open, and so define the variables


@dataclass(frozen=True)
class Length:
    """A size that is the number in `var`. It can be handed on as a size, but not computed with."""

    var: Var

    def __repr__(self) -> str:
        return "n"

    def __eq__(self, other: object) -> bool:
        """To a pass, sizes are equal if they always are. A node that is being traced needs the true answer.

        Only 0 and 1 may be taken to differ, since nodes ask for those to skip work or to broadcast.
        """
        is_same = isinstance(other, Length) and other.var is self.var
        if IS_TRACING.get() and not is_same and (isinstance(other, Length) or (isinstance(other, int) and other > 1)):
            raise NeedsDataError(*variables((self, other)))
        return is_same

    def _unknown(self, *_: object) -> NoReturn:
        raise NeedsDataError(self.var)

    __index__ = __int__ = __float__ = __bool__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __rfloordiv__ = __mod__ = _unknown


class BundleVar(NamedTuple):
    type: Type
    attributes: dict[str, Var]


Tree: TypeAlias = Var | BundleVar


def variables(item: object) -> Iterator[Var]:
    """Those in a tree, a shape, or any tuple or mapping of such."""
    if isinstance(item, Var):
        yield item
    elif isinstance(item, Length):
        yield item.var
    elif isinstance(item, tuple | dict):
        for part in item.values() if isinstance(item, dict) else item:
            yield from variables(part)


@dataclass(frozen=True, eq=False)
class Op:
    node: str  # for errors, timings and crash reports

    @functools.cached_property
    def outputs(self) -> tuple[Var, ...]:
        return tuple(variables((getattr(self, "target", None), getattr(self, "targets", None))))

    @functools.cached_property
    def inputs(self) -> tuple[Var, ...]:
        mentioned = variables((*(getattr(self, f.name) for f in fields(self)), *(var.layout for var in self.outputs)))
        return tuple(var for var in dict.fromkeys(mentioned) if var not in self.outputs)


@dataclass(frozen=True, eq=False)
class Program:
    inputs: tuple[Var, ...]
    ops: tuple[Op, ...]
    outputs: tuple[Var, ...]

    @classmethod
    def of(cls, ops: Iterable[Op], outputs: Iterable[Var]) -> "Program":
        """Its inputs are the variables that it uses and does not define."""
        ops, outputs = tuple(ops), tuple(dict.fromkeys(outputs))
        defined = {var for op in ops for var in op.outputs}
        used = dict.fromkeys([*(var for op in ops for var in op.inputs), *outputs])
        return cls(tuple(var for var in used if var not in defined), ops, outputs)


@dataclass(frozen=True, eq=False)
class Constant(Op):
    target: Var
    data: Array | str


@dataclass(frozen=True, eq=False)
class Convert(Op):
    """The source in the target's form. Only a cast to another dtype makes new numbers; the rest share its memory."""

    target: Var
    source: Var
    how: Literal["cast", "view", "loosen", "count"]  # the method of `Value`
    about: str = ""  # the input that it is for, which an error names


@dataclass(frozen=True, eq=False)
class Copy(Op):
    """A new array that is a copy of the source or, if that is one element, is filled with it."""

    target: Var
    source: Var
    device: str


@dataclass(frozen=True, eq=False)
class Check(Op):
    """Enforces an input's limits."""

    source: Var
    min: float | None
    max: float | None
    choices: tuple[Any, ...]
    about: str


@dataclass(frozen=True, eq=False)
class Fail(Op):
    """Stops with the first problem whose number, in the source, is not negative. That takes the place of its {}."""

    source: Var
    problems: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Guard(Op):
    """What follows was traced for these numbers in the source or, with a `test`, for any numbers that pass it."""

    source: Var
    data: Array
    test: Any = None  # a named function of the node library


@dataclass(frozen=True, eq=False)
class Clock(Op):
    """The time in seconds: `(frame + index / count) / fps` in doubles, rounded to the target's dtype."""

    target: Var
    frame: Var
    index: Var
    count: int
    fps: float


@dataclass(frozen=True, eq=False)
class Pointer(Op):
    """The outputs of a Pointer node on this frame, from the text of its recording."""

    targets: dict[str, Var]
    frame: Var
    recording: str


@dataclass(frozen=True, eq=False)
class Keys(Op):
    """An input's value on this frame. The source has a row for each of its keys, and the rest is as in a `Curve`."""

    target: Var
    frame: Var
    source: Var
    frames: tuple[float, ...]
    eases: tuple[str, ...]
    rotates: bool


class Slot(NamedTuple):
    """One place where a structure is kept. Kernels that are linked to the same output share it."""

    node: str  # an identity
    port: str
    kind: str  # "mesh", "hashgrid" or "volume"
    device: str
    winding: bool  # whether a mesh must answer winding-number queries, which makes it slower to build
    signed: bool = True  # whether a mesh is asked what is inside it


@dataclass(frozen=True, eq=False)
class Build(Op):
    """Builds or refits a mesh, a hash grid or a volume. Its id holds until the next build in that slot."""

    target: Var
    parts: dict[str, Var]  # the bundle's attributes
    slot: Slot


@dataclass(frozen=True, eq=False)
class Host(Op):
    """Runs a node in Python. It is also a guard: the results must have the forms that were traced."""

    targets: tuple[Var, ...]  # those in the results that are not arguments handed back
    arguments: dict[str, Tree]
    results: dict[str, Tree]
    frame: Var | None  # if the node may give another result on each


@dataclass(frozen=True, eq=False)
class CustomGradient(Op):
    """Hands on what a node has computed. Its gradient comes from the node's own function, not from those ops."""

    targets: tuple[Var, ...]
    sources: tuple[Var, ...]  # one for each target
    arguments: dict[str, Tree]
    results: dict[str, Tree]


@dataclass(frozen=True, eq=False)
class Solve(Op):
    """Runs a program whose first output is the x for which A x is its first input. No gradient goes through it."""

    targets: tuple[Var, ...]
    arguments: tuple[Var, ...]
    program: Program


@dataclass(frozen=True, eq=False)
class Solution(Op):
    """Hands on the x of a `Solve`. The gradient of the `residual`, b - A x, is that program's answer for x's."""

    target: Var
    source: Var
    residual: Var
    arguments: tuple[Var, ...]  # of the program, after the first
    program: Program


@dataclass(frozen=True, eq=False)
class Tap(Op):
    """Hands the source on. If `probe` is wanted, a backward pass keeps the target's gradient for a viewer."""

    target: Var
    source: Var
    probe: Var


@dataclass(frozen=True, eq=False)
class Call(Op):
    """One launch of one kernel, as its node has it. Variables are keyed by port, such as `inputs.x`."""

    targets: dict[str, Var]  # new arrays
    arguments: dict[str, Var]  # its inputs, and the outputs that it leaves alone
    starts: dict[str, Var]  # of the targets that need one: an array to copy, or an element to fill with
    kernel_key: KernelKey
    facts: Facts
    dim: Shape
    device: str
    block_dim: int | None  # of a tiled launch

    @functools.cached_property
    def ports(self) -> dict[str, Var]:
        return self.arguments | self.targets

    def starts_as_input(self, port: str) -> bool:
        """Whether an output starts as the input of its name, which an attribute that it adds to a bundle lacks."""
        twin = port.replace("outputs.", "inputs.", 1)
        return any(a.port == twin for a in self.kernel_key.attributes) and self.starts.get(port) is self.ports[twin]


@dataclass(frozen=True, eq=False)
class Launch(Op):
    """One or more calls, lowered to one compiled kernel."""

    targets: tuple[Var, ...]
    arguments: tuple[Var, ...]  # in the kernel's order, with the targets among them
    starts: tuple[tuple[Var, Var], ...]  # targets, each with the array to copy or the element to fill with
    code: Fusion | str  # in a package, the name of a module
    dim: Shape
    device: str
    block_dim: int | None
    reuses: tuple[tuple[Var, Var], ...] = ()  # targets, each with the input whose memory and contents it takes
    copied: tuple[int, ...] = ()  # the positions of inputs that unknown code might write to, and so gets copies of
    calls: tuple[Call, ...] = field(default=(), repr=False)
    checks: tuple[Table, ...] = ()  # in a package, the node, line and message of each fault


class Carry(NamedTuple):
    variable: Var  # which the body reads
    initial: Var  # from outside the loop
    following: Var  # its value on the next repeat


@dataclass(frozen=True, eq=False)
class Loop(Op):
    """Runs its ops at least once: for each index from `start` to `stop` - 1, or until `until` is true after them.

    Its targets are variables of its body, as the last repeat left them. The body may read any earlier variable.
    """

    targets: tuple[Var, ...]
    ops: tuple[Op, ...]
    index: Var
    carried: tuple[Carry, ...]
    start: int
    stop: int
    until: Var | None = None
    endless: str = ""  # the error for reaching `stop`, if that is one
    history: Var | None = None  # one more output, for a backward pass: each repeat's `residuals`
    residuals: tuple[Var, ...] = ()
    idle: Var | None = None  # if it is true, no repeat is needed: each target is carried, and may keep its first value

    @functools.cached_property
    def body(self) -> Program:
        return Program.of(self.ops, variables(self._ends()))

    def _ends(self) -> object:
        return self.targets, self.until, self.residuals, *(carry.following for carry in self.carried)

    @functools.cached_property
    def outputs(self) -> tuple[Var, ...]:
        return tuple(variables((self.targets, self.history)))

    @functools.cached_property
    def inputs(self) -> tuple[Var, ...]:
        own = {self.index, *(carry.variable for carry in self.carried)}
        captured = (var for var in self.body.inputs if var not in own)
        return tuple(dict.fromkeys([*(carry.initial for carry in self.carried), *captured, *variables(self.idle)]))


@dataclass(frozen=True, eq=False)
class Frames(Loop):
    """A loop over a graph's frames, whose carried variables are the feedback nodes' state. The caller steps it.

    These come last in a whole graph's program: one for each early frame whose state has other shapes, and one for
    all the later frames.
    """

    results: dict[str, Tree] = field(default_factory=dict)  # the graph's outputs

    def _ends(self) -> object:
        return super()._ends(), self.results


@dataclass(frozen=True, eq=False)
class Adjoint(Op):
    """Moves the gradients of an op's outputs to those of its `wanted` inputs.

    Gradients are kept beside the variables, as Warp keeps them beside arrays, and so are not variables themselves.
    """

    forward: Op
    wanted: frozenset[Var]
    residuals: tuple[Var, ...]  # the values that it needs
    body: Program | None = None  # of a loop: the backward pass of one repeat


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """Each op, and after a loop those inside it."""
    for op in ops:
        yield op
        if isinstance(op, Loop):
            yield from walk(op.ops)
