"""How far from its own row a thread goes in an array, which decides whether launches can be tiled together."""

from typing import NamedTuple

from kernelgraph.compiler.kernel.ir import Kernel, Op, split_constant


class Reach(NamedTuple):
    """On `axis` every index is within `rows` of the thread's first, counting round the ends.

    That holds if the array's length there and all of `sizes` equal the launch's. A size is a parameter and an axis.
    """

    axis: int
    rows: int
    sizes: frozenset[tuple[int, int]]
    is_written: bool


def find_reaches(kernel: Kernel) -> dict[int, Reach]:
    """For each array that has one. There are none unless it is a short kernel that writes only to its own rows."""
    if kernel.ops("loop", "call", "noise", "exchange"):
        return {}
    found, ops = {}, kernel.ops("load", "store", "update")
    for array in {op.data.array for op in ops if not kernel.parameters[op.data.array].is_reduction}:
        own = [op for op in ops if op.data.array == array]
        is_written = any(op.kind != "load" for op in own)
        for axis, column in enumerate(zip(*map(kernel.indices, own), strict=True)):
            sizes = {(array, axis)}
            if None not in (distances := [_distance(index, sizes) for index in column]):
                found[array] = Reach(axis, max(filter(None, distances), default=0), frozenset(sizes), is_written)
        if is_written and (array not in found or found[array].rows):
            return {}
    return found


def _distance(index: Op, sizes: set[tuple[int, int]], may_wrap: bool = True, depth: int = 0) -> int | None:
    """A clamp moves an index towards its thread only if that has not gone round an end."""

    def is_length(size: Op) -> bool:
        sizes.update([size.data] * (size.kind == "size"))
        return size.kind == "size" or (size.kind, size.data) == ("dim", 0)

    def is_end(limit: Op) -> bool:
        base, offset = split_constant(limit)
        return limit.is_constant and limit.data == 0 if kind == "max" else offset == -1 and is_length(base)

    base, offset = split_constant(index)
    if (kind := base.kind) == "tid" or depth > 8:
        return abs(offset) if (kind, base.data) == ("tid", 0) else None
    inner, pairs = [], (base.args, base.args[::-1])
    if kind in ("min", "max"):
        inner, may_wrap = [a for a, b in pairs if is_end(b)][:1], False
    elif kind in ("index", "mod", "add", "sub") and may_wrap:
        inner = [a for a, b in pairs[: 2 if kind == "add" else 1] if is_length(b)][:1]
    elif kind == "select":
        inner = list(base.args[1:])
    distances = [_distance(part, sizes, may_wrap, depth + 1) for part in inner]
    return None if not inner or None in distances else abs(offset) + max(filter(None, distances), default=0)
