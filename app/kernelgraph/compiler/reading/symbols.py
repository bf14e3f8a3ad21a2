"""What the analysis takes a name to stand for: a thread's index, a view of an attribute, a struct or a mesh."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias


@dataclass(frozen=True)
class Index:
    """`scale * wp.tid()[axis] + offset`. A constant has scale 0."""

    axis: int
    scale: int
    offset: int
    order: str = ""  # the hash grid whose order of points stands in for the thread index


@dataclass(frozen=True)
class View:
    """An attribute, or what is left of it after some indices. At rank 0 that is one element."""

    port: str  # such as "inputs.x"
    rank: int
    indices: tuple[Index | None, ...] = ()  # None where an index could be anything
    sliced: bool = False  # later indices no longer count from the start of the attribute


@dataclass(frozen=True)
class Attributes:
    """A struct among the kernel's arguments, as a whole."""

    path: str  # as `Arguments` has it, such as "inputs.geo"


@dataclass(frozen=True)
class MeshPart:
    """What `wp.mesh_get` gives (rank 2), one of its arrays (1), or an element of that (0)."""

    rank: int


Symbol: TypeAlias = Index | View | Attributes | MeshPart
Symbols: TypeAlias = frozenset[Symbol]
NOTHING: Symbols = frozenset()


def views_in(symbols: Iterable[Symbol]) -> list[View]:
    return [symbol for symbol in symbols if isinstance(symbol, View)]


def references_in(symbols: Iterable[Symbol]) -> Symbols:
    """Those that an assignment shares rather than copies."""
    return frozenset(s for s in symbols if isinstance(s, Attributes) or (isinstance(s, View | MeshPart) and s.rank))


def index_in(symbols: Symbols) -> Index | None:
    return next((symbol for symbol in symbols if isinstance(symbol, Index) and len(symbols) == 1), None)


def arithmetic(a: Index | None, op: ast.operator, b: Index | None) -> Symbols:
    if not a or not b or (a.scale and b.scale):
        return NOTHING
    moving = a if a.scale else b
    match op:
        case ast.Add():
            return frozenset([replace(moving, scale=a.scale + b.scale, offset=a.offset + b.offset)])
        case ast.Sub():
            return frozenset([replace(moving, scale=a.scale - b.scale, offset=a.offset - b.offset)])
        case ast.Mult():
            scale = a.scale * b.offset + b.scale * a.offset
            return frozenset([replace(moving, scale=scale, offset=a.offset * b.offset)])
    return NOTHING
