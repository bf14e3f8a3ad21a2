"""The types of a kernel's expressions, as Warp's front end found them."""

import ast
import functools
from collections import defaultdict
from dataclasses import dataclass, field, replace

from kernelgraph.compiler.reading.syntax import Span, chain, span


@dataclass(frozen=True)
class WarpType:
    family: str  # scalar, vector, matrix, quaternion, transformation, array, tile, shape, tuple, struct or other
    name: str = ""  # of a struct, or else of the scalars in it, such as "float32"
    shape: tuple[int | None, ...] = ()  # None for a length that the type does not fix
    element: "WarpType | None" = None

    def indexed(self, index: ast.expr) -> "WarpType":
        if isinstance(index, ast.Slice):
            return replace(self, shape=(None, *self.shape[1:]))
        if self.shape[1:]:
            return replace(self, family="vector" if self.family == "matrix" else self.family, shape=self.shape[1:])
        return self.element or WarpType("other")


@dataclass(frozen=True)
class Sighting:
    """What an expression was on one visit. An unrolled loop or a generic function makes several."""

    type: WarpType
    is_constant: bool = False
    number: int | float | None = None  # if it is a Python number, which has no precision until Warp gives it 32 bits


@dataclass(frozen=True)
class Callee:
    name: str
    is_builtin: bool
    is_substitute: bool = False  # the code names a Python function, and Warp takes its own of that name


@dataclass
class Types:
    """All are by the span of the code. Code that Warp leaves out, as under a false `wp.static`, has none."""

    values: dict[Span, set[Sighting]] = field(default_factory=lambda: defaultdict(set))
    calls: dict[Span, set[Callee]] = field(default_factory=lambda: defaultdict(set))  # operators too
    loops: dict[Span, set[bool]] = field(default_factory=lambda: defaultdict(set))  # whether each `for` is unrolled
    functions: set[Span] = field(default_factory=set)  # those that the kernel reaches
    structure_writes: set[Span] = field(default_factory=set)  # the calls that lead to a write to a mesh or volume

    def sightings(self, node: ast.expr) -> set[Sighting]:
        return self.values.get(span(node), set())

    def of(self, node: ast.expr) -> set[WarpType]:
        if (sightings := self.sightings(node)) or not isinstance(node, ast.Subscript):
            return {sighting.type for sighting in sightings}
        root, groups = chain(node)  # Warp takes `a[i][j]` in one step, and gives a store's target no type
        return {functools.reduce(WarpType.indexed, (i for group in groups for i in group), t) for t in self.of(root)}

    def families(self, node: ast.expr) -> set[str]:
        return {kind.family for kind in self.of(node)}

    def scalars(self, node: ast.expr) -> set[str]:
        return {kind.name for kind in self.of(node)}

    def numbers(self, node: ast.expr) -> list[int | float]:
        """Its values, if it is a Python number on every visit."""
        numbers = [sighting.number for sighting in self.sightings(node)]
        return [] if None in numbers else [number for number in numbers if number is not None]

    def is_variable(self, node: ast.expr) -> bool:
        """Whether it is a value that is worked out at run time, and that an assignment copies."""
        is_constant = any(sighting.is_constant for sighting in self.sightings(node))
        return not is_constant and bool(families := self.families(node)) and not families & {"tile", "shape", "tuple"}

    def callees(self, node: ast.AST) -> set[Callee]:
        return self.calls.get(span(node), set())

    def unrolled(self, loop: ast.For | ast.While) -> set[bool]:
        return self.loops.get(span(loop), set()) if isinstance(loop, ast.For) else {False}
